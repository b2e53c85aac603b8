"""The marks and phrases that pages share. Each state has its own mark, so colour is never needed."""

from collections.abc import Sequence

from rich.cells import cell_len

from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.ports import CONTROL_PLANE
from dialtrace.flows.schema import Handshake
from dialtrace.flows.summary import FAILURES, UNKNOWN
from dialtrace.flows.tick import Source
from dialtrace.report.ends import (
    Row,
    client_address,
    client_name,
    place_of,
    server_address,
    server_host,
    server_name,
)
from dialtrace.report.peers import percent
from dialtrace.report.wording import COUNTED, by_zone
from dialtrace.rules.diagnosis import Party
from dialtrace.text import duration, printable
from dialtrace_tui.lines import BLANK, Ink, Line, Span, elide, joined, wrapped
from dialtrace_tui.view import View

FAULT, FAILING, WAITING, FINE, NEUTRAL = (
    Span("✗", Ink.BAD),
    Span("!", Ink.WARN),
    Span("?", Ink.WARN),
    Span("✓", Ink.GOOD),
    Span("·", Ink.FAINT),
)


def path_mark(fault: bool, failed: int, pending: int, working: int) -> Span:
    """Only the rules may call something a fault: failures without one are merely pointed out."""
    if fault:
        return FAULT
    return FAILING if failed else WAITING if pending else FINE if working else NEUTRAL


def mark_of_path(path: Row) -> Span:
    return path_mark(
        path["fault"], path["failed"] + path["broke"], path["pending"], path["connected"] + path["unseen"]
    )


def mark_of_connection(row: Row) -> Span:
    if row["result"] in FAILURES:
        return FAULT
    if row["broke"]:
        return FAILING
    marks: dict[str, Span] = {Handshake.PENDING: WAITING, Handshake.ABANDONED: NEUTRAL}
    return marks.get(row["result"], FINE)


def spaced(mark: Span) -> Span:
    return mark._replace(text=f"{mark.text} ")


def outcome_ink(outcome: str) -> Ink:
    inks: dict[str, Ink] = {Handshake.CONNECTED: Ink.GOOD, Handshake.PENDING: Ink.WARN}
    return Ink.BAD if outcome in (*FAILURES, "broke") else inks.get(outcome, Ink.PLAIN)


def outcomes(totals: Row) -> Line:
    counts = ((name, told) for name, told in COUNTED.items() if totals[name])
    return joined([Span(f"{totals[name]:,} {told}", outcome_ink(name))] for name, told in counts)


def quality(path: Row) -> Line:
    """Its round trip and its share of resent segments, each beside its peers'."""
    parts = []
    for title, name, flag, written in (
        ("round trip", "latency_us", "slow", latency),
        ("resent", "loss", "lossy", percent),
    ):
        if path[name] is not None:
            peers = "" if path[f"peer_{name}"] is None else f" (peers {written(path[f'peer_{name}'])})"
            own = Span(written(path[name]), Ink.WARN if path[flag] else Ink.PLAIN)
            parts.append([Span(f"{title} ", Ink.FAINT), own, Span(peers, Ink.FAINT)])
    return joined(parts)


def latency(span_us: float | None) -> str:
    return "-" if span_us is None else duration(span_us)


def named_address(name: str | None, address: str) -> Line:
    if name and address in (UNKNOWN, name, ""):
        return [Span(printable(name), Ink.STRONG)]
    address = printable(address)
    return [Span(printable(name), Ink.STRONG), Span(f" ({address})")] if name else [Span(address, Ink.STRONG)]


def parties(every: Sequence[Party], most: int) -> Line:
    zones = []
    for zone, own in by_zone(every).items():
        shown = [named_address(party.name, party.address) for party in own[:most]]
        more = [[Span(f"and {len(own) - most:,} more")]] if len(own) > most else []
        zones.append([*joined([*shown, *more], ", "), Span(f" in zone {printable(zone)}" if zone else "")])
    return joined(zones, "; ")


def client_of(row: Row, names: Names) -> Line:
    return named_address(client_name(row, names), client_address(row))


def server_of(row: Row, names: Names) -> Line:
    return named_address(server_name(row, names), server_address(row))


def short_name(name: str | None, address: str, view: View) -> str:
    """What fits a column: a node without its domain, a pod without its namespace, or the address."""
    if name is None or view.settings.addresses:
        return printable(address)
    if "/" in name:
        name = ("svc/" if name.startswith("Service ") else "") + name.rpartition("/")[2]
    first = name.partition(".")[0]
    return printable(name if first.isdigit() else first)


def short_client(row: Row, view: View) -> str:
    name, address = row["pod"] or place_of(row, "client", view.names), client_address(row)
    return short_name(name or (row["comm"] if address == UNKNOWN else None), address, view)


def short_server(row: Row, view: View) -> str:
    if server_address(row) == UNKNOWN:
        return short_name(server_name(row, view.names), UNKNOWN, view)
    name = short_name(place_of(row, "server", view.names), server_host(row), view)
    return server_address(row) if name == server_host(row) else f"{name}:{row['server_port']}"


def short_path(row: Row, view: View, width: int = 200) -> str:
    """Where it is too long, the client gives way first."""
    client, server = short_client(row, view), short_server(row, view)
    room = width - len(" → ")
    client = elide(client, max(room * 2 // 5, room - cell_len(server)))
    return f"{client} → {elide(server, room - cell_len(client))}"


def process_of(row: Row) -> str:
    return printable(role_title(row["client_role"]) if row["client_role"] else row["comm"] or "")


def service_of(row: Row) -> str:
    return printable(role_title(row["server_role"])) if row["server_role"] else ""


def watched_ports(ports: frozenset[int] | None) -> str:
    if ports is None:
        return "all TCP ports"
    listed = ", ".join(map(str, sorted(ports)[:20])) + (", ..." if len(ports) > 20 else "")
    if ports == CONTROL_PLANE:
        return f"the control-plane ports ({listed})"
    return f"port{'s' * (len(ports) > 1)} {listed}"


def why_empty(view: View) -> list[Line]:
    """What is being watched, or what is hiding it."""
    snapshot, settings, info = view.snapshot, view.settings, view.snapshot.info
    if info is None:
        texts = ["Starting..."]
    elif snapshot.connections and settings.filter:
        failed = "failed " * settings.failures_only
        texts = [
            f"No {failed}connection here matches {settings.filter.text}",
            "Press / to change the filter.",
        ]
    elif snapshot.connections and any(settings.narrowing):
        texts = ["No connection here falls in this time.", "Press - to zoom out, or Esc to see all of it."]
    elif snapshot.connections and settings.failures_only:
        texts = ["Nothing here has failed.", "Press f to show every connection."]
    elif snapshot.evicted:
        texts = ["These connections are too old to list.", "Totals still count them. -w saves every row."]
    elif snapshot.connections:
        texts = ["The trace has no connection here."]
    elif snapshot.ended and snapshot.lookups.num_rows:
        texts = ["There are no TCP connections, only DNS lookups.", "Press 4 to see them."]
    elif snapshot.ended and info.source is Source.TEXT:
        texts = ["The text tells of no connection."]
    elif snapshot.ended:
        texts = ["The trace holds no TCP connections.", f"It covers {watched_ports(info.ports)}."]
    else:
        where = f" on {info.node}" if info.node else ""
        texts = ["No connects yet.", f"Watching {watched_ports(info.ports)}{where}. They show as they begin."]
    first, *rest = texts
    spans = [Span(first, Ink.STRONG), *map(Span, rest)]
    return [BLANK, *(line for span in spans for line in wrapped([span], view.width, [Span("  ")]))]
