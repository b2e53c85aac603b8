"""The summary: one row for each client, server and port, with its timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import FAILED, Handshake
from dialtrace.report.ends import Row as Values
from dialtrace_tui.lines import Ink, Line, Span, brief, clock, joined
from dialtrace_tui.page import Document, Page, Sheet
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import axis, strip
from dialtrace_tui.pages.connections import ConnectionsPage, PageOfPaths, percentiles, totals_of
from dialtrace_tui.pages.ends import end_columns, foot_ends
from dialtrace_tui.pages.listing import GAP, Column, Listing, by, fit, total_width, widest
from dialtrace_tui.scene import Order, Scene
from dialtrace_tui.trace.rows import Row

_TITLES = {
    Handshake.CONNECTED: "OK",
    Handshake.REFUSED: "REFUSED",
    Handshake.UNREACHABLE: "UNREACH",
    Handshake.TIMEOUT: "TIMEOUT",
    Handshake.LOCAL_ERROR: "LOCAL",
    Handshake.PENDING: "PENDING",
    Handshake.ABANDONED: "ABANDON",
    Handshake.UNSEEN: "UNSEEN",
}
_MEASURED_PATHS = 50  # the most failures come first, and have the longest counts
_LEAST_STRIP = 8
_STRIP_SHARE = 4  # on a wide screen, the timeline has at least one part in this many


def path_page(path: Values, scene: Scene) -> ConnectionsPage:
    return ConnectionsPage(wording.short_path(path, scene), (path["path"],))


@dataclass(frozen=True)
class PathsPage(PageOfPaths):
    name: str = "Paths"
    keys: tuple[str, ...] | None = field(default=None, compare=False)

    def lay_out(self, scene: Scene) -> Sheet:
        paths = scene.paths(self.key_array)
        return _Paths(paths, scene) if paths.num_rows else Document(wording.why_empty(scene))


def _failures(path: Values) -> Span:
    """With the kind of failure, as a narrow screen has no room for a column of each."""
    kinds: list[str] = [outcome for outcome in FAILED if path[outcome]]
    if path["retrying"]:
        kinds = [*(kind for kind in kinds if kind != Handshake.TIMEOUT), "unanswered"]
    if kinds:
        return Span(f"{brief(path['failed'])} {kinds[0] if len(kinds) == 1 else 'mixed'}", Ink.BAD)
    return Span(f"{brief(path['pending'])} pending", Ink.WARN) if path["pending"] else Span("-", Ink.FAINT)


def _columns(paths: pa.Table, scene: Scene) -> list[Column]:
    def count(title: str, name: str, rank: int, ink: Ink) -> Column:
        def cell(path: Values) -> Span:
            return Span(brief(path[name]), ink) if path[name] else Span("-", Ink.FAINT)

        width = max(len(title), len(brief(pc.max(paths[name]).as_py())))
        return Column(title, width + 1, cell, rank, by(name), descending=True, right=True)

    def percentile(name: str, rank: int) -> Column:
        def cell(path: Values) -> str:
            return wording.latency(path[f"{name}_us"])

        return Column(name.upper(), 6, cell, rank, by(f"{name}_us"), descending=True, right=True)

    totals = totals_of(paths)
    failures = [_failures(Row(paths, index)).text for index in range(min(paths.num_rows, _MEASURED_PATHS))]
    return [
        *end_columns(paths, scene, 5, 8),
        count("TRIES", "attempts", 0, Ink.PLAIN),
        Column("FAILED", widest("FAILED", failures), _failures, 0, by("fault", "failed", "pending"), True),
        *(
            count(title, name, 3 if name == Handshake.CONNECTED else 7, wording.outcome_ink(name))
            for name, title in _TITLES.items()
            if totals[name]
        ),
        percentile("p50", 1),
        percentile("p90", 9),
        percentile("p99", 4),
        Column("LAST", 8, lambda path: clock(path["last_seen"]), 2, by("last_seen"), descending=True),
    ]


class _Paths(Listing):
    def __init__(self, paths: pa.Table, scene: Scene) -> None:
        least = max(_LEAST_STRIP, scene.width // _STRIP_SHARE if scene.width > 100 else 0)
        columns = fit(_columns(paths, scene), scene.width - 2 - GAP - least)
        super().__init__(paths, None, columns, scene.order or Order("FAILED", True), ())
        self._scene = scene
        steps = max(1, scene.width - 2 - GAP - total_width(columns))
        timeline = scene.selection.timeline
        self._series = timeline.by_path(steps)
        times = axis(timeline, steps)
        title = Span(times, Ink.FAINT) if times else Span("TIMELINE", Ink.STRONG)
        self.head = [[*self.head[0], Span(" "), title]]

    def mark(self, row: Values) -> Span:
        return wording.spaced(wording.mark_of_path(row))

    def link(self, row: Values) -> Page:
        return path_page(row, self._scene)

    def tail(self, row: Values) -> Line:
        return [Span(" "), *strip(self._series.of(row["path"]))]

    def position(self, page: Page) -> int | None:
        keys = page.keys if isinstance(page, ConnectionsPage) else None
        position = pc.index(self._table["path"], keys[0]).as_py() if keys else -1
        return None if position < 0 else int(position)

    def foot(self, selected: Page | None) -> Sequence[Line]:
        path = Row(self._table, (selected and self.position(selected)) or 0)
        outcomes = [Span("Outcomes  ", Ink.FAINT), *joined([wording.outcomes(path), percentiles(path)])]
        seen = f"first seen {clock(path['first_seen'])}, last {clock(path['last_seen'])}"
        return [*foot_ends(path, self._scene, seen), outcomes]
