"""Read a recording, also while it is being written and compacted.

Every row that is open at the end of one segment is in the next, open or final. So a recording is
the final rows of all its segments and the open rows of the last, and nothing needs matching up.
"""

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.coverage import combine
from dialtrace.store.encoding import BATCH_ROWS
from dialtrace.store.locations import FileLocation, MissingFileError, is_remote, list_files
from dialtrace.store.parquet import no_rows_of
from dialtrace.store.segment import Segment, SegmentContent, read_segment, segment_at, segment_named
from dialtrace.text import utc

UNREADABLE = "unreadable segments"

_SEGMENTS_A_TICK = 256  # so that a long quiet recording still shows progress
_REQUESTS_AT_ONCE = 8  # a small object costs round trips, not bandwidth
_LEAST_STEP_US = 1_000_000

_Read = Callable[[], SegmentContent]


def segments(location: FileLocation) -> list[Segment]:
    """The segments at or under a location, of any number of nodes, by node and then in order of writing."""
    found = (segment_at(path) for path, _ in list_files(location))
    return in_order(segment for segment in found if segment)


def in_order(unordered: Iterable[Segment]) -> list[Segment]:
    """A recording is ordered by sequence, which a clock set back cannot upset.

    Copies count once, and a compacted segment stands for those that it was made of.
    """
    found = list(unordered)
    began_us: dict[str, int] = {}
    for each in found:
        began_us[each.recording] = min(each.start_us, began_us.get(each.recording, each.start_us))
    found.sort(
        key=lambda s: (
            s.node or "",
            began_us[s.recording],
            s.recording,
            s.first_sequence,
            -s.sequence,
            s.start_us,
        )
    )
    kept: list[Segment] = []
    for each in found:
        if not (kept and kept[-1].holds(each)):
            kept.append(each)
    return kept


def read_segments(
    chosen: Sequence[Segment],
    *,
    since_us: int | None = None,
    until_us: int | None = None,
    columns: Sequence[str] | None = None,
    coded: bool = False,
) -> Generator[Tick, None, None]:
    """The connections and lookups in those of one node's segments that touch the window.

    With `coded`, ticks that have connects have their text dictionary-encoded.
    """
    wanted = [
        each
        for each in in_order(chosen)
        if (since_us is None or each.end_us >= since_us) and (until_us is None or each.start_us <= until_us)
    ]
    nothing = no_rows_of(columns)
    rows, lookups, spans = RowBuffer(nothing), RowBuffer(no_lookups()), _Spans(chosen[0].node)
    last_open: dict[str, pa.Table] = {}
    if not wanted:
        first_us, last_us = min(each.start_us for each in chosen), max(each.end_us for each in chosen)
        spans.note(
            f"the recording of {chosen[0].node} has nothing between --since and --until: "
            f"it runs from {utc(first_us)} to {utc(last_us)}."
        )

    def tick(progress: float) -> Tick:
        return Tick(rows.take(), nothing, replace(spans.total(), progress=progress), lookups.take())

    read = partial(read_segment, columns=columns, coded=coded)
    for count, (segment, content) in enumerate(_contents(wanted, read), 1):
        if isinstance(content, DialtraceError):
            spans.miss(segment, content)
            continue
        last_open[segment.recording] = content.still_open
        rows.add(content.final)
        lookups.add(content.lookups)
        spans.add(segment, content.info)
        if count < len(wanted) and (rows.rows + lookups.rows >= BATCH_ROWS or count % _SEGMENTS_A_TICK == 0):
            yield tick(count / len(wanted))
    for still_open in last_open.values():
        rows.add(still_open)
    yield tick(1.0)


def _contents(
    wanted: Sequence[Segment], read: Callable[[Segment], SegmentContent]
) -> Iterator[tuple[Segment, SegmentContent | DialtraceError]]:
    """Where a segment has been compacted since it was listed, its rows come from the new file."""
    done: Segment | None = None
    for segment, listed in _reads(wanted, read):
        follows = done is not None and done.recording == segment.recording
        if done and follows and done.first_sequence < done.sequence >= segment.sequence:
            continue
        after = done.sequence if done and follows else segment.first_sequence - 1
        try:
            # A listing that is made during a compaction can lack both the old files and the new.
            if after + 1 < segment.first_sequence and (skipped := _compacted(segment, after + 1)):
                done = skipped
                yield skipped, read(skipped).after(after)
                if (after := skipped.sequence) >= segment.sequence:
                    continue
            content = None
            with suppress(MissingFileError):
                content = listed()
            if content is None or (content.lacks_lookups and not os.path.exists(segment.location)):
                segment = _compacted(segment, segment.sequence) or segment
                content = read(segment)
            done = segment
            yield segment, content.after(after)
        except DialtraceError as error:
            yield segment, error


def _compacted(neighbour: Segment, sequence: int) -> Segment | None:
    """The compacted segment in the same directory that holds one of that number."""
    folder = os.path.dirname(neighbour.location)
    with suppress(OSError):
        for name in [] if is_remote(folder) else os.listdir(folder or "."):
            found = segment_named(os.path.join(folder, name)) if f"_{neighbour.recording}_" in name else None
            if found and found.first_sequence <= sequence <= found.sequence != found.first_sequence:
                return found
    return None


def _reads(
    wanted: Sequence[Segment], read: Callable[[Segment], SegmentContent]
) -> Iterator[tuple[Segment, _Read]]:
    """Each segment with the call that gives its content. Remote ones are fetched a few at a time."""
    if not any(is_remote(each.location) for each in wanted):
        yield from ((each, partial(read, each)) for each in wanted)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "fetch") as pool:
        prefetched: deque[tuple[Segment, _Read]] = deque()
        for each in wanted:
            prefetched.append((each, pool.submit(read, each).result))
            if len(prefetched) == _REQUESTS_AT_ONCE:
                yield prefetched.popleft()
        yield from prefetched


class _Spans:
    """The sum of the segments read so far."""

    def __init__(self, node: str | None) -> None:
        self._node = node
        self._infos: list[TraceInfo] = []
        self._last: Segment | None = None

    def add(self, segment: Segment, info: TraceInfo) -> None:
        last, self._last = self._last, segment
        if last and last.recording == segment.recording and last.sequence < segment.sequence:
            if segment.first_sequence <= last.sequence:  # compacted as we read: some of it is counted
                total = self.total()
                info = replace(info, seen=0, lost=dict(Counter(info.lost) - Counter(total.lost)))
            elif last.end_us - segment.start_us > _LEAST_STEP_US and not info.clock_steps:
                info = replace(info, clock_steps=((segment.start_us, segment.start_us - last.end_us),))
        self._infos.append(info)

    def note(self, warning: str) -> None:
        self._infos.append(replace(self._no_time(), warnings=(warning,)))

    def miss(self, segment: Segment, error: DialtraceError) -> None:
        if isinstance(error, MissingFileError) and not self._infos:
            return  # the recorder has just removed its oldest: the recording starts later, that is all
        span = ((segment.start_us, segment.end_us),)
        self._infos.append(
            replace(
                self._no_time(),
                start_us=segment.start_us,
                clock_us=segment.end_us,
                gaps=span,
                lost={UNREADABLE: 1},
                lossy=span,
                warnings=(f"skipped a segment: {error}",),
            )
        )

    def total(self) -> TraceInfo:
        if not self._infos:
            return self._no_time()
        self._infos = [combine(self._infos)]
        return self._infos[0]

    def _no_time(self) -> TraceInfo:
        """A span that covers no time, and so takes no port or capability away from the others."""
        return TraceInfo(Source.LIVE, self._node, capabilities=frozenset(Capability))
