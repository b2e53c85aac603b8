"""Several traces as one: read each once, set the clocks, then join a span at a time."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import pyarrow as pa

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.fleet import join, partitions
from dialtrace.fleet.clocks import estimate_clocks
from dialtrace.fleet.hosts import hosts_of, survey_fleet
from dialtrace.fleet.pairs import MAX_SKEW_US
from dialtrace.fleet.partitions import Plan, Span
from dialtrace.fleet.selection import narrow
from dialtrace.fleet.shelf import Piece, assembled, shelf_schema
from dialtrace.fleet.survey import KEYS, Shelved, Shelving, Survey, sampled_keys, shelve
from dialtrace.fleet.traces import Kind, Selection, Trace, stopped_early
from dialtrace.fleet.vantage import Fleet
from dialtrace.fleet.workers import Pending, Workers, threads
from dialtrace.flows.schema import SCHEMA, no_rows
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.store.coverage import combine

PARTITION_ROWS = 300_000  # joined in about 300 MB
_MOST_SHELVES = 32  # each is an open file, and one more step for every span
_SAMPLE_ROWS = 20_000  # for the clocks, among all the traces
_LEAST_SAMPLE_ROWS = 200  # of each: finds a peer that has a fiftieth of its connects
_READING_SHARE = 0.5  # of the progress shown
_POLL_S = 0.02

Finish = Callable[[pa.Table], pa.Table]


def read_merged(
    traces: Sequence[Trace], cluster: Cluster, selection: Selection, stop: threading.Event | None
) -> Generator[Tick, None, None]:
    with threads(pipes=sum(bool(trace.aliases) for trace in traces)) as workers:
        spans = merge(traces, cluster, selection, SCHEMA.names, partitions.in_time_order, workers, stop)
        for rows, info in spans:
            yield Tick(no_rows() if rows is None else rows, no_rows(), info)


def merge(
    traces: Sequence[Trace],
    cluster: Cluster,
    selection: Selection,
    columns: Sequence[str],
    finish: Finish,
    workers: Workers,
    stop: threading.Event | None = None,
) -> Iterator[tuple[pa.Table | None, TraceInfo]]:
    """Yield `finish` of each span's joined and named rows, oldest first, and None while only reading.

    `stop` ends the step that it interrupts: what has been read is still joined.
    """
    schema = shelf_schema([*columns, *join.COLUMNS])
    # In a fixed order, so that the order of the arguments changes nothing.
    traces = sorted(
        (replace(trace, node=trace.node or _default_node(trace, cluster)) for trace in traces),
        key=lambda trace: (trace.node or "", trace.names),
    )
    shelves = _start_shelving(traces, selection, schema, workers)
    yield from _wait_for(shelves, workers, stop)
    stopped_reading = stop is not None and stop.is_set()

    surveys = _surveys(shelves, workers)
    fleet = _fleet(shelves, surveys, cluster, workers)
    info = narrow(_merged_info(fleet, surveys), selection)
    older = assembled([t for tables in _on_each(shelves, workers, _older_rows) for t in tables], schema)
    plan = workers.submit(Plan, fleet, cluster, selection, schema, older)
    reach = partitions.reach_of(fleet)
    spans = partitions.cut_spans(surveys, reach, PARTITION_ROWS)

    def start(span: Span) -> Pending:
        near = [workers.submit(partitions.rows_near, shelf, span, reach) for shelf in shelves]
        return workers.submit(_finished, finish, partitions.join_span, plan, span, *near)

    claimed = []
    waiting, running = deque(spans), deque[Pending]()
    for done in range(1, len(spans) + 1):
        while waiting and len(running) <= workers.slots:
            running.append(start(waiting.popleft()))
        rows, taken = workers.result(running.popleft())
        claimed.append(taken)
        if stop is not None and stop.is_set() and not stopped_reading and running:
            yield rows, stopped_early(info)
            return
        yield rows, replace(info, progress=_READING_SHARE + (1 - _READING_SHARE) * done / (len(spans) + 1))
    last = workers.submit(_finished, finish, partitions.join_unclaimed, plan, pa.concat_arrays(claimed))
    yield workers.result(last)[0], info


def _default_node(trace: Trace, cluster: Cluster) -> str | None:
    """--node names the unlabelled captures. A Parquet file knows its own."""
    return cluster.node if trace.kind is Kind.CAPTURE else None


def _start_shelving(
    traces: Sequence[Trace], selection: Selection, schema: pa.Schema, workers: Workers
) -> list[Pending]:
    # The window is on the common clock, and a connect may change port on its way: both apply after the join.
    since_us, until_us = selection.since_us, selection.until_us
    how = Shelving(
        Selection(
            since_us=None if since_us is None else since_us - MAX_SKEW_US,
            until_us=None if until_us is None else until_us + MAX_SKEW_US,
        ),
        tuple(name for name in schema.names if name != "vantage"),
        # Each trace gives a span whole blocks, so blocks must be small beside its share.
        block_rows=min(max(PARTITION_ROWS // (4 * len(traces)), 128), 16_384),
        sample_rows=max(_SAMPLE_ROWS // len(traces), _LEAST_SAMPLE_ROWS),
    )
    numbered = list(enumerate(traces))
    count = min(len(traces), _MOST_SHELVES)
    return [workers.submit(shelve, numbered[first::count], how, workers.stop) for first in range(count)]


def _wait_for(
    shelves: Sequence[Pending], workers: Workers, stop: threading.Event | None
) -> Iterator[tuple[None, TraceInfo]]:
    reported, waiting = 0, list(shelves)
    while waiting:
        if stop is not None and stop.is_set() and workers.stop is not None:
            workers.stop.set()
        for shelf in [shelf for shelf in waiting if shelf.done()]:
            workers.check(shelf)
            waiting.remove(shelf)
        if waiting and (done := len(shelves) - len(waiting)) > reported:
            reported = done
            yield None, TraceInfo(Source.MERGED, progress=_READING_SHARE * done / len(shelves))
        if waiting:
            time.sleep(_POLL_S)


def _on_each(shelves: Sequence[Pending], workers: Workers, step: Callable[..., Any], *more: Any) -> list[Any]:
    return [workers.result(each) for each in [workers.submit(step, shelf, *more) for shelf in shelves]]


def _surveys(shelves: Sequence[Pending], workers: Workers) -> list[Survey]:
    found = {n: s for each in _on_each(shelves, workers, attrgetter("surveys")) for n, s in each.items()}
    surveys = [found[number] for number in range(len(found))]
    if all(survey.error for survey in surveys):
        raise DialtraceError(surveys[0].error)
    return surveys


def _fleet(
    shelves: Sequence[Pending], surveys: Sequence[Survey], cluster: Cluster, workers: Workers
) -> Fleet:
    sample = pa.concat_tables(survey.sample for survey in surveys if not survey.error)
    found = _on_each(shelves, workers, sampled_keys, sample)
    keys = assembled([piece for pieces in found for piece in pieces], KEYS)
    clocks = estimate_clocks(keys, hosts_of([s.info for s in surveys]), [s.rows for s in surveys])
    return survey_fleet(surveys, clocks, keys, cluster)


def _older_rows(shelved: Shelved) -> list[Piece]:
    return shelved.shelf.older()


def _finished(
    finish: Finish, step: Callable[..., tuple[pa.Table, pa.Array]], *arguments: Any
) -> tuple[pa.Table, pa.Array]:
    rows, claimed = step(*arguments)
    return finish(rows), claimed


def _merged_info(fleet: Fleet, surveys: Sequence[Survey]) -> TraceInfo:
    """What some node covered. What a given node covered is in `parts`."""
    infos = [vantage.info for vantage in fleet.vantages]
    read = [info for info, survey in zip(infos, surveys, strict=True) if not survey.error]
    ports = [info.ports for info in read if info.ports is not None]
    whole = combine(infos)
    return replace(
        whole,
        warnings=whole.warnings + fleet.warnings,
        source=Source.MERGED,
        node=None,
        ports=frozenset().union(*ports) if len(ports) == len(read) else None,
        capabilities=frozenset().union(*(info.capabilities for info in read)),
        addresses=(),
        lossy=(),
        exited_pids=frozenset(),
        parts=tuple(part for info in read for part in info.parts or (info,)),
    )
