"""Connects to a server time out again and again, among others that work."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.diagnosis import Evidence, Finding, Party
from dialtrace.rules.findings import (
    build,
    healthy_peers,
    past_trouble,
    path_evidence,
    related,
    scope_of,
    tally,
)
from dialtrace.rules.history import History
from dialtrace.rules.location import where_to_look
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "intermittent-timeouts"

# Any large network loses a connect now and then. It is a pattern when it happens twice and to a
# noticeable share of a client's connects...
NOTICEABLE_SHARE = 0.02
# ...or many times, to a smaller share of those made meanwhile.
MANY_EPISODES = 5
SMALL_SHARE = 0.005
# Timeouts that strike any backend alike would spare the others less often than this.
COINCIDENCE = 0.05


def needs(case: Case) -> str | None:
    return connects(case)


def _is_a_pattern(history: History) -> bool:
    if total(history.bad) < 2 or history.episodes < 2:
        return False
    overall = total(history.bad) / (total(history.bad) + total(history.good))
    often = history.episodes >= MANY_EPISODES and history.share >= SMALL_SHARE
    return (often or overall >= NOTICEABLE_SHARE) and not history.has_stopped()


def _recurs(history: History) -> bool:
    """For the server's clients together, or for any one of them."""
    return _is_a_pattern(history) or any(map(_is_a_pattern, history.of_each_client()))


def _culprits(case: Case, bad: list[Rollup]) -> Iterator[Party]:
    """Each server, or the backends behind it if the timeouts single them out."""
    for server, own in grouped(bad, case.server_of).items():
        backends = {s.backend_ip: wording.party(case, s.backend_ip) for s in own if s.backend_ip}
        spared = total(s for s in server.connected if s.backend_ip and s.backend_ip not in backends)
        their_share = 1 - spared / (total(server.connected) + total(own))
        dialled_too = backends.keys() <= {s.server_ip for s in bad}
        if all(s.backend_ip for s in own) and (dialled_too or their_share ** total(own) < COINCIDENCE):
            yield from backends.values()
        else:
            yield wording.server_party(case, own[0])


def _finding(case: Case, bad: list[Rollup]) -> Finding:
    evidence = path_evidence(case, bad)
    slow = total(s for server in grouped(bad, case.server_of) for s in server.connected if s.retried)
    if slow:
        evidence.append(Evidence(f"{counted(slow, 'other connect')} worked only after the SYN was resent."))
    return build(
        case,
        ID,
        f"Connects from {wording.clients(case, bad)} to {wording.servers(case, bad)} time out now and then: "
        f"{tally(case, bad)}{healthy_peers(case, bad)}",
        bad,
        culprits=_culprits(case, bad),
        evidence=evidence,
        next_steps=[
            where_to_look(case, bad),
            "A fault that picks some connections and drops all their SYNs goes by the source port: look at "
            "ECMP or bond members, SNAT port clashes (conntrack -S) and, for a VIP, its backends.",
        ],
        scope=scope_of(case, bad),
    )


def findings(case: Case) -> Iterator[Finding]:
    histories = [
        History(case, bad, server.connected)
        for server in case.failing
        if (bad := case.unexplained(server.failed, Outcome.UNANSWERED, Outcome.UNREACHABLE))
    ]
    # Once a client has the fault, fewer timeouts to a server's peer are enough to show it there too.
    proven = {(s.client_ip, s.server_port) for history in histories if _recurs(history) for s in history.bad}
    recurring = [
        s
        for history in histories
        if total(history.bad) > 1 and any((s.client_ip, s.server_port) in proven for s in history.bad)
        for s in history.bad
    ]
    case.explain(recurring)
    for bad in related(recurring):
        yield _finding(case, bad)
    rest = [case.unexplained(history.bad) for history in histories]
    came_and_went = [
        s for history, bad in zip(histories, rest, strict=True) if history.episodes > 1 for s in bad
    ]
    case.explain(came_and_went)
    yield from past_trouble(case, ID, came_and_went)
    yield from past_trouble(case, "port-filtered", case.unexplained(s for bad in rest for s in bad))
