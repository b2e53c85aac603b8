"""The other trouble that a server's failure brings with it, in its own time and place."""

from collections.abc import Sequence

from dialtrace.rules import stalls
from dialtrace.rules.case import Case, Server, grouped, once_per_case
from dialtrace.rules.comparison import getting_through
from dialtrace.rules.fronts import left_without_backend
from dialtrace.rules.lookalikes import failures_behind
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup


@once_per_case
def cut_short_by(case: Case) -> dict[Rollup, list[Rollup]]:
    """For a proxy's failed connect to a backend, the clients that it left unserved meanwhile."""
    found: dict[Rollup, list[Rollup]] = {}
    for front in case.servers if case.failing or case.never_answered else ():
        if closed := [s for s in front.connected if s.reply != Reply.ALERT and case.unserved(s)]:
            for leg in failures_behind(case, front, closed):
                found.setdefault(leg, []).extend(s for s in closed if _meanwhile(s, leg))
    return found


def _meanwhile(victim: Rollup, leg: Rollup) -> bool:
    # A server that is stopping or starting accepts and then closes, for some seconds around its refusals.
    margin_us = 2 * stalls.STUCK_US
    return victim.active_us >= leg.first_us - margin_us and victim.first_us <= leg.active_us + margin_us


@once_per_case
def _stalled_towards(case: Case) -> dict[str, list[Rollup]]:
    return grouped((s for s in case.rollups if s.stall_side), stalls.far_address)


def _since_it_last_worked(case: Case, server: Server, bad: list[Rollup]) -> list[Rollup]:
    clients = {s.client_ip for s in bad} if getting_through(case, bad) else None

    def is_theirs(rollup: Rollup) -> bool:
        return clients is None or rollup.client_ip in clients

    worked = (s for s in server.connected if is_theirs(s) and not case.unserved(s))
    since_us = max((s.last_us for s in worked if s.last_us < bad[0].first_us), default=0)
    found = [s for s in case.trouble([server], since_us) if is_theirs(s)]
    # Where nothing at that address answers any more, connections on its other ports die too.
    others = (s for each in case.by_address[server.address] for s in each.connected if is_theirs(s))
    if not any(s.last_us > bad[0].first_us for s in others):
        found += (s for s in _stalled_towards(case).get(server.address, []) if s.active_us >= since_us)
    return found


def symptoms(case: Case, bad: Sequence[Rollup]) -> list[Rollup]:
    """What else went wrong at these servers since they last worked, and in front of them at a proxy."""
    near = [
        s
        for server, own in grouped(bad, case.server_of).items()
        for s in _since_it_last_worked(case, server, own)
    ]
    in_front = (s for leg in (*bad, *near) for s in cut_short_by(case).get(leg, ()))
    return [*near, *in_front, *left_without_backend(case, bad)]
