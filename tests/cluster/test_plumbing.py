"""What the API server calls, how the network was configured, and the ports that follow from both."""

import pytest

from dialtrace.cluster.model import ApiService, ProxySettings, Route, ServicePort
from dialtrace.cluster.owners import is_ignored
from dialtrace.cluster.services import ServiceIndex
from dialtrace.cluster.traced_ports import traced_ports
from tests.cluster.objects import PLUMBING, cluster_of, endpoints, node, pod, resource, webhooks

NEW_YEAR_US = 1_767_225_600_000_000


def exposed(name, namespace, *ports, **spec):
    return resource("Service", name, namespace, spec={"clusterIP": "10.96.0.9", "ports": list(ports), **spec})


def test_each_kind_gives_its_facts(tmp_path):
    cluster = cluster_of(tmp_path, *PLUMBING)
    (hook,) = cluster.webhooks
    assert (hook.namespace, hook.service, hook.port, hook.failure_policy) == ("quota", "guard", 443, "Fail")
    assert hook.blocks == "creating or updating deployments"
    metrics = ("v1beta1.metrics.k8s.io", "kube-system", "metrics-server")
    assert cluster.api_services == (ApiService(*metrics, 443, False, "MissingEndpoints", None, NEW_YEAR_US),)
    assert (cluster.api_names, cluster.api_addresses) == (("api.example",), ("2001:db8::5",))
    assert [s.cidr for s in cluster.service_subnets] == ["10.96.0.0/12", "172.30.0.0/16"]
    pods = ["10.244.0.0/16", "fd00:10::/56", "10.128.0.0/14", "10.132.0.0/14"]
    assert [s.cidr for s in cluster.pod_subnets] == pods
    assert cluster.dns_domain == "corp.local"
    assert cluster.proxy == ProxySettings(None, "http://proxy.example:3128", (".svc", "a.example"))
    name = "konnectivity-server"
    assert cluster.routes == (Route("clusters-a", name, "tunnel.example", name, "source", True),)


@pytest.mark.parametrize(
    ("rules", "settings", "phrase"),
    [
        ([(["*"], ["*"], ["*/*"])], {}, "changing anything"),
        ([(["CREATE"], ["cert-manager.io"], ["*"])], {}, "creating anything in cert-manager.io"),
        ([(["CREATE"], [""], ["pods"]), (["DELETE"], [""], ["nodes"])], {}, "creating pods; deleting nodes"),
        ([(["UPDATE"], [""], list("abcdef"))], {}, "updating a, b, c and 3 other resources"),
        (
            [(["CREATE"], [""], ["pods"])],
            {"namespaceSelector": {"matchLabels": {"mesh": "on"}}},
            "creating pods (where its selectors match)",
        ),
    ],
)
def test_a_webhook_says_what_it_is_asked_about(tmp_path, rules, settings, phrase):
    rules = (dict(zip(("operations", "apiGroups", "resources"), rule, strict=True)) for rule in rules)
    body = webhooks("a", {"url": "https://Hook.example:8443/x"}, *rules, failurePolicy="Ignore", **settings)
    (hook,) = cluster_of(tmp_path, body).webhooks
    assert (hook.blocks, hook.host, hook.port, hook.failure_policy) == (
        phrase,
        "hook.example",
        8443,
        "Ignore",
    )


def test_a_node_says_since_when_and_why_it_is_not_ready(tmp_path):
    body = node("a", spec={"unschedulable": True}, labels={"topology.kubernetes.io/zone": "z1"})
    body["status"]["conditions"][0] |= {
        "status": "Unknown",
        "reason": "NodeStatusUnknown",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    (found,) = cluster_of(tmp_path, body).nodes
    assert (found.ready, found.not_ready_reason, found.ready_since_us) == (
        False,
        "NodeStatusUnknown",
        NEW_YEAR_US,
    )
    assert (found.zone, found.unschedulable) == ("z1", True)


@pytest.mark.parametrize(
    ("namespace", "container", "control_plane", "system"),
    [
        ("kube-system", "etcd", True, True),
        ("kube-system", "coredns", False, True),
        ("openshift-kube-apiserver-operator", "operator", True, True),
        ("clusters-a", "kube-apiserver", True, True),
        ("shop", "etcd", False, False),
        ("shop", "haproxy", False, False),
    ],
)
def test_the_control_plane_is_told_from_applications(tmp_path, namespace, container, control_plane, system):
    cluster = cluster_of(tmp_path, pod("a", namespace=namespace, container={"name": container}))
    assert (cluster.pods[0].control_plane, cluster.is_system_namespace(namespace)) == (control_plane, system)


def test_a_services_port_leads_to_the_backend_port_of_the_same_name(tmp_path):
    service = exposed(
        "guard", "quota", {"name": "https", "port": 443, "targetPort": "hook"}, {"name": "m", "port": 80}
    )
    behind = endpoints("guard", "10.244.1.5", namespace="quota")
    behind["subsets"][0]["ports"] = [{"name": "https", "port": 9443}, {"name": "m", "port": 8080}]
    cluster = cluster_of(tmp_path, service, behind, resource("Endpoints", "empty", "quota"))
    assert cluster.services[0].port_map[0] == ServicePort(443, None, None, "https")
    ((endpoint, port),) = ServiceIndex(cluster).backends("quota", "guard", 443)
    assert (endpoint.address, port) == ("10.244.1.5", 9443)
    assert cluster.endpoints_listed == {("quota", "guard"), ("quota", "empty")}
    assert traced_ports(cluster_of(tmp_path, PLUMBING[0], service, behind)) == {443, 9443}


def test_a_port_alone_makes_no_konnectivity_server(tmp_path):
    both = (
        endpoints("couchbase", "10.0.0.1", port=8091),
        endpoints("konnectivity-server", "10.0.0.2", port=8091),
    )
    assert [e.address for e in ServiceIndex(cluster_of(tmp_path, *both)).konnectivity_servers()] == [
        "10.0.0.2"
    ]


def test_a_hosted_control_planes_node_ports_are_traced_and_an_applications_are_not(tmp_path):
    agent = pod("agent", container={"args": ["--proxy-server-host=192.0.2.9", "--proxy-server-port=31234"]})
    cluster = cluster_of(
        tmp_path,
        agent,
        exposed("kube-apiserver", "clusters-a", {"port": 6443, "nodePort": 30443}, type="NodePort"),
        exposed("shop", "shop", {"port": 80, "nodePort": 30080}, type="NodePort"),
    )
    assert traced_ports(cluster) == {443, 6443, 30443, 31234}
    assert traced_ports(cluster_of(tmp_path, *PLUMBING)) == {443, 3128, 6443, 8443}


@pytest.mark.parametrize(("pod_ip", "ignored"), [("192.168.219.65", True), ("192.168.0.7", False)])
def test_a_pod_cidr_is_ignored_where_the_nodes_pods_are_outside_it(tmp_path, pod_ip, ignored):
    alone = node("worker-0", "192.168.0.50", spec={"podCIDR": "192.168.0.0/24"})
    cluster = cluster_of(tmp_path, alone, pod("coredns", pod_ip))
    assert is_ignored(cluster, cluster.nodes[0], cluster.nodes[0].pod_subnets[0]) == ignored


def test_a_pod_cidr_that_holds_calicos_uplink_is_no_pod_subnet(tmp_path):
    annotations = {"projectcalico.org/IPv4Address": "192.168.0.50/24"}
    alone = node("a", "192.168.0.50", spec={"podCIDR": "192.168.0.0/24"}, annotations=annotations)
    assert cluster_of(tmp_path, alone).nodes[0].pod_subnets == ()
