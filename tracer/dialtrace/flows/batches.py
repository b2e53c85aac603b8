"""Wrap the buffers of a native tracker as a table, without copying them."""

import pyarrow as pa

from dialtrace.flows.lookups import no_lookups
from dialtrace.flows.schema import no_rows

NativeRows = tuple[int, dict[str, tuple[int, bytes, bytes, bytes | None]]]


def to_table(rows: NativeRows) -> pa.Table:
    return _like(no_rows(), rows)


def to_lookups(rows: NativeRows) -> pa.Table:
    return _like(no_lookups(), rows)


def _like(empty: pa.Table, rows: NativeRows) -> pa.Table:
    count, columns = rows
    if not count:
        return empty
    nulls: dict[pa.DataType, pa.Array] = {}
    arrays = []
    for name, kind in zip(empty.schema.names, empty.schema.types, strict=True):
        if name in columns:
            null_count, validity, values, text = columns[name]
            buffers = [pa.py_buffer(validity) if null_count else None, pa.py_buffer(values)]
            if text is not None:
                buffers.append(pa.py_buffer(text))
            arrays.append(pa.Array.from_buffers(kind, count, buffers, null_count))
        else:
            if kind not in nulls:
                nulls[kind] = pa.nulls(count, kind)
            arrays.append(nulls[kind])
    return pa.Table.from_arrays(arrays, schema=empty.schema)
