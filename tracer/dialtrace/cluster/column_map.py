"""A dictionary applied to whole columns. None stands for a column that is all null, and costs nothing."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = Any  # an Arrow array, or None


class ColumnMap:
    def __init__(
        self, mapping: Mapping[Any, Any], values: pa.DataType, keys: pa.DataType | None = None
    ) -> None:
        self._mapping, self._value_type, self._key_type = mapping, values, keys or pa.string()

    @cached_property
    def _arrays(self) -> tuple[pa.Array, pa.Array]:
        return (
            pa.array(list(self._mapping), self._key_type),
            pa.array(list(self._mapping.values()), self._value_type),
        )

    def __bool__(self) -> bool:
        return bool(self._mapping)

    def __call__(self, column: Column) -> Column:
        if column is None or not self._mapping:
            return None
        keys, values = self._arrays
        positions = known(pc.index_in(column, value_set=keys))
        return None if positions is None else values.take(positions)


def known(column: Column) -> Column:
    return None if column is None or column.null_count == len(column) else column


def first(*columns: Column) -> Column:
    """Row by row, the first value that is not null."""
    present = [column for column in columns if column is not None]
    if len(present) > 1:
        return pc.coalesce(*present)
    return present[0] if present else None


def where(mask: Column, values: Column) -> Column:
    """The values (a column or a scalar) where the mask is true, and null elsewhere."""
    if mask is None or values is None or not pc.any(mask).as_py():
        return None
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def unless(other: Column, values: Column) -> Column:
    """The values where the other column is null."""
    return values if other is None else where(pc.is_null(other), values)
