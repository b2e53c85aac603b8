import gzip
import itertools
import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from dialtrace.capture import decoding
from dialtrace.capture.replay import replay_captures, ticks_of
from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Capability, Source
from tests.capture.captures import Pcapng, as_rows, pcap, replay_bytes, replay_paths
from tests.capture.wire import Talk, later, whole_talk
from tests.rows import at

SENT = Talk().connect().exchange(10).close(20).sent


@pytest.fixture
def rotated(tmp_path):
    parts = {
        "trace9": pcap(SENT[:2]),
        "trace10": gzip.compress(pcap(SENT[2:5])),
        "trace0": Pcapng().interface().packets(SENT[5:]).data,
    }
    for name, data in parts.items():
        (tmp_path / name).write_bytes(data)
    return [tmp_path / name for name in parts]


@contextmanager
def piped(**options):
    reading, writing = os.pipe()
    with (
        open(reading, "rb"),
        open(writing, "wb", buffering=0) as pipe,
        closing(replay_captures([f"/dev/fd/{reading}"], **options)) as ticks,
    ):
        yield pipe, ticks


def test_the_trace_spans_all_packets_and_says_what_it_could_see():
    _, info = replay_bytes(pcap(later(-5) + SENT + later(90)))
    assert (info.source, info.start_us, info.clock_us, info.seen) == (Source.CAPTURE, at(-5), at(90), 11)
    assert info.capabilities == {
        Capability.PACKETS,
        Capability.STALLS,
        Capability.INBOUND,
        Capability.NAT,
        Capability.LOOKUPS,
        Capability.PAYLOAD,
    }
    assert (info.progress, info.lost, info.skipped, info.warnings) == (1, {}, {}, ())


def test_rotated_files_in_any_order_are_one_trace(rotated):
    whole, _ = replay_bytes(pcap(SENT))
    for paths in itertools.permutations(rotated):
        rows, info = replay_paths(*paths)
        assert (rows, info.inputs, info.warnings) == (whole, tuple(map(str, rotated)), ())


def test_a_replay_can_end_at_a_time_and_shows_nothing_later(rotated):
    (row,), info = replay_paths(*rotated, until_us=at(0.0005))
    assert (row["packets"], row["handshake"], info.clock_us, info.gaps) == (1, "pending", at(0.0005), ())
    assert replay_paths(*rotated, until_us=at(900))[1].clock_us == at(SENT[-1].seconds)


def test_a_file_named_twice_is_read_once(rotated, tmp_path):
    (tmp_path / "link").symlink_to(rotated[0])
    assert replay_paths(*rotated, tmp_path / "link")[1].seen == len(SENT)


def test_an_empty_or_cut_off_file_does_not_stop_the_others(rotated, tmp_path):
    (tmp_path / "empty").touch()
    rotated[0].write_bytes(pcap(SENT[:2]) + b"\1\2\3")
    (row,), info = replay_paths(*rotated, tmp_path / "empty")
    assert (row["packets"], info.gaps) == (len(SENT), ((at(0.001), at(0.002)),))
    assert ["empty is empty" in info.warnings[0], "trace9 is cut off" in info.warnings[1]] == [True, True]


def test_files_that_overlap_in_time_draw_advice(tmp_path):
    (tmp_path / "a").write_bytes(pcap(SENT))
    (tmp_path / "b").write_bytes(pcap(later(5)))
    assert "NODE=FILE" in replay_paths(tmp_path / "a", tmp_path / "b")[1].warnings[0]


@pytest.mark.parametrize(("isn", "advised"), [(Talk().isn, True), (0x7777_0000, False)])
def test_files_that_repeat_a_handshake_on_another_clock_draw_advice(tmp_path, isn, advised):
    (tmp_path / "a").write_bytes(pcap(whole_talk()))
    (tmp_path / "b").write_bytes(pcap(Talk(isn=isn).connect(600).close(601).sent))
    warnings = replay_paths(tmp_path / "a", tmp_path / "b")[1].warnings
    assert ["NODE=FILE" in warning for warning in warnings] == [advised]


@pytest.mark.parametrize(("name", "reason"), [("missing", "No such file"), ("", "Is a directory")])
def test_a_path_that_cannot_be_read_is_an_error(tmp_path, name, reason):
    with pytest.raises(DialtraceError, match=reason):
        replay_paths(tmp_path / name)


def test_a_dash_is_standard_input():
    script = "from dialtrace.capture.replay import *; print(list(replay_captures(['-']))[-1].info.seen)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=gzip.compress(pcap(SENT)), capture_output=True
    )
    assert done.stdout == b"9\n"


def test_a_pipe_shows_its_connections_before_it_ends_and_stop_makes_them_final():
    stop = threading.Event()
    with piped(snapshots=True, stop=stop) as (pipe, ticks):
        pipe.write(pcap(SENT[:1]))
        waiting = next(tick for tick in ticks if tick.open.num_rows)
        pipe.write(pcap(SENT[1:3])[24:])
        connected = next(tick for tick in ticks if tick.info.seen == 3)
        stop.set()
        *_, last = ticks
    shown = [
        table["handshake"].to_pylist() for table in (waiting.open, connected.open, last.final, last.open)
    ]
    assert shown == [["pending"], ["connected"], ["connected"], []]
    assert last.info.progress is None


def test_a_quiet_pipe_gives_up_its_closed_connections(monkeypatch):
    monkeypatch.setattr(decoding, "LIVE_LINGER_S", 0.05)
    with piped() as (pipe, ticks):
        pipe.write(pcap(Talk(ports=(40001, 443), isn=5).connect().sent + whole_talk()))
        final = next(tick.final for tick in ticks if tick.final.num_rows)
    assert final.select(["server_port", "packets"]).to_pylist() == [{"server_port": 6443, "packets": 9}]


def test_closing_the_ticks_ends_the_thread():
    with piped() as (_, ticks):
        next(ticks)
        assert "capture" in [thread.name for thread in threading.enumerate()]
    assert "capture" not in [thread.name for thread in threading.enumerate()]


def test_a_replay_that_is_stopped_says_that_it_is_incomplete(rotated):
    stop = threading.Event()
    stop.set()
    _, info = replay_paths(*rotated, stop=stop)
    assert info.seen < len(SENT) and "stopped after reading" in info.warnings[0]


def test_a_head_start_gives_the_same_rows_and_takes_only_plain_captures(rotated, tmp_path):
    names = [str(path) for path in rotated]
    early = as_rows(tick.final for tick in ticks_of(decoding.head_start(names, None, None)))
    assert early == replay_paths(*rotated)[0]
    (tmp_path / "flows").write_bytes(b"PAR1" + bytes(20))
    for other in ("-", f"node={names[0]}", str(tmp_path), str(tmp_path / "flows")):
        assert decoding.head_start([*names, other], None, None) is None


def test_decoding_can_start_before_pyarrow_is_loaded():
    script = "import sys, dialtrace.capture.decoding; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
