"""Write and read a whole trace: its connects in one Parquet file, and its lookups in another beside it."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.files import atomic_output, cannot_write
from dialtrace.flows.schema import conform, no_rows
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.store.buffer import RowBuffer
from dialtrace.store.encoding import BATCH_ROWS, FLOWS, LOOKUPS, StoredTable, empty_columns
from dialtrace.store.footer import Footer, encode
from dialtrace.store.locations import FileLocation
from dialtrace.store.lookups import lookups_beside, read_lookups, remove_lookups, without_lookups
from dialtrace.store.reader import open_table

# Large enough to compress well. Small enough that the last group, whose encoding nothing overlaps, is quick.
ROW_GROUP_ROWS = 16_384
_GROUPS_IN_FLIGHT = 2
_OUTPUT_BUFFER_BYTES = 1 << 20  # each write to a Python file waits for the interpreter lock


def no_rows_of(columns: Sequence[str] | None) -> pa.Table:
    return no_rows() if columns is None else no_rows().select(list(columns))


def read_info(location: FileLocation) -> TraceInfo:
    with open_table(location) as file:
        return file.footer.info


def read_flows(
    location: FileLocation, columns: Sequence[str] | None = None, *, saved_as: str | None = None
) -> Generator[Tick, None, None]:
    """A file's lookups, then its rows, with exactly `columns` if given. The last tick has its `TraceInfo`.

    `saved_as` is the file that `location` is an unpacked copy of.
    """
    nothing = no_rows_of(columns)
    with open_table(location) as file:
        info, rows = file.footer.info, 0
        try:
            for lookups in read_lookups(saved_as or location, file.footer):
                yield Tick(nothing, nothing, replace(info, progress=0.0), lookups)
        except DialtraceError as error:
            info = without_lookups(saved_as or location, file.footer, error)
        for table in file.tables(columns):
            rows += table.num_rows
            yield Tick(
                table, nothing, info if rows == file.rows else replace(info, progress=rows / file.rows)
            )
        if not rows:
            yield Tick(nothing, nothing, info)


class FlowWriter:
    """The files take their names only at `finish`. Until then older ones are untouched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = ExitStack()
        self._flows = self._files.enter_context(_TableWriter(path, FLOWS))
        self._lookups: _TableWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._files.close()

    def add(self, tick: Tick) -> None:
        self.write(tick.final, tick.lookups)

    def write(self, rows: pa.Table, lookups: pa.Table | None = None) -> None:
        if rows.num_rows:
            self._flows.write(conform(rows))
        if lookups is not None and lookups.num_rows:
            if self._lookups is None:
                beside = Path(lookups_beside(self._path))
                self._lookups = self._files.enter_context(_TableWriter(beside, LOOKUPS))
            self._lookups.write(lookups)

    def finish(self, info: TraceInfo) -> None:
        footer = Footer(info, lookups=self._lookups.rows if self._lookups else 0)
        self._flows.finish(footer)
        if self._lookups:
            self._lookups.finish(footer)
            self._lookups.publish()
        self._flows.publish()
        if not self._lookups:
            remove_lookups(lookups_beside(self._path))


def write_flows(path: Path, table: pa.Table, info: TraceInfo, lookups: pa.Table | None = None) -> None:
    with FlowWriter(path) as writer:
        writer.write(table, lookups)
        writer.finish(info)


class _UnfinishedError(Exception):
    pass


class _TableWriter:
    """Encodes on a thread of its own."""

    def __init__(self, path: Path, table: StoredTable) -> None:
        self.rows = 0
        self._path, self._table = path, table
        self._waiting = RowBuffer()
        self._output = ExitStack()
        file = self._output.enter_context(atomic_output(path))
        self._sink = pa.BufferedOutputStream(pa.PythonFile(file, "w"), _OUTPUT_BUFFER_BYTES)
        self._parquet: Any = None
        self._empty_columns = frozenset(table.schema.names)
        self._thread = ThreadPoolExecutor(1, "parquet")
        self._in_flight: deque[Future[None]] = deque([self._thread.submit(self._start)])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._thread.shutdown(cancel_futures=True)
        # Close now, or pyarrow would write a footer to a closed file when it is collected.
        with suppress(OSError, ValueError):
            if self._parquet is not None:
                self._parquet.close()
        with suppress(OSError, ValueError):
            self._sink.detach()
        # After `publish` the stack is empty. Before it, an exception makes the output remove itself.
        with suppress(_UnfinishedError), self._output:
            raise _UnfinishedError

    def write(self, rows: pa.Table) -> None:
        self.rows += rows.num_rows
        self._waiting.add(rows)
        if self._waiting.rows >= ROW_GROUP_ROWS:
            self._send_rows()

    def finish(self, footer: Footer) -> None:
        if self._waiting.rows:
            self._send_rows()
        self._in_flight.append(self._thread.submit(self._end, footer))
        self._wait_until(0)

    def publish(self) -> None:
        self._output.close()

    def _send_rows(self) -> None:
        self._in_flight.append(self._thread.submit(self._encode, self._waiting.take()))
        self._wait_until(_GROUPS_IN_FLIGHT)

    def _wait_until(self, in_flight: int) -> None:
        try:
            while len(self._in_flight) > in_flight:
                self._in_flight.popleft().result()
        except OSError as error:
            raise cannot_write(self._path, error) from error

    def _start(self) -> None:
        self._parquet = self._table.writer(self._sink)

    def _encode(self, rows: pa.Table) -> None:
        self._parquet.write_table(rows, row_group_size=BATCH_ROWS)
        self._empty_columns &= empty_columns(rows)

    def _end(self, footer: Footer) -> None:
        footer = replace(footer, table=self._table.name, empty_columns=self._empty_columns)
        self._parquet.add_key_value_metadata(encode(footer))
        self._parquet.close()
        self._sink.detach()
