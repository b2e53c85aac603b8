"""Count connects by role, server and outcome, in a bounded number of series."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from dialtrace.flows.schema import FAILED, Handshake
from dialtrace.text import endpoint

MOST_SERVERS = 100
FORGET_AFTER_US = 3_600_000_000  # a server not dialled for this long gives its series to another
OTHER = "other"
OUTCOMES = (Handshake.CONNECTED, *FAILED, Handshake.ABANDONED)

# From the same rack up to a SYN lost three times. One lost SYN costs just over a second.
_BUCKETS_US = (250, 1_000, 5_000, 25_000, 100_000, 500_000, 1_000_000, 2_500_000, 10_000_000)
_COLUMNS = ["id", "handshake", "server_role", "server_ip", "server_port", "connect_us", "direction"]
_NO_ROLE = "unknown"


@dataclass
class _Server:
    outcomes: Counter[str] = field(default_factory=Counter)
    dialled_us: int = 0


@dataclass
class _Latency:
    at_most: list[int] = field(default_factory=lambda: [0] * len(_BUCKETS_US))
    count: int = 0
    sum_us: int = 0


class Connects:
    """A connect counts once, as soon as its outcome is known: a watch may not close for hours."""

    def __init__(self) -> None:
        self._servers: dict[tuple[str, str], _Server] = {}
        self._others: dict[tuple[str, str], _Server] = {}
        self._latencies: dict[str, _Latency] = {}
        self._counted_open = pa.array([], pa.int64())

    def add(self, final: pa.Table, still_open: pa.Table, clock_us: int) -> None:
        final, still_open = _decided(final), _decided(still_open)
        rows = pa.concat_tables([final, still_open])
        rows = rows.filter(pc.invert(pc.is_in(rows["id"], self._counted_open, skip_nulls=True)))
        self._counted_open = still_open["id"].combine_chunks()
        if rows.num_rows:
            roles = pc.fill_null(rows["server_role"], _NO_ROLE)
            rows = rows.drop_columns(["server_role"]).append_column("role", roles)
            self._count(rows, clock_us)
            self._time(rows)

    def _count(self, rows: pa.Table, clock_us: int) -> None:
        if len(self._servers) >= MOST_SERVERS:
            recent_us = clock_us - FORGET_AFTER_US
            self._servers = {key: each for key, each in self._servers.items() if each.dialled_us > recent_us}
        keys = ["role", "server_ip", "server_port", "handshake"]
        groups = rows.group_by(keys, use_threads=False).aggregate([([], "count_all")])
        columns = (groups[name].to_pylist() for name in [*keys, "count_all"])
        for role, address, port, outcome, count in zip(*columns, strict=True):
            key = (role, endpoint(address, port))
            if key in self._servers or len(self._servers) < MOST_SERVERS:
                server = self._servers.setdefault(key, _Server())
            else:
                server = self._others.setdefault((role, OTHER), _Server())
            server.outcomes[outcome] += count
            server.dialled_us = clock_us

    def _time(self, rows: pa.Table) -> None:
        # Seen from the server, a handshake's time says nothing about the path.
        dialled_here = pc.fill_null(pc.not_equal(rows["direction"], "inbound"), True)
        rows = rows.filter(pc.and_(dialled_here, pc.is_valid(rows["connect_us"])))
        for role in pc.unique(rows["role"]).to_pylist():
            times_us = rows["connect_us"].filter(pc.equal(rows["role"], role))
            latency = self._latencies.setdefault(role, _Latency())
            latency.count += len(times_us)
            latency.sum_us += pc.sum(times_us).as_py()
            for index, bound_us in enumerate(_BUCKETS_US):
                latency.at_most[index] += pc.sum(pc.less_equal(times_us, bound_us)).as_py()

    def families(self) -> Iterator[Metric]:
        connects = CounterMetricFamily(
            "dialtrace_connects", "Connects whose outcome is known.", labels=["role", "server", "outcome"]
        )
        for key, server in (self._servers | self._others).items():
            for outcome in OUTCOMES:  # zeros too, or increase() would miss a server's first failures
                connects.add_metric([*key, outcome.value], server.outcomes[outcome])
        yield connects
        durations = HistogramMetricFamily(
            "dialtrace_connect_duration_seconds",
            "From first SYN to SYN-ACK, when dialled here.",
            labels=["role"],
        )
        bounds = [*(str(bound_us / 1e6) for bound_us in _BUCKETS_US), "+Inf"]
        for role, latency in self._latencies.items():
            buckets = list(zip(bounds, [*latency.at_most, latency.count], strict=True))
            durations.add_metric([role], buckets, latency.sum_us / 1e6)
        yield durations


def _decided(rows: pa.Table) -> pa.Table:
    rows = rows.select(_COLUMNS)
    return rows.filter(pc.is_in(rows["handshake"], pa.array([outcome.value for outcome in OUTCOMES])))
