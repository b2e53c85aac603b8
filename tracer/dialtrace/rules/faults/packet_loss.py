"""Connections to one host work, but only by resending a good share of their segments."""

from collections.abc import Iterator, Sequence

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import sessions, stalls, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped, in_order
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.diagnosis import Evidence, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, seen
from dialtrace.rules.far_ends import by_hosts, far_ends, near_end
from dialtrace.rules.history import ENOUGH, rows_after
from dialtrace.rules.partition import HostPair
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "packet-loss"
OVERRIDES = ("intermittent-timeouts", "silent-connection-loss", "tls-handshake-failure")

LOSSY_SHARE, CLEAN_SHARE = 0.04, 0.015
# Fewer separate losses are bad luck. A cut is one loss on each connection, however long it lasts.
LEAST_LOSSES = 5
LEAST_SPREAD_US = 3 * SECOND_US
LEAST_SEGMENTS = 20
# Loss is over once this many would have been due since the last, and this long has passed.
MISSED_LOSSES, LEAST_QUIET_US = 8, 15 * SECOND_US


def needs(case: Case) -> str | None:
    carried = sum(_sent(sessions.judged(case, case.rollups)))
    return (
        None if carried >= LEAST_SEGMENTS else f"a trace with {LEAST_SEGMENTS} segments of control-plane data"
    )


def _sent(rollups: Sequence[Rollup]) -> tuple[int, int]:
    return sum(s.client_segments or 0 for s in rollups), sum(s.server_segments or 0 for s in rollups)


def _worse_way(rollups: Sequence[Rollup]) -> tuple[int, int]:
    """The segments resent, and those sent, in the direction that lost more."""
    resent = sum(s.client_retransmits or 0 for s in rollups), sum(s.server_retransmits or 0 for s in rollups)
    return max(zip(resent, _sent(rollups), strict=True))


def _share(rollups: Sequence[Rollup]) -> float:
    resent, sent = _worse_way(rollups)
    return resent / max(1, sent + resent)


def _losses(rollup: Rollup) -> int:
    """Under --until a row may keep its runs, but not the resends that its share is made of."""
    return min(rollup.resend_runs or 0, (rollup.client_retransmits or 0) + (rollup.server_retransmits or 0))


def _is_scattered(rollups: Sequence[Rollup]) -> bool:
    """Whether no single cut, or two, could have caused these resends."""
    hit = [s for s in rollups if _losses(s)]
    if sum(map(_losses, hit)) < max(LEAST_LOSSES, CLEAN_SHARE * _worse_way(rollups)[1]):
        return False
    if any(_losses(s) > 2 * s.rows for s in hit):
        return True
    # A connection that began after another had recovered met a loss of its own.
    return rows_after(hit, min(s.first_resend_us or 0 for s in hit) + LEAST_SPREAD_US) >= ENOUGH


def _is_over(rollups: Sequence[Rollup]) -> bool:
    last_us = max(s.resend_time or 0 for s in rollups)
    usual_us = (last_us - rollups[0].first_us) / sum(s.resend_runs or 0 for s in rollups)
    worked_us = max(s.answered_us or 0 for s in rollups)
    return worked_us - last_us > max(LEAST_QUIET_US, MISSED_LOSSES * usual_us)


def _told(case: Case, own: Sequence[Rollup]) -> Evidence:
    sent = _sent(own)
    return seen(
        f"{wording.client(case, own[0])} to {wording.server(case, own[0])}: the client resent "
        f"{sum(s.client_retransmits or 0 for s in own):,} of {counted(sent[0], 'segment')}, and the server "
        f"{sum(s.server_retransmits or 0 for s in own):,} of {sent[1]:,}.",
        own,
    )


def _claim(
    case: Case, lossy: dict[HostPair, list[Rollup]], far: dict[HostPair, str], peers: str, over: bool
) -> Claim:
    rollups = in_order(s for own in lossy.values() for s in own)
    culprits = [wording.party(case, far[pair]) for pair in lossy]
    others = [wording.party(case, near_end(pair, far[pair])) for pair in lossy]
    resent, sent = _worse_way(rollups)
    working_ports = {s.server_port for s in rollups}
    silent = (Outcome.UNANSWERED, Outcome.CONNECTED, Outcome.OLDER)
    return claim(
        case,
        ID,
        f"The path from {wording.listing(map(wording.label, others))} to "
        f"{wording.listing(map(wording.label, culprits))} "
        f"{'lost' if over else 'loses'} about {_share(rollups):.0%} of its packets: "
        f"{counted(resent, 'resend')} for {counted(sent, 'segment')}{peers}"
        + "; it has been clean since"
        * over,
        [s for s in rollups if s.resend_runs],
        culprits=culprits,
        affected=others,
        evidence=[_told(case, own) for own in list(lossy.values())[:MOST_PATHS_TOLD]],
        next_steps=[
            f"Find the hop where the loss begins: mtr -n {quoted(culprits[0].address)}",
            "Look for errors and drops on the NICs, bonds and switch ports on the way: ip -s -s link; "
            "tc -s qdisc",
        ],
        severity=Severity.NOTE if over else Severity.FAULT,
        covers=[
            s
            for s in case.rollups
            if (s.client_ip, s.backend_ip or s.server_ip) in lossy
            and s.outcome in silent
            and not s.tls_alert
            and s.server_port in working_ports
        ],
    )


def claims(case: Case) -> Iterator[Claim]:
    if not any(s.resend_runs for s in case.rollups):
        return
    # A connection that is stuck for good, or that met a full queue, has another fault.
    working = (
        s
        for s in case.rollups
        if s.outcome <= Outcome.OLDER and not stalls.is_stuck(s, 2 * stalls.STUCK_US) and not s.limit_hit
    )
    paths = by_hosts(case, sessions.judged(case, working))
    lossy = {pair: own for pair, own in paths.items() if _share(own) >= LOSSY_SHARE and _is_scattered(own)}
    clean = {
        pair: own
        for pair, own in paths.items()
        if _share(own) <= CLEAN_SHARE and sum(_sent(own)) >= LEAST_SEGMENTS
    }
    worst = max(map(_share, clean.values()), default=0)
    peers = f"; {counted(len(clean), 'other path')} at most {worst:.1%}" if clean else ""
    far = far_ends(case, lossy, clean)
    for over, pairs in grouped(lossy, lambda pair: _is_over(lossy[pair])).items():
        yield _claim(case, {pair: lossy[pair] for pair in pairs}, far, peers, over)
