"""Nothing listens on a port: its host is up, and refuses."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import healthy_peers, related, scope_of, tally
from dialtrace.rules.diagnosis import Confidence, Severity
from dialtrace.rules.evidence import path_evidence
from dialtrace.rules.fronts import left_without_backend
from dialtrace.rules.history import ENOUGH, History, enough_answers, rows_after, span_us
from dialtrace.rules.location import far_host
from dialtrace.rules.lookalikes import is_balancer
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import symptoms
from dialtrace.text import counted, duration

ID = "listener-down"
OVERRIDES = ("port-filtered",)

# A server that a balancer has taken out gets this long to come back before it counts as down...
RESTART_US = 30 * SECOND_US
# ...or as long as a slow kube-apiserver takes, when its peers have just been restarted in turn.
ROLLING_RESTART_US = 180 * SECOND_US
# A restart or two is routine; this many separate spells of refusals is not.
FLAPPING_EPISODES = 5
FLAPPING_SHARE = 0.01
# A server that is down for the third time is not just being restarted.
CRASH_LOOP_EPISODES = 3


def needs(case: Case) -> str | None:
    return connects(case)


def _is_restarting(case: Case, server: Server, refused: list[Rollup]) -> bool:
    """Whether only a balancer's health checks are refused, for no longer than a restart takes."""
    if left_without_backend(case, refused):
        return False
    if not all(
        is_balancer(case, own[0]) for own in grouped(refused, lambda s: (s.client_ip, s.comm)).values()
    ):
        return False
    peers = [_backends(case, client, server.port) for client in {s.client_ip for s in refused}]
    if any(checked > 1 and not serving for checked, serving, _ in peers):
        return False
    return span_us(refused) < (
        ROLLING_RESTART_US if any(restarted for *_, restarted in peers) else RESTART_US
    )


@once_per_case
def _backends(case: Case, balancer: str, port: int) -> tuple[int, int, int]:
    """How many it dials on this port, how many of those serve, and how many came back from a failure."""
    dialled = {case.server_of(s) for s in case.by_client[balancer] if s.server_port == port}
    serving = [one for one in dialled if any(s.last_us > _last_failure_us(one) for s in one.connected)]
    return len(dialled), len(serving), sum(bool(one.failed) for one in serving)


def _last_failure_us(server: Server) -> int:
    return max((s.last_us for s in server.failed), default=0)


def _is_flapping(history: History) -> bool:
    if history.bursts >= CRASH_LOOP_EPISODES and enough_answers(history.unrecovered()):
        return True
    return (
        history.bursts >= FLAPPING_EPISODES and history.share >= FLAPPING_SHARE and not history.has_stopped()
    )


def _next_steps(case: Case, first: Rollup) -> list[str]:
    host = far_host(case, first)
    return [
        f"On {host}, see whether anything listens, and on which address: ss -ltnp sport = "
        f":{first.backend_port or first.server_port}",
        "If not, read why the server stopped: crictl ps -a, crictl logs, journalctl -u kubelet",
    ]


def claims(case: Case) -> Iterator[Claim]:
    down: list[Rollup] = []
    restarting: list[Rollup] = []
    flapping: list[Rollup] = []
    for server in case.failing:
        if not (refused := case.unclaimed(server.failed, Outcome.REFUSED)):
            continue
        if rows_after(server.failed, max(s.last_us for s in refused)) >= ENOUGH:
            continue  # it has gone on to fail in another way
        history = History(case, refused, server.successes)
        if not (run := history.lasting(enough_answers)):
            if _is_flapping(history):
                flapping += refused
            elif (latest := history.unrecovered()) and _is_restarting(case, server, latest):
                restarting += latest
        elif history.episodes < CRASH_LOOP_EPISODES and _is_restarting(case, server, run):
            restarting += run
        else:
            down += run
    for bad in related(down):
        yield claim(
            case,
            ID,
            f"{wording.servers(case, bad)} {'is' if len({s.server_ip for s in bad}) == 1 else 'are'} not "
            f"listening: {tally(case, bad, lasting=True, whose=True)}{healthy_peers(case, bad)}",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=_next_steps(case, bad[0]),
            scope=scope_of(case, bad),
            covers=symptoms(case, bad),
        )
    for bad in related(flapping):
        yield claim(
            case,
            ID,
            f"{wording.servers(case, bad)} refused again and again between successes: {tally(case, bad)}; "
            "a server is restarting over and over, or one backend behind it is down",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=[
                *_next_steps(case, bad[0]),
                "If it is a VIP, capture on the balancer to see which backend refuses.",
            ],
            confidence=Confidence.INFERRED,
            covers=symptoms(case, bad),
        )
    for bad in related(restarting):
        yield claim(
            case,
            ID,
            f"{wording.servers(case, bad)} has refused the balancer's last "
            f"{counted(total(bad), 'health check')}, "
            f"for {duration(span_us(bad))}, as during a restart; no other client was refused",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=["Look again in two minutes: by then a restart is over."],
            severity=Severity.NOTE,
            dismisses=True,
        )
