"""Lays out pages on a thread of its own, so that no filter or sort can delay a key."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.report.snapshot import Snapshot
from dialtrace_tui.page import Page, PageContent
from dialtrace_tui.trace.feed import Throttle
from dialtrace_tui.trace.packets import Captures, PacketReader
from dialtrace_tui.view import Narrowed, SortOrder, View, ViewSettings

_REMEMBERED_LAYOUTS = 6  # so that going back, or clearing a filter, sorts nothing again
_COSTLY_ROWS = 50_000
_TYPING_PAUSE_S = 0.15  # well under the time between snapshots, which also end the wait


@dataclass(frozen=True)
class LayoutRequest:
    """What the user has asked to see."""

    page: Page
    order: SortOrder | None
    settings: ViewSettings
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class PageLayout:
    request: LayoutRequest
    view: View
    content: PageContent


class LayoutThread:
    """Works on the latest request only. A new view is served at once; new data, at a gentle pace."""

    def __init__(self, cluster: Cluster, captures: Captures, on_ready: Callable[[], object]) -> None:
        self.latest: PageLayout | None = None
        self.error: BaseException | None = None
        self._cluster, self._names = cluster, Names(cluster)
        self._packets = PacketReader(captures, self._on_packets)
        self._on_ready = on_ready
        self._remembered: dict[LayoutRequest, PageLayout] = {}
        self._packets_arrived = False
        self._changed = threading.Condition()
        self._wanted: tuple[LayoutRequest, Snapshot] | None = None
        self._stale = self._working = self._closed = False
        self._narrowed: Narrowed | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def want(self, request: LayoutRequest, snapshot: Snapshot) -> None:
        with self._changed:
            if self._wanted != (request, snapshot):
                self._wanted = (request, snapshot)
                self._redo()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _on_packets(self) -> None:
        with self._changed:
            self._packets_arrived = True
            self._redo()

    def _redo(self) -> None:
        with self._changed:
            self._stale = True
            self._changed.notify()

    def _urgent(self) -> bool:
        return self._closed or not (self.latest and self._wanted and self.latest.request == self._wanted[0])

    def _is_being_typed(self) -> bool:
        """Whether the filter has changed and is costly: the next letter may make the work pointless."""
        if self._closed or self._wanted is None or self._narrowed is None:
            return False
        (request, snapshot), before = self._wanted, self._narrowed.filter
        return (
            snapshot.rows.num_rows > _COSTLY_ROWS
            and bool(request.settings.filter)
            and request.settings.filter != before
        )

    def _work(self) -> None:
        throttle = Throttle(0)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stale or self._closed)
                self._changed.wait_for(self._urgent, throttle.remaining_s())
                while self._is_being_typed() and self._changed.wait(_TYPING_PAUSE_S):
                    pass
                if self._closed or self._wanted is None:
                    return
                (request, snapshot), self._stale, self._working = self._wanted, False, True
                if self._packets_arrived or (self.latest and self.latest.view.snapshot is not snapshot):
                    self._remembered, self._packets_arrived = {}, False
            try:
                with throttle:
                    self.latest = self._remember(
                        self._remembered.get(request) or self._lay_out(request, snapshot)
                    )
            except BaseException as error:
                self.error = error
                return
            finally:
                self._working = False
                self._on_ready()

    def _remember(self, layout: PageLayout) -> PageLayout:
        """The unfiltered views stay longest: each letter of a filter is a view of its own."""
        self._remembered.pop(layout.request, None)
        if len(self._remembered) >= _REMEMBERED_LAYOUTS:
            del self._remembered[min(self._remembered, key=lambda request: not request.settings.filter)]
        self._remembered[layout.request], self._narrowed = layout, layout.view.narrowed
        return layout

    def _lay_out(self, request: LayoutRequest, snapshot: Snapshot) -> PageLayout:
        narrowed, wanted = self._narrowed, request.settings.narrowing
        if narrowed is None or narrowed.snapshot is not snapshot or narrowed.narrowing != wanted:
            narrowed = Narrowed(snapshot, request.settings, self._names)
        context = (self._cluster, self._names, self._packets)
        view = View(narrowed, request.settings, *context, request.width, request.height, request.order)
        return PageLayout(request, view, request.page.lay_out(view))
