"""One file of a recording: the rows that became final in a span of time, then those still open at its end.

Its name says what a reader needs in order to choose files, so listing a recording opens none.
"""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write
from dialtrace.flows.lookups import LOOKUPS_MISSING, no_lookups
from dialtrace.flows.schema import conform
from dialtrace.flows.tick import TraceInfo
from dialtrace.store.encoding import FLOWS, LOOKUPS
from dialtrace.store.footer import Footer, SegmentMark
from dialtrace.store.locations import FileLocation, open_file
from dialtrace.store.lookups import (
    SUFFIX,
    lookups_beside,
    read_lookups,
    remove_lookups,
    without_lookups,
)
from dialtrace.store.reader import open_table
from dialtrace.text import moment

_TIME = r"(\d{8}T\d{6}\.\d{6}Z)"
_NAME = re.compile(
    rf"{_TIME}_{_TIME}_([0-9a-f]{{8}})_(?:(\d{{6,}})-)?(\d{{6,}})(?:_([\w.~%-]+))?\.parquet", re.ASCII
)
_LONGEST_NODE = 150  # a file's name has at most 255 bytes; a longer node is only in the footer
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)  # a recorder on a quiet node holds tens of thousands
class Segment:
    location: str
    node: str | None
    start_us: int
    end_us: int
    recording: str  # stays the same when a recorder restarts on its directory
    sequence: int
    first_sequence: int  # lower than `sequence` in one that was compacted from several

    @property
    def name(self) -> str:
        return os.path.basename(self.location)

    @property
    def lookups_location(self) -> str:
        return lookups_beside(self.location, in_recording=True)

    def holds(self, other: "Segment") -> bool:
        """Whether the other is a copy of this one, or one of those that it was compacted from."""
        return (
            (self.recording, self.node) == (other.recording, other.node)
            and self.first_sequence <= other.first_sequence <= other.sequence <= self.sequence
            and self.start_us <= other.start_us <= self.end_us
        )


@dataclass(frozen=True)
class SegmentContent:
    final: pa.Table
    still_open: pa.Table
    lookups: pa.Table
    info: TraceInfo  # of its own span
    mark: SegmentMark

    @property
    def lacks_lookups(self) -> bool:
        return LOOKUPS_MISSING in self.info.lost

    def after(self, sequence: int) -> "SegmentContent":
        """A compacted segment without what was in those up to that number."""
        earlier = self.mark.compacted[: max(0, len(self.mark.compacted) - (self.mark.sequence - sequence))]
        if not earlier:
            return self
        rows, lookups = (max(0, sum(counts)) for counts in zip(*earlier, strict=True))
        return replace(self, final=self.final[rows:], lookups=self.lookups[lookups:])


@dataclass(frozen=True)
class EncodedSegment:
    segment: Segment
    files: Mapping[str, pa.Buffer]  # by path, in the order in which they must appear


def segment_named(location: FileLocation) -> Segment | None:
    """What a name says, if it is a segment's."""
    match = _NAME.fullmatch(os.path.basename(location))
    if not match:
        return None
    start, end, recording, first, sequence, node = match.groups()
    try:
        span_us = [
            (datetime.fromisoformat(time) - _EPOCH) // timedelta(microseconds=1) for time in (start, end)
        ]
    except ValueError:
        return None
    node = node and sys.intern(unquote(node))
    return Segment(
        str(location),
        node,
        span_us[0],
        span_us[1],
        sys.intern(recording),
        int(sequence),
        int(first or sequence),
    )


def segment_inside(location: FileLocation) -> Segment | None:
    """What a file's footer says, if it is a segment's and can be read."""
    try:
        with open_file(location) as source:
            if source.read(4) != b"PAR1":
                return None
        with open_table(location) as file:
            info, mark = file.footer.info, file.footer.segment
    except (DialtraceError, OSError):
        return None
    if mark is None or info.start_us is None or info.clock_us is None:
        return None
    return Segment(
        str(location),
        info.node,
        info.start_us,
        info.clock_us,
        mark.recording,
        mark.sequence,
        mark.first_sequence,
    )


def segment_at(location: FileLocation) -> Segment | None:
    """The segment at a location, also where it has been renamed. None for any other file."""
    if str(location).endswith(SUFFIX):
        return None
    named = segment_named(location)
    return named if named and named.node else segment_inside(location) or named


def encode_segment(directory: Path, content: SegmentContent) -> EncodedSegment:
    info, mark = content.info, content.mark
    if info.start_us is None or info.clock_us is None:
        raise ValueError("a segment needs a start and an end")
    parts = [moment(time_us).strftime("%Y%m%dT%H%M%S.%fZ") for time_us in (info.start_us, info.clock_us)]
    first = f"{mark.first_sequence:06d}-" if mark.compacted else ""
    parts += [mark.recording, f"{first}{mark.sequence:06d}"]
    node = quote(info.node or "", safe="", errors="replace")
    if 0 < len(node) <= _LONGEST_NODE:
        parts.append(node)
    path = str(directory / f"{'_'.join(parts)}.parquet")
    segment = Segment(
        path, info.node, info.start_us, info.clock_us, mark.recording, mark.sequence, mark.first_sequence
    )
    footer, tight = Footer(info, mark, lookups=content.lookups.num_rows), bool(mark.compacted)
    files = {}
    if footer.lookups:
        files[segment.lookups_location] = LOOKUPS.as_parquet(
            content.lookups, replace(footer, segment=None), tight=tight
        )
    files[path] = FLOWS.as_parquet(
        conform(pa.concat_tables([content.final, content.still_open])), footer, tight=tight
    )
    return EncodedSegment(segment, files)


def publish(encoded: EncodedSegment) -> None:
    try:
        for location, content in encoded.files.items():
            with atomic_output(Path(location)) as file:
                file.write(content)
    except (OSError, DialtraceError) as error:
        remove_lookups(encoded.segment.lookups_location)
        if isinstance(error, OSError):
            raise cannot_write(Path(location), error) from error
        raise


def read_segment(
    segment: Segment, columns: Sequence[str] | None = None, coded: bool = False
) -> SegmentContent:
    with open_table(segment.location, coded=coded) as file:
        footer = file.footer
        if footer.segment is None:
            raise DialtraceError(f"{segment.location} is named as a segment but is not one. Rename it.")
        rows = file.table(columns)
    info, lookups = footer.info, no_lookups()
    try:
        if tables := list(read_lookups(segment.location, footer)):
            lookups = pa.concat_tables(tables)
    except DialtraceError as error:
        info = without_lookups(segment.location, footer, error)
    final_rows = rows.num_rows - footer.segment.open_rows
    return SegmentContent(rows.slice(0, final_rows), rows.slice(final_rows), lookups, info, footer.segment)
