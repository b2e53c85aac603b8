"""The summary: one row for each client, server and port, with its timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import Handshake
from dialtrace.flows.summary import FAILURES, UNANSWERED
from dialtrace.report.ends import Row
from dialtrace.report.peers import percent
from dialtrace.report.recent import ArrowRow
from dialtrace_tui.lines import Ink, Line, Span, brief, clock, joined
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import axis, strip
from dialtrace_tui.pages.connections import ConnectionsPage, PageOfPaths, percentiles, totals_of
from dialtrace_tui.pages.ends import end_columns, foot_ends
from dialtrace_tui.pages.listing import GAP, ListColumn, Listing, by, fit, total_width, widest
from dialtrace_tui.view import SortOrder, View

_TITLES = {
    Handshake.CONNECTED: "OK",
    Handshake.REFUSED: "REFUSED",
    Handshake.UNREACHABLE: "UNREACH",
    Handshake.TIMEOUT: "TIMEOUT",
    UNANSWERED: "NO ANSWER",
    Handshake.LOCAL_ERROR: "LOCAL",
    Handshake.PENDING: "PENDING",
    Handshake.ABANDONED: "ABANDON",
    Handshake.UNSEEN: "UNSEEN",
}
_MEASURED_PATHS = 50  # the most failures come first, and have the longest counts
_LEAST_STRIP = 8
_STRIP_SHARE = 4  # on a wide screen, the timeline has at least one part in this many


def path_page(path: Row, view: View) -> ConnectionsPage:
    return ConnectionsPage(wording.short_path(path, view), (path["path"],))


@dataclass(frozen=True)
class PathsPage(PageOfPaths):
    name: str = "Paths"
    keys: tuple[str, ...] | None = field(default=None, compare=False)

    def lay_out(self, view: View) -> PageContent:
        paths = view.paths(self.key_array)
        return _Paths(paths, view) if paths.num_rows else StaticContent(wording.why_empty(view))


def _failures(path: Row) -> Span:
    """With the kind of failure, as a narrow screen has no room for a column of each."""
    kinds = [result for result in FAILURES if path[result]]
    if kinds:
        return Span(f"{brief(path['failed'])} {kinds[0] if len(kinds) == 1 else 'mixed'}", Ink.BAD)
    if path["broke"]:
        return Span(f"{brief(path['broke'])} broke", Ink.BAD)
    return Span(f"{brief(path['pending'])} pending", Ink.WARN) if path["pending"] else Span("-", Ink.FAINT)


def _columns(paths: pa.Table, view: View) -> list[ListColumn]:
    def count(title: str, name: str, rank: int, ink: Ink) -> ListColumn:
        def cell(path: Row) -> Span:
            return Span(brief(path[name]), ink) if path[name] else Span("-", Ink.FAINT)

        width = max(len(title), len(brief(pc.max(paths[name]).as_py())))
        return ListColumn(title, width + 1, cell, rank, by(name), descending=True, right=True)

    def percentile(name: str, rank: int) -> ListColumn:
        def cell(path: Row) -> str:
            return wording.latency(path[f"{name}_us"])

        return ListColumn(name.upper(), 6, cell, rank, by(f"{name}_us"), descending=True, right=True)

    def measure(title: str, name: str, flag: str, written: Callable[[float | None], str]) -> list[ListColumn]:
        """Where any path stands out, these come before every other figure."""
        stands_out = pc.any(paths[flag]).as_py()

        def own(path: Row) -> Span:
            return Span(written(path[name]), Ink.WARN if path[flag] else Ink.PLAIN)

        def peers(path: Row) -> Span:
            return Span(written(path[f"peer_{name}"]), Ink.FAINT)

        return [
            ListColumn(title, 6, own, 0 if stands_out else 2, by(name), descending=True, right=True),
            ListColumn("PEERS", 6, peers, 1 if stands_out else 9, right=True),
        ]

    def known(name: str) -> bool:
        return bool(paths[name].null_count < paths.num_rows)

    totals = totals_of(paths)
    failures = [
        _failures(ArrowRow(paths, index)).text for index in range(min(paths.num_rows, _MEASURED_PATHS))
    ]
    return [
        *end_columns(paths, view, 5, 8),
        count("TRIES", "attempts", 0, Ink.PLAIN),
        ListColumn(
            "FAILED",
            widest("FAILED", failures),
            _failures,
            0,
            by("fault", "failed", "broke", "slow", "lossy", "pending"),
            True,
        ),
        *(
            count(title, name, 3 if name == Handshake.CONNECTED else 7, wording.outcome_ink(name))
            for name, title in _TITLES.items()
            if totals[name]
        ),
        *(measure("RTT", "latency_us", "slow", wording.latency) if known("rtt_us") else []),
        *(measure("LOSS", "loss", "lossy", percent) if known("loss") else []),
        percentile("p50", 4 if known("rtt_us") else 1),
        percentile("p90", 9),
        percentile("p99", 4),
        ListColumn("LAST", 8, lambda path: clock(path["last_seen"]), 2, by("last_seen"), descending=True),
    ]


class _Paths(Listing):
    def __init__(self, paths: pa.Table, view: View) -> None:
        least = max(_LEAST_STRIP, view.width // _STRIP_SHARE if view.width > 100 else 0)
        columns = fit(_columns(paths, view), view.width - 2 - GAP - least)
        super().__init__(paths, None, columns, view.order or SortOrder("FAILED", True), ())
        self._view = view
        steps = max(1, view.width - 2 - GAP - total_width(columns))
        timeline = view.narrowed.timeline
        self._series = timeline.by_path(steps)
        times = axis(timeline, steps)
        title = Span(times, Ink.FAINT) if times else Span("TIMELINE", Ink.STRONG)
        self.head = [[*self.head[0], Span(" "), title]]

    def mark(self, row: Row) -> Span:
        return wording.spaced(wording.mark_of_path(row))

    def link(self, row: Row) -> Page:
        return path_page(row, self._view)

    def tail(self, row: Row) -> Line:
        return [Span(" "), *strip(self._series.of(row["path"]))]

    def position(self, page: Page) -> int | None:
        keys = page.keys if isinstance(page, ConnectionsPage) else None
        position = pc.index(self._table["path"], keys[0]).as_py() if keys else -1
        return None if position < 0 else int(position)

    def foot(self, selected: Page | None) -> Sequence[Line]:
        path = ArrowRow(self._table, (selected and self.position(selected)) or 0)
        outcomes = [Span("Outcomes  ", Ink.FAINT), *joined([wording.outcomes(path), percentiles(path)])]
        seen = f"first seen {clock(path['first_seen'])}, last {clock(path['last_seen'])}"
        return [
            *foot_ends(path, self._view, seen),
            outcomes,
            [Span("Quality   ", Ink.FAINT), *(wording.quality(path) or [Span("-")])],
        ]
