"""Collapse like rows of any table, as its columns' declarations say."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.columns import Declaration, Roll
from dialtrace.flows.combinations import combinations
from dialtrace.flows.masks import all_of

Columns = dict[str, pa.Array]


class RollupFields:
    """The fields of one table's rollups. Among them are `rows`, `first_us` and `last_us`."""

    def __init__(self, columns: Mapping[str, Declaration]) -> None:
        rolls = {
            name: each.roll for name, each in columns.items() if each.roll not in (Roll.UNUSED, Roll.READ)
        }
        self.names = tuple(rolls)
        self._alike = [name for name, roll in rolls.items() if roll is Roll.SAME]
        self._totals = {
            n: roll.name.lower() for n, roll in rolls.items() if roll in (Roll.SUM, Roll.MIN, Roll.MAX)
        }

    def columns_of(self, rolled_up: pa.Table) -> Columns:
        return {name: rolled_up[name].combine_chunks() for name in self.names}

    def groups(self, rollups: Columns, *more: pa.Array) -> pa.Array:
        return combinations(*(rollups[name] for name in self._alike), *more)

    def collapsed(self, rollups: Columns, group: pa.Array) -> pa.Table:
        """One rollup for each group, earliest first."""
        merges = {name: how for name, how in self._totals.items() if rollups[name].null_count < len(group)}
        totals = (
            pa.table({"group": group, "place": pa.arange(0, len(group))} | {n: rollups[n] for n in merges})
            .group_by("group", use_threads=False)
            .aggregate([("place", "min"), *merges.items()])
            .sort_by([("first_us_min", "ascending"), ("place_min", "ascending")])
        )
        sample = totals["place_min"]
        return as_table(
            {
                name: totals[f"{name}_{merges[name]}"] if name in merges else rollups[name].take(sample)
                for name in self.names
            }
        )

    def values(self, rolled_up: pa.Table) -> list[Iterable[object]]:
        """Each rollup's number, and then each field, as Python values."""
        return [range(rolled_up.num_rows), *(_values(rolled_up[name]) for name in self.names)]


def plain(table: pa.Table, field: pa.Field, *, coded: bool = False) -> pa.Array:
    """A column in one piece, with times as integers. With `coded`, dictionary-encoded text stays so."""
    kind = pa.int64() if pa.types.is_timestamp(field.type) or pa.types.is_integer(field.type) else field.type
    if field.name not in table.schema.names or table[field.name].null_count == table.num_rows:
        return pa.nulls(table.num_rows, kind)
    values = table[field.name]
    if not (coded and pa.types.is_dictionary(values.type)):
        values = values.cast(kind)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def as_table(rollups: Columns) -> pa.Table:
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


def _before(values: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.nulls(1, values.type), values[:-1]])


def _in_order(chosen: pa.Array, group: pa.Array, time_us: pa.Array) -> pa.Array:
    """The places of the chosen rows, by group and then time."""
    places = pc.indices_nonzero(chosen)
    keys = pa.table({"group": group.take(places), "time": time_us.take(places)})
    return places.take(pc.sort_indices(keys, [("group", "ascending"), ("time", "ascending")]))


def _put(into: pa.Array, chosen: pa.Array, order: pa.Array, values: pa.Array) -> pa.Array:
    return pc.replace_with_mask(into, chosen, values.take(pc.array_sort_indices(order)))


def phases(*, subject: pa.Array, fortune: pa.Array, decided: pa.Array, time_us: pa.Array) -> pa.Array:
    """Number the spans of time in which each subject's fortune holds, going by the decided rows."""
    seen = pa.table({"subject": subject, "fortune": fortune}).filter(decided)
    ranges = seen.group_by("subject", use_threads=False).aggregate([("fortune", "min"), ("fortune", "max")])
    changeable = ranges.filter(pc.not_equal(ranges["fortune_min"], ranges["fortune_max"]))["subject"]
    numbers = pa.repeat(0, len(subject))
    if not len(changeable):
        return numbers
    chosen = all_of(decided, pc.is_in(subject, changeable.combine_chunks()))
    order = _in_order(chosen, subject, time_us)
    fortunes = fortune.take(order)
    changes = pc.not_equal(fortunes, _before(fortunes)).fill_null(True)
    return _put(numbers, chosen, order, pc.cumulative_sum(changes.cast(pa.int64())))


def longest_pauses(rollups: Columns, chosen: pa.Array, group: pa.Array) -> pa.Array:
    """`gap_us`, grown for the chosen rollups by the pause since the one before in their group."""
    if not chosen.true_count:
        return rollups["gap_us"]
    order = _in_order(chosen, group, rollups["first_us"])
    groups = group.take(order)
    pause_us = pc.subtract(rollups["first_us"].take(order), _before(rollups["last_us"].take(order)))
    within = pc.if_else(pc.equal(groups, _before(groups)), pause_us, 0)
    return _put(rollups["gap_us"], chosen, order, pc.max_element_wise(within, rollups["gap_us"].take(order)))
