"""Judge a spell of failures that is over as it stood at its end, to learn which fault it was."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dialtrace.flows.tick import TraceInfo
from dialtrace.rules.arbiter import settle
from dialtrace.rules.case import Case, grouped
from dialtrace.rules.claims import Claim
from dialtrace.rules.control_plane import set_aside
from dialtrace.rules.history import QUIET_US
from dialtrace.rules.lookup_rollups import LookupRollup
from dialtrace.rules.rollups import Rollup

AnyRollup = TypeVar("AnyRollup", Rollup, LookupRollup)


def _until(rollup: AnyRollup, end_us: int) -> AnyRollup:
    if rollup.last_us > end_us:
        share = (end_us - rollup.first_us) / (rollup.last_us - rollup.first_us)
        return rollup._replace(rows=1 + int((rollup.rows - 1) * share), last_us=end_us, active_us=end_us)
    return rollup._replace(active_us=end_us) if rollup.active_us > end_us else rollup


def _ending(info: TraceInfo, end_us: int) -> TraceInfo:
    parts = tuple(_ending(part, end_us) for part in info.parts)
    return replace(info, clock_us=min(info.clock_us or end_us, end_us), parts=parts)


def faults_at_the_time(case: Case, spell: Sequence[Rollup]) -> list[Claim]:
    since_us, until_us = spell[0].first_us - QUIET_US, max(s.last_us for s in spell)
    end_us = max(s.active_us for s in spell)
    # Its servers came back one by one, and none must seem to have done so yet.
    latest_us = {
        server: max(s.last_us for s in own) for server, own in grouped(spell, case.server_of).items()
    }
    rollups = [
        _until(s, end_us if s.last_us <= until_us else until_us)
        for s in case.rollups
        if s.active_us >= since_us
        and s.first_us <= until_us
        and s.first_us <= latest_us.get(case.server_of(s), until_us)
    ]
    lookups = [
        _until(s, until_us) for s in case.lookups if s.active_us >= since_us and s.first_us <= until_us
    ]
    then = Case(rollups, _ending(case.info, end_us), case.cluster, case.names, lookups)
    own = set(spell)
    return [c for c in settle(then, set_aside(then)).claims if c.is_fault and not own.isdisjoint(c.shows)]
