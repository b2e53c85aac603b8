"""Arrow idioms of the join. A mask here is never null: unknown counts as false."""

from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.schema import TIME


def flat(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def micros(table: pa.Table, name: str) -> pa.Array:
    return flat(table, name).cast(pa.int64())


def all_of(*masks: pa.Array) -> pa.Array:
    return reduce(pc.and_kleene, masks).fill_null(False)


def any_of(*masks: pa.Array) -> pa.Array:
    return reduce(pc.or_kleene, masks).fill_null(False)


def none_of(*masks: pa.Array) -> pa.Array:
    return pc.invert(any_of(*masks))


def one_of(values: pa.Array, *choices: Any) -> pa.Array:
    return pc.is_in(values, pa.array(choices, values.type))


def positions(mask: pa.Array) -> pa.Array:
    return pc.indices_nonzero(mask).cast(pa.int64())


def looked_up(wanted: pa.Array, keys: pa.Array, values: pa.Array) -> pa.Array:
    """For each wanted key, the value beside its first place in `keys`, or null."""
    return values.take(pc.index_in(wanted, keys))


def pick(table: pa.Table, rows: pa.Array) -> pa.Table:
    """`take`, but quick over the many columns that a source leaves null."""
    columns = [
        pa.nulls(len(rows), column.type) if column.null_count == len(column) else column.take(rows)
        for column in table.columns
    ]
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
    return dialled if translated.null_count == len(translated) else pc.coalesce(translated, dialled)
