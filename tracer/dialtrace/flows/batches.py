"""Wrap the buffers of a native tracker as a flow table, without copying them."""

import pyarrow as pa

from dialtrace.flows.schema import SCHEMA, no_rows

NativeRows = tuple[int, dict[str, tuple[int, bytes, bytes, bytes | None]]]

_FIELDS = [(field.name, field.type) for field in SCHEMA]


def to_table(rows: NativeRows) -> pa.Table:
    count, columns = rows
    if not count:
        return no_rows()
    nulls: dict[pa.DataType, pa.Array] = {}
    arrays = []
    for name, kind in _FIELDS:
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
    return pa.Table.from_arrays(arrays, schema=SCHEMA)
