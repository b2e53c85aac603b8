"""Text files as people save them: any Unicode form and line ending, pasted from a terminal or a ticket."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from dialtrace.errors import DialtraceError
from dialtrace.text import printable

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCK_BYTES = 1 << 20
_SMALL_FILE_CHARS = 16 << 20  # a kubeconfig or `ip addr`, even with 10,000 Services on an IPVS node
# Dumps shrink about 30 times, and ones made of near copies 200 times. Deflate can reach 1,000.
_MOST_INFLATION = 400
_GZIP_MAGIC = b"\x1f\x8b"
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_STRAY = {"\0": "", "\ufeff": "", "\u200b": "", "\x1a": "", "\xa0": " "}


class Unreadable(Exception):
    """What is wrong with some text. Whoever knows the file's name and purpose tells the user."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


def encoding_of(head: bytes) -> str | None:
    """The codec for a file that starts with these bytes. None if it is not text."""
    from charset_normalizer import from_bytes

    # Whole lines only: a character cut in two would rule out the right codec.
    whole = head[: head.rfind(b"\n") + 1] if b"\0" not in head and b"\n" in head else head
    match = from_bytes(whole, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    # A crash leaves one run of NULs in a log, after some line. Binary data has them all over.
    before, _, after = str(match).rstrip("\0").partition("\0")
    is_binary = bool(after) and ("\n" not in before or "\0" in after.lstrip("\0"))
    return None if match is None or is_binary else match.encoding


def text_blocks(stream: IO[bytes]) -> Iterator[str]:
    """The stream's text, gzipped or not, in blocks of whole lines. Line numbers stay true."""
    data = _inflated(stream)
    block = next(data, b"")
    if block.startswith(b"PK\x03\x04") or block[257:262] == b"ustar":
        raise Unreadable(1, "this is an archive: unpack it, or give it as an input")
    encoding = encoding_of(block[: 1 << 16])
    if encoding is None:
        raise Unreadable(1, "this is binary data, not text")
    decoder, rest = codecs.getincrementaldecoder(encoding)("replace"), ""
    while block:
        text, block = rest + decoder.decode(block), next(data, b"")
        end = (block and text.rfind("\n") + 1) or len(text)
        rest = text[end:]
        yield _as_typed(text[:end])


def _inflated(stream: IO[bytes]) -> Iterator[bytes]:
    head = stream.read(_BLOCK_BYTES)
    if not head.startswith(_GZIP_MAGIC):
        yield head
        yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")
        return
    packed, size = _Rejoined(head, stream), 0
    with gzip.GzipFile(fileobj=packed) as unpacked:
        while block := unpacked.read(_BLOCK_BYTES):
            size += len(block)
            if size > _BLOCK_BYTES * 4 + packed.taken * _MOST_INFLATION:
                raise Unreadable(
                    1, f"it unpacks to over {_MOST_INFLATION} times its size, which no dump does"
                )
            yield block


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, and a count of what has been taken from it."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest, self.taken = io.BytesIO(head), rest, 0

    def read(self, size: int = -1) -> bytes:
        data = self._head.read(size) or self._rest.read(size)
        self.taken += len(data)
        return data


def _as_typed(text: str) -> str:
    if "\r" in text:
        text = re.sub(r"\r\r?\n?", "\n", text)
    if "\x1b" in text:
        text = _TERMINAL_ESCAPE.sub("", text)
    for stray, replacement in _STRAY.items():
        if stray in text:  # far quicker than a replace that finds nothing
            text = text.replace(stray, replacement)
    return text


def file_blocks(path: Path, expected: str) -> Iterator[str]:
    """`text_blocks` of a file, or of stdin for `-`. `expected` tells the user what belongs there."""
    try:
        with open(0, "rb", closefd=False) if str(path) == "-" else path.open("rb") as file:
            yield from text_blocks(file)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DialtraceError(f"cannot read {printable(str(path))}: {reason}. {expected}") from None
    except Unreadable as error:
        raise bad_line(path, error.line, error.problem, expected) from None


def read_text(path: Path, expected: str) -> str:
    """All of a file that has no reason to be large."""
    text = ""
    for block in file_blocks(path, expected):
        text += block
        if len(text) > _SMALL_FILE_CHARS:
            raise bad_line(path, 1, f"the file is over {_SMALL_FILE_CHARS >> 20} MiB", expected)
    return text


def bad_line(path: Path | str, line: int, problem: str, expected: str) -> DialtraceError:
    return DialtraceError(f"{printable(str(path))}, line {line}: {printable(problem)}. {expected}".rstrip())


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
