"""Turn a recorder's ticks into metrics."""

import threading
import time
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dialtrace.cluster.model import Cluster
from dialtrace.flows.tick import Tick
from dialtrace.metrics.connects import Connects
from dialtrace.metrics.findings import RecentFindings
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.recorder import Recorder

STUCK_AFTER_S = 30.0  # ticks come several times a second, also when nothing happens

# Folding rows in costs about the same for one as for thousands, so it waits for a scrape or for these.
_FOLD_ROWS = 8192
_FOLD_EVERY_US = 10_000_000


class TraceMetrics:
    """Fed by the tracing thread, and read by those that serve scrapes."""

    def __init__(self, cluster: Cluster, recorder: Recorder) -> None:
        self._recorder = recorder
        self._mutex = threading.Lock()
        self._connects = Connects()
        self._findings = RecentFindings(cluster)
        self._rows = RowBuffer()
        self._latest: Tick | None = None  # since the last fold
        self._families: list[Metric] = []  # as of the last fold, once asked for
        self._folded_us = 0
        self._lost_events = 0
        self._ticked_s = time.monotonic()

    def add(self, tick: Tick) -> None:
        self._ticked_s = time.monotonic()
        with self._mutex:
            self._rows.add(tick.final)
            self._latest = tick
            if self._rows.rows >= _FOLD_ROWS or (tick.info.clock_us or 0) - self._folded_us >= _FOLD_EVERY_US:
                self._fold()

    def healthy(self) -> bool:
        return time.monotonic() - self._ticked_s < STUCK_AFTER_S

    def collect(self) -> Iterator[Metric]:
        with self._mutex:
            self._fold()
            if not self._families:
                self._families = [*self._connects.families(), self._findings.family()]
            families = self._families
        yield from families
        usage = self._recorder.usage()
        for name, help_text, count in (
            (
                "lost_events",
                "Events that the tracer lost, and connections that it evicted.",
                self._lost_events,
            ),
            (
                "unwritten_rows",
                "Rows lost because the disk could not be written.",
                self._recorder.unwritten_rows,
            ),
            (
                "discarded_segments",
                "Segments removed before they could be uploaded.",
                usage.discarded_segments,
            ),
        ):
            yield CounterMetricFamily(f"dialtrace_{name}", help_text, count)
        yield GaugeMetricFamily(
            "dialtrace_unsent_segments", "Segments waiting for upload.", usage.unsent_segments
        )
        yield GaugeMetricFamily(
            "dialtrace_recording_bytes", "The recording's size on disk.", usage.disk_bytes
        )

    def _fold(self) -> None:
        if self._latest is None:
            return
        tick = Tick(self._rows.take(), self._latest.open, self._latest.info)
        self._latest, self._families = None, []
        self._folded_us = tick.info.clock_us or 0
        self._lost_events = sum(tick.info.lost.values())
        self._connects.add(tick.final, tick.open, self._folded_us)
        self._findings.add(tick)
