"""All that a rule may read: the rollups, by server, and the cluster context. Rules change none of it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from copy import copy
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.lookup_rollups import LookupRollup
from dialtrace.rules.replies import SILENT_AFTER_US, Reply
from dialtrace.rules.rollups import Rollup

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])

SECOND_US = 1_000_000


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def total(rollups: Iterable[Rollup | LookupRollup]) -> int:
    return sum(rollup.rows for rollup in rollups)


def in_order(rollups: Iterable[Rollup]) -> list[Rollup]:
    """Each once, earliest first."""
    return sorted(set(rollups), key=lambda s: s.number)


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def client_host(rollup: Rollup) -> str:
    """The machine that dialled, as nearly as is known."""
    return rollup.client_node or rollup.snat_ip or rollup.client_ip


def server_host(rollup: Rollup) -> str:
    return rollup.server_node or rollup.server_ip


def final_destination(rollup: Rollup) -> tuple[str, int]:
    return rollup.backend_ip or rollup.server_ip, rollup.backend_port or rollup.server_port


def once_per_case(function: Function) -> Function:
    """Remember what `function(case, *arguments)` gives. It must not depend on which rollups are claimed."""

    @wraps(function)
    def remembered(case: "Case", *arguments: Hashable) -> Any:
        key = (function, *arguments)
        if key not in case.memo:
            case.memo[key] = function(case, *arguments)
        return case.memo[key]

    return cast(Function, remembered)


@dataclass(eq=False)
class Server:
    """An address and port as dialled. Each list is earliest first."""

    address: str
    port: int
    rollups: list[Rollup] = field(default_factory=list)
    connected: list[Rollup] = field(default_factory=list)
    failed: list[Rollup] = field(default_factory=list)
    abandoned: list[Rollup] = field(default_factory=list)  # given up within a second
    back_elsewhere: list[Rollup] = field(default_factory=list)  # later connects to it by another address

    @property
    def successes(self) -> list[Rollup]:
        return [*self.connected, *self.back_elsewhere]


class Case:
    def __init__(
        self,
        rollups: list[Rollup],
        info: TraceInfo,
        cluster: Cluster,
        names: Names,
        lookups: Sequence[LookupRollup] = (),
        logged: Sequence[Entry] = (),
    ) -> None:
        self.rollups, self.lookups, self.logged = rollups, lookups, logged
        self.info, self.cluster, self.names = info, cluster, names
        self.memo: dict[Hashable, Any] = {}
        self._hidden: Set[Rollup] = frozenset()
        self._parts = {part.node: part for part in info.parts}
        self._last_us = info.clock_us or max((rollup.active_us for rollup in rollups), default=0)
        self._servers: dict[tuple[str | None, str, int], Server] = {}
        for rollup in rollups:
            server = self.server_of(rollup)
            server.rollups.append(rollup)
            if rollup.outcome == Outcome.CONNECTED:
                server.connected.append(rollup)
            elif rollup.outcome >= Outcome.REFUSED:
                server.failed.append(rollup)
            elif rollup.outcome == Outcome.ABANDONED:
                server.abandoned.append(rollup)
        self.servers = list(self._servers.values())
        self.failing = [server for server in self.servers if server.failed]
        self.never_answered = [s for s in self.servers if s.abandoned and not s.connected and not s.failed]
        self.by_address = grouped(self.servers, lambda server: server.address)
        self.by_port = grouped(self.servers, lambda server: server.port)
        self.by_client = grouped(rollups, lambda rollup: rollup.client_ip)
        self._find_recoveries()

    def _find_recoveries(self) -> None:
        """A server that failed through a Service is shown to be back by a direct connect, and the reverse."""
        if not any(s.backend_ip for s in self.rollups):
            return
        worked = grouped((s for server in self.servers for s in server.connected), final_destination)
        for server in self.failing:
            ended_us = max(s.last_us for s in server.failed)
            other_ways = [
                s
                for destination in dict.fromkeys(map(final_destination, server.failed))
                for s in worked.get(destination, [])
                if s.server_ip != server.address and s.last_us > ended_us
            ]
            # If the other way worked all along, it is this way to the server that is broken.
            if not any(s.first_us < ended_us and not s.retried for s in other_ways):
                server.back_elsewhere = other_ways

    def without(self, hidden: Set[Rollup]) -> "Case":
        """The same case, in which `unclaimed` leaves these out."""
        narrowed = copy(self)
        narrowed._hidden = hidden
        return narrowed

    def unclaimed(self, rollups: Iterable[Rollup], *outcomes: Outcome) -> list[Rollup]:
        """Those that are this rule's to judge, with one of these outcomes if any are given.

        They are the control plane's, and no rule that overrides this one accounts for them.
        """
        return [s for s in rollups if s not in self._hidden and (not outcomes or s.outcome in outcomes)]

    def server_of(self, rollup: Rollup) -> Server:
        # Each node has a loopback of its own.
        key = (rollup.node if is_loopback(rollup.server_ip) else None, rollup.server_ip, rollup.server_port)
        if (server := self._servers.get(key)) is None:
            server = self._servers[key] = Server(rollup.server_ip, rollup.server_port)
        return server

    @property
    def has_connects(self) -> bool:
        """Without a success, too few failures to blame anyone say nothing about health."""
        return any(s not in self._hidden for server in self.servers for s in server.connected)

    def view(self, rollup: Rollup | LookupRollup) -> TraceInfo:
        """The trace that saw this rollup."""
        return self._parts.get(rollup.node, self.info)

    def end_us(self, rollup: Rollup | LookupRollup) -> int:
        return self.view(rollup).clock_us or self._last_us

    def can_see(self, capability: Capability) -> bool:
        return any(capability in info.capabilities for info in (self.info, *self.info.parts))

    def is_live(self) -> bool:
        return any(info.source == Source.LIVE for info in (self.info, *self.info.parts))

    def own_addresses(self, rollup: Rollup) -> set[str]:
        """Those of the host that saw this rollup."""
        return {*self.view(rollup).addresses, *(own.address for own in self.cluster.host_addresses)}

    def unserved(self, rollup: Rollup) -> bool:
        """Whether it connected and asked, and got an alert, a close or silence."""
        if rollup.reply == Reply.AWAITED:
            return self.end_us(rollup) - (rollup.client_data_time or rollup.first_us) > SILENT_AFTER_US
        return rollup.reply >= Reply.ALERT

    def is_trouble(self, rollup: Rollup) -> bool:
        """Whether anything went wrong with it, at the connect or afterwards."""
        return (
            rollup.outcome >= Outcome.REFUSED
            or bool(rollup.stall_side or rollup.hole_side)
            or self.unserved(rollup)
        )

    def trouble(self, servers: Iterable[Server], since_us: int = 0) -> list[Rollup]:
        """All that went wrong at these servers from a moment on."""
        return [s for each in servers for s in each.rollups if s.active_us >= since_us and self.is_trouble(s)]
