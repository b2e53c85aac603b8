"""Gather many small tables into one."""

import pyarrow as pa

from dialtrace.flows.schema import no_rows

# A table costs tens of kilobytes in array headers however few rows it has, and a quiet live trace
# gives one of a row or two on every tick.
_LOOSE_TABLES = 32
_SMALL_ROWS = 1024


class RowBuffer:
    """Rows in arrival order, in memory proportional to their number."""

    def __init__(self, empty: pa.Table | None = None) -> None:
        self._empty = no_rows() if empty is None else empty
        self.rows = 0
        self._packed: list[pa.Table] = []
        self._loose: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        self.rows += table.num_rows
        if table.num_rows >= _SMALL_ROWS:
            self._pack()
            self._packed.append(table)
            return
        self._loose.append(table)
        if len(self._loose) >= _LOOSE_TABLES:
            self._pack()

    def take(self) -> pa.Table:
        self._pack()
        tables, self._packed, self.rows = self._packed, [], 0
        return pa.concat_tables(tables) if tables else self._empty

    def _pack(self) -> None:
        if not self._loose:
            return
        if self._packed and self._packed[-1].num_rows < _SMALL_ROWS:
            self._loose.insert(0, self._packed.pop())
        self._packed.append(pa.concat_tables(self._loose).combine_chunks())
        self._loose = []
