"""Tell which rows agree on many columns. Arrow's own grouping is several times slower at it."""

import pyarrow as pa
import pyarrow.compute as pc


def combinations(*columns: pa.Array) -> pa.Array:
    """One integer for each distinct combination of values. Null is a value like any other."""
    codes, size = pa.repeat(0, len(columns[0])), 1
    for column in columns:
        if column.null_count == len(column):
            continue
        numbers, distinct = _numbered(column)
        if distinct == 1:
            continue
        if size * distinct >= 1 << 62:
            packed, size = _numbered(codes)
            codes = packed.cast(pa.int64())
        codes, size = pc.add(pc.multiply(codes, distinct), numbers), size * distinct
    return codes


def _numbered(column: pa.Array) -> tuple[pa.Array, int]:
    """A number for each value, and a bound on them."""
    if column.type == pa.bool_() and not column.null_count:
        return column.cast(pa.int8()), 2 if 0 < column.true_count < len(column) else 1
    if not isinstance(column, pa.DictionaryArray):
        column = pc.dictionary_encode(column, null_encoding="encode")
    numbers, count = column.indices, len(column.dictionary)
    return (numbers.fill_null(count), count + 1) if numbers.null_count else (numbers, count)
