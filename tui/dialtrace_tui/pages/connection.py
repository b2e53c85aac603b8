"""One connection: its two ends, a ladder diagram, what each node saw, and its packets."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from dialtrace.flows.schema import EndReason
from dialtrace.flows.summary import UNKNOWN
from dialtrace.report.ends import Row, client_name, server_host, server_name
from dialtrace.report.ladder import waited_us
from dialtrace.report.recent import ArrowRow, position_of
from dialtrace.report.wording import LOCATIONS
from dialtrace.rules.diagnosis import RowRef
from dialtrace.text import counted, duration, endpoint, printable, utc
from dialtrace_tui.lines import (
    BLANK,
    Ink,
    Line,
    Span,
    beside,
    clock,
    heading,
    joined,
    labelled,
    width_of,
    wrapped,
)
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.ladder import ladder
from dialtrace_tui.pages.packets import packet_list
from dialtrace_tui.pages.wireshark import connection_filter
from dialtrace_tui.view import WIDE, View


@dataclass(frozen=True)
class ConnectionPage(Page):
    reference: RowRef
    last_known: Row = field(compare=False)  # shown if the row has since left the view

    @classmethod
    def of(cls, row: Row) -> "ConnectionPage":
        return cls(RowRef(row["node"], row["id"]), row)

    @property
    def title(self) -> str:
        row = self.last_known
        return f"line {row['origin_line']}" if row["origin"] else f"port {row['client_port']}"

    def rows(self, view: View) -> pa.Table:
        position = position_of(view.snapshot.rows, self.reference)
        return view.snapshot.rows.slice(position or 0, 0 if position is None else 1)

    def display_filter(self) -> str | None:
        return connection_filter(self.last_known)

    def lay_out(self, view: View) -> PageContent:
        current = self.rows(view)
        row = ArrowRow(current, 0) if current.num_rows else self.last_known
        width = view.width // 2 - 2 if view.width >= WIDE else view.width
        story = [*_ends(row, view, width), BLANK, *_ladder(row, view, min(width, 78))]
        facts = [*_sightings(row, width), heading("Details", width), *_details(row, width)]
        lines = beside(story, facts, width + 4) if view.width >= WIDE else [*story, BLANK, *facts]
        return StaticContent([_outcome(row), *lines, BLANK, *packet_list(row, ConnectionPage.of(row), view)])


def _outcome(row: Row) -> Line:
    mark = wording.mark_of_connection(row)
    took = f" in {duration(row['connect_us'])}" if row["connect_us"] is not None else ""
    outcome = [
        wording.spaced(mark),
        Span(printable(row["result"]), wording.outcome_ink(row["result"])),
        Span(took),
    ]
    seen = [Span(f"seen on {printable(row['node'])}")] if row["node"] and not row["sightings"] else []
    outcome += [Span(", then broke", Ink.BAD)] if mark is wording.FAILING else []
    return joined([outcome, [Span(utc(row["start_time"]))] if row["start_time"] else [], seen])


def _ends(row: Row, view: View, width: int) -> Iterator[Line]:
    def end(name: str | None, prefix: str, comm: str | None = None, pid: int | None = None) -> Line:
        address = endpoint(
            server_host(row) if prefix == "server" else row[f"{prefix}_ip"] or UNKNOWN,
            row[f"{prefix}_port"] or None,
        )
        process = [
            part
            for part in (None if (name or "").startswith(comm or "") else comm, pid and f"pid {pid}")
            if part
        ]
        return joined([wording.named_address(name, address), [Span(", ".join(process))] if process else []])

    client, server = client_name(row, view.names), server_name(row, view.names)
    yield from labelled("Client", end(client, "client", row["comm"], row["pid"]), width)
    yield from labelled("Server", end(server, "server", row["server_comm"], row["server_pid"]), width)
    for label, prefix in (("DNAT to", "backend"), ("SNAT to", "snat")):
        if row[f"{prefix}_ip"]:
            yield from labelled(label, end(view.names.of(row[f"{prefix}_ip"]), prefix), width)
    proxied = row["proxy_target"] and f"CONNECT {row['proxy_target']}: {row['proxy_status'] or 'no answer'}"
    tunnel = row["tunnel"] and f"{row['tunnel']} from {row['tunnel_from']} to {row['tunnel_to']}"
    for label, text in {
        "Name": row["server_ip"] and row["server_name"],
        "SNI": row["sni"],
        "Proxy": proxied,
        "Tunnel": tunnel,
        "Left as": row["left_as"] != (row["backend_ip"] or row["server_ip"]) and row["left_as"],
        "Time": row["time_assumed"] and "The line gives no year or no time zone, so one is assumed.",
        "Says": row["error"],
        "Logged": row["origin"] and f"{row['origin']}:{row['origin_line']}",
    }.items():
        if text:
            yield from labelled(label, text, width)
    if stuck := _stuck(row):
        yield from labelled("Stalled", [Span(stuck, Ink.BAD)], width)
    if row["drop_reason"] or row["limit_hit"]:
        full = row["limit_hit"] and f"{row['limit_hit'].replace('_', ' ')} full"
        reasons = ", ".join(reason for reason in (row["drop_reason"], full) if reason)
        yield from labelled("Dropped", [Span(reasons, Ink.BAD)], width)
    if row["location"] in LOCATIONS:
        yield from labelled("Where", [Span(f"It {LOCATIONS[row['location']]}.", Ink.BAD)], width)


def _stuck(row: Row) -> str | None:
    if row["stall_side"]:
        span = f" for {duration(row['stall_us'])}" if row["stall_us"] else ""
        return f"The {row['stall_side']} has resent{span} with no acknowledgement."
    waited = waited_us(row)
    return f"A request has had no answer for {duration(waited)}." if waited else None


def _ladder(row: Row, view: View, width: int) -> list[Line]:
    client, server, via = wording.short_client(row, view), wording.short_server(row, view), None
    if row["backend_ip"]:
        backend = {"server_ip": row["backend_ip"], "server_port": row["backend_port"]}
        server, via = wording.short_server(backend, view), server
    elif row["snat_ip"]:
        via = "SNAT"
    return ladder(row, client, server, via, width)


def _sightings(row: Row, width: int) -> Iterator[Line]:
    if not row["sightings"]:
        return
    yield heading("What each node saw", width)
    size = min(32, max(len(printable(seen["node"] or "?")) for seen in row["sightings"])) + 2
    for seen in row["sightings"]:
        parts = [
            [Span(clock(seen["start_time"], milliseconds=True))],
            [Span(seen["direction"])] if seen["direction"] else [],
            [Span(seen["handshake"], wording.outcome_ink(seen["handshake"]))] if seen["handshake"] else [],
            [Span(f"dropped: {seen['drop_reason']}", Ink.BAD)] if seen["drop_reason"] else [],
        ]
        yield from wrapped(
            joined(parts), width, [Span(printable(seen["node"] or "?").ljust(size), Ink.STRONG)]
        )
    yield BLANK


def _details(row: Row, width: int) -> list[Line]:
    frames = row["first_frame"] and f"{row['first_frame']} to {row['last_frame']}"

    def time(name: str) -> str | None:
        return None if row[name] is None else duration(row[name])

    def resent(side: str) -> str | None:
        segments = row[f"{side}_segments"]
        return f"{row[f'{side}_retransmits'] or 0:,} of {counted(segments, 'segment')}" if segments else None

    facts = {
        "round trip": time("rtt_us"),
        "at best": time("rtt_min_us"),
        "first byte after": time("first_byte_us"),
        "client resent": resent("client"),
        "server resent": resent("server"),
        "last silence": time("idle_us"),
        "longest survived": time("survived_idle_us"),
        "protocol": row["protocol"],
        "ended": None if row["end_reason"] == EndReason.OPEN else row["end_reason"],
        "errno": row["errno"],
        "ICMP from": row["icmp_from"],
        "ICMP MTU": row["icmp_mtu"],
        "direction": row["direction"],
        "packets": row["packets"],
        "frames": frames,
        "retransmits": row["retransmits"],
        "MSS": row["mss"],
        "server MAC": row["server_mac"],
        "second MAC": row["second_mac"] or row["rival_mac"],
        "TTL": row["server_ttl"],
        "ISN": row["isn"],
        "netns": row["netns"],
        "Community ID": row["community_id"],
    }
    pairs = [
        [Span(f"{name} ", Ink.FAINT), Span(printable(str(value)))]
        for name, value in facts.items()
        if value is not None
    ]
    lines: list[list[Span]] = [[]]
    for pair in pairs:
        if lines[-1] and width_of([*lines[-1], *pair]) > width:
            lines.append([])
        lines[-1] += [*pair, Span("   ")]
    return list(lines)
