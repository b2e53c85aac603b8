"""One host takes hundreds of milliseconds to acknowledge anything, and nothing fails."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from dialtrace.flows.tick import Source
from dialtrace.rules import sessions, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import SECOND_US, Case, grouped, in_order, total
from dialtrace.rules.claims import Claim, claim, paths_of
from dialtrace.rules.diagnosis import Confidence, Severity, Unexplained
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, period, seen
from dialtrace.rules.far_ends import by_hosts
from dialtrace.rules.history import ENOUGH, rows_after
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
        s for s in lasting if (s.resend_runs or 0) <= 2 * s.rows or (s.rtt_min_us or 0) > QUICKEST_SLOW_US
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


def _claim(
    case: Case, host: str, slow: list[Rollup], peers: list[int], past: list[Rollup], severity: Severity
) -> Claim:
    culprit = wording.party(case, host)
    others = [wording.party(case, s.server_ip if s.rtt_side == "client" else s.client_ip) for s in slow]
    compared = (
        [f"to {counted(len(peers), 'other host')} it is {duration(peers[len(peers) // 2])}"] if peers else []
    )
    compared += [f"it took {duration(_typical_us(past))} before"] if past else []
    by_path = grouped(slow, lambda s: (s.client_ip, s.server_ip, s.server_port))
    return claim(
        case,
        ID,
        f"The round trip from {wording.listing(map(wording.label, others))} to {wording.label(culprit)} "
        f"{'was' if severity is Severity.NOTE else 'is'} about {duration(_typical_us(slow))} on "
        + "; ".join([counted(total(slow), "connection"), *compared])
        + "; later ones were quick" * (severity is Severity.NOTE),
        slow,
        culprits=[culprit],
        affected=others,
        evidence=[
            *(
                seen(
                    f"{wording.client(case, own[0])} to {wording.server(case, own[0])}: about "
                    f"{duration(_typical_us(own))} "
                    f"and at worst {duration(max(s.rtt_us or 0 for s in own))}, {period(own)}.",
                    own,
                )
                for own in list(by_path.values())[:MOST_PATHS_TOLD]
            ),
            inferred(
                "The kernel sends these ACKs, so the delay is on the path or in the host, not in the process."
            ),
        ],
        next_steps=[
            f"Find the hop where the delay begins: mtr -n {quoted(host)}",
            "Look for a full queue there (tc -s qdisc) and for what fills it, or for a route that "
            "takes a detour.",
        ],
        severity=severity,
        confidence=Confidence.OBSERVED if compared else Confidence.INFERRED,
    )


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    if not any(s.slow for s in case.rollups):
        return
    slow: dict[str, list[Rollup]] = defaultdict(list)
    paths = by_hosts(case, sessions.judged(case, (s for s in case.rollups if s.timed)))
    quick: dict[str, list[Rollup]] = defaultdict(list)  # on the paths that have been slow
    clear: dict[str, dict[str, int]] = defaultdict(dict)  # each host's round trips on its other paths

    near: dict[str, set[str]] = defaultdict(set)
    for (client, server), own in paths.items():
        if not (late := [s for s in own if s.slow]):
            clear[client][server] = clear[server][client] = _typical_us(own)
            continue
        far, other = (client, server) if late[-1].rtt_side == "client" else (server, client)
        slow[far] += late
        quick[far] += (s for s in own if not s.slow)
        near[far].add(other)
    found = {host: in_order(own) for host, own in slow.items() if _is_sustained(case, in_order(own))}
    uncompared = []

    @cache
    def peers_of(hosts: frozenset[str]) -> list[int]:
        """The round trips of these hosts' other paths, or else of anyone's, in order."""
        near_by = {peer: rtt_us for host in hosts for peer, rtt_us in clear.get(host, {}).items()}
        return sorted(near_by.values() or (min(each.values()) for each in clear.values()))

    for host, own in found.items():
        usual_us = _typical_us(own) // TIMES_SLOWER
        beside = peers_of(frozenset(near[host]))
        peers = beside if beside and beside[len(beside) // 2] < usual_us else []
        began_us = min(_measured_us(s)[0] for s in own)
        past = [s for s in quick[host] if s.first_us < began_us and _typical_us([s]) < usual_us]
        if not _is_current(own, quick[host]):
            yield _claim(case, host, own, peers, past, Severity.NOTE)
        elif peers or past or (len(found) == 1 and not beside and _typical_us(own) > SURELY_SLOW_US):
            yield _claim(case, host, own, peers, past, Severity.FAULT)
        elif _typical_us(own) > SURELY_SLOW_US:
            uncompared += own
    if uncompared:
        yield Unexplained(
            f"Round trips to {wording.servers(case, uncompared)} take about "
            f"{duration(_typical_us(uncompared))}, "
            "and no quicker path is in view to show which end is at fault",
            tuple(wording.party(case, host) for host in found),
            ("Look at this host's own link first, and trace on another node to compare.",),
            paths_of(uncompared),
        )
