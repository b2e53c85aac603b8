"""Styled text for the screen. It is never parsed as markup, so no name can act as any."""

import re
from collections.abc import Hashable, Iterable, Sequence
from enum import StrEnum
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from dialtrace.text import moment, printable


class Ink(StrEnum):
    """A role for text. dialtrace.tcss says how each looks."""

    PLAIN = "plain"
    STRONG = "strong"
    FAINT = "faint"
    ACCENT = "accent"
    HEADING = "heading"
    GOOD = "good"
    WARN = "warn"
    BAD = "bad"
    GOOD_BADGE = "good-badge"
    WARN_BADGE = "warn-badge"
    BAD_BADGE = "bad-badge"
    TAB = "tab"
    CURSOR = "cursor"


class Span(NamedTuple):
    text: str
    ink: Ink = Ink.PLAIN
    link: Hashable = None  # a page to open, an order to sort in, or the name of a key to press


Line = Sequence[Span]
BLANK: Line = ()


def width_of(line: Line) -> int:
    return sum(cell_len(span.text) for span in line)


def linked(line: Line, link: Hashable) -> list[Span]:
    return [span._replace(link=link) for span in line]


def padded(line: Line, width: int) -> list[Span]:
    """Exactly `width` cells, with an ellipsis where it had to be cut."""
    room = width - width_of(line)
    if room >= 0:
        return [*line, Span(" " * room)]
    mark = "…" if cell_len("".join(span.text for span in line).rstrip()) > width else ""
    kept: list[Span] = []
    room = width
    for span in line:
        if cell_len(span.text) >= room:
            return (
                [*kept, span._replace(text=set_cell_size(span.text, room - len(mark)) + mark)]
                if room > 0
                else []
            )
        kept.append(span)
        room -= cell_len(span.text)
    return kept


def spread(left: Line, right: Line, width: int) -> list[Span]:
    """`right` at the right edge; `left` gives way to it."""
    return [*padded(left, width - width_of(right)), *right]


def elide(text: str, width: int) -> str:
    """Drop the middle: addresses and pod names differ at their ends."""
    if cell_len(text) <= width:
        return text
    head = max(0, width - 1) // 3
    tail = set_cell_size(text[::-1], max(0, width - 1 - head))[::-1]
    return f"{set_cell_size(text, head)}…{tail}"


def wrapped(line: Line | str, width: int, lead: Line = BLANK) -> list[Line]:
    """Break at spaces. `lead` begins the first line, and the rest are indented to match."""
    room = max(8, width - width_of(lead))
    lines: list[list[Span]] = [[]]
    used = 0
    for span in [Span(line)] if isinstance(line, str) else line:
        for word in re.findall(r" +|[^ ]+", printable(span.text)):
            for piece in chop_cells(word, room):
                if used + cell_len(piece) > room:
                    lines.append([])
                    used = 0
                if used or len(lines) == 1 or not piece.isspace():
                    lines[-1].append(span._replace(text=piece))
                    used += cell_len(piece)
    indent = [Span(" " * width_of(lead))]
    return [
        [*(indent if number else lead), *spans] for number, spans in enumerate(lines) if spans or not number
    ]


def labelled(label: str, value: Line | str, width: int, label_width: int = 10) -> list[Line]:
    return wrapped(value, width, [Span(label.ljust(label_width), Ink.FAINT)])


def heading(title: str, width: int, aside: Line = BLANK) -> Line:
    aside = [Span(" "), *aside] if aside and cell_len(title) + width_of(aside) + 4 <= width else []
    rule = "─" * (width - cell_len(title) - 1 - width_of(aside))
    return [Span(f"{title} ", Ink.HEADING), Span(rule, Ink.FAINT), *aside]


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    return [[*padded(one, left_width), *other] for one, other in zip_longest(left, right, fillvalue=BLANK)]


def joined(parts: Iterable[Line], separator: str = " · ") -> list[Span]:
    spans: list[Span] = []
    for part in parts:
        spans += [Span(separator, Ink.FAINT), *part] if spans and part else part
    return spans


def clock(time_us: int | None, *, milliseconds: bool = False) -> str:
    """The time of day, in UTC."""
    if time_us is None:
        return "-"
    return moment(time_us).strftime("%H:%M:%S.%f")[: 12 if milliseconds else 8]


def exact_utc(time_us: int) -> str:
    return f"{moment(time_us):%Y-%m-%d %H:%M:%S.%f} UTC"


def brief(count: float) -> str:
    """At most five characters."""
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= max(size, 10_000):
            return f"{count / size:.1f}{unit}" if count < 99.9 * size else f"{count / size:.0f}{unit}"
    return f"{count:.0f}"
