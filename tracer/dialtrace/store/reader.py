"""Read one table from one Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.arrays import nulls
from dialtrace.store.encoding import BATCH_ROWS, FLOWS, StoredTable
from dialtrace.store.footer import decode
from dialtrace.store.locations import FileLocation, open_file
from dialtrace.store.validation import (
    HARMLESS_BYTES,
    check_ends,
    check_size,
    check_text,
    check_times,
    has_words,
)

_WHOLE_FILE_BYTES = 4 << 20  # a file this small is fetched in one request
_THREADED_ROWS = 16_384  # handing out columns costs more than decoding fewer


@dataclass(frozen=True)
class _Layout:
    schema: pa.Schema
    types: dict[str, tuple[pa.DataType, str]]  # with the type's name, which is far quicker to hash


@lru_cache(maxsize=16)
def _layout(table: StoredTable, columns: tuple[str, ...] | None, coded: bool) -> _Layout:
    fields = table.schema if columns is None else map(table.schema.field, columns)
    words = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(f.with_type(words) if coded and f.name in table.coded else f for f in fields)
    return _Layout(schema, {field.name: (field.type, str(field.type)) for field in schema})


class TableFile:
    """One open file. Columns that it lacks read as null, and those we do not know are left out."""

    def __init__(self, source: pa.NativeFile, location: str, table: StoredTable, coded: bool) -> None:
        import pyarrow.parquet as pq

        self._location, self._table, self._coded = location, table, coded
        with self._reading():
            (reader := pq.ParquetReader()).open(source)
            metadata = reader.metadata
            self.rows: int = metadata.num_rows
            self.footer = decode(metadata.metadata, location)
            if self.footer.table != table.name:
                raise DialtraceError(
                    f"{location} holds a trace's {self.footer.table}, not its {table.name}. "
                    "Give the .parquet file, and keep the .lookups file beside it."
                )
            if self.footer.segment and not 0 <= self.footer.segment.open_rows <= self.rows:
                raise ValueError("it has fewer rows than its metadata says")
            check_size(metadata, source.size())
            # Text is decoded only once its size is known.
            words = [
                at
                for at, path in enumerate(reader.column_paths)
                if path[0] in table.coded
                or (path[0] not in self.footer.empty_columns and has_words(metadata, at))
            ]
            self._file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=words,
                pre_buffer=False,
                page_checksum_verification=True,
            )

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        layout = _layout(self._table, None if columns is None else tuple(columns), self._coded)
        checked = (
            _layout(self._table, (*layout.types, "origin"), self._coded)
            if "origin" not in layout.types
            else layout
        )
        stored = [name for name in checked.types if name not in self.footer.empty_columns] or ["client_port"]
        rows, room_bytes = 0, HARMLESS_BYTES
        with self._reading():
            for group in range(self._file.num_row_groups):  # a dictionary cannot span two
                for batch in self._file.iter_batches(
                    BATCH_ROWS, [group], stored, self.rows >= _THREADED_ROWS
                ):
                    rows += batch.num_rows
                    room_bytes = check_text(batch, room_bytes)
                    table = _laid_out(batch, checked)
                    check_times(table)
                    if self._table is FLOWS:
                        check_ends(table)
                    yield table if checked is layout else table.drop_columns("origin")
            if rows != self.rows:
                raise ValueError(f"it holds {rows} rows of {self.rows}")

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        if tables := list(self.tables(columns)):
            return pa.concat_tables(tables)
        layout = _layout(self._table, None if columns is None else tuple(columns), self._coded)
        return pa.Table.from_batches([], layout.schema)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (OSError, ValueError, pa.ArrowException) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DialtraceError(
                f"{self._location} is damaged or cut off ({reason}). Copy it again from where it was written."
            ) from error


def _laid_out(batch: pa.RecordBatch, layout: _Layout) -> pa.Table:
    decoded = dict(zip(batch.schema.names, batch.columns, strict=True))
    empty: dict[str, pa.Array] = {}
    for name, (kind, kind_name) in layout.types.items():
        if name not in decoded:
            if kind_name not in empty:
                empty[kind_name] = nulls(batch.num_rows, kind)
            decoded[name] = empty[kind_name]
    # This decodes text, and casts any column that another tool gave another type.
    return pa.Table.from_arrays([decoded[name] for name in layout.types], schema=layout.schema)


@contextmanager
def open_table(
    location: FileLocation, table: StoredTable = FLOWS, coded: bool = False
) -> Iterator[TableFile]:
    """With `coded`, text that repeats stays dictionary-encoded, as the file has it."""
    with open_file(location) as source:
        try:
            whole = source.read_buffer() if source.size() <= _WHOLE_FILE_BYTES else None
        except OSError as error:
            raise DialtraceError(f"cannot read {location}: {error}.") from error
        yield TableFile(source if whole is None else pa.BufferReader(whole), str(location), table, coded)
