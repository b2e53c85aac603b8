"""Collapse runs of like lookups, keeping the order of answers and failures for each name at each resolver."""

from collections import namedtuple
from typing import TYPE_CHECKING, Self

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import INT, Roll, column, declared
from dialtrace.flows.combinations import combinations
from dialtrace.flows.lookups import LOOKUP_COLUMNS, LOOKUP_SCHEMA, LookupColumns, LookupResult
from dialtrace.flows.masks import one_of
from dialtrace.rules.rolling import Columns, RollupFields, as_table, phases, plain


class _LookupTotals:
    rows: int = column(INT, "How many it stands for.", Roll.SUM)
    first_us: int = column(INT, "The earliest start.", Roll.MIN)
    last_us: int = column(INT, "The latest start.", Roll.MAX)
    active_us: int = column(INT, "The latest query or answer.", Roll.MAX)


_FIELDS = RollupFields(declared(_LookupTotals) | LOOKUP_COLUMNS)

if TYPE_CHECKING:

    class LookupRollup(_LookupTotals, LookupColumns):
        number: int

        def __init__(self, *values: object) -> None: ...
        def _replace(self, **values: object) -> Self: ...

else:
    LookupRollup = namedtuple("LookupRollup", ["number", *_FIELDS.names])


def _as_rollups(table: pa.Table) -> Columns:
    rows = {field.name: plain(table, field) for field in LOOKUP_SCHEMA}
    started_us = rows["start_time"]
    rows |= {"rows": pa.repeat(1, table.num_rows), "first_us": started_us, "last_us": started_us}
    rows["active_us"] = pc.coalesce(rows["end_time"], started_us)
    return {name: rows[name] for name in _FIELDS.names}


def roll_up_lookups(table: pa.Table) -> pa.Table:
    """Rollups from lookups, or fewer rollups from rollups."""
    rollups = _FIELDS.columns_of(table) if "rows" in table.column_names else _as_rollups(table)
    if table.num_rows < 2:
        return as_table(rollups)
    spans = phases(
        subject=combinations(*(rollups[name] for name in ("node", "resolver_ip", "name", "type"))),
        fortune=combinations(one_of(rollups["result"], LookupResult.ANSWERED)),
        decided=pc.invert(one_of(rollups["result"], LookupResult.PENDING)),
        time_us=rollups["first_us"],
    )
    return _FIELDS.collapsed(rollups, _FIELDS.groups(rollups, spans))


def listed_lookups(rolled_up: pa.Table) -> list[LookupRollup]:
    return list(map(LookupRollup, *_FIELDS.values(rolled_up)))
