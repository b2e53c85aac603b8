"""What the rules about stalled connections have in common."""

from dialtrace.flows.tick import Sense
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case
from dialtrace.rules.finding import Party
from dialtrace.rules.outcome import Outcome
from dialtrace.rules.streaks import Streak

# Resends come 0.2, 0.6, 1.4, 3 and 6 s after a segment. A brief loss is over before the fifth.
STUCK_US = 5 * SECOND_US
STUCK_RETRIES = 3


def needs(case: Case) -> str | None:
    if not case.senses(Sense.STALLS):
        return "a packet capture or a live trace"
    watched = any(s.outcome == Outcome.OLDER and s.active_us - s.first_us >= STUCK_US for s in case.streaks)
    return None if case.has_connects or watched else "a trace with a working connection in it"


def is_stuck(streak: Streak, least_us: int = STUCK_US) -> bool:
    return (streak.stall_retries or 0) >= STUCK_RETRIES and (streak.stall_us or 0) >= least_us


def ends(case: Case, streak: Streak) -> tuple[Party, Party]:
    """The end whose data is stuck, and the end that it does not reach."""
    client, server = wording.client_party(case, streak), wording.server_party(case, streak)
    return (client, server) if side(streak) == "client" else (server, client)


def side(streak: Streak) -> str | None:
    return streak.stall_side if is_stuck(streak, 0) else streak.hole_side


def far_address(streak: Streak) -> str:
    return streak.server_ip if side(streak) == "client" else streak.client_ip
