import pytest

from dialtrace.flows.summary import is_failure, with_results
from dialtrace.report.recent import ArrowRow, RecentRows
from tests.rows import at, flow
from tests.rows import table as plain_table


def table(rows):
    return with_results(plain_table(rows))


@pytest.mark.parametrize("batch", [1, 7, 500])
def test_a_storm_pushes_out_old_successes_but_not_old_failures(batch):
    history = RecentRows(table([]), 100, is_failure)
    history.add(table([flow(id=0, handshake="timeout")]))
    storm = table(flow(id=number) for number in range(1, 501))
    for start in range(0, 500, batch):
        history.add(storm.slice(start, batch))
    ids = history.table()["id"].to_pylist()
    assert 80 <= len(ids) <= 100
    assert ids == [0, *range(502 - len(ids), 501)]
    assert history.evicted == 501 - len(ids)


def test_a_storm_of_failures_is_bounded_too():
    history = RecentRows(table([]), 100, is_failure)
    for start in range(0, 1000, 50):
        history.add(table(flow(id=number, handshake="refused") for number in range(start, start + 50)))
    ids = history.table()["id"].to_pylist()
    assert 80 <= len(ids) <= 100
    assert ids == list(range(history.evicted, 1000))


def test_a_row_gives_times_as_microseconds_even_in_its_sightings():
    row = ArrowRow(table([flow(start_time=at(1), sightings=[{"node": "a", "start_time": at(2)}])]), 0)
    assert (row["start_time"], row["sightings"][0]["start_time"], row["sni"]) == (at(1), at(2), None)
