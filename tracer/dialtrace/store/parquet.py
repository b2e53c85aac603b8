"""Write and read the flow table as Parquet. docs/files.md describes the format.

pyarrow.parquet is imported late: it loads every cloud filesystem, and a writer can hide that time
on its own thread.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write
from dialtrace.flows.schema import SCHEMA, conform, no_rows
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.footer import Footer, decode, encode
from dialtrace.store.locations import Location, open_file

# Large enough to compress well. Small enough that the last group, whose encoding nothing overlaps, is quick.
ROW_GROUP_ROWS = 16_384
READ_BATCH_ROWS = 65_536
_GROUPS_IN_FLIGHT = 2
_OUTPUT_BUFFER_BYTES = 1 << 20  # each write to a Python file waits for the interpreter lock
_WHOLE_FILE_BYTES = 4 << 20  # a file this small is fetched in one request

_NEVER_NULL = ("client_ip", "client_port", "server_ip", "server_port")
# Measured: a dictionary more than halves the time for text that repeats, and doubles it for times and ids.
_DICTIONARY = [field.name for field in SCHEMA if field.type == pa.string() and field.name != "community_id"]
_DICTIONARY += ["server_port", "packets"]
_CODED = frozenset(name for name in _DICTIONARY if SCHEMA.field(name).type == pa.string())
_STATISTICS = ["start_time", "end_time", "server_port"]


class FlowWriter:
    """Streams rows to a file that takes its name only at `finish`. Until then an older one is untouched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = RowBuffer()
        self._output = ExitStack()
        self._encoder = _Encoder(self._output.enter_context(atomic_output(path)))
        self._thread = ThreadPoolExecutor(1, "parquet")
        self._in_flight: deque[Future[None]] = deque([self._thread.submit(self._encoder.start)])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._encoder.abandon()
        # After `finish` the stack is empty. Before it, an exception makes the output remove itself.
        with suppress(_UnfinishedError), self._output:
            raise _UnfinishedError

    def write(self, table: pa.Table) -> None:
        if table.num_rows:
            self._rows.add(conform(table))
            if self._rows.rows >= ROW_GROUP_ROWS:
                self._send_rows()

    def finish(self, info: TraceInfo) -> None:
        if self._rows.rows:
            self._send_rows()
        self._in_flight.append(self._thread.submit(self._encoder.finish, info))
        self._wait_until(0)
        self._output.close()

    def _send_rows(self) -> None:
        self._in_flight.append(self._thread.submit(self._encoder.write, self._rows.take()))
        self._wait_until(_GROUPS_IN_FLIGHT)

    def _wait_until(self, in_flight: int) -> None:
        try:
            while len(self._in_flight) > in_flight:
                self._in_flight.popleft().result()
        except OSError as error:
            raise cannot_write(self._path, error) from error


class _UnfinishedError(Exception):
    pass


class _Encoder:
    def __init__(self, output: BinaryIO) -> None:
        self._sink = pa.BufferedOutputStream(pa.PythonFile(output, "w"), _OUTPUT_BUFFER_BYTES)
        self._writer: Any = None
        self._empty_columns = frozenset(SCHEMA.names)

    def start(self) -> None:
        self._writer = _parquet_writer(self._sink)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table, row_group_size=READ_BATCH_ROWS)
        self._empty_columns &= _empty_columns(table)

    def finish(self, info: TraceInfo) -> None:
        self._writer.add_key_value_metadata(encode(Footer(info, empty_columns=self._empty_columns)))
        self._writer.close()
        self._sink.detach()

    def abandon(self) -> None:
        """Close now, or pyarrow would write a footer to a closed file when it is collected."""
        with suppress(OSError, ValueError):
            if self._writer is not None:
                self._writer.close()
        with suppress(OSError, ValueError):
            self._sink.detach()


def _parquet_writer(sink: pa.NativeFile) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        compression_level=1,
        use_dictionary=_DICTIONARY,
        write_statistics=_STATISTICS,
        write_page_checksum=True,  # or a flipped bit would read as another value
        write_batch_size=8192,
        store_schema=False,  # Parquet's own types say it all, and a small file is mostly footer
    )


def _empty_columns(table: pa.Table) -> frozenset[str]:
    columns = zip(table.column_names, table.columns, strict=True)
    return frozenset(name for name, column in columns if column.null_count == table.num_rows)


def write_flows(path: Path, table: pa.Table, info: TraceInfo) -> None:
    with FlowWriter(path) as writer:
        writer.write(table)
        writer.finish(info)


def as_parquet(table: pa.Table, footer: Footer) -> pa.Buffer:
    """A whole file in memory, for a caller that must know its size before it reaches the disk."""
    sink, table = pa.BufferOutputStream(), conform(table)
    with _parquet_writer(sink) as writer:
        if table.num_rows:
            writer.write_table(table, row_group_size=READ_BATCH_ROWS)
        writer.add_key_value_metadata(encode(replace(footer, empty_columns=_empty_columns(table))))
    return sink.getvalue()


class FlowFile:
    """One open file. Columns that it lacks read as null, and those we do not know are left out."""

    def __init__(self, source: pa.NativeFile, location: str, coded: bool = False) -> None:
        import pyarrow.parquet as pq

        self._location, self._coded = location, coded
        with self._reading():
            metadata = words = None
            if coded:
                (reader := pq.ParquetReader()).open(source)
                metadata = reader.metadata
                words = [at for at, path in enumerate(reader.column_paths) if path[0] in _CODED]
            self._file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=words,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            metadata = self._file.metadata
            self.rows: int = metadata.num_rows
            self.footer = decode(metadata.metadata, location)
            if self.footer.segment and not 0 <= self.footer.segment.open_rows <= self.rows:
                raise ValueError("it has fewer rows than its metadata says")

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        layout = _layout(tuple(SCHEMA.names if columns is None else columns), self._coded)
        stored = [name for name in layout.types if name not in self.footer.empty_columns] or ["server_port"]
        threads = self.rows >= ROW_GROUP_ROWS  # handing out columns costs more than decoding a few rows
        rows = 0
        with self._reading():
            for batch in self._file.iter_batches(READ_BATCH_ROWS, columns=stored, use_threads=threads):
                rows += batch.num_rows
                yield _laid_out(batch, layout)
            if rows != self.rows:
                raise ValueError(f"it holds {rows} rows of {self.rows}")

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        tables = list(self.tables(columns))
        layout = _layout(tuple(SCHEMA.names if columns is None else columns), self._coded)
        return pa.concat_tables(tables) if tables else pa.Table.from_batches([], layout.schema)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DialtraceError(
                f"{self._location} is damaged or cut off ({reason}). Copy it again from where it was written."
            ) from error


@dataclass(frozen=True)
class _Layout:
    schema: pa.Schema
    types: dict[str, tuple[pa.DataType, str]]  # with the type's name, which is far quicker to hash


@lru_cache(maxsize=16)
def _layout(columns: tuple[str, ...], coded: bool) -> _Layout:
    schema = no_rows_of(columns).schema
    if coded:
        words = pa.dictionary(pa.int32(), pa.string())
        schema = pa.schema(field.with_type(words) if field.name in _CODED else field for field in schema)
    return _Layout(schema, {field.name: (field.type, str(field.type)) for field in schema})


def _laid_out(batch: pa.RecordBatch, layout: _Layout) -> pa.Table:
    batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8
    decoded = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in _NEVER_NULL:
        if name in layout.types and (name not in decoded or decoded[name].null_count):
            raise ValueError(f"a row has no {name}")
    nulls: dict[str, pa.Array] = {}
    for name, (kind, kind_name) in layout.types.items():
        if name not in decoded:
            if kind_name not in nulls:
                nulls[kind_name] = pa.nulls(batch.num_rows, kind)
            decoded[name] = nulls[kind_name]
    # This casts any column that another tool gave another type.
    return pa.Table.from_arrays([decoded[name] for name in layout.types], schema=layout.schema)


def no_rows_of(columns: Sequence[str] | None) -> pa.Table:
    return no_rows() if columns is None else no_rows().select(list(columns))


@contextmanager
def open_flows(location: Location, coded: bool = False) -> Iterator[FlowFile]:
    """With `coded`, text that repeats stays dictionary-encoded, as the file has it."""
    with open_file(location) as source:
        try:
            whole = source.read_buffer() if source.size() <= _WHOLE_FILE_BYTES else None
        except OSError as error:
            raise DialtraceError(f"cannot read {location}: {error}.") from error
        yield FlowFile(source if whole is None else pa.BufferReader(whole), str(location), coded)


def read_info(location: Location) -> TraceInfo:
    with open_flows(location) as file:
        return file.footer.info


def read_flows(location: Location, columns: Sequence[str] | None = None) -> Generator[Tick, None, None]:
    """A file's rows in order, with exactly `columns` if given. The last tick has its `TraceInfo` as saved."""
    nothing = no_rows_of(columns)
    with open_flows(location) as file:
        info, rows = file.footer.info, 0
        for table in file.tables(columns):
            rows += table.num_rows
            yield Tick(
                table, nothing, info if rows == file.rows else replace(info, progress=rows / file.rows)
            )
        if not rows:
            yield Tick(nothing, nothing, info)
