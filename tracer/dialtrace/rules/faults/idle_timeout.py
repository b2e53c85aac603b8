"""Something on the path ends connections that have been silent for a set time."""

from collections.abc import Iterator, Sequence

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import sessions, wording
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, in_order, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Confidence
from dialtrace.rules.evidence import inferred, seen
from dialtrace.rules.fronts import serves_the_api
from dialtrace.rules.history import ENOUGH
from dialtrace.rules.replies import LEAST_IDLE_US
from dialtrace.rules.rollups import Rollup
from dialtrace.text import duration

ID = "idle-timeout"
OVERRIDES = ("silent-connection-loss", "packet-loss")

# Timers are this exact, and so deaths closer than this may have had one cause, such as a restart.
SLACK_US, SLACK_SHARE = 3 * SECOND_US // 2, 0.03
# Where a connection is found dead only by its next write, the silence must be longer to be blamed.
LEAST_FORGOTTEN_US = 10 * SECOND_US


def needs(case: Case) -> str | None:
    rested = sessions.any_judged(
        case, (s for s in case.rollups if (s.survived_idle_us or 0) >= LEAST_IDLE_US)
    )
    return None if rested else "a trace in which a connection falls silent and is used again"


def _silence_us(rollup: Rollup) -> int:
    return (rollup.idle_s or 0) * SECOND_US


def _slack_us(silence_us: int) -> float:
    return max(SLACK_US, SLACK_SHARE * silence_us)


def _was_found_dead(rollup: Rollup) -> bool:
    """By a write, which drew a reset or nothing."""
    return bool(rollup.stall_side) or rollup.reset_by_write


def _ages_us(dead: Sequence[Rollup]) -> tuple[int, int]:
    return min(s.youngest_us or 0 for s in dead), max(s.oldest_us or 0 for s in dead)


def _busier(server: Server, dead: Sequence[Rollup], limit_us: int) -> list[Rollup]:
    """The connections that were older than the first death and outlived it, with no such silence."""
    died_us = min(s.died_us or 0 for s in dead)
    return [
        s
        for s in server.rollups
        if s.outcome <= Outcome.OLDER
        and s.lasting
        and s.first_us < died_us - SLACK_US
        and (s.answered_us or 0) > died_us
        and (s.survived_idle_us or 0) < limit_us
        and not s.idle_s
    ]


def _outlasted(server: Server, dead: Sequence[Rollup], limit_us: float) -> int:
    """How many of these clients' connections lived through a longer silence."""
    clients = {s.client_ip for s in dead}
    return sum(s.client_ip in clients and (s.survived_idle_us or 0) > limit_us for s in server.rollups)


def _moments(dead: Sequence[Rollup]) -> set[int]:
    """When they died, in steps of the slack."""
    return {time_us // SLACK_US for s in dead for time_us in (s.died_us, s.end_us) if time_us}


@once_per_case
def _api_has_failed(case: Case) -> bool:
    return any(serves_the_api(case, each.failed[0]) for each in case.failing)


def _closed_on_time(case: Case, server: Server, dead: list[Rollup]) -> list[Rollup]:
    """The most that were closed after one and the same silence, at different times."""
    silences = sorted({_silence_us(s) for s in dead})
    alike = max(
        ([s for s in dead if abs(_silence_us(s) - one) <= _slack_us(one)] for one in silences), key=total
    )
    limit_us = max(map(_silence_us, alike))
    # A restart closes connections whatever their silence, and watches fall silent together.
    moments = _moments(alike) - _moments(list(set(dead) - set(alike)))
    if not moments or max(moments) - min(moments) < 2:
        return []
    busier = _busier(server, alike, limit_us)
    if total(alike) < ENOUGH and (_api_has_failed(case) or not busier):
        return []
    youngest_us, oldest_us = _ages_us(alike)
    # An age limit would have ended the busier connections too.
    not_their_age = oldest_us - youngest_us > SLACK_US or (
        total(alike) >= ENOUGH
        and any((s.answered_us or 0) - s.last_us > oldest_us + SLACK_US for s in busier)
    )
    contradicted = ENOUGH * _outlasted(server, alike, limit_us + _slack_us(limit_us)) >= total(alike)
    return alike if not_their_age and not contradicted else []


def _path_works(case: Case, dead: Rollup) -> bool:
    """Whether its two hosts went on talking, with no connect between them failing."""
    client, server = dead.client_ip, dead.server_ip
    between = [s for s in case.by_client[client] if s.server_ip == server]
    between += (s for s in case.by_client.get(server, ()) if s.server_ip == client)
    later = [
        s for s in between if max(s.last_us, s.answered_us or 0) > (dead.died_us or 0) and not s.stall_side
    ]
    return bool(later) and all(s.outcome < Outcome.UNANSWERED for s in later)


def _forgotten(case: Case, server: Server, dead: list[Rollup]) -> list[Rollup]:
    """Those that did not survive a longer silence than any other did."""
    dead = [s for s in dead if _silence_us(s) >= max(LEAST_FORGOTTEN_US, 1.25 * (s.survived_idle_us or 0))]
    if total(dead) < 2:
        return []
    limit_us = min(map(_silence_us, dead))
    if not _busier(server, dead, limit_us) or _outlasted(server, dead, limit_us):
        return []
    return dead if any(_path_works(case, s) for s in dead[:ENOUGH]) else []


def _claim(case: Case, server: Server, dead: list[Rollup]) -> Claim:
    limit_us, found_dead = min(map(_silence_us, dead)), all(map(_was_found_dead, dead))
    busier = _busier(server, dead, limit_us)
    youngest_us, oldest_us = _ages_us(dead)
    silence = duration(limit_us) + " or more" * found_dead
    how = (
        "Their next write drew a reset, or nothing"
        if found_dead
        else "The far side closed them with no last payload"
    )
    lived = "; busier ones live" if busier else ""
    return claim(
        case,
        ID,
        f"Connections to {wording.servers(case, dead)} die after {silence} of silence: {total(dead):,} from "
        f"{wording.clients(case, dead)}{lived}",
        dead,
        evidence=[
            seen(
                f"{how}, after {silence} of silence, at ages from {duration(youngest_us)} to "
                f"{duration(oldest_us)}.",
                dead,
            ),
            inferred(
                "A firewall or NAT on the way forgets quiet connections."
                if found_dead
                else "That is a balancer's or a proxy's idle timeout. TCP keep-alives do not reset it."
            ),
        ],
        next_steps=[
            "Raise the idle timeout on the way to that address to 30 minutes or more. In haproxy it is "
            "'timeout client' "
            "and 'timeout server'.",
            "Where it cannot be raised, have the clients ping more often "
            "(HTTP2_READ_IDLE_TIMEOUT_SECONDS in client-go).",
        ],
        confidence=Confidence.INFERRED if found_dead else Confidence.OBSERVED,
        covers=[s for s in server.rollups if s.idle_s and _silence_us(s) >= limit_us - SLACK_US],
    )


def claims(case: Case) -> Iterator[Claim]:
    deaths = sessions.judged(case, (s for s in case.rollups if s.idle_s))
    found = {}
    for server, dead in grouped(deaths, case.server_of).items():
        closed = [s for s in dead if not _was_found_dead(s)]
        timed_out = (closed and _closed_on_time(case, server, closed)) or _forgotten(
            case, server, list(filter(_was_found_dead, dead))
        )
        if timed_out:
            found[server] = in_order(timed_out)
    fronts = {s.front_ip for dead in found.values() for s in dead}
    for server, dead in found.items():
        # A proxy closes its client when its backend's side is closed.
        if server.address not in fronts:
            yield _claim(case, server, dead)
