"""What the rules make of the recent past, so that a finding clears once its fault is over."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from prometheus_client.core import GaugeMetricFamily, Metric

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.metrics.series import OTHER
from dialtrace.rules.arbiter import RULE_IDS
from dialtrace.rules.diagnoser import judge
from dialtrace.rules.diagnosis import Diagnosis, Severity, Verdict
from dialtrace.rules.lookup_rollups import roll_up_lookups
from dialtrace.rules.rollups import INPUT_COLUMNS, roll_up
from dialtrace.store import coverage
from dialtrace.text import printable

WINDOW_MINUTES = 15  # long enough to judge an agent that redials once a minute
MOST_ROLLUPS = 8_000  # past this the window shrinks; keeping and judging them takes about 30 MB
MOST_CULPRITS = 50
_MINUTE_US = 60_000_000


@dataclass
class _Minute:
    start_us: int
    before: TraceInfo | None
    connects: pa.Table  # both rolled up
    lookups: pa.Table

    def __len__(self) -> int:
        return int(self.connects.num_rows + self.lookups.num_rows)


class RecentFindings:
    def __init__(self, cluster: Callable[[], Cluster]) -> None:
        self._cluster = cluster
        self._named = cluster()
        self._names = Names(self._named)
        self._minutes: deque[_Minute] = deque(maxlen=WINDOW_MINUTES)
        self._latest: Tick | None = None

    def add(self, tick: Tick) -> None:
        before = self._latest.info if self._latest else None
        start_us = before.clock_us if before else tick.info.start_us
        if start_us is None:
            return
        self._latest = Tick(no_rows(), tick.open, tick.info)
        connects, lookups = roll_up(tick.final.select(INPUT_COLUMNS)), roll_up_lookups(tick.lookups)
        newest = self._minutes[-1] if self._minutes else None
        if (
            newest is not None
            and 0 <= start_us - newest.start_us < _MINUTE_US
            and len(newest) < MOST_ROLLUPS // 2
        ):
            newest.connects = roll_up(pa.concat_tables([newest.connects, connects]))
            newest.lookups = roll_up_lookups(pa.concat_tables([newest.lookups, lookups]))
        else:
            self._minutes.append(_Minute(start_us, before, connects, lookups))
        while len(self._minutes) > 1 and sum(map(len, self._minutes)) > MOST_ROLLUPS:
            self._minutes.popleft()

    def diagnosis(self) -> Diagnosis | None:
        if self._latest is None:
            return None
        oldest = self._minutes[0]
        info = coverage.since(oldest.before, self._latest.info, oldest.start_us)
        connects = [
            *(each.connects for each in self._minutes),
            roll_up(self._latest.open.select(INPUT_COLUMNS)),
        ]
        lookups = pa.concat_tables(each.lookups for each in self._minutes)
        if self._named is not self._cluster():
            self._named = self._cluster()
            self._names = Names(self._named)
        return judge(pa.concat_tables(connects), info, self._named, self._names, lookups)


def diagnosis_families(diagnosis: Diagnosis | None) -> Iterator[Metric]:
    """With no diagnosis, the verdict is inconclusive."""
    counts: Counter[tuple[str, str]] = Counter()
    culprits: set[str] = set()
    for finding in diagnosis.findings if diagnosis else ():
        if finding.severity is Severity.FAULT:
            for culprit in [printable(party.address) for party in finding.culprits] or [""]:
                if len(culprits) < MOST_CULPRITS:
                    culprits.add(culprit)
                label = culprit if culprit in culprits else OTHER
                counts[finding.id, label] += 1
                # An alert written for a plainer fault goes on firing.
                counts |= Counter({(plainer, label): 1 for plainer in finding.absorbed})
    active = {rule for rule, _ in counts}
    counts.update({(rule, ""): 0 for rule in RULE_IDS if rule not in active})
    findings = GaugeMetricFamily(
        "dialtrace_findings", f"Faults found in the last {WINDOW_MINUTES} minutes.", labels=["id", "culprit"]
    )
    for labels, count in sorted(counts.items()):
        findings.add_metric(labels, count)
    yield findings
    verdicts = GaugeMetricFamily(
        "dialtrace_verdict", "1 for the verdict on those minutes.", labels=["verdict"]
    )
    for verdict in Verdict:
        verdicts.add_metric(
            [verdict.value], verdict is (diagnosis.verdict if diagnosis else Verdict.INCONCLUSIVE)
        )
    yield verdicts
    yield GaugeMetricFamily(
        "dialtrace_unexplained",
        "Kinds of control-plane trouble in those minutes that no finding accounts for.",
        len(diagnosis.unexplained) if diagnosis else 0,
    )
