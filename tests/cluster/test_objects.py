import pytest

from dialtrace.cluster.model import Role, Subnet
from dialtrace.errors import DialtraceError
from tests.cluster.objects import cluster_of, endpoints, infrastructure, load, node, pod, resource, service


def test_pod_subnets_come_from_the_spec_and_both_ovn_annotations(tmp_path):
    annotations = {
        "k8s.ovn.org/node-subnets": '{"default":["10.128.2.0/23","FD01:0:0:2::/64"],"blue":["192.0.2.0/24"]}',
        "k8s.ovn.org/hybrid-overlay-node-subnet": "10.132.0.0/24",
    }
    spec = {"podCIDR": "10.244.1.0/24", "podCIDRs": ["10.244.1.0/24"]}
    older = node("older", annotations={"k8s.ovn.org/node-subnets": '{"default":"10.128.4.0/23"}'})
    new, old = cluster_of(tmp_path, node("a", spec=spec, annotations=annotations), older).nodes
    assert set(new.pod_subnets) == {
        Subnet("10.128.2.0/23", "k8s.ovn.org/node-subnets"),
        Subnet("fd01:0:0:2::/64", "k8s.ovn.org/node-subnets"),
        Subnet("10.132.0.0/24", "k8s.ovn.org/hybrid-overlay-node-subnet"),
        Subnet("10.244.1.0/24", "spec.podCIDRs"),
    }
    assert [subnet.cidr for subnet in old.pod_subnets] == ["10.128.4.0/23"]


def test_addresses_take_the_flow_tables_spelling(tmp_path):
    (found,) = cluster_of(tmp_path, node("a", "2001:0DB8:0:0:0:0:0:0A", "::ffff:192.0.2.1")).nodes
    assert found.internal_ips == ("2001:db8::a", "192.0.2.1")


@pytest.mark.parametrize(
    ("container", "count"),
    [
        ({"command": ["/usr/bin/proxy-server"], "args": ["--server-count", "3"]}, 3),
        ({"name": "konnectivity-server", "args": ["--server-count=2", "--server-count=3"]}, 3),
        ({"command": ["/bin/sh", "-c", 'set -e; exec /proxy-server \\\n --server-count="3"']}, 3),
        ({"command": ["bash", "-ec"], "args": ["# --server-count 9\nA=b proxy-server --server-count 3"]}, 3),
        ({"command": ["proxy-server", "--server-count=$(N)"], "env": [{"name": "N", "value": "3"}]}, 3),
        ({"command": ["proxy-server", "--server-count=$(N)"]}, None),
        ({"command": ["proxy-server", "--server-count-source=max", "--server-count"]}, None),
    ],
)
def test_a_konnectivity_servers_count_is_read_from_its_flags(tmp_path, container, count):
    (found,) = cluster_of(tmp_path, pod("server", container=container)).pods
    assert (found.roles, found.server_count) == ((Role.KONNECTIVITY_SERVER,), count)


@pytest.mark.parametrize(
    ("flag", "forever"),
    [
        ("--v=3", False),
        ("--sync-forever", True),
        ("--sync-forever=true", True),
        ("--sync-forever=false", False),
    ],
)
def test_an_agent_says_what_it_dials_and_whether_it_ever_stops(tmp_path, flag, forever):
    container = {"args": [flag, "--proxy-server-host", "Tunnel.example", "--proxy-server-port=443"]}
    (found,) = cluster_of(tmp_path, pod("agent", container=container)).pods
    assert found.roles == (Role.KONNECTIVITY_AGENT,)
    assert (found.proxy_host, found.proxy_port, found.sync_forever) == ("tunnel.example", 443, forever)


@pytest.mark.parametrize(
    "container",
    [
        {"name": "kube-apiserver-operator", "command": ["cluster-kube-apiserver-operator"]},
        {"command": ["sh", "-c", "echo waiting for etcd; tail -f /var/log/kube-apiserver"]},
    ],
)
def test_mentioning_a_component_does_not_make_a_pod_one(tmp_path, container):
    assert cluster_of(tmp_path, pod("a", container=container)).pods[0].roles == ()


@pytest.mark.parametrize("platform", ["baremetal", "vsphere", "openstack", "nutanix", "ovirt"])
def test_infrastructure_declares_vips_in_plural_and_singular_fields(tmp_path, platform):
    declared = infrastructure(
        platform, apiServerInternalIPs=["192.0.2.5", "2001:db8::5"], ingressIP="192.0.2.6"
    )
    declared["spec"] = {"platformSpec": {platform: {"ingressIPs": ["192.0.2.6", "2001:db8::6"]}}}
    vips = cluster_of(tmp_path, declared).vips
    assert [(vip.address, vip.role) for vip in vips] == [
        ("192.0.2.5", Role.API_VIP),
        ("2001:db8::5", Role.API_VIP),
        ("192.0.2.6", Role.INGRESS_VIP),
        ("2001:db8::6", Role.INGRESS_VIP),
    ]
    assert vips[2].origin == f"Infrastructure cluster status.platformStatus.{platform}.ingressIP"


def test_only_kube_vips_address_variable_is_a_vip(tmp_path):
    def with_address(image, value):
        return pod(value, container={"image": image, "env": [{"name": "address", "value": value}]})

    cluster = cluster_of(
        tmp_path,
        with_address("example/kube-vip:v0.8.0", "192.0.2.5,2001:db8::5"),
        with_address("example/kube-vip:v0.8.0", "api.example"),
        with_address("example/shop:1", "192.0.2.99"),
    )
    assert [vip.address for vip in cluster.vips] == ["192.0.2.5", "2001:db8::5"]


def test_a_vip_flag_must_be_an_address():
    assert [vip.address for vip in load(vips=("2001:DB8::5", "192.0.2.5/32")).vips] == [
        "2001:db8::5",
        "192.0.2.5",
    ]
    with pytest.raises(DialtraceError, match="--vip takes one IP address"):
        load(vips=("api.example",))


def test_endpoints_and_their_slice_list_each_address_once(tmp_path):
    mirror = resource(
        "EndpointSlice",
        "kubernetes-x7k2p",
        "default",
        api="discovery.k8s.io/v1",
        labels={"kubernetes.io/service-name": "kubernetes"},
        ports=[{"port": 6443}],
        endpoints=[
            {"addresses": ["192.0.2.10"], "nodeName": "master-0"},
            {"addresses": ["192.0.2.11"], "conditions": {"ready": False}},
        ],
    )
    found = cluster_of(tmp_path, endpoints("kubernetes", "192.0.2.10"), mirror).endpoints
    assert [(e.service, e.address, e.ports, e.ready, e.node) for e in found] == [
        ("kubernetes", "192.0.2.10", (6443,), True, "master-0"),
        ("kubernetes", "192.0.2.11", (6443,), False, None),
    ]


@pytest.mark.parametrize("with_uids", [True, False])
def test_a_hub_and_its_guest_keep_their_objects_of_the_same_name(tmp_path, with_uids):
    both = [
        *(node("worker-0", "192.0.2.20"), service("kubernetes", "172.30.0.1")),
        *(node("worker-0", "198.51.100.20"), service("kubernetes", "172.31.0.1")),
    ]
    for body in [] if with_uids else both:
        del body["metadata"]["uid"]
    cluster = cluster_of(tmp_path, *both)
    assert [found.internal_ips for found in cluster.nodes] == [("192.0.2.20",), ("198.51.100.20",)]
    assert [found.ips for found in cluster.services] == [("172.30.0.1",), ("172.31.0.1",)]


def test_a_headless_service_has_no_address(tmp_path):
    assert cluster_of(tmp_path, service("etcd", "None")).services[0].ips == ()
