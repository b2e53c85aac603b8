"""One host takes hundreds of milliseconds to acknowledge anything, and nothing fails."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dialtrace.flows.tick import Source
from dialtrace.rules import sessions, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped, in_order, once_per_case, total
from dialtrace.rules.claims import MOST_AFFECTED, Claim, claim, paths_of
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity, Unexplained
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, period, seen
from dialtrace.rules.far_ends import by_hosts
from dialtrace.rules.history import ENOUGH, rows_after
from dialtrace.rules.partition import HostPair
from dialtrace.rules.replies import QUICKEST_SLOW_US, SURELY_SLOW_US
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration

ID = "slow-path"
OVERRIDES = ("packet-loss",)

TIMES_SLOWER = 4  # than its peers, or than it was
LEAST_SPAN_US = 3 * SECOND_US  # a burst of other traffic is shorter
# One connection is enough once it has been timed so often, over this long.
LEAST_SAMPLES, LEAST_LIFE_US = 5, 8 * SECOND_US


def needs(case: Case) -> str | None:
    timed = sessions.any_judged(case, (s for s in case.rollups if s.timed))
    return None if timed else "a trace with round trips to the control plane in it"


def _typical_us(rollups: Sequence[Rollup]) -> int:
    return sum(s.rtt_sum_us for s in rollups) // sum(s.timed for s in rollups)


def _is_sustained(case: Case, slow: Sequence[Rollup]) -> bool:
    if total(slow) >= ENOUGH and case.view(slow[0]).source == Source.CHECK:
        return True
    if total(slow) >= ENOUGH and max(s.last_us for s in slow) - slow[0].first_us >= LEAST_SPAN_US:
        return True
    # While a lost segment is resent, the ACKs of those behind it come late too.
    lasting = (s for s in slow if s.active_us - s.last_us >= LEAST_LIFE_US)
    clean = (
        s
        for s in lasting
        if (s.resend_runs or 0) <= 2 * s.rows
        or (s.rtt_min_us or 0) > QUICKEST_SLOW_US
        or s.active_us - (s.resend_time or s.active_us) >= LEAST_LIFE_US  # the jump in delay caused them
    )
    # The kernel does not count its samples, but takes about one for each segment.
    timings = (s.rtt_samples or min(s.client_segments or 0, s.server_segments or 0) for s in clean)
    return sum(timings) >= LEAST_SAMPLES


def _measured_us(rollup: Rollup) -> tuple[int, int]:
    """From when to when it shows the path. A long connection's round trip is that of its last exchanges."""
    if rollup.lasting and rollup.answered_us:
        latest_us = max(rollup.last_us, rollup.answered_us - LEAST_SPAN_US)
        return latest_us, latest_us
    return rollup.first_us, rollup.last_us


def _is_current(slow: Sequence[Rollup], quick: Sequence[Rollup]) -> bool:
    """Whether most connections since it began were slow, and the latest too."""
    firsts_us, lasts_us = zip(*map(_measured_us, slow), strict=True)
    return rows_after(quick, max(lasts_us)) < 2 and rows_after(quick, min(firsts_us)) <= total(slow)


@dataclass
class _SlowHost:
    address: str
    slow: list[Rollup] = field(default_factory=list)
    quick: list[Rollup] = field(default_factory=list)  # on the same paths
    near: set[str] = field(default_factory=set)  # their other ends

    @cached_property
    def past(self) -> list[Rollup]:
        began_us, usual_us = (
            min(_measured_us(s)[0] for s in self.slow),
            _typical_us(self.slow) // TIMES_SLOWER,
        )
        return [s for s in self.quick if s.first_us < began_us and _typical_us([s]) < usual_us]


def _survey(case: Case) -> tuple[list[_SlowHost], list[int]]:
    """The hosts that were slow for long, and the round trips to their peers, in order."""
    hosts: dict[str, _SlowHost] = {}
    clear: dict[HostPair, int] = {}
    for pair, own in by_hosts(case, sessions.judged(case, (s for s in case.rollups if s.timed))).items():
        if late := [s for s in own if s.slow]:
            far, near = pair if late[-1].rtt_side == "client" else pair[::-1]
            host = hosts.setdefault(far, _SlowHost(far))
            host.slow = in_order([*host.slow, *late])
            host.quick += (s for s in own if not s.slow)
            host.near.add(near)
        else:
            clear[pair] = _typical_us(own)
    found = [host for host in hosts.values() if _is_sustained(case, host.slow)]
    observers = {near for host in found for near in host.near}
    beside = {far: us for pair, us in clear.items() for near, far in (pair, pair[::-1]) if near in observers}
    return found, sorted((beside or clear).values())


def _told(case: Case, own: Sequence[Rollup]) -> Evidence:
    return seen(
        f"{wording.client(case, own[0])} to {wording.server(case, own[0])}: about "
        f"{duration(_typical_us(own))} "
        f"and at worst {duration(max(s.rtt_us or 0 for s in own))}, {period(own)}.",
        own,
    )


def _resent_in_haste(case: Case, host: _SlowHost) -> Iterator[Rollup]:
    """A sender that expects the old round trip resends what is only late, and then cannot time it."""
    for near in sorted(host.near):
        for pair in ((near, host.address), (host.address, near)):
            yield from _resending(case).get(pair, ())


@once_per_case
def _resending(case: Case) -> dict[HostPair, list[Rollup]]:
    working = (s for s in case.rollups if s.resent and not (case.is_trouble(s) or s.waiting))
    return by_hosts(case, working)


def _claim(case: Case, hosts: Sequence[_SlowHost], peers: Sequence[int], *, over: bool) -> Claim:
    slow, past = in_order(s for host in hosts for s in host.slow), [s for host in hosts for s in host.past]
    far = [wording.party(case, host.address) for host in hosts]
    near = [wording.party(case, address) for address in sorted({ip for host in hosts for ip in host.near})]
    if not peers and len(near) == 1 < len(far):  # all that it talks to became slow at once
        far, near = near, far
    told = [counted(total(slow), "connection")]
    told += (
        [f"to {counted(len(peers), 'other host')} it is {duration(peers[len(peers) // 2])}"] if peers else []
    )
    told += [f"it took {duration(_typical_us(past))} before"] if past else []
    by_path = grouped(slow, lambda s: (s.client_ip, s.server_ip, s.server_port))
    return claim(
        case,
        ID,
        f"The round trip from {wording.listing(map(wording.label, near))} to "
        f"{wording.listing(map(wording.label, far))} {'was' if over else 'is'} about "
        f"{duration(_typical_us(slow))} on {'; '.join(told + ['later ones were quick'] * over)}",
        slow,
        culprits=far,
        affected=near,
        evidence=[
            *(_told(case, own) for own in list(by_path.values())[:MOST_PATHS_TOLD]),
            inferred("The kernel sends these ACKs, so the delay is on the path, not in the process."),
        ],
        next_steps=[
            f"Find the hop where the delay begins: mtr -n {quoted(far[0].address)}",
            "Look there for a full queue (tc -s qdisc) and what fills it, or for a route that takes a "
            "detour.",
        ],
        severity=Severity.NOTE if over else Severity.FAULT,
        confidence=Confidence.OBSERVED if peers or past else Confidence.INFERRED,
        covers=[s for host in hosts for s in _resent_in_haste(case, host)],
    )


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    if not any(s.slow for s in case.rollups):
        return
    found, peers = _survey(case)
    faults, over, uncompared = [], [], []
    for host in found:
        typical_us = _typical_us(host.slow)
        stands_out = bool(peers) and peers[len(peers) // 2] * TIMES_SLOWER < typical_us
        if not _is_current(host.slow, host.quick):
            over.append(host)
        elif stands_out or host.past or (len(found) == 1 and not peers and typical_us > SURELY_SLOW_US):
            faults.append(host)
        elif typical_us > SURELY_SLOW_US:
            uncompared.append(host)
    if faults:
        yield _claim(case, faults, peers, over=False)
    if over:
        yield _claim(case, over, peers, over=True)
    if uncompared:
        parties = tuple(wording.party(case, host.address) for host in uncompared[:MOST_AFFECTED])
        slow = [s for host in uncompared for s in host.slow]
        yield Unexplained(
            f"Round trips to {wording.listing(map(wording.label, parties))} take about "
            f"{duration(_typical_us(slow))}, and no much quicker path shows which end is at fault",
            parties,
            ("Look at this host's own link first, and trace on another node to compare.",),
            paths_of(slow),
        )
