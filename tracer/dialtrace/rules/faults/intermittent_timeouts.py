"""Connects to a server time out again and again, among others that work."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import healthy_peers, related, scope_of, tally
from dialtrace.rules.diagnosis import Evidence, Party
from dialtrace.rules.evidence import path_evidence
from dialtrace.rules.history import History
from dialtrace.rules.location import on_the_path, where_to_look
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.symptoms import cut_short_by
from dialtrace.text import counted

ID = "intermittent-timeouts"
OVERRIDES = ("silent-connection-loss",)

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
    dialled = {s.server_ip for s in bad}
    for server, own in grouped(bad, case.server_of).items():
        backends = {s.backend_ip: wording.party(case, s.backend_ip) for s in own if s.backend_ip}
        spared = total(s for s in server.connected if s.backend_ip and s.backend_ip not in backends)
        their_share = 1 - spared / (total(server.connected) + total(own))
        dialled_too = backends.keys() <= dialled
        if all(s.backend_ip for s in own) and (dialled_too or their_share ** total(own) < COINCIDENCE):
            yield from backends.values()
        else:
            yield wording.server_party(case, own[0])


def _claim(case: Case, bad: list[Rollup]) -> Claim:
    evidence = path_evidence(case, bad)
    slow = total(s for server in grouped(bad, case.server_of) for s in server.connected if s.retried)
    if slow:
        evidence.append(Evidence(f"{counted(slow, 'other connect')} worked only after the SYN was resent."))
    clients, servers = wording.clients(case, bad), wording.servers(case, bad)
    what = f"Connects from {clients} to {servers} time out now and then"
    if where := on_the_path(bad):
        what = f"The path between {clients} and {servers} drops some connects {where}"
    return claim(
        case,
        ID,
        f"{what}: {tally(case, bad)}{healthy_peers(case, bad)}",
        bad,
        culprits=_culprits(case, bad),
        evidence=evidence,
        next_steps=[
            where_to_look(case, bad),
            "A fault that picks some connections and drops all their SYNs goes by the source port: look at "
            "ECMP or bond members, SNAT port clashes (conntrack -S) and, for a VIP, its backends.",
        ],
        scope=scope_of(case, bad),
        covers=(s for leg in bad for s in cut_short_by(case).get(leg, ())),
    )


def claims(case: Case) -> Iterator[Claim]:
    histories = [
        History(case, bad, server.connected)
        for server in case.failing
        if (bad := case.unclaimed(server.failed, Outcome.UNANSWERED, Outcome.UNREACHABLE))
    ]
    # Once a client has the fault, fewer timeouts to a server's peer are enough to show it there too.
    proven = {(s.client_ip, s.server_port) for history in histories if _recurs(history) for s in history.bad}
    recurring = [
        s
        for history in histories
        if total(history.bad) > 1 and any((s.client_ip, s.server_port) in proven for s in history.bad)
        for s in history.bad
    ]
    for bad in related(recurring):
        yield _claim(case, bad)
