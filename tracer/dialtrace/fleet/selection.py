"""--ports, --since and --until, applied to rows and to what the trace claims to cover."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.traces import Selection
from dialtrace.flows.columns import TIME
from dialtrace.flows.tick import Tick, TraceInfo

COLUMNS = ("server_port", "backend_port", "start_time", "end_time")


def select(tick: Tick, selection: Selection) -> Tick:
    return Tick(
        select_rows(tick.final, selection), select_rows(tick.open, selection), narrow(tick.info, selection)
    )


def select_rows(table: pa.Table, selection: Selection) -> pa.Table:
    if not table.num_rows:
        return table
    keep = None
    for wanted in _conditions(table, selection):
        keep = wanted if keep is None else pc.and_(keep, wanted)
    return table if keep is None or pc.all(keep).as_py() else table.filter(keep)


def _conditions(table: pa.Table, selection: Selection) -> list[pa.ChunkedArray]:
    conditions = []
    if selection.ports is not None:
        ports = pa.array(sorted(selection.ports), pa.int32())
        conditions.append(
            pc.or_(pc.is_in(table["server_port"], ports), pc.is_in(table["backend_port"], ports))
        )
    if selection.since_us is not None:
        ended_after = pc.greater_equal(table["end_time"], pa.scalar(selection.since_us, TIME))
        conditions.append(ended_after.fill_null(True))
    if selection.until_us is not None:
        began_before = pc.less_equal(table["start_time"], pa.scalar(selection.until_us, TIME))
        conditions.append(began_before.fill_null(True))
    return conditions


def narrow(info: TraceInfo, selection: Selection) -> TraceInfo:
    """Rules read silence as a sign, so the trace must not claim what was filtered out."""
    ports = info.ports
    if selection.ports is not None:
        ports = selection.ports if ports is None else ports & selection.ports
    info = replace(info, ports=ports, parts=tuple(narrow(part, selection) for part in info.parts))
    if info.start_us is None or info.clock_us is None:
        return info
    start_us = info.start_us if selection.since_us is None else max(info.start_us, selection.since_us)
    clock_us = info.clock_us if selection.until_us is None else min(info.clock_us, selection.until_us)
    if start_us > clock_us:
        return replace(info, start_us=None, clock_us=None, gaps=())
    gaps = tuple((max(a, start_us), min(b, clock_us)) for a, b in info.gaps if a < clock_us and b > start_us)
    return replace(info, start_us=start_us, clock_us=clock_us, gaps=gaps)
