import ipaddress

from tests.lab import Host
from tests.scenarios.balancers import (
    take_vip,
)
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    API_NAME,
    ETCD,
    KAS,
    KUBELET,
    SLL2,
    Setting,
    addresses,
    expect,
)
from tests.scenarios.truth import REFUSAL, SYN, Truth, to


@scenario("node-ip-is-vip", Setting("fd2e:6f44:5dd8:c9::/64", 15, "enp2s0", 128), reports_vip=True)
@scenario(
    "node-ip-is-vip-healthy", Setting("fd2e:6f44:5dd8:ca::/64", 15, "enp2s0", 256, SLL2), reports_vip=False
)
def kubelet_takes_the_first_address(stage, reports_vip):
    holder, *others = masters = stage.masters(first=0x114)
    api_vip, ingress_vip = stage.lan.ip(5), stage.lan.ip(4)
    stage.manifests.infrastructure(api_vip, ingress_vip)
    lease_by_dhcpv6(holder)
    take_vip(holder, api_vip)
    reported = api_vip if reports_vip else holder.address
    stage.manifests.node(holder.name, [reported], role="control-plane")
    stage.bustle(holder)
    with stage.recording(holder):
        outcomes = stage.poll(others[0], reported, KUBELET, 4)
        stage.poll(others[1], api_vip, KAS, 4, sni=API_NAME)
        stage.poll(holder, others[1].address, ETCD, 6)
    expect(outcomes, ok=2)
    if not reports_vip:
        return Truth(
            innocent=[api_vip, ingress_vip, *addresses(masters)],
            story="master-0 holds the API VIP, and reports its own DHCPv6 address, which is a /128 too.",
            evidence="Its InternalIP is marked dynamic; the deprecated /128 is in no Node.",
            shows={f"{SYN} && {to(holder.address, KUBELET)}": 2},
        )
    return Truth(
        fault="node-ip-is-vip",
        culprits=[api_vip],
        innocent=[ingress_vip, *addresses(others)],
        needs_context=True,
        story="master-0's kubelet took the first address on its NIC, keepalived's API VIP, as its "
        "InternalIP.",
        evidence="The Node's InternalIP is Infrastructure's apiServerInternalIPs[0], and a deprecated "
        "/128 on the NIC. No connect fails, until the VIP moves.",
        shows={f"{SYN} && {to(api_vip, KUBELET)}": 2},
        lacks=[REFUSAL],
    )


@scenario("node-ip-is-vip-kube-vip", Setting("192.168.1.0/24", 15, "ens18"))
def kube_vip_seen_from_another_master(stage):
    observer, _, holder = masters = stage.masters()
    vip = stage.lan.ip(40)
    holder.add_vip(vip)
    stage.manifests.node(holder.name, [vip], role="control-plane")
    for master in masters:
        stage.manifests.kube_vip(master.name, vip if master is holder else master.address, vip)
    stage.bustle(observer)
    with stage.recording(observer):
        outcomes = stage.poll(observer, vip, KUBELET, 4)
        stage.poll(observer, masters[1].address, KUBELET, 6)
        stage.poll(observer, vip, KAS, 6)
    expect(outcomes, ok=2)
    return Truth(
        fault="node-ip-is-vip",
        culprits=[vip],
        innocent=addresses(masters[:2]),
        needs_context=True,
        story="master-2's kubelet restarted while kube-vip held the VIP there, and reported it as its "
        "InternalIP.",
        evidence="The Node's InternalIP is the `address` variable of the kube-vip pods. No connect fails.",
        shows={f"{SYN} && {to(vip, KUBELET)}": 2},
    )


def lease_by_dhcpv6(host: Host) -> None:
    """Make the host's address what NetworkManager makes of a lease: a dynamic /128."""
    subnet = ipaddress.ip_network(f"{host.address}/64", strict=False)
    host.ip(
        f"address delete {host.address}/64 dev {host.nic}",
        f"address add {host.address}/128 dev {host.nic} noprefixroute valid_lft 3600 preferred_lft 3600",
        f"route replace {subnet} dev {host.nic}",
    )
