from tests.rows import at
from tests.rules.sessions import answered, diagnose, in_use
from tests.rules.stories import OTHER_CLIENT, SERVER, every, faults, stall

IDLE = [("idle-timeout", SERVER)]
BUSY = in_use(0, 199, survived_idle_us=10_000_000)


def closed(start, end, idle_s=50, **columns):
    ending = {
        "end_time": at(end),
        "last_activity": at(end),
        "end_reason": "server_fin",
        "idle_us": idle_s * 10**6,
    }
    return in_use(start, end - idle_s, **ending | columns)


def forgotten(start, wrote, idle_s, **columns):
    return in_use(start, wrote - idle_s, idle_us=idle_s * 10**6, **stall("client", wrote) | columns)


def judged(*rows):
    return diagnose(*rows, until=200)


def test_connections_of_different_ages_closed_after_the_same_silence():
    found = judged(BUSY, closed(0, 55), closed(0, 90), closed(56, 140))
    assert faults(found) == IDLE
    assert "die after 50 s of silence: 3 from" in found.findings[0].summary


def test_the_same_age_counts_where_a_busier_connection_grew_older():
    quiet = [closed(start, start + 50) for start in (0, 51, 102)]
    assert faults(judged(BUSY, quiet)) == IDLE
    assert faults(judged(quiet)) == []


def test_a_next_write_that_is_never_acknowledged():
    found = judged(BUSY, every(20, answered, end=200), forgotten(0, 100, 70), forgotten(0, 150, 95))
    assert (faults(found), found.findings[0].absorbed) == (IDLE, ("silent-connection-loss",))


def test_connections_that_had_survived_such_a_silence_were_lost_for_another_reason():
    lost = [forgotten(0, wrote, 30, survived_idle_us=30_000_000) for wrote in (100, 150)]
    assert faults(judged(BUSY, every(20, answered, end=200), lost)) == [("silent-connection-loss", SERVER)]


def test_a_restart_final_data_and_closes_by_the_client_are_healthy():
    for rows in (
        [closed(start, 100) for start in (0, 10, 20)],
        [closed(0, end, idle_s=0) for end in (55, 90, 140)],
        [closed(0, end, end_reason="client_fin") for end in (55, 90, 140)],
        [closed(0, end, server_port=443) for end in (55, 90, 140)],
    ):
        assert judged(BUSY, rows).verdict == "healthy"


def test_a_rolling_restart_that_finds_watches_equally_silent_is_healthy():
    rows = [closed(start, end, idle_s) for end in (90, 170) for start, idle_s in ((0, 20), (9, 21), (5, 14))]
    assert judged(BUSY, rows).verdict == "healthy"


def test_a_client_that_vanished_with_its_quiet_watches_met_no_timeout():
    gone = [forgotten(0, wrote, 70, client_ip=OTHER_CLIENT, stall_side="server") for wrote in (100, 150)]
    assert faults(judged(BUSY, gone)) == []
