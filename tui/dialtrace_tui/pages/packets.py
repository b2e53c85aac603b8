"""A connection's packets, and one of them dissected."""

from dataclasses import dataclass

import pyarrow as pa

from dialtrace.capture.dissect import details
from dialtrace.flows.tick import Source
from dialtrace.report.ends import Row
from dialtrace.text import duration, printable
from dialtrace_tui.lines import (
    Ink,
    Line,
    Span,
    exact_utc,
    heading,
    joined,
    linked,
    padded,
    width_of,
    wrapped,
)
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.trace.packets import PACKETS_SHOWN, SeenPacket, rows_in_captures
from dialtrace_tui.view import View

_FIELD_WIDTH = 26  # header fields are set in columns this wide, so that a packet fits one screen


@dataclass(frozen=True)
class PacketPage(Page):
    connection: Page
    seen: SeenPacket

    @property
    def title(self) -> str:
        return f"frame {self.seen.packet.frame}"

    def rows(self, view: View) -> pa.Table:
        return self.connection.rows(view)

    def display_filter(self) -> str:
        return f"frame.number == {self.seen.packet.frame}"

    def lay_out(self, view: View) -> PageContent:
        title, *texts = details(self.seen.packet).splitlines()
        lines = wrapped(
            joined([[Span(title, Ink.STRONG)], [Span(exact_utc(self.seen.packet.time_us))]]), view.width
        )
        joinable = False
        for text in texts:
            if not text.startswith(" "):
                lines += [heading(text, view.width)]
                joinable = False
                continue
            name, space, value = text.strip().partition(" ")
            field = [Span(name + space, Ink.FAINT), Span(value)]
            used = -(-(width_of(lines[-1]) + 2) // _FIELD_WIDTH) * _FIELD_WIDTH
            is_hex_dump = text[6:8] == "  " and text[8:9].strip() != ""
            if joinable and not is_hex_dump and used + width_of(field) <= view.width:
                lines[-1] = [*padded(lines[-1], used), *field]
            else:
                lines += wrapped(field, view.width)
            joinable = True
        return StaticContent(lines)


def packet_list(row: Row, connection: Page, view: View) -> list[Line]:
    title = heading("Packets", view.width)
    wanted = rows_in_captures(row, view.packets.captures)
    packets = view.packets.get(wanted) if wanted else _why_none(view)
    if not packets or isinstance(packets, str):
        text = "Reading the capture..." if packets is None else packets or "The capture no longer holds them."
        return [title, *wrapped([Span(str(text), Ink.FAINT)], view.width)]
    lines = [title]
    digits = len(str(max(seen.packet.frame for seen in packets)))
    for node in dict.fromkeys(seen.node for seen in packets):
        here = [seen for seen in packets if seen.node == node]
        if len(wanted) > 1:
            lines.append([Span(f"On {printable(node or 'the unnamed node')}", Ink.STRONG)])
        for seen in here:
            since = f"+{duration(max(0, seen.packet.time_us - here[0].packet.time_us))}"
            spans = [Span(f"{seen.packet.frame:>{digits}} {since:>8} ", Ink.FAINT), *_summary(seen)]
            lines.append(linked(padded(spans, view.width), PacketPage(connection, seen)))
        if len(here) >= PACKETS_SHOWN:
            half = PACKETS_SHOWN // 2
            lines.append(
                [Span(f"These are the first {half} and the last {half}. Press e to export them.", Ink.FAINT)]
            )
    return lines


def _summary(seen: SeenPacket) -> Line:
    """The addresses go last: with IPv6 they would fill the line, and the arrow says most of what they do."""
    arrow, words = Span("→ " if seen.packet.from_client else "← ", Ink.ACCENT), seen.summary.split(" ")
    if words[1:2] != [">"]:
        return [arrow, Span(seen.summary)]
    what = " ".join(words[3:])
    return [
        arrow,
        Span(what, Ink.BAD if "RST" in what or "ICMP" in what else Ink.PLAIN),
        Span(f"  {' '.join(words[:3])}", Ink.FAINT),
    ]


def _why_none(view: View) -> str:
    info = view.snapshot.info
    if info and info.source is Source.TEXT:
        return "None: this row comes from a line of text."
    if info and info.source in (Source.LIVE, Source.CHECK):
        return (
            "None: this trace watched sockets in the kernel, not packets. Replay a tcpdump file to see some."
        )
    return (
        "None: Parquet keeps only rows, and a pipe cannot be read twice. Replay the capture file to see them."
    )
