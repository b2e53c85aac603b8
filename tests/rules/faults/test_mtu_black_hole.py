from tests.rows import at
from tests.rules.stories import (
    CLIENT,
    SERVER,
    diagnose,
    every,
    faults,
    health_check,
    held,
    stall,
    unserved,
    worked,
)


def hung(second, side, **columns):
    return unserved(
        second, end_time=at(second + 10), end_reason="client_fin", **stall(side, second, 6.2, 1448) | columns
    )


def test_a_client_hello_that_is_too_big_blames_the_server_and_absorbs_the_tls_failure():
    assert faults(diagnose(every(10, hung, side="client"), every(5, health_check))) == [
        ("mtu-black-hole", SERVER)
    ]


def test_a_certificate_that_is_too_big_blames_the_client():
    assert faults(diagnose(every(10, hung, side="server", server_bytes=2800))) == [("mtu-black-hole", CLIENT)]


def test_the_receiver_sees_it_as_a_gap():
    rows = [
        unserved(
            n, end_time=at(n + 10), end_reason="client_fin", hole_side="server", hole_bytes=2896, mss=1460
        )
        for n in range(0, 60, 10)
    ]
    assert faults(diagnose(rows)) == [("mtu-black-hole", CLIENT)]


def test_path_mtu_discovery_at_work_is_not_a_fault():
    assert diagnose(every(5, worked, icmp_mtu=1400, retransmits=2)).findings == ()


def test_a_brief_loss_that_catches_two_handshakes_as_the_trace_ends_is_not_a_fault():
    caught = [held(58, **stall("server", 58, 1.4, 1448)) for _ in range(2)]
    assert diagnose(every(2, worked, end=58), caught).findings == ()


def test_a_path_that_narrows_under_a_connection_is_told_from_a_loss_in_mid_transfer():
    def stalled(asked_at):
        stuck = stall("server", 30, size=1448, stall_acked_bytes=1448, stall_heard_time=at(30.001))
        return faults(diagnose(held(0, client_data_time=at(asked_at), **stuck), every(5, worked)))

    assert stalled(29.999) == [("mtu-black-hole", CLIENT)]
    assert stalled(25) == [("silent-connection-loss", CLIENT)]
