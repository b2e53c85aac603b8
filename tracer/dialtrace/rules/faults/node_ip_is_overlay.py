"""A Node's InternalIP is in its own pod subnet, which the control plane may not be able to reach."""

from collections.abc import Iterator

from dialtrace.rules import wrong_address
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.text import printable

ID = "node-ip-is-overlay"
OVERRIDES = wrong_address.CAUSES


def needs(case: Case) -> str | None:
    if any(node.pod_subnets for node in case.cluster.nodes):
        return None
    return "--cluster with Node objects that declare their pod subnets"


def claims(case: Case) -> Iterator[Claim]:
    for node in case.cluster.nodes:
        for address in node.internal_ips:
            if (subnet := wrong_address.overlay_of(case, node, address)) is None:
                continue
            name = printable(node.name)
            yield wrong_address.wrongly_advertised(
                case,
                ID,
                Party(address, name),
                f"{name} reports {address}, an address in its pod subnet {subnet.cidr}, as its InternalIP, "
                "which is where logs and exec are sent",
                [
                    Evidence(f"Node {name}: status.addresses has InternalIP {address}."),
                    Evidence(f"Node {name}: {printable(subnet.origin)} is {subnet.cidr}."),
                ],
                [
                    f"Give the kubelet on {name} the machine's own address (--node-ip) and restart it.",
                    f"Check with: kubectl get node {quoted(node.name)} -o wide",
                ],
            )
