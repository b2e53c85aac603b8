"""Runs the rules, over a finished trace or a running one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.rules import tunnels
from dialtrace.rules.case import Case, total
from dialtrace.rules.diagnosis import Diagnosis, Finding, Severity, Skipped, Verdict
from dialtrace.rules.faults import (
    client_gave_up,
    conntrack_full,
    duplicate_vip,
    endpoint_is_vip,
    firewall_reject,
    intermittent_timeouts,
    konnectivity_partial_mesh,
    lb_hairpin,
    listen_queue_full,
    listener_down,
    mtu_black_hole,
    node_ip_is_overlay,
    node_ip_is_vip,
    port_exhaustion,
    port_filtered,
    silent_connection_loss,
    stale_backend,
    tls_handshake_failure,
)
from dialtrace.rules.rollups import INPUT_COLUMNS, listed, roll_up
from dialtrace.text import counted, printable


class Rule(Protocol):
    ID: str

    def needs(self, case: Case) -> str | None:
        """What it lacks to give a clean bill of health, or None."""

    def findings(self, case: Case) -> Iterator[Finding]: ...


# The more specific come first, and explain away the symptoms that the later ones would report.
RULES: tuple[Rule, ...] = (
    node_ip_is_vip,
    endpoint_is_vip,
    node_ip_is_overlay,
    port_exhaustion,
    conntrack_full,
    listen_queue_full,
    lb_hairpin,
    duplicate_vip,
    mtu_black_hole,
    stale_backend,
    client_gave_up,
    firewall_reject,
    listener_down,
    port_filtered,
    intermittent_timeouts,
    silent_connection_loss,
    tls_handshake_failure,
    konnectivity_partial_mesh,
)
RULE_IDS = tuple(rule.ID for rule in RULES)

# Rows are rolled_up at fixed counts, so that the result does not depend on how they were batched.
ROWS_AT_ONCE = 50_000
# About 100 MB as Python objects. Only a flood from many addresses comes near it.
MOST_ROLLUPS = 150_000
MOST_NOTES = 20
FORGOTTEN = "connections too old for the rules to keep"


def _headline(verdict: Verdict, faults: int, case: Case, checks: int, incomplete: bool) -> str:
    if verdict == Verdict.INCONCLUSIVE:
        text = (
            "Too little to judge"
            if case.rollups
            else "Nothing to judge: no connections, and too little cluster context"
        )
    else:
        scope = counted(total(case.rollups), "connection") if case.rollups else "the cluster context"
        text = (
            f"{counted(faults, 'fault')} in {scope}"
            if faults
            else f"{counted(checks, 'check')} found no fault in {scope}"
        )
    return text + ("; the data is incomplete." if incomplete else ".")


def _bounded(rolled_up: pa.Table) -> tuple[pa.Table, int]:
    """The latest rollups, and how many rows that leaves out."""
    if rolled_up.num_rows <= MOST_ROLLUPS:
        return rolled_up, 0
    latest = pc.array_sort_indices(rolled_up["active_us"].combine_chunks())[-MOST_ROLLUPS:]
    kept = rolled_up.take(latest.sort())
    return kept, pc.sum(rolled_up["rows"]).as_py() - pc.sum(kept["rows"]).as_py()


def judge(rolled_up: pa.Table, info: TraceInfo, cluster: Cluster, names: Names | None = None) -> Diagnosis:
    """Diagnose rollups from `roll_up`, or several lots of them concatenated."""
    kept, forgotten = _bounded(roll_up(rolled_up))
    if forgotten:
        info = replace(info, lost={**info.lost, FORGOTTEN: info.lost.get(FORGOTTEN, 0) + forgotten})
    case = Case(listed(kept), info, cluster, names or Names(cluster))
    found: list[Finding] = []
    skipped: list[Skipped] = []
    for rule in RULES:
        # A fault can be plain where health could not be shown: every connect failing, say.
        own = list(rule.findings(case))
        for finding in own:
            case.record(finding)
        found += own
        if not any(finding.severity == Severity.FAULT for finding in own) and (missing := rule.needs(case)):
            skipped.append(Skipped(rule.ID, missing))
    faults = [finding for finding in found if finding.severity == Severity.FAULT]
    notes = [finding for finding in found if finding.severity == Severity.NOTE]
    checked = tuple(rule_id for rule_id in RULE_IDS if all(rule_id != entry.id for entry in skipped))
    verdict = Verdict.FAULT if faults else Verdict.HEALTHY if checked else Verdict.INCONCLUSIVE
    incomplete = tuple(f"{printable(reason)}: {count:,}" for reason, count in info.lost.items() if count)
    return Diagnosis(
        verdict=verdict,
        headline=_headline(verdict, len(faults), case, len(checked), bool(incomplete)),
        findings=(*faults, *notes[:MOST_NOTES]),
        skipped=tuple(skipped),
        checked=checked,
        incomplete=incomplete,
        tunnels=tuple(agent.told(case) for agent in tunnels.agents(case) if agent.named),
        clock_offsets_us=tuple((part.node, part.offset_us) for part in info.parts if part.node),
        connections=total(case.rollups) + info.lost.get(FORGOTTEN, 0),
        start_us=info.start_us,
        end_us=info.clock_us,
    )


class Diagnoser:
    """Takes a trace's named ticks, in bounded memory, and gives its diagnosis at any time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._names = cluster, Names(cluster)
        self._recent = self._open = no_rows().select(INPUT_COLUMNS)
        self._rollups = roll_up(self._recent)
        self._forgotten = 0
        self._info = TraceInfo(Source.CAPTURE)

    def add(self, tick: Tick) -> None:
        self._info, self._open = tick.info, tick.open.select(INPUT_COLUMNS)
        if not tick.final.num_rows:
            return
        recent = pa.concat_tables([self._recent, tick.final.select(INPUT_COLUMNS)])
        while recent.num_rows >= ROWS_AT_ONCE:
            self._rollups, forgotten = _bounded(roll_up(self._with(recent.slice(0, ROWS_AT_ONCE))))
            self._forgotten += forgotten
            recent = recent.slice(ROWS_AT_ONCE)
        # A live trace adds a few rows at a time, and each chunk costs more than its rows.
        self._recent = recent.combine_chunks() if recent.column(0).num_chunks > 64 else recent

    def _with(self, rows: pa.Table) -> pa.Table:
        return pa.concat_tables([self._rollups, roll_up(rows)])

    def diagnosis(self) -> Diagnosis:
        info = self._info
        if self._forgotten:
            info = replace(info, lost={**info.lost, FORGOTTEN: self._forgotten})
        return judge(
            self._with(pa.concat_tables([self._recent, self._open])), info, self._cluster, self._names
        )
