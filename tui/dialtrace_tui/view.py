"""All that a page is laid out from: a snapshot, the user's settings and the room on the screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.schema import EndReason, conform, no_rows
from dialtrace.flows.summary import INPUT_COLUMNS, Summary, path_keys, with_results
from dialtrace.flows.tick import Tick
from dialtrace.report.snapshot import Snapshot, keys_of, lookup_failed, troubled
from dialtrace.report.timeline import INPUT_COLUMNS as TIMELINE_COLUMNS
from dialtrace.report.timeline import Timeline
from dialtrace.rules.diagnosis import Finding, Incident
from dialtrace_tui.trace.filter import Filter
from dialtrace_tui.trace.packets import PacketReader
from dialtrace_tui.trace.zoom import Zoom

WIDE = 140  # from this many columns, there is room for two things side by side
TALL = 40
# A lookup's columns under the names that the filter knows.
_AS_A_CONNECT = {
    "resolver_ip": "server_ip",
    "resolver_port": "server_port",
    "name": "server_name",
    "result": "error",
    "latency_us": "connect_us",
    "retries": "syn_retries",
}


@dataclass(frozen=True)
class ViewSettings:
    filter: Filter = field(default_factory=Filter)
    zoom: Zoom | None = None
    incident: Incident | None = None  # only its paths are shown
    failures_only: bool = False
    addresses: bool = False  # rather than names, where there is room for only one

    @property
    def narrowing(self) -> tuple[Filter, Zoom | None, Incident | None]:
        """What decides which connections are counted."""
        return self.filter, self.zoom, self.incident

    @property
    def hides_any(self) -> bool:
        return any(self.narrowing) or self.failures_only


@dataclass(frozen=True)
class SortOrder:
    column: str
    descending: bool


def _all(*masks: Any | None) -> Any | None:
    present = [mask for mask in masks if mask is not None]
    return reduce(pc.and_, present) if present else None


class Narrowed:
    """What is left of a snapshot by the filter, the zoom and the incident. Each part is worked out once."""

    def __init__(self, snapshot: Snapshot, settings: ViewSettings, names: Names) -> None:
        self.snapshot, self.narrowing, self._names = snapshot, settings.narrowing, names
        self.filter, self._zoom, self._incident = settings.narrowing

    @cached_property
    def mask(self) -> Any | None:
        rows, zoom = self.snapshot.rows, self._zoom
        paths = self._incident.paths if self._incident else ()
        during = None
        if zoom:
            last = pc.coalesce(rows["last_activity"], rows["end_time"], rows["start_time"])
            still_open = pc.equal(rows["end_reason"], EndReason.OPEN.value)
            during = zoom.overlaps(rows["start_time"], pc.if_else(still_open.fill_null(False), None, last))
        return _all(
            self.filter.mask(rows, self._names) if self.filter else None,
            during,
            pc.is_in(path_keys(rows), keys_of(paths)) if paths else None,
        )

    @cached_property
    def troubled(self) -> Any:
        return troubled(self.snapshot.rows)

    @cached_property
    def paths(self) -> pa.Table:
        paths, info = self.snapshot.paths, self.snapshot.info
        if self.mask is not None and info:
            summary = Summary()
            summary.add(Tick(self._passed((*INPUT_COLUMNS, "result", "broke")), no_rows(), info))
            paths = summary.paths()
        return self.snapshot.judged(paths)

    @cached_property
    def timeline(self) -> Timeline:
        whole = self.snapshot.timeline
        if self.mask is None:
            return whole
        span = self._zoom or whole
        timeline = Timeline.between(self._passed(TIMELINE_COLUMNS), span.start_us, span.end_us)
        return replace(timeline, gaps=whole.gaps)

    @cached_property
    def lookups(self) -> pa.Table:
        lookups, zoom, passed = self.snapshot.lookups, self._zoom, None
        if self.filter:
            rows = with_results(conform(lookups.drop_columns("error").rename_columns(_AS_A_CONNECT)))
            result = pc.if_else(lookup_failed(lookups), "refused", "connected")
            rows = rows.drop_columns("result").append_column("result", result)
            passed = self.filter.mask(rows, self._names)
        last = pc.coalesce(lookups["end_time"], lookups["start_time"])
        mask = _all(passed, zoom and zoom.overlaps(lookups["start_time"], last))
        return lookups if mask is None else lookups.filter(mask)

    def _passed(self, columns: Sequence[str]) -> pa.Table:
        return self.snapshot.rows.select(columns).filter(self.mask)


@dataclass(frozen=True)
class View:
    narrowed: Narrowed
    settings: ViewSettings
    cluster: Cluster
    names: Names
    packets: PacketReader
    width: int
    height: int
    order: SortOrder | None = None

    @property
    def snapshot(self) -> Snapshot:
        return self.narrowed.snapshot

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.snapshot.findings

    def paths(self, keys: pa.Array | None = None) -> pa.Table:
        """A failing path keeps its successes under "failures only": they are the denominator."""
        paths = self.narrowed.paths
        if keys is not None:
            paths = paths.filter(pc.is_in(paths["path"], keys))
        if self.settings.failures_only:
            bad = pc.max_element_wise(paths["failed"], paths["broke"], paths["pending"])
            paths = paths.filter(pc.or_(paths["fault"], pc.greater(bad, 0)))
        return paths

    def mask(self, keys: pa.Array | None = None) -> Any | None:
        """Which of the snapshot's rows are in view; None for all."""
        return _all(
            self.narrowed.mask,
            self.narrowed.troubled if self.settings.failures_only else None,
            None if keys is None else pc.is_in(path_keys(self.snapshot.rows), keys),
        )

    def rows(self, keys: pa.Array | None = None) -> pa.Table:
        mask = self.mask(keys)
        return self.snapshot.rows if mask is None else self.snapshot.rows.filter(mask)
