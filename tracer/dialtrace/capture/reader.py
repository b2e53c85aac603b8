"""The bytes of one capture, from a file or a pipe, uncompressed."""

import io
import itertools
import os
import select
import stat
import sys
import time
from collections.abc import Generator, Iterator

from dialtrace.capture import formats
from dialtrace.capture.compression import BrokenStreamError, Chunk, codec_of, decompressed
from dialtrace.capture.prefetch import Prefetch
from dialtrace.errors import DialtraceError

STDIN = "-"
CHUNK_BYTES = 4 << 20  # each one waits twice for the interpreter lock
PREFETCHED_CHUNKS = 1
PIPE_WAIT_S = 0.1  # how soon a quiet pipe lets its reader do something else
MAX_COMPRESSIONS = 2  # a gzipped capture may have been compressed again for upload
# Captures shrink 2 to 50 times. One that is both this large and this much larger than its file is a bomb.
BOMB_BYTES = 256 << 20
BOMB_RATIO = 250
# What is compressed already hardly shrinks again.
NESTED_BOMB_BYTES = 1 << 20
NESTED_BOMB_RATIO = 4
# Tiny packets cost the most. A real one takes several bytes however it is compressed, if only for its time.
BOMB_PACKETS = 500_000
_LIKE_A_BOMB = "like a compression bomb (if it is sound, decompress it into `dialtrace replay -`)"


def name_of(path: str) -> str:
    return "standard input" if path == STDIN else path


class Reader:
    """Iterating yields chunks, each valid until the next, and an empty one whenever a pipe is quiet."""

    def __init__(self, path: str, chunk_bytes: int = CHUNK_BYTES) -> None:
        self.name = name_of(path)
        self.bytes_read = 0
        self.waited_s = 0.0
        self.compressed = False
        self._chunk_bytes = chunk_bytes
        try:
            self._file = _open(path)
        except OSError as error:
            raise DialtraceError(f"cannot read {self.name}: {error.strerror}. Check the path.") from error
        status = os.fstat(self._file.fileno())
        self._is_pipe = not stat.S_ISREG(status.st_mode)
        # A large file is read and decompressed on another core than it is decoded on.
        self._prefetches = chunk_bytes == CHUNK_BYTES and status.st_size > CHUNK_BYTES
        self._prefetch: Prefetch[Chunk] | None = None

    def close(self) -> None:
        if self._prefetch:
            self._prefetch.close()
        self._file.close()

    def __iter__(self) -> Iterator[Chunk]:
        if not self._prefetches:
            return self._chunks()
        self._prefetch = Prefetch(self._chunks(), PREFETCHED_CHUNKS, "capture reader")
        return iter(self._prefetch)

    def limit_packets(self, packets: int) -> None:
        if self.compressed and packets > max(BOMB_PACKETS, self.bytes_read):
            raise BrokenStreamError(f"has more packets than bytes, {_LIKE_A_BOMB}")

    def _chunks(self) -> Generator[Chunk, None, None]:
        chunks = self._raw_chunks()
        for _ in range(MAX_COMPRESSIONS + 1):
            head = b""
            for chunk in chunks:
                head += chunk
                if len(head) >= formats.MAGIC_BYTES:
                    break
                yield b""
            chunks = itertools.chain([head], chunks)
            if formats.is_capture(head):
                yield from self._short_of_a_bomb(chunks, BOMB_BYTES, BOMB_RATIO)
                return
            if (codec := codec_of(head)) is None:
                raise formats.not_a_capture(self.name, head[:512])
            self.compressed = True
            chunks = decompressed(codec, self._short_of_a_bomb(chunks, NESTED_BOMB_BYTES, NESTED_BOMB_RATIO))
        raise DialtraceError(
            f"{self.name} is compressed more than {MAX_COMPRESSIONS} times over. Decompress it first."
        )

    def _raw_chunks(self) -> Iterator[Chunk]:
        count = PREFETCHED_CHUNKS + 2 if self._prefetches else 1
        for buffer in itertools.cycle(memoryview(bytearray(self._chunk_bytes)) for _ in range(count)):
            try:
                size = self._file.readinto(buffer) if self._is_ready() else None
            except OSError as error:
                raise BrokenStreamError(f"cannot be read ({error.strerror})") from error
            if size == 0:
                return
            self.bytes_read += size or 0
            yield buffer[: size or 0]

    def _is_ready(self) -> bool:
        if not self._is_pipe:
            return True
        began = time.monotonic()
        ready, _, _ = select.select([self._file], [], [], PIPE_WAIT_S)
        self.waited_s += time.monotonic() - began
        return bool(ready)

    def _short_of_a_bomb(self, chunks: Iterator[Chunk], harmless_bytes: int, ratio: int) -> Iterator[Chunk]:
        expanded = 0
        for chunk in chunks:
            expanded += len(chunk)
            if expanded > max(harmless_bytes, ratio * self.bytes_read):
                raise BrokenStreamError(f"expands more than {ratio} times, {_LIKE_A_BOMB}")
            yield chunk


def _open(path: str) -> io.FileIO:
    if path != STDIN:
        return io.FileIO(path)
    if sys.stdin is None or sys.stdin.isatty():
        raise DialtraceError(
            "no capture is piped to standard input. Try: tcpdump -U -w - | dialtrace replay -"
        )
    return io.FileIO(sys.stdin.fileno(), closefd=False)
