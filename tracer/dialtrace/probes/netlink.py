"""Listings from the kernel, for the calling thread's network namespace.

They are left as bytes for the native tracker: a netlink library would make objects for each socket.
"""

import os
import socket
import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

_HEADER = struct.Struct("=IHHII")
_ERROR, _DONE = 2, 3
_DUMP_REQUEST = 0x301
_LARGEST_ANSWER = 1 << 16

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_WITH_COUNTERS_AND_DROPS = 1 << 1 | 1 << 6  # INET_DIAG_INFO and INET_DIAG_SKMEMINFO
_LIVE_STATES = 0xFFE & ~(1 << 6 | 1 << 7)  # all but TIME_WAIT and CLOSE

_NETLINK_NETFILTER, _CONNTRACK_GET = 12, 0x101
_RTM_NEWADDR, _RTM_GETADDR = 20, 22
_IFA_ADDRESS, _IFA_LOCAL = 1, 2

# A full table is never still: entries expire, and are taken again, between a drop and our look.
_CONNTRACK_FULL_SHARE = 0.97


def tcp_sockets() -> Iterator[bytes]:
    for family in (socket.AF_INET, socket.AF_INET6):
        request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, _WITH_COUNTERS_AND_DROPS, _LIVE_STATES)
        yield from _dump(_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, request)


def conntrack_entries() -> Iterator[bytes]:
    if _conntrack_number("count"):  # asking would otherwise load the module
        yield from _dump(_NETLINK_NETFILTER, _CONNTRACK_GET, bytes(4))


def conntrack_is_full() -> bool:
    count = _conntrack_number("count")
    return count > 0 and count >= _conntrack_number("max") * _CONNTRACK_FULL_SHARE > 0


def _conntrack_number(name: str) -> int:
    try:
        return int(Path(f"/proc/sys/net/netfilter/nf_conntrack_{name}").read_bytes())
    except OSError:
        return 0


def listen_drops() -> tuple[int, int]:
    """The SYNs that met a full accept queue, and all that listeners have dropped."""
    names, counts = Path("/proc/thread-self/net/netstat").read_bytes().splitlines()[:2]
    counters = dict(zip(names.split(), counts.split(), strict=True))
    return int(counters[b"ListenOverflows"]), int(counters[b"ListenDrops"])


def addresses() -> list[IPv4Address | IPv6Address]:
    found = []
    for answer in _dump(socket.NETLINK_ROUTE, _RTM_GETADDR, bytes(8)):
        for kind, body in _records(answer, _HEADER):
            if kind == _RTM_NEWADDR:
                values = dict(_records(body[8:], struct.Struct("=HH")))
                packed = values.get(_IFA_LOCAL) or values.get(_IFA_ADDRESS, b"")
                if len(packed) in (4, 16):
                    found.append(ip_address(packed))
    return found


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes alike start with a length and a type."""
    at = 0
    while at + header.size <= len(data):
        size, kind, *_ = header.unpack_from(data, at)
        yield kind, data[at + header.size : at + size]
        at += max((size + 3) & ~3, header.size)


def _dump(protocol: int, kind: int, request: bytes) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as link:
        link.send(_HEADER.pack(_HEADER.size + len(request), kind, _DUMP_REQUEST, 0, 0) + request)
        while True:
            answer = link.recv(_LARGEST_ANSWER)
            if _HEADER.unpack_from(answer)[1] in (_ERROR, _DONE):
                if error := -struct.unpack_from("=i", answer, _HEADER.size)[0]:
                    raise OSError(error, os.strerror(error))
                return
            yield answer
            # The end may share a datagram with the last message. The next is queued before recv returns.
            try:
                link.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
