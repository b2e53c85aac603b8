import random

import pyarrow as pa
import pytest

from dialtrace.flows.arrays import ascending


@pytest.mark.parametrize("count", [0, 10, 20_000])
@pytest.mark.parametrize("bounds", [(0, 0), (0, 5000), (0, 2**48), (2**62, 2**63 - 1), (-(2**63), 2**63 - 1)])
def test_the_order_is_that_of_a_stable_sort(count, bounds):
    chance = random.Random(count)
    keys = [chance.randint(*bounds) for _ in range(count)]
    assert ascending(pa.array(keys, pa.int64())).to_pylist() == sorted(range(count), key=keys.__getitem__)
