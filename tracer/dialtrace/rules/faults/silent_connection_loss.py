"""Something on the path forgot a working connection, and drops its packets without a reset."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import stalls, wording
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, total
from dialtrace.rules.diagnosis import Evidence, Finding, Party, Severity
from dialtrace.rules.findings import MOST_PATHS_TOLD, build, inferred, seen
from dialtrace.rules.history import QUIET_US, rows_after, silence_us
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration

ID = "silent-connection-loss"

# Linux resends for about 15 minutes, so a connection lost that long ago has been replaced.
RELEVANT_US = 15 * QUIET_US
# After a failover, the new holder answers the next resend with a reset: that loss was not silent.
FAILOVER_US = 30 * SECOND_US
# A sender with a 5 s deadline closes after the resend at 3 s, and may never make the next.
GAVE_UP_US = 2_900_000


def needs(case: Case) -> str | None:
    return stalls.needs(case)


def _is_lost(rollup: Rollup) -> bool:
    if rollup.outcome not in (Outcome.CONNECTED, Outcome.OLDER):
        return False
    if rollup.end_us is None:
        return stalls.is_stuck(rollup)
    began_us = rollup.stall_time or 0
    if rollup.end_us <= began_us:  # what is resent after a close loses nothing
        return False
    if rollup.closed_by_client == (rollup.stall_side == "client"):
        return stalls.is_stuck(rollup, GAVE_UP_US)
    answered = 0 <= rollup.end_us - (began_us + (rollup.stall_us or 0)) < SECOND_US
    return stalls.is_stuck(rollup, FAILOVER_US if answered else stalls.STUCK_US)


def _outside_outages(server: Server, lost: list[Rollup]) -> Iterator[Rollup]:
    """Leave out those after whose stall the next connect went unanswered too."""
    silent = (s for s in server.failed if s.outcome in (Outcome.UNANSWERED, Outcome.UNREACHABLE))
    connects = sorted(
        (moment, s.outcome == Outcome.CONNECTED)
        for s in (*silent, *server.connected)
        for moment in (s.first_us, s.last_us)
    )
    for rollup in lost:
        following = bisect_left(connects, (rollup.stall_time or rollup.first_us, False))
        if following == len(connects) or connects[following][1]:
            yield rollup


def _ends(case: Case, lost: Rollup) -> tuple[Party, Party]:
    """The near end and the far end. Where both are seen trying, the far end is the one that was dialled."""
    both_trying = (lost.stall_heard_time or 0) - (lost.stall_time or 0) >= stalls.STUCK_US
    client, server = wording.client_party(case, lost), wording.server_party(case, lost)
    return (client, server) if lost.stall_side == "client" or both_trying else (server, client)


def _new_connects(case: Case, lost: Rollup) -> int:
    """Those that worked between the same two ends, or to the same server, after it stalled."""
    if lost.stall_side == "client":
        worked = [s for server in case.by_address[lost.server_ip] for s in server.connected]
    else:
        worked = [s for s in case.by_client[lost.client_ip] if s.outcome == Outcome.CONNECTED]
    return rows_after([s for s in worked if not case.unserved(s)], lost.stall_time or lost.first_us)


def _told(case: Case, rollup: Rollup) -> Evidence:
    sender, receiver = map(wording.label, stalls.ends(case, rollup))
    what = f"{rollup.stall_bytes:,} bytes" if rollup.stall_bytes else "a segment"
    text = (
        f"{sender} sent {receiver} {what} {(rollup.stall_retries or 0) + 1} times in "
        f"{duration(rollup.stall_us or 0)} with no acknowledgement (client port {rollup.client_port})."
    )
    return replace(seen(text, [rollup]), time_us=rollup.stall_time)


def findings(case: Case) -> Iterator[Finding]:
    dead = case.unexplained(s for s in case.rollups if s.stall_side and _is_lost(s))
    stuck = [
        s for server, own in grouped(dead, case.server_of).items() for s in _outside_outages(server, own)
    ]
    # Where both directions of a path stall, the client's view names the far end.
    dialled = {(s.client_ip, s.server_ip) for s in stuck if s.stall_side == "client"}
    stuck = [s for s in stuck if s.stall_side == "client" or (s.client_ip, s.server_ip) not in dialled]
    for lost in grouped(stuck, lambda s: _ends(case, s)[1].address).values():
        case.explain(lost)
        working = max(_new_connects(case, s) for s in lost[:MOST_PATHS_TOLD])
        senders, receivers = zip(*(_ends(case, s) for s in lost), strict=True)
        # With no new connect to compare, the far end may simply have been switched off.
        fault = working > 0 and silence_us(case, lost) <= RELEVANT_US
        beside = (
            f"while {counted(working, 'new connect')} worked"
            if working
            else "and no new connect shows whether it is up"
        )
        yield build(
            case,
            ID,
            f"{counted(total(lost), 'connection')} from {wording.listing(map(wording.label, senders))} to "
            f"{wording.label(receivers[0])} went dead with no reset, {beside}",
            lost,
            culprits=receivers[:1],
            affected=senders,
            evidence=[
                *(_told(case, s) for s in lost[:MOST_PATHS_TOLD]),
                *[inferred("A balancer, NAT or firewall on the way dropped its state for them.")]
                * bool(working),
            ],
            next_steps=[
                "Compare the idle timeouts of the balancers, NATs and firewalls on the path with the "
                "client's keep-alive time.",
                "Have them send a reset when they forget a connection, or send keep-alives more often.",
            ],
            severity=Severity.FAULT if fault else Severity.NOTE,
        )
