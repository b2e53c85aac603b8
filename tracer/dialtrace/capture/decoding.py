"""A thread that decodes captures a little ahead of whoever takes the rows.

Nothing here imports pyarrow, so that decoding can begin while it loads.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from dialtrace.capture.playback import Playback, first_time_us, new_tracker
from dialtrace.capture.prefetch import Prefetch
from dialtrace.errors import DialtraceError

if TYPE_CHECKING:
    from dialtrace.capture._tracker import Totals
    from dialtrace.flows.batches import NativeRows

STEP_ROWS = 16_384
STEP_S = 0.25
PREFETCHED_STEPS = 3  # about 6 MB each
SNAPSHOT_STEP_ROWS = 8 * STEP_ROWS  # a snapshot is costly, so with them steps are fewer
SNAPSHOT_SHARE = 0.2  # of the time, at most, however many connections are open
LIVE_LINGER_S = 1.0  # how long a closed connection on a live pipe waits for its last packets

_NO_ROWS: NativeRows = (0, {})


class Step(NamedTuple):
    final: NativeRows
    open: NativeRows
    lookups: NativeRows
    totals: Totals
    vrrp_addresses: tuple[str, ...]
    warnings: tuple[str, ...]
    gaps: tuple[tuple[int, int], ...]
    clock_steps: tuple[tuple[int, int], ...]
    progress: float | None


class Decoding:
    """Begins at once. Iterate over it for the steps, and close it."""

    def __init__(
        self,
        paths: Sequence[str],
        *,
        ports: frozenset[int] | None = None,
        until_us: int | None = None,
        snapshots: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self._tracker = new_tracker(ports=ports, until_us=until_us)
        self._step_rows = SNAPSHOT_STEP_ROWS if snapshots else STEP_ROWS
        self._playback = Playback(paths, self._tracker, self._step_rows)
        self.paths, self.ports = self._playback.paths, ports
        self._snapshots, self._stop = snapshots, stop or threading.Event()
        self._snapshot, self._snapshot_frames = _NO_ROWS, 0
        self._flushed_at_s, self._flushed_frames, self._flushed_wait_s = time.monotonic(), 0, 0.0
        self._closed = False
        self._prefetch = Prefetch(self._steps(), PREFETCHED_STEPS, "capture")

    def __iter__(self) -> Iterator[Step]:
        return iter(self._prefetch)

    def close(self) -> None:
        self._closed = True
        self._prefetch.close()

    def _steps(self) -> Generator[Step, None, None]:
        tracker, playback = self._tracker, self._playback
        due_s = time.monotonic() + STEP_S
        with closing(playback.steps()) as chunks:
            for _ in chunks:
                if self._closed:
                    return
                if self._stop.is_set():
                    if (progress := playback.progress) is not None and progress < 1:
                        playback.warnings.append(f"stopped after reading {progress:.0%} of the capture")
                    break
                now_s = time.monotonic()
                self._flush_if_live(now_s)
                if now_s >= due_s or tracker.final_count() >= self._step_rows:
                    step = self._step(self._snapshots)
                    due_s = now_s + max(STEP_S, (time.monotonic() - now_s) / SNAPSHOT_SHARE)
                    yield step
        tracker.finish()
        while tracker.flush(tracker.totals()["frames"], max(self._step_rows - tracker.final_count(), 0)):
            yield self._step(self._snapshots)
        last = self._step(False)
        del self._tracker, self._playback  # their memory is not needed while the last rows are written
        yield last

    def _flush_if_live(self, now_s: float) -> None:
        """A writer that mostly keeps us waiting is capturing now, and its user wants rows now."""
        elapsed_s, waited_s = now_s - self._flushed_at_s, self._playback.waited_s
        if elapsed_s < LIVE_LINGER_S:
            return
        if waited_s - self._flushed_wait_s > elapsed_s / 2:
            self._tracker.flush(self._flushed_frames, STEP_ROWS)
        self._flushed_at_s, self._flushed_wait_s = now_s, waited_s
        self._flushed_frames = self._tracker.totals()["frames"]

    def _step(self, with_snapshot: bool) -> Step:
        final, totals = self._tracker.take_final(), self._tracker.totals()
        if with_snapshot and (final[0] or totals["frames"] != self._snapshot_frames):
            self._snapshot, self._snapshot_frames = self._tracker.snapshot(), totals["frames"]
        still_open = self._snapshot if with_snapshot else _NO_ROWS
        playback = self._playback
        return Step(
            final,
            still_open,
            self._tracker.take_lookups(),
            totals,
            self._tracker.vrrp_addresses(),
            tuple(playback.warnings),
            tuple(playback.gaps),
            tuple(playback.clock_steps),
            playback.progress,
        )


def head_start(
    arguments: Sequence[str], ports: frozenset[int] | None, stop: threading.Event | None
) -> Decoding | None:
    """Begin on a command's inputs if each is simply a capture file. Otherwise leave them untouched."""
    try:
        if arguments and all(
            name != "-" and os.path.isfile(name) and first_time_us(name) >= 0 for name in arguments
        ):
            return Decoding(arguments, ports=ports, stop=stop)
    except DialtraceError:
        pass
    return None
