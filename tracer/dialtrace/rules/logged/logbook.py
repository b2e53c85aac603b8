"""Keeps the rows that came from text, in bounded memory."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.logged import LOOKUPS, SUCCESSES, Callee, Symptom
from dialtrace.flows.schema import SCHEMA

# Beyond this many, like rows are merged over ever longer stretches of time.
MOST_ENTRIES = 5000
ROWS_AT_ONCE = 50_000
_LONGEST_STRETCH = 60  # as a power of two, in microseconds
_US_FOR_A_LINE = 1 << 16  # stands in for time where lines have none


class Entry(NamedTuple):
    """Like rows. For a lookup, the server is the resolver, and `server_name` is the question."""

    origin: str
    origin_block: int | None
    symptom: Symptom
    callee: Callee | None
    server_ip: str | None
    server_port: int | None
    server_name: str | None
    subject: str | None
    proxy_target: str | None
    client_ip: str | None
    client_node: str | None
    comm: str | None
    namespace: str | None
    pod: str | None
    tunnels_held: int | None
    tunnels_wanted: int | None
    time_assumed: bool | None
    error: str
    node: str | None
    id: int | None
    line: int
    last_line: int
    first_us: int | None
    last_us: int | None
    repeats: int

    @property
    def worked(self) -> bool:
        return self.symptom in SUCCESSES

    @property
    def is_lookup(self) -> bool:
        return self.symptom in LOOKUPS


_ALIKE = Entry._fields[: Entry._fields.index("error")]
_MERGED = {"error": "min", "node": "min", "id": "min", "line": "min", "last_line": "max"}
_MERGED |= {"first_us": "min", "last_us": "max", "repeats": "sum"}
_OF_A_LOOKUP = {"server_ip": "resolver_ip", "server_port": "resolver_port", "server_name": "name"}
_CALLEES = {callee.value: callee for callee in Callee}
LOGBOOK_COLUMNS = (*_ALIKE, "error", "node", "id", "origin_line", "start_time", "repeats")


def _shaped(rows: pa.Table, renamed: dict[str, str]) -> pa.Table:
    def column(name: str) -> pa.ChunkedArray:
        source, kind = renamed.get(name, name), SCHEMA.field(name).type
        return rows[source].cast(kind) if source in rows.column_names else pa.nulls(rows.num_rows, kind)

    line, time_us = column("origin_line"), column("start_time").cast(pa.int64())
    own = [column(name) for name in (*_ALIKE, "error", "node", "id")]
    return pa.table([*own, line, line, time_us, time_us, pc.fill_null(column("repeats"), 1)], Entry._fields)


def _merged(entries: pa.Table, stretch: int) -> pa.Table:
    place = pc.coalesce(entries["first_us"], pc.multiply(entries["line"], _US_FOR_A_LINE))
    groups = entries.append_column("stretch", pc.shift_right(place, stretch)).group_by(
        [*_ALIKE, "stretch"], use_threads=False
    )
    merged = groups.aggregate(list(_MERGED.items()))
    return merged.select([*_ALIKE, *(f"{name}_{how}" for name, how in _MERGED.items())]).rename_columns(
        Entry._fields
    )


class Logbook:
    def __init__(self) -> None:
        self._tables: list[pa.Table] = []
        self._stretch = 0
        self.forgotten = 0

    def take(self, connects: pa.Table, lookups: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Keep the rows that came from text, and give back the others."""
        return self._take(connects, {}), self._take(lookups, _OF_A_LOOKUP)

    def _take(self, rows: pa.Table, renamed: dict[str, str]) -> pa.Table:
        if "origin" not in rows.column_names or rows["origin"].null_count == rows.num_rows:
            return rows
        entries, logged = _shaped(rows, renamed), pc.is_valid(rows["origin"])
        self._tables.append(entries.filter(pc.is_in(entries["symptom"], pa.array(list(Symptom)))))
        if sum(table.num_rows for table in self._tables) > ROWS_AT_ONCE:
            self._tables = [self._bounded()]
        return rows.filter(pc.invert(logged)) if rows["origin"].null_count else rows.slice(0, 0)

    def _bounded(self) -> pa.Table:
        """Each stretch is made of whole shorter ones, so the result does not depend on when rows came."""
        entries = pa.concat_tables(self._tables)
        if self._stretch:
            entries = _merged(entries, self._stretch)
        while entries.num_rows > MOST_ENTRIES and self._stretch < _LONGEST_STRETCH:
            self._stretch = self._stretch + 2 if self._stretch else 20
            entries = _merged(entries, self._stretch)
        if entries.num_rows > 4 * MOST_ENTRIES:
            entries = entries.sort_by([("last_us", "descending"), ("last_line", "descending")])
            self.forgotten += pc.sum(entries["repeats"][4 * MOST_ENTRIES :]).as_py()
            entries = entries[: 4 * MOST_ENTRIES]
        return entries

    def entries(self) -> list[Entry]:
        """In the order of the text."""
        if not self._tables:
            return []
        self._tables = [self._bounded()]
        ordered = self._tables[0].sort_by(
            [("origin", "ascending"), ("line", "ascending"), ("id", "ascending")]
        )
        return [
            Entry(origin, block, Symptom(symptom), _CALLEES.get(callee), *rest)
            for origin, block, symptom, callee, *rest in zip(*ordered.to_pydict().values(), strict=True)
        ]
