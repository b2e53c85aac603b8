"""Small captures that between them reach every part of the decoder."""

import gzip
import itertools
from collections.abc import Iterator

from scapy.layers.inet import TCP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, IPv6ExtHdrSegmentRouting, fragment6

from tests.capture import test_lookups as dns
from tests.capture import test_opening as opening
from tests.capture import test_path as path_tests
from tests.capture import wire
from tests.capture.captures import SLL, SLL2, Pcapng, linked, pcap, pcap_of_frames
from tests.capture.test_clock import busy, records, redated
from tests.capture.test_nat import BACKEND, NODE, through_a_node, troubled
from tests.capture.test_neighbours import A, B, claim
from tests.capture.test_stalls import stall, working
from tests.capture.wire import CLIENT, CLIENT6, SERVER, SERVER6, Sent, Talk, icmp_about
from tests.capture.wrappings import WRAPPINGS
from tests.scenarios.recordings import RECORDINGS


def seeds() -> Iterator[bytes]:
    for link, wrap in WRAPPINGS.values():
        frames = [
            (0, bytes(wrap(Talk(*ends).syn().packet))) for ends in ((CLIENT, SERVER), (CLIENT6, SERVER6))
        ]
        yield from (pcap_of_frames(frames, link, snap=snap) for snap in (9999, 64))
    for ends in ((CLIENT, SERVER), (CLIENT6, SERVER6)):
        for sent in _conversations(*ends):
            yield from (pcap(sent, link, snap=snap) for link, snap in ((1, 9999), (SLL2, 96)))
    for sent in _payloads():
        yield from (pcap(sent, SLL2, snap=snap) for snap in (9999, 100))
    steady = pcap(busy(12).sent, snap=66)
    for changed in (slice(0, 1), slice(20, 22), slice(20, None), slice(-1, None)):
        yield from (redated(steady, records(steady)[changed], by_s) for by_s in (-60, 86_400))
    for first in (0, 4):
        yield pcap(through_a_node(troubled()[first:], NODE, BACKEND), SLL, snap=80)
    for order in "<>":
        yield pcap(wire.whole_talk(), order=order, magic=0xA1B2CD34)
        file, syn = Pcapng(order), linked(Talk().syn())
        file.interface(options={9: b"\x8a", 14: bytes(8)}).packet(syn, options={2: b"\1\0\0\1", 4: bytes(8)})
        yield file.block(3, file.pack("I", len(syn)) + syn).block(5, bytes(12), {5: bytes(8)}).data
    yield from (gzip.decompress(path.read_bytes()) for recording in RECORDINGS for path in recording.captures)


def _payloads():
    hosts, query = (CLIENT, wire.ROUTER, dns.POD, dns.NODE), dns.datagram(0, dns.question())
    answer = dns.answer(SERVER, CLIENT, alias="lb.example")
    lookup = [dns.through_a_node(t, each, *hosts) for t, each in enumerate([dns.question()] * 2 + [answer])]
    yield [*itertools.chain(*lookup), *Talk().connect(3).sent]
    yield [query, icmp_about(query, 0.1, 3, quoted_bytes=28), icmp_about(query, 20, 3)]
    yield from (dns.over_tcp(split) for split in (False, True))
    yield path_tests.advertisements()
    yield opening.said((">", opening.connect("me:pw@[::1]:443")), ("<", opening.status(200))).sent
    yield opening.handshake((">", opening.FINISHED), ("<", opening.ALERT)).sent
    yield opening.handshake((">", wire.CHANGE_CIPHER_SPEC + opening.ALERT)).sent


def _conversations(client, server):
    talk, hello = Talk(client, server).connect(), wire.client_hello(padding=60)
    for start in (0, 50, 100):
        talk.up(0.01, "PA", hello[start : start + 50])
    talk.down(0.02, "PA", wire.SERVER_HELLO + wire.record(21, b"\2\x28"))
    talk.up(0.03, "PA", wire.CHANGE_CIPHER_SPEC + wire.ENCRYPTED)
    yield talk.close(1).sent
    yield talk.sent[:3] + talk.sent[5:2:-1]

    packet = talk.sent[3].packet
    if packet.version == 4:
        yield [Sent(0, piece) for piece in fragment(packet, 24)]
    else:
        header = IPv6(src=client, dst=server) / IPv6ExtHdrSegmentRouting(addresses=[server, client])
        yield [Sent(0, piece) for piece in fragment6(header / IPv6ExtHdrFragment() / packet[TCP], 120)]

    talk = working(client=client, server=server)
    stall(talk, talk.server, 2, 1300)
    yield [*talk.sent, icmp_about(talk.sent[-1], 4, 4, mtu=1280, quoted_bytes=60)]
    yield [talk.sent[0], icmp_about(talk.sent[0], 0.1, 1)]
    unsent = icmp_about(talk.sent[0], 0, 1)
    unsent.packet.src = client
    yield [unsent, *talk.sent[:3]]
    yield talk.sent[:3] + [claim(t, (A, B)[t % 2], server, reply=t > 2) for t in range(6)]
