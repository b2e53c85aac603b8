"""The one pass over each trace: spill its rows, and note what it shows about its own host."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.fleet.pairs import KEY_COLUMNS
from dialtrace.fleet.spill import Piece, SpillFile, began_unseen, coded, flow_fields, spill_schema
from dialtrace.flows.arrays import after_nat, decoded, flat, none_of, plain, positions, target
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.masks import all_of, one_of
from dialtrace.flows.rewind import UNDATED
from dialtrace.flows.schema import Handshake, no_rows
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.inputs.reading import read_trace
from dialtrace.inputs.traces import Trace
from dialtrace.store.buffer import RowBuffer

UNREADABLE = "unreadable files"
KEYS = spill_schema(flow_fields(KEY_COLUMNS))

_SAMPLED = ("isn", "tls_random")
_RUN_ROWS = 200_000  # sorted at once, in about 100 MB
_RUN_TICKS = 1000  # a slow pipe gives a few rows at a time
# Past this many, a trace's further addresses and paths are not noted, and so prove nothing.
_MOST_FACTS = 100_000


@dataclass
class Survey:
    info: TraceInfo
    error: str | None = None  # why it was skipped
    rows: int = 0
    marks: list[tuple[int, int]] = field(default_factory=list)  # a start time, and the rows from there
    sample: pa.Table | None = None  # of `_SAMPLED`, to look for in the other traces
    own_addresses: set[str] = field(default_factory=set)  # that dialled from here or answered here
    one_way_servers: set[str] = field(default_factory=set)
    paths: set[tuple[str, str, int]] = field(default_factory=set)  # client, server and port; captures only
    # Clients whose SYNs it shows both coming and going, each with the address that they left under.
    forwarded: set[tuple[str, str]] = field(default_factory=set)
    logged_rows: list[pa.Table] = field(default_factory=list)
    logged_lookups: list[pa.Table] = field(default_factory=list)


@dataclass(frozen=True)
class SpillOptions:
    selection: Selection
    columns: tuple[str, ...]
    block_rows: int
    sample_rows: int  # of each trace


@dataclass(frozen=True)
class Spilled:
    connects: SpillFile
    lookups: SpillFile
    surveys: dict[int, Survey]

    def __sizeof__(self) -> int:
        return self.connects.__sizeof__() + self.lookups.__sizeof__()


def spill_traces(
    traces: Sequence[tuple[int, Trace]], how: SpillOptions, stop: threading.Event | None = None
) -> Spilled:
    spilled = Spilled(SpillFile(how.block_rows), SpillFile(how.block_rows), {})
    for observer, trace in traces:
        try:
            spilled.surveys[observer] = _survey(spilled, observer, trace, how, stop)
        except _UnreadableError as error:
            if not trace.optional:
                raise DialtraceError(str(error)) from error
            spilled.connects.discard(observer)
            spilled.lookups.discard(observer)
            info = TraceInfo(
                Source.LIVE, trace.node, lost={UNREADABLE: 1}, warnings=(f"skipped a file: {error}",)
            )
            spilled.surveys[observer] = Survey(info, str(error))
    return spilled


class _UnreadableError(Exception):
    """The input's fault, where another DialtraceError is the temporary file's."""


def _survey(
    spilled: Spilled, observer: int, trace: Trace, how: SpillOptions, stop: threading.Event | None
) -> Survey:
    survey = Survey(TraceInfo(Source.CAPTURE, trace.node))
    waiting: list[pa.Table] = []
    lookups = RowBuffer(no_lookups())
    samples = [no_rows().select(_SAMPLED)]

    def put_away() -> None:
        rows = coded(pa.concat_tables(waiting))
        waiting.clear()
        _note(survey, rows)
        survey.marks += spilled.connects.put(observer, rows, began_unseen(rows))
        samples.append(_sample(rows, how.sample_rows))

    def put_lookups_away() -> None:
        rows = coded(lookups.take())
        survey.marks += spilled.lookups.put(observer, rows, flat(rows, "start_time").is_null())

    with closing(read_trace(trace, how.selection, columns=how.columns, coded=True, stop=stop)) as ticks:
        while True:
            try:
                tick = next(ticks, None)
            except DialtraceError as error:
                raise _UnreadableError(error) from error
            if tick is None:
                break
            # --until is widened here, so that is counted after the join.
            lost = {why: count for why, count in tick.info.lost.items() if why != UNDATED}
            survey.info = replace(tick.info, lost=lost)
            if (rows := _traced(tick.final.select(how.columns), survey.logged_rows)).num_rows:
                survey.rows += rows.num_rows
                waiting.append(rows)
            lookups.add(_traced(tick.lookups, survey.logged_lookups))
            if lookups.rows >= _RUN_ROWS:
                put_lookups_away()
            if len(waiting) >= _RUN_TICKS or sum(table.num_rows for table in waiting) >= _RUN_ROWS:
                put_away()
    if waiting:
        put_away()
    if lookups.rows:
        put_lookups_away()
    sample = pa.concat_tables(samples)
    survey.sample = sample.take(_evenly(pa.arange(0, sample.num_rows), 2 * how.sample_rows))
    return survey


def _traced(rows: pa.Table, logged: list[pa.Table]) -> pa.Table:
    """Sets aside the rows that came from text: a log line has nothing to be joined by."""
    if rows["origin"].null_count == rows.num_rows:
        return rows
    logged.append(decoded(rows.filter(rows["origin"].is_valid())))
    return rows.filter(rows["origin"].is_null())


def _note(survey: Survey, rows: pa.Table) -> None:
    if survey.info.source is Source.MERGED:
        return  # its rows are from many hosts
    direction, servers = flat(rows, "direction"), target(rows)
    answered = one_of(flat(rows, "handshake"), Handshake.CONNECTED, Handshake.REFUSED)
    _collect(survey.own_addresses, flat(rows, "client_ip"), one_of(direction, "outbound", "local"))
    _collect(survey.own_addresses, servers, all_of(answered, one_of(direction, "inbound", "local")))
    if survey.info.source is not Source.CAPTURE:
        return
    clients = flat(rows, "client_ip")
    _collect_rows(survey.forwarded, [clients, after_nat(rows, "client_ip")], one_of(direction, "forwarded"))
    _collect(survey.one_way_servers, servers, flat(rows, "one_way"))
    # An old connection shows that data is captured, but a filter may still have left out SYNs.
    began_here = none_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN))
    _collect_rows(survey.paths, [clients, servers, after_nat(rows, "server_port")], began_here)


def _collect_rows(known: set[Any], columns: list[pa.Array], mask: pa.Array) -> None:
    names = [str(number) for number in range(len(columns))]
    distinct = pa.table(columns, names).filter(mask).group_by(names, use_threads=False).aggregate([])
    distinct = decoded(distinct.slice(0, _MOST_FACTS - len(known)))
    known.update(zip(*(column.to_pylist() for column in distinct.columns), strict=True))


def _collect(known: set[str], addresses: pa.Array, mask: pa.Array) -> None:
    known.update(plain(pc.unique(addresses.filter(mask)))[: _MOST_FACTS - len(known)].to_pylist())


def _evenly(numbers: pa.Array, size: int) -> pa.Array:
    return numbers[:: max(1, len(numbers) // size)]


def _sample(rows: pa.Table, size: int) -> pa.Table:
    """Some of all, and as many again of the failures, which may be all that two traces share."""
    failures = positions(none_of(one_of(flat(rows, "handshake"), Handshake.CONNECTED, Handshake.UNSEEN)))
    numbers = [_evenly(among, size) for among in (pa.arange(0, rows.num_rows), failures)]
    return rows.select(_SAMPLED).take(pa.concat_arrays(numbers))


def sampled_keys(spilled: Spilled, sample: pa.Table) -> list[Piece]:
    """The keys of every row on a spill file that has one of the sampled ISNs or client randoms."""
    wanted = {name: pc.unique(sample[name]).drop_null() for name in _SAMPLED}
    return list(spilled.connects.having(wanted, KEY_COLUMNS))
