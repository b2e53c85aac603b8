"""A list of connections: all of them, or those of some paths under their timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import FAILED, EndReason, Handshake
from dialtrace.flows.summary import OUTCOMES
from dialtrace.report.ends import Row as Values
from dialtrace.text import counted, duration
from dialtrace_tui.lines import BLANK, Ink, Line, Span, brief, clock, joined, labelled
from dialtrace_tui.page import Document, Page, Sheet
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import chart, since_when
from dialtrace_tui.pages.connection import ConnectionPage, position_of
from dialtrace_tui.pages.ends import end_columns, foot_ends
from dialtrace_tui.pages.listing import Column, Listing, by, fit, widest
from dialtrace_tui.pages.wireshark import paths_filter
from dialtrace_tui.scene import TALL, Order, Scene
from dialtrace_tui.trace.rows import Row, broke

_WORST_LAST = (Handshake.UNSEEN, Handshake.CONNECTED, Handshake.ABANDONED, Handshake.PENDING, *FAILED)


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

    def rows(self, scene: Scene) -> pa.Table:
        return scene.rows(self.key_array)

    def display_filter(self) -> str | None:
        return paths_filter(self.keys or ())


@dataclass(frozen=True)
class ConnectionsPage(PageOfPaths):
    name: str = field(default="Connections", compare=False)
    keys: tuple[str, ...] | None = None
    from_timeline: bool = False  # the overview links to a path twice, and the cursor must tell which it is on

    def lay_out(self, scene: Scene) -> Sheet:
        keys = self.key_array
        paths = scene.paths(keys)
        above = [] if keys is None else _about(paths, keys, scene)
        rows, mask = scene.snapshot.rows, scene.mask(keys)
        if not rows.num_rows or (mask is not None and not pc.any(mask).as_py()):
            return Document([*above, *wording.why_empty(scene)])
        one_path = keys is not None and len(keys) == 1
        columns = fit(_columns(rows, mask, paths, scene, one_path), scene.width - 3)
        order = scene.order or Order("TIME" if keys is None else "OUTCOME", True)
        return _Connections(rows, mask, columns, order, above, None if one_path else scene)


def totals_of(paths: pa.Table) -> dict[str, int]:
    return {
        name: pc.sum(paths[name]).as_py() or 0
        for name in ("attempts", "decided", "failed", "retrying", *OUTCOMES)
    }


def percentiles(path: Values) -> Line:
    names = ("p50", "p90", "p99") if path["p50_us"] is not None else ()
    return joined([[Span(f"{name} ", Ink.FAINT), Span(duration(path[f"{name}_us"]))] for name in names], " ")


def _about(paths: pa.Table, keys: pa.Array, scene: Scene) -> list[Line]:
    if not paths.num_rows:
        return []
    totals, width = totals_of(paths), scene.width
    timeline, first = scene.selection.timeline.only(keys), Row(paths, 0)
    lines: list[Line] = []
    if len(keys) == 1:
        lines += labelled("Client", wording.client_of(first, scene.names), width)
        lines += labelled("Server", wording.server_of(first, scene.names), width)
    more = percentiles(first) if len(keys) == 1 else [Span(f"on {counted(paths.num_rows, 'path')}")]
    together = labelled("Outcomes", joined([wording.outcomes(totals), more]), width)
    if len(together) > 1 and len(keys) == 1 and more:
        together = [*labelled("Outcomes", wording.outcomes(totals), width), *labelled("Latency", more, width)]
    lines += together
    lines += since_when(timeline, totals, width)
    if scene.height >= len(lines) + 12:
        lines += [BLANK, *chart(timeline, width, 3 if scene.height >= TALL else 1)]
    return [*lines, BLANK]


def note(row: Values) -> Span:
    """The one thing most worth knowing about a connection beyond its outcome."""
    if row["tls_alert"]:
        return Span(f"TLS {row['tls_alert']}", Ink.BAD)
    if row["stall_side"]:
        return Span(f"{row['stall_side']} stalled", Ink.BAD)
    if row["handshake"] not in (Handshake.CONNECTED, Handshake.UNSEEN):
        retries = row["syn_retries"] and counted(row["syn_retries"] + 1, "SYN")
        return Span(
            row["location"] or row["drop_reason"] or row["icmp_error"] or row["errno"] or retries or ""
        )
    if row["end_reason"] == EndReason.OPEN or row["end_time"] is None:
        return Span("open", Ink.ACCENT)
    ending = (row["end_reason"] or "ended").replace("_fin", " closed").replace("_", " ")
    return Span(ending, Ink.FAINT)


def _lasted(row: Values) -> str:
    return "-" if row["end_time"] is None else duration(max(0, row["end_time"] - row["start_time"]))


def _lasted_us(rows: pa.Table) -> Sequence[Any]:
    return [pc.subtract(rows["end_time"], rows["start_time"])]


def _worst(rows: pa.Table) -> Sequence[Any]:
    rank = pc.multiply(pc.index_in(rows["handshake"], pa.array(_WORST_LAST, pa.string())), 2)
    return [pc.add(rank, pc.multiply(pc.cast(broke(rows), pa.int32()), 3)), rows["start_time"]]


def _columns(rows: pa.Table, mask: Any | None, paths: pa.Table, scene: Scene, one_path: bool) -> list[Column]:
    def known(name: str) -> bool:
        return bool(rows[name].null_count < rows.num_rows)

    def number(name: str) -> Callable[[Values], str]:
        return lambda row: "-" if row[name] is None else brief(row[name])

    def text(title: str, name: str, rank: int, limit: int) -> list[Column]:
        values = rows[name].filter(mask) if known(name) and one_path else rows[name]
        if values.null_count == len(values):
            return []
        size = max(len(title) + 1, min(limit, pc.max(pc.binary_length(values)).as_py()))
        return [Column(title, size, lambda row: row[name] or "", rank, by(name), least=min(size, 15))]

    def outcome(row: Values) -> Span:
        return Span(row["handshake"], wording.outcome_ink(row["handshake"]))

    totals = totals_of(paths)
    outcome_width = widest("OUTCOME", (name for name in OUTCOMES if totals[name]))
    port = Column(
        "PORT",
        5,
        lambda row: str(row["client_port"] or "-"),
        1 if one_path else 7,
        by("client_port"),
        right=True,
    )
    return [
        Column(
            "TIME", 12, lambda row: clock(row["start_time"], milliseconds=True), 0, by("start_time"), True
        ),
        *([] if one_path else end_columns(paths, scene, 5, 4)),
        port,
        Column("OUTCOME", outcome_width, outcome, 0, _worst, True),
        Column(
            "CONNECT",
            8,
            lambda row: wording.latency(row["connect_us"]),
            2,
            by("connect_us"),
            True,
            right=True,
        ),
        Column("LASTED", 7, _lasted, 3, _lasted_us, True, right=True),
        Column("NOTE", 22, note, 1, least=14),
        *text("BACKEND", "backend_ip", 1 if one_path else 4, 39),
        *(text("PROCESS", "comm", 4, 15) if one_path else []),
        Column("RETRIES", 8, number("syn_retries"), 7, by("syn_retries"), True, right=True),
        *[
            Column(title, 6, number(name), 9, by(name), True, right=True)
            for title, name in (("SENT", "client_bytes"), ("GOT", "server_bytes"))
            if known(name)
        ],
        *(text("SEEN ON", "node", 7, 24) if known("sightings") else []),
        *text("SNI", "sni", 10, 60),
    ]


class _Connections(Listing):
    def __init__(
        self,
        rows: pa.Table,
        mask: Any | None,
        columns: Sequence[Column],
        order: Order,
        above: Sequence[Line],
        scene: Scene | None,
    ) -> None:
        super().__init__(rows, mask, columns, order, above)
        self._scene = scene  # None where the ends are already named above the list

    def mark(self, row: Values) -> Span:
        return wording.spaced(wording.mark_of_connection(row))

    def link(self, row: Values) -> Page:
        return ConnectionPage.of(row)

    def position(self, page: Page) -> int | None:
        return position_of(self._table, page.reference) if isinstance(page, ConnectionPage) else None

    def foot(self, selected: Page | None) -> Sequence[Line]:
        if self._scene is None or not isinstance(selected, ConnectionPage):
            return ()
        return foot_ends(selected.last_known, self._scene)
