"""Wrong timestamps and steps of the capture's clock."""

import gzip
import struct
from itertools import pairwise

import pytest

from dialtrace.capture.playback import new_tracker
from dialtrace.flows.batches import to_table
from tests.capture.captures import by_time, pcap, replay_bytes, replay_paths
from tests.capture.wire import Talk, later
from tests.rows import at
from tests.scenarios.recordings import RECORDINGS

DAY_S = 86_400
OUTCOME = ["id", "handshake", "end_reason", "syn_retries", "tls", "stall_side", "hole_side"]


def records(data):
    """Where each packet's header starts, in a little-endian pcap."""
    offsets, offset = [], 24
    while offset < len(data):
        offsets.append(offset)
        offset += 16 + struct.unpack_from("<I", data, offset + 8)[0]
    return offsets


def redated(data, offsets, by_s):
    changed = bytearray(data)
    for offset in offsets:
        struct.pack_into("<I", changed, offset, struct.unpack_from("<I", data, offset)[0] + by_s)
    return bytes(changed)


def read(data):
    """Each row's outcome, the trace's length in seconds, and the clock's jumps."""
    tracker = new_tracker()
    tracker.feed(data)
    tracker.finish()
    totals = tracker.totals()
    tracker.flush(totals["frames"], 10**9)
    rows = to_table(tracker.take_final()).select(OUTCOME).to_pylist()
    return rows, (totals["clock_us"] - totals["start_us"]) / 1e6, tracker.jumps()


def pause_s(data, offsets, index):
    """The longer of the silences on either side of a packet: how well its true time can be guessed."""
    times = [struct.unpack_from("<II", data, offset) for offset in offsets[max(index - 1, 0) : index + 2]]
    seconds = [whole + part / 1e6 for whole, part in times]
    return max(b - a for a, b in pairwise(seconds))


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda each: each.name)
def test_one_wrong_timestamp_or_a_step_changes_no_outcome_in_any_recording(recording):
    data = gzip.decompress(recording.captures[0].read_bytes())
    offsets = records(data)
    rows, length_s, jumps = read(data)
    assert jumps == ()
    if len(offsets) < 10:
        return
    middle, last = len(offsets) // 2, len(offsets) - 1
    for by_s in (DAY_S, -DAY_S):
        changes = [(index, offsets[index : index + 1]) for index in (0, 1, middle, last - 1, last)]
        for index, changed in [*changes, (middle, offsets[middle:])]:
            got_rows, got_length_s, got_jumps = read(redated(data, changed, by_s))
            case = (index, len(changed), by_s)
            if len(changed) > 1 and by_s > 0 and [kind for *_, kind in got_jumps] != ["step"]:
                # No connection spans it, so nothing tells it from a pause.
                assert [kind for *_, kind in got_jumps] in (["unexplained"], []), case
                continue
            assert len(got_jumps) == 1, case
            assert got_length_s == pytest.approx(length_s, abs=pause_s(data, offsets, index) + 0.1), case
            # Whether a connect is overdue rests on the last packet's time, which may be past knowing.
            sure = [n for n, row in enumerate(got_rows) if index < last or row["handshake"] != "pending"]
            assert [got_rows[n] for n in sure] == [rows[n] for n in sure], case


def busy(seconds, **options):
    talk = Talk(**options).connect()
    for second in range(seconds):
        talk.exchange(second + 0.5)
    return talk


@pytest.mark.parametrize(
    ("by_s", "words"), [(30, "ahead by 30 s"), (-30, "back by 30 s"), (DAY_S, "by 24 h")]
)
def test_a_step_is_undone_warned_of_and_counted(by_s, words):
    data = pcap(busy(20).close(21).sent)
    rows, info = replay_bytes(redated(data, records(data)[33:], by_s))
    assert rows == replay_bytes(data)[0]
    assert (info.clock_us, info.clock_steps) == (at(21.002), ((at(10.5), by_s * 10**6),))
    assert [words in warning and "frame 34" in warning for warning in info.warnings] == [True]


def test_a_wrong_timestamp_is_warned_of_and_counted():
    data = pcap(busy(20, timestamps=False).sent)
    _, info = replay_bytes(redated(data, records(data)[31:32], 60))
    assert (info.clock_us, len(info.clock_steps)) == (at(19.502), 1)
    assert info.warnings[0].startswith("frame 32 is dated 60 s after its neighbours")


@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize("quiet_s", [10, 3600, DAY_S])
def test_a_quiet_capture_is_not_taken_for_a_step(quiet_s, timestamps):
    (row,), info = replay_bytes(pcap(busy(5, timestamps=timestamps).close(quiet_s).sent))
    assert (row["end_time"], info.clock_steps, info.warnings) == (at(quiet_s), (), ())


def test_a_long_silence_amid_steady_traffic_that_no_connection_spans_is_a_gap():
    after = Talk(ports=(40001, 6443), server="192.0.2.21", isn=0x7000_0000).connect(DAY_S)
    for second in range(10):
        after.exchange(DAY_S + second + 0.5)
    rows, info = replay_bytes(pcap(busy(20).close(20).sent + after.sent))
    assert (rows[1]["start_time"], info.gaps, info.clock_steps) == (at(DAY_S), ((at(20.002), at(DAY_S)),), ())
    assert "paused, or its clock jumped" in info.warnings[0]


def test_a_last_keep_alive_after_hours_is_believed_on_its_own_timestamp():
    talk = busy(5)
    talk.up(7200, seq=talk.client.next - 1)
    assert replay_bytes(pcap(talk.sent))[1].clock_us == at(7200)


def test_a_sender_whose_timestamps_tick_slowly_is_no_witness():
    talk = busy(5).close(60)
    for each in talk.sent:
        each.packet["TCP"].options = [("Timestamp", (5000 + int(each.seconds * 100), 0))]
    assert replay_bytes(pcap(talk.sent))[1].clock_steps == ()


def test_interfaces_that_are_written_in_turn_keep_their_times():
    first, second = busy(12).sent, busy(12, ports=(40001, 6443), isn=0x7000_0000).sent
    in_turn = sorted(first + second, key=lambda each: (each.seconds // 4, each in second))
    rows, info = replay_bytes(pcap(in_turn))
    assert info.clock_steps == ()
    assert [row["last_activity"] for row in rows] == [at(11.502)] * 2


def test_packets_slightly_out_of_order_change_nothing():
    sent = by_time(busy(6).close(7).sent, Talk(ports=(40001, 6443), isn=0x7000_0000).connect(3.4).sent)
    expected = [{name: row[name] for name in OUTCOME[1:]} for row in replay_bytes(pcap(sent))[0]]
    for index in range(len(sent) - 1):
        swapped = [*sent[:index], sent[index + 1], sent[index], *sent[index + 2 :]]
        rows, info = replay_bytes(pcap(swapped))
        assert [{name: row[name] for name in OUTCOME[1:]} for row in rows] == expected, index
        assert (info.clock_us, info.clock_steps) == (at(7.002), ())


@pytest.mark.parametrize(
    ("earlier", "following", "pause_s", "missing"),
    [
        ("t.pcap1", "t.pcap3", 0.5, True),
        ("t.pcap", "t.pcap2", 0.5, True),
        ("t.pcap09.gz", "t.pcap11.gz", 0.5, True),
        ("t_00001_20260301023000.pcapng", "t_00003_20260301023100.pcapng", 0.5, True),
        ("t.pcap", "t.pcap1", 60, False),
        ("t.pcap1", "t.pcap2", 600, True),
        ("t.pcap4", "t.pcap0", 0.5, False),
        ("t-12-00-00.pcap", "t-12-00-30.pcap", 0.5, False),
        ("t-120000.pcap", "t-120030.pcap", 0.5, False),
        ("t-120000.pcap", "t-120100.pcap", 30, True),
    ],
)
def test_a_missing_rotated_file_is_a_gap(tmp_path, earlier, following, pause_s, missing):
    (tmp_path / earlier).write_bytes(pcap(busy(1).sent + later(30)))
    (tmp_path / following).write_bytes(pcap(later(30 + pause_s)))
    _, info = replay_paths(tmp_path / following, tmp_path / earlier)
    assert info.gaps == ((at(30), at(30 + pause_s)),) * missing
    assert len(info.warnings) == missing


def test_a_step_in_one_rotated_file_is_no_gap_before_the_next(tmp_path):
    data = pcap(busy(20).sent)
    offsets = records(data)
    stepped = redated(data, offsets[20:], 600)
    (tmp_path / "t1").write_bytes(stepped[: offsets[40]])
    (tmp_path / "t2").write_bytes(stepped[:24] + stepped[offsets[40] :])
    _, info = replay_paths(tmp_path / "t1", tmp_path / "t2")
    assert (info.gaps, info.clock_us, len(info.clock_steps)) == ((), at(19.502), 1)
