"""Fold finished segments into one for each hour, since a reader pays for each file however few rows it has.

The new file appears before the old ones go, and its name says which it stands for. So a crash or a
reader at any moment finds every row, and counts it once.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.flows.arrays import flat
from dialtrace.flows.masks import any_of
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.coverage import combine
from dialtrace.store.segment import EncodedSegment, Segment, SegmentContent, encode_segment, read_segment

_HOUR_US = 3_600_000_000
_EVERY_US = 600_000_000
_EVERY_SEGMENTS = 60  # for a short --rotate
_MOST_SEGMENTS = 3600  # each takes a few bytes of the metadata
_MOST_ROWS = 32_768  # about 20 MB in memory
_LASTING_STALL_US = 1_000_000
_LASTING_WAIT_US = 5_000_000


def next_batch(segments: Sequence[Segment], done_sequence: int) -> list[Segment]:
    """Of a recording's segments, in order, those that are due, after the file that they may be added to.

    Never the newest, from which a restart takes the open connections.
    """
    first = bisect_right(segments, done_sequence, key=lambda each: each.sequence)
    for end in range(first + 1, len(segments)):
        start_us, hour = segments[first].start_us, segments[first].start_us // _HOUR_US
        if (
            end - first >= _EVERY_SEGMENTS
            or segments[end].start_us - start_us >= _EVERY_US
            or segments[end].start_us // _HOUR_US != hour
        ):
            in_same_hour = first > 0 and segments[first - 1].start_us // _HOUR_US == hour
            return list(segments[first - in_same_hour : end])
    return []


def compacted(directory: Path, segments: Sequence[Segment], most_bytes: int) -> Iterator[EncodedSegment]:
    """A new segment for each run of these that can be one, and is no larger than `most_bytes`."""
    run: _Compaction | None = None
    for segment in segments:
        try:
            content = read_segment(segment)
        except DialtraceError:
            content = None  # it stays as it is, for readers to report
        if content and (content.lacks_lookups or content.mark.sequence != segment.sequence):
            content = None
        size = Path(segment.location).stat().st_size if content else 0
        if run and not (content and run.goes_on_with(content) and run.size + size <= most_bytes):
            yield from run.encoded(directory)
            run = None
        if content:
            run = run or _Compaction(content)
            run.add(content, size)
    if run:
        yield from run.encoded(directory)


class _Compaction:
    def __init__(self, first: SegmentContent) -> None:
        self.size = self._files = 0
        self._last = first
        self._rows, self._lookups = RowBuffer(), RowBuffer(first.lookups[:0])
        self._info = first.info
        self._counts: list[tuple[int, int]] = []

    def add(self, content: SegmentContent, size: int) -> None:
        if self._counts:
            self._info = combine([self._info, content.info])
        self._last, self.size = content, self.size + size
        self._rows.add(content.final)
        self._lookups.add(content.lookups)
        self._counts += content.mark.compacted or [(content.final.num_rows, content.lookups.num_rows)]
        self._files += 1

    def goes_on_with(self, content: SegmentContent) -> bool:
        before, after = self._last.info, content.info
        return (
            content.mark.first_sequence == self._last.mark.sequence + 1
            and len(self._counts) < _MOST_SEGMENTS
            and (before.clock_us or 0) <= (after.start_us or 0)
            and (before.node, before.ports, before.capabilities)
            == (after.node, after.ports, after.capabilities)
            and self._rows.rows + self._lookups.rows + content.final.num_rows <= _MOST_ROWS
            and not self._shows_trouble_that_ends(content)
        )

    def _shows_trouble_that_ends(self, later: SegmentContent) -> bool:
        """Only the last snapshot is kept, and a connection that recovers has no sign of its trouble."""
        stuck = _stuck(self._last.still_open)
        still = pa.concat_arrays([_stuck(later.final), _stuck(later.still_open)]) if len(stuck) else stuck
        return bool(pc.is_in(stuck, still).false_count)

    def encoded(self, directory: Path) -> Iterator[EncodedSegment]:
        if self._files > 1:
            mark = replace(self._last.mark, compacted=tuple(self._counts))
            rows, lookups = self._rows.take(), self._lookups.take()
            yield encode_segment(
                directory, SegmentContent(rows, self._last.still_open, lookups, self._info, mark)
            )


def _stuck(rows: pa.Table) -> pa.Array:
    stuck = any_of(
        pc.greater_equal(flat(rows, "stall_us"), _LASTING_STALL_US),
        pc.greater_equal(flat(rows, "unanswered_us"), _LASTING_WAIT_US),
    )
    return flat(rows, "id").filter(stuck)
