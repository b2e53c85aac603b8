"""What the rules about a wrongly advertised address have in common."""

from collections.abc import Collection, Iterable, Sequence

from dialtrace.cluster.ip import in_subnet
from dialtrace.cluster.model import Endpoint, Node, Subnet, Vip
from dialtrace.cluster.names import role_title
from dialtrace.cluster.owners import is_ignored
from dialtrace.cluster.vips import can_tell_vips
from dialtrace.flows.outcome import Outcome
from dialtrace.rules.case import Case, in_order
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Confidence, Evidence, Party
from dialtrace.rules.evidence import inferred, path_evidence
from dialtrace.text import printable

# Whatever else seems wrong at an address that should never have been dialled.
CAUSES = (
    *("mtu-black-hole", "certificate-rejected"),
    *("asymmetric-return", "etcd-partition", "overlay-blocked", "webhook-unreachable"),
)


def needs_vips(case: Case, addresses: Iterable[str]) -> str | None:
    if can_tell_vips(case.cluster, addresses):
        return None
    return (
        "the VIPs: --vip, --addresses from their holder, or --cluster with Infrastructure or kubeadm-config"
    )


def api_endpoints(case: Case) -> list[Endpoint]:
    return [e for e in case.cluster.endpoints if (e.namespace, e.service) == ("default", "kubernetes")]


def overlay_of(case: Case, node: Node, address: str) -> Subnet | None:
    """Only its own subnets count: a KubeVirt guest's address is rightly in its hub's pod network."""
    holding = (subnet for subnet in node.pod_subnets if in_subnet(address, subnet.cidr))
    return next((subnet for subnet in holding if not is_ignored(case.cluster, node, subnet)), None)


def vips(case: Case) -> dict[str, Vip]:
    """By address; a declared one wins over one that only looks like a VIP."""
    return {vip.address: vip for vip in sorted(case.cluster.vips, key=lambda vip: vip.declared)}


def title(vip: Vip) -> str:
    return f"the {role_title(vip.role)}" if vip.role else "a VIP"


def why_a_vip(vip: Vip) -> Evidence:
    if vip.declared:
        return Evidence(f"{printable(vip.origin)} declares {vip.address} a VIP.")
    return inferred(f"{vip.address} looks like a VIP: {printable(vip.origin)}.")


def wrongly_advertised(
    case: Case,
    rule_id: str,
    culprit: Party,
    summary: str,
    evidence: Sequence[Evidence],
    next_steps: Sequence[str],
    *,
    sure: bool = True,
    other_ports: Collection[int] = (),
) -> Claim:
    """The fault, which absorbs what went wrong on the way to the address, except on `other_ports`."""
    direct = case.trouble(s for s in case.by_address.get(culprit.address, []) if s.port not in other_ports)
    through_nat = [s for server in case.failing for s in server.failed if s.backend_ip == culprit.address]
    bad = in_order(s for s in case.unclaimed([*direct, *through_nat]) if s.outcome >= Outcome.REFUSED)
    if bad:
        summary += f"; {tally(case, bad, whose=True)}"
    return claim(
        case,
        rule_id,
        summary,
        bad,
        culprits=[culprit],
        evidence=[*evidence, *path_evidence(case, bad)],
        next_steps=next_steps,
        covers=[*direct, *through_nat],
        confidence=Confidence.OBSERVED if sure else Confidence.INFERRED,
    )
