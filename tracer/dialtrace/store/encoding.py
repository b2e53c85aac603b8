"""How each table is laid out in Parquet. docs/files.md describes the format.

pyarrow.parquet is imported late: it loads every cloud filesystem, and a writer can hide that time
on its own thread.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from dialtrace.flows.columns import TIME
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.schema import SCHEMA
from dialtrace.store.footer import Footer, encode

BATCH_ROWS = 65_536

_UNREPEATED = ("community_id",)


@dataclass(frozen=True, eq=False)
class StoredTable:
    name: str
    schema: pa.Schema

    @cached_property
    def coded(self) -> frozenset[str]:
        """Text that repeats. A dictionary more than halves its time, and doubles that of times and ids."""
        return frozenset(f.name for f in self.schema if f.type == pa.string() and f.name not in _UNREPEATED)

    def writer(self, sink: pa.NativeFile, *, tight: bool = False) -> Any:
        """`tight` takes longer, for a slightly smaller file."""
        import pyarrow.parquet as pq

        dictionary = {*self.coded, "server_port", "packets"}
        if tight:
            dictionary |= {"pid", "server_pid", "netns", "backend_port", "mss"}
        numbers = {f.name for f in self.schema if f.type == TIME or pa.types.is_integer(f.type)} - dictionary
        return pq.ParquetWriter(
            sink,
            self.schema,
            compression="zstd",
            compression_level=3 if tight else 1,
            use_dictionary=sorted(dictionary.intersection(self.schema.names)),
            column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
            write_statistics=[
                name for name in ("start_time", "end_time", "server_port") if name in self.schema.names
            ],
            write_page_checksum=True,  # or a flipped bit would read as another value
            write_batch_size=8192,
            store_schema=False,  # Parquet's own types say it all, and a small file is mostly footer
        )

    def as_parquet(self, rows: pa.Table, footer: Footer, *, tight: bool = False) -> pa.Buffer:
        """A whole file in memory, for a caller that must know its size before it reaches the disk."""
        sink = pa.BufferOutputStream()
        with self.writer(sink, tight=tight) as writer:
            if rows.num_rows:
                writer.write_table(rows, row_group_size=BATCH_ROWS)
            writer.add_key_value_metadata(
                encode(replace(footer, table=self.name, empty_columns=empty_columns(rows)))
            )
        return sink.getvalue()


FLOWS = StoredTable("flows", SCHEMA)
LOOKUPS = StoredTable("lookups", LOOKUP_SCHEMA)


def empty_columns(rows: pa.Table) -> frozenset[str]:
    columns = zip(rows.column_names, rows.columns, strict=True)
    return frozenset(name for name, column in columns if column.null_count == rows.num_rows)
