"""A firewall turns SYNs away with an ICMP error, which clients report as "no route to host"."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.rules import wording
from dialtrace.rules.case import Case, total
from dialtrace.rules.diagnosis import Finding
from dialtrace.rules.findings import (
    build,
    healthy_peers,
    never_sent,
    past_trouble,
    path_evidence,
    related,
    scope_of,
    tally,
)
from dialtrace.rules.history import History
from dialtrace.rules.lookalikes import fell_back
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup

ID = "firewall-reject"


def needs(case: Case) -> str | None:
    return connects(case)


def _forbidden_here(case: Case, bad: list[Rollup]) -> Finding:
    return never_sent(
        case,
        ID,
        bad,
        "forbids its own connects to",
        path_evidence(case, bad),
        "If there is none, look for an SELinux denial, or a cgroup's BPF program: bpftool cgroup tree",
        look_for="a `prohibit` route or rule",
    )


def findings(case: Case) -> Iterator[Finding]:
    lasting: list[Rollup] = []
    past: list[Rollup] = []
    for server in case.failing:
        case.explain(s for s in case.unexplained(server.failed, Outcome.REJECTED) if fell_back(case, s))
        if rejected := case.unexplained(server.failed, Outcome.REJECTED):
            # ICMP errors are rate-limited, so some of the rejected connects just time out.
            bad = case.unexplained(server.failed, Outcome.REJECTED, Outcome.UNANSWERED, Outcome.UNREACHABLE)
            run = History(case, bad, server.successes).lasting(lambda run: total(run) > 1)
            if any(s.outcome == Outcome.REJECTED for s in run):
                lasting += run
                case.explain(bad)
            else:
                past += rejected
    case.explain(past)
    for bad in related(lasting):
        if all(s.client_ip in NO_ADDRESS for s in bad):
            yield _forbidden_here(case, bad)
            continue
        senders = [wording.label(wording.party(case, s.icmp_from)) for s in bad if s.icmp_from]
        where = wording.listing(senders) or ("the client's node" if bad[0].errno == "EPERM" else "the path")
        port = bad[0].server_port
        yield build(
            case,
            ID,
            f"A firewall on {where} rejects connects from {wording.clients(case, bad)} to "
            f"{wording.servers(case, bad)}: {tally(case, bad, lasting=True)}{healthy_peers(case, bad)}",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=[
                f"Find the rule on {where}: nft list ruleset | grep -i reject (or iptables-save, "
                "firewall-cmd --list-all).",
                f"Open TCP port {port} to these clients. If the address is a Service's, give it a ready "
                "endpoint: kube-proxy rejects connects to one that has none.",
            ],
            scope=scope_of(case, bad),
        )
    yield from past_trouble(case, ID, past)
