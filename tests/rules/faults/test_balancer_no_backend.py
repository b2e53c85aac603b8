from dataclasses import replace

from tests.rules.sessions import CLUSTER, answered, diagnose
from tests.rules.stories import PEER, SERVER, VIP, every, faults, health_check, notes, refused, unserved

CLOSED = every(3, unserved, server_ip=VIP)


def test_a_vip_that_closes_everything_has_no_backend():
    for cluster, confidence in ((CLUSTER, "observed"), (None, "inferred")):
        found = diagnose(CLOSED, every(10, answered), cluster=cluster)
        assert (faults(found), found.findings[0].confidence) == ([("balancer-no-backend", VIP)], confidence)


def test_it_may_close_before_the_client_has_said_anything():
    early = every(3, health_check, server_ip=VIP, end_reason="server_fin")
    assert faults(diagnose(early, cluster=CLUSTER)) == [("balancer-no-backend", VIP)]


def test_a_known_api_server_that_resets_is_no_balancer():
    assert faults(diagnose(every(3, unserved), cluster=CLUSTER)) == [("tls-handshake-failure", SERVER)]


def test_the_backends_own_failure_is_the_fault_where_it_is_in_view():
    found = diagnose(
        CLOSED, every(2, refused, start=0.5), every(2, refused, start=0.7, server_ip=PEER), cluster=CLUSTER
    )
    assert faults(found) == [("listener-down", SERVER, PEER)]


def test_checks_that_the_client_closes_are_healthy():
    assert diagnose(every(3, health_check, server_ip=VIP), cluster=CLUSTER).verdict == "healthy"


def test_a_gap_that_is_over_is_a_note():
    found = diagnose(CLOSED[:5], every(3, answered, start=20, server_ip=VIP), cluster=CLUSTER)
    assert (found.verdict, notes(found)) == ("healthy", ["balancer-no-backend"])


def test_a_vip_known_only_from_vrrp_may_be_a_balancer():
    found = diagnose(CLOSED, cluster=replace(CLUSTER, vips=()), vrrp_addresses=(VIP,))
    assert faults(found) == [("balancer-no-backend", VIP)]
