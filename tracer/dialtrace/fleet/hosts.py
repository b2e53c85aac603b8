"""Work out from the traces themselves which host has each address, and what NAT makes of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.fleet.clocks import AGREEMENT_US, Clock, answered_at_once
from dialtrace.fleet.observers import Fleet, Observer
from dialtrace.fleet.pairs import Pairs, sharing_isn, together
from dialtrace.fleet.survey import Survey
from dialtrace.flows.arrays import after_nat, flat, none_of, plain, target
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.tick import Source, TraceInfo

_INITIAL_TTLS = (64, 128, 255)  # an answer with one of these has crossed no router
_MOSTLY = 0.5  # mean of +1 and -1 votes: three handshakes in four


def on_common_clock(info: TraceInfo, offset_us: int) -> TraceInfo:
    return replace(
        info,
        start_us=None if info.start_us is None else info.start_us - offset_us,
        clock_us=None if info.clock_us is None else info.clock_us - offset_us,
        gaps=tuple((start - offset_us, end - offset_us) for start, end in info.gaps),
        lossy=tuple((start - offset_us, end - offset_us) for start, end in info.lossy),
        clock_steps=tuple((at_us - offset_us, by_us) for at_us, by_us in info.clock_steps),
        parts=tuple(on_common_clock(part, offset_us) for part in info.parts),
    )


def survey_fleet(
    surveys: Sequence[Survey], clocks: Sequence[Clock], keys: pa.Table, cluster: Cluster
) -> Fleet:
    """`keys` is a sample of the handshakes that several traces share."""
    observers = tuple(
        Observer(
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
    sure, across_nat = _shared_handshakes(keys, clocks)
    owners, warnings = _owners(observers, hosts, together(keys, [sure, across_nat]), cluster)
    shared = {
        address
        for address, numbers in owners.items()
        if len({hosts[number] or number for number in numbers}) > 1
    }
    floating = frozenset(shared | {vip.address for vip in cluster.vips})
    return Fleet(observers, owners, floating, _arrives_as(across_nat), warnings)


def _shared_handshakes(keys: pa.Table, clocks: Sequence[Clock]) -> tuple[Pairs, Pairs]:
    """Those with one client, and those with only their ISN and their moment in common."""
    sure, possible = sharing_isn(keys)
    offsets_us = pa.array([None if c.family is None else c.offset_us for c in clocks], pa.int64())
    skew_us = pc.subtract(*possible.both(offsets_us.take(flat(keys, "observer"))))
    apart_us = pc.abs(pc.add(possible.gap_us("start_time"), skew_us))
    return sure, possible.where(all_of(pc.less(apart_us, AGREEMENT_US)))


def _arrives_as(across_nat: Pairs) -> dict[tuple[int, str], frozenset[str]]:
    observers = [end.to_pylist() for end in across_nat.both("observer")]
    clients = [end.to_pylist() for end in across_nat.both(after_nat(across_nat.rows, "client_ip"))]
    found: dict[tuple[int, str], set[str]] = defaultdict(set)
    for near, far in ((0, 1), (1, 0)):
        for observer, client, there in zip(observers[near], clients[near], clients[far], strict=True):
            found[observer, client].add(there)
    return {key: frozenset(addresses) for key, addresses in found.items()}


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
        host, own = None if info.source is Source.TEXT else info.node, frozenset(info.addresses)
        if host is not None and own and own.isdisjoint(addresses.setdefault(host, own)):
            host = f"{host} {number}"
        hosts.append(host)
    return hosts


def _owners(
    observers: Sequence[Observer], hosts: Sequence[str | None], shared: Pairs, cluster: Cluster
) -> tuple[dict[str, tuple[int, ...]], tuple[str, ...]]:
    """By the trace's own word, then the cluster context, then round-trip times. And warnings."""
    on_node: dict[str | None, set[int]] = defaultdict(set)
    for number, host in enumerate(hosts):
        if host is not None:
            on_node[host].add(number)
    node_of, nodes = Names(cluster).node_of, {node.name for node in cluster.nodes}
    nearest, farther = _by_round_trip(shared, hosts)

    def is_elsewhere(address: str, number: int) -> bool:
        # Traces may be labelled "client" and "server". Only if they bear Nodes' names can the context object.
        named = not nodes.isdisjoint(on_node) and node_of(address) not in (None, hosts[number])
        return named or (address, number) in farther

    owners: dict[str, set[int]] = defaultdict(set)
    for number, observer in enumerate(observers):
        for address in observer.own_addresses:
            # A capture of one leg of a forwarded connect looks just like one that ended here.
            if not (observer.is_capture and is_elsewhere(address, number)):
                owners[address].add(number)
    seen = {address for v in observers for client, server, _ in v.paths for address in (client, server)}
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


def _by_round_trip(pairs: Pairs, nodes: Sequence[str | None]) -> tuple[dict[str, int], set[tuple[str, int]]]:
    """The observer that is nearest to each address, and the observers that another is nearer than.

    A capture on Ethernet does not say which way a packet went. But of two that saw one handshake,
    the one with the shorter wait for the SYN-ACK is nearer the server.
    """
    keys = pairs.rows
    # Two traces of one node differ only in when they take their timestamps.
    other_nodes = none_of(pairs.same(pa.array(nodes, pa.string()).take(flat(keys, "observer"))))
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
                "observer": flat(keys, "observer").take(members),
                "vote": pa.concat_arrays([votes, pc.negate(votes)]),
                "could_own": could_own.take(members),
            }
        )
        tally = ballots.group_by(["address", "observer"], use_threads=False).aggregate(
            [("vote", "mean"), ("could_own", "all")]
        )
        for row in tally.filter(pc.greater_equal(pc.abs(tally["vote_mean"]), _MOSTLY)).to_pylist():
            if row["vote_mean"] < 0:
                farther.add((row["address"], row["observer"]))
            elif row["could_own_all"]:
                claimants[row["address"]].add(row["observer"])
    return {address: min(numbers) for address, numbers in claimants.items() if len(numbers) == 1}, farther
