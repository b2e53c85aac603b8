"""Arrow idioms for whole columns.

The join carries text dictionary-encoded until a row is finished, which halves the cost of everything done
to it. These functions take it in either form.
"""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import TIME
from dialtrace.flows.masks import any_of

CODED = pa.dictionary(pa.int32(), pa.string())
FOREVER_US = 1 << 62  # later than any time, with room to add to it
_DIGIT_BITS = 12  # Arrow sorts by counting where the values span no more than this


def flat(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def micros(table: pa.Table, name: str) -> pa.Array:
    return flat(table, name).view(pa.int64())


def nulls(count: int, kind: pa.DataType) -> pa.Array:
    """Most columns are all null in any one trace, so they share one array."""
    return _null_array(max(count, 1024).bit_length(), kind).slice(0, count)


@lru_cache(maxsize=48)
def _null_array(bits: int, kind: pa.DataType) -> pa.Array:
    return pa.nulls(1 << bits, kind)


def none_of(*masks: pa.Array) -> pa.Array:
    return pc.invert(any_of(*masks))


def plain(values: pa.Array) -> pa.Array:
    if not isinstance(values, pa.DictionaryArray):
        return values
    return nulls(len(values), pa.string()) if values.null_count == len(values) else values.dictionary_decode()


def decoded(table: pa.Table) -> pa.Table:
    return pa.table({name: plain(flat(table, name)) for name in table.column_names})


def _codes(first: pa.Array, second: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Two coded columns as codes into one dictionary, and that dictionary."""
    if first.dictionary.equals(second.dictionary):
        return first.indices, second.indices, first.dictionary
    words = pc.unique(
        pa.concat_arrays([first.dictionary, second.dictionary])
    )  # the first's keep their places
    return first.indices, pc.index_in(second.dictionary, words).take(second.indices), words


def equal(first: pa.Array, second: pa.Array) -> pa.Array:
    """Null where either is."""
    if isinstance(first, pa.DictionaryArray):
        first, second, _ = _codes(first, second)
    return pc.equal(first, second)


def either(mask: pa.Array, first: pa.Array, second: pa.Array) -> pa.Array:
    """The first where the mask holds, else the second."""
    if not isinstance(first, pa.DictionaryArray):
        return pc.if_else(mask, first, second)
    first, second, words = _codes(first, second)
    return pa.DictionaryArray.from_arrays(pc.if_else(mask, first, second), words, safe=False)


def taken(values: pa.Array, rows: pa.Array) -> pa.Array:
    """`take`, but quick over the many columns that a source leaves null."""
    return nulls(len(rows), values.type) if values.null_count == len(values) else values.take(rows)


def positions(mask: pa.Array) -> pa.Array:
    return pc.indices_nonzero(mask).cast(pa.int64())


def ascending(keys: pa.Array) -> pa.Array:
    """The stable order of integers, none null. On scattered ones it takes half the time of Arrow's sort."""
    bounds = pc.min_max(keys).as_py()
    if len(keys) <= 1 << _DIGIT_BITS or bounds["min"] < 0:
        return pc.array_sort_indices(keys)
    order = pa.arange(0, len(keys))
    for shift in range(0, bounds["max"].bit_length(), _DIGIT_BITS):
        digits = pc.bit_wise_and(pc.shift_right(keys, shift), (1 << _DIGIT_BITS) - 1).cast(
            pa.int16(), safe=False
        )
        order = order.take(pc.array_sort_indices(digits.take(order)))
    return order


def looked_up(wanted: pa.Array, keys: pa.Array, values: pa.Array) -> pa.Array:
    """For each wanted key, the value beside its first place in `keys`, or null."""
    return values.take(pc.index_in(wanted, keys))


def pick(table: pa.Table, rows: pa.Array) -> pa.Table:
    columns = [taken(flat(table, name), rows) for name in table.column_names]
    return pa.Table.from_arrays(columns, schema=table.schema)


def set_back(table: pa.Table, offset_us: pa.Array) -> pa.Table:
    """Subtract an offset from every time of each row."""
    span = offset_us.cast(pa.duration("us"))
    columns = [
        pc.subtract(column, span) if column.type == TIME and column.null_count < len(column) else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def target(table: pa.Table) -> pa.Array:
    """The address that each connect was last seen heading for."""
    return after_nat(table, "server_ip")


def after_nat(table: pa.Table, name: str) -> pa.Array:
    translated = flat(table, name.replace("server", "backend").replace("client", "snat"))
    dialled = flat(table, name)
    return (
        dialled
        if translated.null_count == len(translated)
        else either(translated.is_valid(), translated, dialled)
    )
