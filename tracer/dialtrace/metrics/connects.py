"""Count connects by role, server and outcome, in a bounded number of series."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client.core import CounterMetricFamily, Metric

from dialtrace.flows.arrays import flat, none_of
from dialtrace.flows.masks import all_of, one_of
from dialtrace.flows.outcome import Outcome, outcomes_of
from dialtrace.flows.schema import Handshake
from dialtrace.flows.tick import Tick
from dialtrace.metrics.series import (
    MOST_SERVERS,
    NO_ROLE,
    SERVER_COLUMNS,
    BoundedCounters,
    FirstSight,
    Histograms,
    grouped,
    server_labels,
)

OUTCOMES = tuple(each for each in Handshake if each not in (Handshake.PENDING, Handshake.UNSEEN))

# From the same rack up to a SYN lost three times. One lost SYN costs just over a second.
_BUCKETS_US = (250, 1_000, 5_000, 25_000, 100_000, 500_000, 1_000_000, 2_500_000, 10_000_000)


class ConnectMetrics:
    """A connect counts once, as soon as its outcome is known."""

    def __init__(self) -> None:
        self._servers = BoundedCounters(MOST_SERVERS)
        self._durations = Histograms(_BUCKETS_US)
        self._newly_decided, self._newly_answered = FirstSight(), FirstSight()

    def add(self, tick: Tick) -> None:
        clock_us = tick.info.clock_us or 0
        self._servers.expire(clock_us)
        decided = self._newly_decided(_decided(tick.final), _decided(tick.open))
        for *server, outcome, count in grouped(decided, [*SERVER_COLUMNS, "outcome"], ([], "count_all")):
            self._servers.add(server_labels(*server), outcome, count, clock_us)
        answered = self._newly_answered(_answered(tick.final), _answered(tick.open))
        roles = answered["server_role"].fill_null(NO_ROLE)
        for role in pc.unique(roles).to_pylist():
            self._durations.add((role,), answered["connect_us"].filter(pc.equal(roles, role)))

    def families(self) -> Iterator[Metric]:
        connects = CounterMetricFamily(
            "dialtrace_connects", "Connects whose outcome is known.", labels=["role", "server", "outcome"]
        )
        for labels, counts in self._servers.counts.items():
            for outcome in OUTCOMES:  # zeros too, or increase() would miss a server's first failures
                connects.add_metric([*labels, outcome.value], counts[outcome])
        yield connects
        yield self._durations.family(
            "dialtrace_connect_duration_seconds", "From first SYN to SYN-ACK, when dialled here.", ["role"]
        )


def _decided(rows: pa.Table) -> pa.Table:
    outcomes = outcomes_of(rows)
    labels = pc.if_else(one_of(outcomes, int(Outcome.UNANSWERED)), Handshake.TIMEOUT.value, rows["handshake"])
    known = none_of(one_of(outcomes, int(Outcome.OLDER), int(Outcome.UNDECIDED)))
    return rows.select(["id", *SERVER_COLUMNS]).append_column("outcome", labels).filter(known)


def _answered(rows: pa.Table) -> pa.Table:
    """Seen from the server, a handshake's time says nothing about the path."""
    timed = all_of(none_of(one_of(flat(rows, "direction"), "inbound")), flat(rows, "connect_us").is_valid())
    return rows.select(["id", "server_role", "connect_us"]).filter(timed)
