"""The directory that one recorder owns: its lock, its segments, and how much of the disk they may take.

A file is removed only if both its name and its footer carry this recording's id, which is kept in
a hidden file so that it outlives the process.
"""

import fcntl
import json
import os
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output
from dialtrace.store.compaction import compacted, next_batch
from dialtrace.store.lookups import SUFFIX, remove_lookups
from dialtrace.store.segment import EncodedSegment, Segment, publish, segment_inside, segment_named
from dialtrace.text import utc

STATE_FILE = ".dialtrace-recording"

_BLOCK_BYTES = 4096  # files are counted as du counts them
_BATCHES_AT_ONCE = 4  # catches up after an upload outage, yet does not hold up a shutdown
_COMPACTED_SHARE = 16  # of --keep at most, since pruning takes a whole file at a time


@dataclass(frozen=True)
class Retention:
    keep_bytes: int
    upload: str | None = None
    keep_unsent_bytes: int = 0  # the limit while segments wait for `upload`; never below `keep_bytes`


@dataclass(frozen=True)
class Usage:
    disk_bytes: int
    unsent_segments: int
    discarded_segments: int  # removed before they could be uploaded


class RecordingDirectory:
    """Shared by the thread that writes and the thread that uploads."""

    def __init__(self, path: Path, retention: Retention, warn: Callable[[str], None]) -> None:
        self.path = path
        self._retention = retention
        self._warn = warn
        self._mutex = threading.RLock()
        self._descriptor = _lock(path)
        self._discarded = 0
        self._warned: set[str] = set()
        self.recording, self._uploaded = self._read_state()
        self._sizes = self._own_segments()  # oldest first
        if not self._sizes:
            # Nothing is left to carry on from, and readers take a recording to be unbroken.
            self.recording, self._uploaded = os.urandom(4).hex(), {}
        self._segment_bytes = sum(self._sizes.values())
        self._compacted_to = max([0, *(s.sequence for s in self._sizes if s.first_sequence < s.sequence)])
        self.first_sequence = max([0, *self._uploaded.values(), *(each.sequence for each in self._sizes)]) + 1

    def close(self) -> None:
        os.close(self._descriptor)

    def newest_first(self) -> list[Segment]:
        with self._mutex:
            return list(reversed(self._sizes))

    def store(self, encoded: EncodedSegment) -> None:
        """Make room first, so that the limit holds at every moment. DialtraceError if it is not written."""
        size = _size_of(encoded)
        with self._mutex:
            self._follow_path()
            self._prune(size)
            self._make_room_on_disk(size)
            if self._read_state()[0] != self.recording:
                self._write_state()
        publish(encoded)
        with self._mutex:
            with suppress(OSError):  # not every filesystem can sync a directory
                os.fsync(self._descriptor)
            self._sizes[encoded.segment] = size
            self._segment_bytes += size
            self._prune(0)
        if size > self._retention.keep_bytes:
            self._warn_once("a single segment is larger than --keep. Only the newest is kept.")

    def compact(self) -> None:
        """What is due, once uploads have left it behind. What cannot be rewritten stays as it is."""
        most_bytes = self._retention.keep_bytes // _COMPACTED_SHARE
        for _ in range(_BATCHES_AT_ONCE):
            with self._mutex:
                batch = next_batch(list(self._sizes), self._compacted_to)
                if not batch or self._is_unsent(batch[-1]):
                    return
                self._compacted_to = batch[-1].sequence
            with suppress(DialtraceError, OSError):
                for encoded in compacted(self.path, batch, most_bytes):
                    self._replace(encoded)

    def _replace(self, encoded: EncodedSegment) -> None:
        size = _size_of(encoded)
        with self._mutex:
            self._prune(size)
            originals = [each for each in self._sizes if encoded.segment.holds(each)]
        if not originals or originals[0].first_sequence != encoded.segment.first_sequence:
            return  # they are the oldest, and already going
        publish(encoded)
        with suppress(OSError):
            os.fsync(self._descriptor)  # the new name must outlast a power cut before the old ones go
        with self._mutex:
            self._segment_bytes += size - sum(self._sizes.pop(each, 0) for each in originals)
            sizes = [*self._sizes.items(), (encoded.segment, size)]
            self._sizes = dict(sorted(sizes, key=lambda item: item[0].sequence))
        for each in originals:
            self._unlink(each)

    def oldest_unsent(self) -> Segment | None:
        with self._mutex:
            return next(filter(self._is_unsent, self._sizes), None)

    def mark_sent(self, segment: Segment) -> None:
        with self._mutex:
            self._uploaded = {str(self._retention.upload): segment.sequence}
            with suppress(DialtraceError):  # on a full disk; at worst a restart sends it again
                self._write_state()
            self._prune(0)

    def usage(self) -> Usage:
        with self._mutex:
            return Usage(self._disk_bytes(), sum(map(self._is_unsent, self._sizes)), self._discarded)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def _is_unsent(self, segment: Segment) -> bool:
        upload = self._retention.upload
        return upload is not None and segment.sequence > self._uploaded.get(upload, 0)

    def _disk_bytes(self) -> int:
        state_and_its_replacement = 2 * _BLOCK_BYTES
        return self._segment_bytes + os.fstat(self._descriptor).st_size + state_and_its_replacement

    def _prune(self, coming_bytes: int) -> None:
        """The newest always stays: a restart takes the open connections from it."""
        while len(self._sizes) > 1:
            oldest, limit = next(iter(self._sizes)), self._retention.keep_bytes
            if self._is_unsent(oldest):
                limit = max(limit, self._retention.keep_unsent_bytes)
            if self._disk_bytes() + coming_bytes <= limit:
                return
            self._remove(oldest)

    def _make_room_on_disk(self, coming_bytes: int) -> None:
        """Where the recording itself has filled a disk smaller than --keep, old gives way to new.

        Where something else has, the history stays: it may show why, and the room would not last.
        """
        with suppress(OSError):
            disk = shutil.disk_usage(self.path)
            free_bytes = disk.free
            if self._segment_bytes > disk.total / 2:
                while free_bytes < coming_bytes + 2 * _BLOCK_BYTES and len(self._sizes) > 1:
                    self._warn_once(f"the disk is full before --keep: removing old segments of {self.path}.")
                    oldest = next(iter(self._sizes))
                    free_bytes += self._sizes[oldest]
                    self._remove(oldest)

    def _remove(self, segment: Segment) -> None:
        self._segment_bytes -= self._sizes.pop(segment)
        if self._is_unsent(segment):
            self._discarded += 1
            self._warn(
                f"no room is left for segments that wait for upload: giving up the one from "
                f"{utc(segment.start_us)} ({self._discarded:,} so far). See --keep-unsent."
            )
        self._unlink(segment)

    def _unlink(self, segment: Segment) -> None:
        inside = segment_inside(segment.location)
        if inside and (inside.recording, inside.sequence) == (segment.recording, segment.sequence):
            try:
                os.unlink(segment.location)
                remove_lookups(segment.lookups_location)
            except OSError as error:
                self._warn(f"cannot remove {segment.location}: {error.strerror}.")
        elif os.path.exists(segment.location):
            self._warn(f"{segment.location} is not as this recorder wrote it, so it is left alone.")

    def _follow_path(self) -> None:
        """Start again if someone has removed the directory, or moved it away to keep it."""
        with suppress(OSError):
            if os.path.samestat(os.stat(self.path), os.fstat(self._descriptor)):
                return
        descriptor = _lock(self.path)
        os.close(self._descriptor)
        self._descriptor, self._sizes = descriptor, self._own_segments()
        self._segment_bytes = sum(self._sizes.values())

    def _own_segments(self) -> dict[Segment, int]:
        """Also clears away what a killed recorder was in the middle of writing or compacting."""
        half_written = re.compile(
            rf"\.(_?\d{{8}}T[\d.TZ_]+_{self.recording}_[\d-]*|{re.escape(STATE_FILE)})\.[0-9a-f]{{8}}(\.dialtrace)?\.tmp"
        )
        sizes = {}
        for entry in list(os.scandir(self.path)):
            with suppress(OSError):
                segment = segment_named(self.path / entry.name)
                if segment and segment.recording == self.recording and entry.is_file(follow_symlinks=False):
                    sizes[segment] = _on_disk(entry.stat().st_size)
                elif half_written.fullmatch(entry.name):
                    os.unlink(entry)
        for path in self.path.glob(f"_*_{self.recording}_*{SUFFIX}"):
            segment = segment_named(self.path / path.name[1:].removesuffix(SUFFIX))
            with suppress(OSError):
                if segment in sizes:
                    sizes[segment] += _on_disk(path.stat().st_size)
                elif segment:
                    remove_lookups(str(path))
        for whole in [each for each in sizes if each.first_sequence < each.sequence]:
            held = [each for each in sizes if each is not whole and whole.holds(each)]
            for each in held if held and segment_inside(whole.location) else ():
                del sizes[each]
                self._unlink(each)
        return dict(sorted(sizes.items(), key=lambda item: item[0].sequence))

    def _read_state(self) -> tuple[str, dict[str, int]]:
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            state = json.loads((self.path / STATE_FILE).read_bytes())
            if re.fullmatch("[0-9a-f]{8}", state["recording"]):
                return state["recording"], {url: int(last) for url, last in state["uploaded"].items()}
        return "", {}

    def _write_state(self) -> None:
        with atomic_output(self.path / STATE_FILE) as file:
            file.write(json.dumps({"recording": self.recording, "uploaded": self._uploaded}).encode())


def _size_of(encoded: EncodedSegment) -> int:
    return sum(_on_disk(content.size) for content in encoded.files.values())


def _on_disk(size: int) -> int:
    return int(-(-size // _BLOCK_BYTES) * _BLOCK_BYTES)


def _lock(path: Path) -> int:
    """Lock the directory itself: that needs no room on the disk, and ends with the process."""
    try:
        with suppress(FileExistsError):
            path.mkdir(parents=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise DialtraceError(
            f"cannot record in {path}: {error.strerror}. Give a writable directory."
        ) from error
    try:
        if not os.access(path, os.W_OK | os.X_OK):
            raise DialtraceError(f"cannot record in {path}: it is read-only. Give a writable directory.")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DialtraceError(
                f"another recorder is already writing to {path}. Stop it, or give each its own directory."
            ) from None
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
