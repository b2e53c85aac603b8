"""Drive a recorder with made-up ticks, and read back what it wrote."""

from dataclasses import replace

import pyarrow as pa

from dialtrace.flows.lookups import LOOKUP_SCHEMA, no_lookups
from dialtrace.flows.selection import Selection
from dialtrace.flows.tick import Capability, Source
from dialtrace.inputs.reading import read_trace
from dialtrace.inputs.traces import Trace, TraceKind
from dialtrace.store.directory import Retention
from dialtrace.store.footer import SegmentMark
from dialtrace.store.recorder import Recorder
from dialtrace.store.recording import segments
from dialtrace.store.segment import SegmentContent, encode_segment, publish
from tests.rows import at, flow, tick

ROTATE_S = 10
PLENTY = Retention(1 << 30)


class Run:
    """One run of a recorder, from `start_s` on the trace's clock."""

    def __init__(self, path, start_s=0, retention=PLENTY, node="master-0"):
        self.warnings = []
        self.info = {"source": Source.LIVE, "node": node, "start_us": at(start_s)}
        self.info["capabilities"] = frozenset({Capability.ERRNO})
        self.recorder = Recorder(path, ROTATE_S, retention, self.warnings.append)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.recorder.__exit__(*error)

    def tick(self, clock_s, rows=(), open_rows=(), lookups=(), **info):
        whole = tick(rows, open_rows, **self.info | info, clock_us=at(clock_s))
        self.recorder.add(replace(whole, lookups=lookup_table(lookups)))
        self.recorder.flush()

    def segments(self, numbers):
        """Segment n ends at n rotations and holds one connect, from client port n."""
        for number in numbers:
            end_s = number * ROTATE_S
            self.tick(end_s, [flow(client_port=number, start_time=at(end_s - 5))])


def watch(**columns):
    return flow(**{"end_time": None, "end_reason": "open", "client_port": 50000} | columns)


def lookup(second, **columns):
    asked = {"client_ip": "192.0.2.10", "client_port": 40000 + int(second), "resolver_ip": "192.0.2.53"}
    asked |= {
        "name": "api-int.lab.example",
        "type": "A",
        "start_time": at(second),
        "end_time": at(second) + 500,
    }
    return asked | {"result": "answered", "rcode": 0, "answers": "192.0.2.20", "latency_us": 500} | columns


def lookup_table(lookups):
    return pa.Table.from_pylist(list(lookups), LOOKUP_SCHEMA)


def ticks_of(location, **window):
    trace = Trace(TraceKind.RECORDING, None, (str(location),), tuple(segments(location)))
    return list(read_trace(trace, Selection(**window)))


def read_back(location, **window):
    ticks = ticks_of(location, **window)
    return pa.concat_tables(each.final for each in ticks), ticks[-1].info


def write_segment(directory, final, still_open, info, *, recording, sequence):
    mark = SegmentMark(recording, sequence, still_open.num_rows)
    encoded = encode_segment(directory, SegmentContent(final, still_open, no_lookups(), info, mark))
    publish(encoded)
    return encoded.segment


def client_ports(location, **options):
    return read_back(location, **options)[0]["client_port"].to_pylist()
