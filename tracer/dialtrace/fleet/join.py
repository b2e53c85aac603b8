"""Fold the rows of each connect into one: the client's view, with what only the others could see."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet import locate, pairs
from dialtrace.fleet.groups import Groups
from dialtrace.fleet.observers import Fleet
from dialtrace.flows.arrays import after_nat, either, equal, flat, none_of, plain, taken
from dialtrace.flows.columns import Declaration, Join
from dialtrace.flows.connects import SIGHTING
from dialtrace.flows.lookups import LOOKUP_COLUMNS
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import COLUMNS, Handshake, with_columns
from dialtrace.flows.tick import Source

JOIN_COLUMNS = tuple(
    dict.fromkeys([*pairs.COLUMNS, *locate.COLUMNS, "node", "id", "client_node", "server_node", "origin"])
)

_VALUE_BITS = 40  # of a count or a time, beside its connect's number in one integer
# Where the client's trace began too late, and another saw the connect.
_HANDSHAKE = ("handshake", "start_time", "connect_us", "syn_retries", "handshake_acked")
_RETRANSMITS = ("retransmits", "client_retransmits", "server_retransmits")


def join(rows: pa.Table, groups: Groups, fleet: Fleet) -> pa.Table:
    """One row for each connect, with the columns that `rows` has, coded as they are."""
    primary = groups.primary
    rows = _with_own_retransmits(rows, groups, fleet)
    sources = _sources(rows, groups, COLUMNS)
    saw_handshake = none_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN))
    if (lender := _lender(groups, saw_handshake, groups.same_tcp)) is not None:
        sources |= dict.fromkeys(_HANDSHAKE, lender)
    joined = _taken_from(rows, sources, primary)
    if set(_RETRANSMITS) <= set(joined.column_names):
        total, *shares = (flat(joined, name) for name in _RETRANSMITS)
        joined = with_columns(joined, retransmits=pc.max_element_wise(total, pc.add(*shares)))
    joined = with_columns(joined, **_translations(rows, groups, joined))
    location = locate.locate(rows, groups, fleet)
    if any(observer.info.parts for observer in fleet.observers):  # what an earlier join worked out
        was_merged = fleet.each(rows, [bool(observer.info.parts) for observer in fleet.observers]).take(
            primary
        )
        location = pc.if_else(was_merged, plain(flat(joined, "location")), location)
    joined = with_columns(joined, location=pc.dictionary_encode(location))
    if "sightings" in joined.column_names:
        joined = with_columns(joined, sightings=_sightings(rows, groups, flat(joined, "sightings")))
    return joined


def join_lookups(lookups: pa.Table, groups: Groups) -> pa.Table:
    return _taken_from(lookups, _sources(lookups, groups, LOOKUP_COLUMNS), groups.primary)


def _taken_from(rows: pa.Table, sources: Mapping[str, pa.Array], primary: pa.Array) -> pa.Table:
    names = (name for name in rows.column_names if name != "observer")
    return pa.table({name: taken(flat(rows, name), sources.get(name, primary)) for name in names})


def _sources(rows: pa.Table, groups: Groups, columns: Mapping[str, Declaration]) -> dict[str, pa.Array]:
    """For each column that is not simply the primary row's, which row to take it from."""
    allowed = {
        Join.CLIENT_NODE: groups.at_client,
        Join.SAME_TCP: groups.same_tcp,
        Join.ANYWHERE: pa.repeat(True, len(groups.row)),
        Join.SERVER_NODE: groups.at_server,
    }
    sources: dict[str, pa.Array] = {}
    for name in columns.keys() & rows.column_names:
        how, values = columns[name].join, flat(rows, name)
        if values.null_count == len(values):
            continue
        if how is Join.GREATEST:
            lender = _greatest(groups, values)
        elif isinstance(how, Join) and how in allowed and values.null_count:
            lender = _lender(groups, values.is_valid(), allowed[how])
        else:
            continue
        if lender is not None:
            sources[name] = lender
    return sources | {name: sources[each.join] for name, each in columns.items() if each.join in sources}


def _lender(groups: Groups, has: pa.Array, allowed: pa.Array) -> pa.Array | None:
    """The primary row, or where it lacks something, the first allowed row that has it."""
    lacking = groups.spread(pc.invert(has.take(groups.primary)))
    lenders = all_of(lacking, has.take(groups.row), allowed)
    return pc.coalesce(groups.first_with(lenders), groups.primary) if lenders.true_count else None


def _greatest(groups: Groups, values: pa.Array) -> pa.Array | None:
    if not values.null_count and not pc.max(values).as_py():
        return None
    known = pc.if_else(groups.same_tcp, values.take(groups.row), None).cast(pa.int64())
    rank = pc.min_element_wise(pc.abs(known), (1 << _VALUE_BITS) - 2, skip_nulls=False)
    key = pc.add(pc.shift_left(groups.group, _VALUE_BITS), pc.add(rank, 1).fill_null(0))
    best = pc.cumulative_max(key).take(pc.subtract(groups.bounds[1:], 1))
    return groups.first_with(pc.equal(key, groups.spread(best)))


def _with_own_retransmits(rows: pa.Table, groups: Groups, fleet: Fleet) -> pa.Table:
    """A kernel counts what it resent itself, so a live row with no shares has only its own end's."""
    if not set(_RETRANSMITS) <= set(rows.column_names) or not pc.max(rows["retransmits"]).as_py():
        return rows
    total, *shares = (flat(rows, name) for name in _RETRANSMITS)
    is_live = fleet.each(rows, [each.info.source is Source.LIVE for each in fleet.observers])
    unshared = all_of(is_live, *(share.is_null() for share in shares))
    ends = (pc.and_not(groups.at_client, groups.at_server), pc.and_not(groups.at_server, groups.at_client))
    for name, share, at_end in zip(_RETRANSMITS[1:], shares, ends, strict=True):
        own = all_of(unshared, pc.scatter(at_end, groups.row, max_index=rows.num_rows - 1))
        rows = with_columns(rows, **{name: pc.if_else(own, total, share)})
    return rows


def _translations(rows: pa.Table, groups: Groups, joined: pa.Table) -> dict[str, pa.Array]:
    """The far end's view of the addresses is what NAT, or a proxy, made of them."""
    last = groups.last
    elsewhere = pc.not_equal(last, groups.primary)
    same_tcp = groups.same_tcp.take(pc.subtract(groups.bounds[1:], 1))
    columns = {}
    for end, translated, counts in (("server", "backend", elsewhere), ("client", "snat", same_tcp)):
        ip, port = (after_nat(rows, f"{end}_{part}").take(last) for part in ("ip", "port"))
        differs = any_of(
            pc.invert(equal(ip, flat(joined, f"{end}_ip"))), pc.not_equal(port, flat(joined, f"{end}_port"))
        )
        if (changed := all_of(counts, elsewhere, differs)).true_count:
            for part, values in (("ip", ip), ("port", port)):
                name = f"{translated}_{part}"
                columns[name] = either(changed, values, flat(joined, name))
    return columns


def _sightings(rows: pa.Table, groups: Groups, earlier: pa.Array) -> pa.Array:
    fields = [plain(taken(flat(rows, field.name), groups.row)) for field in SIGHTING]
    bounds = groups.bounds.cast(pa.int32())
    sightings = pa.ListArray.from_arrays(bounds, pa.StructArray.from_arrays(fields, fields=list(SIGHTING)))
    several = pc.greater(pc.list_value_length(sightings), 1)
    return pc.if_else(all_of(several, earlier.is_null()), sightings.cast(earlier.type), earlier)
