"""The few events and settings that Python writes. native/inputs.h and bpf/events.h have their layouts."""

import struct
import time
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address
from operator import or_

from dialtrace.probes.drop_reasons import class_of

_HEAD = struct.Struct("=HBBIQ")
_REASON_COUNT = 256
_SETTINGS = struct.Struct(f"=IIII{_REASON_COUNT}s8192s")
SETTINGS_BYTES = _SETTINGS.size
EXCHANGE_BYTES = 176
_CLOCK_MONOTONIC_COARSE = 6  # advances once a jiffy


class EventKind(IntEnum):
    CLOCK = 64
    REASON = 65
    ADDRESS = 66
    NETNS_SURVEYED = 69
    SURVEY_DONE = 70
    PORT = 72
    NAME = 73
    ROUTE = 74
    READS_PAYLOAD = 75


def event(kind: int, body: bytes = b"", *, netns: int = 0, time_ns: int = 0, state: int = 0) -> bytes:
    return _HEAD.pack(_HEAD.size + len(body), kind, state, netns, time_ns) + body


def reason_events(reasons: Mapping[int, str]) -> bytes:
    return b"".join(
        event(EventKind.REASON, struct.pack("=I60s", code, name.encode())) for code, name in reasons.items()
    )


def packed(address: IPv4Address | IPv6Address) -> bytes:
    return address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed


def address_events(addresses: Iterable[IPv4Address | IPv6Address]) -> bytes:
    return b"".join(event(EventKind.ADDRESS, packed(address)) for address in addresses)


def port_events(ports: Iterable[int]) -> bytes:
    return b"".join(event(EventKind.PORT, struct.pack("=I4x", port)) for port in ports)


def name_events(names: Iterable[str]) -> bytes:
    return b"".join(event(EventKind.NAME, struct.pack("255sx", name.encode())) for name in names)


def route_event(netns: int, address: bytes, error: int) -> bytes:
    return event(EventKind.ROUTE, struct.pack("=16sI4x", address, error), netns=netns)


def unpacked(address: bytes) -> IPv4Address | IPv6Address:
    return IPv6Address(address).ipv4_mapped or IPv6Address(address)


def survey_closing(limits: Mapping[int, tuple[bool, int, int]], start_ns: int) -> bytes:
    """Say which namespaces a survey listed in full, each with (conntrack is full, *listen drops)."""
    surveyed = b"".join(
        event(
            EventKind.NETNS_SURVEYED,
            struct.pack("=III4x", full, overflows % 2**32, drops % 2**32),
            netns=netns,
            time_ns=start_ns,
        )
        for netns, (full, overflows, drops) in limits.items()
    )
    return surveyed + event(EventKind.SURVEY_DONE, time_ns=start_ns)


def port_bits(ports: frozenset[int] | None) -> bytes:
    if ports is None:
        return b"\xff" * 8192
    bits = bytearray(8192)
    for port in ports:
        bits[port // 8] |= 1 << port % 8
    return bytes(bits)


def probe_settings(
    ports: frozenset[int] | None,
    namespaces: Collection[int] | None,
    reasons: Mapping[int, str],
    payload: bool,
) -> bytes:
    jiffy_us = round(time.clock_getres(_CLOCK_MONOTONIC_COARSE) * 1e6)
    classes = bytes(class_of(reasons.get(code)) for code in range(_REASON_COUNT))
    return _SETTINGS.pack(
        namespaces is None, min(namespaces or [0]), jiffy_us, payload, classes, port_bits(ports)
    )


def with_ports(settings: bytes, ports: frozenset[int]) -> bytes:
    *others, bits = _SETTINGS.unpack(settings)
    return _SETTINGS.pack(*others, bytes(map(or_, bits, port_bits(ports))))
