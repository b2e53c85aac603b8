"""Collapse runs of like rows, so that the rules read thousands of rollups rather than millions of rows.

A rollup is rows that agree on every column in `_ALIKE`, with no change of fortune at their server
between them. So the order of successes and failures survives. Rows that a rule must see one by one,
such as stalls, stay apart. Rollups can be concatenated and rolled_up again, which is how a running
trace stays bounded and how a fleet is split among workers.
"""

from collections import namedtuple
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
from dialtrace.rules.rolling import Columns, RollupFields, as_table, longest_pauses, phases, plain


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


_FIELDS = RollupFields(declared(_Derived, ReplyTraits) | COLUMNS)
INPUT_COLUMNS = tuple(name for name, each in COLUMNS.items() if each.roll is not Roll.UNUSED)

if TYPE_CHECKING:

    class _RollupTuple(_Derived, ReplyTraits, ConnectColumns, LoggedColumns):
        number: int

        def __init__(self, *values: object) -> None: ...
        def _replace(self, **values: object) -> Self: ...

else:
    _RollupTuple = namedtuple("_RollupTuple", ["number", *_FIELDS.names])


class Rollup(_RollupTuple):
    """Like rows as one: `_Derived`, and each column as its declaration says. `number` is its place."""

    __slots__ = ()

    def __hash__(self) -> int:
        return self.number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rollup) and self.number == other.number

    def examples(self) -> list[RowRef]:
        return [RowRef(self.node, row) for row in dict.fromkeys((self.id, self.last_id)) if row is not None]


# Text that may come dictionary-encoded, and is then quicker left so until there are few rows.
_KEPT_CODED = frozenset(INPUT_COLUMNS) - {"server_mac"}


def _as_rollups(table: pa.Table) -> Columns:
    """Each row as a rollup of one."""
    rows = {name: plain(table, SCHEMA.field(name), coded=name in _KEPT_CODED) for name in INPUT_COLUMNS}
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
    return {name: derived[name] if name in derived else rows[name] for name in _FIELDS.names}


def _phases(rollups: Columns, failed: pa.Array) -> pa.Array:
    """Number the spans in which a server's fortune (and the MAC address it answers from) holds."""
    own_mac = pc.if_else(pc.is_null(rollups["backend_ip"]), rollups["server_mac"], None)
    return phases(
        subject=combinations(rollups["node"], rollups["server_ip"], rollups["server_port"]),
        fortune=combinations(failed, pc.greater_equal(rollups["reply"], int(Reply.ALERT)), own_mac),
        decided=any_of(failed, pc.equal(rollups["outcome"], int(Outcome.CONNECTED))),
        time_us=rollups["first_us"],
    )


def roll_up(table: pa.Table) -> pa.Table:
    """Rollups from flow rows, whose text may be dictionary-encoded, or fewer rollups from rollups."""
    rollups = _FIELDS.columns_of(table) if "rows" in table.column_names else _as_rollups(table)
    if table.num_rows < 2:
        return as_table(rollups)
    failed = pc.greater_equal(rollups["outcome"], int(Outcome.REFUSED))
    apart = any_of(
        pc.greater(rollups["stall_retries"], 1),
        pc.is_valid(rollups["hole_side"]),
        kept_apart(rollups),
        all_of(rollups["konnectivity"], rollups["lasting"], pc.invert(failed)),
    )
    alone = pc.if_else(apart, pa.arange(0, table.num_rows), None)
    group = _FIELDS.groups(rollups, _phases(rollups, failed), alone)
    unserved = pc.greater_equal(rollups["reply"], int(Reply.ALERT))
    rollups["gap_us"] = longest_pauses(rollups, any_of(failed, unserved), group)
    return _FIELDS.collapsed(rollups, group)


def listed(rolled_up: pa.Table) -> list[Rollup]:
    """The rollups as objects, earliest first."""
    return list(map(Rollup, *_FIELDS.values(rolled_up)))
