"""Statements become rows. One failure that several lines log becomes one row."""

from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from dialtrace.flows.logged import LOOKUPS, SUCCESSES, Callee, Symptom
from dialtrace.flows.lookups import LOOKUP_SCHEMA, LookupResult
from dialtrace.flows.schema import SCHEMA, EndReason, Handshake
from dialtrace.logs.statements import Statement

# A reflector's two lines, or one for each watch, come within milliseconds; a retry takes a second or so.
SAME_FAILURE_US = 500_000
MOST_REMEMBERED = 20_000

_HANDSHAKES = {
    Symptom.TIMEOUT: Handshake.TIMEOUT,
    Symptom.NO_CONNECTION: Handshake.TIMEOUT,
    Symptom.CONNTRACK_FULL: Handshake.TIMEOUT,
    Symptom.REFUSED: Handshake.REFUSED,
    Symptom.NO_ROUTE: Handshake.UNREACHABLE,
    Symptom.NO_NETWORK: Handshake.UNREACHABLE,
    Symptom.NO_PORT: Handshake.LOCAL_ERROR,
    Symptom.BARRED: Handshake.LOCAL_ERROR,
    Symptom.NO_ENDPOINTS: Handshake.LOCAL_ERROR,
    Symptom.NO_AGENT: Handshake.LOCAL_ERROR,
    Symptom.NO_BACKEND: Handshake.LOCAL_ERROR,
    **dict.fromkeys(
        (
            *(Symptom.ACCEPTED, Symptom.ANSWERED, Symptom.TLS_TIMEOUT, Symptom.TLS_ERROR, Symptom.CLOSED),
            *(Symptom.BAD_CERTIFICATE, Symptom.WENT_SILENT, Symptom.PROXY_DENIED, Symptom.DUPLICATE_SERVER),
        ),
        Handshake.CONNECTED,
    ),
}
# A failed connect to a proxy, and a balancer's check, say in their own words how they ended.
_HANDSHAKE_WORDS = {
    "refused": Handshake.REFUSED,
    "no route": Handshake.UNREACHABLE,
    "unreachable": Handshake.UNREACHABLE,
    "layer6": Handshake.CONNECTED,
    "layer7": Handshake.CONNECTED,
    "timeout": Handshake.TIMEOUT,
    "timed out": Handshake.TIMEOUT,
}
_RESULTS = {
    Symptom.RESOLVED: LookupResult.ANSWERED,
    Symptom.NO_SUCH_NAME: LookupResult.NXDOMAIN,
    Symptom.RESOLVER_FAILED: LookupResult.ERROR,
    Symptom.RESOLVER_SILENT: LookupResult.UNANSWERED,
}


class Speaker(NamedTuple):
    """Who wrote a line, and where. The fields are named as columns."""

    origin: str
    origin_block: int
    client_node: str | None = None
    comm: str | None = None
    namespace: str | None = None
    pod: str | None = None


class Said(NamedTuple):
    speaker: Speaker
    statement: Statement
    origin_line: int
    start_time: int | None = None
    time_assumed: bool | None = None
    repeats: int = 1


def _handshake(statement: Statement) -> Handshake:
    if statement.symptom in (Symptom.PROXY_FAILED, Symptom.BACKEND_DOWN):
        words = statement.error.lower()
        return next((value for word, value in _HANDSHAKE_WORDS.items() if word in words), Handshake.UNSEEN)
    return _HANDSHAKES.get(statement.symptom, Handshake.UNSEEN)


def _end_reason(statement: Statement) -> EndReason | None:
    if statement.symptom is Symptom.CLOSED:
        return EndReason.SERVER_RESET if "reset" in statement.error else EndReason.SERVER_FIN
    if statement.symptom in (Symptom.TIMEOUT, Symptom.TLS_TIMEOUT, Symptom.WENT_SILENT, Symptom.NO_REPLY):
        return EndReason.CLIENT_GAVE_UP
    return EndReason.SERVER_RESET if statement.symptom is Symptom.REFUSED else None


class RowWriter:
    def __init__(self) -> None:
        self.waiting: list[Said] = []
        self.written = 0
        self._latest: dict[tuple[object, ...], tuple[Symptom, int]] = {}

    def add(self, said: Said) -> None:
        speaker, statement, _, time_us, _, _ = said
        if time_us is not None:
            key = (speaker, statement[3:6], statement.subject)
            symptom, since_us = self._latest.get(key, (None, 0))
            if symptom is statement.symptom and abs(time_us - since_us) < SAME_FAILURE_US:
                return
            if len(self._latest) > MOST_REMEMBERED:
                self._latest.clear()
            self._latest[key] = statement.symptom, time_us
        if not (self.waiting and self._restates(self.waiting[-1], said)):
            self.waiting.append(said)

    def _restates(self, last: Said, said: Said) -> bool:
        """Whether it is the last row again, of which the fuller telling is kept."""
        old, new = last.statement, said.statement
        if old.symptom is not new.symptom or last.speaker != said.speaker:
            return False
        # haproxy says it all twice, and the aggregator quotes each of its tries.
        if new.callee is Callee.BACKEND or (
            last.origin_line == said.origin_line and new.callee is Callee.API_SERVICE
        ):
            return old[3:] == new[3:] and last.start_time == said.start_time
        if last.start_time is None or said.start_time is None or new.symptom in SUCCESSES:
            return False
        named = [bool(each.server_ip or each.server_name) for each in (old, new)]
        if named[0] == named[1] or abs(said.start_time - last.start_time) >= SAME_FAILURE_US:
            return False
        if named[1]:
            self.waiting[-1] = said
        return True

    def take(self, *, final: bool) -> tuple[pa.Table, pa.Table]:
        """Connects and lookups. Until the end the last row stays, as the next line may tell it better."""
        cut = len(self.waiting) - (not final)
        rows, self.waiting = self.waiting[:cut], self.waiting[cut:]
        ids = range(self.written + 1, self.written + 1 + len(rows))
        self.written += len(rows)
        asks = [row.statement.symptom in LOOKUPS for row in rows]
        dials = [not each for each in asks]
        return (
            self._table(list(compress(rows, dials)), list(compress(ids, dials)), SCHEMA),
            self._table(list(compress(rows, asks)), list(compress(ids, asks)), LOOKUP_SCHEMA),
        )

    @staticmethod
    def _table(rows: list[Said], ids: list[int], schema: pa.Schema) -> pa.Table:
        if not rows:
            return pa.Table.from_batches([], schema)
        speakers, statements, *rest = zip(*rows, strict=True)
        own = dict(zip(Said._fields[2:], rest, strict=True))
        own["id"] = tuple(ids)
        arrays = {name: pa.array(values, schema.field(name).type) for name, values in own.items()}
        # Most rows repeat a speaker and a statement, so each distinct one is converted once.
        for values in (speakers, statements):
            numbers: dict[Speaker | Statement, int] = {}
            indices = pa.array([numbers.setdefault(value, len(numbers)) for value in values], pa.int32())
            records = [_described(value) for value in numbers]
            for name in records[0].keys() & schema.names:
                arrays[name] = pa.array([each[name] for each in records], schema.field(name).type).take(
                    indices
                )
        columns = [arrays[f.name] if f.name in arrays else pa.nulls(len(rows), f.type) for f in schema]
        return pa.Table.from_arrays(columns, schema=schema)


def _described(statement: Speaker | Statement) -> dict[str, object]:
    if isinstance(statement, Speaker):
        return statement._asdict()
    if statement.symptom in LOOKUPS:
        return statement._asdict() | {
            "resolver_ip": statement.server_ip,
            "resolver_port": statement.server_port,
            "name": statement.server_name,
            "answers": statement.subject,
            "result": _RESULTS[statement.symptom],
        }
    return statement._asdict() | {"handshake": _handshake(statement), "end_reason": _end_reason(statement)}
