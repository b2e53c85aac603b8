"""All that a page is laid out from: a snapshot, the user's settings and the room on the screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.schema import no_rows
from dialtrace.flows.summary import INPUT_COLUMNS, KEYS, Summary, path_key, path_keys
from dialtrace.flows.tick import Tick
from dialtrace.rules.diagnosis import Finding, Severity
from dialtrace_tui.trace.feed import Snapshot
from dialtrace_tui.trace.filter import Filter
from dialtrace_tui.trace.packets import PacketReader
from dialtrace_tui.trace.retrying import with_retrying
from dialtrace_tui.trace.rows import troubled
from dialtrace_tui.trace.timeline import INPUT_COLUMNS as TIMELINE_COLUMNS
from dialtrace_tui.trace.timeline import Timeline

WIDE = 140  # from this many columns, there is room for two things side by side
TALL = 40


@dataclass(frozen=True)
class Settings:
    filter: Filter = field(default_factory=Filter)
    failures_only: bool = False
    addresses: bool = False  # rather than names, where there is room for only one


@dataclass(frozen=True)
class Order:
    column: str
    descending: bool


def keys_of(finding: Finding) -> pa.Array:
    keys = [path_key(path.client_ip, path.server_ip, path.server_port) for path in finding.paths]
    return pa.array(keys, pa.string())


class Selection:
    """The connections of a snapshot that pass a filter, and their totals, each worked out once."""

    def __init__(self, snapshot: Snapshot, chosen: Filter, names: Names) -> None:
        self.snapshot, self.filter, self._names = snapshot, chosen, names

    @cached_property
    def mask(self) -> Any | None:
        return self.filter.mask(self.snapshot.rows, self._names) if self.filter else None

    @cached_property
    def troubled(self) -> Any:
        return troubled(self.snapshot.rows)

    @cached_property
    def paths(self) -> pa.Table:
        """The summary, with `fault`: whether a fault lies on the path. Those come first."""
        paths, info = self.snapshot.paths, self.snapshot.info
        if self.filter and info:
            summary = Summary()
            summary.add(Tick(self._passed(INPUT_COLUMNS), no_rows(), info))
            paths = with_retrying(summary.paths(), self._retrying)
        findings = self.snapshot.diagnosis.findings if self.snapshot.diagnosis else ()
        faults = [keys_of(finding) for finding in findings if finding.severity is Severity.FAULT]
        fault = pc.is_in(paths["path"], pa.concat_arrays(faults or [pa.array([], pa.string())]))
        return paths.append_column("fault", fault).sort_by([("fault", "descending")])

    @cached_property
    def timeline(self) -> Timeline:
        whole = self.snapshot.timeline
        if not self.filter:
            return whole
        return (
            Timeline()
            .adding(self._passed(TIMELINE_COLUMNS), whole.start_us, whole.end_us)
            .failing(self._retrying)
        )

    @cached_property
    def _retrying(self) -> pa.Table:
        return self.snapshot.retrying.filter(self.filter.mask(self.snapshot.retrying, self._names))

    def _passed(self, columns: Sequence[str]) -> pa.Table:
        return self.snapshot.rows.select(columns).filter(self.mask)


@dataclass(frozen=True)
class Scene:
    selection: Selection
    settings: Settings
    cluster: Cluster
    names: Names
    packets: PacketReader
    width: int
    height: int
    order: Order | None = None

    @property
    def snapshot(self) -> Snapshot:
        return self.selection.snapshot

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.snapshot.diagnosis.findings if self.snapshot.diagnosis else ()

    def paths(self, keys: pa.Array | None = None) -> pa.Table:
        """A failing path keeps its successes under "failures only": they are the denominator."""
        paths = self.selection.paths
        if keys is not None:
            paths = paths.filter(pc.is_in(paths["path"], keys))
        if self.settings.failures_only:
            paths = paths.filter(
                pc.or_(paths["fault"], pc.greater(pc.add(paths["failed"], paths["pending"]), 0))
            )
        return paths

    def mask(self, keys: pa.Array | None = None) -> Any | None:
        """Which of the snapshot's rows are in view; None for all."""
        masks = [self.selection.mask, self.selection.troubled if self.settings.failures_only else None]
        if keys is not None:
            masks.append(pc.is_in(path_keys(self.snapshot.rows.select(KEYS)), keys))
        present = [mask for mask in masks if mask is not None]
        return reduce(pc.and_, present) if present else None

    def rows(self, keys: pa.Array | None = None) -> pa.Table:
        mask = self.mask(keys)
        return self.snapshot.rows if mask is None else self.snapshot.rows.filter(mask)
