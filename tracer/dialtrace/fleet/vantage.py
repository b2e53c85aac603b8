"""What each trace can vouch for: whose addresses it watches, and when its silence means something."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.fleet.arrays import all_of, any_of, flat, none_of, one_of, plain, target
from dialtrace.fleet.clocks import Clock, answered_at_once
from dialtrace.fleet.pairs import sharing_isn
from dialtrace.fleet.survey import Survey
from dialtrace.flows.tick import Sense, Source, TraceInfo

_INITIAL_TTLS = (64, 128, 255)  # an answer with one of these has crossed no router
_MOSTLY = 0.5  # mean of +1 and -1 votes: three handshakes in four


@dataclass(frozen=True)
class Vantage:
    info: TraceInfo  # on the common clock
    clock: Clock
    own_addresses: frozenset[str]  # those that the trace itself shows to be its host's
    paths: frozenset[tuple[str, str, int]]
    one_way_servers: frozenset[str]
    sends: bool

    @cached_property
    def _pairs_shown(self) -> frozenset[frozenset[str]]:
        return frozenset(frozenset((client, server)) for client, server, _ in self.paths)

    @cached_property
    def _ports_shown(self) -> frozenset[int]:
        return frozenset(port for _, _, port in self.paths)

    @property
    def is_capture(self) -> bool:
        return self.info.source is Source.CAPTURE

    def would_see_drops(self) -> bool:
        return Sense.DROPS in self.info.senses and not any(self.info.lost.values())

    def would_see_syn(self, client: str, server: str, port: int) -> bool:
        """Whether a SYN that reached this host would be in its trace, if the trace was running."""
        info = self.info
        if any(info.lost.values()) or (info.ports is not None and port not in info.ports):
            return False
        if self.is_capture:
            # Its filter is unknown. It must show these two hosts talking, and not on one other port only.
            on_port = port in self._ports_shown or len(self._ports_shown) > 1
            return on_port and frozenset((client, server)) in self._pairs_shown
        # A dropped SYN makes no socket. And the probes may have been limited to other namespaces.
        return {Sense.INBOUND, Sense.DROPS} <= info.senses and server in self.own_addresses

    def was_running(self, first_us: pa.Array, last_us: pa.Array) -> pa.Array:
        info = self.info
        if info.start_us is None or info.clock_us is None:
            return pa.repeat(False, len(first_us))
        in_gaps = (all_of(pc.less(first_us, end), pc.greater(last_us, start)) for start, end in info.gaps)
        outside = pc.less(first_us, info.start_us), pc.greater(last_us, info.clock_us)
        return none_of(*outside, first_us.is_null(), *in_gaps)


@dataclass(frozen=True)
class Fleet:
    vantages: tuple[Vantage, ...]
    owners: Mapping[str, tuple[int, ...]]  # the vantages on the node that has each address
    floating: frozenset[str]  # addresses that another node may have held at any given time

    def owns(self, rows: pa.Table, addresses: pa.Array) -> pa.Array:
        """Whether each coded address is on the node where its row was seen."""
        count = len(self.vantages)
        owned = [
            number * count + vantage
            for number, address in enumerate(addresses.dictionary.to_pylist())
            for vantage in self.owners.get(address, ())
        ]
        codes = pc.add(pc.multiply(addresses.indices.cast(pa.int64()), count), flat(rows, "vantage"))
        return pc.is_in(codes, pa.array(owned, pa.int64()))

    def each(self, rows: pa.Table, facts: Sequence[object]) -> pa.Array:
        """Spread one fact for each vantage over the rows."""
        return pa.array(facts).take(flat(rows, "vantage"))


def on_common_clock(info: TraceInfo, offset_us: int) -> TraceInfo:
    return replace(
        info,
        start_us=None if info.start_us is None else info.start_us - offset_us,
        clock_us=None if info.clock_us is None else info.clock_us - offset_us,
        gaps=tuple((start - offset_us, end - offset_us) for start, end in info.gaps),
        parts=tuple(on_common_clock(part, offset_us) for part in info.parts),
    )


def survey_fleet(
    surveys: Sequence[Survey], clocks: Sequence[Clock], keys: pa.Table, cluster: Cluster
) -> Fleet:
    """`keys` is a sample of the handshakes that several traces share."""
    vantages = tuple(
        Vantage(
            replace(
                on_common_clock(survey.info, clock.offset_us),
                offset_us=None if clock.family is None else clock.offset_us,
                progress=None,
            ),
            clock,
            frozenset(survey.own_addresses) | frozenset(survey.info.addresses),
            frozenset(survey.paths),
            frozenset(survey.one_way_servers),
            survey.sends,
        )
        for survey, clock in zip(surveys, clocks, strict=True)
    )
    owners = _owners(vantages, keys, cluster)
    shared = {
        address
        for address, numbers in owners.items()
        if len({vantages[number].info.node or number for number in numbers}) > 1
    }
    return Fleet(vantages, owners, frozenset(shared | {vip.address for vip in cluster.vips}))


def _owners(vantages: Sequence[Vantage], keys: pa.Table, cluster: Cluster) -> dict[str, tuple[int, ...]]:
    """By the trace's own word, then the cluster context, then round-trip times."""
    on_node: dict[str | None, set[int]] = defaultdict(set)
    owners: dict[str, set[int]] = defaultdict(set)
    for number, vantage in enumerate(vantages):
        on_node[vantage.info.node].add(number)
        for address in vantage.own_addresses:
            owners[address].add(number)
    on_node.pop(None, None)

    names = Names(cluster)
    seen = {address for v in vantages for client, server, _ in v.paths for address in (client, server)}
    for address in seen - owners.keys():
        if (node := names.node_of(address)) in on_node:
            owners[address] = set(on_node[node])

    # Traces may be labelled "client" and "server". Only if they bear Nodes' names can the context object.
    named_as_nodes = any(node.name in on_node for node in cluster.nodes)
    for address, number in _nearest(keys):
        if address not in owners and not (named_as_nodes and names.node_of(address)):
            owners[address] = {number}

    for numbers in owners.values():
        for number in list(numbers):
            numbers |= on_node.get(vantages[number].info.node, set())
    return {address: tuple(sorted(numbers)) for address, numbers in owners.items()}


def _nearest(keys: pa.Table) -> list[tuple[str, int]]:
    """Addresses, each with the vantage that is nearer to it than any other.

    A capture on Ethernet does not say which way a packet went. But of two that saw one handshake,
    the one with the shorter wait for the SYN-ACK is nearer the server.
    """
    pairs, _ = sharing_isn(keys)
    pairs = pairs.where(all_of(*pairs.both(answered_at_once(keys))))
    longer = pc.sign(pc.subtract(*pairs.both("connect_us")))
    direction, ttl = flat(keys, "direction"), flat(keys, "server_ttl")
    could_serve = all_of(direction.is_null(), any_of(ttl.is_null(), one_of(ttl, *_INITIAL_TTLS)))
    could_dial = none_of(one_of(direction, "inbound"))
    found = []
    for addresses, could_own, votes in (
        (flat(keys, "client_ip"), could_dial, longer),
        (target(keys), could_serve, pc.negate(longer)),
    ):
        members = pairs.members()
        ballots = pa.table(
            {
                "address": plain(addresses.take(members)),
                "vantage": flat(keys, "vantage").take(members),
                "vote": pa.concat_arrays([votes, pc.negate(votes)]),
                "could_own": could_own.take(members),
            }
        )
        tally = ballots.group_by(["address", "vantage"], use_threads=False).aggregate(
            [("vote", "mean"), ("could_own", "all")]
        )
        winners = tally.filter(pc.and_(pc.greater_equal(tally["vote_mean"], _MOSTLY), tally["could_own_all"]))
        found += zip(winners["address"].to_pylist(), winners["vantage"].to_pylist(), strict=True)
    claimants: dict[str, set[int]] = defaultdict(set)
    for address, number in found:
        claimants[address].add(number)
    return [(address, min(numbers)) for address, numbers in claimants.items() if len(numbers) == 1]
