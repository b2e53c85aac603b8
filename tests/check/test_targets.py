import click
import pytest

from dialtrace.check.targets import Target, context_targets, named_targets
from dialtrace.cli.addresses import host_and_port
from dialtrace.cluster.model import ApiLocation, Cluster, Endpoint, Node, Pod, Role, Vip

MASTERS = tuple(Node(f"master-{n}", (f"192.0.2.1{n}", f"2001:db8::1{n}"), control_plane=True) for n in (0, 1))


def dialled(**context):
    return [(target.address, target.port) for target in context_targets(Cluster(**context))]


def test_each_api_server_vip_etcd_and_kubelet_is_dialled_once():
    assert dialled(
        nodes=(*MASTERS, Node("worker-0", ("192.0.2.20",), kubelet_port=10251)),
        endpoints=(Endpoint("default", "kubernetes", "192.0.2.10", (6443,)),),
        vips=(Vip("192.0.2.5", Role.API_VIP, ""), Vip("192.0.2.6", Role.INGRESS_VIP, "")),
        pods=(Pod("kube-system", "etcd-0", ips=("192.0.2.10",), roles=(Role.ETCD,), phase="Running"),),
    ) == [
        *[("192.0.2.10", 6443), ("192.0.2.11", 6443), ("192.0.2.5", 6443), ("192.0.2.6", 443)],
        *[("192.0.2.10", 2379), ("192.0.2.10", 10250), ("192.0.2.11", 10250), ("192.0.2.20", 10251)],
    ]


def test_the_api_port_comes_from_the_endpoints():
    found = dialled(nodes=MASTERS, endpoints=(Endpoint("default", "kubernetes", "192.0.2.10", (8443,)),))
    assert [target for target in found if target[1] != 10250] == [("192.0.2.10", 8443), ("192.0.2.11", 8443)]


def test_nothing_is_dialled_on_a_guess():
    assert not dialled(
        nodes=(Node("joining"),),
        vips=(Vip("192.0.2.7", None, "eth0", declared=False),),
        endpoints=(Endpoint("shop", "web", "10.128.0.4", (6443,)),),
        pods=(Pod("etcd", "installer", ips=("10.128.0.9",), roles=(Role.ETCD,), phase="Succeeded"),),
    )


def test_targets_are_written_as_the_flow_table_writes_addresses():
    given = map(
        host_and_port, ["[2001:DB8:0::10]:6443", "[::ffff:192.0.2.10]:443", "192.0.2.10:443", "localhost:1"]
    )
    assert named_targets(given, Cluster()) == [
        Target("2001:db8::10", 6443, Role.KAS),
        Target("192.0.2.10", 443),
        Target("localhost", 1),
    ]


@pytest.mark.parametrize(
    "text", ["192.0.2.10", "2001:db8::10:6443", "host:0", "host:65536", "https://host:443", ""]
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(click.BadParameter, match="is not HOST:PORT"):
        host_and_port(text)


def test_the_apis_name_is_a_target_and_gives_its_port_a_role():
    cluster = Cluster(api_locations=(ApiLocation("k8s.example", 443, "kubeconfig"),))
    assert context_targets(cluster) == [Target("k8s.example", 443, Role.KAS)]
    api, other = named_targets([("K8s.example", 443), ("shop.example", 443)], cluster)
    assert (api.health_path, other.speaks_tls) == ("/readyz", False)
