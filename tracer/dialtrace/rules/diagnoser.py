"""Keeps what the rules need of a trace, finished or running, in bounded memory."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster, Vip
from dialtrace.cluster.names import Names
from dialtrace.cluster.vips import distinct
from dialtrace.flows.lookups import FORGOTTEN_LOOKUPS, no_lookups
from dialtrace.flows.schema import no_rows
from dialtrace.flows.tick import Source, Tick, TraceInfo
from dialtrace.rules.arbiter import RULE_IDS as RULE_IDS
from dialtrace.rules.case import Case
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.rules.logged.logbook import Logbook
from dialtrace.rules.logged.pasted import with_pasted
from dialtrace.rules.lookup_rollups import listed_lookups, roll_up_lookups
from dialtrace.rules.rollups import INPUT_COLUMNS, listed, roll_up
from dialtrace.rules.verdict import diagnosis_of

# Rows are rolled up at fixed counts, so that the result does not depend on how they were batched.
ROWS_AT_ONCE = 50_000
# About 150 MB as Python objects. Only a flood from many addresses comes near it.
MOST_ROLLUPS = 150_000
FORGOTTEN = "connections too old for the rules to keep"


def _bounded(rolled_up: pa.Table) -> tuple[pa.Table, int]:
    """The latest rollups, and how many rows that leaves out."""
    if rolled_up.num_rows <= MOST_ROLLUPS:
        return rolled_up, 0
    latest = pc.array_sort_indices(rolled_up["active_us"].combine_chunks())[-MOST_ROLLUPS:]
    kept = rolled_up.take(latest.sort())
    return kept, pc.sum(rolled_up["rows"]).as_py() - pc.sum(kept["rows"]).as_py()


def _with_losses(info: TraceInfo, connections: int, lookups: int) -> TraceInfo:
    more = {FORGOTTEN: connections, FORGOTTEN_LOOKUPS: lookups}
    return replace(
        info, lost={**info.lost, **{why: info.lost.get(why, 0) + n for why, n in more.items() if n}}
    )


def judge(
    rolled_up: pa.Table,
    info: TraceInfo,
    cluster: Cluster,
    names: Names | None = None,
    lookups: pa.Table | None = None,
    logbook: Logbook | None = None,
) -> Diagnosis:
    """Diagnose what `roll_up` and `roll_up_lookups` gave, or several lots of it concatenated."""
    kept, forgotten = _bounded(roll_up(rolled_up))
    asked, forgotten_lookups = _bounded(roll_up_lookups(no_lookups() if lookups is None else lookups))
    logged = logbook.entries() if logbook else []
    info = _with_losses(info, forgotten + (logbook.forgotten if logbook else 0), forgotten_lookups)
    if (fuller := with_pasted(cluster, info)) is not cluster:
        cluster, names = fuller, None
    if advertised := [Vip(address, None, "VRRP") for address in info.vrrp_addresses]:
        cluster, names = (
            replace(
                cluster, vips=distinct(sorted([*cluster.vips, *advertised], key=lambda vip: not vip.declared))
            ),
            None,
        )
    case = Case(listed(kept), info, cluster, names or Names(cluster), listed_lookups(asked), logged)
    return diagnosis_of(case, info.lost.get(FORGOTTEN, 0))


class _Accumulator:
    """One table's rollups so far, and the rows that wait to join them."""

    def __init__(self, roll: Callable[[pa.Table], pa.Table], empty: pa.Table) -> None:
        self._roll, self._waiting, self._rolled = roll, empty, roll(empty)
        self._unmerged = 0
        self.forgotten = 0

    def add(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        waiting = pa.concat_tables([self._waiting, rows])
        while waiting.num_rows >= ROWS_AT_ONCE:
            self.add_rollups(self._roll(waiting.slice(0, ROWS_AT_ONCE)), at_once=True)
            waiting = waiting.slice(ROWS_AT_ONCE)
        # A live trace adds a few rows at a time, and each chunk costs more than its rows.
        self._waiting = waiting.combine_chunks() if waiting.column(0).num_chunks > 64 else waiting

    def add_rollups(self, rollups: pa.Table, *, at_once: bool = False) -> None:
        self._rolled = pa.concat_tables([self._rolled, rollups])
        self._unmerged += rollups.num_rows
        if at_once or self._unmerged >= 2 * ROWS_AT_ONCE:
            self._rolled, forgotten = _bounded(self._roll(self._rolled))
            self._unmerged, self.forgotten = 0, self.forgotten + forgotten

    def rollups(self, *more_rows: pa.Table) -> pa.Table:
        return pa.concat_tables([self._rolled, self._roll(pa.concat_tables([self._waiting, *more_rows]))])


class Diagnoser:
    """Takes a trace's named ticks, and gives its diagnosis at any time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._names = cluster, Names(cluster)
        self._open = no_rows().select(INPUT_COLUMNS)
        self._connects = _Accumulator(roll_up, self._open)
        self._lookups = _Accumulator(roll_up_lookups, no_lookups())
        self._logbook = Logbook()
        self._info = TraceInfo(Source.CAPTURE)

    def add(self, tick: Tick) -> None:
        self._info, self._open = tick.info, tick.open.select(INPUT_COLUMNS)
        connects, lookups = self._logbook.take(tick.final, tick.lookups)
        self._connects.add(connects.select(INPUT_COLUMNS))
        self._lookups.add(lookups)

    def add_rollups(self, rolled_up: pa.Table) -> None:
        """Connects that were rolled up elsewhere, as a fleet's are."""
        self._connects.add_rollups(rolled_up)

    def diagnosis(self) -> Diagnosis:
        info = _with_losses(self._info, self._connects.forgotten, self._lookups.forgotten)
        return judge(
            self._connects.rollups(self._open),
            info,
            self._cluster,
            self._names,
            self._lookups.rollups(),
            self._logbook,
        )
