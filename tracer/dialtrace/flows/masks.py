"""Test a column, plain or dictionary-encoded, against some values. Unknown counts as false."""

from enum import IntEnum
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_FEW_CODES = 4  # comparing with each of so few is quicker than hashing


def one_of(values: pa.Array, *choices: Any) -> pa.Array:
    if values.null_count == len(values) or not choices:
        return pa.repeat(False, len(values))
    if isinstance(values, pa.DictionaryArray):
        codes = pc.indices_nonzero(one_of(values.dictionary, *choices)).to_pylist()
        if not 0 < len(codes) <= _FEW_CODES:
            return one_of(values.indices, *codes)
        return reduce(pc.or_, (one_of(values.indices, code) for code in codes))
    if len(choices) == 1:
        return pc.equal(values, pa.scalar(choices[0], values.type)).fill_null(False)
    return pc.is_in(values, pa.array(choices, values.type))


def all_of(*conditions: pa.Array) -> pa.Array:
    return reduce(pc.and_, (condition.fill_null(False) for condition in conditions))


def any_of(*conditions: pa.Array) -> pa.Array:
    return reduce(pc.or_, (condition.fill_null(False) for condition in conditions))


def first_that_holds(cases: list[tuple[pa.Array, IntEnum]], otherwise: IntEnum) -> pa.Array:
    conditions = pc.make_struct(*(condition for condition, _ in cases))
    codes = [code for _, code in cases] + [otherwise]
    return pc.case_when(conditions, *(pa.scalar(int(code), pa.int8()) for code in codes))
