"""Traces of several nodes, made by hand and joined through real files."""

import itertools
import random
from dataclasses import replace

import pyarrow as pa

from dialtrace import inputs, pipeline
from dialtrace.cluster.model import Cluster
from dialtrace.flows.columns import TIME
from dialtrace.flows.schema import SCHEMA
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.store.parquet import write_flows
from tests.rows import at, flow, table

CLIENT, SERVER, VIP = "192.0.2.10", "192.0.2.20", "192.0.2.5"
LIVE_CAPABILITIES = frozenset(
    {Capability.ERRNO, Capability.DROPS, Capability.STALLS, Capability.INBOUND, Capability.NAT}
)
CAPTURE_CAPABILITIES = frozenset({Capability.PACKETS, Capability.STALLS, Capability.INBOUND, Capability.NAT})

_TIMES = [field.name for field in SCHEMA if field.type == TIME]
_random = random.Random(8)
_ids = itertools.count(1_000_000)


def dial(second, **columns):
    """The client's view of a connect that worked."""
    defaults = {"isn": _random.randrange(1 << 16, 1 << 32), "direction": "outbound", "connect_us": 400}
    return flow(start_time=at(second), **defaults | columns)


def timed_out(second, **columns):
    ended = {"end_time": at(second + 3), "end_reason": "client_gave_up", "syn_retries": 2}
    return dial(second, **{"handshake": "timeout", "connect_us": None} | ended | columns)


def arrival(row, **columns):
    """The server's view of the same connect, 190 us down the path."""
    there = {"id": next(_ids), "direction": "inbound", "pid": None, "comm": None}
    return shifted(row, 190) | there | {"connect_us": row["connect_us"] and 20} | columns


def older(row, second):
    """The same connection in a trace that began after it."""
    unknown = dict.fromkeys(("isn", "connect_us", "syn_retries", "direction"))
    return row | unknown | {"id": next(_ids), "handshake": "unseen", "start_time": at(second)}


def shifted(row, by_us):
    return row | {name: row[name] + by_us for name in _TIMES if row.get(name) is not None}


def save(directory, node, rows, *, ahead_s=0, span=(0, 100), **info):
    """A live trace unless told otherwise. `ahead_s` is how wrong its clock is."""
    capabilities = CAPTURE_CAPABILITIES if info.get("source") is Source.CAPTURE else LIVE_CAPABILITIES
    start_us, clock_us = (at(second + ahead_s) for second in span)
    whole = replace(
        TraceInfo(Source.LIVE, node, start_us=start_us, clock_us=clock_us, capabilities=capabilities), **info
    )
    path = directory / f"{node}-{next(_ids)}.parquet"
    write_flows(path, table(shifted(row, round(ahead_s * 1e6)) | {"node": node} for row in rows), whole)
    return str(path)


def read(*arguments, cluster=None, stop=None, **selection):
    """Rows as dicts with times in microseconds, and the final TraceInfo."""
    ticks = list(
        pipeline.read(
            inputs.resolve([str(a) for a in arguments]),
            cluster or Cluster(),
            Selection(**selection),
            stop=stop,
        )
    )
    rows = pa.concat_tables(tick.final for tick in ticks)
    plain = pa.schema(field.with_type(pa.int64()) if field.type == TIME else field for field in SCHEMA)
    return rows.cast(plain).to_pylist(), ticks[-1].info


def offsets_s(info):
    return {part.node: part.offset_us and round(part.offset_us / 1e6, 4) for part in info.parts}
