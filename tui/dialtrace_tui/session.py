"""What the user is looking at, and what each key does to that. It knows nothing of Textual."""

from dataclasses import dataclass, field, replace

from dialtrace_tui.composer import Composed, Composer, View
from dialtrace_tui.cursor import Cursor
from dialtrace_tui.lines import Ink, Span
from dialtrace_tui.page import Page
from dialtrace_tui.pages.connections import ConnectionsPage
from dialtrace_tui.pages.help import HelpPage
from dialtrace_tui.pages.overview import OverviewPage
from dialtrace_tui.pages.paths import PathsPage
from dialtrace_tui.scene import Order, Settings
from dialtrace_tui.trace.feed import Feed, Snapshot
from dialtrace_tui.trace.filter import Filter

TABS: tuple[Page, ...] = (OverviewPage(), PathsPage(), ConnectionsPage())


@dataclass
class Visit:
    """A page as the user left it."""

    page: Page
    order: Order | None = None
    cursor: Cursor = field(default_factory=Cursor)
    shown: Composed | None = None


class Session:
    def __init__(self, feed: Feed, composer: Composer) -> None:
        self.settings = Settings()
        self.paused: Snapshot | None = None
        self.notice: list[Span] = []  # shown until the next key
        self._feed, self._composer = feed, composer
        self._tabs = [Visit(page) for page in TABS]
        self.trail = [self._tabs[0]]
        self._size = (0, 0)

    @property
    def visit(self) -> Visit:
        return self.trail[-1]

    @property
    def cursor(self) -> Cursor:
        return self.visit.cursor

    @property
    def snapshot(self) -> Snapshot:
        return self.paused or self._feed.snapshot

    @property
    def answered(self) -> bool:
        """Whether the sheet on the screen is the one asked for, if perhaps of slightly older data."""
        return self.visit.shown is not None and self.visit.shown.view == self._view()

    def sync(self, width: int, height: int, room: int) -> None:
        """Ask for the present view, and take it if it is ready. `room` is what notes leave of `height`."""
        self._size = (width, height)
        view, visit = self._view(), self.visit
        self._composer.want(view, self.snapshot)
        latest = self._composer.latest
        if latest is not None and latest is not visit.shown and latest.view == view:
            visit.shown = latest
            visit.cursor.show(latest.sheet, room)
        else:
            visit.cursor.resize(room)

    def _view(self) -> View:
        return View(self.visit.page, self.visit.order, self.settings, *self._size)

    def open(self, page: Page | None = None) -> None:
        cursor = self.cursor
        if page is None and not cursor.visible:
            cursor.reveal()
        elif target := page or cursor.selected:
            cursor.anchor()
            self.trail.append(Visit(target))

    def back(self) -> None:
        """Out of the page; at a tab, out of what narrows it; then to the overview."""
        if len(self.trail) > 1:
            self.trail.pop()
        elif self.settings.filter or self.settings.failures_only:
            self.settings = replace(self.settings, filter=Filter(), failures_only=False)
        else:
            self.tab(0)

    def tab(self, number: int) -> None:
        self.trail = [self._tabs[number % len(self._tabs)]]

    def next_tab(self, direction: int) -> None:
        self.tab(TABS.index(self.trail[0].page) + direction)

    def help(self) -> None:
        if isinstance(self.visit.page, HelpPage):
            self.back()
        else:
            self.trail.append(Visit(HelpPage()))

    def toggle_failures(self) -> None:
        self.settings = replace(self.settings, failures_only=not self.settings.failures_only)

    def toggle_addresses(self) -> None:
        self.settings = replace(self.settings, addresses=not self.settings.addresses)

    def toggle_pause(self) -> None:
        shown = self.visit.shown
        self.paused = None if self.paused else shown.scene.snapshot if shown else self._feed.snapshot

    def sort(self, order: Order) -> None:
        self.visit.order = order
        self.cursor.home()

    def sort_by_next(self) -> None:
        if current := self._order():
            choices = self.cursor.sheet.sortable
            place = next((n for n, choice in enumerate(choices) if choice.column == current.column), -1)
            self.sort(choices[(place + 1) % len(choices)])

    def reverse(self) -> None:
        if current := self._order():
            self.sort(replace(current, descending=not current.descending))

    def _order(self) -> Order | None:
        if self.cursor.sheet.order is None:
            self.notice = [Span("Only lists are sorted: press 2 or 3.", Ink.WARN)]
            return None
        return self.cursor.sheet.order if self.answered else self.visit.order or self.cursor.sheet.order

    def display_filter(self) -> str | None:
        """A list's or the overview's is that of the selected line; other pages have their own."""
        page, selected = self.visit.page, self.cursor.selected
        if selected and (self.cursor.sheet.order or isinstance(page, OverviewPage)):
            return selected.display_filter()
        return page.display_filter()
