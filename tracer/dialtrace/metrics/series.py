"""What the metrics share: labels of which only so many exist, histograms, and counting a connection once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client.core import HistogramMetricFamily

from dialtrace.text import endpoint

MOST_SERVERS = 100
FORGET_AFTER_US = 3_600_000_000  # a label not used for this long gives its series to another
OTHER = "other"
NO_ROLE = "unknown"
SERVER_COLUMNS = ["server_role", "server_ip", "server_port"]

Labels = tuple[str, ...]


class BoundedCounters:
    """Counts by labels. Past `most` sets of them, the last label of a new set reads `other`."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._used_us: dict[Labels, int] = {}
        self.counts: dict[Labels, dict[str, int]] = defaultdict(lambda: defaultdict(int))

    def expire(self, clock_us: int) -> None:
        if len(self._used_us) >= self._most:
            for labels in [
                key for key, used_us in self._used_us.items() if used_us <= clock_us - FORGET_AFTER_US
            ]:
                del self._used_us[labels], self.counts[labels]

    def add(self, labels: Labels, what: str, count: int, clock_us: int) -> None:
        if labels in self._used_us or len(self._used_us) < self._most:
            self._used_us[labels] = clock_us
        else:
            labels = (*labels[:-1], OTHER)
        self.counts[labels][what] += count


class Histograms:
    def __init__(self, bounds_us: Sequence[int]) -> None:
        self._bounds_us = bounds_us
        self._at_most: dict[Labels, list[int]] = {}
        self._sums_us: dict[Labels, int] = defaultdict(int)

    def add(self, labels: Labels, times_us: pa.ChunkedArray) -> None:
        if not len(times_us := times_us.drop_null()):
            return
        at_most = self._at_most.setdefault(labels, [0] * (len(self._bounds_us) + 1))
        for index, bound_us in enumerate(self._bounds_us):
            at_most[index] += pc.sum(pc.less_equal(times_us, bound_us)).as_py()
        at_most[-1] += len(times_us)
        self._sums_us[labels] += pc.sum(times_us).as_py()

    def family(self, name: str, meaning: str, labels: Sequence[str]) -> HistogramMetricFamily:
        family = HistogramMetricFamily(name, meaning, labels=labels)
        bounds = [*(str(bound_us / 1e6) for bound_us in self._bounds_us), "+Inf"]
        for values, at_most in self._at_most.items():
            family.add_metric(values, list(zip(bounds, at_most, strict=True)), self._sums_us[values] / 1e6)
        return family


class FirstSight:
    """Passes a connection on the first tick that has it, open or final: a watch may not close for hours."""

    def __init__(self) -> None:
        self._still_open = pa.array([], pa.int64())

    def __call__(self, final: pa.Table, still_open: pa.Table) -> pa.Table:
        rows = pa.concat_tables([final, still_open])
        known, self._still_open = self._still_open, still_open["id"].combine_chunks()
        return rows.filter(pc.invert(pc.is_in(rows["id"], known, skip_nulls=True)))


def grouped(rows: pa.Table, keys: list[str], *aggregations: tuple[object, str]) -> Iterator[tuple[Any, ...]]:
    groups = rows.group_by(keys, use_threads=False).aggregate(list(aggregations))
    return zip(*(column.to_pylist() for column in groups.columns), strict=True)


def server_labels(role: str | None, address: str, port: int) -> Labels:
    return role or NO_ROLE, endpoint(address, port)
