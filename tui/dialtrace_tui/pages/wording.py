"""The marks and phrases that pages share. Each state has its own mark, so colour is never needed."""

from collections.abc import Iterable

from rich.cells import cell_len

from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.ports import CONTROL_PLANE
from dialtrace.flows.schema import FAILED, Handshake
from dialtrace.report.ends import Row, client_name, place_of, server_address, server_name
from dialtrace.report.table import WORST_FIRST
from dialtrace.rules.diagnosis import Party
from dialtrace.text import duration, printable
from dialtrace_tui.lines import BLANK, Ink, Line, Span, elide, joined, wrapped
from dialtrace_tui.scene import Scene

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
    return path_mark(path["fault"], path["failed"], path["pending"], path["connected"] + path["unseen"])


def mark_of_connection(row: Row) -> Span:
    if row["handshake"] in FAILED:
        return FAULT
    if row["stall_side"] or row["tls_alert"]:
        return FAILING
    marks: dict[str, Span] = {Handshake.PENDING: WAITING, Handshake.ABANDONED: NEUTRAL}
    return marks.get(row["handshake"], FINE)


def spaced(mark: Span) -> Span:
    return mark._replace(text=f"{mark.text} ")


def outcome_ink(outcome: str) -> Ink:
    inks: dict[str, Ink] = {Handshake.CONNECTED: Ink.GOOD, Handshake.PENDING: Ink.WARN}
    return Ink.BAD if outcome in FAILED else inks.get(outcome, Ink.PLAIN)


def outcomes(totals: Row) -> Line:
    counts = {
        name: [Span(f"{totals[name]:,} {name}", outcome_ink(name))] for name in WORST_FIRST if totals[name]
    }
    if totals["retrying"]:
        counts[Handshake.PENDING].append(Span(f" ({totals['retrying']:,} failing)", Ink.BAD))
    return joined(counts.values())


def latency(span_us: int | None) -> str:
    return "-" if span_us is None else duration(span_us)


def named_address(name: str | None, address: str) -> Line:
    address = printable(address)
    return [Span(printable(name), Ink.STRONG), Span(f" ({address})")] if name else [Span(address, Ink.STRONG)]


def parties(some: Iterable[Party], most: int) -> Line:
    every = list(some)
    shown = [named_address(party.name, party.address) for party in every[:most]]
    return joined([*shown, *([[Span(f"and {len(every) - most:,} more")]] if len(every) > most else [])], ", ")


def client_of(row: Row, names: Names) -> Line:
    return named_address(client_name(row, names), row["client_ip"])


def server_of(row: Row, names: Names) -> Line:
    return named_address(server_name(row, names), server_address(row))


def short_name(name: str | None, address: str, scene: Scene) -> str:
    """What fits a column: a node without its domain, a pod without its namespace, or the address."""
    if name is None or scene.settings.addresses:
        return printable(address)
    if "/" in name:
        name = ("svc/" if name.startswith("Service ") else "") + name.rpartition("/")[2]
    first = name.partition(".")[0]
    return printable(name if first.isdigit() else first)


def short_client(row: Row, scene: Scene) -> str:
    return short_name(row["pod"] or place_of(row, "client", scene.names), row["client_ip"], scene)


def short_server(row: Row, scene: Scene) -> str:
    name = short_name(place_of(row, "server", scene.names), row["server_ip"], scene)
    return server_address(row) if name == row["server_ip"] else f"{name}:{row['server_port']}"


def short_path(row: Row, scene: Scene, width: int = 200) -> str:
    """Where it is too long, the client gives way first."""
    client, server = short_client(row, scene), short_server(row, scene)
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


def why_empty(scene: Scene) -> list[Line]:
    """What is being watched, or what is hiding it."""
    snapshot, settings, info = scene.snapshot, scene.settings, scene.snapshot.info
    if info is None:
        texts = ["Starting..."]
    elif snapshot.connections and settings.filter:
        failed = "failed " * settings.failures_only
        texts = [
            f"No {failed}connection here matches {settings.filter.text}",
            "Press / to change the filter.",
        ]
    elif snapshot.connections and settings.failures_only:
        texts = ["Nothing here has failed.", "Press f to show every connection."]
    elif snapshot.evicted:
        texts = ["These connections are too old to list.", "Totals still count them. -w saves every row."]
    elif snapshot.connections:
        texts = ["The trace has no connection here."]
    elif snapshot.ended:
        texts = ["The trace holds no TCP connections.", f"It covers {watched_ports(info.ports)}."]
    else:
        where = f" on {info.node}" if info.node else ""
        texts = ["No connects yet.", f"Watching {watched_ports(info.ports)}{where}. They show as they begin."]
    first, *rest = texts
    spans = [Span(first, Ink.STRONG), *map(Span, rest)]
    return [BLANK, *(line for span in spans for line in wrapped([span], scene.width, [Span("  ")]))]
