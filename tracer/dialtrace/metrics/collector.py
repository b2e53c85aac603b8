"""Turn a recorder's ticks into metrics, on a thread of its own.

The tracing thread only hands ticks over, and a scrape only reads the latest snapshot, so neither ever
waits for the rules.
"""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dialtrace.cluster.model import Cluster
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.tick import Tick
from dialtrace.metrics.connects import ConnectMetrics
from dialtrace.metrics.findings import RecentFindings, diagnosis_families
from dialtrace.metrics.lookups import LookupMetrics
from dialtrace.metrics.requests import RequestMetrics
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.recorder import Recorder

STUCK_AFTER_S = 30.0  # ticks come several times a second, also when nothing happens
SCRAPE_WAIT_S = 0.4  # for a newer snapshot than the one at hand
REST_FACTOR = 9  # after the rules have run, they rest this many times as long

# Folding rows in costs about the same for one as for thousands, so it waits for a scrape or for these.
_FOLD_ROWS = 8192
_FOLD_EVERY_US = 10_000_000
_MOST_WAITING_FOLDS = 32  # about 100 MB; past this the oldest is dropped, and counted as lost
_JUDGE_EVERY_S = 30.0  # when nothing scrapes


class TraceMetrics:
    """A context manager. Fed by the tracing thread, and read by those that serve scrapes."""

    def __init__(
        self, cluster: Callable[[], Cluster], recorder: Recorder, warn: Callable[[str], None]
    ) -> None:
        self._recorder, self._warn = recorder, warn
        self._counters = (ConnectMetrics(), LookupMetrics(), RequestMetrics())
        self._findings = RecentFindings(cluster)
        self._counted: list[Metric] = []
        self._judged = list(diagnosis_families(None))
        self._ticked_s = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="metrics rules", daemon=True)

        self._changed = threading.Condition()  # guards the rest, and is never held during real work
        self._rows, self._lookups = RowBuffer(), RowBuffer(no_lookups())
        self._latest: Tick | None = None  # since the last cut
        self._cut_us = 0
        self._folds: deque[Tick] = deque()
        self._lost_events = self._dropped_rows = 0
        self._scrapes = self._scrapes_served = 0
        self._closed = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def add(self, tick: Tick) -> None:
        self._ticked_s = time.monotonic()
        with self._changed:
            self._rows.add(tick.final)
            self._lookups.add(tick.lookups)
            self._latest, self._lost_events = tick, sum(tick.info.lost.values())
            due = not 0 <= (tick.info.clock_us or 0) - self._cut_us < _FOLD_EVERY_US
            if due or self._rows.rows + self._lookups.rows >= _FOLD_ROWS:
                self._cut()

    def healthy(self) -> bool:
        return time.monotonic() - self._ticked_s < STUCK_AFTER_S

    def collect(self) -> Iterator[Metric]:
        with self._changed:
            self._cut()
            self._scrapes = scrape = self._scrapes + 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._scrapes_served >= scrape, SCRAPE_WAIT_S)
        yield from (*self._counted, *self._judged)
        usage = self._recorder.usage()
        for name, meaning, count in (
            (
                "lost_events",
                "Events that the tracer lost, and connections that it evicted.",
                self._lost_events + self._dropped_rows,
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
            yield CounterMetricFamily(f"dialtrace_{name}", meaning, count)
        yield GaugeMetricFamily(
            "dialtrace_unsent_segments", "Segments waiting for upload.", usage.unsent_segments
        )
        yield GaugeMetricFamily(
            "dialtrace_recording_bytes", "The recording's size on disk.", usage.disk_bytes
        )

    def _cut(self) -> None:
        if self._latest is None:
            return
        self._folds.append(replace(self._latest, final=self._rows.take(), lookups=self._lookups.take()))
        self._cut_us, self._latest = self._latest.info.clock_us or 0, None
        if len(self._folds) > _MOST_WAITING_FOLDS:
            dropped = self._folds.popleft()
            self._dropped_rows += dropped.final.num_rows + dropped.lookups.num_rows
        self._changed.notify_all()

    def _run(self) -> None:
        judged_s = rested_s = time.monotonic()
        unjudged = failing = False
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._folds or self._closed or self._scrapes > self._scrapes_served
                )
                if self._closed:
                    return
                folds, self._folds = self._folds, deque()
                scrapes = self._scrapes
            try:
                unjudged |= self._fold(folds)
                now_s = time.monotonic()
                wanted = scrapes > self._scrapes_served or now_s - judged_s >= _JUDGE_EVERY_S
                if unjudged and wanted and now_s >= rested_s:
                    began_s = time.thread_time()
                    self._judged = list(diagnosis_families(self._findings.diagnosis()))
                    judged_s, unjudged, failing = time.monotonic(), False, False
                    rested_s = judged_s + REST_FACTOR * (time.thread_time() - began_s)
            except Exception:  # the recording matters more than its metrics
                self._judged = list(diagnosis_families(None))
                if not failing:
                    self._warn(
                        f"the metrics have no verdict, through a bug in dialtrace:\n{traceback.format_exc()}"
                    )
                failing = True
            with self._changed:
                self._scrapes_served = scrapes
                self._changed.notify_all()

    def _fold(self, ticks: deque[Tick]) -> bool:
        if not ticks:
            return False
        while ticks:
            tick = ticks.popleft()
            for sink in (*self._counters, self._findings):
                sink.add(tick)
        self._counted = [family for counters in self._counters for family in counters.families()]
        return True
