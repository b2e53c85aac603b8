"""Every link layer and tunnel, as a function that wraps an IP packet. The fuzzer starts from these too."""

import struct

from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III, ERSPAN_PlatformSpecific
from scapy.contrib.geneve import GENEVE, GeneveOptions
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Dot3
from scapy.layers.ppp import PPPoE
from scapy.layers.vxlan import VXLAN
from scapy.packet import Raw

from tests.capture.wire import CLIENT_MAC, SERVER_MAC, ethernet

OUTER = IP(src="203.0.113.1", dst="203.0.113.2")
OUTER6 = IPv6(src="2001:db8:ffff::1", dst="2001:db8:ffff::2")


def _type(ip):
    return 0x0800 if ip.version == 4 else 0x86DD


def _ppp(ip):
    return (b"\x00\x21" if ip.version == 4 else b"\x00\x57") + bytes(ip)


def _family(ip, order, ipv6):
    return struct.pack(f"{order}I", 2 if ip.version == 4 else ipv6) + bytes(ip)


def _nflog(ip):
    prefix = struct.pack("<HH", 9, 10) + b"drop\0\0\0\0"
    family = 2 if ip.version == 4 else 10
    return bytes([family, 0, 0, 0]) + prefix + struct.pack("<HH", len(ip) + 4, 9) + bytes(ip)


def _udp(port, payload, outer=OUTER):
    return ethernet(outer / UDP(sport=50000, dport=port) / Raw(bytes(payload)))


def _over(protocol, payload):
    return ethernet(IP(src=OUTER.src, dst=OUTER.dst, proto=protocol) / Raw(bytes(payload)))


def _gre(payload, **fields):
    return _over(47, GRE(**fields) / Raw(bytes(payload)))


def _labelled(payload):
    return ethernet(MPLS(label=16, s=0) / MPLS(label=17, s=1) / Raw(bytes(payload)), type=0x8847)


def _geneve(ip):
    options = [GeneveOptions(classid=0x102, type=0x80, data=b"\0\1\0\2")]
    return _udp(6081, GENEVE(vni=7, proto=0x6558, options=options) / ethernet(ip))


def _gtp(ip):
    return _udp(
        2152, struct.pack("!BBHIHBB", 0x34, 0xFF, len(ip) + 8, 1, 0, 0, 0x85) + b"\1\0\1\0" + bytes(ip)
    )


LINKS = {
    "ethernet": (1, ethernet),
    "ethernet with a trailer": (1, lambda ip: bytes(ethernet(ip)) + b"\xfc" * 4),
    "vlan": (1, lambda ip: ethernet(Dot1Q(vlan=5) / ip)),
    "qinq": (1, lambda ip: ethernet(Dot1AD(vlan=4) / Dot1Q(vlan=5) / ip)),
    "old qinq": (1, lambda ip: ethernet(Dot1Q(vlan=4) / Dot1Q(vlan=5) / ip, type=0x9100)),
    "snap": (1, lambda ip: Dot3(src=CLIENT_MAC, dst=SERVER_MAC) / LLC() / SNAP(code=_type(ip)) / ip),
    "pppoe": (1, lambda ip: ethernet(PPPoE(sessionid=3) / Raw(_ppp(ip)))),
    "mpls": (1, _labelled),
    "pseudowire": (1, lambda ip: _labelled(bytes(4) + bytes(ethernet(ip)))),
    "pseudowire without a control word": (1, lambda ip: _labelled(ethernet(ip))),
    "sll": (113, lambda ip: CookedLinux(lladdrtype=1) / ip),
    "sll with a vlan": (113, lambda ip: CookedLinux(lladdrtype=1, proto=0x8100) / Dot1Q(vlan=5) / ip),
    "sll2": (276, lambda ip: CookedLinuxV2(lladdrtype=1) / ip),
    **{f"raw {link}": (link, bytes) for link in (12, 14, 101, 228, 229)},
    "macos loopback": (0, lambda ip: _family(ip, "<", 30)),
    "big-endian freebsd loopback": (0, lambda ip: _family(ip, ">", 28)),
    "openbsd loopback": (108, lambda ip: _family(ip, ">", 24)),
    "nflog": (239, _nflog),
    "ppp": (9, _ppp),
    "ppp with a short protocol": (9, lambda ip: _ppp(ip)[1:]),
    "ppp in hdlc": (50, lambda ip: b"\xff\x03" + _ppp(ip)),
    "ppp with direction": (204, lambda ip: b"\x01" + _ppp(ip)),
    "bare pppoe": (51, lambda ip: PPPoE(sessionid=3) / Raw(_ppp(ip))),
    "cisco hdlc": (104, lambda ip: struct.pack("!HH", 0x0F00, _type(ip)) + bytes(ip)),
}

TUNNELS = {
    "vxlan": lambda ip: _udp(4789, VXLAN(flags=8, vni=7) / ethernet(ip)),
    "flannel's vxlan": lambda ip: _udp(8472, VXLAN(flags=8, vni=1) / ethernet(ip)),
    "vxlan over ipv6": lambda ip: _udp(4789, VXLAN(flags=8, vni=7) / ethernet(ip), OUTER6),
    "vxlan-gpe": lambda ip: _udp(4790, bytes([12, 0, 0, 1 + (ip.version == 6), 0, 0, 7, 0]) + bytes(ip)),
    "geneve": _geneve,
    "geneve without ethernet": lambda ip: _udp(6081, GENEVE(proto=_type(ip)) / ip),
    "ip in ip": lambda ip: ethernet(OUTER / ip),
    "ip in ipv6": lambda ip: ethernet(OUTER6 / ip),
    "gre": lambda ip: _gre(ip, proto=_type(ip)),
    "gre with every field": lambda ip: _gre(
        ip, proto=_type(ip), chksum_present=1, key_present=1, seqnum_present=1
    ),
    "nvgre": lambda ip: _gre(ethernet(ip), proto=0x6558, key_present=1),
    "pptp": lambda ip: _over(47, struct.pack("!HHIII", 0x3081, 0x880B, 0, 1, 1) + _ppp(ip)),
    "erspan 1": lambda ip: _gre(ethernet(ip), proto=0x88BE),
    "erspan 2": lambda ip: _gre(ERSPAN_II() / ethernet(ip), proto=0x88BE, seqnum_present=1),
    "erspan 3": lambda ip: _gre(ERSPAN_III(o=0) / ethernet(ip), proto=0x22EB),
    "erspan 3 with a subheader": lambda ip: _gre(
        ERSPAN_III(o=1) / ERSPAN_PlatformSpecific() / ethernet(ip), proto=0x22EB
    ),
    "gre in udp": lambda ip: _udp(4754, GRE(proto=_type(ip)) / ip),
    "mpls in udp": lambda ip: _udp(6635, MPLS(s=1) / ip),
    "etherip": lambda ip: _over(97, b"\x30\0" + bytes(ethernet(ip))),
    "gtp": _gtp,
    "tzsp": lambda ip: _udp(37008, b"\1\0\0\1\0\x0a\1\7\1" + bytes(ethernet(ip))),
    "geneve mirrored by erspan": lambda ip: _gre(_geneve(ip), proto=0x88BE),
}

WRAPPINGS = {**LINKS, **{name: (1, wrap) for name, wrap in TUNNELS.items()}}
