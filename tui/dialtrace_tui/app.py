"""The Textual application: routes keys to the session and paints the latest layout."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from textual import events
from textual.app import App, ComposeResult
from textual.filter import LineFilter

from dialtrace.cluster.model import Cluster
from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Tick
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace_tui import bars, keys, terminal
from dialtrace_tui.dialogs import Dialog, ExportDialog, FilterDialog
from dialtrace_tui.export import ExportFormat, export
from dialtrace_tui.layout import LayoutThread
from dialtrace_tui.lines import Ink, Span, wrapped
from dialtrace_tui.session import TABS, UserSession
from dialtrace_tui.trace.feed import Feed
from dialtrace_tui.trace.filter import Filter
from dialtrace_tui.trace.packets import Captures
from dialtrace_tui.view import SortOrder
from dialtrace_tui.widgets.painted import MARGIN, Bar, Followed, Pane
from dialtrace_tui.widgets.prompt import Prompt

_POLL_S = 0.2  # for new data, and for a signal to stop
_ADMIT_S = 0.015  # a page that takes longer is announced with "working..."
_BLANK_S = 0.15  # and after this long, the page before it is taken down
_QUIET_FINISH_S = 1.0
_LEAST_SIZE = (40, 6)  # on a smaller terminal, pages are laid out for this and cut


def run(
    ticks: Iterator[Tick],
    cluster: Cluster,
    *,
    stop: threading.Event,
    captures: Captures,
    protected: Sequence[Path] = (),
    live: bool = False,
) -> Diagnosis:
    """Show a trace until the user quits, `stop` is set or a `live` source ends; then read it to its end."""
    feed = Feed(ticks, cluster)
    with terminal.taken_over():
        feed.start()
        try:
            app = DialtraceApp(feed, cluster, stop=stop, captures=captures, protected=protected, live=live)
            app.run()
        finally:
            stop.set()
            if not feed.ends_within(_QUIET_FINISH_S):
                with suppress(OSError):  # the terminal may be what ended the trace
                    print("finishing the trace...", file=sys.stderr, flush=True)
            diagnosis = feed.finish()
    if app.failure:
        raise app.failure
    if app.return_code:
        raise DialtraceError("the TUI stopped on the error above. -o table shows the same trace.")
    return diagnosis


class DialtraceApp(App[None], inherit_bindings=False):
    TITLE = "dialtrace"
    CSS_PATH = "dialtrace.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None

    def __init__(
        self,
        feed: Feed,
        cluster: Cluster,
        *,
        stop: threading.Event,
        captures: Captures,
        protected: Sequence[Path] = (),
        live: bool = False,
    ) -> None:
        super().__init__(driver_class=terminal.Driver, ansi_color=True)
        self.theme = "ansi-dark"
        self.failure: BaseException | None = None
        self._feed, self._stop, self._protected, self._live = feed, stop, protected, live
        self._layouts = LayoutThread(cluster, captures, self._wake)
        self.session = UserSession(feed, self._layouts)
        self._ascii = [terminal.AsciiOnly()] if terminal.is_ascii_only() else []
        self._top, self._notes, self._status, self._keys = map(Bar, ("top", "notes", "status", "keys"))
        self._pane, self._prompt = Pane("page"), Prompt()
        self._dialog: Dialog | None = None
        self._typed: deque[events.Key | events.Paste] = deque()
        self._exporter = ThreadPoolExecutor(1)
        self._exports: deque[Future[str]] = deque()
        self._waiting_since: float | None = None
        self._polled = feed.status

    def compose(self) -> ComposeResult:
        yield from (self._top, self._pane, self._status, self._notes, self._keys, self._prompt)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def on_mount(self) -> None:
        self.set_interval(_POLL_S, self._look_for_news)
        self._wake()

    def _look_for_news(self) -> None:
        if self._polled is not self._feed.status or self._stop.is_set() or self._feed.error:
            self._wake()

    def _wake(self, *_: object) -> None:
        """From any thread."""
        self.call_later(self.poll)

    def on_unmount(self) -> None:
        self._layouts.close()
        self._exporter.shutdown()

    async def on_event(self, event: events.Event) -> None:
        # Over a slow link keys come in bursts. One queue lets each act on the page it was meant for.
        if isinstance(event, events.Key) and event.key == "ctrl+c":
            self.exit()
        elif isinstance(event, events.Key | events.Paste):
            self.app_focus = True
            self._typed.append(event)
            await self.poll()
        else:
            await super().on_event(event)

    def on_resize(self) -> None:
        self._wake()

    async def on_followed(self, message: Followed) -> None:
        link = message.link
        if isinstance(link, str):
            self._typed.append(events.Key(link, None))
        elif isinstance(link, SortOrder):
            self.session.sort(link)
        elif self._dialog is None:
            self.session.open()
        await self.poll()

    async def poll(self) -> None:
        self.failure, self._polled = self._layouts.error, self._feed.status
        ended = self._live and self._feed.snapshot.ended
        if self._stop.is_set() or self._feed.error or self.failure or ended:
            self.exit()
            return
        if not self._prompt.is_mounted:
            return
        self._collect_exports()
        self._sync()
        while self._typed and not self._must_wait(self._typed[0]):
            await self._handle(self._typed.popleft())
            self._sync()
        self._paint()

    def _must_wait(self, event: events.Key | events.Paste) -> bool:
        if self._dialog or not isinstance(event, events.Key) or self.session.answered:
            return False
        return event.key in keys.NEED_ANSWER or (
            event.key in keys.NEED_CONTENT and not self.session.visit.shown
        )

    async def _handle(self, event: events.Key | events.Paste) -> None:
        self.session.notice = []
        if dialog := self._dialog:
            if isinstance(event, events.Paste):
                self._prompt.insert(event.text.strip())
                dialog.edited()
            elif not dialog.press(event.key):
                await self._prompt.edit(event)
                dialog.edited()
            if dialog.done:
                self._dialog = None
                self._prompt.close()
        elif isinstance(event, events.Key):
            own: dict[str, Callable[[], None]] = {
                "q": self.exit,
                "slash": self._filter,
                "e": self._export,
                "c": self._copy,
            }
            if event.key in own:
                own[event.key]()
            elif event.key in keys.ACTIONS:
                keys.ACTIONS[event.key](self.session)

    def _filter(self) -> None:
        self._dialog = FilterDialog(self._prompt, self.session)

    def _export(self) -> None:
        shown = self.session.visit.shown
        assert shown is not None  # the key waits for it

        def save(path: Path, kind: ExportFormat) -> None:
            self._exports.append(self._exporter.submit(export, path, kind, shown.request.page, shown.view))
            self._exports[-1].add_done_callback(self._wake)
            self.session.notice = [Span(f"Saving {path}...", Ink.FAINT)]

        self._dialog = ExportDialog(self._prompt, self.session, self._protected, save)

    def _collect_exports(self) -> None:
        while self._exports and self._exports[0].done():
            try:
                self.session.notice = [Span(f"✓ {self._exports.popleft().result()}", Ink.GOOD)]
            except (DialtraceError, OSError) as error:
                self.session.notice = [Span(f"✗ {error}", Ink.BAD)]

    def _copy(self) -> None:
        if text := self.session.display_filter():
            self.copy_to_clipboard(text)
            self.session.notice = [Span("Wireshark filter, sent to the clipboard:", Ink.GOOD), Span(text)]
        else:
            self.session.notice = [
                Span("There is no Wireshark filter for this. Select a path or a connection.", Ink.WARN)
            ]

    def _sync(self) -> None:
        """Show the bars, whose heights decide the page's."""
        session, width = self.session, max(_LEAST_SIZE[0], self.size.width - 2 * MARGIN)
        notes = [self._dialog.note] if self._dialog else [[span] for span in session.notice]
        note_lines = [line for note in notes for line in wrapped(note, width)][
            : max(1, self.size.height // 2)
        ]
        # The prompt already shows the filter.
        settings = replace(session.settings, filter=Filter()) if self._dialog else session.settings
        status = bars.status_lines(self._polled, session.paused, settings, self._live, width)
        self._notes.show(note_lines)
        self._status.show(status)
        # Notes cover the foot of the page rather than lay it out anew, so that nothing jumps while typing.
        session.sync(
            width,
            max(_LEAST_SIZE[1], self.size.height - 3),
            self.size.height - 2 - len(status) - len(note_lines),
        )

    def _paint(self) -> None:
        session, width = self.session, self.size.width - 2 * MARGIN
        if session.answered:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
            for delay_s in (_ADMIT_S, _BLANK_S):
                self.set_timer(delay_s, self._wake)
        waited_s = time.monotonic() - self._waiting_since if self._waiting_since else 0.0
        trail = [visit.page for visit in session.trail]
        self._top.show([bars.top_bar(TABS, trail, session.snapshot, session.cursor.top > 0, width)])
        if session.visit.shown or waited_s > _BLANK_S:
            self._pane.show(session.cursor)
        hints = keys.hints(session, moving=not self._feed.snapshot.ended)
        self._keys.show(
            []
            if self._dialog
            else [bars.key_bar(hints, "working..." if waited_s > _ADMIT_S else keys.position(session), width)]
        )
