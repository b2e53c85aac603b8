"""Text files as people save them: any Unicode form and line ending, pasted from a terminal or a ticket."""

import codecs
import gzip
import re
import textwrap
import zlib
from pathlib import Path

from dialtrace.errors import DialtraceError
from dialtrace.text import printable

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SNIFFED_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_STRAY = {"\ufeff": "", "\u200b": "", "\x1a": "", "\xa0": " "}


def read_text(path: Path, expected: str) -> str:
    """The file's text, with line numbers unchanged. `expected` tells the user what belongs there."""
    try:
        with open(0, "rb", closefd=False) if str(path) == "-" else path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            # The start is enough to turn away gigabytes of capture given to the wrong flag.
            data = stream.read(_SNIFFED_BYTES)
            if data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar":
                raise bad_line(path, 1, "this is an archive", "Unpack it, and give the directory.")
            if "\0" not in _decode(data).rstrip("\0"):
                data += stream.read()
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DialtraceError(f"cannot read {printable(str(path))}: {reason}. {expected}") from None
    text = _decode(data).rstrip("\0")
    if "\0" in text:
        raise bad_line(path, line_at(text, text.index("\0")), "this is binary data, not text", expected)
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    if "\x1b" in text:
        text = _TERMINAL_ESCAPE.sub("", text)
    for stray, replacement in _STRAY.items():
        text = text.replace(stray, replacement)
    return textwrap.dedent(text) if text.lstrip("\n")[:1].isspace() else text


def bad_line(path: Path, line: int, problem: str, expected: str) -> DialtraceError:
    return DialtraceError(f"{printable(str(path))}, line {line}: {printable(problem)}. {expected}")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    # Without a mark, UTF-16 shows as ASCII with a zero in every other byte.
    even, odd = data[0:16:2], data[1:16:2]
    if all(even) and not any(odd):
        return data.decode("utf-16-le", "replace")
    if all(odd) and not any(even):
        return data.decode("utf-16-be", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
