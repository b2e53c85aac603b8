"""Write and read the flow table as Parquet. docs/files.md describes the format.

pyarrow.parquet is imported late: it loads every cloud filesystem, and a writer can hide that time
on its own thread.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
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
_DICTIONARY = [field.name for field in SCHEMA if field.type == pa.string() and field.name != "community_id"]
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
        self._in_flight.append(self._thread.submit(self._encoder.finish, Footer(info)))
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

    def start(self) -> None:
        self._writer = _parquet_writer(self._sink)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table, row_group_size=READ_BATCH_ROWS)

    def finish(self, footer: Footer) -> None:
        self._writer.add_key_value_metadata(encode(footer))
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


def write_flows(path: Path, table: pa.Table, info: TraceInfo) -> None:
    with FlowWriter(path) as writer:
        writer.write(table)
        writer.finish(info)


def as_parquet(table: pa.Table, footer: Footer) -> pa.Buffer:
    """A whole file in memory, for a caller that must know its size before it reaches the disk."""
    sink = pa.BufferOutputStream()
    with _parquet_writer(sink) as writer:
        if table.num_rows:
            writer.write_table(conform(table), row_group_size=READ_BATCH_ROWS)
        writer.add_key_value_metadata(encode(footer))
    return sink.getvalue()


class FlowFile:
    """One open file. Columns that it lacks read as null, and those we do not know are left out."""

    def __init__(self, source: pa.NativeFile, location: str) -> None:
        import pyarrow.parquet as pq

        self._location = location
        with self._reading():
            self._file = pq.ParquetFile(source, page_checksum_verification=True)
            metadata = self._file.metadata
            self.rows: int = metadata.num_rows
            self.footer = decode(metadata.metadata, location)
            self._present = set(self._file.schema_arrow.names)
            if lacking := [name for name in _NEVER_NULL if name not in self._present]:
                raise ValueError(f"it has no column {lacking[0]}")
            if self.footer.segment and not 0 <= self.footer.segment.open_rows <= self.rows:
                raise ValueError("it has fewer rows than its metadata says")

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        schema = no_rows_of(columns).schema
        stored = [name for name in schema.names if name in self._present] or ["server_port"]
        threads = self.rows >= ROW_GROUP_ROWS  # handing out columns costs more than decoding a few rows
        rows = 0
        with self._reading():
            for batch in self._file.iter_batches(READ_BATCH_ROWS, columns=stored, use_threads=threads):
                rows += batch.num_rows
                yield _as_schema(batch, schema)
            if rows != self.rows:
                raise ValueError(f"it holds {rows} rows of {self.rows}")

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        tables = list(self.tables(columns))
        return pa.concat_tables(tables) if tables else no_rows_of(columns)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DialtraceError(
                f"{self._location} is damaged or cut off ({reason}). Copy it again from where it was written."
            ) from error


def _as_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    if not batch.schema.equals(schema):
        present = set(batch.schema.names)
        arrays = [
            _as_type(batch[field.name], field.type)
            if field.name in present
            else pa.nulls(batch.num_rows, field.type)
            for field in schema
        ]
    else:
        arrays = batch.columns
    table = pa.Table.from_arrays(arrays, schema=schema)
    table.validate(full=True)  # Parquet's reader does not check that text is UTF-8
    for name in _NEVER_NULL:
        if schema.get_field_index(name) >= 0 and table[name].null_count:
            raise ValueError(f"a row has no {name}")
    return table


def _as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else array.cast(kind)


def no_rows_of(columns: Sequence[str] | None) -> pa.Table:
    return no_rows() if columns is None else no_rows().select(list(columns))


@contextmanager
def open_flows(location: Location) -> Iterator[FlowFile]:
    with open_file(location) as source:
        try:
            whole = source.read_buffer() if source.size() <= _WHOLE_FILE_BYTES else None
        except OSError as error:
            raise DialtraceError(f"cannot read {location}: {error}.") from error
        yield FlowFile(source if whole is None else pa.BufferReader(whole), str(location))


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
