"""What the rules about stalled connections have in common."""

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, once_per_case
from dialtrace.rules.diagnosis import Party
from dialtrace.rules.rollups import Rollup

# Resends come 0.2, 0.6, 1.4, 3 and 6 s after a segment. A brief loss is over before the fifth.
STUCK_US = 5 * SECOND_US
STUCK_RETRIES = 3
# After a failover, the new holder answers the next resend with a reset: that loss was not silent.
FAILOVER_US = 30 * SECOND_US
# A sender with a 5 s deadline closes after the resend at 3 s, and may never make the next.
GAVE_UP_US = 2_900_000


def needs(case: Case) -> str | None:
    if not case.can_see(Capability.STALLS):
        return "a packet capture or a live trace"
    watched = any(s.outcome == Outcome.OLDER and s.active_us - s.first_us >= STUCK_US for s in case.rollups)
    return None if case.has_connects or watched else "a trace with a working connection in it"


def is_stuck(rollup: Rollup, least_us: int = STUCK_US) -> bool:
    return (rollup.stall_retries or 0) >= STUCK_RETRIES and (rollup.stall_us or 0) >= least_us


def is_lost(rollup: Rollup) -> bool:
    if rollup.outcome not in (Outcome.CONNECTED, Outcome.OLDER):
        return False
    if rollup.end_us is None:
        return is_stuck(rollup)
    began_us = rollup.stall_time or 0
    if rollup.end_us <= began_us:  # what is resent after a close loses nothing
        return False
    if rollup.closed_by_client == (rollup.stall_side == "client"):
        return is_stuck(rollup, GAVE_UP_US)
    # The resend that draws a reset may not be counted, and comes after twice the time so far.
    resends_us = (began_us + times * (rollup.stall_us or 0) for times in (1, 2))
    answered = any(0 <= rollup.end_us - resend_us < SECOND_US for resend_us in resends_us)
    return is_stuck(rollup, FAILOVER_US if answered else STUCK_US)


def ends(case: Case, rollup: Rollup) -> tuple[Party, Party]:
    """The end whose data is stuck, and the end that it does not reach."""
    client, server = wording.client_party(case, rollup), wording.server_party(case, rollup)
    return (client, server) if side(rollup) == "client" else (server, client)


def may_have_moved(case: Case, rollup: Rollup) -> bool:
    """Whether its sender is a VIP, whose old holder goes on resending after a failover."""
    # The holder's own programs dial the VIP from the VIP.
    sender = rollup.server_ip if rollup.stall_side == "server" else rollup.client_ip
    return any(vip.address == sender for vip in case.cluster.vips)


def side(rollup: Rollup) -> str | None:
    return rollup.stall_side if is_stuck(rollup, 0) else rollup.hole_side


def far_address(rollup: Rollup) -> str:
    return rollup.server_ip if side(rollup) == "client" else rollup.client_ip


@once_per_case
def _last_heard_us(case: Case) -> dict[str, int]:
    """When each address last made or answered a connect."""
    connected = (s for s in case.rollups if s.outcome == Outcome.CONNECTED)
    return {
        ip: s.last_us for s in sorted(connected, key=lambda s: s.last_us) for ip in (s.client_ip, s.server_ip)
    }


def heard_since(case: Case, stalled: Rollup) -> bool:
    return _last_heard_us(case).get(far_address(stalled), 0) > (stalled.stall_time or stalled.first_us)
