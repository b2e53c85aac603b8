import pytest

from dialtrace.cluster.model import Cluster, Node, Pod, Subnet
from tests.rules.stories import (
    CLIENT,
    LIVE,
    OTHER_CLIENT,
    PEER,
    diagnose,
    every,
    faults,
    health_check,
    held,
    refused,
    unserved,
    worked,
)

POD = "10.128.0.7"
BACKOFF = (0, 1, 3, 7, 15, 31)
NODES = (Node("master-0", (CLIENT,), pod_subnets=(Subnet("10.128.0.0/23", "spec.podCIDR"),)),)
BYSTANDER = Pod("kube-system", "dns", ips=("10.128.0.3",), phase="Running")


def story(*more, end=200, client=None, **options):
    tries = [refused(second, client_ip=POD, **client or {}) for second in BACKOFF]
    return diagnose(tries, every(5, worked, 45, end, client_ip=OTHER_CLIENT), *more, **options)


def test_a_client_that_never_dials_again_is_the_culprit():
    assert faults(story()) == [("client-gave-up", POD)]


def test_a_running_pod_is_named():
    pods = (Pod("openshift", "controller", ips=(POD,), phase="Running"),)
    assert story(cluster=Cluster(NODES, pods)).findings[0].culprits[0].name == "openshift/controller"


def test_connecting_once_the_server_is_up_is_healthy():
    assert faults(story(held(63, client_ip=POD))) == []


def test_failing_over_to_another_api_server_is_healthy():
    assert faults(story(held(32, client_ip=POD, server_ip=PEER))) == []


def test_a_silence_of_under_a_minute_is_a_pause_between_retries():
    assert faults(story(end=90)) == []


def test_a_silence_in_keeping_with_its_backoff_is_a_pause_between_retries():
    tries = [refused(second, client_ip=POD) for second in (0, 10, 30, 70, 150)]
    assert faults(diagnose(tries, every(5, worked, 160, 330, client_ip=OTHER_CLIENT))) == []


@pytest.mark.parametrize(
    "pods", [(Pod("ci", "job", ips=(POD,), phase="Succeeded", owner_kind="Job"),), (BYSTANDER,)]
)
def test_a_finished_job_or_a_pod_that_is_gone_has_not_given_up(pods):
    assert faults(story(cluster=Cluster(NODES, pods))) == []


def test_a_process_that_exited_has_not_given_up():
    assert faults(story(client={"pid": 77}, **LIVE)) == [("client-gave-up", POD)]
    assert faults(story(client={"pid": 77}, exited_pids=frozenset({77}), **LIVE)) == []


def test_closing_its_other_connections_as_it_falls_silent_is_an_exit():
    assert faults(story(held(0, until=31.1, client_ip=POD, server_port=2379))) == []


def test_a_trace_that_lost_events_cannot_prove_a_silence():
    assert faults(story(lost={"ring buffer full": 3})) == []


def test_its_other_traffic_shows_only_that_it_is_alive():
    assert faults(story(every(20, worked, end=200, client_ip=POD, server_ip=PEER, server_port=2379))) == [
        ("client-gave-up", POD)
    ]


def behind_a_proxy(*more):
    tries = [unserved(second, client_ip=POD) for second in BACKOFF]
    checks = every(2, health_check, end=200, client_ip=CLIENT)
    return diagnose(tries, checks, every(5, worked, 45, 200, client_ip=OTHER_CLIENT), *more)


def test_tries_that_a_proxy_with_no_backend_accepted_and_closed_count():
    assert faults(behind_a_proxy()) == [("client-gave-up", POD)]
    assert faults(behind_a_proxy(held(63, client_ip=POD))) == []


def test_a_pause_behind_a_proxy_is_measured_against_the_backoff_too():
    tries = [unserved(second, client_ip=POD) for second in (0, 10, 30, 70, 150)]
    assert faults(diagnose(tries, every(5, worked, 160, 330, client_ip=OTHER_CLIENT))) == []


def test_a_silence_longer_than_any_backoff_could_grow_to_counts():
    tries = [refused(second, client_ip=POD) for second in (*BACKOFF, 63)]
    others = every(5, worked, 70, 155, client_ip=OTHER_CLIENT)
    assert faults(diagnose(tries, others)) == [("client-gave-up", POD)]
