"""Cut a trace's `TraceInfo` into spans of time, and add spans up again.

The sum claims only what every span could see, since rules take silence in a covered span as evidence.
"""

from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace

from dialtrace.flows.tick import Source, Tick, TraceInfo

MOST_WARNINGS = 100
_MOST_LOSSY_SPANS = 100  # past this the two oldest become one


def with_loss_times(ticks: Generator[Tick, None, None]) -> Generator[Tick, None, None]:
    """Note between which of its ticks a live trace lost something. Closing this closes the source."""
    spans: list[tuple[int, int]] = []
    before: TraceInfo | None = None
    with closing(ticks):
        for tick in ticks:
            info = tick.info
            if info.source is Source.LIVE and info.start_us is not None and info.clock_us is not None:
                if _added(before.lost if before else {}, info.lost):
                    from_us = (before and before.clock_us) or info.start_us
                    spans = _merged([*spans, (min(from_us, info.clock_us - 1), info.clock_us)])
                    if len(spans) > _MOST_LOSSY_SPANS:
                        spans[:2] = [(spans[0][0], spans[1][1])]
                before = info
            yield replace(tick, info=replace(info, lossy=tuple(spans))) if spans else tick


def since(earlier: TraceInfo | None, info: TraceInfo, start_us: int) -> TraceInfo:
    """What a trace has added to its totals since an earlier tick, as a span from `start_us`."""
    before = earlier or TraceInfo(info.source)
    return replace(
        info,
        start_us=start_us,
        gaps=tuple((max(start, start_us), end) for start, end in info.gaps if end > start_us),
        lossy=tuple((max(start, start_us), end) for start, end in info.lossy if end > start_us),
        clock_steps=info.clock_steps[len(before.clock_steps) :],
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
    # The edge between two gaps covers nothing.
    covered[1:-1] = [(start, end) for start, end in covered[1:-1] if start < end]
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
        named_ports=frozenset().union(*(info.named_ports for info in spans)),
        vrrp_addresses=_distinct(info.vrrp_addresses for info in spans),
        clock_steps=tuple(sorted({step for info in spans for step in info.clock_steps})),
        addresses=_distinct(info.addresses for info in spans),
        exited_pids=frozenset().union(*(info.exited_pids for info in spans)),
        seen=sum(info.seen for info in spans),
        lost=dict(lost),
        lossy=tuple(_merged(piece for pieces in lossy for piece in pieces)) if all(lossy) else (),
        skipped=dict(skipped),
        warnings=_distinct(info.warnings for info in spans)[:MOST_WARNINGS],
    )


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
