import pytest

from tests.rules.stories import (
    CLIENT,
    LIVE,
    VIP,
    diagnose,
    every,
    faults,
    timed_out,
    worked,
)


def through_vip(reflected, **columns):
    return [
        reflected(n, server_ip=VIP, backend_ip=CLIENT, **columns) if n % 3 == 0 else worked(n, server_ip=VIP)
        for n in range(60)
    ]


@pytest.mark.parametrize("dialler", [{}, {"client_ip": "10.128.0.7", "snat_ip": CLIENT}])
def test_a_syn_sent_back_to_its_own_host_blames_the_vip_and_that_backend(dialler):
    assert faults(diagnose(through_vip(timed_out, **dialler))) == [("lb-hairpin", CLIENT, VIP)]


def test_it_absorbs_port_filtered_where_the_vip_has_one_backend():
    assert faults(diagnose(every(5, timed_out, server_ip=VIP, backend_ip=CLIENT))) == [
        ("lb-hairpin", CLIENT, VIP)
    ]


def test_a_live_trace_shows_the_returning_syn_as_a_connect_of_its_own():
    rows = [
        timed_out(n, isn=n, server_ip=server, direction=direction)
        for n in range(0, 60, 6)
        for server, direction in ((VIP, "outbound"), (CLIENT, "inbound"))
    ]
    assert faults(diagnose(rows, every(6, worked, 1, server_ip=VIP), **LIVE)) == [("lb-hairpin", CLIENT, VIP)]


def test_a_reflected_syn_that_went_through_snat_and_was_answered_is_not_a_fault():
    assert diagnose(through_vip(worked, snat_ip="192.0.2.99")).findings == ()


def test_a_host_that_answers_its_own_syn_is_no_asymmetric_return():
    found = diagnose(through_vip(timed_out, reply_ip=CLIENT))
    assert faults(found) == [("lb-hairpin", CLIENT, VIP)]
    assert "asymmetric-return" in found.findings[0].absorbed
