import pytest

from dialtrace.flows.checked import MARK_SNI
from tests.rows import at
from tests.rules.sessions import answered, diagnose
from tests.rules.stories import OTHER_CLIENT, PEER, SERVER, VIP, every, faults, notes

BALANCER = "192.0.2.6"


def rejected(second, alert="encrypted", side="client", **columns):
    return answered(second, tls="server_hello", tls_alert=alert, tls_alert_side=side, **columns)


@pytest.mark.parametrize(
    ("alert", "side", "told"),
    [
        ("encrypted", "client", "The certificate of"),
        ("certificate_expired", "server", "The client certificate of"),
    ],
)
def test_it_says_whose_certificate_is_rejected(alert, side, told):
    found = diagnose(every(5, rejected, alert=alert, side=side))
    assert faults(found) == [("certificate-rejected", SERVER)]
    assert found.findings[0].summary.startswith(told)
    assert found.findings[0].absorbed == ("tls-handshake-failure",)


def test_another_process_that_gets_through_does_not_hide_it():
    assert faults(diagnose(every(7, rejected), every(1, answered))) == [("certificate-rejected", SERVER)]


def test_an_alert_about_something_else_is_the_plainer_fault():
    found = diagnose(every(5, rejected, alert="protocol_version", side="server"))
    assert faults(found) == [("tls-handshake-failure", SERVER)]


def test_a_renewal_ends_it():
    found = diagnose(every(2, rejected, end=20), every(5, answered, start=20))
    assert (found.verdict, notes(found)) == ("healthy", ["certificate-rejected"])


@pytest.mark.parametrize("mark", [{"sni": MARK_SNI}, {"comm": "dialtrace"}])
def test_etcd_turning_check_away_is_no_fault(mark):
    found = diagnose(answered(0), every(1, rejected, end=5, side="server", server_port=2379, **mark))
    assert (found.verdict, found.findings) == ("healthy", ())


@pytest.mark.parametrize(("second_backend", "culprit"), [(rejected, VIP), (answered, SERVER)])
def test_on_a_balancer_a_backend_is_blamed_only_if_another_is_accepted(second_backend, culprit):
    rows = []
    for second in range(0, 60, 3):
        make, backend = (second_backend, PEER) if second % 2 else (rejected, SERVER)
        rows.append(make(second, server_ip=VIP, tls_random=second))
        rows.append(make(second + 0.001, client_ip=BALANCER, server_ip=backend, tls_random=second))
    assert faults(diagnose(rows)) == [("certificate-rejected", culprit)]


def test_one_clients_certificate_among_others_that_are_accepted():
    found = diagnose(every(7, rejected, end=35, side="server"), every(1, answered, client_ip=OTHER_CLIENT))
    assert faults(found) == [("certificate-rejected", SERVER)]


def perhaps_closed(second, **columns):
    return rejected(second, alert="encrypted_or_close", side="server", **columns)


@pytest.mark.parametrize("seconds", [(41, 54), (41, 41.01, 41.02, 47, 54.5, 54.51, 54.52, 59.5)])
def test_spare_connections_that_are_closed_through_a_balancer_are_no_rejection(seconds):
    found = diagnose([perhaps_closed(second) for second in seconds], every(2, answered))
    assert (found.verdict, found.findings) == ("healthy", ())


@pytest.mark.parametrize("served", [{"client_ip": OTHER_CLIENT}, {"end": 20}])
def test_alerts_in_doubt_count_when_their_client_is_no_longer_served(served):
    found = diagnose(every(5, perhaps_closed, start=21), every(2, answered, **served))
    assert faults(found) == [("certificate-rejected", SERVER)]


def test_a_clients_alert_whose_code_was_cut_off_is_about_the_certificate():
    rows = [rejected(n, "unknown", client_segments=2, client_data_time=at(n + 0.01)) for n in range(0, 60, 5)]
    assert faults(diagnose(rows)) == [("certificate-rejected", SERVER)]
