"""A trace is what one observer wrote: a node's captures, a Parquet file or a recording."""

from __future__ import annotations

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import named
from dialtrace.errors import DialtraceError
from dialtrace.flows.schema import with_columns
from dialtrace.flows.tick import Source, Tick, TraceInfo

if TYPE_CHECKING:
    from dialtrace.store.segment import Segment


STOPPED = "readings stopped early"


class Kind(Enum):
    CAPTURE = auto()
    PARQUET = auto()
    RECORDING = auto()


@dataclass(frozen=True)
class Trace:
    kind: Kind
    node: str | None
    locations: tuple[str, ...] = ()
    segments: tuple[Segment, ...] = ()
    # A pipe or an unpacked file is read through a descriptor of this process, under the user's name for it.
    aliases: tuple[tuple[str, str], ...] = ()
    descriptors: tuple[IO[bytes], ...] = ()  # open for as long as the trace is held
    # Set where it was only found in a directory, so that damage to it need not stop the others.
    optional: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        aliases = dict(self.aliases)
        return tuple(aliases.get(location, location) for location in self.locations)


@dataclass(frozen=True)
class Inputs:
    traces: tuple[Trace, ...] = ()
    files: tuple[Path, ...] = ()  # the local ones, never to be overwritten
    captures: Mapping[str | None, tuple[str, ...]] = field(default_factory=dict)  # those that can be reread


@dataclass(frozen=True)
class Selection:
    """Which connections to keep: those to one of `ports` that were alive between the two times."""

    ports: frozenset[int] | None = None
    since_us: int | None = None
    until_us: int | None = None


EVERYTHING = Selection()


def read_alone(
    trace: Trace,
    cluster: Cluster,
    selection: Selection,
    *,
    columns: Sequence[str] | None = None,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """The named ticks of a trace that has no other to be joined with."""
    ticks = read_trace(trace, selection, columns=columns, snapshots=snapshots, stop=stop)
    if trace.kind is not Kind.CAPTURE:
        from dialtrace.fleet.alone import located

        ticks = located(ticks)
    return named(ticks, cluster)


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
    try:
        with closing(_source(trace, selection, columns, coded, snapshots, stop)) as ticks:
            for tick in ticks:
                if selection != EVERYTHING:
                    from dialtrace.fleet.selection import select

                    tick = select(tick, selection)
                tick = _labelled(tick, trace)
                # A capture's tracker watches `stop` itself, and then hands over its open rows.
                stopped = trace.kind is not Kind.CAPTURE and stop is not None and stop.is_set()
                if stopped and (tick.info.progress or 1) < 1:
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
    if trace.kind is Kind.CAPTURE:
        from dialtrace.capture.replay import replay_captures

        return replay_captures(trace.locations, ports=selection.ports, snapshots=snapshots, stop=stop)
    from dialtrace.store.parquet import read_flows
    from dialtrace.store.recording import read_segments

    if trace.kind is Kind.PARQUET:
        return read_flows(trace.locations[0], columns)
    ticks = read_segments(
        trace.segments, since_us=selection.since_us, until_us=selection.until_us, columns=columns, coded=coded
    )
    return (replace(tick, info=replace(tick.info, inputs=trace.locations)) for tick in ticks)


def _labelled(tick: Tick, trace: Trace) -> Tick:
    info = _with_users_names(tick.info, trace) if trace.aliases else tick.info
    if trace.node is None or trace.node == info.node or info.source is Source.MERGED:
        return replace(tick, info=info)
    return Tick(
        _observed_at(tick.final, trace.node),
        _observed_at(tick.open, trace.node),
        replace(info, node=trace.node),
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
