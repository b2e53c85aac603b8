"""Collapse runs of like rows, so that the rules read thousands of rollups rather than millions of rows.

A rollup is rows that agree on every column in `_ALIKE`, with no change of fortune at their server
between them. So the order of successes and failures survives. Rows that a rule must see one by one,
such as stalls, stay apart. Rollups can be concatenated and rolled_up again, which is how a running
trace stays bounded and how a fleet is split among workers.
"""

from collections import namedtuple
from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Self

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import FLAG, INT, TEXT, Roll, column, declared
from dialtrace.flows.combinations import combinations
from dialtrace.flows.connects import ConnectColumns
from dialtrace.flows.logged import LoggedColumns
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.outcome import Outcome, outcomes
from dialtrace.flows.schema import COLUMNS, SCHEMA
from dialtrace.rules import traits
from dialtrace.rules.diagnosis import RowRef
from dialtrace.rules.replies import Reply, ReplyTraits, kept_apart, reply_traits


class _Derived:
    """The fields of a rollup that are no column. Times are microseconds."""

    rows: int = column(INT, "How many it stands for.", Roll.SUM)
    first_us: int = column(INT, "The earliest start.", Roll.MIN)
    last_us: int = column(INT, "The latest start.", Roll.MAX)
    active_us: int = column(INT, "The latest packet or event.", Roll.MAX)
    end_us: int | None = column(INT, "The latest end.", Roll.MAX)
    gap_us: int = column(INT, "For the failed or unserved, the longest pause between two starts.", Roll.MAX)
    last_id: int | None = column(INT, "The latest row.", Roll.MAX)
    outcome: int = column(INT, "An `Outcome`.", Roll.SAME)
    retried: bool = column(FLAG, "The SYN was sent again.", Roll.SAME)
    lasting: bool = column(FLAG, "It lived for over `BRIEF_US`, or is open.", Roll.SAME)
    is_open: bool = column(FLAG, "It was not seen to end.", Roll.SAME)
    closed_by_client: bool = column(FLAG, "The client ended it.", Roll.SAME)
    konnectivity: bool = column(FLAG, "It goes from an agent to a konnectivity server.", Roll.SAME)
    spoke_tls: bool = column(FLAG, "A ClientHello was seen.", Roll.SAME)
    front_ip: str | None = column(TEXT, "On a proxy's second leg, what the real client dialled.", Roll.SAME)
    relayed_to: str | None = column(TEXT, "On its first leg, where the second went.", Roll.SAME)


_DECLARED = declared(_Derived, ReplyTraits) | COLUMNS
_FIELDS = tuple(name for name, each in _DECLARED.items() if each.roll not in (Roll.UNUSED, Roll.READ))
_ALIKE = tuple(name for name in _FIELDS if _DECLARED[name].roll is Roll.SAME)
_TOTALS = {
    name: each.roll.name.lower()
    for name, each in _DECLARED.items()
    if each.roll in (Roll.SUM, Roll.MIN, Roll.MAX)
}
INPUT_COLUMNS = tuple(name for name, each in COLUMNS.items() if each.roll is not Roll.UNUSED)

if TYPE_CHECKING:

    class _Fields(_Derived, ReplyTraits, ConnectColumns, LoggedColumns):
        number: int

        def __init__(self, *values: object) -> None: ...
        def _replace(self, **values: object) -> Self: ...

else:
    _Fields = namedtuple("_Fields", ["number", *_FIELDS])


class Rollup(_Fields):
    """Like rows as one: `_Derived`, and each column as its declaration says. `number` is its place."""

    __slots__ = ()

    def __hash__(self) -> int:
        return self.number

    def examples(self) -> list[RowRef]:
        return [RowRef(self.node, row) for row in dict.fromkeys((self.id, self.last_id)) if row is not None]


# Text that may come dictionary-encoded, and is then quicker left so until there are few rows.
_KEPT_CODED = frozenset(INPUT_COLUMNS) - {"server_mac"}

Columns = dict[str, pa.Array]


def _plain(table: pa.Table, name: str) -> pa.Array:
    kind = SCHEMA.field(name).type
    kind = pa.int64() if pa.types.is_timestamp(kind) else kind
    if name not in table.column_names or table[name].null_count == table.num_rows:
        return pa.nulls(table.num_rows, kind)
    values = table[name]
    if not pa.types.is_dictionary(values.type) or name not in _KEPT_CODED:
        values = values.cast(kind)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _as_rollups(table: pa.Table) -> Columns:
    """Each row as a rollup of one."""
    rows = {name: _plain(table, name) for name in INPUT_COLUMNS}
    outcome = outcomes(rows)
    derived = (
        traits.relays(rows)
        | reply_traits(rows, outcome)
        | {
            "rows": pa.repeat(1, table.num_rows),
            "first_us": rows["start_time"],
            "last_us": rows["start_time"],
            "active_us": pc.coalesce(rows["last_activity"], rows["end_time"], rows["start_time"]),
            "end_us": rows["end_time"],
            "gap_us": pa.repeat(0, table.num_rows),
            "last_id": rows["id"],
            "outcome": outcome,
            "retried": all_of(pc.greater(rows["syn_retries"], 0)),
            "lasting": traits.lasting(rows),
            "is_open": one_of(rows["end_reason"], "open", "evicted"),
            "closed_by_client": one_of(rows["end_reason"], "client_fin", "client_reset"),
            "konnectivity": traits.konnectivity(rows),
            "spoke_tls": pc.is_valid(rows["tls"]),
        }
    )
    return {name: derived[name] if name in derived else rows[name] for name in _FIELDS}


def _before(values: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.nulls(1, values.type), values[:-1]])


def _in_order(chosen: pa.Array, group: pa.Array, time_us: pa.Array) -> pa.Array:
    """The places of the chosen rows, by group and then time."""
    places = pc.indices_nonzero(chosen)
    keys = pa.table({"group": group.take(places), "time": time_us.take(places)})
    return places.take(pc.sort_indices(keys, [("group", "ascending"), ("time", "ascending")]))


def _put(into: pa.Array, chosen: pa.Array, order: pa.Array, values: pa.Array) -> pa.Array:
    return pc.replace_with_mask(into, chosen, values.take(pc.array_sort_indices(order)))


def _phases(rollups: Columns, failed: pa.Array) -> pa.Array:
    """Number the spans in which a server's fortune (and the MAC address it answers from) holds."""
    server = combinations(rollups["node"], rollups["server_ip"], rollups["server_port"])
    decided = any_of(failed, pc.equal(rollups["outcome"], int(Outcome.CONNECTED)))
    own_mac = pc.if_else(pc.is_null(rollups["backend_ip"]), rollups["server_mac"], None)
    fortune = combinations(failed, pc.greater_equal(rollups["reply"], int(Reply.ALERT)), own_mac)
    seen = pa.table({"server": server, "fortune": fortune}).filter(decided)
    ranges = seen.group_by("server", use_threads=False).aggregate([("fortune", "min"), ("fortune", "max")])
    changeable = ranges.filter(pc.not_equal(ranges["fortune_min"], ranges["fortune_max"]))["server"]
    phases = pa.repeat(0, len(server))
    if not len(changeable):
        return phases
    chosen = all_of(decided, pc.is_in(server, changeable.combine_chunks()))
    order = _in_order(chosen, server, rollups["first_us"])
    fortunes = fortune.take(order)
    changes = pc.not_equal(fortunes, _before(fortunes)).fill_null(True)
    return _put(phases, chosen, order, pc.cumulative_sum(changes.cast(pa.int64())))


def _gaps(rollups: Columns, failed: pa.Array, group: pa.Array) -> pa.Array:
    if not failed.true_count:
        return rollups["gap_us"]
    order = _in_order(failed, group, rollups["first_us"])
    groups = group.take(order)
    pause_us = pc.subtract(rollups["first_us"].take(order), _before(rollups["last_us"].take(order)))
    within = pc.if_else(pc.equal(groups, _before(groups)), pause_us, 0)
    return _put(rollups["gap_us"], failed, order, pc.max_element_wise(within, rollups["gap_us"].take(order)))


def roll_up(table: pa.Table) -> pa.Table:
    """Rollups from flow rows, whose text may be dictionary-encoded, or fewer rollups from rollups."""
    if "gap_us" in table.column_names:
        rollups = {name: table[name].combine_chunks() for name in _FIELDS}
    else:
        rollups = _as_rollups(table)
    if table.num_rows < 2:
        return _as_table(rollups)
    places = pc.indices_nonzero(pa.repeat(True, table.num_rows))
    failed = pc.greater_equal(rollups["outcome"], int(Outcome.REFUSED))
    apart = any_of(
        pc.greater(rollups["stall_retries"], 1),
        pc.is_valid(rollups["hole_side"]),
        kept_apart(rollups),
        all_of(rollups["konnectivity"], rollups["lasting"], pc.invert(failed)),
    )
    group = combinations(
        *(rollups[name] for name in _ALIKE), _phases(rollups, failed), pc.if_else(apart, places, None)
    )
    unserved = pc.greater_equal(rollups["reply"], int(Reply.ALERT))
    rollups["gap_us"] = _gaps(rollups, any_of(failed, unserved), group)
    totals = (
        pa.table({"group": group, "place": places} | {name: rollups[name] for name in _TOTALS})
        .group_by("group", use_threads=False)
        .aggregate([("place", "min"), *_TOTALS.items()])
        .sort_by([("first_us_min", "ascending"), ("place_min", "ascending")])
    )
    sample = totals["place_min"]
    return _as_table(
        {
            name: totals[f"{name}_{_TOTALS[name]}"] if name in _TOTALS else rollups[name].take(sample)
            for name in _FIELDS
        }
    )


def _as_table(rollups: Columns) -> pa.Table:
    return pa.table(
        {n: c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for n, c in rollups.items()}
    )


def _values(column: pa.ChunkedArray) -> Iterator[object]:
    if column.null_count == len(column):
        return repeat(None)
    if not pa.types.is_string(column.type):
        values: list[object] = column.to_pylist()
        return iter(values)
    # One Python string for each distinct value, not for each rollup.
    encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
    return map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_pylist())


def listed(rolled_up: pa.Table) -> list[Rollup]:
    """The rollups as objects, earliest first."""
    columns = (_values(rolled_up[name]) for name in _FIELDS)
    return list(map(Rollup, range(rolled_up.num_rows), *columns))
