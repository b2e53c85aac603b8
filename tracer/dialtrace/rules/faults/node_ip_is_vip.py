"""A Node's InternalIP is a VIP, so the node is reachable only while it holds that VIP."""

from collections.abc import Iterator

from dialtrace.flows import ports
from dialtrace.rules import wrong_address
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.text import printable

ID = "node-ip-is-vip"
OVERRIDES = wrong_address.CAUSES

# A VIP is meant to be dialled on these, whoever reports it.
_VIP_PORTS = {ports.API, ports.HTTPS, 80, 22623, *ports.API_BALANCERS}


def needs(case: Case) -> str | None:
    if not case.cluster.nodes:
        return "--cluster with Node objects"
    return wrong_address.needs_vips(case, (ip for node in case.cluster.nodes for ip in node.internal_ips))


def claims(case: Case) -> Iterator[Claim]:
    vips = wrong_address.vips(case)
    for node in case.cluster.nodes:
        for vip in (vips[address] for address in node.internal_ips if address in vips):
            name = printable(node.name)
            yield wrong_address.wrongly_advertised(
                case,
                ID,
                Party(vip.address, name),
                f"{name} reports {wrong_address.title(vip)}, {vip.address}, as its InternalIP; "
                "its kubelet is reachable only while the VIP stays on it",
                [
                    Evidence(f"Node {name}: status.addresses has InternalIP {vip.address}."),
                    wrong_address.why_a_vip(vip),
                ],
                [
                    f"Give the kubelet on {name} its own address (--node-ip, or KUBELET_NODE_IP on "
                    "OpenShift) and restart it.",
                    f"Check with: kubectl get node {quoted(node.name)} -o wide",
                ],
                sure=vip.declared,
                other_ports=_VIP_PORTS,
            )
