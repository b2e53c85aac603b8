"""Collapse runs of like rows, so that the rules read thousands of streaks rather than millions of rows.

A streak is rows that agree on every column in `_ALIKE`, with no change of fortune at their server
between them. So the order of successes and failures survives. Rows that a rule must see one by one,
such as stalls, stay apart. Streaks can be concatenated and condensed again, which is how a running
trace stays bounded and how a fleet is split among workers.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.combinations import combinations
from dialtrace.flows.masks import one_of
from dialtrace.flows.schema import SCHEMA
from dialtrace.rules import outcome
from dialtrace.rules.finding import RowRef
from dialtrace.rules.outcome import Outcome, Reply, all_of, any_of


class Streak(NamedTuple):
    """Times are microseconds. Fields named as columns of the flow table mean the same."""

    number: int  # its place among the streaks
    # True of all its rows together
    rows: int
    first_us: int  # the earliest start
    last_us: int  # the latest start
    active_us: int  # the latest packet or event
    end_us: int | None  # the latest end
    gap_us: int  # for the failed or unserved: the longest pause between two starts
    last_id: int | None
    # True of each of its rows
    node: str | None
    client_ip: str
    comm: str | None
    pod: str | None
    server_ip: str
    server_port: int
    backend_ip: str | None
    snat_ip: str | None
    outcome: int
    reply: int
    retried: bool
    lasting: bool
    is_open: bool
    closed_by_client: bool
    konnectivity: bool
    front_ip: str | None
    relayed_to: str | None
    sni: str | None
    spoke_tls: bool
    tls_alert: str | None
    errno: str | None
    icmp_error: str | None
    drop_reason: str | None
    limit_hit: str | None
    location: str | None
    direction: str | None
    server_mac: str | None
    second_mac: str | None
    rival_mac: str | None
    # True of one of its rows
    id: int | None
    start_time: int
    client_port: int
    backend_port: int | None
    isn: int | None
    first_frame: int | None
    syn_retries: int | None
    pid: int | None
    namespace: str | None
    client_role: str | None
    server_role: str | None
    client_node: str | None
    server_node: str | None
    icmp_from: str | None
    icmp_mtu: int | None
    mss: int | None
    server_ttl: int | None
    client_data_time: int | None
    server_data_time: int | None
    tls_alert_side: str | None
    stall_side: str | None
    stall_time: int | None
    stall_us: int | None
    stall_retries: int | None
    stall_bytes: int | None
    stall_df: bool | None
    stall_acked_bytes: int | None
    stall_heard_time: int | None
    hole_side: str | None
    hole_bytes: int | None

    def examples(self) -> list[RowRef]:
        return [RowRef(self.node, row) for row in dict.fromkeys((self.id, self.last_id)) if row is not None]


_FIELDS = Streak._fields[1:]
_ALIKE = _FIELDS[_FIELDS.index("node") : _FIELDS.index("id")]
_TOTALS = {
    "rows": "sum",
    "first_us": "min",
    "last_us": "max",
    "active_us": "max",
    "end_us": "max",
    "gap_us": "max",
    "last_id": "max",
}
_READ_ONLY_HERE = (
    "end_time",
    "last_activity",
    "handshake",
    "handshake_acked",
    "end_reason",
    "one_way",
    "client_bytes",
    "server_bytes",
    "tls",
    "tls_hello_time",
    "tls_random",
)
INPUT_COLUMNS = tuple(name for name in SCHEMA.names if name in _FIELDS or name in _READ_ONLY_HERE)
# Text that may come dictionary-encoded, and is then quicker left so until there are few rows.
_KEPT_CODED = frozenset(INPUT_COLUMNS) - {"server_mac"}

Columns = dict[str, pa.Array]


def _plain(table: pa.Table, name: str) -> pa.Array:
    kind = SCHEMA.field(name).type
    kind = pa.int64() if pa.types.is_timestamp(kind) else kind
    if name not in table.column_names or table[name].null_count == table.num_rows:
        return pa.nulls(table.num_rows, kind)
    column = table[name]
    if not pa.types.is_dictionary(column.type) or name not in _KEPT_CODED:
        column = column.cast(kind)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _as_streaks(table: pa.Table) -> Columns:
    """Each row as a streak of one."""
    rows = {name: _plain(table, name) for name in INPUT_COLUMNS}
    outcomes = outcome.outcomes(rows)
    derived = outcome.relays(rows) | {
        "rows": pa.repeat(1, table.num_rows),
        "first_us": rows["start_time"],
        "last_us": rows["start_time"],
        "active_us": pc.coalesce(rows["last_activity"], rows["end_time"], rows["start_time"]),
        "end_us": rows["end_time"],
        "gap_us": pa.repeat(0, table.num_rows),
        "last_id": rows["id"],
        "outcome": outcomes,
        "reply": outcome.replies(rows, outcomes),
        "retried": all_of(pc.greater(rows["syn_retries"], 0)),
        "lasting": outcome.lasting(rows),
        "is_open": one_of(rows["end_reason"], "open", "evicted"),
        "closed_by_client": one_of(rows["end_reason"], "client_fin", "client_reset"),
        "konnectivity": outcome.konnectivity(rows),
        "spoke_tls": pc.is_valid(rows["tls"]),
    }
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


def _phases(streaks: Columns, failed: pa.Array) -> pa.Array:
    """Number the spans in which a server's fortune (and the MAC address it answers from) holds."""
    server = combinations(streaks["node"], streaks["server_ip"], streaks["server_port"])
    decided = any_of(failed, pc.equal(streaks["outcome"], int(Outcome.CONNECTED)))
    own_mac = pc.if_else(pc.is_null(streaks["backend_ip"]), streaks["server_mac"], None)
    fortune = combinations(failed, pc.greater_equal(streaks["reply"], int(Reply.ALERT)), own_mac)
    seen = pa.table({"server": server, "fortune": fortune}).filter(decided)
    ranges = seen.group_by("server", use_threads=False).aggregate([("fortune", "min"), ("fortune", "max")])
    changeable = ranges.filter(pc.not_equal(ranges["fortune_min"], ranges["fortune_max"]))["server"]
    phases = pa.repeat(0, len(server))
    if not len(changeable):
        return phases
    chosen = all_of(decided, pc.is_in(server, changeable.combine_chunks()))
    order = _in_order(chosen, server, streaks["first_us"])
    fortunes = fortune.take(order)
    changes = pc.not_equal(fortunes, _before(fortunes)).fill_null(True)
    return _put(phases, chosen, order, pc.cumulative_sum(changes.cast(pa.int64())))


def _gaps(streaks: Columns, failed: pa.Array, group: pa.Array) -> pa.Array:
    if not failed.true_count:
        return streaks["gap_us"]
    order = _in_order(failed, group, streaks["first_us"])
    groups = group.take(order)
    pause_us = pc.subtract(streaks["first_us"].take(order), _before(streaks["last_us"].take(order)))
    within = pc.if_else(pc.equal(groups, _before(groups)), pause_us, 0)
    return _put(streaks["gap_us"], failed, order, pc.max_element_wise(within, streaks["gap_us"].take(order)))


def condense(table: pa.Table) -> pa.Table:
    """Streaks from flow rows, whose text may be dictionary-encoded, or fewer streaks from streaks."""
    if "gap_us" in table.column_names:
        streaks = {name: table[name].combine_chunks() for name in _FIELDS}
    else:
        streaks = _as_streaks(table)
    if table.num_rows < 2:
        return _as_table(streaks)
    places = pc.indices_nonzero(pa.repeat(True, table.num_rows))
    failed = pc.greater_equal(streaks["outcome"], int(Outcome.REFUSED))
    apart = any_of(
        pc.greater(streaks["stall_retries"], 1),
        pc.is_valid(streaks["hole_side"]),
        pc.equal(streaks["reply"], int(Reply.AWAITED)),
        all_of(streaks["konnectivity"], streaks["lasting"], pc.invert(failed)),
    )
    group = combinations(
        *(streaks[name] for name in _ALIKE), _phases(streaks, failed), pc.if_else(apart, places, None)
    )
    unserved = pc.greater_equal(streaks["reply"], int(Reply.ALERT))
    streaks["gap_us"] = _gaps(streaks, any_of(failed, unserved), group)
    totals = (
        pa.table({"group": group, "place": places} | {name: streaks[name] for name in _TOTALS})
        .group_by("group", use_threads=False)
        .aggregate([("place", "min"), *_TOTALS.items()])
        .sort_by([("first_us_min", "ascending"), ("place_min", "ascending")])
    )
    sample = totals["place_min"]
    return _as_table(
        {
            name: totals[f"{name}_{_TOTALS[name]}"] if name in _TOTALS else streaks[name].take(sample)
            for name in _FIELDS
        }
    )


def _as_table(streaks: Columns) -> pa.Table:
    return pa.table(
        {n: c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for n, c in streaks.items()}
    )


def _values(column: pa.ChunkedArray) -> Iterator[object]:
    if column.null_count == len(column):
        return repeat(None)
    if not pa.types.is_string(column.type):
        values: list[object] = column.to_pylist()
        return iter(values)
    # One Python string for each distinct value, not for each streak.
    encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
    return map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_pylist())


def listed(condensed: pa.Table) -> list[Streak]:
    """The streaks as objects, earliest first."""
    columns = (_values(condensed[name]) for name in _FIELDS)
    return list(map(Streak._make, zip(range(condensed.num_rows), *columns, strict=False)))
