"""Healthy is earned: nothing unexplained, nothing left broken, and no large hole."""

from dataclasses import replace

import pytest

from dialtrace.cluster.model import ApiService
from dialtrace.flows.lookups import LOOKUPS_MISSING
from dialtrace.flows.rewind import UNDATED
from dialtrace.flows.tick import Source
from tests.rows import at, flow
from tests.rules.small_cluster import CLUSTER, GONE_POD, MASTER, TO_API, TO_HOOK, TO_KUBELET, WORKER, changed
from tests.rules.stories import (
    CLIENT,
    LIVE,
    OTHER_CLIENT,
    PEER,
    SERVER,
    VIP,
    diagnose,
    every,
    faults,
    held,
    notes,
    older,
    refused,
    stall,
    timed_out,
    unserved,
    worked,
)


def out_of_buffers(second):
    return flow(start_time=at(second), handshake="local_error", end_reason="error", errno="ENOBUFS")


def spans(diagnosis):
    def second(time_us):
        return time_us and round((time_us - at(0)) / 1e6)

    return [(each.id, second(each.start_us), second(each.end_us)) for each in diagnosis.incidents]


@pytest.mark.parametrize("until", [60, 600])
def test_failures_that_no_rule_claims_are_unexplained(until):
    diagnosis = diagnose(every(1, out_of_buffers), every(1, worked, 0.5, until), **LIVE)
    (trouble,) = diagnosis.unexplained
    assert (diagnosis.verdict, [party.address for party in trouble.parties]) == ("inconclusive", [SERVER])
    assert "60 of" in trouble.summary and "ENOBUFS" in trouble.summary


def test_a_node_that_is_not_ready_is_unexplained_until_a_fault_names_it():
    cluster = changed("nodes", "worker-0", ready=False)
    alone = diagnose(cluster=cluster)
    assert (alone.verdict, alone.unexplained[0].summary) == ("inconclusive", "Node worker-0 is NotReady")
    explained = diagnose(every(5, timed_out, **TO_KUBELET), cluster=cluster)
    assert (explained.verdict, explained.unexplained) == ("fault", ())


def test_an_unavailable_api_service_is_unexplained():
    api = ApiService("v1.metrics", "policy", "hook", available=False, reason="FailedDiscoveryCheck")
    diagnosis = diagnose(cluster=replace(CLUSTER, api_services=(api,)))
    assert diagnosis.verdict == "inconclusive"
    assert "FailedDiscoveryCheck" in diagnosis.unexplained[0].summary


def test_a_verdict_on_objects_alone_says_that_no_traffic_was_seen():
    diagnosis = diagnose(cluster=CLUSTER)
    assert diagnosis.verdict == "healthy" and "no traffic was seen" in diagnosis.headline


def test_a_listing_that_was_cut_short_is_never_healthy():
    diagnosis = diagnose(every(1, worked, **TO_API), cluster=replace(CLUSTER, incomplete=("Pods were cut",)))
    assert (diagnosis.verdict, diagnosis.incomplete) == ("inconclusive", ("Pods were cut",))


def test_failures_too_few_to_blame_anyone_are_not_health():
    assert diagnose(every(1, worked), refused(60), refused(61)).verdict == "inconclusive"


def test_a_connection_that_died_with_nothing_since_is_unexplained():
    diagnosis = diagnose(older(0, **stall("client", 10)), every(1, worked, server_ip=PEER))
    assert (diagnosis.verdict, diagnosis.unexplained[0].parties[0].address) == ("inconclusive", SERVER)


def test_another_port_of_the_same_host_does_not_end_a_failure():
    diagnosis = diagnose(every(5, timed_out, end=20, server_port=10250), every(1, worked, end=180))
    assert faults(diagnosis) == [("port-filtered", SERVER)]


def test_other_clients_do_not_end_a_failure_that_they_never_shared():
    early = every(5, timed_out, 1, 21)
    assert faults(diagnose(early, every(1, worked, end=180, client_ip=OTHER_CLIENT))) == [
        ("port-filtered", SERVER)
    ]
    assert diagnose(early, every(1, worked, 30, 180, client_ip=OTHER_CLIENT), worked(40)).verdict == "healthy"


def test_an_answer_that_the_client_has_yet_to_acknowledge_does_not_end_a_failure():
    answer_lost = every(5, worked, end=30, handshake_acked=False, syn_retries=3, end_reason="client_gave_up")
    answer_lost = [row | {"last_activity": row["start_time"] + 3_100_000} for row in answer_lost]
    assert faults(diagnose(answer_lost, held(30, handshake_acked=False))) == [("port-filtered", SERVER)]


def test_a_failure_is_over_when_its_server_or_client_is_gone():
    rest = every(1, worked, end=180, client_ip=WORKER, server_ip="192.0.2.11")
    removed_node = every(5, timed_out, end=20, server_ip="192.0.2.77", server_port=10250)
    finished_job = every(5, timed_out, end=20, client_ip=GONE_POD, server_ip=MASTER)
    assert diagnose(removed_node, rest, cluster=CLUSTER).verdict == "healthy"
    assert diagnose(finished_job, rest, cluster=CLUSTER).verdict == "healthy"
    assert diagnose(removed_node, rest).verdict == diagnose(finished_job, rest).verdict == "fault"


@pytest.mark.parametrize(("until", "is_healthy"), [(65, True), (45, False)])
def test_a_node_that_is_no_longer_listed_or_scraped_is_gone_sooner(until, is_healthy):
    kubelet = {"server_ip": "192.0.2.77", "server_port": 10250}
    scrapes = [*every(5, worked, end=25, **kubelet), *every(5, timed_out, 25, 35, **kubelet)]
    found = diagnose(scrapes, every(5, worked, end=until), cluster=CLUSTER, until=until)
    assert (found.verdict == "healthy") == is_healthy


def test_handshakes_cut_short_by_each_restart_of_a_roll_are_healthy():
    def redial(second):
        tries = [(unserved if n % 2 else worked)(second + n / 1000, server_ip=VIP) for n in range(8)]
        return [held(second, server_ip=VIP, last_activity=at(second + 15)), *tries]

    diagnosis = diagnose(redial(10), redial(30), redial(50))
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["tls-handshake-failure"])


def test_two_failures_in_a_check_are_never_healthy():
    rows = [timed_out(0), worked(1), worked(2), timed_out(3), *every(1, worked, 4, 200)]
    assert diagnose(rows, source=Source.CHECK).verdict != "healthy"


@pytest.mark.parametrize(
    ("gap", "verdict"), [((20, 25), "healthy"), ((20, 35), "inconclusive"), ((97, 100), "inconclusive")]
)
def test_a_hole_is_reported_and_a_large_or_final_one_is_not_health(gap, verdict):
    diagnosis = diagnose(every(1, worked, end=90), until=100, gaps=(tuple(map(at, gap)),))
    assert diagnosis.verdict == verdict
    assert f"{gap[1] - gap[0]}" in diagnosis.incomplete[0] and "missing" in diagnosis.incomplete[0]


def test_a_hole_is_not_the_silence_that_ends_a_recurring_fault():
    flaky = [(timed_out if n % 4 == 1 else worked)(n) for n in range(60)]
    diagnosis = diagnose(flaky, worked(3600), gaps=((at(70), at(3595)),))
    assert faults(diagnosis) == [("intermittent-timeouts", SERVER)]


def test_a_clock_step_is_reported():
    diagnosis = diagnose(every(1, worked), clock_steps=((at(30), -30_000_000),))
    assert diagnosis.incomplete[0].startswith("the clock jumped back by 30 s")


def test_each_spell_of_a_night_is_an_incident_of_its_own_kind():
    diagnosis = diagnose(
        every(10, worked, end=1000),
        every(10, timed_out, 1000, 1100),
        every(10, worked, 1100, 3000),
        every(10, refused, 3000, 3060),
        every(10, worked, 3060, 5000),
        every(10, timed_out, 5000, 5040),
        every(10, worked, 5040, 8000),
        every(10, refused, 7000, 8000, server_ip=PEER, server_port=2379),
    )
    assert spans(diagnosis) == [
        ("port-filtered", 1000, 1097),
        ("listener-down", 3000, 3050),
        ("port-filtered", 5000, 5037),
        ("listener-down", 7000, None),
    ]
    first = diagnosis.incidents[0]
    assert ([p.address for p in first.culprits], [p.address for p in first.affected]) == ([SERVER], [CLIENT])
    assert faults(diagnosis) == [("listener-down", PEER)]


def test_an_incident_that_is_over_has_the_fault_and_the_culprit_that_it_had_at_the_time():
    def night(**path):
        return [
            *every(5, worked, end=500, **path),
            *every(5, timed_out, 500, 560, **path),
            *every(5, worked, 570, 900, **path),
        ]

    webhook = diagnose(night(**TO_HOOK), cluster=CLUSTER)
    assert (webhook.verdict, spans(webhook)) == ("healthy", [("webhook-unreachable", 500, 562)])
    others = [every(5, worked, end=900, client_ip=OTHER_CLIENT, server_ip=ip) for ip in (SERVER, PEER)]
    (cut_off,) = diagnose(night(), night(server_ip=PEER), *others).incidents
    assert (cut_off.id, [party.address for party in cut_off.culprits]) == ("port-filtered", [CLIENT])


@pytest.mark.parametrize("reason", [UNDATED, LOOKUPS_MISSING])
def test_a_loss_that_could_hide_a_whole_fault_is_not_health(reason):
    assert diagnose(every(1, worked), lost={reason: 3}).verdict == "inconclusive"


def test_a_server_that_answers_every_hello_in_plain_text_is_a_fault():
    diagnosis = diagnose(every(5, worked, tls="client_hello", server_bytes=47))
    assert faults(diagnosis) == [("tls-handshake-failure", SERVER)]
    assert "not TLS" in diagnosis.findings[0].summary


def test_a_server_that_completes_tls_and_drops_every_request_is_not_healthy():
    dropped = {"end_reason": "server_reset", "unanswered_bytes": 205, "unanswered_us": 900}
    assert diagnose(every(5, worked, **dropped)).verdict == "inconclusive"
    assert diagnose(every(5, worked, **dropped | {"unanswered_bytes": 63})).verdict == "healthy"
