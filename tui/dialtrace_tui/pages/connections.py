"""A list of connections: all of them, or those of some paths under their timeline."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import EndReason, Handshake
from dialtrace.flows.summary import FAILURES, RESULTS
from dialtrace.report.ends import Row
from dialtrace.report.ladder import remark, waited_us
from dialtrace.report.recent import ArrowRow, position_of
from dialtrace.text import counted, duration
from dialtrace_tui.lines import BLANK, Ink, Line, Span, brief, clock, joined, labelled
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import chart, since_when
from dialtrace_tui.pages.connection import ConnectionPage
from dialtrace_tui.pages.ends import end_columns, foot_ends
from dialtrace_tui.pages.listing import ListColumn, Listing, by, fit, widest
from dialtrace_tui.pages.wireshark import paths_filter
from dialtrace_tui.view import TALL, SortOrder, View

_WORST_LAST = (Handshake.UNSEEN, Handshake.CONNECTED, Handshake.ABANDONED, Handshake.PENDING, *FAILURES)


class PageOfPaths(Page):
    """A page about some paths, or with no `keys` about all of them."""

    name: str
    keys: tuple[str, ...] | None

    @property
    def title(self) -> str:
        return self.name

    @property
    def key_array(self) -> pa.Array | None:
        return None if self.keys is None else pa.array(self.keys, pa.string())

    def rows(self, view: View) -> pa.Table:
        return view.rows(self.key_array)

    def display_filter(self) -> str | None:
        return paths_filter(self.keys or ())


@dataclass(frozen=True)
class ConnectionsPage(PageOfPaths):
    name: str = field(default="Connections", compare=False)
    keys: tuple[str, ...] | None = None
    from_timeline: bool = False  # the overview links to a path twice, and the cursor must tell which it is on

    def lay_out(self, view: View) -> PageContent:
        keys = self.key_array
        paths = view.paths(keys)
        above = [] if keys is None else _about(paths, keys, view)
        rows, mask = view.snapshot.rows, view.mask(keys)
        if not rows.num_rows or (mask is not None and not pc.any(mask).as_py()):
            return StaticContent([*above, *wording.why_empty(view)])
        one_path = keys is not None and len(keys) == 1
        columns = fit(_columns(rows, mask, paths, view, one_path), view.width - 3)
        order = view.order or SortOrder("TIME" if keys is None else "OUTCOME", True)
        return _Connections(rows, mask, columns, order, above, None if one_path else view)


def totals_of(paths: pa.Table) -> dict[str, int]:
    return {
        name: pc.sum(paths[name]).as_py() or 0
        for name in ("attempts", "decided", "failed", "broke", *RESULTS)
    }


def percentiles(path: Row) -> Line:
    names = ("p50", "p90", "p99") if path["p50_us"] is not None else ()
    return joined([[Span(f"{name} ", Ink.FAINT), Span(duration(path[f"{name}_us"]))] for name in names], " ")


def _about(paths: pa.Table, keys: pa.Array, view: View) -> list[Line]:
    if not paths.num_rows:
        return []
    totals, width = totals_of(paths), view.width
    timeline, first = view.narrowed.timeline.only(keys), ArrowRow(paths, 0)
    lines: list[Line] = []
    if len(keys) == 1:
        lines += labelled("Client", wording.client_of(first, view.names), width)
        lines += labelled("Server", wording.server_of(first, view.names), width)
    more = percentiles(first) if len(keys) == 1 else [Span(f"on {counted(paths.num_rows, 'path')}")]
    together = labelled("Outcomes", joined([wording.outcomes(totals), more]), width)
    if len(together) > 1 and len(keys) == 1 and more:
        together = [*labelled("Outcomes", wording.outcomes(totals), width), *labelled("Latency", more, width)]
    lines += together
    if len(keys) == 1 and (quality := wording.quality(first)):
        lines += labelled("Quality", quality, width)
    lines += since_when(timeline, totals, width)
    if view.height >= len(lines) + 12:
        lines += [BLANK, *chart(timeline, width, 3 if view.height >= TALL else 1)]
    return [*lines, BLANK]


def note(row: Row) -> Span:
    """The one thing most worth knowing about a connection beyond its outcome."""
    if text := remark(row):
        return Span(text, Ink.BAD if row["broke"] or waited_us(row) else Ink.PLAIN)
    if row["origin"]:
        return Span(f"{os.path.basename(row['origin'])}:{row['origin_line']}", Ink.FAINT)
    if row["result"] not in (Handshake.CONNECTED, Handshake.UNSEEN):
        return Span("")
    if row["end_reason"] == EndReason.OPEN or row["end_time"] is None:
        return Span("open", Ink.ACCENT)
    ending = (row["end_reason"] or "ended").replace("_fin", " closed").replace("_", " ")
    return Span(ending, Ink.FAINT)


def _lasted(row: Row) -> str:
    known = row["start_time"] is not None and row["end_time"] is not None
    return duration(max(0, row["end_time"] - row["start_time"])) if known else "-"


def _lasted_us(rows: pa.Table) -> Sequence[Any]:
    return [pc.subtract(rows["end_time"], rows["start_time"])]


def _worst(rows: pa.Table) -> Sequence[Any]:
    rank = pc.multiply(pc.index_in(rows["result"], pa.array(_WORST_LAST, pa.string())), 2)
    return [pc.add(rank, pc.multiply(pc.cast(rows["broke"], pa.int32()), 3)), rows["start_time"]]


def _columns(
    rows: pa.Table, mask: Any | None, paths: pa.Table, view: View, one_path: bool
) -> list[ListColumn]:
    def known(name: str) -> bool:
        return bool(rows[name].null_count < rows.num_rows)

    def number(name: str) -> Callable[[Row], str]:
        return lambda row: "-" if row[name] is None else brief(row[name])

    def text(title: str, name: str, rank: int, limit: int) -> list[ListColumn]:
        values = rows[name].filter(mask) if known(name) and one_path else rows[name]
        if values.null_count == len(values):
            return []
        size = max(len(title) + 1, min(limit, pc.max(pc.binary_length(values)).as_py()))
        return [ListColumn(title, size, lambda row: row[name] or "", rank, by(name), least=min(size, 15))]

    def outcome(row: Row) -> Span:
        return Span(row["result"], wording.outcome_ink(row["result"]))

    totals = totals_of(paths)
    outcome_width = widest("OUTCOME", (name for name in RESULTS if totals[name]))
    port = ListColumn(
        "PORT",
        5,
        lambda row: str(row["client_port"] or "-"),
        1 if one_path else 7,
        by("client_port"),
        right=True,
    )
    return [
        ListColumn(
            "TIME", 12, lambda row: clock(row["start_time"], milliseconds=True), 0, by("start_time"), True
        ),
        *([] if one_path else end_columns(paths, view, 5, 4)),
        port,
        ListColumn("OUTCOME", outcome_width, outcome, 0, _worst, True),
        ListColumn(
            "CONNECT",
            8,
            lambda row: wording.latency(row["connect_us"]),
            2,
            by("connect_us"),
            True,
            right=True,
        ),
        ListColumn("LASTED", 7, _lasted, 3, _lasted_us, True, right=True),
        ListColumn("NOTE", 22, note, 1, least=14),
        *(
            [
                ListColumn(
                    "RTT", 6, lambda row: wording.latency(row["rtt_us"]), 5, by("rtt_us"), True, right=True
                )
            ]
            if known("rtt_us")
            else []
        ),
        *text("BACKEND", "backend_ip", 1 if one_path else 4, 39),
        *(text("PROCESS", "comm", 4, 15) if one_path else []),
        ListColumn("RETRIES", 8, number("syn_retries"), 7, by("syn_retries"), True, right=True),
        *[
            ListColumn(title, 6, number(name), 9, by(name), True, right=True)
            for title, name in (("SENT", "client_bytes"), ("GOT", "server_bytes"))
            if known(name)
        ],
        *(text("SEEN ON", "node", 7, 24) if known("sightings") else []),
        *text("NAME", "server_name", 10, 60),
        *text("SNI", "sni", 10, 60),
    ]


class _Connections(Listing):
    def __init__(
        self,
        rows: pa.Table,
        mask: Any | None,
        columns: Sequence[ListColumn],
        order: SortOrder,
        above: Sequence[Line],
        view: View | None,
    ) -> None:
        super().__init__(rows, mask, columns, order, above)
        self._view = view  # None where the ends are already named above the list

    def mark(self, row: Row) -> Span:
        return wording.spaced(wording.mark_of_connection(row))

    def link(self, row: Row) -> Page:
        return ConnectionPage.of(row)

    def position(self, page: Page) -> int | None:
        return position_of(self._table, page.reference) if isinstance(page, ConnectionPage) else None

    def foot(self, selected: Page | None) -> Sequence[Line]:
        if self._view is None or not isinstance(selected, ConnectionPage):
            return ()
        return foot_ends(selected.last_known, self._view)
