import pytest

from tests.fleet.traces import arrival, dial, offsets_s, read, save, shifted, timed_out
from tests.rows import at


@pytest.mark.parametrize("ahead_s", [0.25, -90, 600, 86_400 * 400])
def test_a_skewed_clock_is_measured_and_taken_out(tmp_path, ahead_s):
    sent = [dial(second) for second in range(10)]
    rows, info = read(save(tmp_path, "a", sent), save(tmp_path, "b", map(arrival, sent), ahead_s=ahead_s))
    assert offsets_s(info) == {"a": 0, "b": ahead_s}
    assert [row["start_time"] for row in rows] == [at(second) for second in range(10)]
    assert {(part.start_us, part.clock_us) for part in info.parts} == {(at(0), at(100))}


def test_the_paths_delay_is_not_taken_for_skew(tmp_path):
    sent = dial(1, connect_us=80_020)
    far = shifted(arrival(sent), 40_000 - 190)
    assert offsets_s(read(save(tmp_path, "a", [sent]), save(tmp_path, "b", [far]))[1]) == {"a": 0, "b": 0}


def test_nodes_that_never_talk_are_linked_through_others_and_the_median_clock_is_kept(tmp_path):
    first, second = dial(1), dial(2, client_ip="192.0.2.11")
    _, info = read(
        save(tmp_path, "a", [first], ahead_s=180),
        save(tmp_path, "b", [arrival(first), arrival(second)], ahead_s=-240),
        save(tmp_path, "c", [second]),
        save(tmp_path, "d", [dial(3, client_ip="192.0.2.12")]),
    )
    assert offsets_s(info) == {"a": 180, "b": -240, "c": 0, "d": None}


def test_retried_syns_do_not_bend_the_estimate(tmp_path):
    clean, retried = dial(1), [dial(s, syn_retries=1, connect_us=1_000_400) for s in range(10, 20)]
    late = [shifted(arrival(row, syn_retries=0), 1_000_000) for row in retried]
    paths = save(tmp_path, "a", [clean, *retried]), save(tmp_path, "b", [arrival(clean), *late], ahead_s=30)
    assert offsets_s(read(*paths)[1]) == {"a": 0, "b": 30}


def test_failed_connects_set_the_clocks_when_there_is_nothing_else(tmp_path):
    sent = [timed_out(second) for second in (10, 20)]
    rows, info = read(save(tmp_path, "a", sent), save(tmp_path, "b", map(arrival, sent), ahead_s=300))
    assert (len(rows), offsets_s(info)) == (2, {"a": 0, "b": 300.0002})


def test_one_shared_connect_is_found_in_a_busy_trace(tmp_path, monkeypatch):
    monkeypatch.setattr("dialtrace.fleet.merge._SAMPLE_ROWS", 0)
    sent = dial(33.3)
    crowd = [arrival(dial(number / 50, client_ip="192.0.2.99")) for number in range(5000)]
    _, info = read(save(tmp_path, "a", [sent]), save(tmp_path, "b", [*crowd, arrival(sent)], ahead_s=200))
    assert offsets_s(info) == {"a": -200, "b": 0}


def test_a_clock_that_is_set_right_part_way_breaks_no_join(tmp_path):
    sent = [dial(second * 10) for second in range(100)]
    taken = [shifted(arrival(row), 300_000_000 * (number < 30)) for number, row in enumerate(sent)]
    rows, _ = read(save(tmp_path, "a", sent, span=(0, 1000)), save(tmp_path, "b", taken, span=(300, 1000)))
    assert len(rows) == 100


@pytest.mark.parametrize("busier", ["a", "z"])
def test_of_two_clocks_the_busier_traces_is_the_common_one_whatever_it_is_called(tmp_path, busier):
    sent = [dial(5), dial(10)]
    _, info = read(save(tmp_path, busier, sent), save(tmp_path, "m", [arrival(sent[0])], ahead_s=200))
    assert offsets_s(info) == {busier: 0, "m": 200}
