"""One file of a recording: the rows that became final in a span of time, then those still open at its end.

Its name says what a reader needs in order to choose files, so listing a recording opens none.
"""

import os
import re
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write
from dialtrace.flows.tick import TraceInfo
from dialtrace.store.footer import Footer, SegmentMark
from dialtrace.store.locations import Location, open_file
from dialtrace.store.parquet import as_parquet, open_flows
from dialtrace.text import moment

_TIME = r"(\d{8}T\d{6}\.\d{6}Z)"
_NAME = re.compile(rf"{_TIME}_{_TIME}_([0-9a-f]{{8}})_(\d{{6,}})(?:_([\w.~%-]+))?\.parquet", re.ASCII)
_LONGEST_NODE = 160  # a file's name has at most 255 bytes; a longer node is only in the footer
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)  # a recorder on a quiet node holds tens of thousands
class Segment:
    location: str
    node: str | None
    start_us: int
    end_us: int
    recording: str  # stays the same when a recorder restarts on its directory
    sequence: int

    @property
    def name(self) -> str:
        return os.path.basename(self.location)


def segment_named(location: Location) -> Segment | None:
    """What a name says, if it is a segment's."""
    match = _NAME.fullmatch(os.path.basename(location))
    if not match:
        return None
    start, end, recording, sequence, node = match.groups()
    try:
        span_us = [
            (datetime.fromisoformat(time) - _EPOCH) // timedelta(microseconds=1) for time in (start, end)
        ]
    except ValueError:
        return None
    node = node and sys.intern(unquote(node))
    return Segment(str(location), node, span_us[0], span_us[1], sys.intern(recording), int(sequence))


def segment_inside(location: Location) -> Segment | None:
    """What a file's footer says, if it is a segment's and can be read."""
    try:
        with open_file(location) as source:
            if source.read(4) != b"PAR1":
                return None
        with open_flows(location) as file:
            info, mark = file.footer.info, file.footer.segment
    except (DialtraceError, OSError):
        return None
    if mark is None or info.start_us is None or info.clock_us is None:
        return None
    return Segment(str(location), info.node, info.start_us, info.clock_us, mark.recording, mark.sequence)


def segment_at(location: Location) -> Segment | None:
    """The segment at a location, also where it has been renamed. None for any other file."""
    named = segment_named(location)
    return named if named and named.node else segment_inside(location) or named


def encode_segment(
    directory: Path, final: pa.Table, still_open: pa.Table, info: TraceInfo, *, recording: str, sequence: int
) -> tuple[Segment, pa.Buffer]:
    if info.start_us is None or info.clock_us is None:
        raise ValueError("a segment needs a start and an end")
    parts = [moment(time_us).strftime("%Y%m%dT%H%M%S.%fZ") for time_us in (info.start_us, info.clock_us)]
    parts += [recording, f"{sequence:06d}"]
    node = quote(info.node or "", safe="", errors="replace")
    if 0 < len(node) <= _LONGEST_NODE:
        parts.append(node)
    path = directory / f"{'_'.join(parts)}.parquet"
    footer = Footer(info, SegmentMark(recording, sequence, still_open.num_rows))
    content = as_parquet(pa.concat_tables([final, still_open]), footer)
    return Segment(str(path), info.node, info.start_us, info.clock_us, recording, sequence), content


def publish(segment: Segment, content: pa.Buffer) -> None:
    path = Path(segment.location)
    try:
        with atomic_output(path) as file:
            file.write(content)
    except OSError as error:
        raise cannot_write(path, error) from error


def write_segment(
    directory: Path, final: pa.Table, still_open: pa.Table, info: TraceInfo, *, recording: str, sequence: int
) -> Segment:
    segment, content = encode_segment(
        directory, final, still_open, info, recording=recording, sequence=sequence
    )
    publish(segment, content)
    return segment


def read_segment(
    segment: Segment, columns: list[str] | None = None, coded: bool = False
) -> tuple[pa.Table, pa.Table, TraceInfo]:
    """Its final rows, its open ones, and what it says of its own span."""
    with open_flows(segment.location, coded) as file:
        mark = file.footer.segment
        if mark is None:
            raise DialtraceError(f"{segment.location} is named as a segment but is not one. Rename it.")
        rows = file.table(columns)
        final_rows = rows.num_rows - mark.open_rows
        return rows.slice(0, final_rows), rows.slice(final_rows), file.footer.info
