"""A whole trace in a Parquet file."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import pyarrow as pa

from dialtrace.errors import DialtraceError
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.store.locations import FileLocation
from dialtrace.store.lookups import read_lookups, without_lookups
from dialtrace.store.reader import open_table
from dialtrace.store.writer import FlowWriter, write_flows

__all__ = ["FlowWriter", "no_rows_of", "read_flows", "read_info", "write_flows"]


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
            yield Tick(table, nothing, info if rows == file.rows else replace(info, progress=rows / file.rows))
        if not rows:
            yield Tick(nothing, nothing, info)
