import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from dialtrace.flows.outcome import Outcome
from dialtrace.rules.rollups import INPUT_COLUMNS, listed, roll_up
from tests.rows import at, table
from tests.rules.stories import PEER, SERVER, every, older, refused, stall, timed_out, worked


def rollups(rows):
    return listed(roll_up(table(rows)))


def test_like_rows_collapse_and_the_order_of_failures_and_successes_survives():
    rows = [*every(1, worked, end=10), *every(1, refused, 10, 15), *every(1, worked, 15, 30)]
    assert [(s.outcome, s.rows, s.first_us, s.last_us) for s in rollups(reversed(rows))] == [
        (Outcome.CONNECTED, 10, at(0), at(9)),
        (Outcome.REFUSED, 5, at(10), at(14)),
        (Outcome.CONNECTED, 15, at(15), at(29)),
    ]


def test_one_servers_failures_do_not_split_anothers_rollup():
    found = rollups([*every(1, worked, server_ip=PEER), *every(2, worked), *every(2, timed_out, 1)])
    assert [s.rows for s in found if s.server_ip == PEER] == [60]


def test_a_rollup_of_failures_keeps_its_longest_pause():
    [rollup] = rollups([refused(second) for second in (0, 1, 3, 19, 20)])
    assert rollup.gap_us == 16_000_000


def test_stalled_connections_stay_apart():
    assert len(rollups([older(0, **stall("client", 5)) for _ in range(3)])) == 3


def test_only_the_input_columns_are_read():
    rows = table([*every(1, worked), *every(7, timed_out)])
    assert roll_up(rows.select(INPUT_COLUMNS)) == roll_up(rows)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from([worked, refused, timed_out]), st.sampled_from([SERVER, PEER])), max_size=40
    ),
    st.integers(0, 40),
)
def test_condensing_in_parts_gives_what_condensing_at_once_does(plan, cut):
    rows = table(make(second, server_ip=server) for second, (make, server) in enumerate(plan))
    cut = min(cut, rows.num_rows)
    assert roll_up(pa.concat_tables([roll_up(rows[:cut]), roll_up(rows[cut:])])) == roll_up(rows)
