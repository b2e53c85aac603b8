"""What a file or a pipe holds, told from its first bytes, and how to hand it on unread."""

import os
import threading
from contextlib import suppress
from enum import Enum, auto
from typing import IO

from dialtrace.capture.compression import BrokenStreamError, codec_of, decompressed
from dialtrace.capture.formats import is_capture
from dialtrace.errors import DialtraceError

_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_MAGIC_BYTES = 4
_HEAD_BYTES = 1024 * 1024  # bzip2 yields nothing before the end of its first block, of up to 900 kB
_TEXT_HEAD_BYTES = 64 * 1024
_MOST_COMPRESSIONS = 2
_COPY_BYTES = 1024 * 1024
# Parquet is compressed already, so a file that grows more than this when unpacked is a bomb.
_MAX_EXPANSION = 200


class Content(Enum):
    EMPTY = auto()
    PARQUET = auto()
    PACKED_PARQUET = auto()
    CAPTURE = auto()
    TEXT = auto()  # or an archive that may hold some
    BUNDLE = auto()
    OTHER = auto()


def sniff(file: IO[bytes]) -> tuple[Content, bytes]:
    """Read no more of an unbuffered file than is needed to tell, and return what was read."""
    head = unpacked = b""
    while (
        len(unpacked) < _MAGIC_BYTES
        and len(head) < _HEAD_BYTES
        and (more := file.read(max(len(head), 16 * 1024)))
    ):
        head += more
        unpacked = _unpacked(head)
    if not head:
        return Content.EMPTY, head
    if unpacked.startswith(_PARQUET):
        return Content.PARQUET if head.startswith(_PARQUET) else Content.PACKED_PARQUET, head
    if is_capture(unpacked):
        return Content.CAPTURE, head
    if head.startswith(_ZIP):
        from dialtrace.inputs.bundle import holds_bundle, starts_as_bundle

        if starts_as_bundle(head) or (file.seekable() and holds_bundle(f"/dev/fd/{file.fileno()}")):
            return Content.BUNDLE, head
    from dialtrace.logs.recognise import is_text

    return Content.TEXT if unpacked and is_text(unpacked[:_TEXT_HEAD_BYTES]) else Content.OTHER, head


def _unpacked(head: bytes) -> bytes:
    for _ in range(_MOST_COMPRESSIONS):
        if codec := codec_of(head):
            try:
                head = bytes(next(decompressed(codec, iter([head])), b""))
            except BrokenStreamError:
                return b""
    return head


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
        if not head.startswith((_PARQUET, _ZIP)):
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
    codec, limit = codec_of(head), packed.tell() * _MAX_EXPANSION
    assert codec is not None
    packed.seek(0)
    try:
        for block in decompressed(codec, iter(lambda: packed.read(_COPY_BYTES), b"")):
            plain.write(block)
            if plain.tell() > limit:
                raise DialtraceError(
                    f"cannot read {name}: it unpacks to over {_MAX_EXPANSION} times its size, "
                    "which no dialtrace Parquet file does."
                )
    except BrokenStreamError as error:
        raise DialtraceError(f"cannot unpack {name}: it is cut off or damaged. Copy it again.") from error
