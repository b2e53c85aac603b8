"""A server accepts too slowly, so its kernel drops SYNs."""

from collections.abc import Iterator

from dialtrace.flows.tick import Capability
from dialtrace.rules import limits, wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.evidence import path_evidence, period
from dialtrace.rules.needs import kernel
from dialtrace.text import counted

ID = "listen-queue-full"
OVERRIDES = ("stale-backend", "packet-loss", "webhook-unreachable")


def needs(case: Case) -> str | None:
    return kernel(case, Capability.DROPS)


def claims(case: Case) -> Iterator[Claim]:
    dropped = case.unclaimed(s for s in case.rollups if s.limit_hit == "listen_queue")
    for server, hit in grouped(dropped, case.server_of).items():
        # Those that did get into the queue wait there unserved.
        waiting = [s for s in case.trouble([server], hit[0].first_us - limits.SLACK_US) if case.unserved(s)]
        yield claim(
            case,
            ID,
            f"{wording.server(case, hit[0])} is not accepting fast enough: its full queue dropped the "
            f"handshakes of {counted(total(hit), 'connect')} {period(hit)}",
            hit,
            evidence=path_evidence(case, hit),
            next_steps=[
                f"On the server, compare Recv-Q with Send-Q: ss -ltn sport = :{server.port}",
                "Find why the process is slow to accept (CPU throttling, no free file descriptors, a hang); "
                "raise its backlog and net.core.somaxconn only for bursts.",
            ],
            severity=limits.severity(case, hit),
            covers=[*waiting, *limits.unreported(case, hit, [server])],
        )
