"""Read files of text and whole dumps as one trace."""

import io
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.manifests import read_member
from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.cluster.pasted import documents_in
from dialtrace.cluster.saved_text import Unreadable, bad_line, text_blocks
from dialtrace.errors import DialtraceError
from dialtrace.flows.schema import no_rows, with_columns
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.logs.archives import DAMAGE, Archive, ChunkStream, Member, unpacked
from dialtrace.logs.checks import read_checks
from dialtrace.logs.events import read_event
from dialtrace.logs.gathered import Gathered
from dialtrace.logs.layouts import Holding, Place, place_of
from dialtrace.logs.lines import LineFilter
from dialtrace.logs.messages import MessageReader
from dialtrace.logs.paste import PasteReader
from dialtrace.logs.rows import RowWriter, Speaker
from dialtrace.logs.section import Section
from dialtrace.text import printable

# Rows wait this long for the tables or objects that name their hosts, which may come last.
ROWS_HELD = 50_000
LONGEST_CHECK_LINES = 200_000
MOST_WARNINGS = 10
UNREAD = "files that could not be read to their end"
STOPPED = "readings stopped early"
_EXPECTED = "Give logs or pasted output as text, or a dump as a folder, tar or zip."


def read_logs(
    locations: Sequence[str],
    names: Sequence[str],
    *,
    node: str | None = None,
    stop: threading.Event | None = None,
) -> Generator[Tick, None, None]:
    """`names` are what the user calls the `locations`. `node` is the host that wrote them, if one did."""
    archives = []
    for location, name in zip(locations, names, strict=True):
        try:
            archives.append(Archive(location, name))
        except OSError as error:
            raise DialtraceError(
                f"cannot read {printable(name)}: {error.strerror}. Check the path."
            ) from None
    reader = _LogReader(TraceInfo(Source.TEXT, node, tuple(names)))
    size = None if any(each.size is None for each in archives) else sum(each.size or 0 for each in archives)
    for _ in (step for archive in archives for step in reader.read(archive)):
        if stop is not None and stop.is_set():
            reader.lost[STOPPED] = 1
            break
        yield reader.tick(min(0.999, sum(each.done for each in archives) / size) if size else None)
    yield reader.last_tick()


class _LogReader:
    def __init__(self, info: TraceInfo) -> None:
        self.lost: dict[str, int] = {}
        self._info = info
        self._rows, self._gathered = RowWriter(), Gathered()
        self._warnings: list[str] = []
        self._lines = 0
        self._times: list[int] = []  # the earliest and the latest

    def tick(self, progress: float | None) -> Tick:
        if len(self._rows.waiting) < ROWS_HELD:
            return Tick(no_rows(), no_rows(), self._so_far(progress))
        connects, lookups = self._take(final=False)
        return Tick(connects, no_rows(), self._so_far(progress), lookups)

    def last_tick(self) -> Tick:
        transcript = self._gathered.transcript(self._gathered.objects.cluster(self._warn))
        connects, lookups = (_on_nodes(rows, transcript.cluster) for rows in self._take(final=True))
        info = replace(self._so_far(1.0), transcript=transcript.encoded())
        return Tick(Names(transcript.cluster).apply(connects), no_rows(), info, lookups)

    def _take(self, *, final: bool) -> tuple[pa.Table, pa.Table]:
        tables = self._rows.take(final=final)
        for rows in tables:
            span = pc.min_max(rows["start_time"].cast(pa.int64())).as_py().values()
            times = [*self._times, *(time_us for time_us in span if time_us is not None)]
            self._times = [min(times), max(times)] if times else []
        return tables

    def _so_far(self, progress: float | None) -> TraceInfo:
        start_us, clock_us = self._times or (None, None)
        return replace(
            self._info,
            start_us=start_us,
            clock_us=clock_us,
            seen=self._lines,
            lost=dict(self.lost),
            warnings=tuple(self._warnings),
            progress=progress,
        )

    def _warn(self, warning: str) -> None:
        if len(self._warnings) < MOST_WARNINGS:
            self._warnings.append(warning)

    def _cut_short(self, name: str, reason: object) -> None:
        self.lost[UNREAD] = self.lost.get(UNREAD, 0) + 1
        self._warn(f"{printable(name)} could not be read to its end: {printable(str(reason))}")

    def read(self, archive: Archive) -> Iterator[None]:
        """Yields now and then, to show progress."""
        taken, in_step = 0, []
        try:
            for member in archive.members():
                place = Place(Holding.PASTE) if member.path is None else place_of(member.path)
                if place is not None:
                    taken += 1
                    name = "/".join(filter(None, (archive.name.rstrip("/"), member.path)))
                    yield from self._read_member(member, name, place)
                    if place.pod or place.holding in (Holding.EVENTS, Holding.CHECKS):
                        in_step.append(printable(name))
        except DAMAGE as error:
            if not taken:
                reason = getattr(error, "strerror", None) or f"it is cut off or damaged ({error})"
                raise DialtraceError(
                    f"cannot read {printable(archive.name)}: {reason}. {_EXPECTED}"
                ) from None
            self._cut_short(archive.name, error)
        if not taken:
            raise DialtraceError(
                f"{printable(archive.name)} holds no capture, Parquet file, log or Kubernetes object. "
                f"{_EXPECTED}"
            )
        self._gathered.share_end(set(in_step))

    def _read_member(self, member: Member, name: str, place: Place) -> Iterator[None]:
        source = ChunkStream(unpacked(member.chunks(), name))
        stream = io.BufferedReader(source)
        speaker = Speaker(printable(name), 1, place.node or self._info.node, None, place.namespace, place.pod)
        try:
            if place.holding is Holding.OBJECTS:
                self._read_objects(name, stream)
            elif place.holding is Holding.EVENTS:
                self._read_events(speaker, stream)
            elif place.holding is Holding.CHECKS:
                self._read_checks(speaker, stream)
            else:
                yield from self._read_text(speaker, stream, pasted=place.holding is Holding.PASTE)
        except Unreadable as error:
            if member.path is None:
                raise bad_line(name, error.line, error.problem, _EXPECTED) from None
            if stream.peek(1) or error.line > 1:  # dumps are full of empty files
                self._cut_short(name, f"line {error.line}: {error.problem}")
        if source.damage:
            self._cut_short(name, getattr(source.damage, "strerror", None) or f"it {source.damage}")
        yield

    def _read_objects(self, name: str, stream: IO[bytes]) -> None:
        try:
            read_member(name, stream, self._gathered.objects)
        except DialtraceError as error:
            self._warn(f"skipped a file: {str(error).rstrip('.')}")

    def _read_events(self, speaker: Speaker, stream: IO[bytes]) -> None:
        reader = MessageReader(speaker, self._rows, self._gathered)
        for line, body, _ in documents_in(text_blocks(stream), []):
            if isinstance(body, dict):
                reader.take_timed(read_event(body, speaker, line))

    def _read_checks(self, speaker: Speaker, stream: IO[bytes]) -> None:
        """An object at a time: a large cluster's list of them runs to many megabytes."""
        reader = MessageReader(speaker, self._rows, self._gathered)
        lines: list[tuple[int, str]] = []
        every = (line for block in text_blocks(stream) for line in block.removesuffix("\n").split("\n"))
        for number, line in enumerate(chain(every, ["- "]), 1):
            if line.startswith("- ") or len(lines) > LONGEST_CHECK_LINES:
                reader.take_timed(read_checks(Section(lines), speaker, reader.calendar))
                self._lines += len(lines)
                lines = []
            lines.append((number, line))

    def _read_text(self, speaker: Speaker, stream: IO[bytes], *, pasted: bool) -> Iterator[None]:
        before, lines = self._lines, LineFilter(pasted=pasted)
        paste = PasteReader(speaker, self._rows, self._gathered)
        try:
            for picked in lines.picked(text_blocks(stream)):
                for run in picked:
                    paste.read(run)
                self._lines = before + lines.count
                yield
        finally:
            paste.finish()


def _on_nodes(rows: pa.Table, cluster: Cluster) -> pa.Table:
    """Give the rows from a pod's log its node."""
    if not rows.num_rows or not cluster.pods:
        return rows
    pods = pa.array([f"{pod.namespace}/{pod.name}" for pod in cluster.pods])
    names = pc.binary_join_element_wise(pc.fill_null(rows["namespace"], "default"), rows["pod"], "/")
    nodes = pa.array([pod.node for pod in cluster.pods], pa.string()).take(pc.index_in(names, value_set=pods))
    return with_columns(rows, client_node=pc.coalesce(rows["client_node"], nodes))
