"""A trace so far, as the TUI and the reports show it, in bounded memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.flows.lookups import LookupResult, no_lookups
from dialtrace.flows.masks import any_of, one_of
from dialtrace.flows.schema import Handshake, no_rows
from dialtrace.flows.summary import FAILURES, Summary, path_key, with_results
from dialtrace.flows.tick import Tick, TraceInfo
from dialtrace.pipeline import diagnose_ticks
from dialtrace.report.peers import with_peers
from dialtrace.report.recent import RecentRows
from dialtrace.report.timeline import Timeline
from dialtrace.rules.diagnosis import Diagnosis, DialPath, Finding, Severity

# An empty answer is no failure: most names have an address of only one family.
LOOKUP_FAILURES = (
    *(LookupResult.NXDOMAIN, LookupResult.SERVFAIL, LookupResult.REFUSED),
    *(LookupResult.ERROR, LookupResult.UNANSWERED),
)
_ROWS_FOR_A_REPORT = 100_000  # about 40 MB; a report quotes only a few


def troubled(rows: pa.Table) -> pa.Array:
    """Whether each connect failed, is waiting or later broke."""
    return any_of(one_of(rows["result"], *FAILURES, Handshake.PENDING), rows["broke"])


def lookup_failed(lookups: pa.Table) -> pa.Array:
    return one_of(lookups["result"], *LOOKUP_FAILURES)


def keys_of(paths: Iterable[DialPath]) -> pa.Array:
    return pa.array([path_key(one.client_ip, one.server_ip, one.server_port) for one in paths], pa.string())


@dataclass(frozen=True, eq=False)
class Snapshot:
    info: TraceInfo | None = None
    # Those still held, then the open ones, each with its `result` and `broke`.
    rows: pa.Table = field(default_factory=lambda: with_results(no_rows()))
    evicted: int = 0
    lookups: pa.Table = field(default_factory=no_lookups)
    evicted_lookups: int = 0
    # Of every row, evicted or not.
    paths: pa.Table = field(default_factory=lambda: Summary().paths())
    timeline: Timeline = field(default_factory=Timeline)
    diagnosis: Diagnosis | None = None
    rate_per_s: float | None = None  # connects, by the source's clock
    ended: bool = False

    @property
    def connections(self) -> int:
        return int(self.rows.num_rows) + self.evicted

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.diagnosis.findings if self.diagnosis else ()

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.FAULT]

    @property
    def partly_read(self) -> bool:
        """Whether more of a file is to come, so that the absence of a fault means nothing yet."""
        return not self.ended and self.info is not None and self.info.progress is not None

    def judged(self, paths: pa.Table) -> pa.Table:
        """These paths with their peers' figures, and `fault`: whether one lies on it. Those come first."""
        fault = pc.is_in(paths["path"], keys_of(path for finding in self.faults for path in finding.paths))
        paths = with_peers(paths, self.paths).append_column("fault", fault)
        return paths.sort_by([(name, "descending") for name in ("fault", "failed", "broke", "slow", "lossy")])


class SnapshotBuilder:
    """Counts every row, and holds the latest `max_rows` of each table."""

    def __init__(self, max_rows: int = _ROWS_FOR_A_REPORT) -> None:
        self._summary, self._timeline = Summary(), Timeline()
        self._rows = RecentRows(with_results(no_rows()), max_rows, troubled)
        self._lookups = RecentRows(no_lookups(), max_rows, lookup_failed)
        self._open = no_rows()

    def add(self, tick: Tick) -> None:
        self._open = tick.open
        if tick.final.num_rows:
            tick = replace(tick, final=with_results(tick.final))
            self._rows.add(tick.final)
            self._timeline = self._timeline.adding(tick.final, tick.info.start_us)
        self._summary.add(tick)
        self._lookups.add(tick.lookups)

    def snapshot(self, diagnosis: Diagnosis | None, *, ended: bool = True) -> Snapshot:
        info, still_open = self._summary.info, with_results(self._open)
        if info is None:
            return Snapshot(diagnosis=diagnosis, ended=ended)
        return Snapshot(
            info,
            pa.concat_tables([self._rows.table(), still_open]),
            self._rows.evicted,
            self._lookups.table(),
            self._lookups.evicted,
            self._summary.paths(),
            replace(self._timeline.adding(still_open, info.start_us, info.clock_us), gaps=info.gaps),
            diagnosis,
            ended=ended,
        )


def snapshot_of(ticks: Iterable[Tick], cluster: Cluster, *sinks: Callable[[Tick], object]) -> Snapshot:
    """Of a whole trace, with its diagnosis. Each sink is given every tick too."""
    builder = SnapshotBuilder()
    return builder.snapshot(diagnose_ticks(ticks, cluster, builder.add, *sinks))
