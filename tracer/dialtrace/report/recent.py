"""The rows that can still be listed, and cheap access to one of them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.rules.diagnosis import RowRef

_CHUNK_ROWS = 16_384  # the unit of eviction
_LOOSE_TABLES = 16  # a tick's table costs some kilobytes however few rows it has
_TROUBLE_SHARE = 5  # one row in this many is reserved for old failures, so a storm cannot flush the evidence


def position_of(rows: pa.Table, wanted: RowRef) -> int | None:
    candidates = pc.indices_nonzero(pc.equal(rows["id"], wanted.id).combine_chunks()).to_pylist()
    return next((index for index in candidates if rows["node"][index].as_py() == wanted.node), None)


class ArrowRow(Mapping[str, Any]):
    """One row of a table, converted only as far as it is read. Times are microseconds."""

    def __init__(self, table: pa.Table, index: int) -> None:
        self._table, self._index = table, index
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = _plain(self._table[name][self._index])
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._table.column_names

    def __len__(self) -> int:
        return int(self._table.num_columns)


def each_row(table: pa.Table) -> list[ArrowRow]:
    return [ArrowRow(table, index) for index in range(table.num_rows)]


def _plain(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.TimestampScalar):
        return scalar.value
    if isinstance(scalar, pa.ListScalar) and pa.types.is_struct(scalar.type.value_type):
        return [{name: _plain(value) for name, value in item.items()} for item in scalar.values]
    return scalar.as_py()


class RecentRows:
    """The latest final rows, up to a limit, and some older ones that went wrong."""

    def __init__(self, empty: pa.Table, max_rows: int, troubled: Callable[[pa.Table], Any]) -> None:
        self.evicted = 0
        self._empty, self._max_rows, self._troubled = empty, max_rows, troubled
        self._chunk_rows = max(1, min(_CHUNK_ROWS, max_rows // 8))
        self._old_trouble: deque[pa.Table] = deque()
        self._chunks: deque[pa.Table] = deque()
        self._loose: list[pa.Table] = []
        self._rows = 0

    def add(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        self._rows += rows.num_rows
        self._loose.append(rows)
        full = sum(table.num_rows for table in self._loose) >= self._chunk_rows
        if full or len(self._loose) >= _LOOSE_TABLES:
            self._loose = [_compact(self._loose)]
        if full:
            self._chunks.append(self._loose.pop())
        while self._rows > self._max_rows and self._chunks:
            self._evict()

    def table(self) -> pa.Table:
        return pa.concat_tables([*self._old_trouble, *self._chunks, *self._loose] or [self._empty])

    def _evict(self) -> None:
        oldest = self._chunks.popleft()
        gone = oldest.slice(0, self._chunk_rows)
        if oldest.num_rows > gone.num_rows:
            self._chunks.appendleft(oldest.slice(gone.num_rows))
        kept, dropped = [gone.filter(self._troubled(gone))], gone.num_rows
        dropped -= kept[0].num_rows
        if kept[0].num_rows:
            if self._old_trouble and self._old_trouble[-1].num_rows < self._chunk_rows:
                kept.insert(0, self._old_trouble.pop())
            self._old_trouble.append(_compact(kept))
        while sum(table.num_rows for table in self._old_trouble) > self._max_rows // _TROUBLE_SHARE:
            surplus = sum(table.num_rows for table in self._old_trouble) - self._max_rows // _TROUBLE_SHARE
            first = self._old_trouble.popleft()
            dropped += min(surplus, first.num_rows)
            if surplus < first.num_rows:
                self._old_trouble.appendleft(first.slice(surplus))
        self._rows -= dropped
        self.evicted += dropped


def _compact(tables: list[pa.Table]) -> pa.Table:
    """One buffer for each column. Most columns of most traces are all null, and those share one."""
    table = pa.concat_tables(tables)
    nulls = {kind: pa.nulls(table.num_rows, kind) for kind in set(table.schema.types)}
    columns = [
        nulls[column.type] if column.null_count == table.num_rows else column.combine_chunks()
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)
