import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from dialtrace.errors import DialtraceError
from dialtrace.store.directory import Retention
from dialtrace.store.recorder import UNWRITTEN
from dialtrace.store.recording import segments
from tests.rows import at, flow
from tests.store.recorded import Run, client_ports, read_back

SMALL = Retention(100_000)


def disk_bytes(path):
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


@contextmanager
def no_file_can_grow():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_oldest_go_so_that_the_directory_stays_under_keep_across_restarts(tmp_path):
    for first in (1, 11):
        with Run(tmp_path, (first - 1) * 10, SMALL) as run:
            for number in range(first, first + 10):
                run.segments([number])
                assert disk_bytes(tmp_path) <= SMALL.keep_bytes
    kept = client_ports(tmp_path)
    assert 3 <= len(kept) < 10
    assert kept == list(range(21 - len(kept), 21))
    assert not run.warnings


def test_a_storm_ends_segments_early_and_stays_under_keep(tmp_path):
    with Run(tmp_path, retention=SMALL) as run:
        for step in range(1, 40):
            run.tick(step / 10, [flow() for _ in range(100)])
            assert disk_bytes(tmp_path) <= SMALL.keep_bytes
        assert len(segments(tmp_path)) > 1


def test_the_newest_segment_stays_even_if_it_alone_is_over_keep(tmp_path):
    with Run(tmp_path, retention=Retention(1000)) as run:
        run.segments([1, 2, 3])
    assert client_ports(tmp_path) == [3]
    assert len(run.warnings) == 1


def test_no_file_that_it_did_not_write_is_ever_removed(tmp_path):
    mine, other = tmp_path / "mine", tmp_path / "other"
    with Run(other) as run:
        run.segments([1])
    with Run(mine, retention=SMALL) as run:
        run.segments([1, 2])
    first, second = segments(mine)
    (mine / "saved").mkdir()
    shutil.copy(first.location, mine / "saved")
    shutil.copy(first.location, mine / "keep-this.parquet")
    shutil.copy(segments(other)[0].location, mine)
    (mine / second.name).write_bytes(b"someone else's, under our name")
    (mine / ".notes.0badcafe.tmp").write_text("x")
    theirs = {path for path in mine.rglob("*") if path != mine / first.name}
    with Run(mine, 20, SMALL) as run:
        run.segments(range(3, 15))
    assert not (mine / first.name).exists()
    assert theirs <= set(mine.rglob("*"))


def test_what_a_killed_recorder_was_writing_is_ignored_and_then_cleared_away(tmp_path):
    script = """
import os, pathlib, sys
from tests.store.recorded import Run
run = Run(pathlib.Path(sys.argv[1]))
run.segments([1])
os.fsync = lambda _: os.kill(os.getpid(), 9)
run.segments([2])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    assert list(tmp_path.glob(".*.tmp"))
    assert client_ports(tmp_path) == [1]
    with Run(tmp_path, 20) as run:
        run.segments([3])
    assert client_ports(tmp_path) == [1, 3]
    assert not list(tmp_path.glob(".*.tmp"))


def test_two_recorders_on_one_directory_are_refused(tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "real", target_is_directory=True)
    with Run(tmp_path / "real"), pytest.raises(DialtraceError, match="another recorder"):
        Run(tmp_path / "alias")


def test_a_file_in_place_of_the_directory_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DialtraceError, match=r"cannot record in .*Not a directory"):
        Run(tmp_path / "file")


def test_a_directory_moved_away_is_left_whole_and_recording_goes_on(tmp_path):
    with Run(tmp_path / "now") as run:
        run.segments([1])
        (tmp_path / "now").rename(tmp_path / "incident")
        run.segments([2])
    assert (client_ports(tmp_path / "incident"), client_ports(tmp_path / "now")) == ([1], [2])


def test_segments_that_cannot_be_written_are_counted_and_become_a_gap(tmp_path):
    with Run(tmp_path) as run:
        run.segments([1])
        with no_file_can_grow():
            run.tick(20, [flow(), flow()], lost={"events": 4})
            run.tick(30, [flow()], lost={"events": 4})
        run.tick(40, [flow(client_port=4)], lost={"events": 4})
    rows, info = read_back(tmp_path)
    assert rows["client_port"].to_pylist() == [1, 4]
    assert (info.lost, info.gaps) == ({UNWRITTEN: 3, "events": 4}, ((at(10), at(30)),))
    assert "2 rows lost so far" in run.warnings[0]
    assert run.warnings[1] == "recording has resumed; 3 rows lost."


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    (disk / "hog").write_bytes(bytes(shutil.disk_usage(disk).free))


@pytest.mark.live
def test_a_disk_that_something_else_fills_costs_no_history(small_disk):
    with Run(small_disk / "recording") as run:
        run.segments([1, 2])
        fill(small_disk)
        run.segments([3, 4])
        (small_disk / "hog").unlink()
        run.segments([5])
    assert client_ports(small_disk) == [1, 2, 5]
    assert "No space left on device" in run.warnings[0]


@pytest.mark.live
def test_a_recorder_starts_on_a_full_disk_and_records_once_there_is_room(small_disk):
    fill(small_disk)
    with Run(small_disk / "recording") as run:
        run.segments([1])
        (small_disk / "hog").unlink()
        run.segments([2])
    assert read_back(small_disk)[1].lost == {UNWRITTEN: 1}


@pytest.mark.live
def test_on_a_disk_smaller_than_keep_the_newest_segments_win(small_disk):
    with Run(small_disk) as run:
        run.segments(range(1, 41))
    kept = client_ports(small_disk)
    assert kept == list(range(41 - len(kept), 41))
    assert 5 < len(kept) < 40
    assert "the disk is full before --keep" in run.warnings[0]
