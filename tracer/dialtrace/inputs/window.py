"""Which day a --since or --until means that gives only a time of day."""

import datetime
from collections import deque

from dialtrace.errors import DialtraceError
from dialtrace.flows.selection import Selection
from dialtrace.inputs.reading import read_trace
from dialtrace.inputs.traces import Inputs, Trace, TraceKind
from dialtrace.text import moment

Time = int | datetime.time | None

_DAY_US = 86_400_000_000


def window_of(inputs: Inputs, since: Time, until: Time) -> tuple[int | None, int | None]:
    """A time of day is its latest in the trace. With both ends given, the window is under a day long."""
    if isinstance(since, datetime.time):
        since = _latest_by(until, since) if isinstance(until, int) else _in_trace(inputs, since)
    if isinstance(until, datetime.time):
        until = _in_trace(inputs, until) if since is None else _latest_by(since + _DAY_US, until)
    return since, until


def _latest_by(end_us: int, time: datetime.time) -> int:
    when = datetime.datetime.combine(moment(end_us).date(), time, time.tzinfo or datetime.UTC)
    return end_us - (end_us - round(when.timestamp() * 1e6)) % _DAY_US


def _in_trace(inputs: Inputs, time: datetime.time) -> int:
    """Where the trace has no such time, the nearest."""
    edges_us = [edge_us for trace in inputs.traces for edge_us in _edges_us(trace) if edge_us is not None]
    if not edges_us:
        raise DialtraceError(f"{time} needs a date, and the input has none. Write it as 2026-03-01T{time}.")
    start_us, end_us = min(edges_us), max(edges_us)
    latest_us = _latest_by(end_us, time)
    return latest_us if start_us - latest_us < latest_us + _DAY_US - end_us else latest_us + _DAY_US


def _edges_us(trace: Trace) -> tuple[int | None, int | None]:
    if trace.segments:
        return min(each.start_us for each in trace.segments), max(each.end_us for each in trace.segments)
    if trace.kind is TraceKind.PARQUET:
        from dialtrace.store.parquet import read_info

        try:
            info = read_info(trace.locations[0])
        except DialtraceError:
            return None, None  # reading it will say what is wrong
    elif trace.aliases:
        raise DialtraceError(
            f"{trace.aliases[0][1]} can be read only once, so its last day is not known in time. "
            "Give --since and --until with their date, as in 2026-03-01T02:00."
        )
    else:
        info = deque(read_trace(trace, Selection(ports=frozenset({1}))), maxlen=1)[0].info
    return info.start_us, info.clock_us
