"""Connects over time for each path, for a trace of any length."""

from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.masks import all_of, one_of
from dialtrace.flows.schema import Handshake, no_rows, with_columns
from dialtrace.flows.summary import KEYS, is_failure, path_keys, regroup, with_keys, with_results

INPUT_COLUMNS = (*KEYS, "server_name", "result", "broke", "start_time", "connect_us", "stall_time")

_BROKE = "broke"
_MAX_BUCKETS = 2048  # ten to a column on the widest screen, which hides uneven shares
_MAX_CELLS = 150_000  # past this, buckets widen; and then the longest-silent paths lose their history
_MIN_BUCKETS = 16
_MAX_CHUNKS = 32
_COUNTS = {"connected": "sum", "failed": "sum", "waiting": "sum", "broke": "sum", "slowest_us": "max"}
_MERGES = _COUNTS | {"first_failed_us": "min", "last_failed_us": "max"}


@dataclass(frozen=True)
class TimeSeries:
    """Equal steps of time from `start_us` to `end_us`."""

    start_us: int
    end_us: int
    connected: list[int]
    failed: list[int]
    waiting: list[int]
    broke: list[int]  # connected, and then stalled, was turned away or was never answered
    slowest_us: list[int]
    untraced: list[bool]


@dataclass(frozen=True)
class Timeline:
    """Cells of one path and one bucket of time. Buckets double in width as the trace grows."""

    bucket_us: int = 1024
    cells: pa.Table = field(default_factory=lambda: _cells(_events(with_results(no_rows()), None), 1))
    start_us: int = 0
    end_us: int = 0
    merged_cells: int = 0  # how many the last merge left
    gaps: tuple[tuple[int, int], ...] = ()  # spans that were not traced

    @classmethod
    def between(cls, rows: pa.Table, start_us: int, end_us: int) -> "Timeline":
        """Of just this span, whatever times the rows have."""
        events = _events(rows, start_us)
        within = events.filter(pc.less_equal(events["start_time"], end_us))
        return cls()._with(within, start_us, end_us)

    def adding(self, rows: pa.Table, start_us: int | None = None, end_us: int | None = None) -> "Timeline":
        """With `rows` as well, which have their `result`. It starts at `start_us`, and covers `end_us`."""
        return self._with(_events(rows, start_us), start_us, end_us)

    def _with(self, dialled: pa.Table, start_us: int | None, end_us: int | None) -> "Timeline":
        extremes = pc.min_max(dialled["start_time"]).as_py().values()
        times = [us for us in (self.start_us, self.end_us, start_us, end_us, *extremes) if us]
        start_us, end_us = min(times, default=0), max(times, default=0)
        bucket_us = self.bucket_us
        while end_us - start_us > bucket_us * _MAX_BUCKETS:
            bucket_us *= 2
        cells = pa.concat_tables([self.cells, _cells(dialled, bucket_us)]) if dialled.num_rows else self.cells
        # Readers sum cells anyway, so merging can wait until there are enough to repay it.
        if cells.num_rows <= 2 * self.merged_cells:
            cells = cells.combine_chunks() if cells["path"].num_chunks > _MAX_CHUNKS else cells
            return Timeline(bucket_us, cells, start_us, end_us, self.merged_cells)
        cells = _merged(cells, bucket_us)
        while cells.num_rows > _MAX_CELLS and end_us - start_us > bucket_us * _MIN_BUCKETS:
            bucket_us *= 2
            cells = _merged(cells, bucket_us)
        if cells.num_rows > _MAX_CELLS:
            cells = cells.sort_by([("time_us", "descending")]).take(pa.arange(0, _MAX_CELLS))
        return Timeline(bucket_us, cells, start_us, end_us, cells.num_rows)

    def only(self, keys: pa.Array) -> "Timeline":
        return replace(self, cells=self.cells.filter(pc.is_in(self.cells["path"], keys)))

    def failures_us(self) -> tuple[int | None, int | None]:
        """When the first and the last failed connect began."""
        return pc.min(self.cells["first_failed_us"]).as_py(), pc.max(self.cells["last_failed_us"]).as_py()

    def trouble_us(self) -> tuple[int | None, int | None]:
        """The first and the last bucket in which a connect failed or a connection broke."""
        bad = self.cells.filter(pc.greater(pc.add(self.cells["failed"], self.cells["broke"]), 0))
        return pc.min(bad["time_us"]).as_py(), pc.max(bad["time_us"]).as_py()

    def worked_since(self, time_us: int) -> int:
        """How many connects worked after this time and did not break, to within a bucket."""
        later = self.cells.filter(pc.greater(self.cells["time_us"], time_us))
        return max(0, int(pc.sum(pc.subtract(later["connected"], later["broke"])).as_py() or 0))

    def total(self, steps: int) -> TimeSeries:
        summed = regroup(self._stepped(steps), ["step"], _COUNTS)
        return self._series(summed.to_pydict(), steps)

    def by_path(self, steps: int) -> "PathSeries":
        summed = regroup(self._stepped(steps), ["path", "step"], _COUNTS)
        return PathSeries(self, steps, regroup(summed, ["path"], dict.fromkeys(["step", *_COUNTS], "list")))

    def _distinct(self, steps: int) -> int:
        return min(steps, self.end_us // self.bucket_us - self.start_us // self.bucket_us + 1)

    def _stepped(self, steps: int) -> pa.Table:
        first, last = self.start_us // self.bucket_us, self.end_us // self.bucket_us
        bucket = pc.subtract(pc.divide(self.cells["time_us"], self.bucket_us), first)
        step = pc.divide(pc.multiply(bucket, self._distinct(steps)), last - first + 1)
        return self.cells.append_column("step", step)

    def _series(self, sparse: dict[str, list[Any]], steps: int) -> TimeSeries:
        distinct = self._distinct(steps)
        dense = []
        for name in _COUNTS:
            values = dict(zip(sparse.get("step", ()), sparse.get(name, ()), strict=True))
            dense.append([values.get(step * distinct // steps) or 0 for step in range(steps)])
        middles = (
            self.start_us + (self.end_us - self.start_us) * (step + 0.5) / steps for step in range(steps)
        )
        untraced = [any(start <= time_us <= end for start, end in self.gaps) for time_us in middles]
        connected, failed, waiting, broke, slowest_us = dense
        return TimeSeries(self.start_us, self.end_us, connected, failed, waiting, broke, slowest_us, untraced)


@dataclass(frozen=True)
class PathSeries:
    timeline: Timeline
    steps: int
    lists: pa.Table

    def of(self, key: str) -> TimeSeries:
        index = pc.index(self.lists["path"], key).as_py()
        sparse = {name: self.lists[name][index].as_py() for name in ("step", *_COUNTS) if index >= 0}
        return self.timeline._series(sparse, self.steps)


def _floor(time_us: Any, bucket_us: int) -> Any:
    return pc.multiply(pc.divide(time_us, bucket_us), bucket_us)


def _events(rows: pa.Table, start_us: int | None) -> pa.Table:
    """Each connect whose time is known, and as another event each connection that then broke."""
    rows = with_keys(rows.select(INPUT_COLUMNS))
    connects = rows.filter(pc.not_equal(rows["result"], Handshake.UNSEEN.value))
    breaks = rows.filter(rows["broke"])
    breaks = with_columns(
        breaks,
        start_time=pc.coalesce(breaks["stall_time"], breaks["start_time"]),
        result=pa.repeat(_BROKE, breaks.num_rows),
        connect_us=pa.nulls(breaks.num_rows, pa.int64()),
    )
    events = pa.concat_tables([connects, breaks])
    # A window keeps the connections that began before it. Trouble with them shows at its left edge.
    time_us, floor_us = events["start_time"].cast(pa.int64()), start_us or 0
    older = all_of(pc.less(time_us, floor_us), one_of(events["result"], Handshake.CONNECTED))
    time_us = pc.max_element_wise(time_us, floor_us, skip_nulls=False)
    events = events.drop_columns("start_time").append_column("start_time", time_us)
    wanted = all_of(pc.invert(older), pc.is_valid(time_us))
    return events if pc.all(wanted).as_py() else events.filter(wanted)


def _cells(rows: pa.Table, bucket_us: int) -> pa.Table:
    start_us, outcome, failed = rows["start_time"], rows["result"], is_failure(rows)
    failed_us = pc.if_else(failed, start_us, pa.scalar(None, pa.int64()))
    columns = {key: rows[key] for key in KEYS} | {
        "time_us": _floor(start_us, bucket_us),
        "connected": pc.cast(pc.equal(outcome, Handshake.CONNECTED.value), pa.int64()),
        "failed": pc.cast(failed, pa.int64()),
        "waiting": pc.cast(pc.equal(outcome, Handshake.PENDING.value), pa.int64()),
        "broke": pc.cast(pc.equal(outcome, _BROKE), pa.int64()),
        "slowest_us": rows["connect_us"],
        "first_failed_us": failed_us,
        "last_failed_us": failed_us,
    }
    cells = regroup(pa.table(columns), [*KEYS, "time_us"], _MERGES)
    return cells.drop_columns(list(KEYS)).add_column(0, "path", path_keys(cells))


def _merged(cells: pa.Table, bucket_us: int) -> pa.Table:
    widened = cells.set_column(1, "time_us", _floor(cells["time_us"], bucket_us))
    return regroup(widened, ["path", "time_us"], _MERGES)
