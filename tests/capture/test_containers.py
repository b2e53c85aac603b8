import bz2
import gzip
import lzma
import random
import struct

import pyarrow as pa
import pytest

from dialtrace.capture import reader
from dialtrace.errors import DialtraceError
from tests.capture.captures import RAW, Pcapng, assert_has, linked, pcap, pcap_of_frames, replay_bytes
from tests.capture.wire import Talk, whole_talk
from tests.rows import T0, at

SENT = whole_talk()
PLAIN = pcap(SENT)
FOURTH_RECORD = len(pcap(SENT[:3]))
CODECS = {
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "xz": lzma.compress,
    "bzip2": bz2.compress,
}


def same_rows_without_complaint(data):
    rows, info = replay_bytes(data)
    return rows == replay_bytes(PLAIN)[0] and not info.warnings


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("magic", [0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34], ids=["micro", "nano", "modified"])
def test_every_kind_of_pcap_gives_the_same_rows(magic, order):
    assert same_rows_without_complaint(pcap(SENT, magic=magic, order=order))


def test_pcap_files_joined_with_cat_are_one_capture():
    assert same_rows_without_complaint(pcap(SENT[:4]) + pcap(SENT[4:], order=">"))


def test_each_pcapng_section_has_its_own_byte_order_and_interfaces():
    first = Pcapng("<").interface(RAW).interface().packets(SENT[:4], interface=1)
    second = Pcapng(">").interface(RAW).block(0x7777, b"unknown").packets(SENT[4:], RAW)
    (row,), _ = replay_bytes(first.data + second.data)
    assert_has(row, packets=9, last_frame=9, server_bytes=200, end_time=at(0.02))


@pytest.mark.parametrize(
    ("resolution", "offset_s", "ticks", "time_us"),
    [
        (9, 0, T0 * 1000 + 1999, T0 + 1),
        (3, 0, T0 // 1000 + 7, T0 + 7000),
        (0x80 | 10, 0, T0 // 10**6 * 1024 + 512, T0 + 500_000),
        (12, T0 // 10**6, 5 * 10**12, T0 + 5_000_000),
        (6, -3600, T0, T0 - 3600 * 10**6),
        (0, 0, 2**63, 253402300799 * 10**6),  # no later than Python's last date
    ],
)
def test_pcapng_times_follow_the_interfaces_resolution_and_offset(resolution, offset_s, ticks, time_us):
    file = Pcapng().interface(options={9: bytes([resolution]), 14: struct.pack("<q", offset_s)})
    (row,), _ = replay_bytes(file.packet(linked(SENT[0]), ticks).data)
    assert row["start_time"] == time_us


def test_simple_and_obsolete_packet_blocks_are_packets():
    file = Pcapng().interface(snap=70).packets(SENT[:3])
    request, reply = linked(SENT[3]), linked(SENT[4])
    file.block(3, file.pack("I", len(request)) + request[:70])
    file.block(2, file.pack("HH4I", 0, 0, *divmod(at(1), 2**32), len(reply), len(reply)) + reply)
    (row,), _ = replay_bytes(file.data)
    assert_has(row, client_bytes=100, client_data_time=at(0.002), server_bytes=200, server_data_time=at(1))


def test_a_custom_block_takes_a_frame_number_as_in_wireshark():
    (row,), _ = replay_bytes(Pcapng().interface().block(0xBAD, bytes(8)).packets(SENT).data)
    assert row["first_frame"] == 2


def test_the_drops_that_dumpcap_reports_are_lost_packets():
    file = Pcapng().interface().interface().packets(SENT)
    file.packet(linked(SENT[-1]), interface=1, options={4: file.pack("Q", 2)})
    for so_far in (3, 5):
        file.block(5, file.pack("III", 0, 0, 0), {5: file.pack("Q", so_far)})
    assert replay_bytes(file.data)[1].lost == {"packets dropped while capturing": 7}


@pytest.mark.parametrize(
    ("tail", "problem"),
    [
        (PLAIN[FOURTH_RECORD : FOURTH_RECORD + 9], "cut off"),
        (PLAIN[FOURTH_RECORD : FOURTH_RECORD + 30], "cut off"),
        (struct.pack("<4I", 1, 0, 3 << 30, 3 << 30) + bytes(99), "impossible size"),
        (bytes(4096), "zeros"),
    ],
    ids=["in a header", "in a packet", "gigabytes", "zeros"],
)
def test_a_damaged_pcap_gives_its_rows_so_far_and_the_offset(tail, problem):
    (row,), info = replay_bytes(PLAIN[:FOURTH_RECORD] + tail)
    (warning,) = info.warnings
    assert row["packets"] == 3
    assert problem in warning and f"offset {FOURTH_RECORD}" in warning


@pytest.mark.parametrize(
    "tail",
    [
        struct.pack("<III", 6, 0, 0),
        struct.pack("<III", 6, 1 << 31, 0),
        struct.pack("<IIII", 6, 16, 0, 20),
        struct.pack("<8I", 6, 32, 9, 0, 0, 0, 0, 32),
        struct.pack("<8I", 6, 32, 0, 0, 0, 999, 999, 32),
    ],
    ids=["no length", "gigabytes", "lengths differ", "no such interface", "overflowing packet"],
)
def test_a_damaged_pcapng_gives_its_rows_so_far_and_the_offset(tail):
    sound = Pcapng().interface().packets(SENT[:3]).data
    (row,), info = replay_bytes(sound + tail)
    assert row["packets"] == 3
    assert "damaged" in info.warnings[0] and f"offset {len(sound)}" in info.warnings[0]


def test_a_capture_of_no_packets_has_no_rows_and_no_clock():
    rows, info = replay_bytes(pcap([]))
    assert (rows, info.clock_us, info.warnings) == ([], None, ())


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"", "is empty"),
        (PLAIN[:10], "before its first packet"),
        (b"12:00:01.5 IP 192.0.2.10.40000 > 192.0.2.20.6443: Flags [S]\n", "tcpdump -w"),
        (b"snoop\0\0\0" + bytes(40), "snoop.*editcap -F pcapng"),
        (gzip.compress(b"GMBU" + bytes(40)), "Network Monitor.*editcap"),
        (PLAIN.decode("latin-1").encode("utf-16"), "PowerShell"),
        (b"PK\3\4" + bytes(40), "archive"),
        (b"\x7fELF" + bytes(40), "not a pcap.*editcap"),
        (b"\x1f\x8b" + bytes(40), "damaged gzip"),
        (gzip.compress(gzip.compress(gzip.compress(PLAIN))), "more than 2 times"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_capture_is_refused_with_advice(data, advice):
    with pytest.raises(DialtraceError, match=advice):
        replay_bytes(data)


@pytest.mark.parametrize("codec", CODECS)
def test_compression_changes_nothing_even_in_several_streams_or_twice(codec):
    compress = CODECS[codec]
    assert same_rows_without_complaint(compress(PLAIN))
    assert same_rows_without_complaint(compress(PLAIN[:5]) + compress(PLAIN[5:]) + bytes(8))
    assert same_rows_without_complaint(compress(gzip.compress(PLAIN)))


@pytest.fixture(scope="module")
def long_capture():
    """3 MB that hardly compress: a connection, then noise."""
    noise = random.Random(1)
    filler = pcap_of_frames([(1, bytes(12) + b"\x88\xb5" + noise.randbytes(1000)) for _ in range(3000)])
    return PLAIN + filler[24:]


@pytest.mark.parametrize("codec", CODECS)
def test_a_compressed_capture_that_is_cut_off_keeps_its_rows(codec, long_capture):
    packed = CODECS[codec](long_capture[:1_500_000])
    rows, info = replay_bytes(packed[:-1000])
    assert rows[0]["packets"] == 9 and info.seen > 800
    assert f"cut off in the middle of its {codec} data at byte offset" in info.warnings[0]


def test_a_bad_gzip_checksum_loses_no_packet():
    rows, info = replay_bytes(gzip.compress(PLAIN)[:-8] + bytes(8))
    assert rows[0]["packets"] == 9
    assert "damaged gzip data" in info.warnings[0]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["plain", "gzip"])
def test_a_capture_larger_than_all_the_buffers_is_read_ahead_in_order(pack, long_capture):
    data = long_capture + long_capture[24:] * 6
    (row,), info = replay_bytes(pack(data + b"cut"))
    assert (row["packets"], info.seen) == (7 * 9, 7 * 3009)
    assert f"cut off at byte offset {len(data)}" in info.warnings[0]


def test_a_compression_bomb_is_stopped_early_and_its_rows_are_kept():
    talk = Talk()
    talk.syn()
    filler = CODECS["zstd"](pcap_of_frames([(1, bytes(200_000))] * 80)[24:])
    rows, info = replay_bytes(CODECS["zstd"](pcap(talk.sent)) + filler * 1000)  # 16 GB
    assert len(rows) == 1 and info.seen * 200_000 < 2 * reader.BOMB_BYTES
    assert "compression bomb" in info.warnings[0]


def test_a_bomb_of_tiny_packets_is_stopped_by_their_number():
    filler = CODECS["zstd"](pcap([Talk().syn()])[24:] * 100_000)
    _, info = replay_bytes(CODECS["zstd"](PLAIN) + filler * 30)
    assert info.seen < 2 * reader.BOMB_PACKETS and "more packets than bytes" in info.warnings[0]


def test_a_bomb_of_padding_inside_a_second_compression_is_stopped_too():
    padding = CODECS["zstd"](bytes(16 << 20))
    rows, info = replay_bytes(CODECS["zstd"](gzip.compress(PLAIN)) + padding * 1000)  # 16 GB
    assert len(rows) == 1 and "compression bomb" in info.warnings[0]
