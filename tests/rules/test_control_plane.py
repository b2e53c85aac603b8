"""With context, only the control plane's trouble is a fault."""

from dataclasses import replace

import pytest

from dialtrace.cluster.model import Cluster, Endpoint, Pod, Role, Service, ServicePort
from tests.rules.small_cluster import (
    API_SERVICE,
    CLUSTER,
    GONE_POD,
    HOOK_POD,
    MASTER,
    OTHER_MASTER,
    OTHER_SHOP_POD,
    SHOP_POD,
    SHOP_SERVICE,
    TO_API,
    WORKER,
    changed,
    without_endpoints,
)
from tests.rules.stories import (
    LIVE,
    VIP,
    diagnose,
    every,
    faults,
    held,
    notes,
    refused,
    timed_out,
    unreachable,
    worked,
)

WELL = every(2, worked, **TO_API)
OUTSIDE = "203.0.113.9"
APPLICATIONS = {
    "blocked egress": (timed_out, SHOP_POD, OUTSIDE, 443, CLUSTER),
    "a node's registry": (timed_out, WORKER, OUTSIDE, 443, CLUSTER),
    "probes of a starting pod": (
        refused,
        "10.244.2.1",
        SHOP_POD,
        8080,
        changed("pods", "web-0", ready=False),
    ),
    "probes of a starting webhook": (
        refused,
        "10.244.2.1",
        HOOK_POD,
        9443,
        changed("pods", "hook", ready=False),
    ),
    "probes of a webhook": (refused, "10.244.2.1", HOOK_POD, 9443, CLUSTER),
    "a terminating pod on 10250": (refused, MASTER, SHOP_POD, 10250, changed("pods", "web-0", deleting=True)),
    "a pod on 10250": (refused, OTHER_SHOP_POD, SHOP_POD, 10250, CLUSTER),
    "a pod on 6443": (refused, OTHER_SHOP_POD, SHOP_POD, 6443, CLUSTER),
    "a deleted pod": (timed_out, MASTER, GONE_POD, 10250, CLUSTER),
    "an empty Service": (unreachable, SHOP_POD, SHOP_SERVICE, 80, without_endpoints("web")),
    "a node's exporter": (timed_out, SHOP_POD, MASTER, 9100, CLUSTER),
}


@pytest.mark.parametrize("story", APPLICATIONS)
def test_an_applications_trouble_is_a_note_unless_its_port_is_named(story):
    fail, client, server, port, cluster = APPLICATIONS[story]
    rows = every(5, fail, client_ip=client, server_ip=server, server_port=port)
    diagnosis = diagnose(WELL, rows, cluster=cluster)
    assert (diagnosis.verdict, len(notes(diagnosis)), diagnosis.incidents) == ("healthy", 1, ())
    named = diagnose(WELL, rows, cluster=cluster, named_ports=frozenset({port}))
    assert [culprit for _, culprit in faults(named)] == [server]


@pytest.mark.parametrize(
    ("client", "server", "port"),
    [
        (SHOP_POD, API_SERVICE, 443),
        (SHOP_POD, WORKER, 10250),
        (WORKER, OUTSIDE, 6443),
        (MASTER, OUTSIDE, 2379),
        (MASTER, SHOP_POD, 8443),
    ],
)
def test_the_control_planes_own_trouble_is_judged_whoever_meets_it(client, server, port):
    rows = every(5, timed_out, client_ip=client, server_ip=server, server_port=port, direction="forwarded")
    assert [culprit for _, culprit in faults(diagnose(WELL, rows, cluster=CLUSTER))] == [server]


def test_an_address_that_was_once_dialled_by_the_apis_name_is_the_apis():
    to_it = {"client_ip": WORKER, "server_ip": OUTSIDE, "server_port": 443}
    rows = [worked(0, sni="api-int.prod.example.com", **to_it), *every(5, timed_out, 5, **to_it)]
    assert faults(diagnose(rows, cluster=CLUSTER)) == [("port-filtered", OUTSIDE)]


def test_a_trace_of_applications_alone_says_so():
    rows = every(2, worked, client_ip=SHOP_POD, server_ip=OUTSIDE, server_port=443)
    assert "none of them the control plane's" in diagnose(rows, cluster=CLUSTER).headline


def test_a_pod_on_10250_and_a_balancer_on_6443_are_not_counted_as_peers():
    kubelets = [
        *every(5, timed_out, server_ip=WORKER, server_port=10250),
        worked(1, server_ip=SHOP_POD, server_port=10250),
    ]
    assert "other kubelet" not in diagnose(kubelets, cluster=CLUSTER).findings[0].summary
    servers = [
        *every(5, refused, client_ip=WORKER, server_ip=OTHER_MASTER),
        worked(1, client_ip=WORKER, server_ip=VIP),
    ]
    assert "other kube-apiserver" not in diagnose(servers, cluster=CLUSTER).findings[0].summary
    assert "1 other kube-apiserver" in diagnose(servers, WELL, cluster=CLUSTER).findings[0].summary


def redials(**columns):
    return [held(0, **columns), *every(5, worked, 2, 120, **columns)]


def test_plain_http_on_8091_is_no_konnectivity():
    assert faults(diagnose(redials(server_port=8091, protocol="tls"))) != []
    assert diagnose(redials(server_port=8091, protocol="http", tls=None)).verdict == "healthy"


def test_an_unrelated_service_on_8091_sets_no_server_count():
    couchbase = Cluster(
        services=(Service("db", "couchbase", ("10.96.9.9",), (8091,)),),
        endpoints=tuple(Endpoint("db", "couchbase", f"10.244.9.{n}", (8091,)) for n in range(1, 4)),
    )
    route = {"server_ip": VIP, "server_port": 443, "sni": "konnectivity.example"}
    (mesh,) = diagnose(held(0, **route), redials(**route), cluster=couchbase).tunnels
    assert mesh.wanted is None


@pytest.mark.parametrize(
    "fact",
    [
        {"comm": "proxy-agent"},
        {"pod": "konnectivity-agent-x7", "namespace": "kube-system"},
        {"server_name": "konnectivity-server.example"},
    ],
)
def test_every_fact_that_identifies_an_agent_counts(fact):
    route = {"server_ip": VIP, "server_port": 443, "tls": None} | fact
    three = Cluster(server_count=3)
    assert faults(diagnose(redials(**route), cluster=three, **LIVE)) == [("konnectivity-partial-mesh", VIP)]
    assert faults(diagnose(held(0, **route), held(1, **route), redials(**route), cluster=three, **LIVE)) == []


def test_an_agents_calls_to_kubelets_and_webhooks_are_no_tunnels():
    agent = {"comm": "proxy-agent", "client_ip": WORKER}
    tunnels = [held(n, server_ip=VIP, server_port=443, **agent) for n in range(3)]
    calls = [*redials(server_port=10250, **agent), *redials(server_ip=OUTSIDE, server_port=443, **agent)]
    assert faults(diagnose(tunnels, calls, cluster=Cluster(server_count=3), **LIVE)) == []


def test_a_hosted_api_server_is_judged_though_it_is_a_pod():
    hosted = Pod(
        "tenant", "kube-apiserver-0", "worker-0", ("10.244.2.50",), roles=(Role.KAS,), control_plane=True
    )
    rows = every(5, refused, client_ip=OTHER_SHOP_POD, server_ip="10.244.2.50")
    cluster = replace(CLUSTER, pods=(*CLUSTER.pods, hosted))
    assert faults(diagnose(rows, cluster=cluster)) == [("listener-down", "10.244.2.50")]


def test_a_context_without_services_cannot_dismiss_dials_to_the_apis_service():
    nodes_only = Cluster(nodes=CLUSTER.nodes)
    to_api = every(5, timed_out, client_ip=SHOP_POD, server_ip=API_SERVICE, server_port=443)
    egress = every(5, timed_out, client_ip=SHOP_POD, server_ip=OUTSIDE, server_port=443)
    assert faults(diagnose(WELL, to_api, egress, cluster=nodes_only)) == [("port-filtered", API_SERVICE)]


def test_a_port_scan_of_a_worker_is_no_fault_but_a_node_that_is_sent_there_is():
    scan = [
        row
        for port in (6443, 2379)
        for row in every(5, refused, client_ip=OUTSIDE, server_ip=WORKER, server_port=port)
    ]
    assert diagnose(WELL, scan, cluster=CLUSTER).verdict == "healthy"
    (misled,) = diagnose(
        WELL, every(5, refused, client_ip=OTHER_MASTER, server_ip=WORKER), cluster=CLUSTER
    ).findings
    assert (misled.id, "kube-apiserver on worker-0" in misled.summary) == ("listener-down", False)


def test_a_hosted_control_planes_node_port_is_judged():
    published = Service(
        "tenant", "kube-apiserver", ("10.96.7.7",), (6443,), port_map=(ServicePort(6443, 6443, 31443),)
    )
    cluster = replace(CLUSTER, services=(*CLUSTER.services, published))
    rows = [
        row
        for port in (31443, 31080)
        for row in every(5, refused, client_ip=OUTSIDE, server_ip=WORKER, server_port=port)
    ]
    (fault,) = (f for f in diagnose(WELL, rows, cluster=cluster).findings if f.severity == "fault")
    assert {path.server_port for path in fault.paths} == {31443}
