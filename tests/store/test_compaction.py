import shutil

import pyarrow as pa
import pytest

from dialtrace.store import compaction, directory
from dialtrace.store.recording import read_segments, segments
from tests.rows import at, flow
from tests.store.recorded import Run, client_ports, lookup, read_back, ticks_of, watch

PORTS = [*range(1, 14), 50000]


@pytest.fixture(autouse=True)
def five_segments_at_a_time(monkeypatch):
    monkeypatch.setattr(compaction, "_EVERY_SEGMENTS", 5)


def record(run, numbers, tunnel=lambda number: watch(id=7)):
    for number in numbers:
        rows = [flow(client_port=number, start_time=at(number * 10 - 5))]
        run.tick(number * 10, rows, [tunnel(number)], [lookup(number * 10 - 6)], seen=number)


def numbers(path):
    return [(each.first_sequence, each.sequence) for each in segments(path)]


def test_finished_segments_become_one_file_and_read_the_same(tmp_path):
    with Run(tmp_path) as run:
        record(run, range(1, 14))
    assert numbers(tmp_path) == [(1, 10), (11, 11), (12, 12), (13, 13)]
    assert len(list(tmp_path.glob("*.parquet"))) == len(list(tmp_path.glob("*.lookups"))) == 4
    rows, info = read_back(tmp_path)
    assert rows["client_port"].to_pylist() == PORTS
    assert (info.start_us, info.clock_us, info.gaps, info.seen, info.lost) == (at(0), at(130), (), 13, {})
    assert sum(tick.lookups.num_rows for tick in ticks_of(tmp_path)) == 13
    assert client_ports(tmp_path, until_us=at(30)) == [1, 2, 3, 50000]


def test_each_hour_has_a_file_of_its_own(tmp_path):
    with Run(tmp_path, start_s=2770) as run:  # 15:00 is at 2800
        run.segments(range(278, 288))
    assert numbers(tmp_path) == [(1, 3), (4, 8), (9, 9), (10, 10)]


def test_down_time_inside_a_compacted_file_is_still_a_gap(tmp_path):
    with Run(tmp_path) as run:
        run.segments([1, 2])
    with Run(tmp_path, start_s=50) as run:
        run.segments([6, 7, 8, 9])
    assert numbers(tmp_path) == [(1, 5), (6, 6)]
    assert read_back(tmp_path)[1].gaps == ((at(20), at(50)),)


def test_a_stall_that_healed_still_shows_in_a_window_that_ends_during_it(tmp_path):
    stalled = {"stall_side": "client", "stall_time": at(12), "stall_us": 7_000_000, "stall_retries": 5}
    with Run(tmp_path) as run:
        record(run, range(1, 8), lambda number: watch(id=7, **stalled if number in (2, 3) else {}))
    assert numbers(tmp_path)[:2] == [(1, 3), (4, 5)]
    assert read_back(tmp_path, until_us=at(25))[0]["stall_side"].to_pylist()[-1] == "client"


def test_a_kill_before_the_old_files_go_doubles_no_row_and_the_next_run_removes_them(tmp_path, monkeypatch):
    with monkeypatch.context() as killed, Run(tmp_path) as run:
        killed.setattr(directory.RecordingDirectory, "_unlink", lambda self, segment: None)
        record(run, range(1, 14))
    assert len(list(tmp_path.glob("*.parquet"))) == 15
    assert client_ports(tmp_path) == PORTS
    with Run(tmp_path, start_s=200):
        assert len(list(tmp_path.glob("*.parquet"))) == len(list(tmp_path.glob("*.lookups"))) == 4


@pytest.mark.parametrize("still_there", [0, 2])
@pytest.mark.parametrize("listed", [range(5), [0, 4]])
def test_a_reader_that_listed_the_old_files_gets_each_row_once(tmp_path, still_there, listed):
    with Run(tmp_path / "live") as run:
        record(run, range(1, 6))
        old = segments(tmp_path / "live")
        shutil.copytree(tmp_path / "live", tmp_path / "copy")
        record(run, [6])
    for segment in old[:still_there]:
        for path in (tmp_path / "copy").glob(f"*{segment.name}*"):
            shutil.copy(path, tmp_path / "live")
    ticks = list(read_segments([*(old[index] for index in listed), segments(tmp_path / "live")[-1]]))
    assert pa.concat_tables(tick.final for tick in ticks)["client_port"].to_pylist() == [*range(1, 7), 50000]
    assert sum(tick.lookups.num_rows for tick in ticks) == 6
    assert (ticks[-1].info.gaps, ticks[-1].info.lost, ticks[-1].info.clock_steps) == ((), {}, ())


def test_a_damaged_segment_is_left_for_readers_to_report(tmp_path):
    with Run(tmp_path) as run:
        record(run, range(1, 6))
        with open(segments(tmp_path)[2].location, "r+b") as file:
            file.truncate(100)
        record(run, [6])
    assert numbers(tmp_path) == [(1, 2), (3, 3), (4, 5), (6, 6)]
    assert read_back(tmp_path)[1].gaps == ((at(20), at(30)),)


def test_segments_that_wait_for_upload_are_not_compacted(tmp_path, monkeypatch):
    monkeypatch.setattr(
        directory.RecordingDirectory, "_is_unsent", lambda self, segment: segment.sequence > 7
    )
    with Run(tmp_path) as run:
        record(run, range(1, 13))
    assert numbers(tmp_path) == [(1, 5), *((number, number) for number in range(6, 13))]
