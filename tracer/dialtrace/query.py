"""SQL over flow rows, on an embedded DuckDB that cannot reach the network."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from dialtrace.errors import DialtraceError, missing_extra
from dialtrace.files import temporary_folder
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.schema import SCHEMA
from dialtrace.flows.tick import Tick

if TYPE_CHECKING:
    import duckdb

TABLES = {"flows": SCHEMA, "lookups": LOOKUP_SCHEMA}
_BATCH_ROWS = 8192
_MEMORY = "1GB"  # past this, sorts and joins go to the temporary folder
_INSTALL_ADVICE = re.compile(r"Please try installing and loading.*", re.DOTALL)


class Database:
    """The tables `flows` and `lookups`. They start empty, so that bad SQL fails before any input is read."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self._generation = 0
        self.load(())

    def load(self, ticks: Iterable[Tick]) -> None:
        """The rows wait in temporary Parquet files: a query may scan them twice, and a pipe is read once."""
        import pyarrow.parquet as pq

        from dialtrace.store.buffer import RowBuffer

        self._generation += 1
        paths = [self._folder / f"{name}-{self._generation}.parquet" for name in TABLES]
        try:
            with ExitStack() as files:
                sinks = [
                    (RowBuffer(), files.enter_context(pq.ParquetWriter(path, schema, compression="lz4")))
                    for path, schema in zip(paths, TABLES.values(), strict=True)
                ]
                for tick in ticks:
                    for (rows, writer), table in zip(sinks, (tick.final, tick.lookups), strict=True):
                        rows.add(table)
                        if rows.rows >= 8 * _BATCH_ROWS:
                            writer.write_table(rows.take())
                for rows, writer in sinks:
                    if rows.rows:
                        writer.write_table(rows.take())
        except OSError as error:
            raise DialtraceError(
                f"cannot write a temporary file for the query: {error.strerror or error}. "
                "Set TMPDIR to a folder with room, or narrow the input with --since and --until."
            ) from error
        for name, path in zip(TABLES, paths, strict=True):
            self._connection.read_parquet(str(path), hive_partitioning=False).create_view(name, replace=True)

    def check(self, sql: str) -> None:
        with _reported():
            self._relation(sql)

    def run(self, sql: str) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        with _reported():
            reader = self._relation(sql).to_arrow_reader(_BATCH_ROWS)

        def batches() -> Iterator[pa.RecordBatch]:
            with _reported():
                yield from reader

        return reader.schema, batches()

    def _relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        import duckdb

        statements = self._connection.extract_statements(sql)
        kinds = duckdb.StatementType
        reading = (kinds.SELECT, kinds.EXPLAIN, kinds.MULTI)  # a PIVOT is the last
        only_reads = len(statements) == 1 and statements[0].type in reading
        relation = self._connection.sql(sql) if only_reads else None
        if relation is None:
            raise DialtraceError('give one SELECT, as in: dialtrace query "SELECT count(*) FROM flows" INPUT')
        return relation


@contextmanager
def _reported() -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        import textwrap

        columns = "\n\n".join(
            textwrap.fill(f"The table {name} has these columns: {', '.join(schema.names)}", 100)
            for name, schema in TABLES.items()
        )
        message = _INSTALL_ADVICE.sub("Extensions cannot be loaded here.", str(error).strip())
        raise DialtraceError(f"{message}\n\n{columns}") from error


@contextmanager
def open_database() -> Iterator[Database]:
    try:
        import duckdb
    except ImportError as error:
        raise missing_extra("dialtrace query", "query") from error
    with temporary_folder("query") as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": _MEMORY,
            "temp_directory": str(folder),
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET allowed_directories = [?]", [str(folder)])
            connection.execute("SET enable_external_access = false")
            connection.execute("SET lock_configuration = true")
            yield Database(connection, folder)
