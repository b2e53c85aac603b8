"""What each trace can vouch for: whose addresses it watches, and when its silence means something."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.fleet.arrays import all_of, any_of, flat, looked_up, none_of, one_of, plain, target
from dialtrace.fleet.clocks import Clock, answered_at_once
from dialtrace.fleet.pairs import sharing_isn, together
from dialtrace.fleet.survey import Survey
from dialtrace.flows.tick import Sense, Source, TraceInfo

_INITIAL_TTLS = (64, 128, 255)  # an answer with one of these has crossed no router
_ROW_DELAY_US = 80_000_000  # a live trace waits 75 s for a dropped SYN to come again
_SAME_MOMENT_US = 500_000
_MOSTLY = 0.5  # mean of +1 and -1 votes: three handshakes in four


@dataclass(frozen=True)
class Vantage:
    info: TraceInfo  # on the common clock
    clock: Clock
    own_addresses: frozenset[str]  # those that the trace itself shows to be its host's
    paths: frozenset[tuple[str, str, int]]
    one_way_servers: frozenset[str]
    leaves_as: Mapping[str, frozenset[str]]  # for each client that it forwards, the addresses after SNAT

    @cached_property
    def _pairs_shown(self) -> frozenset[frozenset[str]]:
        return frozenset(frozenset((client, server)) for client, server, _ in self.paths)

    @cached_property
    def ports_shown(self) -> frozenset[int]:
        return frozenset(port for _, _, port in self.paths)

    @property
    def is_capture(self) -> bool:
        return self.info.source is Source.CAPTURE

    def would_see_syn(self, clients: set[str], server: str, port: int) -> bool:
        """Whether a SYN that reached this host would be in its trace, at a time when it `saw_all`."""
        info = self.info
        if info.ports is not None and port not in info.ports:
            return False
        if self.is_capture:
            # Its filter is unknown. It must show these two hosts talking, and not on one other port only.
            on_port = port in self.ports_shown or len(self.ports_shown) > 1
            return on_port and any(frozenset((client, server)) in self._pairs_shown for client in clients)
        # A dropped SYN makes no socket. And the probes may have been limited to other namespaces.
        return {Sense.INBOUND, Sense.DROPS} <= info.senses and server in self.own_addresses

    def lost_any(self, first_us: pa.Array, last_us: pa.Array) -> pa.Array:
        if not self.info.lossy:
            return pa.repeat(any(self.info.lost.values()), len(first_us))
        return overlaps(self._with_unwritten(self.info.lossy), first_us, last_us)

    def saw_all(self, first_us: pa.Array, last_us: pa.Array) -> pa.Array:
        """Whether it was running all that time, and lost nothing."""
        info = self.info
        if info.start_us is None or info.clock_us is None:
            return pa.repeat(False, len(first_us))
        return none_of(
            first_us.is_null(),
            pc.less(first_us, info.start_us),
            pc.greater(last_us, info.clock_us),
            overlaps(self._with_unwritten(info.gaps), first_us, last_us),
            self.lost_any(first_us, last_us),
        )

    def _with_unwritten(self, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """A segment that is missing takes with it the rows of SYNs that came shortly before."""
        delay_us = 0 if self.is_capture else _ROW_DELAY_US
        return [(start - delay_us, end) for start, end in spans]


def overlaps(spans: Sequence[tuple[int, int]], first_us: pa.Array, last_us: pa.Array) -> pa.Array:
    each = (all_of(pc.less(first_us, end), pc.greater(last_us, start)) for start, end in spans)
    return any_of(pa.repeat(False, len(first_us)), *each)


@dataclass(frozen=True)
class Fleet:
    vantages: tuple[Vantage, ...]
    owners: Mapping[str, tuple[int, ...]]  # the vantages on the node that has each address
    floating: frozenset[str]  # addresses that another node may have held at any given time
    warnings: tuple[str, ...]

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

    def nodes_of(self, addresses: pa.Array) -> pa.Array:
        """The traced node that has each address, or null."""
        known = {
            address: self.vantages[numbers[0]].info.node
            for address, numbers in self.owners.items()
            if address not in self.floating
        }
        return looked_up(addresses, pa.array([*known], pa.string()), pa.array([*known.values()], pa.string()))

    def each(self, rows: pa.Table, facts: Sequence[object]) -> pa.Array:
        """Spread one fact for each vantage over the rows."""
        return pa.array(facts).take(flat(rows, "vantage"))


def on_common_clock(info: TraceInfo, offset_us: int) -> TraceInfo:
    return replace(
        info,
        start_us=None if info.start_us is None else info.start_us - offset_us,
        clock_us=None if info.clock_us is None else info.clock_us - offset_us,
        gaps=tuple((start - offset_us, end - offset_us) for start, end in info.gaps),
        lossy=tuple((start - offset_us, end - offset_us) for start, end in info.lossy),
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
            _by_client(survey.forwarded),
        )
        for survey, clock in zip(surveys, clocks, strict=True)
    )
    hosts = hosts_of([survey.info for survey in surveys])
    owners, warnings = _owners(vantages, hosts, keys, cluster)
    shared = {
        address
        for address, numbers in owners.items()
        if len({hosts[number] or number for number in numbers}) > 1
    }
    return Fleet(vantages, owners, frozenset(shared | {vip.address for vip in cluster.vips}), warnings)


def _by_client(forwarded: set[tuple[str, str]]) -> dict[str, frozenset[str]]:
    return {
        client: frozenset(source for _, source in pairs)
        for client, pairs in groupby(sorted(forwarded), key=itemgetter(0))
    }


def hosts_of(infos: Sequence[TraceInfo]) -> list[str | None]:
    """A name for each trace's host. Namesakes with no address in common are different hosts."""
    addresses: dict[str, frozenset[str]] = {}
    hosts: list[str | None] = []
    for number, info in enumerate(infos):
        host, own = info.node, frozenset(info.addresses)
        if host is not None and own and own.isdisjoint(addresses.setdefault(host, own)):
            host = f"{host} {number}"
        hosts.append(host)
    return hosts


def _owners(
    vantages: Sequence[Vantage], hosts: Sequence[str | None], keys: pa.Table, cluster: Cluster
) -> tuple[dict[str, tuple[int, ...]], tuple[str, ...]]:
    """By the trace's own word, then the cluster context, then round-trip times. And warnings."""
    on_node: dict[str | None, set[int]] = defaultdict(set)
    for number, host in enumerate(hosts):
        if host is not None:
            on_node[host].add(number)
    node_of, nodes = Names(cluster).node_of, {node.name for node in cluster.nodes}
    nearest, farther = _by_round_trip(keys, hosts, [vantage.clock for vantage in vantages])

    def is_elsewhere(address: str, number: int) -> bool:
        # Traces may be labelled "client" and "server". Only if they bear Nodes' names can the context object.
        named = not nodes.isdisjoint(on_node) and node_of(address) not in (None, hosts[number])
        return named or (address, number) in farther

    owners: dict[str, set[int]] = defaultdict(set)
    for number, vantage in enumerate(vantages):
        for address in vantage.own_addresses:
            # A capture of one leg of a forwarded connect looks just like one that ended here.
            if not (vantage.is_capture and is_elsewhere(address, number)):
                owners[address].add(number)
    seen = {address for v in vantages for client, server, _ in v.paths for address in (client, server)}
    mislabelled: dict[int, str] = {}
    for address in sorted(seen - owners.keys()):
        if (node := node_of(address)) in on_node:
            if all((address, number) in farther for number in on_node[node]):
                mislabelled.setdefault(min(on_node[node]), address)
            else:
                owners[address] = set(on_node[node])
    for address, number in nearest.items():
        if address not in owners and not is_elsewhere(address, number):
            owners[address] = {number}

    for numbers in owners.values():
        for number in list(numbers):
            numbers |= on_node.get(hosts[number], set())
    warnings = tuple(
        f"the trace labelled {hosts[number]} seems to be from another node: {address} is {hosts[number]}'s, "
        "but round-trip times put another trace nearer to it. Check the NODE= labels."
        for number, address in mislabelled.items()
    )
    return {address: tuple(sorted(numbers)) for address, numbers in owners.items()}, warnings


def _by_round_trip(
    keys: pa.Table, nodes: Sequence[str | None], clocks: Sequence[Clock]
) -> tuple[dict[str, int], set[tuple[str, int]]]:
    """The vantage that is nearest to each address, and the vantages that another is nearer than.

    A capture on Ethernet does not say which way a packet went. But of two that saw one handshake,
    the one with the shorter wait for the SYN-ACK is nearer the server.
    """
    sure, across_nat = sharing_isn(keys)
    offsets_us = pa.array([None if c.family is None else c.offset_us for c in clocks], pa.int64())
    skew_us = pc.subtract(*across_nat.both(offsets_us.take(flat(keys, "vantage"))))
    apart_us = pc.abs(pc.add(across_nat.gap_us("start_time"), skew_us))
    pairs = together(keys, [sure, across_nat.where(all_of(pc.less(apart_us, _SAME_MOMENT_US)))])
    # Two traces of one node differ only in when they take their timestamps.
    other_nodes = none_of(pairs.same(pa.array(nodes, pa.string()).take(flat(keys, "vantage"))))
    pairs = pairs.where(all_of(other_nodes, *pairs.both(answered_at_once(keys))))
    longer = pc.sign(pc.subtract(*pairs.both("connect_us")))
    direction, ttl = flat(keys, "direction"), flat(keys, "server_ttl")
    could_serve = all_of(direction.is_null(), any_of(ttl.is_null(), one_of(ttl, *_INITIAL_TTLS)))
    could_dial = none_of(one_of(direction, "inbound"))
    claimants: dict[str, set[int]] = defaultdict(set)
    farther = set()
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
        for row in tally.filter(pc.greater_equal(pc.abs(tally["vote_mean"]), _MOSTLY)).to_pylist():
            if row["vote_mean"] < 0:
                farther.add((row["address"], row["vantage"]))
            elif row["could_own_all"]:
                claimants[row["address"]].add(row["vantage"])
    return {address: min(numbers) for address, numbers in claimants.items() if len(numbers) == 1}, farther
