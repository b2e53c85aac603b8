"""The steps of one connection, for a ladder diagram. They come from the row, so every source has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from dialtrace.flows.outcome import UNANSWERED_AFTER_US
from dialtrace.flows.schema import EndReason, Handshake
from dialtrace.flows.summary import FAILURES, UNANSWERED
from dialtrace.report.ends import Row
from dialtrace.text import counted, duration

_CONTROL_FRAME_BYTES = 70  # two WINDOW_UPDATEs, each in a TLS record


class Tone(StrEnum):
    PLAIN = auto()
    FAINT = auto()
    GOOD = auto()
    WARN = auto()
    BAD = auto()


class RungKind(StrEnum):
    OUT = auto()  # client to server
    BACK = auto()
    OUT_LOST = auto()  # sent, and nothing shows that it arrived
    BACK_LOST = auto()
    NOTE = auto()  # not a packet


@dataclass(frozen=True)
class Rung:
    kind: RungKind
    text: str
    time_us: int | None = None  # None where the row does not keep it
    tone: Tone = Tone.PLAIN


def rungs(row: Row) -> list[Rung]:
    """For a row that has its `result`."""
    if row["origin"]:
        return list(_logged(row))
    found = list(_handshake(row))
    if row["result"] in (Handshake.CONNECTED, Handshake.UNSEEN):
        found += [*_proxy(row), *_tls(row), *_data(row), *_silence(row), *_ending(row)]
    return found


def elapsed(rung: Rung, row: Row) -> str:
    """Since the first SYN, where the row keeps that."""
    if rung.time_us is None or row["start_time"] is None:
        return ""
    return f"+{duration(rung.time_us - row['start_time'])}" if rung.time_us > row["start_time"] else "0"


def remark(row: Row) -> str:
    """What went wrong with a connection, beyond what its `result` says."""
    if row["tls_alert"]:
        return f"TLS {row['tls_alert']}"
    if row["stall_side"]:
        return f"{row['stall_side']} stalled"
    if (row["proxy_status"] or 0) >= 400:
        return f"proxy said {row['proxy_status']}"
    if waited := waited_us(row):
        return f"no answer {duration(waited)}"
    if row["broke"]:
        return (row["symptom"] or "closed, no answer").replace("_", " ")
    if row["result"] in (Handshake.CONNECTED, Handshake.UNSEEN):
        return ""
    retries = row["syn_retries"] and counted(row["syn_retries"] + 1, "SYN")
    return row["location"] or row["drop_reason"] or row["icmp_error"] or row["errno"] or retries or ""


def _logged(row: Row) -> Iterator[Rung]:
    """A log line tells how it went, and nothing of the packets."""
    failed = row["result"] in FAILURES
    yield Rung(RungKind.NOTE, f"the log says: {row['result']}", None, Tone.BAD if failed else Tone.PLAIN)
    if row["error"]:
        yield Rung(RungKind.NOTE, row["error"], None, Tone.BAD if failed or row["broke"] else Tone.PLAIN)


def _handshake(row: Row) -> Iterator[Rung]:
    outcome, start_us, end_us = row["handshake"], row["start_time"], row["end_time"]
    errno = f" ({row['errno']})" if row["errno"] else ""
    if outcome == Handshake.UNSEEN:
        yield Rung(RungKind.NOTE, "made before the trace began", None, Tone.FAINT)
        return
    if outcome == Handshake.LOCAL_ERROR or (outcome == Handshake.UNREACHABLE and not row["client_port"]):
        yield Rung(RungKind.NOTE, f"connect() failed before sending{errno}", start_us, Tone.BAD)
        return
    answered = outcome in (Handshake.CONNECTED, Handshake.REFUSED, Handshake.UNREACHABLE)
    retries = row["syn_retries"] or 0
    lost = RungKind.OUT if row["location"] in ("server-node", "return-path") else RungKind.OUT_LOST
    yield Rung(RungKind.OUT if answered and not retries else lost, "SYN", start_us)
    if retries:
        text = "SYN again" + (f", {retries} times" if retries > 1 else "")
        yield Rung(RungKind.OUT if answered else lost, text, None, Tone.WARN)
    if row["drop_reason"] and not answered:
        yield Rung(RungKind.NOTE, f"dropped: {row['drop_reason']}", None, Tone.BAD)
    if row["reply_ip"]:
        yield Rung(RungKind.BACK, f"SYN-ACK from {row['reply_ip']}", None, Tone.BAD)
    elif row["location"] == "return-path":
        yield Rung(RungKind.BACK_LOST, "answer", None, Tone.BAD)
    if outcome == Handshake.CONNECTED:
        yield Rung(
            RungKind.BACK,
            "SYN-ACK",
            None if row["connect_us"] is None else start_us + row["connect_us"],
            Tone.GOOD,
        )
        if row["handshake_acked"]:
            yield Rung(RungKind.OUT, "ACK")
        elif row["result"] != outcome:
            yield Rung(RungKind.NOTE, "the client never acknowledged it", None, Tone.BAD)
    elif outcome == Handshake.REFUSED:
        yield Rung(RungKind.BACK, f"RST: refused{errno}", end_us, Tone.BAD)
    elif outcome == Handshake.UNREACHABLE and row["icmp_error"]:
        yield Rung(RungKind.BACK, f"ICMP {row['icmp_error'].replace('_', ' ')}{errno}", end_us, Tone.BAD)
    elif outcome == Handshake.UNREACHABLE:
        yield Rung(RungKind.NOTE, f"unreachable{errno}", end_us, Tone.BAD)
    elif outcome == Handshake.PENDING:
        failed = row["result"] == UNANSWERED
        yield Rung(
            RungKind.NOTE,
            "no answer yet",
            row["last_activity"] if failed else None,
            Tone.BAD if failed else Tone.WARN,
        )
    elif row["packets"] is not None:
        # Giving up sends no packet, so a capture cannot say when it happened.
        tone = Tone.BAD if outcome == Handshake.TIMEOUT else Tone.PLAIN
        yield Rung(RungKind.NOTE, "no answer to the last SYN", end_us, tone)
    elif outcome == Handshake.TIMEOUT:
        who = f"the kernel gave up{errno}" if errno else "the client's deadline passed"
        yield Rung(RungKind.NOTE, f"no answer: {who}", end_us, Tone.BAD)
    else:
        yield Rung(RungKind.NOTE, "the client stopped waiting", end_us)


def _proxy(row: Row) -> Iterator[Rung]:
    if row["proxy_target"]:
        yield Rung(RungKind.OUT, f"CONNECT {row['proxy_target']}")
    if status := row["proxy_status"]:
        yield Rung(RungKind.BACK, f"HTTP {status}", None, Tone.BAD if status >= 400 else Tone.GOOD)


def _tls(row: Row) -> Iterator[Rung]:
    if row["tls"]:
        yield Rung(RungKind.OUT, "TLS ClientHello", row["tls_hello_time"])
    if row["tls"] in ("server_hello", "established"):
        yield Rung(RungKind.BACK, "TLS ServerHello")
    if row["tls"] == "established":
        yield Rung(RungKind.NOTE, "TLS established", None, Tone.GOOD)
    if row["tls_alert"]:
        kind = RungKind.OUT if row["tls_alert_side"] == "client" else RungKind.BACK
        yield Rung(kind, f"TLS alert: {row['tls_alert']}", None, Tone.BAD)
    elif row["tls"] == "client_hello":
        yield Rung(RungKind.NOTE, "no ServerHello seen", None, Tone.WARN)


def _data(row: Row) -> Iterator[Rung]:
    sides = [("client", RungKind.OUT, RungKind.OUT_LOST), ("server", RungKind.BACK, RungKind.BACK_LOST)]
    for side, kind, _ in sorted(sides, key=lambda one: row[f"{one[0]}_data_time"] or 0):
        # Before TLS is established, the only bytes are those of the rungs above.
        if row[f"{side}_bytes"] and row["tls"] in (None, "established"):
            yield Rung(kind, f"last of {counted(row[f'{side}_bytes'], 'byte')}", row[f"{side}_data_time"])
    for side, _, lost in sides:
        if row["stall_side"] == side:
            what = counted(row["stall_bytes"], "byte") if row["stall_bytes"] else "segment"
            resent = f" resent {counted(row['stall_retries'], 'time')}" if row["stall_retries"] else " resent"
            yield Rung(lost, f"{what}{resent}, no ACK", row["stall_time"], Tone.BAD)
        elif row["hole_side"] == side:
            yield Rung(lost, f"{counted(row['hole_bytes'] or 0, 'byte')} missing", None, Tone.BAD)


def waited_us(row: Row) -> int | None:
    """How long a request has had no answer, once that is long. A few bytes are only HTTP/2's bookkeeping."""
    is_request = not row["server_bytes"] or (row["unanswered_bytes"] or 0) > _CONTROL_FRAME_BYTES
    return row["unanswered_us"] if is_request and (row["unanswered_us"] or 0) > UNANSWERED_AFTER_US else None


def _silence(row: Row) -> Iterator[Rung]:
    if waited := waited_us(row):
        yield Rung(RungKind.NOTE, f"acknowledged, but no answer for {duration(waited)}", None, Tone.BAD)
    elif (row["idle_us"] or 0) > UNANSWERED_AFTER_US and row["end_time"] and not row["stall_side"]:
        yield Rung(RungKind.NOTE, f"silent for {duration(row['idle_us'])}", None, Tone.FAINT)


def _ending(row: Row) -> Iterator[Rung]:
    endings: dict[str, tuple[RungKind, str, Tone]] = {
        EndReason.OPEN: (RungKind.NOTE, "still open", Tone.PLAIN),
        EndReason.CLIENT_FIN: (RungKind.OUT, "FIN: the client closed", Tone.PLAIN),
        EndReason.SERVER_FIN: (RungKind.BACK, "FIN: the server closed", Tone.PLAIN),
        EndReason.CLIENT_RESET: (RungKind.OUT, "RST: the client reset it", Tone.WARN),
        EndReason.SERVER_RESET: (RungKind.BACK, "RST: the server reset it", Tone.WARN),
        EndReason.CLIENT_GAVE_UP: (RungKind.NOTE, "the client gave up", Tone.BAD),
        EndReason.SERVER_GAVE_UP: (RungKind.NOTE, "the server gave up", Tone.BAD),
        EndReason.ERROR: (RungKind.NOTE, f"ended by {row['errno'] or 'an error'}", Tone.BAD),
        EndReason.EVICTED: (RungKind.NOTE, "no longer tracked, to save memory", Tone.FAINT),
    }
    kind, text, tone = endings.get(row["end_reason"], (RungKind.NOTE, "its end was not seen", Tone.FAINT))
    yield Rung(kind, text, row["end_time"], tone)
