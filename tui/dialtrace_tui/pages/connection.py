"""One connection: its two ends, a ladder diagram, what each node saw, and its packets."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import EndReason, Location
from dialtrace.report.ends import Row as Values
from dialtrace.report.ends import client_name, server_name
from dialtrace.rules.diagnosis import RowRef
from dialtrace.text import duration, endpoint, printable, utc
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
from dialtrace_tui.page import Document, Page, Sheet
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.ladder import ladder
from dialtrace_tui.pages.packets import packet_list
from dialtrace_tui.pages.wireshark import connection_filter
from dialtrace_tui.scene import WIDE, Scene
from dialtrace_tui.trace.rows import Row

LOCATIONS: dict[str, str] = {
    Location.CLIENT_NODE: "never left the client's node",
    Location.FORWARD_PATH: "left the client's node and never arrived",
    Location.SERVER_NODE: "arrived at the server's node and was dropped there",
    Location.RETURN_PATH: "was answered, and the answer was lost on the way back",
}


def position_of(rows: pa.Table, wanted: RowRef) -> int | None:
    candidates = pc.indices_nonzero(pc.equal(rows["id"], wanted.id).combine_chunks()).to_pylist()
    return next((index for index in candidates if rows["node"][index].as_py() == wanted.node), None)


@dataclass(frozen=True)
class ConnectionPage(Page):
    reference: RowRef
    last_known: Values = field(compare=False)  # shown if the row has since left the view

    @classmethod
    def of(cls, row: Values) -> "ConnectionPage":
        return cls(RowRef(row["node"], row["id"]), row)

    @property
    def title(self) -> str:
        return f"port {self.last_known['client_port']}"

    def rows(self, scene: Scene) -> pa.Table:
        position = position_of(scene.snapshot.rows, self.reference)
        return scene.snapshot.rows.slice(position or 0, 0 if position is None else 1)

    def display_filter(self) -> str:
        return connection_filter(self.last_known)

    def lay_out(self, scene: Scene) -> Sheet:
        current = self.rows(scene)
        row = Row(current, 0) if current.num_rows else self.last_known
        width = scene.width // 2 - 2 if scene.width >= WIDE else scene.width
        story = [*_ends(row, scene, width), BLANK, *_ladder(row, scene, min(width, 78))]
        facts = [*_sightings(row, width), heading("Details", width), *_details(row, width)]
        lines = beside(story, facts, width + 4) if scene.width >= WIDE else [*story, BLANK, *facts]
        return Document([_outcome(row), *lines, BLANK, *packet_list(row, ConnectionPage.of(row), scene)])


def _outcome(row: Values) -> Line:
    mark = wording.mark_of_connection(row)
    took = f" in {duration(row['connect_us'])}" if row["connect_us"] is not None else ""
    outcome = [
        wording.spaced(mark),
        Span(printable(row["handshake"]), wording.outcome_ink(row["handshake"])),
        Span(took),
    ]
    seen = [Span(f"seen on {printable(row['node'])}")] if row["node"] and not row["sightings"] else []
    outcome += [Span(", then broke", Ink.BAD)] if mark is wording.FAILING else []
    return joined([outcome, [Span(utc(row["start_time"]))], seen])


def _ends(row: Values, scene: Scene, width: int) -> Iterator[Line]:
    def end(name: str | None, prefix: str, comm: str | None = None, pid: int | None = None) -> Line:
        address = endpoint(row[f"{prefix}_ip"], row[f"{prefix}_port"] or None)
        process = [
            part
            for part in (None if (name or "").startswith(comm or "") else comm, pid and f"pid {pid}")
            if part
        ]
        return joined([wording.named_address(name, address), [Span(", ".join(process))] if process else []])

    client, server = client_name(row, scene.names), server_name(row, scene.names)
    yield from labelled("Client", end(client, "client", row["comm"], row["pid"]), width)
    yield from labelled("Server", end(server, "server", row["server_comm"], row["server_pid"]), width)
    for label, prefix in (("DNAT to", "backend"), ("SNAT to", "snat")):
        if row[f"{prefix}_ip"]:
            yield from labelled(label, end(scene.names.of(row[f"{prefix}_ip"]), prefix), width)
    if row["sni"]:
        yield from labelled("SNI", row["sni"], width)
    if row["drop_reason"] or row["limit_hit"]:
        full = row["limit_hit"] and f"{row['limit_hit'].replace('_', ' ')} full"
        reasons = ", ".join(reason for reason in (row["drop_reason"], full) if reason)
        yield from labelled("Dropped", [Span(reasons, Ink.BAD)], width)
    if row["location"] in LOCATIONS:
        yield from labelled("Where", [Span(f"It {LOCATIONS[row['location']]}.", Ink.BAD)], width)


def _ladder(row: Values, scene: Scene, width: int) -> list[Line]:
    client, server, via = wording.short_client(row, scene), wording.short_server(row, scene), None
    if row["backend_ip"]:
        backend = {"server_ip": row["backend_ip"], "server_port": row["backend_port"]}
        server, via = wording.short_server(backend, scene), server
    elif row["snat_ip"]:
        via = "SNAT"
    return ladder(row, client, server, via, width)


def _sightings(row: Values, width: int) -> Iterator[Line]:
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


def _details(row: Values, width: int) -> list[Line]:
    frames = row["first_frame"] and f"{row['first_frame']} to {row['last_frame']}"
    facts = {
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
