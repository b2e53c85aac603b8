"""Cut a trace's `TraceInfo` into spans of time, and add spans up again.

The sum claims only what every span could see, since rules take silence in a covered span as evidence.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dialtrace.flows.tick import TraceInfo

MOST_WARNINGS = 100


def since(earlier: TraceInfo | None, info: TraceInfo, start_us: int) -> TraceInfo:
    """What a trace has added to its totals since an earlier tick, as a span from `start_us`."""
    before = earlier or TraceInfo(info.source)
    return replace(
        info,
        start_us=start_us,
        gaps=tuple((max(start, start_us), end) for start, end in info.gaps if end > start_us),
        exited_pids=info.exited_pids - before.exited_pids,
        seen=info.seen - before.seen,
        lost=_added(before.lost, info.lost),
        skipped=_added(before.skipped, info.skipped),
        warnings=info.warnings[len(before.warnings) :],
        progress=None,
    )


def combine(infos: Iterable[TraceInfo]) -> TraceInfo:
    """One node's spans, at least one and in any order, as one trace. Time that none covers is a gap."""
    spans = list(infos)
    covered = _merged(piece for info in spans for piece in _covered(info))
    ports = [info.ports for info in spans if info.ports is not None]
    lost: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    for info in spans:
        lost.update(info.lost)
        skipped.update(info.skipped)
    lossy = [info.lossy or _covered(info) for info in spans if any(info.lost.values())]
    return TraceInfo(
        source=spans[0].source,
        node=next((info.node for info in reversed(spans) if info.node), None),
        inputs=_distinct(info.inputs for info in spans),
        start_us=covered[0][0] if covered else None,
        clock_us=covered[-1][1] if covered else None,
        gaps=tuple((covered[i][1], covered[i + 1][0]) for i in range(len(covered) - 1)),
        ports=frozenset.intersection(*ports) if ports else None,
        capabilities=frozenset.intersection(*(info.capabilities for info in spans)),
        addresses=_distinct(info.addresses for info in spans),
        exited_pids=frozenset().union(*(info.exited_pids for info in spans)),
        seen=sum(info.seen for info in spans),
        lost=dict(lost),
        lossy=tuple(_merged(piece for pieces in lossy for piece in pieces)) if all(lossy) else (),
        skipped=dict(skipped),
        warnings=_distinct(info.warnings for info in spans)[:MOST_WARNINGS],
    )


def within(info: TraceInfo, since_us: int | None, until_us: int | None) -> TraceInfo:
    """Narrow the time that a trace claims to a window."""
    if info.start_us is None or info.clock_us is None:
        return info
    start_us = info.start_us if since_us is None else max(info.start_us, since_us)
    end_us = info.clock_us if until_us is None else min(info.clock_us, until_us)
    gaps = tuple((max(a, start_us), min(b, end_us)) for a, b in info.gaps if a < end_us and b > start_us)
    return replace(info, start_us=start_us, clock_us=max(start_us, end_us), gaps=gaps)


def _covered(info: TraceInfo) -> list[tuple[int, int]]:
    if info.start_us is None or info.clock_us is None:
        return []
    edges = [info.start_us, *(edge for gap in sorted(info.gaps) for edge in gap), info.clock_us]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _merged(pieces: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(pieces):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _added(before: Mapping[str, int], now: Mapping[str, int]) -> dict[str, int]:
    return dict(Counter(now) - Counter(before))


def _distinct(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
