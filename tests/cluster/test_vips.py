import pytest

from dialtrace.cluster.vips import can_tell_vips
from tests.cluster.objects import cluster_of, endpoints, kubeadm_config, node, pod

VIP, FIRST, SECOND = "192.0.2.100", "192.0.2.10", "192.0.2.11"


def master(name, address):
    return node(name, address, labels={"node-role.kubernetes.io/control-plane": ""})


def api_server(on, address):
    return pod("kas", on=on, container={"command": ["kube-apiserver", f"--advertise-address={address}"]})


def ip_addr(tmp_path, *lines):
    path = tmp_path / "ip-addr.txt"
    path.write_text("2: eth0: <UP>\n" + "".join(f"    inet {line} eth0\n" for line in lines))
    return str(path)


@pytest.mark.parametrize(
    ("objects", "held", "floats"),
    [
        ([master("a", FIRST)], [], True),
        ([master("a", VIP), master("b", SECOND)], [], False),
        ([master("a", VIP), api_server("a", VIP)], [], False),
        ([master("a", VIP), api_server("a", "10.9.0.1")], [], False),
        ([master("a", VIP), api_server("a", FIRST)], [], True),
        ([master("a", VIP)], [f"{VIP}/24 scope global"], False),
        ([master("a", VIP)], [f"{FIRST}/24 scope global", f"{VIP}/24 scope global secondary"], True),
        ([master("a", FIRST), endpoints("kubernetes", VIP)], [], False),
        ([master("a", FIRST), master("b", SECOND), endpoints("kubernetes", VIP, SECOND)], [], True),
        ([master("a", "10.9.0.1"), master("b", "10.9.0.2"), endpoints("kubernetes", VIP, SECOND)], [], False),
    ],
    ids=[
        "no node's",
        "the first master's own",
        "the one that its API server advertises",
        "a master on two networks",
        "beside the master's own",
        "the NIC's first address",
        "the NIC's second address",
        "a lone master behind NAT",
        "advertised by one master of two",
        "every master advertises another network",
    ],
)
def test_kubeadms_endpoint_is_a_vip_unless_it_is_a_masters_own_address(tmp_path, objects, held, floats):
    addresses = ip_addr(tmp_path, *held) if held else None
    cluster = cluster_of(tmp_path, kubeadm_config(f"{VIP}:6443"), *objects, addresses=addresses)
    assert [vip.address for vip in cluster.vips] == [VIP] * floats


def test_an_address_that_keepalived_signed_is_a_vip_whatever_its_prefix(tmp_path):
    held = ip_addr(tmp_path, f"{FIRST}/24 scope global", f"{VIP}/24 scope global secondary proto 0x12")
    assert [vip.address for vip in cluster_of(tmp_path, node("a"), addresses=held).vips] == [VIP]


def test_a_hosts_addresses_tell_nothing_of_another_hosts(tmp_path):
    cluster = cluster_of(tmp_path, node("a", FIRST), addresses=ip_addr(tmp_path, f"{FIRST}/24 scope global"))
    assert can_tell_vips(cluster, [FIRST])
    assert not can_tell_vips(cluster, [SECOND])
