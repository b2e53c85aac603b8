"""Cut the fleet's time into spans of bounded size, and join one span.

A connect belongs to the span in which it was first seen to begin. A span is read with a margin, so
that it has all the rows of its own connects. Rows of connections older than their trace could belong
anywhere: every span is offered them, and those that none claims are joined last.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import NAMED_COLUMNS, NAMING_COLUMNS, Names
from dialtrace.fleet.arrays import (
    FOREVER_US,
    all_of,
    decoded,
    flat,
    micros,
    none_of,
    pick,
    set_back,
    taken,
    target,
)
from dialtrace.fleet.groups import Groups, group_rows
from dialtrace.fleet.join import join
from dialtrace.fleet.pairs import MAX_SKEW_US, SYN_SPAN_US
from dialtrace.fleet.selection import select_rows
from dialtrace.fleet.shelf import Piece, as_piece, assembled
from dialtrace.fleet.survey import Shelved, Survey
from dialtrace.fleet.traces import Selection
from dialtrace.fleet.vantage import Fleet
from dialtrace.flows.combinations import combinations
from dialtrace.flows.schema import with_columns

_LEAST_SLACK_US = 2_000_000  # for delay on the path, and a timestamp taken late


@dataclass(frozen=True)
class Span:
    first_us: int
    end_us: int  # not included


@dataclass(frozen=True)
class Plan:
    """What every span needs to know."""

    fleet: Fleet
    cluster: Cluster
    selection: Selection
    schema: pa.Schema  # of shelved rows
    older: pa.Table


@dataclass(frozen=True)
class Reach:
    """What a shelf needs to know to hand over a span."""

    offsets_us: tuple[int, ...]
    margin_us: int


def slack_us(fleet: Fleet) -> int:
    """How far apart two sights of one packet can be on the common clock."""
    return _LEAST_SLACK_US + min(2 * max(v.clock.error_us for v in fleet.vantages), MAX_SKEW_US)


def reach_of(fleet: Fleet) -> Reach:
    return Reach(tuple(v.clock.offset_us for v in fleet.vantages), SYN_SPAN_US + slack_us(fleet))


def cut_spans(surveys: Sequence[Survey], reach: Reach, rows_each: int) -> list[Span]:
    marks = sorted(
        (start_us - offset_us, rows)
        for survey, offset_us in zip(surveys, reach.offsets_us, strict=True)
        for start_us, rows in survey.marks
    )
    cuts, held = [-FOREVER_US], 0
    for start_us, rows in marks:
        # A span shorter than its margins would read mostly its neighbours' rows.
        if held >= rows_each and start_us - max(cuts[-1], marks[0][0]) >= 2 * reach.margin_us:
            cuts.append(start_us)
            held = 0
        held += rows
    return [Span(*ends) for ends in zip(cuts, [*cuts[1:], FOREVER_US], strict=True)]


def rows_near(shelved: Shelved, span: Span, reach: Reach) -> list[Piece]:
    return shelved.shelf.between(
        span.first_us - reach.margin_us, span.end_us + reach.margin_us, reach.offsets_us
    )


def join_span(plan: Plan, span: Span, *shelves: list[Piece]) -> tuple[pa.Table, pa.Array]:
    """The span's connects, named and still coded, and the numbers of the older rows that they took."""
    pieces = [as_piece(plan.older), *(piece for pieces in shelves for piece in pieces)]
    rows = _on_common_clock(assembled(pieces, plan.schema), plan.fleet)
    groups = group_rows(rows, plan.fleet, slack_us(plan.fleet))
    is_older = pc.less(groups.row, plan.older.num_rows)
    start_us = pc.if_else(is_older, None, micros(rows, "start_time").take(groups.row))
    began_before = groups.any_with(all_of(pc.less(start_us, span.first_us)))
    began_by_end = groups.any_with(all_of(pc.less(start_us, span.end_us)))
    groups = groups.only(all_of(began_by_end, none_of(began_before)))
    return _finished(rows, groups, plan), groups.row.filter(pc.less(groups.row, plan.older.num_rows))


def join_unclaimed(plan: Plan, claimed: pa.Array) -> tuple[pa.Table, pa.Array]:
    left = plan.older.filter(pc.invert(pc.is_in(pa.arange(0, plan.older.num_rows), claimed)))
    rows = _on_common_clock(assembled([as_piece(left)], plan.schema), plan.fleet)
    return _finished(rows, group_rows(rows, plan.fleet, slack_us(plan.fleet)), plan), claimed[:0]


def _on_common_clock(rows: pa.Table, fleet: Fleet) -> pa.Table:
    return set_back(rows, fleet.each(rows, [v.clock.offset_us for v in fleet.vantages]))


def _finished(rows: pa.Table, groups: Groups, plan: Plan) -> pa.Table:
    """Few connects differ in what their names depend on, so one of each kind is named for the rest."""
    joined = select_rows(join(rows, groups, plan.fleet), plan.selection)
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


def _named(rows: pa.Table, plan: Plan) -> pa.Table:
    named = Names(plan.cluster).apply(rows)
    # Where the cluster context does not know an address, a trace may.
    ends = {"client_node": flat(named, "client_ip"), "server_node": target(named)}
    return with_columns(
        named, **{name: pc.coalesce(flat(named, name), plan.fleet.nodes_of(at)) for name, at in ends.items()}
    )


def in_time_order(rows: pa.Table) -> pa.Table:
    return decoded(pick(rows, pc.sort_indices(flat(rows, "start_time"))))
