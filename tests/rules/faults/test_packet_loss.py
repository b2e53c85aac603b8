from tests.rows import at
from tests.rules.sessions import answered, diagnose, in_use
from tests.rules.stories import CLIENT, OTHER_CLIENT, PEER, SERVER, every, faults, notes, timed_out

LOSSY = [("packet-loss", SERVER)]


def busy(resent=0, runs=None, last=58, sent=300, **columns):
    resends = {"client_retransmits": resent, "resend_runs": resent if runs is None else runs}
    return in_use(0, 59, client_segments=sent, resend_time=at(last) if resent else None, **resends | columns)


def test_the_end_with_no_clean_path_is_the_culprit():
    assert faults(diagnose(busy(35), busy(server_ip=PEER))) == LOSSY
    assert faults(diagnose(busy(35), busy(client_ip=OTHER_CLIENT))) == [("packet-loss", CLIENT)]


def test_with_no_peer_it_is_the_end_away_from_the_observer():
    assert faults(diagnose(busy(35), addresses=(CLIENT,))) == LOSSY
    assert faults(diagnose(busy(35), addresses=(SERVER,))) == [("packet-loss", CLIENT)]


def test_short_connections_count_together():
    hit = [
        answered(second, client_retransmits=1, resend_runs=1, resend_time=at(second))
        for second in range(1, 60, 6)
    ]
    assert faults(diagnose(every(2, answered), hit)) == LOSSY


def test_it_absorbs_the_timeouts_that_it_causes():
    found = diagnose(busy(60), every(4, answered), every(12, timed_out, start=1, end=49))
    assert (faults(found), found.findings[0].absorbed) == (LOSSY, ("intermittent-timeouts",))


def test_light_loss_is_healthy():
    assert diagnose(busy(8, sent=4000)).verdict == "healthy"


def test_a_cut_that_healed_is_not_loss():
    assert not diagnose([busy(7, runs=1, last=50, sent=30) for _ in range(8)]).findings


def test_loss_that_has_stopped_is_a_note():
    found = diagnose(busy(35, last=20))
    assert (found.verdict, notes(found)) == ("healthy", ["packet-loss"])


def test_a_host_that_loses_packets_to_everyone_is_one_fault():
    assert faults(diagnose(busy(35), busy(30, server_ip=PEER), addresses=(CLIENT,))) == [
        ("packet-loss", CLIENT)
    ]


def test_runs_whose_resends_a_window_hides_make_no_fault_of_one_resend():
    rewound = in_use(0, 59, resend_runs=6, resend_time=at(58), client_segments=None, server_segments=None)
    assert faults(diagnose(rewound, busy(1, sent=20, client_port=1), busy(server_ip=PEER))) == []
