"""After the handshake: round trips to each server, and requests that it leaves unanswered."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dialtrace.flows.arrays import flat, micros, none_of
from dialtrace.flows.masks import all_of, one_of
from dialtrace.flows.outcome import LEAST_REQUEST_BYTES
from dialtrace.flows.tick import Tick
from dialtrace.metrics.series import (
    MOST_SERVERS,
    SERVER_COLUMNS,
    BoundedCounters,
    FirstSight,
    Labels,
    grouped,
    server_labels,
)

UNANSWERED_US = 5_000_000  # the API's own objective for a request is 1 s
_RECENT_US = 300_000_000  # an older round trip says nothing of the path now


class RequestMetrics:
    def __init__(self) -> None:
        self._servers = BoundedCounters(MOST_SERVERS)
        self._newly_unanswered = FirstSight()
        self._round_trips: dict[Labels, tuple[float, int]] = {}  # with when it was measured

    def add(self, tick: Tick) -> None:
        clock_us = tick.info.clock_us or 0
        self._servers.expire(clock_us)
        unanswered = self._newly_unanswered(_unanswered(tick.final), _unanswered(tick.open))
        for *server, count in grouped(unanswered, SERVER_COLUMNS, ([], "count_all")):
            self._servers.add(server_labels(*server), "unanswered", count, clock_us)

        since_us = clock_us - _RECENT_US
        self._round_trips = {key: known for key, known in self._round_trips.items() if known[1] > since_us}
        measured = pa.concat_tables(_measured(rows, since_us) for rows in (tick.final, tick.open))
        for *server, rtt_us, at_us in grouped(measured, SERVER_COLUMNS, ("rtt_us", "min"), ("at_us", "max")):
            labels = server_labels(*server)
            self._servers.add(labels, "unanswered", 0, clock_us)  # or increase() would miss the first
            if labels in self._round_trips or len(self._round_trips) < MOST_SERVERS:
                self._round_trips[labels] = rtt_us / 1e6, at_us

    def families(self) -> Iterator[Metric]:
        round_trips = GaugeMetricFamily(
            "dialtrace_round_trip_seconds",
            "The round trip of the quickest recent connection from here to a server.",
            labels=["role", "server"],
        )
        for labels, (seconds, _) in self._round_trips.items():
            round_trips.add_metric(labels, seconds)
        yield round_trips
        unanswered = CounterMetricFamily(
            "dialtrace_unanswered_requests",
            f"Requests that a server acknowledged and left unanswered for {UNANSWERED_US // 1_000_000} s.",
            labels=["role", "server"],
        )
        for labels, counts in self._servers.counts.items():
            unanswered.add_metric(labels, counts["unanswered"])
        yield unanswered


def _unanswered(rows: pa.Table) -> pa.Table:
    waiting = all_of(
        pc.greater_equal(flat(rows, "unanswered_us"), UNANSWERED_US),
        pc.greater_equal(flat(rows, "unanswered_bytes"), LEAST_REQUEST_BYTES),
    )
    return rows.select(["id", *SERVER_COLUMNS]).filter(waiting)


def _measured(rows: pa.Table, since_us: int) -> pa.Table:
    at_us = pc.coalesce(micros(rows, "last_activity"), micros(rows, "start_time"))
    dialled_here = none_of(one_of(flat(rows, "direction"), "inbound"))
    recent = all_of(dialled_here, flat(rows, "rtt_us").is_valid(), pc.greater(at_us, since_us))
    return rows.select([*SERVER_COLUMNS, "rtt_us"]).append_column("at_us", at_us).filter(recent)
