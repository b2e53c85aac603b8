"""One connection as a ladder diagram. It is drawn from the row alone, so every source gets one."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from dialtrace.flows.schema import EndReason, Handshake
from dialtrace.report.ends import Row
from dialtrace.text import counted, duration, printable
from dialtrace_tui.lines import Ink, Line, Span, elide, spread, width_of

_TIME_WIDTH = 10


class Shape(Enum):
    OUT = auto()  # client to server
    BACK = auto()
    OUT_LOST = auto()  # sent, and nothing shows that it arrived
    BACK_LOST = auto()
    NOTE = auto()  # not a packet


@dataclass(frozen=True)
class Rung:
    shape: Shape
    text: str
    time_us: int | None = None  # None where the row does not keep it
    ink: Ink = Ink.PLAIN


def rungs(row: Row) -> list[Rung]:
    found = list(_handshake(row))
    if row["handshake"] in (Handshake.CONNECTED, Handshake.UNSEEN):
        found += [*_tls(row), *_data(row), *_ending(row)]
    return found


def _handshake(row: Row) -> Iterator[Rung]:
    outcome, start_us, end_us = row["handshake"], row["start_time"], row["end_time"]
    errno = f" ({row['errno']})" if row["errno"] else ""
    if outcome == Handshake.UNSEEN:
        yield Rung(Shape.NOTE, "made before the trace began", None, Ink.FAINT)
        return
    if outcome == Handshake.LOCAL_ERROR or (outcome == Handshake.UNREACHABLE and not row["client_port"]):
        yield Rung(Shape.NOTE, f"connect() failed before sending{errno}", start_us, Ink.BAD)
        return
    answered = outcome in (Handshake.CONNECTED, Handshake.REFUSED, Handshake.UNREACHABLE)
    retries = row["syn_retries"] or 0
    lost = Shape.OUT if row["location"] in ("server-node", "return-path") else Shape.OUT_LOST
    yield Rung(Shape.OUT if answered and not retries else lost, "SYN", start_us)
    if retries:
        text = "SYN again" + (f", {retries} times" if retries > 1 else "")
        yield Rung(Shape.OUT if answered else lost, text, None, Ink.WARN)
    if row["drop_reason"] and not answered:
        yield Rung(Shape.NOTE, f"dropped: {row['drop_reason']}", None, Ink.BAD)
    if row["location"] == "return-path":
        yield Rung(Shape.BACK_LOST, "answer", None, Ink.BAD)
    if outcome == Handshake.CONNECTED:
        yield Rung(
            Shape.BACK,
            "SYN-ACK",
            None if row["connect_us"] is None else start_us + row["connect_us"],
            Ink.GOOD,
        )
        if row["handshake_acked"]:
            yield Rung(Shape.OUT, "ACK")
    elif outcome == Handshake.REFUSED:
        yield Rung(Shape.BACK, f"RST: refused{errno}", end_us, Ink.BAD)
    elif outcome == Handshake.UNREACHABLE and row["icmp_error"]:
        yield Rung(Shape.BACK, f"ICMP {row['icmp_error'].replace('_', ' ')}{errno}", end_us, Ink.BAD)
    elif outcome == Handshake.UNREACHABLE:
        yield Rung(Shape.NOTE, f"unreachable{errno}", end_us, Ink.BAD)
    elif outcome == Handshake.PENDING:
        yield Rung(Shape.NOTE, "no answer yet", None, Ink.WARN)
    elif row["packets"] is not None:
        # Giving up sends no packet, so a capture cannot say when it happened.
        ink = Ink.BAD if outcome == Handshake.TIMEOUT else Ink.PLAIN
        yield Rung(Shape.NOTE, "no answer to the last SYN", end_us, ink)
    elif outcome == Handshake.TIMEOUT:
        who = f"the kernel gave up{errno}" if errno else "the client's deadline passed"
        yield Rung(Shape.NOTE, f"no answer: {who}", end_us, Ink.BAD)
    else:
        yield Rung(Shape.NOTE, "the client stopped waiting", end_us)


def _tls(row: Row) -> Iterator[Rung]:
    if row["tls"]:
        yield Rung(Shape.OUT, "TLS ClientHello", row["tls_hello_time"])
    if row["tls"] in ("server_hello", "established"):
        yield Rung(Shape.BACK, "TLS ServerHello")
    if row["tls"] == "established":
        yield Rung(Shape.NOTE, "TLS established", None, Ink.GOOD)
    if row["tls_alert"]:
        shape = Shape.OUT if row["tls_alert_side"] == "client" else Shape.BACK
        yield Rung(shape, f"TLS alert: {row['tls_alert']}", None, Ink.BAD)
    elif row["tls"] == "client_hello":
        yield Rung(Shape.NOTE, "no ServerHello seen", None, Ink.WARN)


def _data(row: Row) -> Iterator[Rung]:
    sides = [("client", Shape.OUT, Shape.OUT_LOST), ("server", Shape.BACK, Shape.BACK_LOST)]
    for side, shape, _ in sorted(sides, key=lambda one: row[f"{one[0]}_data_time"] or 0):
        # Before TLS is established, the only bytes are those of the rungs above.
        if row[f"{side}_bytes"] and row["tls"] in (None, "established"):
            yield Rung(shape, f"last of {counted(row[f'{side}_bytes'], 'byte')}", row[f"{side}_data_time"])
    for side, _, lost in sides:
        if row["stall_side"] == side:
            what = counted(row["stall_bytes"], "byte") if row["stall_bytes"] else "segment"
            resent = f" resent {counted(row['stall_retries'], 'time')}" if row["stall_retries"] else " resent"
            yield Rung(lost, f"{what}{resent}, no ACK", row["stall_time"], Ink.BAD)
        elif row["hole_side"] == side:
            yield Rung(lost, f"{counted(row['hole_bytes'] or 0, 'byte')} missing", None, Ink.BAD)


def _ending(row: Row) -> Iterator[Rung]:
    endings: dict[str, tuple[Shape, str, Ink]] = {
        EndReason.OPEN: (Shape.NOTE, "still open", Ink.PLAIN),
        EndReason.CLIENT_FIN: (Shape.OUT, "FIN: the client closed", Ink.PLAIN),
        EndReason.SERVER_FIN: (Shape.BACK, "FIN: the server closed", Ink.PLAIN),
        EndReason.CLIENT_RESET: (Shape.OUT, "RST: the client reset it", Ink.WARN),
        EndReason.SERVER_RESET: (Shape.BACK, "RST: the server reset it", Ink.WARN),
        EndReason.CLIENT_GAVE_UP: (Shape.NOTE, "the client gave up", Ink.BAD),
        EndReason.SERVER_GAVE_UP: (Shape.NOTE, "the server gave up", Ink.BAD),
        EndReason.ERROR: (Shape.NOTE, f"ended by {row['errno'] or 'an error'}", Ink.BAD),
        EndReason.EVICTED: (Shape.NOTE, "no longer tracked, to save memory", Ink.FAINT),
    }
    shape, text, ink = endings.get(row["end_reason"], (Shape.NOTE, "its end was not seen", Ink.FAINT))
    yield Rung(shape, text, row["end_time"], ink)


def ladder(row: Row, client: str, server: str, via: str | None, width: int) -> list[Line]:
    """With NAT, `via` names a third rail, which the arrows cross."""
    inner = max(16, width - _TIME_WIDTH - 2)
    last_leg = inner // 3
    rail, margin = Span("│", Ink.FAINT), Span(" " * _TIME_WIDTH)
    right = [Span(elide(server, last_leg - 1 if via else inner // 2), Ink.STRONG)]
    left = [Span(elide(client, inner // 3 if via else inner // 2), Ink.STRONG)]
    if via:
        room = inner + 2 - last_leg
        left = spread(left, [Span(elide(via, room - width_of(left) - 2), Ink.STRONG)], room - 1)
    lines: list[Line] = [[margin, *spread(left, right, inner + 2)]]
    for rung in rungs(row):
        since_us = None if rung.time_us is None else max(0, rung.time_us - row["start_time"])
        time = "" if since_us is None else f"+{duration(since_us)}" if since_us else "0"
        body = _rung(rung, inner, inner - last_leg - 1 if via else None)
        lines.append([Span(f"{time}  ".rjust(_TIME_WIDTH), Ink.FAINT), rail, *body, rail])
    return lines


def _rung(rung: Rung, inner: int, nat_rail: int | None) -> Line:
    """The `inner` cells between the outer rails. A label too long for the first leg covers the NAT rail."""
    text = elide(f" {printable(rung.text)} ", inner - 4)
    nat_rail = nat_rail if nat_rail and len(text) <= nat_rail - 4 else None
    is_note = rung.shape is Shape.NOTE
    fill = " " if is_note else "─"
    drawn = text.center(nat_rail or inner, fill)
    if nat_rail and is_note:
        return [Span(drawn, rung.ink), Span("┊".ljust(inner - nat_rail), Ink.FAINT)]
    if nat_rail:
        drawn += "┼".ljust(inner - nat_rail, fill)
    gap = " " * min(3, (inner - len(text)) // 2 - 1)
    left = {Shape.BACK: "◀", Shape.BACK_LOST: "✗" if nat_rail else f"{gap}✗"}.get(rung.shape, "")
    right = {Shape.OUT: "▶", Shape.OUT_LOST: f"✗{gap}"}.get(rung.shape, "")
    return [Span(left + drawn[len(left) : inner - len(right)] + right, rung.ink)]
