"""How far each trace's clock is from the others, from handshakes that two of them saw.

Halfway between a SYN and its SYN-ACK is the same instant wherever the two are seen, if the path is
symmetric: NTP's own estimate. Traces that share no handshake are linked through those that do.
"""

import heapq
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.pairs import Pairs, sharing_isn, sharing_random
from dialtrace.flows.arrays import flat, micros
from dialtrace.flows.masks import all_of, any_of, one_of
from dialtrace.flows.schema import Handshake

# Pairs that share only an ISN are strangers unless they tell the same time, to within this.
AGREEMENT_US = 500_000
_AGREEING_PAIRS = 3
_RARE_CHANCE = 1e-3
_OUTLIERS = 0.02  # left out of the spread at each end


class _Basis(IntEnum):
    """What an estimate rests on, best first."""

    SAME_NODE = 0
    HANDSHAKE = 1
    HANDSHAKE_ACROSS_NAT = 2
    CLIENT_HELLO = 3  # off by the one-way delay
    RETRIED_SYNS = 4  # off by any retries that only one end saw


@dataclass(frozen=True)
class Clock:
    offset_us: int = 0  # how far ahead of the common clock
    error_us: int = 0  # how far single handshakes strayed from that: drift, and steps
    family: int | None = None  # clocks with the same one were measured against each other


@dataclass(frozen=True, order=True)
class _Link:
    basis: _Basis
    scarcity: int  # minus the number of pairs
    near: int
    far: int
    ahead_us: int  # `far`, of `near`
    error_us: int


def estimate_clocks(keys: pa.Table, nodes: Sequence[str | None], sizes: Sequence[int]) -> list[Clock]:
    """One clock for each observer. `keys` is a sample of rows, and `sizes` what it was drawn from."""
    links = list(_measured(keys, sizes))
    first_of: dict[str, int] = {}
    for observer, node in enumerate(nodes):
        if node is not None and first_of.setdefault(node, observer) != observer:
            links.append(_Link(_Basis.SAME_NODE, 0, first_of[node], observer, 0, 0))
    around: dict[int, list[_Link]] = defaultdict(list)
    for link in links:
        around[link.near].append(link)
        around[link.far].append(
            _Link(link.basis, link.scarcity, link.far, link.near, -link.ahead_us, link.error_us)
        )
    clocks: dict[int, Clock] = {}
    for root in sorted(around):
        if root not in clocks:
            clocks |= _centred(_spread_from(root, around), sizes)
    return [clocks.get(observer, Clock()) for observer in range(len(nodes))]


def _spread_from(root: int, around: dict[int, list[_Link]]) -> dict[int, Clock]:
    """SpanMargins every linked clock over the best links: Prim's algorithm."""
    clocks = {root: Clock(family=root)}
    frontier = sorted(around[root])
    while frontier:
        link = heapq.heappop(frontier)
        if link.far not in clocks:
            near = clocks[link.near]
            clocks[link.far] = Clock(near.offset_us + link.ahead_us, near.error_us + link.error_us, root)
            for onward in around[link.far]:
                heapq.heappush(frontier, onward)
    return clocks


def _centred(clocks: dict[int, Clock], sizes: Sequence[int]) -> dict[int, Clock]:
    """The median clock becomes the common one: most nodes have the right time. Of two, the busier."""
    offsets = [clock.offset_us for clock in clocks.values()]
    middle = (statistics.median_low(offsets), statistics.median_high(offsets))
    common_us = clocks[
        max((v for v in sorted(clocks) if clocks[v].offset_us in middle), key=sizes.__getitem__)
    ].offset_us
    return {v: Clock(c.offset_us - common_us, c.error_us, c.family) for v, c in clocks.items()}


def _measured(keys: pa.Table, sizes: Sequence[int]) -> Iterator[_Link]:
    sure, possible = sharing_isn(keys)
    half_trip_us = pc.divide(flat(keys, "connect_us").fill_null(0), 2)
    middle_us = pc.add(micros(keys, "start_time"), half_trip_us)
    clean = all_of(*sure.both(answered_at_once(keys)))
    for near, far, gaps_us in _gaps(sure.where(clean), middle_us):
        yield _link(_Basis.HANDSHAKE, near, far, gaps_us)

    for near, far, gaps_us in _gaps(possible, middle_us):
        agreeing = _largest_agreement(gaps_us)
        expected_strangers = sizes[near] * sizes[far] / 2**32
        if len(agreeing) >= _AGREEING_PAIRS or (
            expected_strangers < _RARE_CHANCE and len(agreeing) == len(gaps_us)
        ):
            yield _link(_Basis.HANDSHAKE_ACROSS_NAT, near, far, agreeing)

    for near, far, gaps_us in _gaps(sharing_random(keys).apart(), micros(keys, "tls_hello_time")):
        yield _link(_Basis.CLIENT_HELLO, near, far, gaps_us)

    retried = sure.where(pc.invert(clean))
    saw_the_same = all_of(retried.same("syn_retries"))
    for rank, pairs in enumerate((retried.where(saw_the_same), retried)):
        for near, far, gaps_us in _gaps(pairs, micros(keys, "start_time")):
            yield _link(_Basis.RETRIED_SYNS, near, far, gaps_us, trusted=rank == 0)


def answered_at_once(rows: pa.Table) -> pa.Array:
    retries = flat(rows, "syn_retries")
    answered = one_of(flat(rows, "handshake"), Handshake.CONNECTED, Handshake.REFUSED)
    return all_of(answered, any_of(pc.equal(retries, 0), retries.is_null()))


def _gaps(pairs: Pairs, time_us: pa.Array) -> Iterator[tuple[int, int, list[int]]]:
    """For each two observers, how much later each pair was at the second, sorted."""
    (left, right), (left_us, right_us) = pairs.both("observer"), pairs.both(time_us)
    gap_us = pc.if_else(pc.less(left, right), pc.subtract(right_us, left_us), pc.subtract(left_us, right_us))
    table = pa.table(
        {"near": pc.min_element_wise(left, right), "far": pc.max_element_wise(left, right), "gap": gap_us}
    )
    grouped = table.drop_null().group_by(["near", "far"], use_threads=False).aggregate([("gap", "list")])
    for row in grouped.to_pylist():
        yield row["near"], row["far"], sorted(row["gap_list"])


def _largest_agreement(gaps_us: list[int]) -> list[int]:
    best, first = slice(0, 0), 0
    for last, gap_us in enumerate(gaps_us):
        while gap_us - gaps_us[first] > AGREEMENT_US:
            first += 1
        if last + 1 - first > best.stop - best.start:
            best = slice(first, last + 1)
    return gaps_us[best]


def _link(basis: _Basis, near: int, far: int, gaps_us: list[int], *, trusted: bool = True) -> _Link:
    ahead_us = statistics.median_low(gaps_us)
    trim = int(len(gaps_us) * _OUTLIERS)
    error_us = max(ahead_us - gaps_us[trim], gaps_us[-1 - trim] - ahead_us)
    return _Link(basis, -len(gaps_us) if trusted else 0, near, far, ahead_us, error_us)
