"""Gather the rows of each connect, and put the client's view first."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.observers import Fleet
from dialtrace.fleet.pairs import Pairs, same_tcp, same_tls, together
from dialtrace.fleet.spill import began_unseen
from dialtrace.flows.arrays import flat, none_of, positions, target
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake

_LONGEST_CONNECT_US = (1 << 28) - 1  # fits the bits of the sort key that are left for it


@dataclass(frozen=True)
class Groups:
    """Every row once, sorted by connect and then from the client towards the server."""

    row: pa.Array  # its number in the table
    group: pa.Array  # its connect, counted from 0
    bounds: pa.Array  # where each connect's rows begin, and then the end
    at_client: pa.Array  # seen on the client's node
    at_server: pa.Array
    same_tcp: pa.Array  # false beyond a proxy

    @cached_property
    def primary(self) -> pa.Array:
        return self.row.take(self.bounds[:-1])

    @property
    def last(self) -> pa.Array:
        return self.row.take(pc.subtract(self.bounds[1:], 1))

    def first_with(self, mask: pa.Array) -> pa.Array:
        """For each connect, its first row for which the mask holds, or null."""
        before, after = self._counts(mask)
        return self.row.filter(mask).take(pc.if_else(pc.less(before, after), before, None))

    def any_with(self, mask: pa.Array) -> pa.Array:
        return pc.less(*self._counts(mask))

    def _counts(self, mask: pa.Array) -> tuple[pa.Array, pa.Array]:
        """How often the mask has held before each connect's rows, and by the end of them."""
        running = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(mask.cast(pa.int32()))])
        counts = running.take(self.bounds)
        return counts[:-1], counts[1:]

    def spread(self, of_groups: pa.Array) -> pa.Array:
        return of_groups.take(self.group)

    def only(self, keep: pa.Array) -> "Groups":
        """Just some of the connects, numbered afresh."""
        mask = self.spread(keep)
        flags = (flag.filter(mask) for flag in (self.at_client, self.at_server, self.same_tcp))
        return Groups(self.row.filter(mask), *numbered(self.group.filter(mask)), *flags)


def group_rows(rows: pa.Table, fleet: Fleet, slack_us: int) -> Groups:
    tcp = same_tcp(rows, slack_us)
    leg = label = components(rows.num_rows, tcp)
    if len(tls := _across_untraced_proxies(same_tls(rows, slack_us), leg)):
        label = components(rows.num_rows, together(rows, [tcp, tls]))

    direction = flat(rows, "direction")
    at_client = any_of(one_of(direction, "outbound", "local"), fleet.owns(rows, flat(rows, "client_ip")))
    at_server = fleet.owns(rows, target(rows))
    order = pc.sort_indices(_sort_key(rows, label, at_client, at_server)).cast(pa.int64())
    group, bounds = numbered(label.take(order))
    leg = leg.take(order)
    on_first_leg = pc.equal(leg, leg.take(bounds[:-1]).take(group))
    return Groups(
        order,
        group,
        bounds,
        pc.and_(at_client.take(order), on_first_leg),
        at_server.take(order),
        on_first_leg,
    )


def _across_untraced_proxies(tls: Pairs, leg: pa.Array) -> Pairs:
    """A traced proxy's onward connect keeps its own row, as in its trace alone: the rules judge both."""
    tls = tls.where(pc.invert(tls.same(leg)))
    random, _ = tls.both("tls_random")
    return tls.where(pc.invert(pc.is_in(random, random.filter(tls.same("observer")))))


def _sort_key(rows: pa.Table, label: pa.Array, at_client: pa.Array, at_server: pa.Array) -> pa.Array:
    older = began_unseen(rows)
    answered = any_of(one_of(flat(rows, "handshake"), Handshake.CONNECTED, Handshake.REFUSED), older)
    # Whatever makes a row a worse witness for the client, the weightiest first.
    doubts = (
        pc.invert(at_client),
        all_of(any_of(at_server, one_of(flat(rows, "direction"), "inbound")), pc.invert(at_client)),
        answered,  # an answer can be lost on the way
        flat(rows, "end_time").is_null(),
        older,
    )
    key = label
    for doubt in doubts:
        key = pc.add(pc.multiply(key, 2), doubt.cast(pa.int8()))
    # The nearer the client, the longer the wait for the SYN-ACK.
    wait_us = pc.min_element_wise(pc.abs(flat(rows, "connect_us").fill_null(0)), _LONGEST_CONNECT_US)
    return pc.subtract(pc.multiply(key, _LONGEST_CONNECT_US + 1), wait_us)


def numbered(sorted_labels: pa.Array) -> tuple[pa.Array, pa.Array]:
    count = len(sorted_labels)
    begins = pa.concat_arrays([pa.array([True]), pc.not_equal(sorted_labels[1:], sorted_labels[:-1])])[:count]
    group = pc.subtract(pc.cumulative_sum(begins.cast(pa.int64())), 1)
    return group, pa.concat_arrays([positions(begins), pa.array([count], pa.int64())])


def components(count: int, pairs: Pairs) -> pa.Array:
    """For each row, the lowest row number that a chain of pairs leads to."""
    label = pa.arange(0, count)
    while True:
        left, right = pairs.both(label)
        differ = none_of(pc.equal(left, right))
        if not differ.true_count:
            return label
        pairs, left, right = pairs.where(differ), left.filter(differ), right.filter(differ)
        lower = pc.scatter(
            pc.min_element_wise(left, right), pc.max_element_wise(left, right), max_index=count - 1
        )
        label = pc.coalesce(lower, label)
        while not (further := label.take(label)).equals(label):
            label = further
