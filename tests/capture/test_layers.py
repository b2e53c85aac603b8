import pytest
from scapy.layers.inet import IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    IPv6ExtHdrSegmentRouting,
    fragment6,
)
from scapy.layers.l2 import Dot1Q
from scapy.packet import Raw

from dialtrace.errors import DialtraceError
from tests.capture.captures import Pcapng, assert_has, pcap, pcap_of_frames, replay_bytes, row_of
from tests.capture.wire import (
    CLIENT,
    CLIENT6,
    ROUTER6,
    SERVER,
    SERVER6,
    Sent,
    Talk,
    client_hello,
    ethernet,
    whole_talk,
)
from tests.capture.wrappings import OUTER, TUNNELS, WRAPPINGS

SYN = TCP(sport=40000, dport=6443, seq=7)


@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
@pytest.mark.parametrize("name", WRAPPINGS)
def test_every_link_and_tunnel_gives_the_innermost_connection(name, client, server):
    link, wrap = WRAPPINGS[name]
    frames = [(each.seconds, bytes(wrap(each.packet))) for each in whole_talk(client=client, server=server)]
    (row,), info = replay_bytes(pcap_of_frames(frames, link))
    assert_has(row, client_ip=client, server_ip=server, handshake="connected", packets=9, server_bytes=200)
    assert not info.skipped


@pytest.mark.parametrize(
    "packet",
    [
        IP(src=CLIENT, dst=SERVER, options=[IPOption_Router_Alert()]) / SYN,
        IP(src=CLIENT, dst=SERVER, proto=51) / Raw(b"\6\4" + bytes(22) + bytes(SYN)),
        IPv6(src=CLIENT6, dst=SERVER6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / SYN,
        IPv6(src=CLIENT6, dst=SERVER6) / IPv6ExtHdrFragment() / SYN,
        IPv6(src=CLIENT6, dst=ROUTER6) / IPv6ExtHdrRouting(addresses=[SERVER6]) / SYN,
        IPv6(src=CLIENT6, dst=ROUTER6) / IPv6ExtHdrSegmentRouting(addresses=[SERVER6, ROUTER6]) / SYN,
    ],
    ids=["options", "authentication", "extensions", "atomic fragment", "routing", "segment routing"],
)
def test_ip_options_and_extension_headers_are_stepped_over(packet):
    server = SERVER if packet.version == 4 else SERVER6
    assert_has(row_of([Sent(0, packet)]), server_ip=server, server_port=6443, isn=7, client_bytes=0)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_a_fragmented_segment_counts_once_and_whole(client, server, backwards):
    talk, hello = Talk(client, server).connect(), client_hello(padding=900)
    talk.up(0.01, "PA", hello)
    packet = talk.unseen().packet
    if packet.version == 4:
        pieces = fragment(packet, 16)  # cuts the TCP header too
    else:
        pieces = fragment6(IPv6(src=client, dst=server) / IPv6ExtHdrFragment(id=9) / packet[TCP], 200)
    row = row_of(talk.sent + [Sent(0.01, piece) for piece in pieces[:: -1 if backwards else 1]])
    assert_has(row, packets=4, client_bytes=len(hello), sni="api.example")


def test_a_fragmented_tunnel_is_read_under_a_short_snap_length():
    talk = Talk().connect()
    talk.up(0.01, "PA", 1400)
    pieces = fragment(OUTER / talk.unseen().packet, 1000)
    assert_has(row_of(talk.sent + [Sent(0.01, piece) for piece in pieces], snap=96), client_bytes=1400)


def test_fragments_that_never_join_are_counted():
    pieces = fragment(IP(src=CLIENT, dst=SERVER) / SYN / bytes(100), 40)
    rows, info = replay_bytes(pcap([Sent(0, piece) for piece in pieces[:-1]]))
    assert (rows, info.skipped) == ([], {"incomplete IP fragments": 2})


@pytest.mark.parametrize(("client", "server", "field"), [(CLIENT, SERVER, "len"), (CLIENT6, SERVER6, "plen")])
def test_an_offloaded_frame_with_length_0_is_as_long_as_it_was_on_the_wire(client, server, field):
    talk = Talk(client, server).connect()
    setattr(talk.up(0.01, "PA", 30_000).packet, field, 0)
    assert row_of(talk.sent, snap=96)["client_bytes"] == 30_000


def test_a_tcp_header_cut_just_after_its_flags_still_counts():
    assert_has(row_of(whole_talk(), snap=48), handshake="connected", server_bytes=200, mss=None)


def nested(depth):
    packet = IP(src=CLIENT, dst=SERVER) / SYN
    for _ in range(depth):
        packet = IP(src=OUTER.src, dst=OUTER.dst, proto=4) / Raw(bytes(packet))
    return packet


@pytest.mark.parametrize(
    ("frame", "snap", "reason"),
    [
        (ethernet(IP(src=CLIENT, dst=SERVER) / SYN), 40, "headers cut off by the snap length"),
        (TUNNELS["vxlan"](IP(src=CLIENT, dst=SERVER) / SYN), 96, "headers cut off by the snap length"),
        (ethernet(IP(src=CLIENT, dst=SERVER, ihl=3) / SYN), 999, "malformed"),
        (ethernet(IP(src=CLIENT, dst=SERVER, len=30) / SYN), 999, "malformed"),
        (ethernet(IP(src=CLIENT, dst=SERVER) / TCP(dataofs=15)), 999, "malformed"),
        (ethernet(nested(200)), 9999, "nested too deep"),
        (ethernet(Dot1Q(type=0x8100) / Raw(b"\0\1\x81\0" * 5000)), 99999, "nested too deep"),
        (ethernet(IP(src=CLIENT, dst=SERVER, proto=50) / bytes(40)), 999, "encrypted (ESP or MACsec)"),
    ],
    ids=range(8),
)
def test_what_cannot_be_decoded_is_counted_by_reason(frame, snap, reason):
    rows, info = replay_bytes(pcap_of_frames([(0, bytes(frame))], snap=snap))
    assert (rows, info.skipped, info.seen) == ([], {reason: 1}, 1)


def test_other_protocols_are_not_counted_as_skipped():
    rows, info = replay_bytes(
        pcap([Sent(3, IP(src=CLIENT, dst=SERVER) / UDP(dport=53) / bytes(200))], snap=64)
    )
    assert (rows, info.skipped, info.seen) == ([], {}, 1)


def test_an_unsupported_link_type_is_named_with_the_command_that_converts_it():
    with pytest.raises(DialtraceError, match=r"link type 105 \(IEEE 802.11\).*editcap"):
        replay_bytes(pcap_of_frames([(0, bytes(60))], 105))


def test_an_unsupported_interface_beside_a_supported_one_is_a_warning():
    file = Pcapng().interface().interface(220).packet(bytes(64), interface=1).packets(whole_talk())
    rows, info = replay_bytes(file.data)
    assert (len(rows), info.skipped) == (1, {"unsupported link type": 1})
    assert "USB" in info.warnings[0]
