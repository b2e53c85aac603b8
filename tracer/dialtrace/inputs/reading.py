"""The ticks of one trace, whatever its kind."""

import re
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.rewind import with_undated
from dialtrace.flows.schema import with_columns
from dialtrace.flows.selection import EVERYTHING, Selection, select, undated_in
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.inputs.traces import Trace, TraceKind

STOPPED = "readings stopped early"


def read_trace(
    trace: Trace,
    selection: Selection = EVERYTHING,
    *,
    columns: Sequence[str] | None = None,
    coded: bool = False,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """Yield the trace's ticks. They may have only `columns`, and with `coded` dictionary-encoded text."""
    undated = 0
    try:
        with closing(_source(trace, selection, columns, coded, snapshots, stop)) as ticks:
            for tick in ticks:
                if selection != EVERYTHING:
                    undated += undated_in(tick.final, selection)
                    tick = select(tick, selection)
                    tick = replace(tick, info=with_undated(tick.info, undated))
                tick = _labelled(tick, trace)
                # The other readers watch `stop` themselves, and then hand over what they hold.
                stopped = (
                    trace.kind in (TraceKind.PARQUET, TraceKind.RECORDING)
                    and stop is not None
                    and stop.is_set()
                )
                if stopped and tick.info.progress is not None and tick.info.progress < 1:
                    yield replace(tick, info=stopped_early(tick.info))
                    return
                yield tick
    except DialtraceError as error:
        if not trace.aliases:
            raise
        raise DialtraceError(_unaliased(str(error), trace)) from error


def stopped_early(info: TraceInfo) -> TraceInfo:
    return replace(info, lost={**info.lost, STOPPED: 1}, lossy=())


def _source(
    trace: Trace,
    selection: Selection,
    columns: Sequence[str] | None,
    coded: bool,
    snapshots: bool,
    stop: threading.Event | None,
) -> Generator[Tick, None, None]:
    if trace.kind is TraceKind.CAPTURE:
        from dialtrace.capture.replay import replay_captures

        return replay_captures(
            trace.locations,
            ports=selection.ports,
            until_us=selection.until_us,
            snapshots=snapshots,
            stop=stop,
        )
    if trace.kind is TraceKind.TEXT:
        from dialtrace.logs.reader import read_logs

        return read_logs(trace.locations, trace.names, node=trace.node, stop=stop)
    from dialtrace.store.parquet import read_flows
    from dialtrace.store.recording import read_segments

    if trace.kind is TraceKind.PARQUET:
        return read_flows(trace.locations[0], columns, saved_as=_unpacked_name(trace))
    ticks = read_segments(
        trace.segments, since_us=selection.since_us, until_us=selection.until_us, columns=columns, coded=coded
    )
    return (replace(tick, info=replace(tick.info, inputs=trace.locations)) for tick in ticks)


def _unpacked_name(trace: Trace) -> str | None:
    return re.sub(r"\.(gz|zst|xz|bz2)$", "", trace.names[0]) if trace.aliases else None


def _labelled(tick: Tick, trace: Trace) -> Tick:
    info = _with_users_names(tick.info, trace) if trace.aliases else tick.info
    if trace.node is None or trace.node == info.node or info.source is Source.MERGED:
        return replace(tick, info=info)
    return Tick(
        _observed_at(tick.final, trace.node),
        _observed_at(tick.open, trace.node),
        replace(info, node=trace.node),
        _observed_at(tick.lookups, trace.node),
    )


def _observed_at(table: pa.Table, node: str) -> pa.Table:
    if not table.num_rows or "node" not in table.column_names:
        return table
    return with_columns(
        table, node=pa.repeat(pa.scalar(node, pa.string()), table.num_rows).cast(table["node"].type)
    )


def _with_users_names(info: TraceInfo, trace: Trace) -> TraceInfo:
    return replace(
        info,
        inputs=tuple(_unaliased(name, trace) for name in info.inputs),
        warnings=tuple(_unaliased(warning, trace) for warning in info.warnings),
    )


def _unaliased(text: str, trace: Trace) -> str:
    # Longest first, or /dev/fd/1 would match inside /dev/fd/12.
    for alias, name in sorted(trace.aliases, key=lambda pair: -len(pair[0])):
        text = text.replace(alias, name)
    return text
