"""Lays out pages on a thread of its own, so that no filter or sort can delay a key."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace_tui.page import Page, Sheet
from dialtrace_tui.scene import Order, Scene, Selection, Settings
from dialtrace_tui.trace.feed import Pace, Snapshot
from dialtrace_tui.trace.packets import Captures, PacketReader

_REMEMBERED_VIEWS = 6  # so that going back, or clearing a filter, sorts nothing again
_COSTLY_ROWS = 50_000
_TYPING_PAUSE_S = 0.15  # well under the time between snapshots, which also end the wait


@dataclass(frozen=True)
class View:
    """What the user has asked to see."""

    page: Page
    order: Order | None
    settings: Settings
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Composed:
    view: View
    scene: Scene
    sheet: Sheet


class Composer:
    """Works on the latest request only. A new view is served at once; new data, at a gentle pace."""

    def __init__(self, cluster: Cluster, captures: Captures, on_composed: Callable[[], object]) -> None:
        self.latest: Composed | None = None
        self.error: BaseException | None = None
        self._cluster, self._names = cluster, Names(cluster)
        self._packets = PacketReader(captures, self._on_packets)
        self._on_composed = on_composed
        self._remembered: dict[View, Composed] = {}
        self._packets_arrived = False
        self._changed = threading.Condition()
        self._wanted: tuple[View, Snapshot] | None = None
        self._stale = self._composing = self._closed = False
        self._selection: Selection | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        with self._changed:
            return not (self._packets.busy or self._stale or self._composing)

    def want(self, view: View, snapshot: Snapshot) -> None:
        with self._changed:
            if self._wanted != (view, snapshot):
                self._wanted = (view, snapshot)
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
        return self._closed or not (self.latest and self._wanted and self.latest.view == self._wanted[0])

    def _is_being_typed(self) -> bool:
        """Whether the filter has changed and is costly: the next letter may make the work pointless."""
        if self._closed or self._wanted is None or self._selection is None:
            return False
        (view, snapshot), before = self._wanted, self._selection.filter
        return (
            snapshot.rows.num_rows > _COSTLY_ROWS
            and bool(view.settings.filter)
            and view.settings.filter != before
        )

    def _work(self) -> None:
        pace = Pace(0)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stale or self._closed)
                self._changed.wait_for(self._urgent, pace.remaining_s())
                while self._is_being_typed() and self._changed.wait(_TYPING_PAUSE_S):
                    pass
                if self._closed or self._wanted is None:
                    return
                (view, snapshot), self._stale, self._composing = self._wanted, False, True
                if self._packets_arrived or (self.latest and self.latest.scene.snapshot is not snapshot):
                    self._remembered, self._packets_arrived = {}, False
            try:
                with pace:
                    self.latest = self._remember(self._remembered.get(view) or self._compose(view, snapshot))
            except BaseException as error:
                self.error = error
                return
            finally:
                self._composing = False
                self._on_composed()

    def _remember(self, composed: Composed) -> Composed:
        """The unfiltered views stay longest: each letter of a filter is a view of its own."""
        self._remembered.pop(composed.view, None)
        if len(self._remembered) >= _REMEMBERED_VIEWS:
            del self._remembered[min(self._remembered, key=lambda view: not view.settings.filter)]
        self._remembered[composed.view], self._selection = composed, composed.scene.selection
        return composed

    def _compose(self, view: View, snapshot: Snapshot) -> Composed:
        selection, chosen = self._selection, view.settings.filter
        if selection is None or selection.snapshot is not snapshot or selection.filter != chosen:
            selection = Selection(snapshot, chosen, self._names)
        context = (self._cluster, self._names, self._packets)
        scene = Scene(selection, view.settings, *context, view.width, view.height, view.order)
        return Composed(view, scene, view.page.lay_out(scene))
