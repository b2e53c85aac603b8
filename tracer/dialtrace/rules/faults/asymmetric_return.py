"""A SYN is answered from another address than the one that was dialled, so the client discards the answer."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.evidence import inferred, path_evidence, seen
from dialtrace.rules.history import History
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.text import counted, printable

ID = "asymmetric-return"
OVERRIDES = ("webhook-unreachable", "service-not-translated", "overlay-blocked", "etcd-partition")


def needs(case: Case) -> str | None:
    return connects(case)


def _next_steps(case: Case, first: Rollup) -> list[str]:
    replier = first.reply_ip or ""
    if first.client_node and first.client_node == case.names.node_of(replier):
        return [
            f"Both ends are on {printable(first.client_node)}, so the answer may cross a bridge "
            "that skips NAT. "
            "There: modprobe br_netfilter; sysctl net.bridge.bridge-nf-call-iptables "
            "net.bridge.bridge-nf-call-ip6tables"
        ]
    return [
        f"On {printable(case.names.node_of(replier) or replier)}, see which way the answers go: "
        f"ip route get {quoted(first.snat_ip or first.client_ip)}",
        "Turn on SNAT where the address is translated, or route the answers back through that machine.",
    ]


def claims(case: Case) -> Iterator[Claim]:
    strays = case.unclaimed(s for s in case.rollups if s.reply_ip and s.outcome > Outcome.OLDER)
    for server, bad in grouped(strays, case.server_of).items():
        if total(bad) < 2:
            continue
        # Only some clients, or some backends, may have the short way back.
        pairs = {(s.client_ip, s.backend_ip) for s in bad}
        same_way = [s for s in server.connected if (s.client_ip, s.backend_ip) in pairs]
        history = History(case, bad, same_way)
        lasts = bool(history.unrecovered()) or (history.episodes > 1 and not history.has_stopped())
        repliers = wording.listing(wording.label(wording.party(case, s.reply_ip or "")) for s in bad)
        yield claim(
            case,
            ID,
            f"Connects from {wording.clients(case, bad)} to {wording.servers(case, bad)} "
            f"{'are' if lasts else 'were'} answered from {repliers}, which the client never dialled: "
            f"{tally(case, [s for s in bad if s.outcome >= Outcome.REFUSED] or bad)}",
            bad,
            evidence=[
                seen(
                    f"For {counted(total(bad), 'connect')}, a SYN-ACK with the client's port and "
                    "sequence number "
                    f"came from {repliers}.",
                    bad,
                ),
                *path_evidence(case, bad),
                inferred(
                    "The SYN is translated on its way, and the answer takes a path that does not undo that."
                ),
            ],
            next_steps=_next_steps(case, bad[0]),
            severity=Severity.FAULT if lasts else Severity.NOTE,
            covers=symptoms(case, bad),
            dismisses=not lasts,
        )
