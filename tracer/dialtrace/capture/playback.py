"""Feed one node's captures to a tracker, in order of time, and note what is wrong with them."""

import os
import stat
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache

from dialtrace.capture import formats, rotation
from dialtrace.capture._tracker import Tracker
from dialtrace.capture.compression import BrokenStreamError
from dialtrace.capture.reader import STDIN, Reader
from dialtrace.errors import DialtraceError
from dialtrace.text import duration, utc

PEEK_BYTES = 1 << 14
COMPARED_BYTES = 4 << 20
OVERLAP_US = 2_000_000  # at a rotation, the interfaces' last packets may be this far out of order


def new_tracker(
    *, ports: Iterable[int] | None = None, watch: Iterable[int] | None = None, until_us: int | None = None
) -> Tracker:
    return Tracker(int.from_bytes(os.urandom(8)), ports=ports, watch=watch, until_us=until_us)


class Playback:
    def __init__(self, paths: Sequence[str], tracker: Tracker, enough_rows: int = sys.maxsize) -> None:
        self.warnings: list[str] = []
        self.gaps: list[tuple[int, int]] = []  # from damage, or where a file is missing, to the next file
        self.clock_steps: list[tuple[int, int]] = []
        self._damaged, self._jumps_noted = False, 0
        self._tracker, self._enough_rows = tracker, enough_rows
        self._sizes = _sizes_of(paths)
        self.paths = list(self._sizes)
        self._starts_us: dict[str, int] = {}
        if len(self.paths) > 1 and None not in self._sizes.values():
            self._starts_us = {path: first_time_us(path) for path in self.paths}
            self.paths.sort(key=lambda path: (self._starts_us[path], path))
        self._reader: Reader | None = None
        self._handshakes = lru_cache(2)(_first_handshakes)  # a file is compared with both its neighbours
        self._bytes_before = 0
        self._failures: list[DialtraceError] = []

    @property
    def progress(self) -> float | None:
        sizes = [size for size in self._sizes.values() if size is not None]
        if len(sizes) < len(self._sizes):
            return None
        done = self._bytes_before + (self._reader.bytes_read if self._reader else 0)
        return min(done / max(sum(sizes), 1), 1.0)

    @property
    def waited_s(self) -> float:
        """How long the current input has kept us waiting."""
        return self._reader.waited_s if self._reader else 0.0

    def steps(self) -> Generator[None, None, None]:
        """Pause after each chunk, when enough rows are final, and now and then while a pipe is quiet."""
        for path in self.paths:
            if self._sizes[path] == 0 and any(self._sizes.values()):
                self.warnings.append(f"{path} is empty")  # tcpdump was stopped just as it rotated
                continue
            self._note_join(path)
            with closing(Reader(path)) as self._reader:
                yield from self._play(self._reader)
            self._bytes_before += self._sizes[path] or 0
            self._reader = None
        if self._failures and len(self._failures) == sum(size != 0 for size in self._sizes.values()):
            raise self._failures[0]

    def _play(self, reader: Reader) -> Generator[None, None, None]:
        before = self._tracker.totals()
        problem = None
        try:
            for chunk in reader:
                rest = memoryview(chunk)
                while rest and (used := self._tracker.feed(rest, self._enough_rows)):
                    rest = rest[used:]
                    self._note_jumps()
                    yield
                if rest:
                    break
                reader.limit_packets(self._tracker.totals()["frames"] - before["frames"])
                if not chunk:
                    self._tracker.settle()
                    self._note_jumps()
                    yield
        except BrokenStreamError as error:
            problem = str(error)
        offset, damage, mid_record = self._tracker.end_file()
        self._note_jumps()
        yield  # the end of the file lets its last packets through
        after = self._tracker.totals()
        frames, unknown = after["frames"] - before["frames"], after["unknown_link"] - before["unknown_link"]
        if unknown:
            self._complain(
                formats.unknown_link_advice(reader.name, after["unknown_link_type"]), unknown == frames
            )
        if damage:
            problem = f"is damaged ({damage})"
        elif mid_record and not problem:
            problem = "is cut off"
        self._damaged = problem is not None
        if problem and not offset:
            self._complain(
                f"{reader.name} {problem} before its first packet. Capture or copy it again.", True
            )
        elif problem:
            where = f"byte offset {offset}" + (" of the uncompressed capture" if reader.compressed else "")
            self.warnings.append(
                f"{reader.name} {problem} at {where}; the packets before it were read: {frames:,}"
            )

    def _note_jumps(self) -> None:
        for frame, time_us, by_us, kind in self._tracker.jumps()[self._jumps_noted :]:
            self._jumps_noted += 1
            self.warnings.append(_about_jump(frame, time_us, by_us, kind))
            if kind == "unexplained":
                self.gaps.append((time_us - by_us, time_us))
            else:
                self.clock_steps.append((time_us, by_us))

    def _complain(self, message: str, unreadable: bool) -> None:
        """One unreadable file among several is a warning; nothing readable at all is an error."""
        if unreadable:
            self._failures.append(DialtraceError(message))
        if not unreadable or len(self.paths) > 1:
            self.warnings.append(message)

    def _note_join(self, path: str) -> None:
        totals = self._tracker.totals()
        if (
            self._starts_us.get(path, -1) < 0
            or not 0 <= (clock_us := totals["clock_us"]) < totals["until_us"]
        ):
            return
        earlier = self.paths[self.paths.index(path) - 1]
        start_us = self._starts_us[path] + totals["offset_us"]
        pause_us, span_us = start_us - clock_us, clock_us - totals["offset_us"] - self._starts_us[earlier]
        if pause_us < -OVERLAP_US:
            self.warnings.append(
                f"{path} overlaps an earlier file in time. If they are from different nodes, give each as "
                "NODE=FILE; if from one node's interfaces, join them with mergecap"
            )
        # Another node's clock may be so far off that its file seems to follow, after a pause.
        elif pause_us > OVERLAP_US and self._handshakes(earlier) & self._handshakes(path):
            self.warnings.append(
                f"{path} repeats the handshakes in {earlier}, so they seem to be from different nodes "
                "and the result is wrong. Give each as NODE=FILE"
            )
        elif self._damaged and pause_us > 0:
            self.gaps.append((clock_us, start_us))
        elif rotation.is_one_missing(earlier, path, span_us, pause_us):
            self.gaps.append((clock_us, start_us))
            self.warnings.append(
                f"nothing was captured for {duration(pause_us)} between {earlier} and {path}: "
                "if a file is missing there, add it"
            )


def _about_jump(frame: int, time_us: int, by_us: int, kind: str) -> str:
    size, when = duration(abs(by_us)), utc(time_us)
    if kind == "misdated":
        side = "after" if by_us > 0 else "before"
        return f"frame {frame} is dated {size} {side} its neighbours; it is taken as {when}"
    if kind == "step":
        way = "ahead" if by_us > 0 else "back"
        return (
            f"the capture's clock jumped {way} by {size} at frame {frame}; "
            f"from {when} on, times are given as if it had not"
        )
    return (
        f"steady traffic stops for {size} before frame {frame}: the capture was paused, or its clock jumped"
    )


def _sizes_of(paths: Sequence[str]) -> dict[str, int | None]:
    """Each file once, whatever it is called. A pipe has no size."""
    sizes: dict[str, int | None] = {}
    seen = set()
    for path in paths:
        if path == STDIN:
            sizes[path] = None
            continue
        try:
            status = os.stat(path)
        except OSError as error:
            raise DialtraceError(f"cannot read {path}: {error.strerror}. Check the path.") from error
        if (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            sizes[path] = status.st_size if stat.S_ISREG(status.st_mode) else None
    return sizes


def _first_handshakes(path: str) -> set[tuple[int, int]]:
    """The sequence number and client port of each that is completed early in a file."""
    from dialtrace.flows.batches import to_table

    tracker, fed = new_tracker(), 0
    with closing(Reader(path)) as reader, suppress(BrokenStreamError):
        for chunk in reader:
            if (chunk and not tracker.feed(chunk)) or (fed := fed + len(chunk)) >= COMPARED_BYTES:
                break
    tracker.settle()
    return {
        (row["isn"], row["client_port"])
        for rows in (tracker.take_final(), tracker.snapshot())
        for row in to_table(rows).select(["isn", "client_port", "handshake_acked"]).to_pylist()
        if row["handshake_acked"] and row["isn"] is not None
    }


def first_time_us(path: str) -> int:
    """The time of a file's first packets, or -1."""
    if not os.path.getsize(path):
        return -1
    tracker = new_tracker(watch=())
    with closing(Reader(path, PEEK_BYTES)) as reader, suppress(BrokenStreamError):
        for chunk in reader:
            if (chunk and not tracker.feed(chunk)) or tracker.totals()["start_us"] >= 0:
                break
    tracker.settle()
    return tracker.totals()["start_us"]
