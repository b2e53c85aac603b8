"""What the user is looking at, and what each key does to that. It knows nothing of Textual."""

from dataclasses import dataclass, field, replace

from dialtrace.report.snapshot import Snapshot
from dialtrace.rules.diagnosis import Incident
from dialtrace_tui.cursor import Cursor
from dialtrace_tui.layout import LayoutRequest, LayoutThread, PageLayout
from dialtrace_tui.lines import Ink, Span
from dialtrace_tui.page import Page
from dialtrace_tui.pages.connections import ConnectionsPage
from dialtrace_tui.pages.help import HelpPage
from dialtrace_tui.pages.incidents import IncidentPage
from dialtrace_tui.pages.lookups import LookupsPage
from dialtrace_tui.pages.manual import ManualPage
from dialtrace_tui.pages.overview import OverviewPage
from dialtrace_tui.pages.paths import PathsPage
from dialtrace_tui.trace.feed import Feed
from dialtrace_tui.trace.zoom import Zoom
from dialtrace_tui.view import SortOrder, ViewSettings

TABS: tuple[Page, ...] = (OverviewPage(), PathsPage(), ConnectionsPage(), LookupsPage())


@dataclass
class Visit:
    """A page as the user left it."""

    page: Page
    order: SortOrder | None = None
    cursor: Cursor = field(default_factory=Cursor)
    shown: PageLayout | None = None


class UserSession:
    def __init__(self, feed: Feed, layouts: LayoutThread) -> None:
        self.settings = ViewSettings()
        self.paused: Snapshot | None = None
        self.notice: list[Span] = []  # shown until the next key
        self._feed, self._layouts = feed, layouts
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
        """Whether the content on the screen is the one asked for, if perhaps of slightly older data."""
        return self.visit.shown is not None and self.visit.shown.request == self._request()

    def sync(self, width: int, height: int, room: int) -> None:
        """Ask for the present view, and take it if it is ready. `room` is what notes leave of `height`."""
        self._size = (width, height)
        request, visit = self._request(), self.visit
        self._layouts.want(request, self.snapshot)
        latest = self._layouts.latest
        if latest is not None and latest is not visit.shown and latest.request == request:
            visit.shown = latest
            visit.cursor.show(latest.content, room)
        else:
            visit.cursor.resize(room)

    def _request(self) -> LayoutRequest:
        return LayoutRequest(self.visit.page, self.visit.order, self.settings, *self._size)

    def open(self) -> None:
        cursor = self.cursor
        if not cursor.visible:
            cursor.reveal()
        elif isinstance(cursor.selected, IncidentPage):
            self._narrow_to(cursor.selected.incident)
        elif cursor.selected:
            cursor.anchor()
            self.trail.append(Visit(cursor.selected))

    def back(self) -> None:
        """Out of the page; at a tab, out of what narrows it; then to the overview."""
        if len(self.trail) > 1:
            self.trail.pop()
        elif self.settings.hides_any:
            self.settings = ViewSettings(addresses=self.settings.addresses)
        else:
            self.tab(0)

    def _whole(self) -> Zoom:
        return Zoom(self.snapshot.timeline.start_us, self.snapshot.timeline.end_us)

    def _narrow_to(self, incident: Incident) -> None:
        whole = self._whole()
        zoom = Zoom(incident.start_us, incident.end_us or whole.end_us).with_margins(whole)
        self.settings = replace(self.settings, incident=incident, zoom=zoom)
        self.tab(0)
        self.cursor.home()

    def zoom(self, scale: float = 1, shift: float = 0) -> None:
        if shift and not self.settings.zoom:
            self.notice = [Span("The whole trace is in view. Press + to zoom in.", Ink.WARN)]
        whole = self._whole()
        self.settings = replace(self.settings, zoom=(self.settings.zoom or whole).moved(whole, scale, shift))

    def explain(self) -> None:
        """The manual's page for the fault in view, or else the list of them."""
        if isinstance(self.visit.page, ManualPage):
            self.back()
        else:
            self.trail.append(Visit(ManualPage(self.fault_id)))

    @property
    def fault_id(self) -> str | None:
        pages = [self.cursor.selected, *(visit.page for visit in reversed(self.trail))]
        in_view = self.settings.incident.id if self.settings.incident else None
        return next((page.fault_id for page in pages if page and page.fault_id), in_view)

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
        self.paused = None if self.paused else shown.view.snapshot if shown else self._feed.snapshot

    def sort(self, order: SortOrder) -> None:
        self.visit.order = order
        self.cursor.home()

    def sort_by_next(self) -> None:
        if current := self._order():
            choices = self.cursor.content.sortable
            place = next((n for n, choice in enumerate(choices) if choice.column == current.column), -1)
            self.sort(choices[(place + 1) % len(choices)])

    def reverse(self) -> None:
        if current := self._order():
            self.sort(replace(current, descending=not current.descending))

    def _order(self) -> SortOrder | None:
        if self.cursor.content.order is None:
            self.notice = [Span("Only lists are sorted: press 2, 3 or 4.", Ink.WARN)]
            return None
        return self.cursor.content.order if self.answered else self.visit.order or self.cursor.content.order

    def display_filter(self) -> str | None:
        """A list's or the overview's is that of the selected line; other pages have their own."""
        page, selected = self.visit.page, self.cursor.selected
        if selected and (self.cursor.content.order or isinstance(page, OverviewPage)):
            return selected.display_filter()
        return page.display_filter()
