"""Read a recording, also while it is being written.

Every row that is open at the end of one segment is in the next, open or final. So a recording is
the final rows of all its segments and the open rows of the last, and nothing needs matching up.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.columns import TIME
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.coverage import combine, within
from dialtrace.store.locations import Location, MissingFileError, is_remote, list_files
from dialtrace.store.parquet import READ_BATCH_ROWS, no_rows_of
from dialtrace.store.segment import Segment, read_segment, segment_at
from dialtrace.text import utc

UNREADABLE = "unreadable segments"

_SEGMENTS_A_TICK = 256  # so that a long quiet recording still shows progress
_REQUESTS_AT_ONCE = 8  # a small object costs round trips, not bandwidth
_WINDOW_COLUMNS = ("start_time", "end_time")

_Read = Callable[[], tuple[pa.Table, pa.Table, TraceInfo]]


def segments(location: Location) -> list[Segment]:
    """The segments at or under a location, of any number of nodes, by node and then in order of writing."""
    found = (segment_at(path) for path, _ in list_files(location))
    return in_order(segment for segment in found if segment)


def in_order(unordered: Iterable[Segment]) -> list[Segment]:
    """A recording is ordered by sequence, which a clock set back cannot upset. Copies count once."""
    distinct = {
        (each.recording, each.node, each.sequence, each.start_us): each for each in unordered
    }.values()
    began_us: dict[str, int] = {}
    for each in distinct:
        began_us[each.recording] = min(each.start_us, began_us.get(each.recording, each.start_us))
    return sorted(
        distinct, key=lambda each: (each.node or "", began_us[each.recording], each.recording, each.sequence)
    )


def read_recording(
    location: Location,
    *,
    since_us: int | None = None,
    until_us: int | None = None,
    columns: Sequence[str] | None = None,
) -> Generator[Tick, None, None]:
    """One node's recording, each connection once."""
    found = segments(location)
    if not found:
        raise DialtraceError(
            f"{location} holds no segments of a recording. A new recorder writes its first after --rotate."
        )
    if len({each.node for each in found}) > 1 and len({each.recording for each in found}) > 1:
        raise DialtraceError(f"{location} holds the recordings of several nodes. Give one node's.")
    for tick in read_segments(found, since_us=since_us, until_us=until_us, columns=columns):
        yield replace(tick, info=replace(tick.info, inputs=(str(location),)))


def read_segments(
    chosen: Sequence[Segment],
    *,
    since_us: int | None = None,
    until_us: int | None = None,
    columns: Sequence[str] | None = None,
    with_open: bool = True,
    coded: bool = False,
) -> Generator[Tick, None, None]:
    """The connections of one node's segments that were alive at some time in the window.

    To read a node in slices, give `with_open` only to the last. With `coded`, ticks that have
    rows have their text dictionary-encoded.
    """
    wanted = [
        each
        for each in in_order(chosen)
        if (since_us is None or each.end_us >= since_us) and (until_us is None or each.start_us <= until_us)
    ]
    windowed = since_us is not None or until_us is not None
    stored = (
        None if columns is None else list(dict.fromkeys([*columns, *(_WINDOW_COLUMNS if windowed else ())]))
    )
    rows, spans, nothing = RowBuffer(), _Spans(chosen[0].node if chosen else None), no_rows_of(columns)
    last_open: dict[str, pa.Table] = {}
    if chosen and not wanted:
        first_us, last_us = min(each.start_us for each in chosen), max(each.end_us for each in chosen)
        spans.note(
            f"the recording of {chosen[0].node} has nothing between --since and --until: "
            f"it runs from {utc(first_us)} to {utc(last_us)}."
        )

    def tick(progress: float) -> Tick:
        table = _alive_within(rows.take(), since_us, until_us) if rows.rows else nothing
        info = replace(within(spans.total(), since_us, until_us), progress=progress)
        return Tick(table if columns is None else table.select(list(columns)), nothing, info)

    for count, (segment, read) in enumerate(_reads(wanted, stored, coded), 1):
        try:
            final, last_open[segment.recording], info = read()
        except DialtraceError as error:
            spans.miss(segment, error)
            continue
        rows.add(final)
        spans.add(info)
        if count < len(wanted) and (rows.rows >= READ_BATCH_ROWS or count % _SEGMENTS_A_TICK == 0):
            yield tick(count / len(wanted))
    if with_open:
        for still_open in last_open.values():
            rows.add(still_open)
    yield tick(1.0)


def _reads(
    wanted: Sequence[Segment], columns: list[str] | None, coded: bool
) -> Iterator[tuple[Segment, _Read]]:
    """Each segment with the call that gives its content. Remote ones are fetched a few at a time."""
    if not any(is_remote(each.location) for each in wanted):
        yield from ((each, partial(read_segment, each, columns, coded)) for each in wanted)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "fetch") as pool:
        ahead: deque[tuple[Segment, _Read]] = deque()
        for each in wanted:
            ahead.append((each, pool.submit(read_segment, each, columns, coded).result))
            if len(ahead) == _REQUESTS_AT_ONCE:
                yield ahead.popleft()
        yield from ahead


class _Spans:
    """The sum of the segments read so far."""

    def __init__(self, node: str | None) -> None:
        self._node = node
        self._infos: list[TraceInfo] = []

    def add(self, info: TraceInfo) -> None:
        self._infos.append(info)

    def note(self, warning: str) -> None:
        self.add(replace(self._no_time(), warnings=(warning,)))

    def miss(self, segment: Segment, error: DialtraceError) -> None:
        if isinstance(error, MissingFileError) and not self._infos:
            return  # the recorder has just removed its oldest: the recording starts later, that is all
        warning, span = f"skipped a segment: {error}", (segment.start_us, segment.end_us)
        self.add(replace(self._no_time(), lost={UNREADABLE: 1}, lossy=(span,), warnings=(warning,)))

    def total(self) -> TraceInfo:
        if not self._infos:
            return self._no_time()
        self._infos = [combine(self._infos)]
        return self._infos[0]

    def _no_time(self) -> TraceInfo:
        """A span that covers no time, and so takes no port or sense away from the others."""
        return TraceInfo(Source.LIVE, self._node, capabilities=frozenset(Capability))


def _alive_within(table: pa.Table, since_us: int | None, until_us: int | None) -> pa.Table:
    if since_us is None and until_us is None:
        return table
    import pyarrow.compute as pc

    if since_us is not None:
        table = table.filter(
            pc.fill_null(pc.greater_equal(table["end_time"], pa.scalar(since_us, TIME)), True)
        )
    if until_us is not None:
        table = table.filter(
            pc.fill_null(pc.less_equal(table["start_time"], pa.scalar(until_us, TIME)), True)
        )
    return table
