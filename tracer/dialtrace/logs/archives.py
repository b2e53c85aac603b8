"""The files of a folder, tar or zip, as streams. Nothing is unpacked to disk."""

import io
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from dialtrace.capture.compression import BrokenStreamError, Chunk, codec_of, decompressed
from dialtrace.errors import DialtraceError
from dialtrace.logs.recognise import ZIP_MAGIC, is_tar
from dialtrace.text import printable

MOST_MEMBERS = 200_000
MOST_BYTES = 100 << 30  # unpacked, of one archive
# Logs shrink 10 to 50 times. Only what was made to be huge shrinks this much...
MOST_INFLATION = 200
SMALL_BYTES = 64 << 20  # ...which does no harm below this size.
LARGEST_PIPED_ZIP = 256 << 20  # a zip is read from its end, so from a pipe it is held in memory
_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 512
DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    BrokenStreamError,
    NotImplementedError,
)


class Member(NamedTuple):
    path: str | None  # inside its folder or archive; None for a file that was given by itself
    chunks: Callable[[], Iterator[Chunk]]  # opens it, and holds good until the next member


class ChunkStream(io.RawIOBase):
    """Chunks as a file. Damage ends it early and is kept in `damage`, so that all before it is read."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")
        self.damage: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "bytearray | memoryview") -> int:  # type: ignore[override]
        try:
            while not self._rest:
                self._rest = memoryview(next(self._chunks))
        except StopIteration:
            return 0
        except DAMAGE as error:
            self.damage = error
            return 0
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _too_large(name: str, problem: str) -> DialtraceError:
    return DialtraceError(
        f"cannot read {printable(name)}: {problem}. Give only the logs and objects that matter."
    )


def _peeked(chunks: Iterator[Chunk]) -> tuple[bytes, Iterator[Chunk]]:
    head = b""
    while len(head) < _HEAD_BYTES and (more := next(chunks, None)) is not None:
        head += more
    return head, chain([head], chunks)


def unpacked(chunks: Iterator[Chunk], name: str) -> Iterator[Chunk]:
    head, chunks = _peeked(chunks)
    if (codec := codec_of(head)) is None:
        yield from chunks
        return
    taken = given = 0

    def counted() -> Iterator[Chunk]:
        nonlocal taken
        for chunk in chunks:
            for start in range(0, len(chunk), 1 << 14):
                taken += len(part := chunk[start : start + (1 << 14)])
                yield part

    for chunk in decompressed(codec, counted()):
        given += len(chunk)
        _check_size(name, given, taken)
        yield chunk


def _check_size(name: str, size: int, packed: int | None = None, members: int = 0) -> None:
    if members > MOST_MEMBERS:
        raise _too_large(name, f"it holds over {MOST_MEMBERS:,} files")
    if size > MOST_BYTES:
        raise _too_large(name, f"it unpacks to over {MOST_BYTES >> 30} GiB")
    if packed is not None and size > max(SMALL_BYTES, packed * MOST_INFLATION):
        raise _too_large(name, f"it unpacks to over {MOST_INFLATION:,} times its size, which no log does")


class Archive:
    """A folder, an archive or a lone file, and how much of it has been read."""

    def __init__(self, location: str, name: str) -> None:
        self.name, self._location = name, location
        self.done = 0
        status = os.stat(location)
        self._files = self._listed() if stat.S_ISDIR(status.st_mode) else None
        sizes = [status.st_size] if self._files is None else self._files.values()
        self.size = sum(sizes) if stat.S_ISREG(status.st_mode) or self._files is not None else None

    def _listed(self) -> dict[str, int]:
        found = {}
        for folder, folders, names in os.walk(self._location):
            folders.sort()
            for path in (os.path.join(folder, name) for name in sorted(names)):
                if stat.S_ISREG((status := os.lstat(path)).st_mode):
                    found[path] = status.st_size
            _check_size(self.name, 0, members=len(found))
        return found

    def _read(self, file: IO[bytes]) -> Iterator[Chunk]:
        while chunk := file.read(_CHUNK_BYTES):
            self.done += len(chunk)
            yield chunk

    def _opened(self, path: str) -> Iterator[Chunk]:
        with open(path, "rb", buffering=0) as file:
            yield from self._read(file)

    def members(self) -> Iterator[Member]:
        """Raises one of DAMAGE where an archive breaks off."""
        if self._files is not None:
            for path, size in self._files.items():
                before = self.done
                yield Member(printable(os.path.relpath(path, self._location)), partial(self._opened, path))
                self.done = before + size
            return
        raw, chunks = _peeked(self._opened(self._location))
        head, chunks = _peeked(unpacked(chunks, self.name))
        if is_tar(head):
            yield from self._tar_members(chunks)
        elif head.startswith(ZIP_MAGIC):
            seekable = self.size is not None and raw.startswith(ZIP_MAGIC)
            yield from self._zip_members(self._location if seekable else self._held(chunks))
        else:
            yield Member(None, lambda: chunks)

    def _tar_members(self, chunks: Iterator[Chunk]) -> Iterator[Member]:
        size, stream = 0, ChunkStream(chunks)
        with tarfile.open(
            fileobj=io.BufferedReader(stream), mode="r|", bufsize=1 << 16, errors="replace"
        ) as tar:
            for count, entry in enumerate(iter(tar.next, None), 1):
                tar.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
                size += entry.size
                _check_size(self.name, size, self.size, count)
                if entry.isfile() and (file := tar.extractfile(entry)):
                    yield Member(entry.name.removeprefix("./"), partial(_chunks_of, file))
        if stream.damage:
            raise stream.damage

    def _held(self, chunks: Iterator[Chunk]) -> IO[bytes]:
        held = io.BytesIO()
        for chunk in chunks:
            held.write(chunk)
            if held.tell() > LARGEST_PIPED_ZIP:
                raise DialtraceError(
                    f"cannot read {self.name}: the zip is over {LARGEST_PIPED_ZIP >> 20} MiB. Give it as a "
                    f"plain file."
                )
        return held

    def _zip_members(self, source: str | IO[bytes]) -> Iterator[Member]:
        with zipfile.ZipFile(source) as archive:
            entries = archive.infolist()
            packed = self.size or sum(entry.compress_size for entry in entries)
            _check_size(self.name, sum(entry.file_size for entry in entries), packed, len(entries))
            if any(entry.flag_bits & 1 for entry in entries):
                raise DialtraceError(
                    f"cannot read {printable(self.name)}: it has a password. Unpack it, and give the folder."
                )

            def opened(entry: zipfile.ZipInfo) -> Iterator[Chunk]:
                with archive.open(entry) as file:
                    yield from _chunks_of(file)

            self.done = 0
            for entry in entries:
                if not entry.is_dir():
                    yield Member(entry.filename.replace("\\", "/"), partial(opened, entry))
                self.done += entry.compress_size


def _chunks_of(file: IO[bytes]) -> Iterator[Chunk]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")
