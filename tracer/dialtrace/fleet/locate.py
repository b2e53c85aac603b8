"""Where a failed connect died, from what each node saw and what it would have seen.

    client-node    its own node dropped the SYN, or never sent it on
    forward-path   the SYN left, and the server's trace, which would show it, does not
    server-node    the SYN arrived and no answer left
    return-path    an answer left and the client never had it

Anything less certain is null.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet import absence
from dialtrace.fleet.groups import Groups
from dialtrace.fleet.observers import Fleet, Observer
from dialtrace.flows import drops
from dialtrace.flows.arrays import decoded, flat, micros, none_of, pick, target
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake, Location
from dialtrace.flows.tick import Capability

COLUMNS = tuple(dict.fromkeys([*drops.DROP_COLUMNS, *absence.COLUMNS, "connect_us"]))

_ANSWER_US = 200_000  # a kernel answers a SYN in far less, so a trace that ran this much longer would show it


def locate(rows: pa.Table, groups: Groups, fleet: Fleet) -> pa.Array:
    """One location for each connect."""
    died = drops.died(rows).take(groups.primary)
    nowhere = pa.nulls(len(died), pa.string())
    if not died.true_count:
        return nowhere
    failed = groups.only(died)
    missed = absence.would_have_shown(rows, groups, failed, fleet)
    seen = decoded(pick(rows.select([*COLUMNS, "observer"]), failed.row))
    return pc.replace_with_mask(nowhere, died, _of_failures(seen, failed, missed, fleet))


def _of_failures(seen: pa.Table, groups: Groups, missed: pa.Array, fleet: Fleet) -> pa.Array:
    """`seen` has the rows in the order of `groups`."""
    first = groups.bounds[:-1]
    handshake, direction = flat(seen, "handshake"), flat(seen, "direction")
    observer, at_client, at_server = flat(seen, "observer"), groups.at_client, groups.at_server
    between = none_of(at_client, at_server)
    dropped, answered = drops.dropped(seen), one_of(handshake, Handshake.CONNECTED, Handshake.REFUSED)
    is_capture = fleet.each(seen, [v.is_capture for v in fleet.observers])

    # A connect that was still waiting when its trace ended may have had a last answer just after.
    answer_us = pc.add(micros(seen, "start_time"), flat(seen, "connect_us").fill_null(0))
    last_syn_us = groups.spread(micros(seen, "last_activity").take(first))
    asked_again = groups.any_with(all_of(answered, pc.less(pc.add(answer_us, _ANSWER_US), last_syn_us)))
    timed_out = any_of(
        one_of(handshake.take(first), Handshake.TIMEOUT),
        all_of(one_of(handshake.take(first), Handshake.PENDING), asked_again),
    )
    answer_left = groups.any_with(answered)
    would_see_answer = _by_observer(seen, fleet, all_of(at_server, is_capture), _would_see_answer)
    died_at_server = any_of(drops.dropped_as_server(seen), all_of(at_server, dropped, pc.invert(at_client)))
    arrived_in_vain = all_of(would_see_answer, pc.invert(at_client))

    # Unless the server is known to have been up, its node may only have been waiting for an ARP reply.
    stayed_in = all_of(
        groups.spread(missed),
        _by_observer(
            seen, fleet, all_of(one_of(direction, "inbound"), none_of(at_server)), _would_see_it_leave
        ),
    )
    stopped = any_of(dropped, stayed_in, drops.never_sent(seen))
    went_further = groups.any_with(pc.invert(at_client))
    stopped_at_client = all_of(groups.any_with(all_of(at_client, stopped)), pc.invert(went_further))
    stopped_between = all_of(
        at_client.take(first),
        groups.any_with(all_of(between, stopped)),
        pc.invert(groups.any_with(at_server)),
    )

    on_the_wire = all_of(is_capture, none_of(one_of(direction, "inbound", "local")))
    sees_drops = fleet.each(seen, [Capability.DROPS in v.info.capabilities for v in fleet.observers])
    not_dropped = _by_observer(seen, fleet, all_of(sees_drops, at_client), _lost_nothing)
    further_on = all_of(between, pc.not_equal(observer, groups.spread(observer.take(first))))
    left = groups.any_with(all_of(any_of(on_the_wire, not_dropped, further_on), none_of(stopped)))
    never_arrived = all_of(left, pc.invert(groups.any_with(at_server)), missed)

    unanswered = pc.invert(answer_left)
    return drops.first_location(
        (all_of(timed_out, answer_left), Location.RETURN_PATH),
        (all_of(unanswered, groups.any_with(any_of(died_at_server, arrived_in_vain))), Location.SERVER_NODE),
        (stopped_at_client, Location.CLIENT_NODE),
        (all_of(unanswered, any_of(stopped_between, never_arrived)), Location.FORWARD_PATH),
    )


def _by_observer(
    seen: pa.Table, fleet: Fleet, mask: pa.Array, test: Callable[[pa.Table, Observer], pa.Array]
) -> pa.Array:
    result = pa.repeat(False, seen.num_rows)
    observer = flat(seen, "observer")
    for number in pc.unique(observer.filter(mask)).to_pylist():
        here = all_of(mask, pc.equal(observer, number))
        result = pc.replace_with_mask(result, here, test(seen.filter(here), fleet.observers[number]))
    return result


def _lost_nothing(seen: pa.Table, observer: Observer) -> pa.Array:
    first_us = micros(seen, "start_time")
    return pc.invert(observer.lost_any(first_us, pc.coalesce(micros(seen, "last_activity"), first_us)))


def _would_see_answer(seen: pa.Table, observer: Observer) -> pa.Array:
    arrived_us = micros(seen, "start_time")
    both_ways = none_of(one_of(target(seen), *observer.one_way_servers))
    return all_of(both_ways, observer.saw_all(arrived_us, pc.add(arrived_us, _ANSWER_US)))


def _would_see_it_leave(seen: pa.Table, observer: Observer) -> pa.Array:
    """A pod's SYN comes into its node like any packet, and should go out again as its others do."""
    no_neighbour = one_of(flat(seen, "icmp_error"), "host_unreachable")
    return all_of(
        one_of(flat(seen, "client_ip"), *observer.leaves_as),
        none_of(no_neighbour),
        _lost_nothing(seen, observer),
    )
