"""Widgets that paint `Line`s through Textual's Line API."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from dialtrace.text import printable
from dialtrace_tui.cursor import Cursor
from dialtrace_tui.lines import BLANK, Ink, Line, Span, padded
from dialtrace_tui.page import Page

MARGIN = 1  # on each side; the pane draws its scroll bar in the right one
_WHEEL_LINES = 3


@dataclass
class Followed(Message):
    """A link was clicked."""

    link: Hashable


class Painted(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"ink--{ink}" for ink in Ink}
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._inks: dict[Ink, Style] = {}

    def line_at(self, y: int) -> Line:
        raise NotImplementedError

    def edge_at(self, y: int) -> Span:
        return Span(" ")

    def render_line(self, y: int) -> Strip:
        if not self._inks:
            partial = {ink: self.get_component_rich_style(f"ink--{ink}", partial=True) for ink in Ink}
            self._inks = {ink: self.rich_style + style for ink, style in partial.items()}
        # Pages make text printable before measuring it. This is the guard for any that they miss.
        safe = [span._replace(text=printable(span.text)) for span in self.line_at(y)]
        spans = [Span(" " * MARGIN), *padded(safe, self.size.width - 2 * MARGIN), self.edge_at(y)]
        return Strip([Segment(span.text, self._inks[span.ink]) for span in spans]).simplify()

    def link_at(self, x: int, y: int) -> Hashable:
        x -= MARGIN
        for span in self.line_at(y):
            x -= cell_len(span.text)
            if x < 0:
                return span.link
        return None


class Bar(Painted):
    """A few fixed lines."""

    _lines: Sequence[Line] = ()

    def show(self, lines: Sequence[Line]) -> None:
        if lines != self._lines:
            self.styles.height = len(lines)
            self._lines = lines
            self.refresh()

    def line_at(self, y: int) -> Line:
        return self._lines[y] if y < len(self._lines) else BLANK

    def on_click(self, event: events.Click) -> None:
        if link := self.link_at(event.x, event.y):
            self.post_message(Followed(link))


class Pane(Painted):
    """The part of a page that a cursor has on the screen."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._cursor = Cursor()
        self._painted: list[tuple[Line, Span]] = []

    def show(self, cursor: Cursor) -> None:
        """Repaint only the lines that changed: over `oc debug`, every byte is slow."""
        self._cursor, content, height = cursor, cursor.content, cursor.height
        body = [self._body_line(index) for index in range(cursor.top, cursor.top + height)]
        plain = Span(" ")
        painted = [
            *((line, plain) for line in content.head),
            *zip(body, _scroll_bar(cursor.top, height, len(content)), strict=True),
            *((line, plain) for line in content.foot(cursor.selected)),
        ]
        before, self._painted = self._painted, painted
        if len(before) != len(painted):
            self.refresh()
        elif changed := [y for y, line in enumerate(painted) if line != before[y]]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def line_at(self, y: int) -> Line:
        return self._painted[y][0] if y < len(self._painted) else BLANK

    def edge_at(self, y: int) -> Span:
        return self._painted[y][1] if y < len(self._painted) else Span(" ")

    def _body_line(self, index: int) -> Line:
        cursor = self._cursor
        line = cursor.content.line(index) if index < len(cursor.content) else BLANK
        if index != cursor.line or cursor.selected is None:
            return line
        return [span._replace(ink=Ink.CURSOR) if span.link == cursor.selected else span for span in line]

    def on_click(self, event: events.Click) -> None:
        cursor, link = self._cursor, self.link_at(event.x, event.y)
        if isinstance(link, Page) and link != cursor.selected:
            cursor.select(cursor.top + event.y - len(cursor.content.head), link)
            self.show(cursor)
        elif link:
            self.post_message(Followed(link))

    def on_mouse_scroll_down(self) -> None:
        self._cursor.scroll(_WHEEL_LINES)
        self.show(self._cursor)

    def on_mouse_scroll_up(self) -> None:
        self._cursor.scroll(-_WHEEL_LINES)
        self.show(self._cursor)


def _scroll_bar(top: int, height: int, total: int) -> list[Span]:
    if total <= height:
        return [Span(" ")] * height
    size = max(1, height * height // total)
    start = round(top * (height - size) / (total - height))
    return [Span("▕" if start <= y < start + size else " ", Ink.FAINT) for y in range(height)]
