"""Park rows in a temporary file, sorted by time, so that any span of them can be taken back cheaply.

No trace is in order of `start_time`, since a row is written when it ends, and no two agree on the
time. So each is read once, on its own clock, and cut into partitions once the clocks are known.
"""

import tempfile
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.errors import DialtraceError
from dialtrace.flows.arrays import CODED, flat, micros, nulls, pick, positions
from dialtrace.flows.masks import any_of, one_of
from dialtrace.flows.schema import SCHEMA, Handshake

_IN_MEMORY_BYTES = 1 << 20  # small inputs never touch the disk
_UNREPEATED = ("community_id",)  # a dictionary would only add to it

# Rows off a spill file: the columns that are not all null, and `observer`, which says whose they are.
Piece = Mapping[str, pa.Array]


@dataclass(frozen=True, slots=True)
class _Block:
    offset: int
    size: int


@dataclass(frozen=True)
class _Run:
    """Rows of one trace that were sorted together."""

    observer: int
    schema: pa.Schema  # as stored: text as narrow codes
    words: Mapping[str, pa.Array]  # what the codes stand for
    blocks: tuple[_Block, ...]
    firsts_us: tuple[int, ...]  # each block's first start
    lasts_us: tuple[int, ...]
    older: _Block | None  # began before the trace, so their start says nothing of when


def spill_schema(fields: Iterable[pa.Field]) -> pa.Schema:
    """Columns as a spill file gives them back."""
    coded = (f.with_type(CODED) if f.type == pa.string() and f.name not in _UNREPEATED else f for f in fields)
    return pa.schema([*coded, ("observer", pa.int32())])


def flow_fields(names: Sequence[str]) -> list[pa.Field]:
    return [field for field in SCHEMA if field.name in names]


def coded(rows: pa.Table) -> pa.Table:
    """Rows as a spill file takes them."""
    schema = spill_schema(rows.schema)
    columns = {}
    for field in schema.remove(len(schema) - 1):
        column = rows[field.name]
        if column.null_count == rows.num_rows:
            columns[field.name] = nulls(rows.num_rows, field.type)
        elif field.type == CODED:
            columns[field.name] = pa.concat_arrays(pc.dictionary_encode(column).chunks)
        else:
            columns[field.name] = flat(rows, field.name)
    return pa.table(columns)


class SpillFile:
    """The rows of some traces."""

    def __init__(self, block_rows: int) -> None:
        self._block_rows = block_rows
        self._runs: list[_Run] = []
        self._open(b"")

    def put(self, observer: int, rows: pa.Table, is_older: pa.Array) -> list[tuple[int, int]]:
        """Takes `coded` rows. Returns the first start and the size of each block."""
        stored, words = _narrowed(rows)
        starts = micros(rows, "start_time")
        older = self._write(_batch(pick(stored, positions(is_older)))) if is_older.true_count else None
        order = pc.array_sort_indices(pc.if_else(is_older, None, starts))[: is_older.false_count]
        batch, starts, step = _batch(pick(stored, order)), starts.take(order), self._block_rows
        places = range(0, len(order), step)
        firsts_us = tuple(starts[::step].to_pylist())
        lasts_us = tuple(starts[min(at + step, len(order)) - 1].as_py() for at in places)
        blocks = tuple(self._write(batch.slice(at, step)) for at in places)
        self._runs.append(_Run(observer, stored.schema, words, blocks, firsts_us, lasts_us, older))
        return [
            (first_us, min(step, len(order) - at)) for first_us, at in zip(firsts_us, places, strict=True)
        ]

    def discard(self, observer: int) -> None:
        self._runs = [run for run in self._runs if run.observer != observer]

    def between(self, first_us: int, last_us: int, offsets_us: Sequence[int]) -> list[Piece]:
        """The rows that began in a span of the common clock. Their own times are not moved."""
        pieces = []
        for run in self._runs:
            first, last = first_us + offsets_us[run.observer], last_us + offsets_us[run.observer]
            if blocks := run.blocks[bisect_left(run.lasts_us, first) : bisect_right(run.firsts_us, last)]:
                rows = self._read(run, blocks)
                starts = rows["start_time"].view(pa.int64())
                if len(
                    rows := rows[pc.less(starts, first).true_count : pc.less_equal(starts, last).true_count]
                ):
                    pieces.append(_piece(run, rows))
        return pieces

    def older(self) -> list[Piece]:
        return [_piece(run, self._read(run, [run.older])) for run in self._runs if run.older]

    def having(self, wanted: Mapping[str, pa.Array], columns: Sequence[str]) -> Iterator[Piece]:
        """Some columns of the rows that have one of the wanted values in one of the named columns."""
        for run in self._runs:
            if run.blocks and (named := wanted.keys() & set(run.schema.names)):
                rows = self._read(run, run.blocks, [name for name in columns if name in run.schema.names])
                yield _piece(
                    run, rows.filter(any_of(*(pc.is_in(rows[name], wanted[name]) for name in named)))
                )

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

    def _write(self, batch: pa.RecordBatch) -> _Block:
        content = batch.serialize()
        block = _Block(self._size, content.size)
        self._append(content)
        return block

    def _read(self, run: _Run, blocks: Sequence[_Block], columns: list[str] | None = None) -> pa.RecordBatch:
        """The blocks must be neighbours."""
        first = blocks[0].offset
        with self._lock:
            self._file.seek(first)
            content = pa.py_buffer(self._file.read(sum(block.size for block in blocks)))
        batches = [
            pa.ipc.read_record_batch(content.slice(b.offset - first, b.size), run.schema) for b in blocks
        ]
        return pa.concat_batches(batches if columns is None else [batch.select(columns) for batch in batches])

    def __del__(self) -> None:
        self.close()  # Dask forgets a result without telling it

    def __sizeof__(self) -> int:
        return self._size  # so that Dask sends work to a spill file, and not the file to the work

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return self._block_rows, self._runs, self._file.read()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._block_rows, self._runs, content = state
        self._open(content)


def began_unseen(rows: pa.Table) -> pa.Array:
    return any_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN), flat(rows, "start_time").is_null())


def assembled(pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
    """Pieces as one table, with every column of `schema` in one chunk."""
    sizes = [len(piece["observer"]) for piece in pieces]
    arrays = []
    for field in schema:
        if any(field.name in piece for piece in pieces):
            parts = [
                p[field.name] if field.name in p else nulls(n, field.type)
                for p, n in zip(pieces, sizes, strict=True)
            ]
            arrays.append(pa.concat_arrays(parts))
        else:
            arrays.append(nulls(sum(sizes), field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def as_piece(rows: pa.Table) -> Piece:
    return {
        n: flat(rows, n) for n in rows.column_names if n == "observer" or rows[n].null_count < rows.num_rows
    }


def _narrowed(rows: pa.Table) -> tuple[pa.Table, dict[str, pa.Array]]:
    columns, words = {}, {}
    for name in rows.column_names:
        column = flat(rows, name)
        if column.null_count == len(column) and name != "start_time":
            continue
        if column.type == CODED:
            words[name] = column.dictionary
            column = column.indices.cast(
                pa.uint8() if len(column.dictionary) <= 256 else pa.int32(), safe=False
            )
        columns[name] = column
    return pa.table(columns), words


def _piece(run: _Run, rows: pa.RecordBatch) -> Piece:
    piece = dict(zip(rows.schema.names, rows.columns, strict=True))
    for name in piece.keys() & run.words.keys():
        piece[name] = pa.DictionaryArray.from_arrays(
            piece[name].cast(pa.int32()), run.words[name], safe=False
        )
    return piece | {"observer": pa.repeat(pa.scalar(run.observer, pa.int32()), rows.num_rows)}


def _batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([flat(table, name) for name in table.column_names], schema=table.schema)
