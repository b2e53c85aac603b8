"""What each trace can vouch for: whose addresses it watches, and when its silence means something."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.fleet.clocks import Clock
from dialtrace.flows.arrays import flat, looked_up, none_of
from dialtrace.flows.lookups import LOOKUPS_MISSING
from dialtrace.flows.masks import all_of, any_of
from dialtrace.flows.tick import Capability, Source, TraceInfo

_ROW_DELAY_US = 80_000_000  # a live trace waits 75 s for a dropped SYN to come again


@dataclass(frozen=True)
class Observer:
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
        return {Capability.INBOUND, Capability.DROPS} <= info.capabilities and server in self.own_addresses

    def lost_any(self, first_us: pa.Array, last_us: pa.Array) -> pa.Array:
        if not self.info.lossy:
            return pa.repeat(
                any(count for why, count in self.info.lost.items() if why != LOOKUPS_MISSING), len(first_us)
            )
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
    observers: tuple[Observer, ...]
    owners: Mapping[str, tuple[int, ...]]  # the observers on the node that has each address
    floating: frozenset[str]  # addresses that another node may have held at any given time
    # For each trace and client, its addresses in other traces, after SNAT that no trace saw.
    arrives_as: Mapping[tuple[int, str], frozenset[str]]
    warnings: tuple[str, ...]

    def owns(self, rows: pa.Table, addresses: pa.Array) -> pa.Array:
        """Whether each coded address is on the node where its row was seen."""
        count = len(self.observers)
        owned = [
            number * count + observer
            for number, address in enumerate(addresses.dictionary.to_pylist())
            for observer in self.owners.get(address, ())
        ]
        codes = pc.add(pc.multiply(addresses.indices.cast(pa.int64()), count), flat(rows, "observer"))
        return pc.is_in(codes, pa.array(owned, pa.int64()))

    def nodes_of(self, addresses: pa.Array) -> pa.Array:
        """The traced node that has each address, or null."""
        known = {
            address: self.observers[numbers[0]].info.node
            for address, numbers in self.owners.items()
            if address not in self.floating
        }
        return looked_up(addresses, pa.array([*known], pa.string()), pa.array([*known.values()], pa.string()))

    def each(self, rows: pa.Table, facts: Sequence[object]) -> pa.Array:
        """Spread one fact for each observer over the rows."""
        return pa.array(facts).take(flat(rows, "observer"))
