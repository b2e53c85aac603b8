"""Where a failed connect died, as far as one kernel can tell: it knows what it dropped."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.flows.arrays import flat, none_of
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.outcome import OUTCOME_COLUMNS, Outcome, outcomes_of
from dialtrace.flows.schema import NO_ADDRESS, Handshake, Location, with_columns
from dialtrace.flows.tick import Capability, Source, Tick

DROP_COLUMNS = (
    *OUTCOME_COLUMNS,
    "client_ip",
    "backend_ip",
    "direction",
    "drop_reason",
    "limit_hit",
    "location",
)

# Packets freed because of a failure elsewhere: no neighbour answered, or the socket had already gone.
_AFTERMATH = r"^(NEIGH_(FAILED|QUEUEFULL|DEAD)|NO_SOCKET|QUEUE_PURGE|NOT_SPECIFIED|TCP_(CLOSE|RESET))$"


def died(rows: pa.Table) -> pa.Array:
    """The failed connects that died somewhere. A refusal is an answer."""
    outcomes = outcomes_of(rows)
    return all_of(
        pc.greater(outcomes, int(Outcome.REFUSED)),
        none_of(one_of(flat(rows, "handshake"), Handshake.REFUSED)),
    )


def dropped(rows: pa.Table) -> pa.Array:
    """Whether the kernel that saw each row chose to drop one of its packets."""
    by_choice = pc.invert(pc.match_substring_regex(flat(rows, "drop_reason"), _AFTERMATH))
    return any_of(by_choice, flat(rows, "limit_hit").is_valid())


def never_sent(rows: pa.Table) -> pa.Array:
    no_route = all_of(one_of(flat(rows, "errno"), "ENETUNREACH"), flat(rows, "icmp_error").is_null())
    no_source = one_of(flat(rows, "client_ip"), *NO_ADDRESS)
    return any_of(one_of(flat(rows, "handshake"), Handshake.LOCAL_ERROR), no_route, no_source)


def dropped_as_server(rows: pa.Table) -> pa.Array:
    """Also where the client is on the same node: a full accept queue, or its own SYN come back to it."""
    return any_of(
        one_of(flat(rows, "limit_hit"), "listen_queue"),
        all_of(dropped(rows), one_of(flat(rows, "direction"), "inbound")),
        all_of(dropped(rows), pc.equal(flat(rows, "backend_ip"), flat(rows, "client_ip"))),
    )


def first_location(*cases: tuple[pa.Array, Location]) -> pa.Array:
    conditions = pc.make_struct(*(condition for condition, _ in cases))
    return pc.case_when(conditions, *(location.value for _, location in cases))


def _with_locations(rows: pa.Table) -> pa.Table:
    if not rows.num_rows:
        return rows
    dead = died(rows)
    if not dead.true_count:
        return rows
    dialled_here = one_of(flat(rows, "direction"), "outbound", "local")
    location = first_location(
        (all_of(dead, dropped_as_server(rows)), Location.SERVER_NODE),
        (all_of(dead, any_of(never_sent(rows), all_of(dialled_here, dropped(rows)))), Location.CLIENT_NODE),
    )
    return with_columns(rows, location=pc.coalesce(flat(rows, "location"), location))


def located(tick: Tick) -> Tick:
    """The same tick with `location`, where its source is one kernel."""
    if tick.info.source is Source.MERGED or not tick.info.capabilities & {Capability.ERRNO, Capability.DROPS}:
        return tick
    return replace(tick, final=_with_locations(tick.final), open=_with_locations(tick.open))
