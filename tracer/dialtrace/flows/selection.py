"""--ports, --since and --until, applied to rows and to what the trace claims to cover."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import TIME
from dialtrace.flows.rewind import REWIND_COLUMNS, lookups_as_of, rows_as_of, undated
from dialtrace.flows.tick import Source, Tick, TraceInfo

SELECTION_COLUMNS = ("server_port", "backend_port", *REWIND_COLUMNS)

# A capture runs from its first packet to its last, so a window typed by hand overshoots it a little.
_OVERSHOOT_US = 2_000_000
_OVERSHOOT_SHARE = 0.02

Spans = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Selection:
    """Which connections to keep: those to one of `ports` that were alive between the two times."""

    ports: frozenset[int] | None = None
    since_us: int | None = None
    until_us: int | None = None


EVERYTHING = Selection()


def select(tick: Tick, selection: Selection) -> Tick:
    clock_us = tick.info.clock_us
    if tick.info.source is not Source.TEXT and clock_us is not None and clock_us < (selection.since_us or 0):
        # What was open when the trace ended says nothing of a later window.
        tick = replace(tick, final=tick.final[:0], open=tick.open[:0])
    return Tick(
        select_rows(tick.final, selection, clock_us),
        select_rows(tick.open, selection, clock_us),
        narrow(tick.info, selection),
        select_lookups(tick.lookups, selection),
    )


def select_rows(rows: pa.Table, selection: Selection, clock_us: int | None) -> pa.Table:
    """The rows as they stood at the window's end. `clock_us` is when those still open were last looked at."""
    rows = _chosen(rows, selection)
    return (
        rows
        if selection.until_us is None or not rows.num_rows
        else rows_as_of(rows, selection.until_us, clock_us)
    )


def undated_in(rows: pa.Table, selection: Selection) -> int:
    return 0 if selection.until_us is None else undated(_chosen(rows, selection), selection.until_us)


def _chosen(rows: pa.Table, selection: Selection) -> pa.Table:
    if not rows.num_rows:
        return rows
    if selection.ports is not None:
        ports, dialled = pa.array(sorted(selection.ports), pa.int32()), rows["server_port"]
        on_port = pc.or_(pc.is_in(dialled, ports), pc.is_in(rows["backend_port"], ports))
        rows = _where(rows, pc.or_(on_port, dialled.is_null()))
    return _alive(rows, selection)


def select_lookups(lookups: pa.Table, selection: Selection) -> pa.Table:
    if not lookups.num_rows:
        return lookups
    lookups = _alive(lookups, selection)
    return lookups if selection.until_us is None else lookups_as_of(lookups, selection.until_us)


def _alive(rows: pa.Table, selection: Selection) -> pa.Table:
    if selection.since_us is not None:
        rows = _where(rows, pc.greater_equal(rows["end_time"], pa.scalar(selection.since_us, TIME)))
    if selection.until_us is not None:
        rows = _where(rows, pc.less_equal(rows["start_time"], pa.scalar(selection.until_us, TIME)))
    return rows


def _where(rows: pa.Table, keep: pa.ChunkedArray) -> pa.Table:
    """Unknown is kept."""
    keep = keep.fill_null(True)
    return rows if pc.all(keep, min_count=0).as_py() else rows.filter(keep)


def narrow(info: TraceInfo, selection: Selection) -> TraceInfo:
    """Rules read silence as a sign, so the trace must not claim what was filtered out."""
    if selection.ports is not None:
        ports = selection.ports if info.ports is None else info.ports & selection.ports
        info = replace(info, ports=ports, named_ports=selection.ports)
    info = replace(info, parts=tuple(narrow(part, selection) for part in info.parts))
    if info.start_us is None or info.clock_us is None:
        return info
    start_us = info.start_us if selection.since_us is None else max(info.start_us, selection.since_us)
    clock_us = info.clock_us if selection.until_us is None else min(info.clock_us, selection.until_us)
    if (start_us, clock_us) == (info.start_us, info.clock_us):
        return info
    if start_us > clock_us:
        return replace(info, start_us=None, clock_us=None, gaps=(), lossy=(), lost={}, clock_steps=())
    lossy = _clipped(info.lossy, start_us, clock_us)
    return replace(
        info,
        start_us=start_us,
        clock_us=clock_us,
        gaps=_clipped(info.gaps, start_us, clock_us),
        lossy=lossy,
        lost={} if info.lossy and not lossy else info.lost,
        clock_steps=tuple(
            (at_us, by_us)
            for at_us, by_us in info.clock_steps
            if at_us - abs(by_us) <= clock_us and at_us + abs(by_us) >= start_us
        ),
    )


def _clipped(spans: Sequence[tuple[int, int]], start_us: int, end_us: int) -> Spans:
    return tuple((max(a, start_us), min(b, end_us)) for a, b in spans if a < end_us and b > start_us)


def stretched(info: TraceInfo, since_us: int | None, until_us: int | None) -> TraceInfo:
    """A trace that stands for a longer window than it recorded. The difference is a gap."""
    if info.source is Source.TEXT:
        return info  # it never claimed to cover any time
    info = replace(info, parts=tuple(stretched(part, since_us, until_us) for part in info.parts))
    if info.start_us is None or info.clock_us is None:
        if not (edges_us := [edge_us for edge_us in (since_us, until_us) if edge_us is not None]):
            return info
        # None of the window was recorded. One that has a single edge is given a second's length.
        window = edges_us[0], max(edges_us[-1], edges_us[0] + 1_000_000)
        return replace(info, start_us=window[0], clock_us=window[1], gaps=(window,))
    first_us = info.start_us if since_us is None else since_us
    last_us = info.clock_us if until_us is None else until_us
    allowed_us = max(_OVERSHOOT_US, (last_us - first_us) * _OVERSHOOT_SHARE)
    if info.start_us - first_us > allowed_us:
        info = replace(info, start_us=first_us, gaps=((first_us, info.start_us), *info.gaps))
    if info.clock_us is not None and last_us - info.clock_us > allowed_us:
        info = replace(info, clock_us=last_us, gaps=(*info.gaps, (info.clock_us, last_us)))
    return info
