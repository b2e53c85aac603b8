"""A packet in words. This is the one module that imports scapy, which is slow to load and under the GPL."""

import importlib
import logging
import struct
from functools import cache
from typing import Any

from dialtrace.capture.packets import Packet
from dialtrace.text import endpoint, printable

PAYLOAD_BYTES_SHOWN = 256

_RAW_IP, _NFLOG, _NFLOG_PAYLOAD = 101, 239, 9
_LAYERS = ("l2", "inet", "inet6", "ppp", "vxlan")
_CONTRIBUTED_LAYERS = ("erspan", "geneve", "mpls")
_TCP_FLAGS = (("SYN", 2), ("FIN", 1), ("RST", 4), ("PSH", 8), ("ACK", 16), ("URG", 32))
_TLS_RECORDS = {20: "change cipher spec", 21: "alert", 22: "handshake", 23: "data"}
_DOTS = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))
_TLS_HELLOS = {b"\x01\x00": "ClientHello", b"\x02\x00": "ServerHello"}


def summary(packet: Packet) -> str:
    """One line, such as `192.0.2.10:40000 > 192.0.2.13:10250 SYN seq 7 len 0`."""
    network = None
    layers = _layers_of(packet)
    for layer in layers:
        kind = type(layer).__name__
        if kind in ("IP", "IPv6"):
            network = layer
        elif network is not None and kind == "TCP":
            return _segment_summary(network, layer)
        elif network is not None and kind.startswith("ICMP"):
            what = layer.sprintf("ICMP %type% %code%") if kind == "ICMP" else layer.mysummary()
            return printable(f"{network.src} > {network.dst} {what or layer.name}")
        elif kind == "ARP":
            return printable(f"ARP {layer.psrc} is at {layer.hwsrc}")
    return " / ".join(layer.name for layer in layers if layer.name != "Raw") or f"{packet.wire_length} bytes"


def details(packet: Packet) -> str:
    """Every field of every header, then the start of the payload."""
    lines = [f"Frame {packet.frame}: {packet.wire_length} bytes, {len(packet.data)} captured"]
    for layer in _layers_of(packet):
        if layer.name in ("Raw", "Padding"):
            lines.append(f"{'Payload' if layer.name == 'Raw' else 'Padding'}: {len(layer.load)} bytes")
            lines += _hex_lines(layer.load[:PAYLOAD_BYTES_SHOWN])
            continue
        lines.append(layer.name)
        lines += [
            f"  {field.name:<12}{_value_of(layer, field)}"
            for field in layer.fields_desc
            if layer.fields.get(field.name) not in (None, [], b"")
        ]
    return "\n".join(map(printable, lines))


@cache
def _scapy() -> Any:
    logging.getLogger("scapy").setLevel(logging.CRITICAL)  # it would write over the TUI
    conf = importlib.import_module("scapy.config").conf
    conf.route_autoload = conf.route6_autoload = False
    for name in _LAYERS:
        importlib.import_module(f"scapy.layers.{name}")
    for name in _CONTRIBUTED_LAYERS:
        importlib.import_module(f"scapy.contrib.{name}")
    return conf


def _layers_of(packet: Packet) -> list[Any]:
    conf = _scapy()
    try:
        if packet.link_type == _NFLOG:
            first = conf.l2types.num2layer[_RAW_IP](_nflog_payload(packet.data))
        else:
            first = conf.l2types.num2layer[packet.link_type](packet.data)
    except Exception:  # a link type that scapy lacks, or whatever a hostile header makes it raise
        first = conf.raw_layer(packet.data)
    return list(first.iterpayloads())


def _nflog_payload(data: bytes) -> bytes:
    start = 4
    while (field := struct.unpack_from("<HH", data, start))[1] != _NFLOG_PAYLOAD:
        start += max(4, field[0] + -field[0] % 4)
    return data[start + 4 :]


def _value_of(layer: Any, field: Any) -> str:
    value = layer.fields[field.name]
    if isinstance(value, bytes):
        return value.hex(":")
    try:
        return str(field.i2repr(layer, value))
    except Exception:  # as above
        return repr(value)


def _segment_summary(network: Any, tcp: Any) -> str:
    flags = ",".join(name for name, bit in _TCP_FLAGS if int(tcp.flags) & bit)
    payload = tcp.payload.load if tcp.payload.name == "Raw" else b""
    # The headers give the length that was sent, whatever the snap length kept.
    claimed = network.len - network.ihl * 4 if network.version == 4 else network.plen
    size = claimed - (len(network.payload.original) - len(tcp.original)) - tcp.dataofs * 4
    words = [endpoint(network.src, tcp.sport), ">", endpoint(network.dst, tcp.dport), flags, f"seq {tcp.seq}"]
    if "ACK" in flags:
        words.append(f"ack {tcp.ack}")
    words.append(f"len {max(size, len(payload))}")
    if len(payload) >= 3 and payload[0] in _TLS_RECORDS and payload[1] == 3:
        hello = _TLS_HELLOS.get(payload[5:7]) if payload[0] == 22 else None
        words.append(f"TLS {hello or _TLS_RECORDS[payload[0]]}")
    return " ".join(words)


def _hex_lines(data: bytes) -> list[str]:
    rows = [(start, data[start : start + 16]) for start in range(0, len(data), 16)]
    return [f"  {start:04x}  {row.hex(' '):<47}  {row.translate(_DOTS).decode()}" for start, row in rows]
