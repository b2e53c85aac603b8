"""Reads the lines that the filter picked from a long log.

In an outage these are most of the log, and differ only in their times. So Arrow finds the lines that are
alike and reads their clocks, and Python parses only the first of each kind.
"""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.logs.framing import Frame, peel
from dialtrace.logs.lines import LONGEST_LINE, PickedLines
from dialtrace.logs.messages import MessageReader
from dialtrace.logs.rows import RowWriter, Said

_VARYING = r"[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?|resourceVersion=\d+|timeout(?:Seconds)?=\w+|\d\.\d+[mµ]?s\b"
_CLOCK = r"[ T](?P<h>\d\d):(?P<m>\d\d):(?P<s>\d\d{})"
_FRAME_BYTES = 160  # a frame's clock is within this much of the line's start


class _Kind(NamedTuple):
    rows: list[Said]  # those of its first line
    clock_us: int  # on that line


def _clocks_us(texts: pa.Array) -> list[int | None]:
    """The time of day on each line: by its first clock that shows fractions, or else by its first."""
    heads = pc.binary_slice(texts.cast(pa.binary()), 0, _FRAME_BYTES)
    clocks = pc.extract_regex(heads, _CLOCK.format(r"\.\d{1,6}"))
    if clocks.null_count:
        clocks = pc.coalesce(clocks, pc.extract_regex(heads, _CLOCK.format("")))
    hours, minutes, seconds = (part.cast(pa.string()).cast(pa.float64()) for part in clocks.flatten())
    total_s = pc.add(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), 60), seconds)
    found: list[int | None] = pc.round(pc.multiply(total_s, 1e6)).cast(pa.int64()).to_pylist()
    return found


def read_picked(
    lines: PickedLines, reader: MessageReader, rows: RowWriter, is_marker: Callable[[int, str], bool]
) -> None:
    """`is_marker` takes the lines that say whose log follows."""
    texts: list[str] = lines.texts.to_pylist()
    alike = pc.dictionary_encode(pc.replace_substring_regex(lines.texts, _VARYING, "")).indices.to_pylist()
    kinds: dict[int, _Kind] = {}
    held: tuple[Frame | None, int, str] | None = None
    last = len(texts) - 1
    for index, (number, like, clock_us) in enumerate(
        zip(lines.numbers, alike, _clocks_us(lines.texts), strict=True)
    ):
        goes_on = index < last and texts[index + 1][:1] == "\t"
        if (kind := kinds.get(like)) and clock_us is not None and not (held or goes_on or index == last):
            for speaker, statement, _, time_us, assumed, _ in kind.rows:
                rows.add(Said(speaker, statement, number, (time_us or 0) + clock_us - kind.clock_us, assumed))
            continue
        line = texts[index].lstrip("> ")
        frame = peel(line, reader.calendar)
        text = line[frame.length :] if frame else line
        goes_on |= index < last and bool(frame and frame.partial)
        if held:
            frame, number, text, clock_us = held[0], held[1], held[2] + text, None
        held = (frame, number, text) if goes_on and len(text) < LONGEST_LINE else None
        if held:
            continue
        if not frame and is_marker(number, line):
            kinds.clear()
        elif (said := reader.read_line(frame, number, text)) is not None and clock_us is not None:
            kinds[like] = _Kind(said, clock_us)
