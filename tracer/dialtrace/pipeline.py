"""The one way from a source to a verdict: read, locate, name, diagnose.

Every command, the API, the TUI and the metrics get their ticks from `read` or `prepare`.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.errors import DialtraceError
from dialtrace.flows.drops import DROP_COLUMNS, located
from dialtrace.flows.schema import no_rows
from dialtrace.flows.selection import EVERYTHING, SELECTION_COLUMNS, Selection, stretched
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.inputs.reading import read_trace
from dialtrace.inputs.traces import Inputs, Trace
from dialtrace.store.coverage import with_loss_times

if TYPE_CHECKING:
    from dialtrace.cluster.options import ContextOptions
    from dialtrace.fleet.workers import Workers
    from dialtrace.rules.diagnosis import Diagnosis

Ticks = Generator[Tick, None, None]
Watch = Callable[[TraceInfo], None]


def load_context(inputs: Inputs, options: ContextOptions, warn: Callable[[str], None]) -> Cluster:
    """The cluster context for some inputs."""
    from dialtrace.cluster.load import load_cluster

    cluster = load_cluster(options, on_node=False, warn=warn)
    if not inputs.contexts:
        return cluster
    from dialtrace.logs.transcript import overlaid

    # With no flags there is nothing to lay over a bundle's, and the defaults must not hide its values.
    return reduce(overlaid, ([] if cluster == Cluster() else [cluster]) + list(inputs.contexts))


def prepare(
    ticks: Ticks, cluster: Cluster | Callable[[], Cluster], *, named_ports: frozenset[int] = frozenset()
) -> Ticks:
    """Locate and name what a tracker yields. Closing the result closes the source.

    Where the context changes as the trace runs, `cluster` is a function that gives the newest.
    """
    return _named(with_loss_times(ticks), cluster if callable(cluster) else lambda: cluster, named_ports)


def read(
    inputs: Inputs,
    cluster: Cluster,
    selection: Selection = EVERYTHING,
    *,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Ticks:
    """The named ticks of some inputs. One trace streams; several are read to their end and then joined."""
    if not inputs.traces:
        raise DialtraceError("no input was given. Name a capture, a Parquet file, a recording or a log.")
    if len(inputs.traces) == 1:
        return _read_one(inputs.traces[0], cluster, selection, snapshots=snapshots, stop=stop)
    from dialtrace.fleet.merge import read_merged  # keeps the join out of a single replay's start-up

    return read_merged(inputs.traces, cluster, selection, stop)


def diagnose_ticks(ticks: Iterable[Tick], cluster: Cluster, *sinks: Callable[[Tick], object]) -> Diagnosis:
    """Judge named ticks. Each sink is given every tick too."""
    from dialtrace.rules.diagnoser import Diagnoser

    diagnoser = Diagnoser(cluster)
    for tick in ticks:
        for sink in (diagnoser.add, *sinks):
            sink(tick)
    return diagnoser.diagnosis()


def diagnose(
    inputs: Inputs,
    cluster: Cluster,
    selection: Selection = EVERYTHING,
    *,
    scheduler: str | None = None,
    stop: threading.Event | None = None,
    watch: Watch = lambda info: None,
) -> Diagnosis:
    """What `diagnose_ticks` makes of `read`, from only the columns that rules need, here or on Dask.

    `watch` is told of progress and warnings as they come.
    """
    traces = inputs.traces
    if not traces:
        return diagnose_ticks((), cluster)
    if scheduler is not None:
        return _diagnose_on_dask(traces, cluster, selection, scheduler, watch)
    if len(traces) == 1:
        return _diagnose_one(traces[0], cluster, selection, stop, watch)
    from dialtrace.fleet.workers import threads

    with threads(traces) as workers:
        return _diagnose_joined(traces, cluster, selection, workers, stop, watch)


def _named(ticks: Ticks, current: Callable[[], Cluster], named_ports: frozenset[int] = frozenset()) -> Ticks:
    cluster, host_name = current(), os.uname().nodename
    names = Names(cluster)
    with closing(ticks):
        for tick in map(located, ticks):
            if (newest := current()) is not cluster:
                cluster, names = newest, Names(newest)
            info = replace(tick.info, named_ports=named_ports) if named_ports else tick.info
            # A live trace knows only this machine's host name, which need not be its Node's name.
            if (
                cluster.node is not None
                and info.node in (None, host_name)
                and info.source is not Source.MERGED
            ):
                info = replace(info, node=cluster.node)
            name = partial(names.apply, observed_at=info.node)
            yield Tick(name(tick.final), name(tick.open), info, name(tick.lookups))


def _read_one(
    trace: Trace,
    cluster: Cluster,
    selection: Selection,
    *,
    columns: Sequence[str] | None = None,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Ticks:
    source = read_trace(trace, selection, columns=columns, snapshots=snapshots, stop=stop)
    with closing(_named(source, lambda: cluster)) as ticks:
        for tick in ticks:
            yield replace(tick, info=stretched(tick.info, selection.since_us, selection.until_us))


def _judged_columns(selection: Selection) -> tuple[str, ...]:
    from dialtrace.cluster.names import NAMING_COLUMNS
    from dialtrace.rules.rollups import INPUT_COLUMNS

    selecting = () if selection == EVERYTHING else SELECTION_COLUMNS
    return tuple(dict.fromkeys([*INPUT_COLUMNS, *NAMING_COLUMNS, *DROP_COLUMNS, *selecting]))


def _diagnose_one(
    trace: Trace, cluster: Cluster, selection: Selection, stop: threading.Event | None, watch: Watch
) -> Diagnosis:
    with closing(
        _read_one(trace, cluster, selection, columns=_judged_columns(selection), stop=stop)
    ) as ticks:
        return diagnose_ticks(ticks, cluster, lambda tick: watch(tick.info))


def _diagnose_joined(
    traces: Sequence[Trace],
    cluster: Cluster,
    selection: Selection,
    workers: Workers,
    stop: threading.Event | None,
    watch: Watch,
) -> Diagnosis:
    """Each span's rows are rolled up by the worker that joined them."""
    from dialtrace.fleet.merge import merge
    from dialtrace.rules.diagnoser import Diagnoser
    from dialtrace.rules.rollups import roll_up

    diagnoser = Diagnoser(cluster)
    for tick in merge(traces, cluster, selection, _judged_columns(selection), roll_up, workers, stop):
        watch(tick.info)
        is_rolled_up = "rows" in tick.final.column_names
        if is_rolled_up:
            diagnoser.add_rollups(tick.final)
        diagnoser.add(replace(tick, final=no_rows()) if is_rolled_up else tick)
    return diagnoser.diagnosis()


def _diagnose_on_dask(
    traces: Sequence[Trace], cluster: Cluster, selection: Selection, address: str, watch: Watch
) -> Diagnosis:
    from dialtrace.fleet.scheduler import dask_workers, portable

    traces = [portable(trace) for trace in traces]
    with dask_workers(address) as workers:
        if len(traces) > 1:
            return _diagnose_joined(traces, cluster, selection, workers, None, watch)
        outcome: tuple[Diagnosis, TraceInfo] = workers.result(
            workers.submit(_diagnose_remotely, traces[0], cluster, selection)
        )
    watch(outcome[1])
    return outcome[0]


def _diagnose_remotely(trace: Trace, cluster: Cluster, selection: Selection) -> tuple[Diagnosis, TraceInfo]:
    latest: deque[TraceInfo] = deque(maxlen=1)
    return _diagnose_one(trace, cluster, selection, None, latest.append), latest[0]
