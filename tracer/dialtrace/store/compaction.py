"""Turn an hour's finished segments into one, since a reader pays for each file however few rows it has.

The new file appears before the old ones go, and its name says which it stands for. So a crash or a
reader at any moment finds every row, and counts it once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.flows.arrays import flat
from dialtrace.flows.masks import any_of
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.coverage import combine
from dialtrace.store.segment import EncodedSegment, Segment, SegmentContent, encode_segment, read_segment

PERIOD_US = 3_600_000_000
_MOST_SEGMENTS = 240  # so that a very short --rotate does not wait an hour
_MOST_ROWS = 32_768  # about 20 MB in memory
_LASTING_STALL_US = 1_000_000
_LASTING_WAIT_US = 5_000_000


def finished_periods(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Of one recording's segments, in order, those of each hour that a later segment has closed."""
    hours = [list(group) for _, group in groupby(segments, lambda each: each.start_us // PERIOD_US)]
    batches = [hour[at : at + _MOST_SEGMENTS] for hour in hours for at in range(0, len(hour), _MOST_SEGMENTS)]
    return iter(batches[:-1])


def compacted(directory: Path, segments: Sequence[Segment], most_bytes: int) -> Iterator[EncodedSegment]:
    """A new segment for each run of these that can be one, and is no larger than `most_bytes`."""
    run: _Run | None = None
    for segment in segments:
        try:
            content = read_segment(segment)
        except DialtraceError:
            content = None  # it stays as it is, for readers to report
        if content and (
            content.mark.compacted or content.lacks_lookups or content.mark.sequence != segment.sequence
        ):
            content = None
        size = Path(segment.location).stat().st_size if content else 0
        if run and not (content and run.goes_on_with(content) and run.size + size <= most_bytes):
            yield from run.encoded(directory)
            run = None
        if content:
            run = run or _Run(content)
            run.add(content, size)
    if run:
        yield from run.encoded(directory)


class _Run:
    def __init__(self, first: SegmentContent) -> None:
        self.size = 0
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
        self._counts.append((content.final.num_rows, content.lookups.num_rows))

    def goes_on_with(self, content: SegmentContent) -> bool:
        before, after = self._last.info, content.info
        return (
            content.mark.sequence == self._last.mark.sequence + 1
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
        if len(self._counts) > 1:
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
