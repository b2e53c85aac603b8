"""Rows from `dialtrace check`, whose user chose how many connects to make."""

import pytest

from dialtrace.flows.tick import Source
from tests.rules.stories import PEER, SERVER, diagnose, faults, refused, timed_out, unreachable, worked


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    ("failed", "fault"),
    [(timed_out, "port-filtered"), (unreachable, "port-filtered"), (refused, "listener-down")],
)
def test_a_target_that_accepts_no_connect_is_a_fault_however_few(count, failed, fault):
    rows = [failed(number / 10, comm="dialtrace") for number in range(count)]
    diagnosis = diagnose(rows, [worked(0, server_ip=PEER)], source=Source.CHECK)
    assert faults(diagnosis) == [(fault, SERVER)]


def test_one_lost_connect_among_good_ones_is_still_no_fault():
    rows = [worked(0), worked(1), worked(2), timed_out(3)]
    assert faults(diagnose(rows, source=Source.CHECK)) == []
