import pytest

from dialtrace.cluster.model import Cluster, HostAddress
from tests.rows import at
from tests.rules.stories import (
    CLIENT,
    OTHER_CLIENT,
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    health_check,
    notes,
    unserved,
    worked,
)

ALERT = {"tls_alert": "handshake_failure", "tls_alert_side": "server", "server_bytes": 7}


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (ALERT, "the alert handshake_failure"),
        ({}, "a close or reset"),
        ({"end_reason": "open", "end_time": None}, "silence"),
    ],
)
def test_a_client_hello_that_gets_no_server_hello_is_a_fault(ending, words):
    diagnosis = diagnose(every(5, unserved, **ending), every(2, health_check), until=65)
    assert faults(diagnosis) == [("tls-handshake-failure", SERVER)]
    assert f"12 of 12 handshakes from 192.0.2.10 ended in {words}" in diagnosis.findings[0].summary


def test_one_failing_name_is_found_among_others_that_work():
    diagnosis = diagnose(
        every(20, unserved, sni="oauth.example", **ALERT), every(0.5, worked, sni="console.example")
    )
    assert faults(diagnosis) == [("tls-handshake-failure", SERVER)]


def test_behind_a_passthrough_proxy_the_backend_is_blamed_and_not_the_front():
    front = [unserved(n, client_ip=OTHER_CLIENT, server_ip=VIP, tls_random=n) for n in range(20)]
    back = [unserved(n + 0.001, tls_random=n) for n in range(20)]
    assert faults(diagnose(front, back)) == [("tls-handshake-failure", SERVER)]


def test_health_checks_that_reset_with_no_payload_are_not_a_fault():
    assert diagnose(every(2, health_check, end_reason="client_reset")).findings == ()


def test_handshakes_under_way_as_the_trace_ends_are_not_a_fault():
    waiting = [unserved(59.9, end_reason="open", end_time=None) for _ in range(5)]
    assert diagnose(every(2, worked), waiting, until=60).findings == ()


def test_a_capture_of_one_direction_shows_no_silence():
    assert diagnose([unserved(n, one_way=True, end_time=at(n + 9)) for n in range(20)]).findings == ()


def test_a_few_handshakes_cut_short_by_a_restart_are_a_note():
    diagnosis = diagnose(every(1, worked, end=20), every(0.1, unserved, 20, 20.4), every(1, worked, 21))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["tls-handshake-failure"])


def test_silence_counts_for_a_client_that_waits_only_a_second():
    def left_after(wait_s):
        return [unserved(n, end_reason="client_fin", end_time=at(n + wait_s)) for n in range(0, 60, 5)]

    assert faults(diagnose(left_after(1))) == [("tls-handshake-failure", SERVER)]
    assert faults(diagnose(left_after(0.01))) == []


def test_alerts_drawn_by_a_proxys_own_hello_checks_are_not_a_fault():
    front = [worked(n, client_ip=OTHER_CLIENT, server_ip=VIP, tls_random=n) for n in range(0, 60, 5)]
    back = [worked(n + 0.001, client_ip=CLIENT, tls_random=n) for n in range(0, 60, 5)]
    assert diagnose(front, back, every(2, unserved, 0.5, client_ip=CLIENT, **ALERT)).findings == ()


def test_with_the_random_cut_off_a_proxy_on_this_host_is_still_not_blamed_for_its_backend():
    proxy = Cluster(host_addresses=(HostAddress(CLIENT, 24, "eth0"), HostAddress(VIP, 32, "eth0")))
    front = every(3, unserved, client_ip=OTHER_CLIENT, server_ip=VIP)
    back = every(3, unserved, 0.001)
    assert faults(diagnose(front, back, cluster=proxy)) == [("tls-handshake-failure", SERVER)]
