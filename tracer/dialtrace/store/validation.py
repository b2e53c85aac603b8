"""Refuse Parquet that no trace could have given, before it costs memory or trips a rule.

Each function raises ValueError with the reason.
"""

from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import Handshake
from dialtrace.text import printable

LAST_TIME_US = 253 * 10**15  # in the year 9987, which leaves room to add to it

# A row takes well under this in memory.
_MOST_ROW_BYTES = 1024
HARMLESS_BYTES = 16 << 20
_HARMLESS_ROWS = 500_000
_MOST_ROWS_IN_A_BYTE = 4  # rows that differ only by a steady step pack to just under a byte each
_SHORT_TEXT_BYTES = 64
_LONGEST_SPAN_US = 1 << 52
_ADDRESSES = ("_ip", "icmp_from", "left_as", "tunnel_from", "tunnel_to")
_ENDS = ("client_ip", "client_port", "server_ip", "server_port", "start_time", "handshake")
_HANDSHAKES = frozenset(Handshake)


def check_size(metadata: Any, file_bytes: int) -> None:
    if metadata.num_rows > max(_HARMLESS_ROWS, file_bytes * _MOST_ROWS_IN_A_BYTE):
        raise ValueError(f"it claims {metadata.num_rows:,} rows in {file_bytes:,} bytes")
    room_bytes = HARMLESS_BYTES
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        room_bytes = _room_for(group.num_rows, room_bytes) - group.total_byte_size
        if room_bytes < 0:
            raise ValueError(f"its {metadata.num_rows:,} rows unpack to far more than any trace's do")


def _room_for(rows: int, left_bytes: int) -> int:
    """The harmless allowance is a whole file's, and no rows can save up room for later ones."""
    return min(left_bytes, HARMLESS_BYTES) + rows * _MOST_ROW_BYTES


def has_words(metadata: Any, column: int) -> bool:
    """Whether a column is text with a dictionary."""
    if metadata.schema.column(column).physical_type != "BYTE_ARRAY":
        return False
    chunks = [metadata.row_group(group).column(column) for group in range(metadata.num_row_groups)]
    if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks):
        raise ValueError(f"{chunks[0].path_in_schema} is stored as DELTA_BYTE_ARRAY, which hides its size")
    return any(chunk.has_dictionary_page for chunk in chunks)


def check_text(batch: pa.RecordBatch, room_bytes: int) -> int:
    """Text must still be dictionary-encoded wherever the file has it so. Returns the room that is left."""
    batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8
    room_bytes = _room_for(batch.num_rows, room_bytes)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.null_count == len(column):
            continue
        room_bytes -= _long_text_bytes(column)
        if room_bytes < 0:
            raise ValueError(f"the text in {name} is far too long")
        if not isinstance(column, pa.DictionaryArray):
            if name.endswith(_ADDRESSES) or name == "handshake":
                raise ValueError(f"{name} is not text")
        elif name.endswith(_ADDRESSES):
            for address in column.dictionary.to_pylist():
                _check_address(address, name)
        elif name == "handshake" and (strange := set(column.dictionary.to_pylist()) - _HANDSHAKES):
            raise ValueError(f"handshake holds '{printable(str(strange.pop())[:50])}', which is no outcome")
    return room_bytes


def check_times(rows: pa.Table) -> None:
    """Once each column has its proper type."""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count == len(column):
            continue
        if pa.types.is_timestamp(column.type):
            _check_range(column.cast(pa.int64()), name, 0, LAST_TIME_US)
        elif name.endswith("_us"):
            _check_range(column, name, -_LONGEST_SPAN_US, _LONGEST_SPAN_US)


def check_ends(rows: pa.Table) -> None:
    """Only a row from text may lack an end, its start or its outcome."""
    for name in set(_ENDS).intersection(rows.column_names):
        if rows[name].null_count and pc.any(pc.and_(rows[name].is_null(), rows["origin"].is_null())).as_py():
            raise ValueError(f"a row has no {name}")


def _long_text_bytes(column: pa.Array) -> int:
    """What decoding would take, where that could be much."""
    if isinstance(column, pa.ListArray):
        return _long_text_bytes(column.values)
    if isinstance(column, pa.StructArray):
        return sum(map(_long_text_bytes, column.flatten()))
    if not isinstance(column, pa.DictionaryArray):
        return 0
    if column.dictionary.get_total_buffer_size() * len(column) <= HARMLESS_BYTES // 2:
        return 0
    lengths = pc.binary_length(column.dictionary)
    if (pc.max(lengths).as_py() or 0) <= _SHORT_TEXT_BYTES:
        return 0
    return pc.sum(lengths.take(column.indices)).as_py() or 0


@lru_cache(maxsize=1 << 14)
def _check_address(address: str, name: str) -> None:
    import socket  # only reading needs it, and a replay that only writes starts sooner without

    try:
        socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError, TypeError):
        raise ValueError(f"{name} holds '{printable(str(address)[:50])}', which is no address") from None


def _check_range(values: pa.Array, name: str, least: int, most: int) -> None:
    for value in pc.min_max(values).as_py().values():
        if not least <= value <= most:
            raise ValueError(f"{name} holds the impossible time {value}")
