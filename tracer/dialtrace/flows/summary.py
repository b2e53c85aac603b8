"""Totals for each path: the connects from one address to one address and port."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import FAILED, Handshake, no_rows, with_columns
from dialtrace.flows.tick import Tick, TraceInfo

# A scan or a spoofed flood makes a path for every packet. Past this many, the quietest are summed as one.
MAX_PATHS = 100_000
OTHER = "other"  # both addresses of that sum; its port is 0
# Latency is a histogram with this many steps for each doubling, so a percentile is at most 4.4% high.
_STEPS_PER_OCTAVE = 16.0
_MAX_LATENCY_CELLS = 1_000_000  # past this, the steps widen
_FOLD_ROWS = 65_536  # grouping has a fixed cost, so small ticks wait for company
_FOLD_TICKS = 64

KEYS = ("client_ip", "server_ip", "server_port")
LABELS = ("client_role", "server_role", "client_node", "server_node", "comm", "namespace", "pod")
PERCENTILES = {"p50_us": 50, "p90_us": 90, "p99_us": 99}
OUTCOMES = tuple(outcome.value for outcome in Handshake)
INPUT_COLUMNS = (*KEYS, *LABELS, "backend_ip", "handshake", "connect_us", "start_time", "last_activity")

_MERGES = {
    **dict.fromkeys(("attempts", *OUTCOMES), "sum"),
    "first_seen": "min",
    "last_seen": "max",
    # A label describes a path only if its least and greatest values agree.
    **{f"{label}_{end}": end for label in LABELS for end in ("min", "max")},
}


def path_key(client_ip: str, server_ip: str, server_port: int) -> str:
    return f"{client_ip} {server_ip} {server_port}"


def path_keys(table: pa.Table) -> Any:
    """`path_key` for every row."""
    port = pc.cast(table["server_port"], pa.string())
    return pc.binary_join_element_wise(table["client_ip"], table["server_ip"], port, " ")


def regroup(table: pa.Table, keys: list[str], merges: dict[str, str]) -> pa.Table:
    """Group rows, in order of first appearance, and keep the columns' names."""
    grouped = table.group_by(keys, use_threads=False).aggregate(list(merges.items()))
    columns = {key: grouped[key] for key in keys}
    return pa.table(columns | {name: grouped[f"{name}_{how}"] for name, how in merges.items()})


class Summary:
    """Exact counts and close percentiles for a trace of any length, in bounded memory."""

    def __init__(self, max_paths: int = MAX_PATHS) -> None:
        self.info: TraceInfo | None = None
        self._max_paths = max_paths
        self._steps = _STEPS_PER_OCTAVE
        self._open = no_rows()
        self._waiting: list[pa.Table] = []
        self._waiting_rows = 0
        self._totals = _totals(no_rows())
        self._latency = _latency(no_rows(), self._steps)

    def add(self, tick: Tick) -> None:
        self.info = tick.info
        self._open = tick.open
        if tick.final.num_rows:
            self._waiting.append(tick.final.select(INPUT_COLUMNS))
            self._waiting_rows += tick.final.num_rows
        enough = max(_FOLD_ROWS, self._totals.num_rows + self._latency.num_rows)
        if self._waiting_rows >= enough or len(self._waiting) >= _FOLD_TICKS:
            self._fold()

    def paths(self) -> pa.Table:
        """One row for each path, failures first.

        Columns: `path` (its key), KEYS, LABELS (null where the connects disagree), `attempts`, `failed`,
        OUTCOMES, PERCENTILES, `first_seen` and `last_seen`.
        """
        self._fold()
        totals, latency = self._with(self._open) if self._open.num_rows else (self._totals, self._latency)
        keys = path_keys(totals)
        failed = totals[FAILED[0]]
        for outcome in FAILED[1:]:
            failed = pc.add(failed, totals[outcome])
        columns = {"path": keys, **{key: totals[key] for key in KEYS}, **_agreed_labels(totals)}
        columns |= {"attempts": totals["attempts"], "failed": failed}
        columns |= {outcome: totals[outcome] for outcome in OUTCOMES}
        columns |= _percentiles(latency, keys)
        columns |= {name: totals[name] for name in ("first_seen", "last_seen")}
        most = [(name, "descending") for name in ("failed", "pending", "attempts")]
        return pa.table(columns).sort_by([*most, ("path", "ascending")])

    def _with(self, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
        totals = regroup(pa.concat_tables([self._totals, _totals(rows)]), list(KEYS), _MERGES)
        latency = pa.concat_tables([self._latency, _latency(rows, self._steps)])
        return totals, _histogram(latency, ["path"], self._steps)

    def _fold(self) -> None:
        if not self._waiting:
            return
        self._totals, self._latency = self._with(pa.concat_tables(self._waiting))
        self._waiting, self._waiting_rows = [], 0
        if self._totals.num_rows > self._max_paths:
            self._sum_the_quietest()
        while self._latency.num_rows > _MAX_LATENCY_CELLS:
            self._steps /= 2
            self._latency = _histogram(self._latency, ["path"], self._steps)

    def _sum_the_quietest(self) -> None:
        failing = pc.greater(pc.max_element_wise(*(self._totals[outcome] for outcome in FAILED)), 0)
        ranks = self._totals.select(["attempts", "last_seen"]).append_column("failing", failing)
        order = pc.sort_indices(
            ranks, [(name, "descending") for name in ("failing", "attempts", "last_seen")]
        )
        room = self._max_paths * 3 // 4
        kept, rest = self._totals.take(order[:room]), self._totals.take(order[room:])
        for index, value in enumerate((OTHER, OTHER, 0)):
            field = rest.schema.field(index)
            rest = rest.set_column(index, field, pa.repeat(pa.scalar(value, field.type), rest.num_rows))
        self._totals = regroup(pa.concat_tables([kept, rest]), list(KEYS), _MERGES)
        path = self._latency["path"]
        path = pc.if_else(pc.is_in(path, path_keys(kept).combine_chunks()), path, path_key(OTHER, OTHER, 0))
        self._latency = _histogram(self._latency.set_column(0, "path", path), ["path"], self._steps)


def _totals(rows: pa.Table) -> pa.Table:
    """Partial totals, one row for each path and outcome, to be merged by `_MERGES`."""
    if rows["backend_ip"].null_count < rows.num_rows:
        # After DNAT, `server_node` is the backend's, and says nothing of the address that was dialled.
        node = pc.if_else(pc.is_null(rows["backend_ip"]), rows["server_node"], pa.scalar(None, pa.string()))
        rows = with_columns(rows, server_node=node)
    known = [label for label in LABELS if rows[label].null_count < rows.num_rows]
    times = [("start_time", "min"), ("start_time", "max"), ("last_activity", "max")]
    groups = rows.group_by([*KEYS, "handshake", *known], use_threads=False).aggregate(
        [([], "count_all"), *times]
    )
    count = groups["count_all"]
    columns = {key: groups[key] for key in KEYS} | {"attempts": count}
    for outcome in OUTCOMES:
        columns[outcome] = pc.if_else(pc.equal(groups["handshake"], outcome), count, 0)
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


def _latency(rows: pa.Table, steps: float) -> pa.Table:
    timed = rows.select([*KEYS, "connect_us"]).drop_null().rename_columns([*KEYS, "top_us"])
    cells = _histogram(timed.append_column("count", pa.repeat(1, timed.num_rows)), list(KEYS), steps)
    return pa.table({"path": path_keys(cells), "count": cells["count"], "top_us": cells["top_us"]})


def _histogram(cells: pa.Table, keys: list[str], steps: float) -> pa.Table:
    """Merge the cells of each step. A cell keeps its slowest connect, so percentiles are real values."""
    top_us = pc.cast(pc.max_element_wise(cells["top_us"], 1), pa.float64(), safe=False)
    step = pc.cast(pc.floor(pc.multiply(pc.log2(top_us), steps)), pa.int32())
    merged = regroup(cells.append_column("step", step), [*keys, "step"], {"count": "sum", "top_us": "max"})
    return merged.drop_columns("step")


def _percentiles(latency: pa.Table, keys: Any) -> dict[str, Any]:
    """Nearest-rank percentiles for each of `keys`."""
    cells = latency.set_column(0, "path", pc.index_in(latency["path"], keys.combine_chunks()))
    cells = cells.sort_by([("path", "ascending"), ("top_us", "ascending")])
    running = pc.cumulative_sum(cells["count"])
    spans = regroup(cells.append_column("end", running), ["path"], {"count": "sum", "end": "max"})
    span = pc.index_in(cells["path"], spans["path"].combine_chunks())
    total = spans["count"].take(span)
    rank = pc.subtract(running, pc.subtract(spans["end"].take(span), total))
    wanted = pc.cast(pa.arange(0, len(keys)), pa.int32())
    columns = {}
    for name, percent in PERCENTILES.items():
        reached = cells.filter(pc.greater_equal(pc.multiply(rank, 100), pc.multiply(total, percent)))
        first = regroup(reached, ["path"], {"top_us": "min"})
        columns[name] = first["top_us"].take(pc.index_in(wanted, first["path"].combine_chunks()))
    return columns
