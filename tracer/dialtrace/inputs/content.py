"""What a file or a pipe holds, told from its first bytes, and how to hand it on unread."""

import os
import threading
import zlib
from contextlib import suppress
from enum import Enum, auto
from typing import IO

import pyarrow as pa

from dialtrace.errors import DialtraceError

_PARQUET = b"PAR1"
_GZIP, _ZSTD, _XZ = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zX"
# pcap in microseconds, in nanoseconds and modified, in either byte order; and pcapng.
_CAPTURES = {
    magic.to_bytes(4, order)
    for magic in (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A)
    for order in ("big", "little")
}
_MAGIC_BYTES = 4
_HEAD_BYTES = 256 * 1024  # zstd yields nothing before the end of its first block, of up to 128 KiB
_COPY_BYTES = 1024 * 1024
# Parquet is compressed already, so a file that grows more than this when unpacked is a bomb.
_MAX_EXPANSION = 200


class Content(Enum):
    EMPTY = auto()
    PARQUET = auto()
    PACKED_PARQUET = auto()
    CAPTURE = auto()
    OTHER = auto()


def sniff(file: IO[bytes]) -> tuple[Content, bytes]:
    """Read no more of an unbuffered file than is needed to tell, and return what was read."""
    head = magic = b""
    while len(magic) < _MAGIC_BYTES and len(head) < _HEAD_BYTES and (more := file.read(16 * 1024)):
        head += more
        magic = _unpacked_magic(head)
    if not head:
        return Content.EMPTY, head
    if magic == _PARQUET:
        return Content.PARQUET if head.startswith(_PARQUET) else Content.PACKED_PARQUET, head
    return Content.CAPTURE if magic in _CAPTURES else Content.OTHER, head


def _unpacked_magic(head: bytes) -> bytes:
    if head.startswith(_GZIP):
        with suppress(zlib.error):
            return zlib.decompressobj(wbits=31).decompress(head, _MAGIC_BYTES)
    elif head.startswith(_ZSTD):
        with suppress(OSError):
            return bytes(pa.CompressedInputStream(pa.BufferReader(head), "zstd").read(_MAGIC_BYTES))
    elif head.startswith(_XZ):
        import lzma

        with suppress(lzma.LZMAError):
            return lzma.LZMADecompressor().decompress(head, _MAGIC_BYTES)
    else:
        return head[:_MAGIC_BYTES]
    return b""


def relay(head: bytes, source: IO[bytes]) -> IO[bytes]:
    """Return a pipe that gives `head`, then the rest of `source` as it arrives. Takes over `source`."""
    reading, writing = os.pipe()

    def pump() -> None:
        with suppress(OSError), source, open(writing, "wb", buffering=0) as sink:
            rest = memoryview(head)
            while rest:
                rest = rest[sink.write(rest) :] or memoryview(source.read(_COPY_BYTES))

    threading.Thread(target=pump, name="input relay", daemon=True).start()
    return open(reading, "rb", buffering=0)


def spool(head: bytes, source: IO[bytes], name: str) -> IO[bytes]:
    """Parquet is read from its end, so copy it, unpacked, to a temporary file that has no name."""
    import shutil
    import tempfile

    try:
        with source:
            copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller's to close
            copy.write(head)
            shutil.copyfileobj(source, copy, _COPY_BYTES)
        if not head.startswith(_PARQUET):
            with copy as packed:
                copy = tempfile.TemporaryFile()  # noqa: SIM115
                _unpack(head, packed, copy, name)
        copy.flush()
    except OSError as error:
        raise DialtraceError(
            f"cannot copy {name} to a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with room, or give the plain Parquet file."
        ) from error
    return copy


def _unpack(head: bytes, packed: IO[bytes], plain: IO[bytes], name: str) -> None:
    import lzma

    limit = packed.tell() * _MAX_EXPANSION
    packed.seek(0)
    codec = "gzip" if head.startswith(_GZIP) else "zstd"
    with lzma.open(packed) if head.startswith(_XZ) else pa.CompressedInputStream(packed, codec) as stream:
        while True:
            try:
                block = stream.read(_COPY_BYTES)
            except (OSError, EOFError, lzma.LZMAError) as error:
                raise DialtraceError(
                    f"cannot unpack {name}: it is cut off or damaged. Copy it again."
                ) from error
            if not block:
                return
            plain.write(block)
            if plain.tell() > limit:
                raise DialtraceError(
                    f"cannot read {name}: it unpacks to over {_MAX_EXPANSION} times its size, "
                    "which no dialtrace Parquet file does."
                )
