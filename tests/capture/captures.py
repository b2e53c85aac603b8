"""Capture files as bytes, written from the specifications, and the rows that they give."""

import struct
import tempfile
from pathlib import Path

import pyarrow as pa
from scapy.layers.l2 import ARP

from dialtrace.capture._tracker import Tracker
from dialtrace.capture.replay import replay_captures
from dialtrace.flows.batches import to_table
from tests.capture.wire import ethernet
from tests.rows import T0, at

ETHERNET, RAW, SLL, SLL2 = 1, 101, 113, 276


def linked(sent, link=ETHERNET):
    if link == ETHERNET:
        return bytes(ethernet(sent.packet, sent.mac))
    protocol = 0x0806 if isinstance(sent.packet, ARP) else {4: 0x0800, 6: 0x86DD}[sent.packet.version]
    mac, kind = bytes.fromhex(sent.mac.replace(":", "")), 4 * sent.outgoing
    hardware = 772 if sent.interface == 0 else 1
    headers = {
        RAW: b"",
        SLL: struct.pack("!HHH8sH", kind, hardware, 6, mac, protocol),
        SLL2: struct.pack("!HHIHBB8s", protocol, 0, sent.interface, hardware, kind, 6, mac),
    }
    return headers[link] + bytes(sent.packet)


def pcap_of_frames(frames, link=ETHERNET, *, snap=262144, order="<", magic=0xA1B2C3D4):
    """Each frame is a time in seconds and its bytes."""
    parts = [struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for seconds, data in frames:
        whole, fraction = divmod(at(seconds), 10**6)
        fraction *= 1000 if magic == 0xA1B23C4D else 1
        parts.append(struct.pack(f"{order}4I", whole, fraction, len(data[:snap]), len(data)))
        parts.append(bytes(8 if magic == 0xA1B2CD34 else 0) + data[:snap])
    return b"".join(parts)


def pcap(sent, link=ETHERNET, **options):
    return pcap_of_frames([(each.seconds, linked(each, link)) for each in sent], link, **options)


def by_time(*groups):
    return sorted((each for group in groups for each in group), key=lambda each: each.seconds)


class Pcapng:
    """Starts with a section header; each method adds a block."""

    def __init__(self, order="<"):
        self.order, self.data = order, b""
        self.block(0x0A0D0D0A, self.pack("IHHq", 0x1A2B3C4D, 1, 0, -1))

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def block(self, kind, body, options=None):
        body += bytes(-len(body) % 4)
        for code, value in (options or {}).items():
            body += self.pack("HH", code, len(value)) + value + bytes(-len(value) % 4)
        length = self.pack("I", len(body) + 12)
        self.data += self.pack("I", kind) + length + body + length
        return self

    def interface(self, link=ETHERNET, options=None, snap=0):
        return self.block(1, self.pack("HHI", link, 0, snap), options)

    def packet(self, data, ticks=T0, interface=0, options=None):
        fields = self.pack("5I", interface, *divmod(ticks, 2**32), len(data), len(data))
        return self.block(6, fields + data, options)

    def packets(self, sent, link=ETHERNET, interface=0):
        for each in sent:
            self.packet(linked(each, link), at(each.seconds), interface)
        return self


def as_rows(tables):
    """Times become microseconds, to compare with `at`."""
    table = pa.concat_tables(tables)
    plain = [f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in table.schema]
    return table.cast(pa.schema(plain)).to_pylist()


def replay_paths(*paths, **options):
    ticks = list(replay_captures([str(path) for path in paths], **options))
    return as_rows(tick.final for tick in ticks), ticks[-1].info


def replay_bytes(data, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture")
        path.write_bytes(data)
        return replay_paths(path, **options)


def lookups_in(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        ticks = list(replay_captures([file.name]))
    return as_rows(tick.lookups for tick in ticks), ticks[-1].info


def rows_of(sent, link=ETHERNET, **options):
    return replay_bytes(pcap(sent, link, **options))[0]


def row_of(sent, link=ETHERNET, **options):
    (row,) = rows_of(sent, link, **options)
    return row


def track(chunks, seed=1, **limits):
    """Drive the native tracker itself. Returns its rows and totals."""
    tracker = Tracker(seed, **limits)
    for chunk in chunks:
        tracker.feed(chunk)
    tracker.finish()
    tracker.flush(tracker.totals()["frames"], 10**9)
    return as_rows([to_table(tracker.take_final())]), tracker.totals()


def assert_has(row, **expected):
    actual = {name: row[name] for name in expected}
    assert actual == expected, {
        name: (actual[name], want) for name, want in expected.items() if actual[name] != want
    }
