"""Test a column, plain or dictionary-encoded, against some values. Unknown counts as false."""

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
