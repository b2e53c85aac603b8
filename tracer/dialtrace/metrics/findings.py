"""The faults that the rules find in the recent past, so that a finding clears once its fault is over."""

from collections import Counter, deque
from dataclasses import dataclass, replace

from prometheus_client.core import GaugeMetricFamily, Metric

from dialtrace.cluster.model import Cluster
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.rules.diagnoser import RULE_IDS, Diagnoser
from dialtrace.rules.finding import Finding, Severity
from dialtrace.store import coverage
from dialtrace.text import printable

# A diagnoser cannot forget. So a new one starts this often, and the older of the last two is asked:
# it has seen between one and two of these. Long enough for an agent that redials once a minute.
WINDOW_US = 600_000_000
MOST_CULPRITS = 50


@dataclass(frozen=True)
class _Window:
    diagnoser: Diagnoser
    start_us: int
    before: TraceInfo | None


class RecentFindings:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._windows: deque[_Window] = deque(maxlen=2)

    def add(self, tick: Tick) -> None:
        info = tick.info
        if info.clock_us is None:
            return
        if not self._windows:
            self._windows.append(_Window(Diagnoser(self._cluster), info.start_us or info.clock_us, None))
        for window in self._windows:
            window.diagnoser.add(replace(tick, info=coverage.since(window.before, info, window.start_us)))
        if info.clock_us - self._windows[-1].start_us >= WINDOW_US:
            self._windows.append(_Window(Diagnoser(self._cluster), info.clock_us, info))

    def faults(self) -> list[Finding]:
        findings = self._windows[0].diagnoser.diagnosis().findings if self._windows else ()
        return [finding for finding in findings if finding.severity is Severity.FAULT]

    def family(self) -> Metric:
        counts: Counter[tuple[str, str]] = Counter()
        for finding in self.faults():
            for culprit in [printable(party.address) for party in finding.culprits] or [""]:
                has_room = (finding.id, culprit) in counts or len(counts) < MOST_CULPRITS
                counts[finding.id, culprit if has_room else "other"] += 1
        active = {rule for rule, _ in counts}
        counts.update({(rule, ""): 0 for rule in RULE_IDS if rule not in active})
        family = GaugeMetricFamily(
            "dialtrace_findings", "Faults found in the last 10 to 20 minutes.", labels=["id", "culprit"]
        )
        for labels, count in sorted(counts.items()):
            family.add_metric(labels, count)
        return family
