"""The result of a query as a table, JSON or CSV. Its columns can be of any type."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from dialtrace.text import printable

# A spreadsheet runs a cell that starts with one of these, also after spaces.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_WIDEST_PADDING = 60  # a longer cell is shown whole, but does not widen its column

Batches = Iterable[pa.RecordBatch]


def _plain(value: Any) -> Any:
    """The same value in JSON's types."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):  # DuckDB's sums of integers too
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
    if isinstance(value, pa.MonthDayNano):
        seconds = (value.months * 30 + value.days) * 86_400 + value.nanoseconds / 1e9
        return int(seconds) if seconds.is_integer() else seconds
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.hex() if isinstance(value, bytes) else str(value)


def _values(column: pa.Array) -> list[Any]:
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_string(column.type)
        or column.null_count == len(column)
    ):
        return list(column.to_pylist())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False)
    try:
        return [_plain(value) for value in column.to_pylist()]
    except (OverflowError, ValueError):  # a time that Python cannot hold, such as 'infinity'
        return [_plain_or_null(scalar) for scalar in column]


def _plain_or_null(scalar: pa.Scalar) -> Any:
    try:
        return _plain(scalar.as_py())
    except (OverflowError, ValueError):
        return None


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_values, batch.columns), strict=True)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) else json.dumps(value)


def _distinct(names: Sequence[str]) -> list[str]:
    """JSON would keep only one of two keys that are the same."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)


def as_json_lines(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    names = _distinct(schema.names)
    for batch in batches:
        yield "".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in _rows(batch))


def _cell(value: Any) -> str:
    text = _text(value)
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(_FORMULA_STARTS) else text


def as_csv(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    def lines(rows: Iterable[Sequence[Any]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
        return text.getvalue()

    yield lines([schema.names])
    for batch in batches:
        yield lines(_rows(batch))


def as_columns(schema: pa.Schema, batches: Batches) -> Iterator[str]:
    """Widths come from the first batch, so a long result streams."""
    names = [printable(name) for name in schema.names]
    numeric = [
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        for kind in schema.types
    ]
    widths: list[int] = []

    def line(cells: Sequence[str]) -> str:
        padded = (c.rjust(w) if n else c.ljust(w) for c, w, n in zip(cells, widths, numeric, strict=True))
        return "  ".join(padded).rstrip() + "\n"

    for batch in batches:
        rows = [["-" if value is None else _text(value) for value in row] for row in _rows(batch)]
        if not widths:
            rows.insert(0, names)
            widths = [min(max(map(len, cells)), _WIDEST_PADDING) for cells in zip(*rows, strict=True)]
        yield "".join(map(line, rows))
    if not widths:
        yield "  ".join(names) + "\n"
