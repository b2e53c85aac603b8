"""Cut the fleet's time into spans of bounded size, and join one span.

A connect belongs to the span in which it was first seen to begin. A span is read with a margin, so
that it has all the rows of its own connects. Rows of connections older than their trace could belong
anywhere: every span is offered them, and those that none claims are joined last.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import NAMED_COLUMNS, NAMING_COLUMNS, Names
from dialtrace.fleet.groups import Groups, group_rows
from dialtrace.fleet.join import join, join_lookups
from dialtrace.fleet.lookups import group_lookups
from dialtrace.fleet.observers import Fleet
from dialtrace.fleet.pairs import MAX_SKEW_US, SYN_SPAN_US
from dialtrace.fleet.spill import Piece, as_piece, assembled, spill_schema
from dialtrace.fleet.survey import Spilled, Survey
from dialtrace.flows.arrays import FOREVER_US, decoded, flat, micros, none_of, pick, set_back, taken, target
from dialtrace.flows.combinations import combinations
from dialtrace.flows.lookups import LOOKUP_SCHEMA, no_lookups
from dialtrace.flows.masks import all_of
from dialtrace.flows.schema import with_columns
from dialtrace.flows.selection import Selection, select_lookups, select_rows, undated_in

_LEAST_SLACK_US = 2_000_000  # for delay on the path, and a timestamp taken late
_LOOKUPS = spill_schema(LOOKUP_SCHEMA)


@dataclass(frozen=True)
class TimeSpan:
    first_us: int
    end_us: int  # not included


@dataclass(frozen=True)
class JoinPlan:
    """What every span needs to know."""

    fleet: Fleet
    cluster: Cluster
    selection: Selection
    schema: pa.Schema  # of spilled rows
    older: pa.Table
    clock_us: int | None  # the traces' end


@dataclass(frozen=True)
class SpanMargins:
    """What a spill file needs to know to hand over a span."""

    offsets_us: tuple[int, ...]
    margin_us: int


def slack_us(fleet: Fleet) -> int:
    """How far apart two sights of one packet can be on the common clock."""
    return _LEAST_SLACK_US + min(2 * max(v.clock.error_us for v in fleet.observers), MAX_SKEW_US)


def margins_of(fleet: Fleet) -> SpanMargins:
    return SpanMargins(tuple(v.clock.offset_us for v in fleet.observers), SYN_SPAN_US + slack_us(fleet))


def cut_spans(surveys: Sequence[Survey], margins: SpanMargins, rows_each: int) -> list[TimeSpan]:
    marks = sorted(
        (start_us - offset_us, rows)
        for survey, offset_us in zip(surveys, margins.offsets_us, strict=True)
        for start_us, rows in survey.marks
    )
    cuts, held = [-FOREVER_US], 0
    for start_us, rows in marks:
        # A span shorter than its margins would read mostly its neighbours' rows.
        if held >= rows_each and start_us - max(cuts[-1], marks[0][0]) >= 2 * margins.margin_us:
            cuts.append(start_us)
            held = 0
        held += rows
    return [TimeSpan(*ends) for ends in zip(cuts, [*cuts[1:], FOREVER_US], strict=True)]


class NearbyRows(NamedTuple):
    connects: list[Piece]
    lookups: list[Piece]


class JoinedSpan(NamedTuple):
    connects: pa.Table  # named, and still coded
    lookups: pa.Table
    claimed: pa.Array  # the numbers of the older rows that its connects took
    undated: int = 0


def rows_near(spilled: Spilled, span: TimeSpan, margins: SpanMargins) -> NearbyRows:
    window = (span.first_us - margins.margin_us, span.end_us + margins.margin_us, margins.offsets_us)
    return NearbyRows(spilled.connects.between(*window), spilled.lookups.between(*window))


def join_span(plan: JoinPlan, span: TimeSpan, *near: NearbyRows) -> JoinedSpan:
    pieces = [as_piece(plan.older), *(piece for each in near for piece in each.connects)]
    rows = _on_common_clock(assembled(pieces, plan.schema), plan.fleet)
    groups = group_rows(rows, plan.fleet, slack_us(plan.fleet))
    is_older = pc.less(groups.row, plan.older.num_rows)
    groups = _begun_in(span, groups, pc.if_else(is_older, None, micros(rows, "start_time").take(groups.row)))
    joined = join(rows, groups, plan.fleet)
    return JoinedSpan(
        _finished(joined, plan),
        _lookups_in(span, [piece for each in near for piece in each.lookups], plan),
        groups.row.filter(pc.less(groups.row, plan.older.num_rows)),
        undated_in(joined, plan.selection),
    )


def join_unclaimed(plan: JoinPlan, claimed: pa.Array) -> JoinedSpan:
    left = plan.older.filter(pc.invert(pc.is_in(pa.arange(0, plan.older.num_rows), claimed)))
    rows = _on_common_clock(assembled([as_piece(left)], plan.schema), plan.fleet)
    groups = group_rows(rows, plan.fleet, slack_us(plan.fleet))
    joined = join(rows, groups, plan.fleet)
    return JoinedSpan(_finished(joined, plan), no_lookups(), claimed[:0], undated_in(joined, plan.selection))


def _begun_in(span: TimeSpan, groups: Groups, start_us: pa.Array) -> Groups:
    began_before = groups.any_with(all_of(pc.less(start_us, span.first_us)))
    began_by_end = groups.any_with(all_of(pc.less(start_us, span.end_us)))
    return groups.only(all_of(began_by_end, none_of(began_before)))


def _lookups_in(span: TimeSpan, pieces: list[Piece], plan: JoinPlan) -> pa.Table:
    if not pieces:
        return no_lookups()
    lookups = _on_common_clock(assembled(pieces, _LOOKUPS), plan.fleet)
    groups = group_lookups(lookups, plan.fleet, slack_us(plan.fleet))
    groups = _begun_in(span, groups, micros(lookups, "start_time").take(groups.row))
    joined = in_time_order(select_lookups(join_lookups(lookups, groups), plan.selection))
    named = Names(plan.cluster).apply(joined)
    traced_node = plan.fleet.nodes_of(flat(named, "client_ip"))
    return with_columns(named, client_node=pc.coalesce(flat(named, "client_node"), traced_node))


def _on_common_clock(rows: pa.Table, fleet: Fleet) -> pa.Table:
    return set_back(rows, fleet.each(rows, [v.clock.offset_us for v in fleet.observers]))


def _finished(joined: pa.Table, plan: JoinPlan) -> pa.Table:
    """Few connects differ in what their names depend on, so one of each kind is named for the rest."""
    joined = select_rows(joined, plan.selection, plan.clock_us)
    if not joined.num_rows:
        return joined
    naming = joined.select([name for name in NAMING_COLUMNS if name in joined.column_names])
    kinds = pc.dictionary_encode(combinations(*(flat(naming, name) for name in naming.column_names)))
    examples = pc.inverse_permutation(kinds.indices, max_index=len(kinds.dictionary) - 1)
    named = _named(decoded(pick(naming, examples)), plan)
    names = (name for name in NAMED_COLUMNS if name in named.column_names)
    return with_columns(
        joined, **{name: taken(pc.dictionary_encode(flat(named, name)), kinds.indices) for name in names}
    )


def _named(rows: pa.Table, plan: JoinPlan) -> pa.Table:
    named = Names(plan.cluster).apply(rows)
    # Where the cluster context does not know an address, a trace may.
    ends = {"client_node": flat(named, "client_ip"), "server_node": target(named)}
    return with_columns(
        named, **{name: pc.coalesce(flat(named, name), plan.fleet.nodes_of(at)) for name, at in ends.items()}
    )


def in_time_order(rows: pa.Table) -> pa.Table:
    return decoded(pick(rows, pc.sort_indices(flat(rows, "start_time"))))
