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
from dialtrace.cluster.names import Names
from dialtrace.errors import DialtraceError
from dialtrace.fleet import partitions
from dialtrace.fleet.clocks import estimate_clocks
from dialtrace.fleet.hosts import hosts_of, survey_fleet
from dialtrace.fleet.join import JOIN_COLUMNS
from dialtrace.fleet.observers import Fleet
from dialtrace.fleet.pairs import MAX_SKEW_US
from dialtrace.fleet.partitions import JoinedSpan, JoinPlan, TimeSpan
from dialtrace.fleet.spill import Piece, assembled, flow_fields, spill_schema
from dialtrace.fleet.survey import KEYS, Spilled, SpillOptions, Survey, sampled_keys, spill_traces
from dialtrace.fleet.workers import Pending, Workers, threads
from dialtrace.flows.rewind import with_undated
from dialtrace.flows.schema import SCHEMA, no_rows
from dialtrace.flows.selection import Selection, narrow, select_lookups, select_rows, stretched
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.inputs.reading import stopped_early
from dialtrace.inputs.traces import Trace, TraceKind
from dialtrace.store.coverage import combine

PARTITION_ROWS = 300_000  # joined in about 300 MB
_MOST_SPILL_FILES = 32  # each is an open file, and one more step for every span
_SAMPLE_ROWS = 20_000  # for the clocks, among all the traces
_LEAST_SAMPLE_ROWS = 200  # of each: finds a peer that has a fiftieth of its connects
_READING_SHARE = 0.5  # of the progress shown
_POLL_S = 0.02
_LEAST_LAG_US = 120_000_000  # recordings copied one after another end this far apart

Finish = Callable[[pa.Table], pa.Table]


def read_merged(
    traces: Sequence[Trace], cluster: Cluster, selection: Selection, stop: threading.Event | None
) -> Generator[Tick, None, None]:
    with threads(traces) as workers:
        yield from merge(traces, cluster, selection, SCHEMA.names, partitions.in_time_order, workers, stop)


def merge(
    traces: Sequence[Trace],
    cluster: Cluster,
    selection: Selection,
    columns: Sequence[str],
    finish: Finish,
    workers: Workers,
    stop: threading.Event | None = None,
) -> Iterator[Tick]:
    """Yield a tick for each span, oldest first, whose `final` is `finish` of its joined and named rows.

    `stop` ends the step that it interrupts: what has been read is still joined.
    """
    schema = spill_schema(flow_fields([*columns, *JOIN_COLUMNS]))
    # In a fixed order, so that the order of the arguments changes nothing.
    traces = sorted(
        (replace(trace, node=trace.node or _default_node(trace, cluster)) for trace in traces),
        key=lambda trace: (trace.node or "", trace.names),
    )
    spills = _start_spilling(traces, selection, schema, workers)
    yield from _wait_for(spills, workers, stop)
    stopped_reading = stop is not None and stop.is_set()

    surveys = _surveys(spills, workers)
    fleet = _fleet(spills, surveys, cluster, workers)
    info = _merged_info(traces, fleet, surveys, selection)
    clock_us = max((each.info.clock_us for each in fleet.observers if each.info.clock_us), default=None)
    older = assembled([t for tables in _on_each(spills, workers, _older_rows) for t in tables], schema)
    plan = workers.submit(JoinPlan, fleet, cluster, selection, schema, older, clock_us)
    margins = partitions.margins_of(fleet)
    spans = partitions.cut_spans(surveys, margins, PARTITION_ROWS)

    def start(span: TimeSpan) -> Pending:
        near = [workers.submit(partitions.rows_near, spill, span, margins) for spill in spills]
        return workers.submit(_finished, finish, partitions.join_span, plan, span, *near)

    claimed, undated = [], 0
    waiting, running = deque(spans), deque[Pending]()
    for done in range(1, len(spans) + 1):
        if done % 2:  # each thread's heap keeps all that it has needed; giving it back costs page faults
            pa.default_memory_pool().release_unused()
        while waiting and len(running) <= workers.slots:
            running.append(start(waiting.popleft()))
        joined = workers.result(running.popleft())
        claimed.append(joined.claimed)
        undated += joined.undated
        if stop is not None and stop.is_set() and not stopped_reading and running:
            yield Tick(joined.connects, no_rows(), stopped_early(info), joined.lookups)
            return
        progress = _READING_SHARE + (1 - _READING_SHARE) * done / (len(spans) + 1)
        yield Tick(joined.connects, no_rows(), replace(info, progress=progress), joined.lookups)
    yield from _logged(surveys, cluster, selection, replace(info, progress=progress))
    last = workers.submit(_finished, finish, partitions.join_unclaimed, plan, pa.concat_arrays(claimed))
    joined = workers.result(last)
    yield Tick(joined.connects, no_rows(), with_undated(info, undated + joined.undated))


def _logged(
    surveys: Sequence[Survey], cluster: Cluster, selection: Selection, info: TraceInfo
) -> Iterator[Tick]:
    """What came from text, as it was: `finish` is not for these rows."""
    names = Names(cluster)
    for survey in surveys:
        for rows in survey.logged_rows:
            yield Tick(names.apply(select_rows(rows, selection, None)), no_rows(), info)
        for lookups in survey.logged_lookups:
            yield Tick(no_rows(), no_rows(), info, names.apply(select_lookups(lookups, selection)))


def _default_node(trace: Trace, cluster: Cluster) -> str | None:
    """--node names the unlabelled captures. A Parquet file knows its own."""
    return cluster.node if trace.kind is TraceKind.CAPTURE else None


def _start_spilling(
    traces: Sequence[Trace], selection: Selection, schema: pa.Schema, workers: Workers
) -> list[Pending]:
    # The window is on the common clock, and a connect may change port on its way: both apply after the join.
    since_us, until_us = selection.since_us, selection.until_us
    how = SpillOptions(
        Selection(
            since_us=None if since_us is None else since_us - MAX_SKEW_US,
            until_us=None if until_us is None else until_us + MAX_SKEW_US,
        ),
        tuple(name for name in schema.names if name != "observer"),
        # Each trace gives a span whole blocks, so blocks must be small beside its share.
        block_rows=min(max(PARTITION_ROWS // (4 * len(traces)), 128), 16_384),
        sample_rows=max(_SAMPLE_ROWS // len(traces), _LEAST_SAMPLE_ROWS),
    )
    numbered = list(enumerate(traces))
    count = min(len(traces), _MOST_SPILL_FILES)
    return [workers.submit(spill_traces, numbered[first::count], how, workers.stop) for first in range(count)]


def _wait_for(spills: Sequence[Pending], workers: Workers, stop: threading.Event | None) -> Iterator[Tick]:
    reported, waiting = 0, list(spills)
    while waiting:
        if stop is not None and stop.is_set() and workers.stop is not None:
            workers.stop.set()
        for spill in [spill for spill in waiting if spill.done()]:
            workers.check(spill)
            waiting.remove(spill)
        if waiting and (done := len(spills) - len(waiting)) > reported:
            reported = done
            yield Tick(
                no_rows(), no_rows(), TraceInfo(Source.MERGED, progress=_READING_SHARE * done / len(spills))
            )
        if waiting:
            time.sleep(_POLL_S)


def _on_each(spills: Sequence[Pending], workers: Workers, step: Callable[..., Any], *more: Any) -> list[Any]:
    return [workers.result(each) for each in [workers.submit(step, spill, *more) for spill in spills]]


def _surveys(spills: Sequence[Pending], workers: Workers) -> list[Survey]:
    found = {n: s for each in _on_each(spills, workers, attrgetter("surveys")) for n, s in each.items()}
    surveys = [found[number] for number in range(len(found))]
    if all(survey.error for survey in surveys):
        raise DialtraceError(surveys[0].error)
    return surveys


def _fleet(spills: Sequence[Pending], surveys: Sequence[Survey], cluster: Cluster, workers: Workers) -> Fleet:
    sample = pa.concat_tables(survey.sample for survey in surveys if not survey.error)
    found = _on_each(spills, workers, sampled_keys, sample)
    keys = assembled([piece for pieces in found for piece in pieces], KEYS)
    clocks = estimate_clocks(keys, hosts_of([s.info for s in surveys]), [s.rows for s in surveys])
    return survey_fleet(surveys, clocks, keys, cluster)


def _older_rows(spilled: Spilled) -> list[Piece]:
    return spilled.connects.older()


def _finished(finish: Finish, step: Callable[..., JoinedSpan], *arguments: Any) -> JoinedSpan:
    joined = step(*arguments)
    return joined._replace(connects=finish(joined.connects))


def _merged_info(
    traces: Sequence[Trace], fleet: Fleet, surveys: Sequence[Survey], selection: Selection
) -> TraceInfo:
    """What some node covered. What a given node covered is in `parts`."""
    infos = [narrow(observer.info, selection) for observer in fleet.observers]
    end_us = max((info.clock_us or 0 for info in infos if info.source is not Source.TEXT), default=0)
    infos = [_until_the_end(trace, info, end_us) for trace, info in zip(traces, infos, strict=True)]
    read = [info for info, survey in zip(infos, surveys, strict=True) if not survey.error]
    traced = [info for info in read if info.source is not Source.TEXT]
    ports = [info.ports for info in traced if info.ports is not None]
    # Text covers no time, so beside a trace its dates neither lengthen it nor leave a gap.
    whole = combine(
        replace(info, start_us=None, clock_us=None) if traced and info.source is Source.TEXT else info
        for info in infos
    )
    merged = replace(
        whole,
        warnings=whole.warnings + fleet.warnings,
        source=Source.MERGED if traced else Source.TEXT,
        node=None,
        gaps=whole.gaps if traced else (),
        ports=frozenset().union(*ports) if traced and len(ports) == len(traced) else None,
        capabilities=frozenset().union(*(info.capabilities for info in read)),
        addresses=(),
        exited_pids=frozenset(),
        parts=tuple(part for info in read for part in info.parts or (info,)),
    )
    return stretched(merged, selection.since_us, selection.until_us)


def _until_the_end(trace: Trace, info: TraceInfo, end_us: int) -> TraceInfo:
    """A recorder is meant to run for good, so one that ends well before the others was down."""
    if not trace.segments or info.clock_us is None:
        return info
    last = max(trace.segments, key=attrgetter("end_us"))
    if end_us - info.clock_us <= max(_LEAST_LAG_US, 2 * (last.end_us - last.start_us)):
        return info
    return replace(info, clock_us=end_us, gaps=(*info.gaps, (info.clock_us, end_us)))
