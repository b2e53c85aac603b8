"""All that a rule may read: the streaks, grouped by server, and the cluster context."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from dialtrace.cluster.model import Cluster
from dialtrace.cluster.names import Names
from dialtrace.flows.tick import Sense, Source, TraceInfo
from dialtrace.rules.finding import Finding, Path, Severity
from dialtrace.rules.outcome import SILENT_AFTER_US, Outcome, Reply
from dialtrace.rules.streaks import Streak

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

SECOND_US = 1_000_000


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def total(streaks: Iterable[Streak]) -> int:
    return sum(streak.rows for streak in streaks)


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def client_host(streak: Streak) -> str:
    """The machine that dialled, as nearly as is known."""
    return streak.client_node or streak.snat_ip or streak.client_ip


def server_host(streak: Streak) -> str:
    return streak.server_node or streak.server_ip


@dataclass(eq=False)
class Server:
    """An address and port as dialled. Each list is earliest first."""

    address: str
    port: int
    streaks: list[Streak] = field(default_factory=list)
    connected: list[Streak] = field(default_factory=list)
    failed: list[Streak] = field(default_factory=list)
    abandoned: list[Streak] = field(default_factory=list)  # given up within a second
    back_elsewhere: list[Streak] = field(default_factory=list)  # later connects to it by another address

    @property
    def successes(self) -> list[Streak]:
        return [*self.connected, *self.back_elsewhere]


def final_destination(streak: Streak) -> tuple[str, int]:
    return streak.backend_ip or streak.server_ip, streak.backend_port or streak.server_port


class Case:
    def __init__(self, streaks: list[Streak], info: TraceInfo, cluster: Cluster, names: Names) -> None:
        self.streaks, self.info, self.cluster, self.names = streaks, info, cluster, names
        self._explained: set[int] = set()
        self._blamed: set[Path] = set()
        self._parts = {part.node: part for part in info.parts}
        self._last_us = info.clock_us or max((streak.active_us for streak in streaks), default=0)
        self._servers: dict[tuple[str | None, str, int], Server] = {}
        for streak in streaks:
            server = self.server_of(streak)
            server.streaks.append(streak)
            if streak.outcome == Outcome.CONNECTED:
                server.connected.append(streak)
            elif streak.outcome >= Outcome.REFUSED:
                server.failed.append(streak)
            elif streak.outcome == Outcome.ABANDONED:
                server.abandoned.append(streak)
        self.servers = list(self._servers.values())
        self.failing = [server for server in self.servers if server.failed]
        self.never_answered = [s for s in self.servers if s.abandoned and not s.connected and not s.failed]
        self.by_address = grouped(self.servers, lambda server: server.address)
        self.by_port = grouped(self.servers, lambda server: server.port)
        self._find_recoveries()

    def _find_recoveries(self) -> None:
        """A server that failed through a Service is shown to be back by a direct connect, and the reverse."""
        if not any(s.backend_ip for s in self.streaks):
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

    def server_of(self, streak: Streak) -> Server:
        # Each node has a loopback of its own.
        key = (streak.node if is_loopback(streak.server_ip) else None, streak.server_ip, streak.server_port)
        if (server := self._servers.get(key)) is None:
            server = self._servers[key] = Server(streak.server_ip, streak.server_port)
        return server

    @cached_property
    def by_client(self) -> dict[str, list[Streak]]:
        return grouped(self.streaks, lambda streak: streak.client_ip)

    @cached_property
    def has_connects(self) -> bool:
        """Without a success, too few failures to blame anyone say nothing about health."""
        return any(server.connected for server in self.servers)

    def view(self, streak: Streak) -> TraceInfo:
        """The trace that saw this streak."""
        return self._parts.get(streak.node, self.info)

    def end_us(self, streak: Streak) -> int:
        return self.view(streak).clock_us or self._last_us

    def senses(self, sense: Sense) -> bool:
        return any(sense in info.senses for info in (self.info, *self.info.parts))

    def is_live(self) -> bool:
        return any(info.source == Source.LIVE for info in (self.info, *self.info.parts))

    def own_addresses(self, streak: Streak) -> set[str]:
        """Those of the host that saw this streak."""
        return {*self.view(streak).addresses, *(own.address for own in self.cluster.host_addresses)}

    def unserved(self, streak: Streak) -> bool:
        """Whether it connected and asked, and got an alert, a close or silence."""
        if streak.reply == Reply.AWAITED:
            return self.end_us(streak) - (streak.client_data_time or streak.first_us) > SILENT_AFTER_US
        return streak.reply >= Reply.ALERT

    def record(self, finding: Finding) -> None:
        if finding.severity == Severity.FAULT:
            self._blamed.update(finding.paths)

    def is_blamed(self, streak: Streak) -> bool:
        """Whether an earlier rule has reported a fault on its path."""
        return Path(streak.client_ip, streak.server_ip, streak.server_port) in self._blamed

    def explain(self, streaks: Iterable[Streak]) -> None:
        """One cause gives one fault: later rules will not see these."""
        self._explained.update(streak.number for streak in streaks)

    def explain_trouble(self, servers: Iterable[Server]) -> None:
        """Explain everything that went wrong at these servers."""
        for server in servers:
            self.explain(server.failed)
            self.explain(s for s in server.streaks if s.stall_side or s.hole_side or self.unserved(s))

    def unexplained(self, streaks: Iterable[Streak], *outcomes: Outcome) -> list[Streak]:
        """Those that no earlier rule accounts for, with one of these outcomes if any are given."""
        return [
            s for s in streaks if s.number not in self._explained and (not outcomes or s.outcome in outcomes)
        ]
