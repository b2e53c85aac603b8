import pytest

from tests.rows import at
from tests.rules.sessions import answered, diagnose, in_use
from tests.rules.stories import CLIENT, OTHER_CLIENT, PEER, SERVER, every, faults, notes

SLOW = [("slow-path", SERVER)]


def taking(ms):
    return {"rtt_us": ms * 1000, "rtt_min_us": ms * 900}


def test_a_server_far_slower_than_its_peer():
    found = diagnose(every(5, answered, **taking(300)), every(5, answered, server_ip=PEER, **taking(2)))
    assert faults(found) == SLOW
    assert "about 300 ms on 12 connections; to 1 other host it is 2.0 ms" in found.findings[0].summary


def test_a_server_far_slower_than_it_was():
    assert faults(diagnose(every(5, answered, end=30), every(5, answered, start=30, **taking(150)))) == SLOW


def test_seen_from_the_server_the_slow_client_is_the_culprit():
    found = diagnose(
        every(5, answered, rtt_side="client", **taking(300)), every(5, answered, client_ip=OTHER_CLIENT)
    )
    assert faults(found) == [("slow-path", CLIENT)]


def test_one_busy_connection_is_enough():
    busy = in_use(0, 59, client_segments=40, rtt_samples=40, **taking(420))
    assert faults(diagnose(busy, in_use(0, 59, server_ip=PEER))) == SLOW


def test_where_every_host_is_slow_nobody_is_blamed_and_nothing_is_healthy():
    found = diagnose(every(5, answered, **taking(300)), every(5, answered, server_ip=PEER, **taking(320)))
    assert found.verdict == "inconclusive"


def test_a_slow_spell_that_is_over_is_a_note():
    found = diagnose(every(5, answered, end=30, **taking(300)), every(5, answered, start=30))
    assert (found.verdict, notes(found)) == ("healthy", ["slow-path"])


def test_one_slow_connect_delayed_acks_and_a_distant_registry_are_healthy():
    found = diagnose(
        every(5, answered),
        answered(59, **taking(400)),
        every(5, answered, server_ip=PEER, rtt_us=120_000),
        every(5, answered, server_ip="198.51.100.9", server_port=443, **taking(300)),
    )
    assert (found.verdict, found.findings) == ("healthy", ())


def test_a_long_connection_that_turned_slow_does_not_date_it():
    watch = in_use(0, 59, rtt_us=300_000, rtt_samples=30)
    assert (
        faults(
            diagnose(watch, every(1, answered, start=1, end=40), every(5, answered, start=40, **taking(300)))
        )
        == SLOW
    )


def test_when_all_its_paths_turn_slow_at_once_it_is_the_near_end():
    rows = [
        every(5, answered, start=start, end=start + 30, server_ip=server, **taking(ms))
        for server in (SERVER, PEER)
        for start, ms in ((0, 1), (30, 300))
    ]
    assert faults(diagnose(*rows)) == [("slow-path", CLIENT)]


@pytest.mark.parametrize(("last_resend", "found"), [(36, SLOW), (57, [])])
def test_the_resends_that_a_jump_in_delay_causes_do_not_hide_it(last_resend, found):
    timings = {"rtt_us": 300_000, "rtt_min_us": 50, "rtt_samples": 90, "client_segments": 900}
    older = in_use(0, 59, resend_runs=3, resend_time=at(last_resend), **timings)
    assert faults(diagnose(older, in_use(0, 59, server_ip=PEER))) == found


def test_it_absorbs_the_needless_resends_of_connections_that_could_not_be_timed():
    hasty = in_use(0, 59, client_segments=40, client_retransmits=11, resend_runs=6, resend_time=at(58))
    found = diagnose(hasty, every(5, answered, **taking(300)), every(5, answered, server_ip=PEER))
    assert (faults(found), found.findings[0].absorbed) == (SLOW, ("packet-loss",))
