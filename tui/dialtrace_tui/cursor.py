"""Where the user is on a page. The cursor rests only on links; text without any scrolls under it."""

from collections.abc import Iterable

from dialtrace_tui.lines import width_of
from dialtrace_tui.page import Page, PageContent, StaticContent


class Cursor:
    def __init__(self) -> None:
        self.content: PageContent = StaticContent([])
        self.top = 0
        self.line = 0
        self.selected: Page | None = None
        self._room = 1
        self._anchored = False  # until it is moved, it rests on the first link, whatever that becomes

    @property
    def height(self) -> int:
        """How many of the content's lines are on the screen."""
        return max(1, self._room - len(self.content.head) - len(self.content.foot(self.selected)))

    @property
    def visible(self) -> bool:
        return self.selected is not None and self.top <= self.line < self.top + self.height

    def show(self, content: PageContent, room: int) -> None:
        """Change to new content, staying on the same link at the same height on the screen."""
        was_visible, was_line = self.visible, self.line
        self.content, self._room = content, room
        found = content.find(self.selected) if self._anchored and self.selected else None
        if found is not None:
            self.line = found
            self.selected = next(link for link in content.links(found) if link == self.selected)
        else:
            start = min(self.line, len(content) - 1) if self._anchored else 0
            self.selected = None
            if not self._take(range(max(0, start), len(content))):
                self._take(range(start, -1, -1) if len(content) else ())
        # From the very top it does not scroll to keep up: a new finding must not appear out of sight.
        self.scroll(self.line - was_line if self._anchored and was_visible and self.top else 0)
        if self._anchored and was_visible:
            self.reveal()

    def resize(self, room: int) -> None:
        if room != self._room:
            self.show(self.content, room)

    def select(self, line: int, link: Page) -> None:
        self.line, self.selected, self._anchored = line, link, True

    def anchor(self) -> None:
        self._anchored = True

    def scroll(self, lines: int) -> None:
        self.top = max(0, min(self.top + lines, len(self.content) - self.height))

    def reveal(self) -> None:
        if self.selected is not None:
            self.scroll(min(0, self.line - self.top) + max(0, self.line - (self.top + self.height - 1)))

    def step(self, direction: int) -> None:
        """To the next link down (1) or up (-1), scrolling by at most a line to reach it."""
        self._anchored = True
        if not self._take(self._ahead(direction)):
            self.scroll(direction)
            self._take(self._ahead(direction))

    def sideways(self, direction: int) -> None:
        if self.selected is not None:
            links = self.content.links(self.line)
            self.select(self.line, links[max(0, min(links.index(self.selected) + direction, len(links) - 1))])

    def leap(self, lines: int) -> None:
        self._anchored = True
        target = max(0, min(self.line + lines, len(self.content) - 1))
        self.scroll(lines)
        self._take(sorted(self._on_screen(), key=lambda index: abs(index - target)))

    def home(self) -> None:
        self.top, self._anchored = 0, False
        self.show(self.content, self._room)

    def _on_screen(self) -> range:
        return range(self.top, min(self.top + self.height, len(self.content)))

    def _ahead(self, direction: int) -> list[int]:
        return [index for index in self._on_screen()[::direction] if (index - self.line) * direction > 0]

    def _take(self, indexes: Iterable[int]) -> bool:
        """Select in the first of these lines that has links: the link nearest the present column."""
        for index in indexes:
            if links := self.content.links(index):
                column = self._column(self.line, self.selected) if self.selected else 0
                self.selected = min(links, key=lambda link: abs(self._column(index, link) - column))
                self.line = index
                return True
        return False

    def _column(self, index: int, link: Page) -> int:
        line = self.content.line(index)
        return width_of(line[: [span.link for span in line].index(link)])
