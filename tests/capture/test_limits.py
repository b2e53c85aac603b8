import struct
from collections import Counter

import pyarrow.compute as pc

from dialtrace.capture.replay import replay_captures
from tests.capture.captures import RAW, by_time, pcap, track
from tests.capture.wire import Talk


def talk(index):
    return Talk(ports=(40000 + index, 6443), isn=(index + 1) << 20)


def test_a_flood_of_syns_is_counted_whole_though_it_is_not_all_held(tmp_path):
    count, template = 150_000, pcap([Talk(timestamps=False).syn()], RAW)
    header, head, tail = template[:24], template[24:52], template[56:]
    records = (
        head + struct.pack("!I", 0x0A000000 + index) + tail[:8] + bytes(4) + tail[12:]
        for index in range(count)
    )
    (tmp_path / "flood").write_bytes(header + b"".join(records))
    reasons = Counter()
    for tick in replay_captures([str(tmp_path / "flood")]):
        assert tick.final.num_rows < 20_000  # or the rows on their way out would be the larger part of memory
        reasons.update(
            {each["values"]: each["counts"] for each in pc.value_counts(tick.final["end_reason"]).to_pylist()}
        )
    assert reasons == {"open": 100_000, "evicted": 50_000}
    assert tick.info.lost == {"waiting connects evicted": 50_000}


def test_a_flood_pushes_out_no_established_connection():
    lasting = talk(0).connect().exchange(50)
    flood = [talk(index).syn(index) for index in range(1, 40)]
    rows, totals = track([pcap(by_time(lasting.sent, flood))], max_waiting=4, max_open=4, max_closed=4)
    assert len(rows) == 40 and next(row for row in rows if row["id"] == 1)["packets"] == 6
    assert (totals["evicted_open"], totals["evicted_waiting"]) == (0, 0)  # each had long been given up


def test_under_pressure_the_idlest_connection_leaves_and_is_counted():
    busy, idle, new = talk(0).connect(0).exchange(1.5), talk(1).connect(1), talk(2).connect(2)
    rows, totals = track([pcap(by_time(busy.sent, idle.sent, new.sent))], max_open=2)
    assert {row["client_port"]: row["end_reason"] for row in rows} == {
        40000: "open",
        40001: "evicted",
        40002: "open",
    }
    assert totals["evicted_open"] == 1


def test_a_reset_after_its_row_was_written_is_counted_and_makes_no_row():
    talks = [talk(index).connect(index).close(index + 0.5) for index in range(5)]
    talks[0].down(100, "R")
    rows, totals = track([pcap(by_time(*(each.sent for each in talks)))], max_closed=2)
    assert [row["packets"] for row in rows] == [6] * 5
    assert (totals["stragglers"], totals["evicted_open"]) == (1, 0)


def test_a_connect_that_was_taken_for_given_up_can_still_be_answered():
    slow = talk(0)
    slow.syn(0)
    slow.connect(500)
    rows, _ = track([pcap(by_time(slow.sent, talk(1).connect(300).sent))])
    assert (rows[0]["handshake"], rows[0]["syn_retries"], len(rows)) == ("connected", 1, 2)
