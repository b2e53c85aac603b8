import shutil

import pytest

from dialtrace.flows.tick import Capability
from dialtrace.store.parquet import read_flows
from dialtrace.store.recording import UNREADABLE, read_segments, segments
from dialtrace.store.segment import segment_at, segment_inside
from tests.rows import at, flow
from tests.store.recorded import Run, client_ports, read_back, watch


@pytest.fixture
def five(tmp_path):
    with Run(tmp_path) as run:
        run.segments(range(1, 6))
    return tmp_path


def test_segments_follow_the_traces_clock_and_leave_no_gap(five):
    spans = [(each.start_us, each.end_us) for each in segments(five)]
    assert spans == [(at(second), at(second + 10)) for second in range(0, 50, 10)]
    rows, info = read_back(five)
    assert rows["client_port"].to_pylist() == [1, 2, 3, 4, 5]
    assert (info.node, info.start_us, info.clock_us, info.gaps) == ("master-0", at(0), at(50), ())


@pytest.mark.parametrize("node", ["ip-10-0-0-1.ec2.internal", "a_b/../c d", "n" * 253])
def test_a_segments_name_and_footer_agree_for_any_node(tmp_path, node):
    with Run(tmp_path, node=node) as run:
        run.segments([1])
    (segment,) = segments(tmp_path)
    assert segment.node == node
    assert segment == segment_inside(segment.location)


def test_every_row_carries_the_recordings_node(tmp_path):
    with Run(tmp_path) as run:
        run.segments([1])
    rows, info = read_back(tmp_path)
    assert (info.node, rows["node"].to_pylist()) == ("master-0", ["master-0"])


def test_a_long_lived_connection_is_one_row_in_its_latest_state(tmp_path):
    tunnel = watch()
    with Run(tmp_path) as run:
        run.tick(10, open_rows=[tunnel])
        run.tick(20, open_rows=[tunnel | {"stall_retries": 4}])
        assert read_back(tmp_path)[0]["stall_retries"].to_pylist() == [4]
        run.tick(30, [tunnel | {"end_time": at(25), "end_reason": "client_gave_up"}])
    assert read_back(tmp_path)[0]["end_reason"].to_pylist() == ["client_gave_up"]
    as_it_was = read_back(tmp_path, since_us=at(12), until_us=at(18))[0]
    assert as_it_was.select(["end_reason", "stall_retries"]).to_pylist() == [
        {"end_reason": "open", "stall_retries": 4}
    ]


def test_a_segment_alone_is_an_ordinary_file_with_its_open_rows(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, [flow()], [watch()])
    (only,) = read_flows(segments(tmp_path)[0].location)
    assert only.final["end_reason"].to_pylist() == ["client_fin", "open"]


def test_a_window_narrows_the_rows_and_the_time_claimed(five):
    rows, info = read_back(five, since_us=at(17), until_us=at(36))
    assert rows["client_port"].to_pylist() == [3, 4]
    assert (info.start_us, info.clock_us) == (at(17), at(36))


def test_a_window_outside_the_recording_claims_no_time_and_says_what_there_is(five):
    rows, info = read_back(five, since_us=at(500))
    assert (rows.num_rows, info.start_us, info.clock_us) == (0, None, None)
    assert "runs from 2026-09-21 14:13:20 UTC to 2026-09-21 14:14:10 UTC" in info.warnings[0]


def test_counts_belong_to_the_segment_in_which_they_grew(tmp_path):
    with Run(tmp_path) as run:
        run.tick(10, seen=5, lost={"events": 2}, warnings=("first",))
        run.tick(20, seen=9, lost={"events": 2}, warnings=("first",), exited_pids=frozenset({7}))
        run.tick(30, seen=20, lost={"events": 3}, warnings=("first",), exited_pids=frozenset({7}))
    whole = read_back(tmp_path)[1]
    assert (whole.seen, whole.lost, whole.warnings, whole.exited_pids) == (20, {"events": 3}, ("first",), {7})
    assert whole.lossy == ((at(0), at(10)), (at(20), at(30)))
    middle = read_back(tmp_path, since_us=at(11), until_us=at(19))[1]
    assert (middle.seen, middle.lost, middle.warnings) == (4, {}, ())


def test_a_recording_claims_only_the_ports_and_capabilities_that_every_run_had(tmp_path):
    with Run(tmp_path) as run:
        run.tick(
            10, ports=frozenset({6443, 10250}), capabilities=frozenset({Capability.ERRNO, Capability.DROPS})
        )
    with Run(tmp_path, 20) as run:
        run.tick(30, ports=frozenset({6443}))
    info = read_back(tmp_path)[1]
    assert (info.ports, info.capabilities) == ({6443}, {Capability.ERRNO})


def test_an_unreadable_segment_is_named_counted_and_left_as_a_gap(five):
    third = segments(five)[2]
    with open(third.location, "r+b") as file:
        file.truncate(100)
    rows, info = read_back(five)
    assert rows["client_port"].to_pylist() == [1, 2, 4, 5]
    assert (info.lost, info.gaps) == ({UNREADABLE: 1}, ((at(20), at(30)),))
    assert info.lossy == info.gaps
    assert third.location in info.warnings[0]


def test_the_oldest_segment_may_be_removed_between_listing_and_reading(five):
    found = segments(five)
    (five / found[0].name).unlink()
    (only,) = read_segments(found)
    assert (only.final.num_rows, only.info.start_us, only.info.lost) == (4, at(10), {})


def test_copies_renamed_segments_and_other_files_change_nothing(five):
    first, second, *_ = segments(five)
    shutil.copy(first.location, five / "interesting (copy).parquet")
    shutil.move(second.location, five / "renamed")
    (five / "notes.txt").write_text("02:30, oc logs timed out")
    (five / "loop").symlink_to(five)
    assert client_ports(five) == [1, 2, 3, 4, 5]
    assert segment_at(five / "notes.txt") is None


def test_a_clock_set_back_does_not_reorder_the_segments(tmp_path):
    tunnel = watch()
    with Run(tmp_path, 1000) as run:
        run.tick(1010, open_rows=[tunnel])
        run.tick(5, open_rows=[tunnel])
        run.tick(15, [tunnel | {"end_time": at(12), "end_reason": "client_fin"}])
    assert read_back(tmp_path)[0]["end_reason"].to_pylist() == ["client_fin"]


def test_a_tree_of_nodes_lists_by_node(tmp_path):
    for node in ("worker-1", "master-0"):
        with Run(tmp_path / node, node=node) as run:
            run.segments([1, 2])
    assert [each.node for each in segments(tmp_path)] == ["master-0"] * 2 + ["worker-1"] * 2
