"""Totals for each path: the connects from one address to one address and port."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.logged import SUCCESSES
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.outcome import (
    OPENING_COLUMNS,
    OUTCOME_COLUMNS,
    UNANSWERED_AFTER_US,
    Outcome,
    answer_was_not_tls,
    outcomes_of,
    request_was_dropped,
)
from dialtrace.flows.schema import FAILED, EndReason, Handshake, no_rows, with_columns
from dialtrace.flows.tick import Tick, TraceInfo

# A scan or a spoofed flood makes a path for every packet. Past this many, the quietest are summed as one.
MAX_PATHS = 100_000
OTHER = "other"  # both addresses of that sum; its port is 0
UNKNOWN = "unknown"  # in place of an address that a log line does not give
# Times are a histogram with this many steps for each doubling, so a percentile is at most 4.4% high.
_STEPS_PER_OCTAVE = 16.0
_MAX_LATENCY_CELLS = 1_000_000  # past this, the steps widen
_FOLD_ROWS = 65_536  # grouping has a fixed cost, so small ticks wait for company
_FOLD_TICKS = 64

# A row's `result` is its `handshake`, or this for one that has failed though its client has not given up.
UNANSWERED = "unanswered"
FAILURES: tuple[str, ...] = (*(outcome.value for outcome in FAILED), UNANSWERED)
RESULTS = (*FAILURES, *(outcome.value for outcome in Handshake if outcome not in FAILED))

KEYS = ("client_ip", "server_ip", "server_port")
LABELS = (
    "client_role",
    "server_role",
    "client_node",
    "server_node",
    "comm",
    "namespace",
    "pod",
    "subject",
    "callee",
)
_JUDGED_FROM = (
    *OUTCOME_COLUMNS,
    *OPENING_COLUMNS,
    *("stall_side", "tls_alert", "proxy_status", "symptom", "client_bytes", "server_bytes", "unanswered_us"),
)
_MEASURED = ("connect_us", "rtt_us", "retransmits", "client_segments", "server_segments")
INPUT_COLUMNS = tuple(dict.fromkeys((*KEYS, *LABELS, "server_name", "backend_ip", *_MEASURED, *_JUDGED_FROM)))

_MERGES = {
    **dict.fromkeys(("attempts", *RESULTS, "broke", "served", "segments", "resent"), "sum"),
    "most_bytes": "max",
    "first_seen": "min",
    "last_seen": "max",
    # A label describes a path only if its least and greatest values agree.
    **{f"{label}_{end}": end for label in LABELS for end in ("min", "max")},
}


def with_results(rows: pa.Table) -> pa.Table:
    """Adds `result`, and `broke`: it connected, and then stalled, was turned away or was never answered."""
    if "result" in rows.column_names:
        return rows
    outcome, result = outcomes_of(rows), rows["handshake"].fill_null(Handshake.UNSEEN.value)
    for code, usual, called in (
        (Outcome.UNANSWERED, (Handshake.TIMEOUT,), UNANSWERED),
        (Outcome.UNDECIDED, (Handshake.PENDING, Handshake.UNSEEN), Handshake.PENDING.value),
    ):
        differs = all_of(pc.equal(outcome, int(code)), pc.invert(one_of(result, *usual)))
        if pc.any(differs).as_py():
            result = pc.if_else(differs, called, result)
    never_answered = all_of(
        pc.equal(outcome, int(Outcome.CONNECTED)),
        pc.greater(rows["client_bytes"], 0),
        pc.equal(rows["server_bytes"], 0),
        pc.invert(rows["one_way"].fill_null(False)),
        any_of(
            pc.greater(rows["unanswered_us"], UNANSWERED_AFTER_US),
            one_of(rows["end_reason"], EndReason.SERVER_FIN, EndReason.SERVER_RESET),
        ),
    )
    logged = all_of(pc.is_valid(rows["symptom"]), pc.invert(one_of(rows["symptom"], *SUCCESSES)))
    signs = [logged, pc.is_valid(rows["stall_side"]), pc.is_valid(rows["tls_alert"])]
    broke = all_of(
        pc.less_equal(outcome, int(Outcome.OLDER)),
        any_of(
            *signs,
            never_answered,
            answer_was_not_tls(rows),
            request_was_dropped(rows),
            pc.greater_equal(rows["proxy_status"], 400),
        ),
    )
    return rows.append_column("result", result).append_column("broke", broke)


def is_failure(rows: pa.Table) -> Any:
    """For rows that have a `result`."""
    return pc.is_in(rows["result"], pa.array(FAILURES, pa.string()))


def with_keys(rows: pa.Table) -> pa.Table:
    """KEYS without nulls. Text may give no client, and only a name for the server."""
    if not any(rows[key].null_count for key in KEYS):
        return rows
    return with_columns(
        rows,
        client_ip=rows["client_ip"].fill_null(UNKNOWN),
        server_ip=pc.coalesce(rows["server_ip"], rows["server_name"], UNKNOWN),
        server_port=rows["server_port"].fill_null(0),
    )


def path_key(client_ip: str | None, server_ip: str | None, server_port: int | None) -> str:
    return f"{client_ip or UNKNOWN} {server_ip or UNKNOWN} {server_port or 0}"


def path_keys(table: pa.Table) -> Any:
    """`path_key` for every row."""
    table = with_keys(table)
    port = pc.cast(table["server_port"], pa.string())
    return pc.binary_join_element_wise(table["client_ip"], table["server_ip"], port, " ")


def regroup(table: pa.Table, keys: list[str], merges: dict[str, str]) -> pa.Table:
    """Group rows, in order of first appearance, and keep the columns' names."""
    grouped = table.group_by(keys, use_threads=False).aggregate(list(merges.items()))
    columns = {key: grouped[key] for key in keys}
    return pa.table(columns | {name: grouped[f"{name}_{how}"] for name, how in merges.items()})


class Summary:
    """Exact counts and close percentiles for a trace of any length, in bounded memory."""

    def __init__(self) -> None:
        self.info: TraceInfo | None = None
        self._open = no_rows()
        self._waiting: list[pa.Table] = []
        self._waiting_rows = 0
        self._totals = _totals(_prepared(no_rows()))
        self._histograms = (_Histogram.empty("connect_us"), _Histogram.empty("rtt_us"))

    def add(self, tick: Tick) -> None:
        self.info = tick.info
        self._open = tick.open
        if tick.final.num_rows:
            self._waiting.append(_inputs(tick.final))
            self._waiting_rows += tick.final.num_rows
        enough = max(_FOLD_ROWS, self._totals.num_rows + sum(one.cells.num_rows for one in self._histograms))
        if self._waiting_rows >= enough or len(self._waiting) >= _FOLD_TICKS:
            self._fold()

    def paths(self) -> pa.Table:
        """One row for each path, failures first.

        Columns: `path` (its key), KEYS, LABELS (null where the connects disagree); the counts `attempts`,
        RESULTS, `failed`, `decided` (whose outcome is known), `broke` and `served` (by some payload);
        `segments` and how many were `resent`; `most_bytes` that one side of one connection sent; the
        connects' `p50_us`, `p90_us` and `p99_us`; the median `rtt_us`; `first_seen` and `last_seen`.
        """
        self._fold()
        totals, (connects, round_trips) = (
            self._with(self._open) if self._open.num_rows else (self._totals, self._histograms)
        )
        keys = path_keys(totals)
        columns = {"path": keys, **{key: totals[key] for key in KEYS}, **_agreed_labels(totals)}
        columns |= {name: totals[name] for name in _MERGES if not name.endswith(("_min", "_max"))}
        columns["failed"] = _failed(totals)
        columns["decided"] = pc.subtract(totals["attempts"], pc.add(totals["unseen"], totals["pending"]))
        columns |= connects.percentiles(keys, p50_us=50, p90_us=90, p99_us=99)
        columns |= round_trips.percentiles(keys, rtt_us=50)
        most = [(name, "descending") for name in ("failed", "broke", "pending", "attempts")]
        return pa.table(columns).sort_by([*most, ("path", "ascending")])

    def _with(self, rows: pa.Table) -> tuple[pa.Table, tuple["_Histogram", "_Histogram"]]:
        rows, (connects, round_trips) = _prepared(rows), self._histograms
        totals = regroup(pa.concat_tables([self._totals, _totals(rows)]), list(KEYS), _MERGES)
        return totals, (connects.adding(rows), round_trips.adding(rows))

    def _fold(self) -> None:
        if not self._waiting:
            return
        self._totals, self._histograms = self._with(pa.concat_tables(self._waiting))
        self._waiting, self._waiting_rows = [], 0
        if self._totals.num_rows > MAX_PATHS:
            self._sum_the_quietest()

    def _sum_the_quietest(self) -> None:
        failing = pc.greater(_failed(self._totals), 0)
        ranks = self._totals.select(["attempts", "last_seen"]).append_column("failing", failing)
        order = pc.sort_indices(
            ranks, [(name, "descending") for name in ("failing", "attempts", "last_seen")]
        )
        room = MAX_PATHS * 3 // 4
        kept, rest = self._totals.take(order[:room]), self._totals.take(order[room:])
        for index, value in enumerate((OTHER, OTHER, 0)):
            field = rest.schema.field(index)
            rest = rest.set_column(index, field, pa.repeat(pa.scalar(value, field.type), rest.num_rows))
        self._totals = regroup(pa.concat_tables([kept, rest]), list(KEYS), _MERGES)
        keys, (connects, round_trips) = path_keys(kept).combine_chunks(), self._histograms
        self._histograms = (connects.keeping(keys), round_trips.keeping(keys))


def _inputs(rows: pa.Table) -> pa.Table:
    """Results that a caller has worked out already are kept."""
    return rows.select([*INPUT_COLUMNS, *(("result", "broke") if "result" in rows.column_names else ())])


def _prepared(rows: pa.Table) -> pa.Table:
    return with_results(with_keys(_inputs(rows)))


def _failed(totals: pa.Table) -> Any:
    return reduce(pc.add, (totals[result] for result in FAILURES))


def _totals(rows: pa.Table) -> pa.Table:
    """Partial totals, one row for each path and result, to be merged by `_MERGES`."""
    if rows["backend_ip"].null_count < rows.num_rows:
        # After DNAT, `server_node` is the backend's, and says nothing of the address that was dialled.
        node = pc.if_else(pc.is_null(rows["backend_ip"]), rows["server_node"], pa.scalar(None, pa.string()))
        rows = with_columns(rows, server_node=node)
    segments = pc.add(rows["client_segments"], rows["server_segments"])
    summed = {
        "served": all_of(pc.greater(rows["server_bytes"], 0), pc.invert(rows["broke"])),
        "segments": segments,
        "resent": pc.if_else(pc.is_valid(segments), rows["retransmits"], 0),
    }
    for name, values in summed.items():
        rows = rows.append_column(name, values)
    known = [label for label in LABELS if rows[label].null_count < rows.num_rows]
    greatest = ("start_time", "last_activity", "client_bytes", "server_bytes")
    groups = rows.group_by([*KEYS, "result", *known], use_threads=False).aggregate(
        [
            ([], "count_all"),
            ("start_time", "min"),
            *((name, "max") for name in greatest),
            *((name, "sum") for name in ("broke", *summed)),
        ]
    )
    count = groups["count_all"]
    columns = {key: groups[key] for key in KEYS} | {"attempts": count}
    columns |= {result: pc.if_else(pc.equal(groups["result"], result), count, 0) for result in RESULTS}
    columns |= {name: groups[f"{name}_sum"].cast(pa.int64()).fill_null(0) for name in ("broke", *summed)}
    columns["most_bytes"] = pc.max_element_wise(groups["client_bytes_max"], groups["server_bytes_max"])
    columns["first_seen"] = groups["start_time_min"]
    columns["last_seen"] = pc.coalesce(groups["last_activity_max"], groups["start_time_max"])
    for label in LABELS:
        values = groups[label] if label in known else pa.nulls(groups.num_rows, pa.string())
        columns[f"{label}_min"] = columns[f"{label}_max"] = values
    return pa.table(columns)


def _agreed_labels(totals: pa.Table) -> dict[str, Any]:
    unknown = pa.scalar(None, pa.string())
    differs = {label: pc.not_equal(totals[f"{label}_min"], totals[f"{label}_max"]) for label in LABELS}
    # One process's role or pod must not be put on the connects of its neighbours at the same address.
    for label in ("client_role", "pod", "namespace"):
        differs[label] = pc.or_(differs[label], pc.fill_null(differs["comm"], False))
    return {label: pc.if_else(differs[label], unknown, totals[f"{label}_min"]) for label in LABELS}


@dataclass(frozen=True)
class _Histogram:
    """Of one column of times, for each path. A cell keeps its slowest, so percentiles are real values."""

    column: str
    cells: pa.Table
    steps: float = _STEPS_PER_OCTAVE

    @classmethod
    def empty(cls, column: str) -> "_Histogram":
        schema = pa.schema([("path", pa.string()), ("count", pa.int64()), ("top_us", pa.int64())])
        return cls(column, pa.Table.from_batches([], schema))

    def adding(self, rows: pa.Table) -> "_Histogram":
        timed = rows.select([*KEYS, self.column]).drop_null().rename_columns([*KEYS, "top_us"])
        if not timed.num_rows:
            return self
        new = self._merged(timed.append_column("count", pa.repeat(1, timed.num_rows)), list(KEYS))
        new = pa.table({"path": path_keys(new), "count": new["count"], "top_us": new["top_us"]})
        return self._of(pa.concat_tables([self.cells, new]))

    def keeping(self, keys: pa.Array) -> "_Histogram":
        """With all other paths as one."""
        path = self.cells["path"]
        path = pc.if_else(pc.is_in(path, keys), path, path_key(OTHER, OTHER, 0))
        return self._of(self.cells.set_column(0, "path", path))

    def _of(self, cells: pa.Table) -> "_Histogram":
        merged = replace(self, cells=self._merged(cells, ["path"]))
        if merged.cells.num_rows > _MAX_LATENCY_CELLS:
            return replace(self, steps=self.steps / 2)._of(merged.cells)
        return merged

    def _merged(self, cells: pa.Table, keys: list[str]) -> pa.Table:
        top_us = pc.cast(pc.max_element_wise(cells["top_us"], 1), pa.float64(), safe=False)
        step = pc.cast(pc.floor(pc.multiply(pc.log2(top_us), self.steps)), pa.int32())
        merges = {"count": "sum", "top_us": "max"}
        return regroup(cells.append_column("step", step), [*keys, "step"], merges).drop_columns("step")

    def percentiles(self, keys: Any, **percents: int) -> dict[str, Any]:
        """Nearest-rank percentiles for each of `keys`."""
        cells = self.cells.set_column(0, "path", pc.index_in(self.cells["path"], keys.combine_chunks()))
        cells = cells.sort_by([("path", "ascending"), ("top_us", "ascending")])
        running = pc.cumulative_sum(cells["count"])
        spans = regroup(cells.append_column("end", running), ["path"], {"count": "sum", "end": "max"})
        span = pc.index_in(cells["path"], spans["path"].combine_chunks())
        total = spans["count"].take(span)
        rank = pc.subtract(running, pc.subtract(spans["end"].take(span), total))
        wanted = pc.cast(pa.arange(0, len(keys)), pa.int32())
        columns = {}
        for name, percent in percents.items():
            reached = cells.filter(pc.greater_equal(pc.multiply(rank, 100), pc.multiply(total, percent)))
            first = regroup(reached, ["path"], {"top_us": "min"})
            columns[name] = first["top_us"].take(pc.index_in(wanted, first["path"].combine_chunks()))
        return columns
