"""Flow rows made by hand."""

import itertools

import pyarrow as pa

from dialtrace.flows.schema import SCHEMA, no_rows
from dialtrace.flows.tick import Capability, Source, Tick, TraceInfo

T0 = 1_790_000_000_000_000
_ids = itertools.count(1)


def at(seconds):
    return T0 + round(seconds * 1e6)


def flow(**columns):
    """A connect that worked and was closed, unless told otherwise. Times are microseconds."""
    start, number = columns.get("start_time", T0), next(_ids)
    connected = columns.get("handshake", "connected") == "connected"
    return {
        "id": number,
        "client_ip": "192.0.2.10",
        "client_port": 32768 + number % 28000,
        "server_ip": "192.0.2.20",
        "server_port": 6443,
        "start_time": start,
        "end_time": start + 1000,
        "last_activity": columns.get("end_time") or start + 1000,
        "handshake": "connected",
        "end_reason": "client_fin",
        "connect_us": 300 if connected else None,
        "syn_retries": 0,
    } | columns


def table(rows):
    return pa.Table.from_pylist(list(rows), schema=SCHEMA)


def tick(rows, open_rows=(), **info):
    """A tick of a capture that spans its rows, unless told otherwise."""
    rows, open_rows = list(rows), list(open_rows)
    every = rows + open_rows
    defaults = {
        "source": Source.CAPTURE,
        "start_us": min((row["start_time"] for row in every), default=None),
        "clock_us": max((row["last_activity"] for row in every), default=None),
        "capabilities": frozenset(
            {Capability.PACKETS, Capability.STALLS, Capability.INBOUND, Capability.NAT}
        ),
    }
    return Tick(table(rows), table(open_rows) if open_rows else no_rows(), TraceInfo(**defaults | info))
