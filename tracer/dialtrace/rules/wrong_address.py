"""What the rules about a wrongly advertised address have in common."""

from collections.abc import Sequence

from dialtrace.cluster.model import Vip
from dialtrace.cluster.names import role_title
from dialtrace.rules import findings
from dialtrace.rules.case import Case
from dialtrace.rules.diagnosis import Confidence, Evidence, Finding, Party
from dialtrace.text import printable


def needs_vips(case: Case) -> str | None:
    cluster = case.cluster
    if cluster.vips or cluster.host_addresses or cluster.kinds.get("Infrastructure"):
        return None
    return "the VIPs: --vip, --addresses, or --cluster with Infrastructure or kube-vip's pods"


def vips(case: Case) -> dict[str, Vip]:
    """By address; a declared one wins over one that only looks like a VIP."""
    return {vip.address: vip for vip in sorted(case.cluster.vips, key=lambda vip: vip.declared)}


def title(vip: Vip) -> str:
    return f"the {role_title(vip.role)}" if vip.role else "a VIP"


def why_a_vip(vip: Vip) -> Evidence:
    if vip.declared:
        return Evidence(f"{printable(vip.origin)} declares {vip.address} a VIP.")
    return findings.inferred(f"{vip.address} is set up as keepalived sets up a VIP: {printable(vip.origin)}.")


def finding(
    case: Case,
    rule_id: str,
    culprit: Party,
    summary: str,
    evidence: Sequence[Evidence],
    next_steps: Sequence[str],
    *,
    sure: bool = True,
) -> Finding:
    """The fault, which absorbs the connects that failed on their way to the address."""
    servers = case.by_address.get(culprit.address, [])
    through_nat = [s for server in case.failing for s in server.failed if s.backend_ip == culprit.address]
    direct = [s for server in servers for s in server.failed]
    bad = sorted(case.unexplained({*direct, *through_nat}), key=lambda s: s.number)
    case.explain_trouble(servers)
    case.explain(bad)
    if bad:
        summary += f"; {findings.tally(case, bad, whose=True)}"
    return findings.build(
        case,
        rule_id,
        summary,
        bad,
        culprits=[culprit],
        evidence=[*evidence, *findings.path_evidence(case, bad)],
        next_steps=next_steps,
        confidence=Confidence.OBSERVED if sure else Confidence.INFERRED,
    )
