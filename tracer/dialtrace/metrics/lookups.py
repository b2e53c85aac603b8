"""Count lookups by resolver and result. No label holds a name."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, Metric

from dialtrace.flows.lookups import LookupResult
from dialtrace.flows.tick import Tick
from dialtrace.metrics.series import OTHER, BoundedCounters, Histograms, grouped

MOST_RESOLVERS = 20

# From a cache on this node up to a second try, which a stub resolver makes after 5 s.
_BUCKETS_US = (1_000, 5_000, 25_000, 100_000, 500_000, 1_000_000, 5_000_000)


class LookupMetrics:
    def __init__(self) -> None:
        self._resolvers = BoundedCounters(MOST_RESOLVERS)
        self._durations = Histograms(_BUCKETS_US)

    def add(self, tick: Tick) -> None:
        clock_us = tick.info.clock_us or 0
        self._resolvers.expire(clock_us)
        for resolver, result, count in grouped(tick.lookups, ["resolver_ip", "result"], ([], "count_all")):
            self._resolvers.add((resolver or OTHER,), result, count, clock_us)
        self._durations.add((), tick.lookups["latency_us"])

    def families(self) -> Iterator[Metric]:
        lookups = CounterMetricFamily("dialtrace_lookups", "DNS lookups.", labels=["resolver", "result"])
        for labels, counts in self._resolvers.counts.items():
            for result in LookupResult:
                if result is not LookupResult.PENDING:
                    lookups.add_metric([*labels, result.value], counts[result])
        yield lookups
        yield self._durations.family("dialtrace_lookup_duration_seconds", "From first query to answer.", [])
