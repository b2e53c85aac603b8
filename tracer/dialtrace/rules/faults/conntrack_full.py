"""A node drops new connections because its connection tracking table is full."""

from collections.abc import Iterator

from dialtrace.flows.tick import Capability
from dialtrace.rules import limits, wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Party
from dialtrace.rules.evidence import path_evidence, period
from dialtrace.rules.needs import kernel
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

ID = "conntrack-full"
OVERRIDES = ("stale-backend", "packet-loss", "webhook-unreachable")


def needs(case: Case) -> str | None:
    return kernel(case, Capability.DROPS)


def _dropped_at_server(rollup: Rollup) -> bool:
    return rollup.direction == "inbound" or rollup.location == "server-node"


def _node(case: Case, hit: list[Rollup]) -> Party:
    first = hit[0]
    if _dropped_at_server(first):
        return wording.party(case, first.backend_ip or first.server_ip, first.server_node or first.node)
    # A pod's address is not its node's.
    return wording.node_party(case, first.node, first.snat_ip or first.client_ip)


def claims(case: Case) -> Iterator[Claim]:
    dropped = (s for s in case.rollups if s.limit_hit == "conntrack")  # whoever's they were
    for hit in grouped(dropped, lambda s: s.server_ip if s.location == "server-node" else s.node).values():
        # A server that never answers, and fails more often than the table drops, has some other trouble.
        struck, drops = set(map(case.server_of, hit)), total(hit)
        servers = (s for s in case.failing if s in struck or s.connected or total(s.failed) <= drops)
        node = _node(case, hit)
        yield claim(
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
            covers=(s for s in limits.unreported(case, hit, servers) if s.node == hit[0].node),
        )
