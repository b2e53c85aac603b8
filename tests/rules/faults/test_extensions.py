"""webhook-unreachable and service-no-endpoints."""

from dataclasses import replace

from dialtrace.cluster.model import ApiService
from tests.rows import at
from tests.rules.small_cluster import (
    CLUSTER,
    GONE_POD,
    HOOK_POD,
    HOOK_SERVICE,
    MASTER,
    TO_API,
    TO_HOOK,
    changed,
    without_endpoints,
)
from tests.rules.stories import diagnose, every, faults, notes, refused, timed_out, unreachable, worked

WELL = every(2, worked, end=120, **TO_API)
NO_DNAT = {"server_ip": HOOK_SERVICE, "server_port": 443}
REJECTED = NO_DNAT | {"icmp_error": "port_unreachable", "icmp_from": MASTER}


def test_an_unreachable_webhook_is_named_with_what_it_blocks_though_the_kubelets_probes_pass():
    probes = every(5, worked, client_ip="10.244.2.1", server_ip=HOOK_POD, server_port=9443)
    diagnosis = diagnose(every(10, timed_out, **TO_HOOK), probes, cluster=CLUSTER)
    assert faults(diagnosis) == [("webhook-unreachable", HOOK_POD)]
    summary = diagnosis.findings[0].summary
    assert (
        "webhook images.example.com" in summary and "failurePolicy Fail, that blocks creating pods" in summary
    )
    assert diagnosis.findings[0].absorbed == ("port-filtered",)


def test_a_webhook_that_may_be_ignored_says_what_goes_unchecked():
    cluster = changed("webhooks", "images.example.com", failure_policy="Ignore")
    assert "goes unchecked" in diagnose(every(10, refused, **TO_HOOK), cluster=cluster).findings[0].summary


def test_where_no_dnat_was_seen_the_address_dialled_is_blamed():
    rows = every(10, timed_out, direction="outbound", comm="kube-apiserver", left_as=None, **NO_DNAT)
    assert faults(diagnose(rows, cluster=CLUSTER, source="live")) == [("webhook-unreachable", HOOK_SERVICE)]


def test_a_rollout_is_healthy_even_if_the_webhook_is_not_called_again():
    to_old_pod = every(2, refused, 10, 18, **TO_HOOK | {"backend_ip": GONE_POD})
    assert (
        diagnose(WELL, to_old_pod, every(5, worked, 20, 120, **TO_HOOK), cluster=CLUSTER).verdict == "healthy"
    )
    assert diagnose(WELL, to_old_pod, cluster=CLUSTER).verdict == "healthy"


def test_a_container_restart_is_over_once_its_pod_is_ready_again():
    rows = every(2, refused, 10, 20, **TO_HOOK)
    assert diagnose(WELL, rows, cluster=changed("pods", "hook", ready_since_us=at(21))).verdict == "healthy"
    assert diagnose(WELL, rows, cluster=changed("pods", "hook", ready_since_us=at(-100))).verdict == "fault"


def test_a_webhooks_empty_service_is_blamed_and_not_a_firewall():
    diagnosis = diagnose(every(5, unreachable, **REJECTED), cluster=without_endpoints("hook"))
    assert faults(diagnosis) == [("service-no-endpoints", HOOK_SERVICE)]
    assert "firewall-reject" in diagnosis.findings[0].absorbed


def test_an_aggregator_that_does_not_dial_at_all_is_found_from_its_object():
    api = ApiService("v1.metrics", "policy", "hook", available=False, reason="MissingEndpoints")
    diagnosis = diagnose(cluster=replace(without_endpoints("hook"), webhooks=(), api_services=(api,)))
    assert (faults(diagnosis), diagnosis.unexplained) == ([("service-no-endpoints", HOOK_SERVICE)], ())


def test_a_service_that_emptied_after_the_context_was_read_is_inferred():
    (finding,) = diagnose(every(5, unreachable, **REJECTED), cluster=CLUSTER).findings
    assert (finding.id, finding.confidence) == ("service-no-endpoints", "inferred")


def test_a_gap_in_the_endpoints_that_is_over_is_a_note():
    gap = every(1, unreachable, 10, 20, **REJECTED)
    for diagnosis in (
        diagnose(WELL, gap, every(5, worked, 25, 120, **TO_HOOK), cluster=CLUSTER),
        diagnose(WELL, gap, cluster=changed("pods", "hook", ready_since_us=at(20))),
    ):
        assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["service-no-endpoints"])


def test_endpoints_that_were_not_listed_are_not_taken_for_none():
    assert (
        faults(diagnose(WELL, cluster=replace(without_endpoints("hook"), endpoints_listed=frozenset()))) == []
    )
