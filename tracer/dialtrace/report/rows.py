"""Flow rows as JSON, one to a line, built a column at a time."""

import json
from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

ROWS_AT_ONCE = 4096
_NEEDS_ESCAPING = r'[^ -~]|["\\]'


def _time_text(value: datetime) -> str:
    return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _quoted(text: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', text, '"', "")


def _encoded(values: pa.Array) -> pa.Array:
    """Each value's JSON, or null."""
    if pa.types.is_timestamp(values.type):
        text = values.cast(pa.timestamp("us")).cast(pa.string())
        return pc.binary_join_element_wise('"', pc.replace_substring(text, " ", "T"), 'Z"', "")
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values.cast(pa.string())
    if (
        pa.types.is_string(values.type)
        and not pc.any(pc.match_substring_regex(values, _NEEDS_ESCAPING)).as_py()
    ):
        return _quoted(values)
    return pa.array([json.dumps(value, default=_time_text) for value in values.to_pylist()], pa.string())


def json_lines(table: pa.Table) -> Iterator[str]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        if not batch.num_rows:
            continue
        pieces: list[str | pa.Array] = []
        text = "{"
        for name, values in zip(batch.column_names, batch.columns, strict=True):
            text += f'"{name}": '
            if values.null_count == batch.num_rows:
                text += "null, "
            else:
                pieces += [text, _encoded(values).fill_null("null")]
                text = ", "
        lines = pc.binary_join_element_wise(*pieces, text.removesuffix(", ") + "}\n", "")
        yield "".join(lines.to_pylist())
