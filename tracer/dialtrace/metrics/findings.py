"""The faults that the rules find in the recent past, so that a finding clears once its fault is over."""

from collections import Counter, deque
from dataclasses import dataclass

import pyarrow as pa
from prometheus_client.core import GaugeMetricFamily, Metric

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.rules.diagnoser import RULE_IDS, judge
from dialtrace.rules.diagnosis import Finding, Severity
from dialtrace.rules.rollups import INPUT_COLUMNS, roll_up
from dialtrace.store import coverage
from dialtrace.text import printable

WINDOW_MINUTES = 15  # long enough to judge an agent that redials once a minute
MOST_ROLLUPS = 20_000  # past this the window shrinks; judging them takes about 15 MB
MOST_CULPRITS = 50
_MINUTE_US = 60_000_000


@dataclass
class _Minute:
    start_us: int
    before: TraceInfo | None
    rollups: pa.Table


class RecentFindings:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._names = cluster, Names(cluster)
        self._minutes: deque[_Minute] = deque(maxlen=WINDOW_MINUTES)
        self._latest: Tick | None = None

    def add(self, tick: Tick) -> None:
        before = self._latest.info if self._latest else None
        start_us = before.clock_us if before else tick.info.start_us
        if start_us is None:
            return
        self._latest = tick
        rollups = roll_up(tick.final.select(INPUT_COLUMNS))
        newest = self._minutes[-1] if self._minutes else None
        if newest and start_us - newest.start_us < _MINUTE_US and newest.rollups.num_rows < MOST_ROLLUPS // 2:
            newest.rollups = roll_up(pa.concat_tables([newest.rollups, rollups]))
        else:
            self._minutes.append(_Minute(start_us, before, rollups))
        while len(self._minutes) > 1 and sum(each.rollups.num_rows for each in self._minutes) > MOST_ROLLUPS:
            self._minutes.popleft()

    def faults(self) -> list[Finding]:
        if self._latest is None:
            return []
        rollups = [
            *(each.rollups for each in self._minutes),
            roll_up(self._latest.open.select(INPUT_COLUMNS)),
        ]
        info = coverage.since(self._minutes[0].before, self._latest.info, self._minutes[0].start_us)
        findings = judge(pa.concat_tables(rollups), info, self._cluster, self._names).findings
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
            "dialtrace_findings",
            f"Faults found in the last {WINDOW_MINUTES} minutes.",
            labels=["id", "culprit"],
        )
        for labels, count in sorted(counts.items()):
            family.add_metric(labels, count)
        return family
