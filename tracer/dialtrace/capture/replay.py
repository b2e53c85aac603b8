"""Captures as a source of ticks. A thread decodes while the caller works on the rows before."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from dialtrace.capture.playback import Playback, new_tracker
from dialtrace.capture.reader import name_of
from dialtrace.flows.batches import NativeRows, to_table
from dialtrace.flows.tick import Sense, Source, Tick, TraceInfo

if TYPE_CHECKING:
    from dialtrace.capture._tracker import Totals

TICK_ROWS = 16_384
TICK_S = 0.25
TICKS_AHEAD = 2
SNAPSHOT_SHARE = 0.2  # of the time, at most, however many connections are open
LIVE_LINGER_S = 1.0  # how long a closed connection on a live pipe waits for its last packets
SENSES = frozenset({Sense.PACKETS, Sense.STALLS, Sense.INBOUND, Sense.NAT})

_NO_ROWS: NativeRows = (0, {})
_Step = tuple[NativeRows, NativeRows, TraceInfo]


def replay_captures(
    paths: Sequence[str],
    *,
    ports: frozenset[int] | None = None,
    snapshots: bool = False,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """Read one node's captures, given in any order, as one trace. `-` is standard input."""
    with closing(_ahead(_Replay(paths, ports, snapshots, stop or threading.Event()).steps())) as steps:
        for final, still_open, info in steps:
            yield Tick(to_table(final), to_table(still_open), info)


class _Replay:
    def __init__(
        self, paths: Sequence[str], ports: frozenset[int] | None, snapshots: bool, stop: threading.Event
    ) -> None:
        self._tracker = new_tracker(ports=ports)
        self._playback = Playback(paths, self._tracker)
        self._ports, self._snapshots, self._stop = ports, snapshots, stop
        self._snapshot, self._snapshot_stamp = _NO_ROWS, 0

    def steps(self) -> Generator[_Step, None, None]:
        tracker, playback = self._tracker, self._playback
        due = time.monotonic() + TICK_S
        flushed_at, flushed_frame, waited_s = time.monotonic(), 0, 0.0
        with closing(playback.steps()) as chunks:
            for _ in chunks:
                now = time.monotonic()
                if self._stop.is_set():
                    if (progress := playback.progress) is not None and progress < 1:
                        playback.warnings.append(f"stopped after reading {progress:.0%} of the capture")
                    break
                if now - flushed_at >= LIVE_LINGER_S:
                    # A writer that keeps us waiting is capturing now, and its user wants rows now.
                    if playback.waited_s - waited_s > (now - flushed_at) / 2:
                        while tracker.flush(flushed_frame, TICK_ROWS):
                            pass
                    flushed_at, flushed_frame, waited_s = now, tracker.totals()["frames"], playback.waited_s
                if now >= due or (tracker.final_count() >= TICK_ROWS * (8 if self._snapshots else 1)):
                    step = self._step(self._snapshots)
                    due = now + max(TICK_S, (time.monotonic() - now) / SNAPSHOT_SHARE)
                    yield step
        tracker.finish()
        while tracker.flush(tracker.totals()["frames"], TICK_ROWS * (32 if self._snapshots else 1)):
            yield self._step(self._snapshots)
        yield self._step(False)

    def _step(self, with_snapshot: bool) -> _Step:
        final, totals = self._tracker.take_final(), self._tracker.totals()
        if with_snapshot and (final[0] or totals["frames"] != self._snapshot_stamp):
            self._snapshot, self._snapshot_stamp = self._tracker.snapshot(), totals["frames"]
        return final, self._snapshot if with_snapshot else _NO_ROWS, self._info(totals)

    def _info(self, totals: Totals) -> TraceInfo:
        return TraceInfo(
            Source.CAPTURE,
            inputs=tuple(map(name_of, self._playback.paths)),
            start_us=totals["start_us"] if totals["start_us"] >= 0 else None,
            clock_us=totals["clock_us"] if totals["clock_us"] >= 0 else None,
            ports=self._ports,
            senses=SENSES,
            seen=totals["frames"],
            lost=_nonzero(
                {
                    "packets dropped while capturing": totals["dropped"],
                    "waiting connects evicted": totals["evicted_waiting"],
                    "open connections evicted": totals["evicted_open"],
                    "contested addresses evicted": totals["forgotten_contests"],
                }
            ),
            skipped=_nonzero(
                {
                    "headers cut off by the snap length": totals["cut_short"],
                    "malformed": totals["malformed"],
                    "nested too deep": totals["too_deep"],
                    "encrypted (ESP or MACsec)": totals["encrypted"],
                    "unsupported link type": totals["unknown_link"],
                    "incomplete IP fragments": totals["lone_fragments"],
                    "after their connection's row was written": totals["stragglers"],
                }
            ),
            warnings=tuple(self._playback.warnings),
            progress=self._playback.progress,
        )


def _nonzero(counts: Mapping[str, int]) -> dict[str, int]:
    return {reason: count for reason, count in counts.items() if count}


def _ahead(steps: Generator[_Step, None, None]) -> Generator[_Step, None, None]:
    """Run `steps` on a thread of its own, a little ahead of the caller."""
    handed: queue.Queue[_Step | BaseException | None] = queue.Queue(TICKS_AHEAD)
    unwanted = threading.Event()

    def work() -> None:
        try:
            with closing(steps):
                for step in steps:
                    handed.put(step)
                    if unwanted.is_set():
                        return
            handed.put(None)
        except BaseException as error:
            handed.put(error)

    worker = threading.Thread(target=work, name="capture", daemon=True)
    worker.start()
    try:
        while (item := handed.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        unwanted.set()
        while not handed.empty():
            handed.get()
