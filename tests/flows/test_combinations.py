import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dialtrace.flows.combinations import combinations

ROW = st.tuples(st.sampled_from([None, "a", "b"]), st.booleans(), st.sampled_from([None, True, False]))


def kinds(values):
    first = {}
    return [first.setdefault(value, len(first)) for value in values]


@given(st.lists(ROW, min_size=1), st.booleans())
def test_rows_get_one_number_exactly_when_they_agree(rows, coded):
    text, *flags = (list(column) for column in zip(*rows, strict=True))
    text = pa.array(text, pa.string())
    columns = [text.dictionary_encode() if coded else text, *(pa.array(flag, pa.bool_()) for flag in flags)]
    assert kinds(combinations(*columns).to_pylist()) == kinds(rows)


def test_more_combinations_than_64_bits_hold_stay_apart():
    columns = [pa.array([row == column for row in range(100)]) for column in range(100)]
    assert len(set(combinations(*columns).to_pylist())) == 100
