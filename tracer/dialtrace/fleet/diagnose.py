"""Diagnose any inputs in bounded memory, in this process or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import pyarrow as pa

from dialtrace.cluster.model import Cluster
from dialtrace.fleet import alone, selection
from dialtrace.fleet.traces import Inputs, Selection, Trace, read_alone
from dialtrace.flows.tick import TraceInfo
from dialtrace.rules.diagnoser import Diagnoser, judge
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.rules.rollups import INPUT_COLUMNS, roll_up

if TYPE_CHECKING:
    from dialtrace.fleet.workers import Workers

Watch = Callable[[TraceInfo], None]

_COLUMNS = tuple(dict.fromkeys([*INPUT_COLUMNS, *alone.COLUMNS, *selection.COLUMNS]))
_ROLLUPS_AT_ONCE = 100_000  # every span repeats the same paths, which fold into each other


def diagnose_inputs(
    inputs: Inputs,
    cluster: Cluster,
    *,
    ports: frozenset[int] | None = None,
    since_us: int | None = None,
    until_us: int | None = None,
    scheduler: str | None = None,
    watch: Watch | None = None,
) -> Diagnosis:
    """`watch` is told of progress and warnings as they come."""
    chosen, traces = Selection(ports, since_us, until_us), inputs.traces
    watch = watch or _unwatched
    if not traces:
        return Diagnoser(cluster).diagnosis()
    if scheduler is not None:
        return _on_dask(traces, cluster, chosen, scheduler, watch)
    if len(traces) == 1:
        return _of_one(traces[0], cluster, chosen, watch)[0]
    from dialtrace.fleet.workers import threads

    with threads(pipes=sum(bool(trace.aliases) for trace in traces)) as workers:
        return _of_several(traces, cluster, chosen, workers, watch)


def _unwatched(_: TraceInfo) -> None:
    pass


def _on_dask(
    traces: Sequence[Trace], cluster: Cluster, chosen: Selection, address: str, watch: Watch
) -> Diagnosis:
    from dialtrace.fleet.scheduler import dask_workers, portable

    traces = [portable(trace) for trace in traces]
    with dask_workers(address) as workers:
        if len(traces) > 1:
            return _of_several(traces, cluster, chosen, workers, watch)
        outcome: tuple[Diagnosis, TraceInfo] = workers.result(
            workers.submit(_of_one, traces[0], cluster, chosen, _unwatched)
        )
    watch(outcome[1])
    return outcome[0]


def _of_one(trace: Trace, cluster: Cluster, chosen: Selection, watch: Watch) -> tuple[Diagnosis, TraceInfo]:
    diagnoser = Diagnoser(cluster)
    with closing(read_alone(trace, cluster, chosen, columns=_COLUMNS)) as ticks:
        for tick in ticks:
            diagnoser.add(tick)
            watch(tick.info)
    return diagnoser.diagnosis(), tick.info


def _of_several(
    traces: Sequence[Trace], cluster: Cluster, chosen: Selection, workers: Workers, watch: Watch
) -> Diagnosis:
    from dialtrace.fleet.merge import merge

    rolled_up: list[pa.Table] = []
    for rollups, info in merge(traces, cluster, chosen, _COLUMNS, roll_up, workers):
        watch(info)
        if rollups is not None:
            rolled_up.append(rollups)
        if sum(table.num_rows for table in rolled_up[1:]) > _ROLLUPS_AT_ONCE:
            rolled_up = [roll_up(pa.concat_tables(rolled_up))]
    return judge(pa.concat_tables(rolled_up), info, cluster)
