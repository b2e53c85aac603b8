"""Park rows in a temporary file, sorted by time, so that any span of them can be taken back cheaply.

No trace is in order of `start_time`, since a row is written when it ends, and no two agree on the
time. So each is read once, on its own clock, and cut into partitions once the clocks are known.
"""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.fleet.arrays import any_of, flat, micros, one_of, pick
from dialtrace.flows.schema import Handshake

_IN_MEMORY_BYTES = 4 << 20  # small inputs never touch the disk
_CODEC = "lz4"  # halves the file at memory speed


@dataclass(frozen=True, slots=True)
class _Block:
    offset: int
    stored_bytes: int
    plain_bytes: int
    first_us: int = 0
    last_us: int = 0


@dataclass(frozen=True)
class _Run:
    """Rows of one trace that were sorted together, less their all-null columns."""

    vantage: int
    schema: pa.Schema
    blocks: tuple[_Block, ...]
    older: _Block | None  # began before the trace, so their start says nothing of when
    keys_schema: pa.Schema
    keys: _Block


class Shelf:
    """Rows of some traces. Every table it gives has the column `vantage`: which trace a row is from."""

    def __init__(self, block_rows: int) -> None:
        self._block_rows = block_rows
        self._runs: list[_Run] = []
        self._open(b"")

    def put(self, vantage: int, rows: pa.Table, key_columns: Sequence[str]) -> list[tuple[int, int]]:
        """Returns the first start and the size of each block. `key_columns` can be scanned on their own."""
        rows = _without_null_columns(rows).combine_chunks()
        keys = _batch(rows.select([name for name in key_columns if name in rows.column_names]))
        is_older = began_unseen(rows)
        older = None
        if is_older.true_count:
            older = self._write(_batch(rows.filter(is_older)))
            rows = rows.filter(pc.invert(is_older))
        rows = pick(rows, pc.sort_indices(rows["start_time"]))
        blocks, marks = [], []
        for at in range(0, rows.num_rows, self._block_rows):
            part = rows.slice(at, self._block_rows)
            starts = micros(part, "start_time")
            blocks.append(self._write(_batch(part), starts[0].as_py(), starts[-1].as_py()))
            marks.append((blocks[-1].first_us, part.num_rows))
        self._runs.append(_Run(vantage, rows.schema, tuple(blocks), older, keys.schema, self._write(keys)))
        return marks

    def discard(self, vantage: int) -> None:
        self._runs = [run for run in self._runs if run.vantage != vantage]

    def between(self, first_us: int, last_us: int, offsets_us: Sequence[int]) -> list[pa.Table]:
        """At least the rows that began in a span of the common clock. Their own times are not moved."""
        tables = []
        for run in self._runs:
            first, last = first_us + offsets_us[run.vantage], last_us + offsets_us[run.vantage]
            if blocks := [b for b in run.blocks if b.last_us >= first and b.first_us <= last]:
                tables.append(self._read(run.vantage, run.schema, blocks))
        return tables

    def older(self) -> list[pa.Table]:
        return [self._read(run.vantage, run.schema, [run.older]) for run in self._runs if run.older]

    def key_tables(self, vantage: int | None = None) -> Iterator[pa.Table]:
        for run in self._runs:
            if vantage in (None, run.vantage):
                yield self._read(run.vantage, run.keys_schema, [run.keys])

    def close(self) -> None:
        self._file.close()

    def _open(self, content: bytes) -> None:
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._size = 0
        self._append(content)

    def _append(self, content: bytes | pa.Buffer) -> None:
        try:
            self._file.seek(self._size)
            self._size += self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise DialtraceError(
                f"cannot write a temporary file for the join: {error.strerror or error}. "
                "Set TMPDIR to a folder with room, or narrow the input with --since and --until."
            ) from error

    def _write(self, batch: pa.RecordBatch, first_us: int = 0, last_us: int = 0) -> _Block:
        plain = batch.serialize()
        stored = pa.compress(plain, _CODEC)
        block = _Block(self._size, stored.size, plain.size, first_us, last_us)
        self._append(stored)
        return block

    def _read(self, vantage: int, schema: pa.Schema, blocks: Sequence[_Block]) -> pa.Table:
        batches = []
        for block in blocks:
            with self._lock:
                self._file.seek(block.offset)
                stored = self._file.read(block.stored_bytes)
            batches.append(pa.ipc.read_record_batch(pa.decompress(stored, block.plain_bytes, _CODEC), schema))
        table = pa.Table.from_batches(batches, schema)
        return table.append_column("vantage", pa.repeat(pa.scalar(vantage, pa.int32()), table.num_rows))

    def __del__(self) -> None:
        self.close()  # Dask forgets a result without telling it

    def __sizeof__(self) -> int:
        return self._size  # so that Dask sends work to a shelf, and not the shelf to the work

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return self._block_rows, self._runs, self._file.read()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._block_rows, self._runs, content = state
        self._open(content)


def began_unseen(rows: pa.Table) -> pa.Array:
    return any_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN), flat(rows, "start_time").is_null())


def assembled(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    """Tables off a shelf as one, with every column of `schema`, in one chunk."""
    rows = sum(table.num_rows for table in tables)
    chunks: dict[str, list[pa.Array]] = {name: [] for name in schema.names}
    present = {name for table in tables for name in table.column_names} & chunks.keys()
    for table in tables:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name in present:
            if name in columns:
                chunks[name] += columns[name].chunks
            else:
                chunks[name].append(pa.nulls(table.num_rows, schema.field(name).type))
    arrays = [
        pa.concat_arrays(chunks[field.name]) if chunks[field.name] else pa.nulls(rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _without_null_columns(rows: pa.Table) -> pa.Table:
    always = ("start_time", "handshake")
    return rows.select([n for n in rows.column_names if n in always or rows[n].null_count < rows.num_rows])


def _batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([flat(table, name) for name in table.column_names], schema=table.schema)
