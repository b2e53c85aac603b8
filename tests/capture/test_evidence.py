"""The packets behind a row: finding, describing and saving them."""

import pytest
from scapy.utils import rdpcap

from dialtrace.capture.dissect import details, summary
from dialtrace.capture.evidence import write_evidence
from dialtrace.capture.packets import Packet, packets_of
from dialtrace.errors import DialtraceError
from tests.capture.captures import SLL2, assert_has, by_time, linked, pcap, replay_paths
from tests.capture.test_neighbours import A, B, claim
from tests.capture.wire import CLIENT6, SERVER6, Talk, client_hello, icmp_about, whole_talk
from tests.capture.wrappings import WRAPPINGS
from tests.rows import at

REJECTED = Talk(ports=(40001, 10250), isn=77 << 20).syn(0.0015)
SENT = by_time(whole_talk(), [REJECTED, icmp_about(REJECTED, 0.0016, 13)])


@pytest.fixture
def capture(tmp_path):
    (tmp_path / "node.pcap").write_bytes(pcap(SENT))
    return [str(tmp_path / "node.pcap")]


def packet(data, link_type=1, wire_length=None):
    return Packet(1, 0, link_type, data, wire_length or len(data), True)


def test_a_rows_packets_include_the_icmp_errors_about_it(capture):
    found = packets_of(capture, [3, 2], 10)
    assert found == {
        3: [
            Packet(3, at(0.0015), 1, linked(SENT[2]), len(linked(SENT[2])), True),
            Packet(4, at(0.0016), 1, linked(SENT[3]), len(linked(SENT[3])), False),
        ]
    }


def test_over_the_limit_the_first_and_the_last_packets_are_kept(capture):
    assert [each.frame for each in packets_of(capture, [1], 5)[1]] == [1, 2, 5, 10, 11]


def test_evidence_is_a_pcapng_that_gives_the_same_rows(capture, tmp_path):
    (tmp_path / "other.pcap").write_bytes(pcap(whole_talk(client=CLIENT6, server=SERVER6), SLL2, snap=96))
    out = tmp_path / "evidence.pcapng"
    sources = [(capture, {3: "firewall-reject: é\x1b"}), ([str(tmp_path / "other.pcap")], {1: "healthy"})]
    assert write_evidence(out, sources) == 11
    healthy, rejected = replay_paths(out)[0]
    assert_has(rejected, handshake="unreachable", start_time=at(0.0015))
    assert_has(healthy, client_ip=CLIENT6, server_bytes=200)
    assert rdpcap(str(out))[2].comments == ["firewall-reject: é\\x1b (frame 3 of the original)".encode()]


def test_evidence_of_a_contested_address_holds_the_claims(tmp_path):
    claims = [claim(seconds, (A, B)[seconds % 2]) for seconds in range(1, 30)]
    (tmp_path / "vip.pcap").write_bytes(pcap(Talk().connect().sent + claims))
    write_evidence(tmp_path / "out", [([str(tmp_path / "vip.pcap")], {1: "duplicate-vip"})])
    assert replay_paths(tmp_path / "out")[0][0]["rival_mac"] == B


def test_with_no_packets_no_file_is_made(capture, tmp_path):
    assert write_evidence(tmp_path / "out", [(capture, {999: "gone"})]) == 0
    assert not (tmp_path / "out").exists()


def test_evidence_never_replaces_its_capture(capture, tmp_path):
    with pytest.raises(DialtraceError, match="also an input"):
        write_evidence(tmp_path / "node.pcap", [(capture, {1: "x"})])


@pytest.mark.parametrize("name", ["ethernet", "sll2", "raw 101", "geneve", "flannel's vxlan", "nflog"])
def test_a_summary_gives_the_inner_segment_at_its_length_on_the_wire(name):
    link, wrap = WRAPPINGS[name]
    hello = client_hello(padding=500)
    data = bytes(wrap(Talk(CLIENT6, SERVER6, isn=9).up(0, "PA", hello, ack=5).packet))
    assert summary(packet(data[:-400], link, len(data))) == (
        f"[2001:db8::10]:40000 > [2001:db8::20]:6443 PSH,ACK seq 10 ack 5 len {len(hello)} TLS ClientHello"
    )


def test_an_icmp_error_is_summarised_as_itself():
    assert (
        summary(packet(linked(SENT[3])))
        == "192.0.2.1 > 192.0.2.10 ICMP dest-unreach communication-prohibited"
    )


def test_details_list_the_fields_and_keep_payload_from_the_terminal():
    text = details(packet(linked(Talk().up(0, "PA", b"\x1b[2Jhello"))))
    assert "dport       6443" in text and ".[2Jhello" in text and "\x1b" not in text


@pytest.mark.parametrize("name", ["ethernet", "geneve", "sll2", "nflog"])
def test_a_packet_cut_anywhere_can_be_shown(name):
    link, wrap = WRAPPINGS[name]
    for data in (bytes(wrap(SENT[0].packet)), bytes(wrap(SENT[3].packet))):
        for size in range(len(data)):
            cut = packet(data[:size], link, len(data))
            assert summary(cut) and details(cut).startswith(f"Frame 1: {len(data)} bytes, {size} captured")
