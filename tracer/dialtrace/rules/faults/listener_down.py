"""Nothing listens on a port: its host is up, and refuses."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, total
from dialtrace.rules.diagnosis import Confidence, Finding, Severity
from dialtrace.rules.findings import (
    build,
    healthy_peers,
    past_trouble,
    path_evidence,
    related,
    scope_of,
    tally,
)
from dialtrace.rules.history import ENOUGH, History, enough_answers, rows_after, span_us
from dialtrace.rules.lookalikes import fell_back, is_balancer
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration, printable

ID = "listener-down"

# A server that a balancer has taken out gets this long to come back before it counts as down...
RESTART_US = 30 * SECOND_US
# ...or as long as a slow kube-apiserver takes, when its peers have just been restarted in turn.
ROLLING_RESTART_US = 180 * SECOND_US
# A restart or two is routine; this many separate spells of refusals is not.
FLAPPING_EPISODES = 5
FLAPPING_SHARE = 0.01


def needs(case: Case) -> str | None:
    return connects(case)


def _is_restarting(case: Case, server: Server, refused: list[Rollup]) -> bool:
    """Whether only a balancer's health checks are refused, for no longer than a restart takes."""
    if not all(
        is_balancer(case, own[0]) for own in grouped(refused, lambda s: (s.client_ip, s.comm)).values()
    ):
        return False
    balancers = {s.client_ip for s in refused}
    peers = [
        peer
        for peer in case.by_port[server.port]
        if peer is not server and any(s.client_ip in balancers for s in peer.rollups)
    ]
    serving = [peer for peer in peers if any(s.last_us > _last_failure_us(peer) for s in peer.connected)]
    if peers and not serving:
        return False
    return span_us(refused) < (ROLLING_RESTART_US if any(peer.failed for peer in serving) else RESTART_US)


def _last_failure_us(server: Server) -> int:
    return max((s.last_us for s in server.failed), default=0)


def _is_flapping(history: History) -> bool:
    return (
        history.episodes >= FLAPPING_EPISODES
        and history.share >= FLAPPING_SHARE
        and not history.has_stopped()
    )


def _next_steps(first: Rollup) -> list[str]:
    host = printable(first.server_node or first.backend_ip or first.server_ip)
    return [
        f"On {host}, see whether anything listens, and on which address: ss -ltnp sport = "
        f":{first.backend_port or first.server_port}",
        "If not, read why the server stopped: crictl ps -a, crictl logs, journalctl -u kubelet",
    ]


def findings(case: Case) -> Iterator[Finding]:
    down: list[Rollup] = []
    restarting: list[Rollup] = []
    flapping: list[Rollup] = []
    past: list[Rollup] = []
    for server in case.failing:
        refused = case.unexplained(server.failed, Outcome.REFUSED)
        case.explain(refused)
        if not (refused := [s for s in refused if not fell_back(case, s)]):
            continue
        history = History(case, refused, server.successes)
        if rows_after(server.failed, max(s.last_us for s in refused)) >= ENOUGH:
            past += refused  # it has gone on to fail in another way
        elif not (run := history.lasting(enough_answers)):
            (flapping if _is_flapping(history) else past).extend(refused)
        elif _is_restarting(case, server, run):
            restarting += run
        else:
            down += run
            case.explain_trouble([server])
    for bad in related(down):
        yield build(
            case,
            ID,
            f"{wording.servers(case, bad)} {'is' if len({s.server_ip for s in bad}) == 1 else 'are'} not "
            f"listening: {tally(case, bad, lasting=True, whose=True)}{healthy_peers(case, bad)}",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=_next_steps(bad[0]),
            scope=scope_of(case, bad),
        )
    for bad in related(flapping):
        yield build(
            case,
            ID,
            f"{wording.servers(case, bad)} refused again and again between successes: {tally(case, bad)}; "
            "a server is restarting over and over, or one backend behind it is down",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=[
                *_next_steps(bad[0]),
                "If it is a VIP, capture on the balancer to see which backend refuses.",
            ],
            confidence=Confidence.INFERRED,
        )
    for bad in related(restarting):
        yield build(
            case,
            ID,
            f"{wording.servers(case, bad)} has refused the balancer's last "
            f"{counted(total(bad), 'health check')}, "
            f"for {duration(span_us(bad))}, as during a restart; no other client was refused",
            bad,
            evidence=path_evidence(case, bad),
            next_steps=["Look again in two minutes: by then a restart is over."],
            severity=Severity.NOTE,
        )
    yield from past_trouble(case, ID, past)
