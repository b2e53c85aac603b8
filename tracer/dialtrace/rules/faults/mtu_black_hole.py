"""A path drops full-size packets without an ICMP error that would make the sender shrink them."""

from collections.abc import Iterator

from dialtrace.flows.tick import Capability
from dialtrace.rules import stalls, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped, in_order
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import Links
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, seen
from dialtrace.rules.history import is_recent
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration

ID = "mtu-black-hole"
OVERRIDES = ("stale-backend", "silent-connection-loss", "packet-loss", "server-hung", "idle-timeout")

# Every IPv6 path carries 1280-byte packets, and so does every real IPv4 one: this much payload fits.
ALWAYS_FITS_BYTES = 1200
# TCP options take up to this much of the MSS.
OPTIONS_BYTES = 40
# Data that stalls this soon after the handshake was sent over a path that had just carried small packets.
YOUNG_US = 2 * SECOND_US
# Several connections that stall in the same way need not each be watched for as long as one.
SEVERAL_STUCK_US = SECOND_US
# A reply begins, and is acknowledged, sooner than Linux's first resend of the request would come.
REPLY_US = SECOND_US // 5
# ping -s counts what follows its 8-byte header, as the MSS counts what follows the 20 of TCP.
_PING_OVER_MSS_BYTES = 12


def needs(case: Case) -> str | None:
    return stalls.needs(case) if case.can_see(Capability.PACKETS) else "a packet capture"


def _is_full(rollup: Rollup, size: int | None) -> bool:
    return (size or 0) >= min(ALWAYS_FITS_BYTES, (rollup.mss or 1 << 16) - OPTIONS_BYTES)


def _waited_us(case: Case, rollup: Rollup) -> int:
    """How long a full-size segment has been missing, or 0."""
    if stalls.is_stuck(rollup, 0):
        too_big = _is_full(rollup, rollup.stall_bytes) and rollup.stall_df is not False
        return (rollup.stall_us or 0) if too_big else 0
    if not _is_full(rollup, rollup.hole_bytes):
        return 0
    # At the receiver the resends never arrive, so the wait runs from what came before them.
    sent_us = rollup.client_data_time if rollup.hole_side == "client" else rollup.server_data_time
    return (rollup.end_us or case.end_us(rollup)) - min(sent_us or rollup.first_us, rollup.active_us)


def _answered_the_tail(rollup: Rollup) -> bool:
    """Whether a reply was lost from its first byte, yet the peer reacted to its small last segment."""
    asked_us = rollup.client_data_time if rollup.stall_side == "server" else rollup.server_data_time
    began_us = rollup.stall_time or 0
    return (
        0 <= began_us - (asked_us or 0) < REPLY_US
        and 0 < (rollup.stall_heard_time or 0) - began_us < REPLY_US
    )


def _small_ones_pass(rollup: Rollup) -> bool:
    """Whether this connection alone shows that it is the size that matters."""
    if rollup.stall_time is None or not stalls.is_stuck(rollup, 0):
        return True  # a hole is seen only because something smaller came after it
    if (rollup.stall_acked_bytes or 0) >= (rollup.stall_bytes or 0):
        return _answered_the_tail(rollup)
    young = rollup.syn_retries is not None and rollup.stall_time - rollup.first_us < YOUNG_US
    return young or (rollup.stall_heard_time or 0) > rollup.stall_time


def _told(case: Case, rollup: Rollup) -> Evidence:
    sender, receiver = map(wording.label, stalls.ends(case, rollup))
    if not stalls.is_stuck(rollup, 0):
        return seen(
            f"{rollup.hole_bytes:,} bytes from {sender} never reached {receiver}; smaller packets after "
            "them did.",
            [rollup],
        )
    acknowledged = (
        f"the largest it got through was {rollup.stall_acked_bytes:,} bytes"
        if rollup.stall_acked_bytes
        else "the handshake's small packets got through"
    )
    return seen(
        f"{sender} resent a {rollup.stall_bytes:,}-byte segment {rollup.stall_retries} times in "
        f"{duration(rollup.stall_us or 0)} with no acknowledgement; {acknowledged}.",
        [rollup],
    )


def _is_black_hole(case: Case, stuck: list[Rollup]) -> bool:
    telling = [s for s in stuck if _small_ones_pass(s)]
    # A passing loss can catch several connections at once, but not one that began after it did.
    if (
        len(telling) > 1
        and telling[-1].first_us - (telling[0].stall_time or telling[0].first_us) > SEVERAL_STUCK_US
    ):
        return True
    return any(_waited_us(case, s) >= stalls.STUCK_US for s in telling)


def claims(case: Case) -> Iterator[Claim]:
    candidates = case.unclaimed(s for s in case.rollups if s.stall_side or s.hole_side)
    waiting = (s for s in candidates if _waited_us(case, s) >= SEVERAL_STUCK_US)
    holes = [own for own in grouped(waiting, stalls.far_address).values() if _is_black_hole(case, own)]
    # One narrow link stops one sender's packets to many, and both directions of one path: one cause.
    hung = in_order(s for own in holes for s in own)
    links = Links((s.client_ip, s.server_ip) for s in hung)
    for stuck in grouped(hung, lambda s: links.group_of(s.client_ip)).values():
        yield _claim(case, stuck)


def _claim(case: Case, stuck: list[Rollup]) -> Claim:
    paths = {(s.client_ip, s.server_ip) for s in stuck}
    fronts = {s.front_ip for s in stuck}
    same_way = [s for s in case.rollups if (s.client_ip, s.server_ip) in paths or s.server_ip in fronts]
    hung = [s for s in same_way if s.stall_side or s.hole_side or case.unserved(s)]
    # A TLS handshake is the smallest thing that takes full-size packets.
    mended = any(
        s.last_us > stuck[-1].last_us and s.reply == Reply.SERVED and not case.is_trouble(s) for s in same_way
    )
    senders, receivers = zip(*(stalls.ends(case, s) for s in stuck), strict=True)
    told_mtu = next((s.icmp_mtu for s in stuck if s.icmp_mtu), None)
    size = min(s.mss or 1460 for s in stuck) + _PING_OVER_MSS_BYTES
    return claim(
        case,
        ID,
        f"Full-size packets from {wording.listing(map(wording.label, senders))} do not reach "
        f"{wording.listing(map(wording.label, receivers))}, while small ones do: "
        f"{counted(len(stuck), 'connection')} hung",
        stuck,
        culprits=receivers,
        affected=senders,
        evidence=[
            *(_told(case, s) for s in stuck[:MOST_PATHS_TOLD]),
            inferred(
                f"An ICMP error asked for {told_mtu} bytes, and the sender never acted on it: its firewall "
                "may drop ICMP."
                if told_mtu
                else "A link on the way has a smaller MTU, and its ICMP error is not sent or not delivered."
            ),
        ],
        next_steps=[
            f"From the sender, lower the size until a reply comes: ping -M do -s {size} "
            f"{quoted(receivers[0].address)}",
            "Make the MTUs agree (an overlay or VPN needs 50 to 100 bytes of room), or let ICMP "
            "'fragmentation needed' and 'packet too big' through.",
        ],
        severity=Severity.FAULT if is_recent(case, stuck) or not mended else Severity.NOTE,
        covers=hung,
        confidence=Confidence.OBSERVED if any(s.stall_df for s in stuck) else Confidence.INFERRED,
    )
