import functools
import gzip
import ipaddress
import itertools

from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from tests.capture.captures import assert_has, pcap_of_frames, track
from tests.capture.wire import network
from tests.capture.wrappings import TUNNELS, WRAPPINGS
from tests.scenarios.recordings import RECORDINGS

CAPTURES = [path for recording in RECORDINGS for path in recording.captures]
TIGHT = {"max_waiting": 3, "max_open": 3, "max_closed": 2}

words, ports = st.integers(0, 2**32 - 1), st.integers(1, 65535)
unmapped = st.ip_addresses(v=6).filter(lambda address: not address.ipv4_mapped)
address_pairs = st.one_of(*(st.tuples(family, family) for family in (st.ip_addresses(v=4), unmapped)))


@functools.cache
def contents(path):
    return gzip.decompress(path.read_bytes())


@given(
    st.sampled_from(CAPTURES), st.lists(st.integers(1, 3000), min_size=1, max_size=8), words, st.booleans()
)
def test_any_chunking_and_any_seed_give_the_same_rows_in_the_same_order(path, sizes, seed, tight):
    data, limits = contents(path)[:30_000], TIGHT if tight else {}
    cuts = itertools.takewhile(lambda cut: cut < len(data), itertools.accumulate(itertools.cycle(sizes)))
    chunks = [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]
    assert track(chunks, seed, **limits) == track([data], **limits)


@given(st.sampled_from(list(WRAPPINGS)), address_pairs, ports, ports, words, ports, st.binary(max_size=40))
def test_the_decoder_agrees_with_scapy(name, addresses, client_port, server_port, isn, mss, data):
    link, wrap = WRAPPINGS[name]
    options = [("NOP", None), ("WScale", 7), ("MSS", mss), ("SAckOK", b"")]
    syn = TCP(sport=client_port, dport=server_port, seq=isn, options=options)
    built = network(*map(str, addresses)) / syn / data
    ip = type(built)(bytes(built))
    (row,), _ = track([pcap_of_frames([(0, bytes(wrap(built)))], link)])
    assert [ipaddress.ip_address(row[end]) for end in ("client_ip", "server_ip")] == [
        ipaddress.ip_address(text) for text in (ip.src, ip.dst)
    ]
    assert_has(row, client_port=ip.sport, server_port=ip.dport, isn=ip.seq, mss=dict(ip[TCP].options)["MSS"])
    assert row["client_bytes"] == len(data)


@given(st.sampled_from(["vxlan", "geneve", "gre", "nvgre", "ip in ipv6"]), address_pairs, words)
def test_a_tunnels_innermost_header_is_the_one_that_scapy_finds(name, addresses, isn):
    frame = bytes(TUNNELS[name](network(*map(str, addresses)) / TCP(sport=40000, dport=6443, seq=isn)))
    segment = Ether(frame)[TCP]
    (row,), _ = track([pcap_of_frames([(0, frame)])])
    assert ipaddress.ip_address(row["server_ip"]) == ipaddress.ip_address(segment.underlayer.dst)
    assert row["isn"] == segment.seq


@given(
    st.sampled_from(CAPTURES), st.lists(st.tuples(st.integers(24, 8000), st.integers(0, 255)), max_size=30)
)
def test_a_corrupted_capture_still_gives_sound_rows(path, changes):
    data = bytearray(contents(path)[:8001].ljust(8001, b"\0"))
    for offset, byte in changes:
        data[offset] = byte
    rows, totals = track([bytes(data)], **TIGHT)
    assert sum(row["packets"] for row in rows) <= totals["frames"]
    assert len({row["id"] for row in rows}) == len(rows)
    for row in rows:
        assert totals["start_us"] <= row["start_time"] <= row["last_activity"] <= totals["clock_us"]
        assert row["end_time"] is None or row["start_time"] <= row["end_time"]
        assert (row["end_time"] is None) == (row["end_reason"] == "open")
