"""A node drops new connections because its connection tracking table is full."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability
from dialtrace.rules import limits, wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.diagnosis import Finding, Party
from dialtrace.rules.findings import build, path_evidence, period
from dialtrace.rules.needs import kernel
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "conntrack-full"


def needs(case: Case) -> str | None:
    return kernel(case, Capability.DROPS)


def _dropped_at_server(rollup: Rollup) -> bool:
    return rollup.direction == "inbound" or rollup.location == "server-node"


def _node(case: Case, hit: list[Rollup]) -> Party:
    first = hit[0]
    if _dropped_at_server(first):
        return wording.party(case, first.backend_ip or first.server_ip, first.server_node or first.node)
    # A pod's address is not its node's.
    declared = (ip for node in case.cluster.nodes if node.name == first.node for ip in node.internal_ips)
    return wording.party(case, next(declared, first.snat_ip or first.client_ip), first.node)


def findings(case: Case) -> Iterator[Finding]:
    dropped = case.unexplained(s for s in case.rollups if s.limit_hit == "conntrack")
    for hit in grouped(dropped, lambda s: s.server_ip if s.location == "server-node" else s.node).values():
        # The kernel does not report every drop, so the table also explains the timeouts among them.
        began_us, ended_us = hit[0].first_us, max(s.active_us for s in hit)
        case.explain(hit)
        case.explain(
            s
            for server in case.failing
            for s in server.failed
            if s.node == hit[0].node
            and s.outcome == Outcome.UNANSWERED
            and s.first_us <= ended_us
            and s.active_us >= began_us
        )
        node = _node(case, hit)
        yield build(
            case,
            ID,
            f"The conntrack table on {wording.label(node)} is full: it dropped the SYNs of "
            f"{counted(total(hit), 'connect')} {period(hit)}",
            hit,
            culprits=[node],
            evidence=path_evidence(case, hit),
            next_steps=[
                f"On {printable(node.name or node.address)}, compare net.netfilter.nf_conntrack_count with "
                "nf_conntrack_max, and see what fills it: conntrack -L",
                "Stop what is leaking connections, or raise the limit.",
            ],
            severity=limits.severity(case, hit),
        )
