"""Packets built with scapy, and conversations made of them."""

import itertools
import struct
from dataclasses import dataclass, field

from scapy.layers.inet import ICMP, IP, TCP
from scapy.layers.inet6 import ICMPv6DestUnreach, ICMPv6PacketTooBig, IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw

CLIENT, SERVER, ROUTER = "192.0.2.10", "192.0.2.20", "192.0.2.1"
CLIENT6, SERVER6, ROUTER6 = "2001:db8::10", "2001:db8::20", "2001:db8::1"
CLIENT_MAC, SERVER_MAC, OTHER_MAC = "02:00:00:00:00:10", "02:00:00:00:00:20", "02:00:00:00:00:30"
CLIENT_ISN, SERVER_ISN = 0x3A5C_0000, 0x9B1D_0000
RANDOM = bytes(range(1, 33))


@dataclass
class Sent:
    """An IP packet, and where and when the capture saw it."""

    seconds: float
    packet: Packet
    mac: str = CLIENT_MAC
    interface: int = 1
    outgoing: bool = False


def network(source, destination, **ipv4):
    return IPv6(src=source, dst=destination) if ":" in source else IP(src=source, dst=destination, **ipv4)


def ethernet(packet, mac=CLIENT_MAC, **fields):
    return Ether(src=mac, dst="02:00:00:00:00:ff", **fields) / packet


@dataclass
class End:
    address: str
    port: int
    next: int
    mac: str
    heard: int = 0
    ids: itertools.count = field(default_factory=lambda: itertools.count(700))


class Talk:
    """One connection, with the numbers that Linux would give it. Each method returns the packet sent."""

    def __init__(self, client=CLIENT, server=SERVER, ports=(40000, 6443), isn=CLIENT_ISN, timestamps=True):
        self.client = End(client, ports[0], isn + 1, CLIENT_MAC, heard=SERVER_ISN + 1)
        self.server = End(server, ports[1], SERVER_ISN + 1, SERVER_MAC, heard=isn + 1)
        self.isn, self.timestamps = isn, timestamps
        self.sent = []

    def send(
        self, end, seconds, flags="A", data=b"", *, seq=None, ack=None, lost=False, mss=None, window=500
    ):
        """A lost packet is captured but never arrives."""
        peer = self.server if end is self.client else self.client
        data = bytes(data)
        start = end.next if seq is None else seq
        finish = start + len(data) + ("F" in flags)
        end.next = max(end.next, finish)
        if not lost and start <= peer.heard:
            peer.heard = max(peer.heard, finish)
        options = [("MSS", mss)] if mss else []
        if self.timestamps:
            options += [("NOP", None), ("NOP", None), ("Timestamp", (5000 + int(seconds * 1000), 0))]
        ack = (end.heard if ack is None else ack) if "A" in flags else 0
        segment = TCP(
            sport=end.port, dport=peer.port, seq=start % 2**32, ack=ack % 2**32, flags=flags, window=window
        )
        segment.options = options
        packet = network(end.address, peer.address, id=next(end.ids), flags="DF") / segment
        self.sent.append(Sent(seconds, packet / Raw(data) if data else packet, end.mac))
        return self.sent[-1]

    def up(self, seconds, flags="A", data=b"", **options):
        return self.send(self.client, seconds, flags, data, **options)

    def down(self, seconds, flags="A", data=b"", **options):
        return self.send(self.server, seconds, flags, data, **options)

    def syn(self, *times):
        return [self.up(seconds, "S", seq=self.isn, mss=1460) for seconds in times or (0,)][-1]

    def syn_ack(self, seconds=0.001, mss=1460):
        return self.down(seconds, "SA", seq=SERVER_ISN, mss=mss)

    def refuse(self, seconds=0.001):
        return self.down(seconds, "RA", seq=0)

    def connect(self, seconds=0):
        self.syn(seconds)
        self.syn_ack(seconds + 0.001)
        self.up(seconds + 0.002)
        return self

    def exchange(self, seconds, request=100, reply=200):
        self.up(seconds, "PA", request)
        self.down(seconds + 0.001, "PA", reply)
        self.up(seconds + 0.002)
        return self

    def close(self, seconds):
        self.up(seconds, "FA")
        self.down(seconds + 0.001, "FA")
        self.up(seconds + 0.002)
        return self

    def unseen(self):
        """Take the latest packet out of the capture."""
        return self.sent.pop()


def whole_talk(**options):
    return Talk(**options).connect().exchange(0.01).close(0.02).sent


def later(seconds):
    """Unrelated traffic, which moves the capture's clock."""
    return [Sent(seconds, IP(src="198.51.100.1", dst="198.51.100.2") / ICMP())]


def icmp_about(sent, seconds, code, *, mtu=0, quoted_bytes=None):
    quote = Raw(bytes(sent.packet)[:quoted_bytes])
    if sent.packet.version == 4:
        error = ICMP(type=3, code=code, nexthopmtu=mtu)
        return Sent(seconds, IP(src=ROUTER, dst=sent.packet.src) / error / quote)
    error = ICMPv6PacketTooBig(mtu=mtu) if mtu else ICMPv6DestUnreach(code=code)
    return Sent(seconds, IPv6(src=ROUTER6, dst=sent.packet.src) / error / quote)


def record(kind, body):
    return struct.pack("!BHH", kind, 0x0303, len(body)) + body


def hello_message(name, padding=0):
    """The padding comes before the name, as a post-quantum key share may."""
    extensions = struct.pack("!HH", 21, padding) + bytes(padding)
    if name is not None:
        extensions += struct.pack("!HHHBH", 0, len(name) + 5, len(name) + 3, 0, len(name)) + name
    body = b"\x03\x03" + RANDOM + b"\x00" + b"\x00\x02\x13\x01" + b"\x01\x00"
    body += struct.pack("!H", len(extensions)) + extensions
    return b"\x01" + len(body).to_bytes(3) + body


def client_hello(name=b"api.example", padding=0):
    return record(22, hello_message(name, padding))


SERVER_HELLO = record(22, b"\x02\x00\x00\x26\x03\x03" + bytes(36))
CHANGE_CIPHER_SPEC = record(20, b"\x01")
ENCRYPTED = record(23, b"\xa7" * 53)
