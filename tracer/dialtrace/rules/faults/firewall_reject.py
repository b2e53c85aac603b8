"""A firewall turns SYNs away with an ICMP error, which clients report as "no route to host"."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.rules import wording
from dialtrace.rules.case import Case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import healthy_peers, related, scope_of, tally
from dialtrace.rules.evidence import path_evidence
from dialtrace.rules.history import History
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.rules.unsent import never_sent

ID = "firewall-reject"
OVERRIDES = ("port-filtered",)


def needs(case: Case) -> str | None:
    return connects(case)


def _forbidden_here(case: Case, bad: list[Rollup]) -> Claim:
    return never_sent(
        case,
        ID,
        bad,
        "forbids its own connects to",
        path_evidence(case, bad),
        "If there is none, look for an SELinux denial, or a cgroup's BPF program: bpftool cgroup tree",
        look_for="a `prohibit` route or rule",
    )


def claims(case: Case) -> Iterator[Claim]:
    lasting: list[Rollup] = []
    for server in case.failing:
        if case.unclaimed(server.failed, Outcome.REJECTED):
            # ICMP errors are rate-limited, so some of the rejected connects just time out.
            bad = case.unclaimed(server.failed, Outcome.REJECTED, Outcome.UNANSWERED, Outcome.UNREACHABLE)
            run = History(case, bad, server.successes).lasting(lambda run: total(run) > 1)
            if any(s.outcome == Outcome.REJECTED for s in run):
                lasting += run
    for bad in related(lasting):
        if all(s.client_ip in NO_ADDRESS for s in bad):
            yield _forbidden_here(case, bad)
            continue
        senders = [wording.label(wording.party(case, s.icmp_from)) for s in bad if s.icmp_from]
        where = wording.listing(senders) or ("the client's node" if bad[0].errno == "EPERM" else "the path")
        port = bad[0].server_port
        yield claim(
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
            covers=symptoms(case, bad),
        )
