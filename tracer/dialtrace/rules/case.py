"""All that a rule may read: the rollups, grouped by server, and the cluster context."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Capability, Source, TraceInfo
from dialtrace.rules.diagnosis import DialPath, Finding, Severity
from dialtrace.rules.replies import SILENT_AFTER_US, Reply
from dialtrace.rules.rollups import Rollup

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

SECOND_US = 1_000_000


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def total(rollups: Iterable[Rollup]) -> int:
    return sum(rollup.rows for rollup in rollups)


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def client_host(rollup: Rollup) -> str:
    """The machine that dialled, as nearly as is known."""
    return rollup.client_node or rollup.snat_ip or rollup.client_ip


def server_host(rollup: Rollup) -> str:
    return rollup.server_node or rollup.server_ip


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


def final_destination(rollup: Rollup) -> tuple[str, int]:
    return rollup.backend_ip or rollup.server_ip, rollup.backend_port or rollup.server_port


class Case:
    def __init__(self, rollups: list[Rollup], info: TraceInfo, cluster: Cluster, names: Names) -> None:
        self.rollups, self.info, self.cluster, self.names = rollups, info, cluster, names
        self._explained: set[int] = set()
        self._blamed: set[DialPath] = set()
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

    def server_of(self, rollup: Rollup) -> Server:
        # Each node has a loopback of its own.
        key = (rollup.node if is_loopback(rollup.server_ip) else None, rollup.server_ip, rollup.server_port)
        if (server := self._servers.get(key)) is None:
            server = self._servers[key] = Server(rollup.server_ip, rollup.server_port)
        return server

    @cached_property
    def by_client(self) -> dict[str, list[Rollup]]:
        return grouped(self.rollups, lambda rollup: rollup.client_ip)

    @cached_property
    def has_connects(self) -> bool:
        """Without a success, too few failures to blame anyone say nothing about health."""
        return any(server.connected for server in self.servers)

    def view(self, rollup: Rollup) -> TraceInfo:
        """The trace that saw this rollup."""
        return self._parts.get(rollup.node, self.info)

    def end_us(self, rollup: Rollup) -> int:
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

    def record(self, finding: Finding) -> None:
        if finding.severity == Severity.FAULT:
            self._blamed.update(finding.paths)

    def is_blamed(self, rollup: Rollup) -> bool:
        """Whether an earlier rule has reported a fault on its path."""
        return DialPath(rollup.client_ip, rollup.server_ip, rollup.server_port) in self._blamed

    def explain(self, rollups: Iterable[Rollup]) -> None:
        """One cause gives one fault: later rules will not see these."""
        self._explained.update(rollup.number for rollup in rollups)

    def explain_trouble(self, servers: Iterable[Server]) -> None:
        """Explain everything that went wrong at these servers."""
        for server in servers:
            self.explain(server.failed)
            self.explain(s for s in server.rollups if s.stall_side or s.hole_side or self.unserved(s))

    def unexplained(self, rollups: Iterable[Rollup], *outcomes: Outcome) -> list[Rollup]:
        """Those that no earlier rule accounts for, with one of these outcomes if any are given."""
        return [
            s for s in rollups if s.number not in self._explained and (not outcomes or s.outcome in outcomes)
        ]
