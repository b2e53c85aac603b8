"""Each way that connect() can go gives exactly one row, with either loader."""

import os

import pytest

from tests.probes import outcomes

pytestmark = pytest.mark.live


@pytest.fixture(scope="module", params=["libbpf", "bcc"])
def traced(request):
    return outcomes.trace_all(loader=request.param)


@pytest.mark.parametrize("case", outcomes.CASES, ids=str)
def test_a_connect_gives_one_row_that_says_how_it_went(traced, case):
    rows, _, got = traced
    assert got[case] == case.errno
    outcomes.check(case, rows)


def test_there_are_no_other_rows_and_nothing_is_missing(traced):
    rows, info, _ = traced
    assert len(rows) == len({row["id"] for row in rows}) == len(outcomes.CASES)
    assert {row["pid"] for row in rows} == {os.getpid()}
    assert (info.lost, info.warnings) == ({}, ())
    assert set(info.addresses) == {"192.0.2.1", "2001:db8::1", "192.0.2.2", "2001:db8::2"}
