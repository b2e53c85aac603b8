"""What the rules about stalled connections have in common."""

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case
from dialtrace.rules.diagnosis import Party
from dialtrace.rules.rollups import Rollup

# Resends come 0.2, 0.6, 1.4, 3 and 6 s after a segment. A brief loss is over before the fifth.
STUCK_US = 5 * SECOND_US
STUCK_RETRIES = 3


def needs(case: Case) -> str | None:
    if not case.can_see(Capability.STALLS):
        return "a packet capture or a live trace"
    watched = any(s.outcome == Outcome.OLDER and s.active_us - s.first_us >= STUCK_US for s in case.rollups)
    return None if case.has_connects or watched else "a trace with a working connection in it"


def is_stuck(rollup: Rollup, least_us: int = STUCK_US) -> bool:
    return (rollup.stall_retries or 0) >= STUCK_RETRIES and (rollup.stall_us or 0) >= least_us


def ends(case: Case, rollup: Rollup) -> tuple[Party, Party]:
    """The end whose data is stuck, and the end that it does not reach."""
    client, server = wording.client_party(case, rollup), wording.server_party(case, rollup)
    return (client, server) if side(rollup) == "client" else (server, client)


def side(rollup: Rollup) -> str | None:
    return rollup.stall_side if is_stuck(rollup, 0) else rollup.hole_side


def far_address(rollup: Rollup) -> str:
    return rollup.server_ip if side(rollup) == "client" else rollup.client_ip
