"""The flight recorder: cuts a live trace into segments, by the trace's own clock."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.schema import EndReason, no_rows, with_columns
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.store import coverage
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.directory import RecordingDirectory, Retention, Usage
from dialtrace.store.footer import SegmentMark
from dialtrace.store.restart import Restart
from dialtrace.store.segment import SegmentContent, encode_segment, read_segment
from dialtrace.store.upload import Uploader
from dialtrace.text import counted

UNWRITTEN = "rows not written to disk"

# A storm ends a segment early, so that neither memory nor one file's share of --keep grows with it.
_MOST_ROWS = 16_384
_FEWEST_ROWS = 256
_KEEP_BYTES_A_ROW = 400  # a stored row takes under a quarter of this
_WARN_EVERY_US = 60_000_000


class Recorder:
    """Takes ticks with snapshots. Leaving the `with` block writes what is left, however it is left."""

    def __init__(
        self, path: Path, rotate_s: float, retention: Retention, warn: Callable[[str], None]
    ) -> None:
        self.unwritten_rows = 0
        self._rotate_us = round(rotate_s * 1e6)
        self._most_rows = max(_FEWEST_ROWS, min(_MOST_ROWS, retention.keep_bytes // _KEEP_BYTES_A_ROW))
        self._warn = warn
        self._rows, self._lookups = RowBuffer(), RowBuffer(no_lookups())
        self._latest: Tick | None = None  # since the last cut
        self._cut: TraceInfo | None = None
        self._start_us: int | None = None
        self._unwritten: TraceInfo | None = None  # the spans that failed since the last one that did not
        self._warned_us = 0
        self._writing: Future[None] | None = None
        self._compacting: Future[None] | None = None
        with ExitStack() as resources:
            self._directory = RecordingDirectory(path, retention, warn)
            resources.callback(self._directory.close)
            self._sequence = self._directory.first_sequence
            self._restart = Restart(*self._left_open(), self._sequence)
            self._uploader = Uploader(self._directory, retention.upload, warn) if retention.upload else None
            if self._uploader:
                resources.callback(self._uploader.close)
            self._compactor = resources.enter_context(ThreadPoolExecutor(1, "compaction"))
            # A slow disk must not keep the probes' buffer waiting.
            self._thread = resources.enter_context(ThreadPoolExecutor(1, "segments"))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._resources:
            if self._latest is not None:
                self._end_segment(self._latest)
            self.flush()
            if self.unwritten_rows:
                self._warn(f"{counted(self.unwritten_rows, 'row')} in all could not be written.")

    def add(self, tick: Tick) -> None:
        clock_us = tick.info.clock_us
        if clock_us is None:
            return
        if self._start_us is None:
            self._start_us = clock_us if tick.info.start_us is None else tick.info.start_us
        self._rows.add(tick.final)
        self._lookups.add(tick.lookups)
        self._latest = tick
        if (
            not 0 <= clock_us - self._start_us < self._rotate_us
            or max(self._rows.rows, self._lookups.rows) >= self._most_rows
        ):
            self._end_segment(tick)

    def flush(self) -> None:
        """Wait for what is being written."""
        self._finish_writing()
        self._finish_compacting()

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def usage(self) -> Usage:
        return self._directory.usage()

    def _left_open(self) -> tuple[pa.Table, int]:
        for segment in self._directory.newest_first()[:1]:
            try:
                return read_segment(segment).still_open, segment.end_us
            except DialtraceError as error:
                self._warn(f"open connections start new rows, since the last segment is unreadable: {error}")
        return no_rows(), 0

    def _end_segment(self, tick: Tick) -> None:
        assert self._start_us is not None and tick.info.clock_us is not None
        span = coverage.since(self._cut, tick.info, min(self._start_us, tick.info.clock_us))
        self._cut, self._start_us, self._latest = tick.info, tick.info.clock_us, None
        self._finish_writing()
        self._writing = self._thread.submit(
            self._write, self._rows.take(), tick.open, self._lookups.take(), span
        )

    def _write(self, rows: pa.Table, snapshot: pa.Table, lookups: pa.Table, span: TraceInfo) -> None:
        final, still_open = self._restart.join(*_by_state(rows, snapshot))
        if span.node is not None:
            final, still_open, lookups = (
                _observed_at(each, span.node) for each in (final, still_open, lookups)
            )
        if self._unwritten:
            span = coverage.combine([self._unwritten, span])
        mark = SegmentMark(self._directory.recording, self._sequence, still_open.num_rows)
        encoded = encode_segment(self._directory.path, SegmentContent(final, still_open, lookups, span, mark))
        self._sequence += 1
        try:
            self._directory.store(encoded)
        except DialtraceError as error:
            self._give_up(final.num_rows + lookups.num_rows, span, encoded.segment.end_us, error)
            return
        if self._unwritten:
            lost = counted(self._unwritten.lost.get(UNWRITTEN, 0), "row")
            self._warn(f"recording has resumed; {lost} lost.")
            self._unwritten = None
        if self._uploader:
            self._uploader.wake()
        if self._compacting is None or self._compacting.done():
            self._finish_compacting()
            self._compacting = self._compactor.submit(self._directory.compact)

    def _finish_compacting(self) -> None:
        if self._compacting:
            self._compacting.result()

    def _give_up(self, rows: int, span: TraceInfo, now_us: int, error: DialtraceError) -> None:
        """The span's time becomes a gap, and its counts go into the next segment that is written."""
        self.unwritten_rows += rows
        lost = Counter(span.lost) + Counter({UNWRITTEN: rows})
        if not self._unwritten or now_us - self._warned_us >= _WARN_EVERY_US:
            self._warned_us = now_us
            reason = getattr(error.__cause__, "strerror", None) or error
            self._warn(
                f"cannot write a segment in {self._directory.path}: {reason}; "
                f"{counted(lost[UNWRITTEN], 'row')} lost so far. Recording resumes as soon as it can."
            )
        lossy = (*span.lossy, (min(span.start_us or now_us, now_us - 1), now_us))
        self._unwritten = replace(span, start_us=None, clock_us=None, gaps=(), lost=dict(lost), lossy=lossy)


def _by_state(rows: pa.Table, snapshot: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A trace's last tick hands over its open rows as final, but a later run may yet see them end."""
    is_open = pc.fill_null(pc.equal(rows["end_reason"], EndReason.OPEN.value), False)
    if not pc.any(is_open).as_py():
        return rows, snapshot
    return rows.filter(pc.invert(is_open)), pa.concat_tables([rows.filter(is_open), snapshot])


def _observed_at(rows: pa.Table, node: str) -> pa.Table:
    """Other tools read many nodes' segments together, and see only the rows."""
    return with_columns(rows, node=pc.fill_null(rows["node"], node))
