"""Something on the path forgot a working connection, and drops its packets without a reset."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import stalls, wording
from dialtrace.rules.case import Case, Server, grouped, once_per_case, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Evidence, Party, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, seen
from dialtrace.rules.history import QUIET_US, rows_after, silence_us
from dialtrace.rules.presence import is_cluster_ip
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration

ID = "silent-connection-loss"
OVERRIDES = ("tls-handshake-failure",)

# Linux resends for about 15 minutes, so a connection lost that long ago has been replaced.
RELEVANT_US = 15 * QUIET_US
_TELLING = (Outcome.CONNECTED, Outcome.UNANSWERED, Outcome.UNREACHABLE)


def needs(case: Case) -> str | None:
    return stalls.needs(case)


@once_per_case
def _lost_syns(case: Case) -> dict[frozenset[str], list[Rollup]]:
    silent = (s for server in case.failing for s in server.failed if s.outcome in _TELLING)
    return grouped(silent, lambda s: frozenset((s.client_ip, s.server_ip)))


def _was_cut(case: Case, lost: Rollup) -> bool:
    """Whether new connects between its two ends, either way, went unanswered as it stalled."""
    began_us = lost.stall_time or lost.first_us
    others = _lost_syns(case).get(frozenset((lost.client_ip, lost.server_ip)), [])
    same_port = [s for s in others if s.server_port == lost.server_port]
    return any(s.first_us < began_us + stalls.STUCK_US and s.active_us > began_us for s in same_port)


def _outside_outages(case: Case, server: Server, lost: list[Rollup]) -> Iterator[Rollup]:
    """Leave out those after whose stall the next connect to that address met trouble too, as in a cut."""
    tried = (s for each in case.by_address[server.address] for s in each.rollups if s.outcome in _TELLING)
    connects = sorted(
        (moment, s.outcome == Outcome.CONNECTED and not s.retried)
        for s in tried
        for moment in (s.first_us, s.last_us)
    )
    for rollup in lost:
        following = bisect_left(connects, (rollup.stall_time or rollup.first_us, False))
        if (following == len(connects) or connects[following][1]) and not _was_cut(case, rollup):
            yield rollup


def _ends(case: Case, lost: Rollup) -> tuple[Party, Party]:
    """The near end and the far end. Where both are seen trying, the far end is the one that was dialled."""
    both_trying = (lost.stall_heard_time or 0) - (lost.stall_time or 0) >= stalls.STUCK_US
    client, server = wording.client_party(case, lost), wording.server_party(case, lost)
    if lost.backend_ip and is_cluster_ip(case, lost.server_ip):  # which is on no machine
        server = wording.party(case, lost.backend_ip)
    return (client, server) if lost.stall_side == "client" or both_trying else (server, client)


def _new_connects(case: Case, lost: Rollup) -> int:
    """Those that worked between the same two ends, or to the same server, after it stalled."""
    if lost.stall_side == "client":
        worked = [s for server in case.by_address[lost.server_ip] for s in server.connected]
    else:
        worked = [s for s in case.by_client[lost.client_ip] if s.outcome == Outcome.CONNECTED]
    began_us = lost.stall_time or lost.first_us
    if stalls.may_have_moved(case, lost):  # it may have come back too, so a resend must fail after they work
        ends, resent_us = (lost.client_ip, lost.server_ip), began_us + (lost.stall_us or 0)
        worked = [s for s in worked if (s.client_ip, s.server_ip) == ends and s.first_us < resent_us]
    return rows_after([s for s in worked if not case.unserved(s)], began_us)


def _told(case: Case, rollup: Rollup) -> Evidence:
    sender, receiver = map(wording.label, stalls.ends(case, rollup))
    what = f"{rollup.stall_bytes:,} bytes" if rollup.stall_bytes else "a segment"
    text = (
        f"{sender} sent {receiver} {what} {(rollup.stall_retries or 0) + 1} times in "
        f"{duration(rollup.stall_us or 0)} with no acknowledgement (client port {rollup.client_port})."
    )
    return replace(seen(text, [rollup]), time_us=rollup.stall_time)


def claims(case: Case) -> Iterator[Claim]:
    dead = case.unclaimed(s for s in case.rollups if s.stall_side and stalls.is_lost(s))
    stuck = [
        s
        for server, own in grouped(dead, case.server_of).items()
        for s in _outside_outages(case, server, own)
    ]
    # Where both directions of a path stall, the client's view names the far end.
    dialled = {(s.client_ip, s.server_ip) for s in stuck if s.stall_side == "client"}
    stuck = [s for s in stuck if s.stall_side == "client" or (s.client_ip, s.server_ip) not in dialled]
    for lost in grouped(stuck, lambda s: _ends(case, s)[1].address).values():
        working = max(_new_connects(case, s) for s in lost[:MOST_PATHS_TOLD])
        senders, receivers = zip(*(_ends(case, s) for s in lost), strict=True)
        # With no new connect to compare, the far end may simply have been switched off.
        fault = working > 0 and silence_us(case, lost) <= RELEVANT_US
        if working:
            beside = f"while {counted(working, 'new connect')} worked"
        elif all(stalls.may_have_moved(case, s) for s in lost):
            beside = "as happens when a VIP moves"
        else:
            beside = "and no new connect shows whether it is up"
        yield claim(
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
            is_incident=working > 0,  # otherwise it is not known to have been this fault, or to be over
        )
