"""Turns a source's ticks into immutable snapshots.

One thread only pulls ticks, so that the tracer never waits for a rule or a sort. A second sums them up.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from dialtrace.cluster.model import Cluster
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.report.snapshot import Snapshot, SnapshotBuilder
from dialtrace.rules.diagnoser import Diagnoser
from dialtrace.rules.diagnosis import Diagnosis

# A row takes 200 to 400 bytes. A trace with no end shares its node with the control plane, so it keeps fewer.
MAX_ROWS_ENDLESS = 250_000
MAX_ROWS_FILE = 2_000_000
_MAX_BACKLOG_ROWS = 250_000  # past this the source waits: a file can outrun the rules
_PUBLISH_S = 1.0  # for the verdict too, so that it counts the same connects as the map
_QUIET_US = 10_000_000  # while only the clock moves, the rules and the pages follow it in steps this long
_REST_FACTOR = 3  # after costly work, rest this many times as long
_RULES_REST_FACTOR = 9  # the rules are Python, so while they run a key must wait its turn
_RATE_WINDOW_US = 5_000_000


class Throttle:
    """Keeps repeated work to a period, and to a small share of a core however costly it grows."""

    def __init__(self, period_s: float, rest_factor: int = _REST_FACTOR) -> None:
        self._period_s, self._rest_factor = period_s, rest_factor
        self._began = self._due = 0.0

    def remaining_s(self) -> float:
        return max(0.0, self._due - time.monotonic())

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        now = time.monotonic()
        self._due = now + max(self._period_s, (now - self._began) * self._rest_factor)


def _is_quiet(before: Tick, after: Tick) -> bool:
    """Whether only the clock has moved, and not far."""
    then_us, now_us = before.info.clock_us or 0, after.info.clock_us or 0
    return (
        now_us - then_us < _QUIET_US
        and replace(after.info, clock_us=before.info.clock_us) == before.info
        and after.open.equals(before.open)
    )


class Feed:
    """`snapshot` is for the pages. `status` is the same, with the latest clock and rate."""

    def __init__(self, ticks: Iterator[Tick], cluster: Cluster) -> None:
        self.snapshot = self.status = Snapshot()
        self.error: BaseException | None = None
        self._ticks = ticks
        self._changed = threading.Condition()
        self._backlog: list[Tick] = []
        self._backlog_rows = 0
        self._latest: Tick | None = None
        self._exhausted = False
        self._diagnoser = Diagnoser(cluster)
        self._builder: SnapshotBuilder | None = None
        self._counts: deque[tuple[int, int]] = deque()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._pull, self._digest)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def ends_within(self, seconds: float) -> bool:
        self._threads[-1].join(seconds)
        return not self._threads[-1].is_alive()

    def finish(self) -> Diagnosis:
        """Wait for the source's end, and raise what it raised."""
        for thread in self._threads:
            thread.join()
        if self.error:
            raise self.error
        return self.snapshot.diagnosis or self._diagnoser.diagnosis()

    def _pull(self) -> None:
        try:
            for tick in self._ticks:
                with self._changed:
                    self._changed.wait_for(lambda: self._backlog_rows < _MAX_BACKLOG_ROWS or self.error)
                    # After a fault of ours the ticks still flow, because -w is written from them.
                    if (count := tick.final.num_rows + tick.lookups.num_rows) and not self.error:
                        self._backlog.append(replace(tick, open=no_rows()))
                        self._backlog_rows += count
                    first, self._latest = self._latest is None, tick
                    if first or self._is_pressing():
                        self._changed.notify_all()
        except BaseException as error:
            self.error = error
        with self._changed:
            self._exhausted = True
            self._changed.notify_all()

    def _is_pressing(self) -> bool:
        return self._exhausted or self._backlog_rows >= _MAX_BACKLOG_ROWS

    def _digest(self) -> None:
        try:
            self._digest_until_the_end()
        except BaseException as error:
            with self._changed:
                self.error = self.error or error
                self._changed.notify_all()

    def _digest_until_the_end(self) -> None:
        publishing, diagnosing = Throttle(_PUBLISH_S), Throttle(_PUBLISH_S, _RULES_REST_FACTOR)
        tick, diagnosis, ended = None, None, False
        unpublished = unjudged = False
        while not ended:
            with self._changed:
                if not unpublished:
                    self._changed.wait_for(
                        lambda: self._latest or self._exhausted,
                        diagnosing.remaining_s() if unjudged else None,
                    )
                self._changed.wait_for(self._is_pressing, publishing.remaining_s())
                finals, latest, ended = self._backlog, self._latest, self._exhausted
                self._backlog, self._backlog_rows, self._latest = [], 0, None
                self._changed.notify_all()
            if latest and tick and not (finals or ended) and _is_quiet(tick, latest):
                rate = self._rate(latest.info, self.snapshot.connections, ended)
                self.status = replace(self.snapshot, info=latest.info, rate_per_s=rate)
            elif latest:
                final = pa.concat_tables([no_rows(), *(one.final for one in finals)])
                lookups = pa.concat_tables([no_lookups(), *(one.lookups for one in finals)])
                tick = replace(latest, final=final, lookups=lookups)
                self._add(tick)
                unpublished = unjudged = True
            first_rows = bool(finals) and not (diagnosis and diagnosis.connections)
            if unjudged and (ended or first_rows or not diagnosing.remaining_s()):
                with diagnosing:
                    diagnosis = self._diagnoser.diagnosis()
                unpublished, unjudged = True, False
            if ended or (unpublished and not publishing.remaining_s()):
                with publishing:
                    self.snapshot = self._snapshot(diagnosis, ended)
                self.status = self.snapshot
                unpublished = False

    def _add(self, tick: Tick) -> None:
        if self._builder is None:
            endless = tick.info.progress is None and tick.info.source is not Source.MERGED
            self._builder = SnapshotBuilder(MAX_ROWS_ENDLESS if endless else MAX_ROWS_FILE)
        self._builder.add(tick)
        self._diagnoser.add(tick)

    def _snapshot(self, diagnosis: Diagnosis | None, ended: bool) -> Snapshot:
        if self._builder is None:
            return Snapshot(ended=True)
        snapshot = self._builder.snapshot(diagnosis, ended=ended)
        assert snapshot.info is not None
        return replace(snapshot, rate_per_s=self._rate(snapshot.info, snapshot.connections, ended))

    def _rate(self, info: TraceInfo, count: int, ended: bool) -> float | None:
        """Over the last few seconds; at the end, over the whole trace."""
        if info.start_us is None or info.clock_us is None:
            return None
        self._counts.append((info.clock_us, count))
        while len(self._counts) > 2 and not 0 < info.clock_us - self._counts[1][0] < _RATE_WINDOW_US:
            self._counts.popleft()
        since_us, before = (info.start_us, 0) if ended else self._counts[0]
        return max(0, count - before) * 1e6 / (info.clock_us - since_us) if info.clock_us > since_us else None
