"""Fold the rows of each connect into one: the client's view, with what only the others could see."""

from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet import locate, pairs
from dialtrace.fleet.arrays import after_nat, all_of, any_of, either, equal, flat, none_of, plain, taken
from dialtrace.fleet.groups import Groups
from dialtrace.fleet.vantage import Fleet
from dialtrace.flows.connects import SIGHTING
from dialtrace.flows.masks import one_of
from dialtrace.flows.schema import SCHEMA, Handshake, with_columns

COLUMNS = tuple(dict.fromkeys([*pairs.COLUMNS, *locate.COLUMNS, "node", "id", "client_node", "server_node"]))


class _From(Enum):
    CLIENT_NODE = auto()  # another trace of the same node
    SAME_TCP = auto()  # not from beyond a proxy
    ANYWHERE = auto()
    SERVER_NODE = auto()


def _starting(prefix: str) -> tuple[str, ...]:
    return tuple(name for name in SCHEMA.names if name.startswith(prefix))


# Columns that the client's row borrows where it lacks the first. Each set comes whole from one row.
_BORROWED: tuple[tuple[tuple[str, ...], _From], ...] = (
    (("pid", "comm", "netns"), _From.CLIENT_NODE),
    (("pod", "namespace"), _From.CLIENT_NODE),
    (("errno",), _From.CLIENT_NODE),
    (("icmp_error", "icmp_from"), _From.CLIENT_NODE),
    (("server_mac", "server_ttl", "second_mac"), _From.CLIENT_NODE),
    (("client_role",), _From.CLIENT_NODE),
    (("client_node",), _From.SAME_TCP),
    (("isn",), _From.SAME_TCP),
    (("mss",), _From.SAME_TCP),
    (("icmp_mtu",), _From.SAME_TCP),
    (("drop_reason",), _From.SAME_TCP),
    (("limit_hit",), _From.SAME_TCP),
    (("rival_mac",), _From.CLIENT_NODE),
    (("sni",), _From.ANYWHERE),
    (_starting("tls"), _From.CLIENT_NODE),
    (_starting("stall_"), _From.ANYWHERE),
    (("server_pid", "server_comm"), _From.SERVER_NODE),
    (("server_node",), _From.SERVER_NODE),
)
# Where the client's trace began too late, and another saw the connect.
_HANDSHAKE = ("handshake", "start_time", "connect_us", "syn_retries", "handshake_acked")


def join(rows: pa.Table, groups: Groups, fleet: Fleet) -> pa.Table:
    """One row for each connect, with the columns that `rows` has, coded as they are."""
    primary = groups.primary
    sources = _sources(rows, groups, primary)
    names = [name for name in rows.column_names if name != "vantage"]
    joined = pa.table({name: taken(flat(rows, name), sources.get(name, primary)) for name in names})
    joined = with_columns(joined, **_translations(rows, groups, joined))
    location = locate.locate(rows, groups, fleet)
    if any(vantage.info.parts for vantage in fleet.vantages):  # what an earlier join worked out
        was_merged = fleet.each(rows, [bool(vantage.info.parts) for vantage in fleet.vantages]).take(primary)
        location = pc.if_else(was_merged, plain(flat(joined, "location")), location)
    joined = with_columns(joined, location=pc.dictionary_encode(location))
    if "sightings" in names:
        joined = with_columns(joined, sightings=_sightings(rows, groups, flat(joined, "sightings")))
    return joined


def _sources(rows: pa.Table, groups: Groups, primary: pa.Array) -> dict[str, pa.Array]:
    """For each column that is not simply the primary row's, which row to take it from."""
    allowed = {
        _From.CLIENT_NODE: groups.at_client,
        _From.SAME_TCP: groups.same_tcp,
        _From.ANYWHERE: pa.repeat(True, len(groups.row)),
        _From.SERVER_NODE: groups.at_server,
    }
    present = set(rows.column_names)
    lending = [
        (names, flat(rows, names[0]).is_valid(), scope)
        for names, scope in _BORROWED
        if names[0] in present and 0 < rows[names[0]].null_count < rows.num_rows
    ]
    lending.append((_HANDSHAKE, none_of(one_of(flat(rows, "handshake"), Handshake.UNSEEN)), _From.SAME_TCP))
    sources: dict[str, pa.Array] = {}
    for names, has, scope in lending:
        lacking = groups.spread(pc.invert(has.take(primary)))
        lenders = all_of(lacking, has.take(groups.row), allowed[scope])
        if lenders.true_count:
            sources |= dict.fromkeys(names, pc.coalesce(groups.first_with(lenders), primary))
    return sources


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
