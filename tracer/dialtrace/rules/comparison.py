"""Set failures beside what works: their denominator, their healthy peers and their shape."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from dialtrace.cluster.names import role_title
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import (
    Case,
    client_host,
    grouped,
    in_order,
    once_per_case,
    server_host,
    total,
)
from dialtrace.rules.diagnosis import Scope
from dialtrace.rules.history import is_recent, rows_after, silence_us
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration, printable, utc


class Links:
    """Which things are connected, directly or through others."""

    def __init__(self, pairs: Iterable[tuple[Hashable, Hashable]]) -> None:
        self._leader: dict[Hashable, Hashable] = {}
        for one, other in pairs:
            self._leader[self.group_of(one)] = self.group_of(other)

    def group_of(self, key: Hashable) -> Hashable:
        leader = self._leader
        while leader.setdefault(key, key) != key:
            leader[key] = leader[leader[key]]
            key = leader[key]
        return key


def related(rollups: Iterable[Rollup]) -> list[list[Rollup]]:
    """Group failures that likely share a cause: to one address, directly or through NAT, or to one port."""
    rollups = in_order(rollups)
    links = Links(
        (s.server_ip, other) for s in rollups for other in (s.server_port, s.backend_ip) if other is not None
    )
    return list(grouped(rollups, lambda s: links.group_of(s.server_ip)).values())


def attempts_beside(case: Case, bad: Sequence[Rollup], *, lasting: bool = False) -> int:
    """All of these clients' connects to these servers; with `lasting`, from when they began to fail."""
    attempts, counted_already = total(bad), set(bad)
    for server, own in grouped(bad, case.server_of).items():
        since_us = {s.client_ip: s.first_us if lasting else 0 for s in reversed(own)}
        # Where failures strike many clients at random, leaving out the lucky ones would inflate the share.
        if not lasting and len(since_us) > wording.NAMED_IN_A_SENTENCE:
            since_us = {s.client_ip: 0 for s in server.rollups}
        attempts += sum(
            rows_after([s], since_us[s.client_ip])
            for s in (*server.connected, *server.failed)
            if s.client_ip in since_us and s not in counted_already
        )
    return attempts


def tally(case: Case, bad: Sequence[Rollup], *, lasting: bool = False, whose: bool = False) -> str:
    """ "14 of 14 connects unanswered", of these clients' connects to these servers."""
    share = wording.out_of(total(bad), attempts_beside(case, bad, lasting=lasting))
    text = f"{share}{f' from {wording.clients(case, bad)}' if whose else ''} {wording.results(bad)}"
    if not lasting:
        return text
    untried = (
        "" if is_recent(case, bad) else f", and none tried in the last {duration(silence_us(case, bad))}"
    )
    return text + since(case, bad) + untried


def since(case: Case, bad: Sequence[Rollup]) -> str:
    """When it broke, where the trace saw it working before."""
    clients = {s.client_ip for s in bad}
    before = (
        s for server in grouped(bad, case.server_of) for s in server.connected if s.client_ip in clients
    )
    return (
        f" since {utc(bad[0].first_us).partition(' ')[2]}"
        if any(s.first_us < bad[0].first_us for s in before)
        else ""
    )


def getting_through(case: Case, bad: Sequence[Rollup]) -> set[str]:
    """Other hosts that connected to these servers after the failures began."""
    failing = {client_host(s) for s in bad}
    return {
        client_host(s)
        for server, own in grouped(bad, case.server_of).items()
        for s in server.connected
        if s.last_us > own[0].first_us and client_host(s) not in failing and client_host(s) != server_host(s)
    }


@once_per_case
def _answering(case: Case, port: int) -> dict[str, str | None]:
    """The role of each address that never failed on this port. A proxy is no peer of what is behind it."""
    return {
        server.address: server.connected[0].server_role
        for server in case.by_port[port]
        if server.connected and not server.failed and not any(s.relayed_to for s in server.connected)
    }


@once_per_case
def _roles_answering(case: Case, port: int) -> Counter[str | None]:
    return Counter(_answering(case, port).values())


def healthy_peers(case: Case, bad: Sequence[Rollup]) -> str:
    """What works beside it, to end a summary with: "; 5 other kubelets answer"."""
    role, port = bad[0].server_role, bad[0].server_port
    answering = _answering(case, port)
    roles = _roles_answering(case, port) - Counter(
        answering[ip] for ip in {s.server_ip for s in bad} if ip in answering
    )
    if role and (count := roles[role]):
        return f"; {printable(counted(count, f'other {role_title(role)}'))} answer{'s' * (count == 1)}"
    if count := roles.total():
        return f"; {counted(count, 'other server')} on that port answer{'s' * (count == 1)}"
    if others := getting_through(case, bad):
        return f"; {counted(len(others), 'other client')} get{'s' * (len(others) == 1)} through"
    return ""


@once_per_case
def _latest_reached(case: Case, client_ip: str) -> list[tuple[str, int]]:
    """The three hosts that it last connected to, and when: enough to find one that is neither end."""
    connected = (s for s in case.by_client[client_ip] if s.outcome == Outcome.CONNECTED)
    latest = {host: max(s.last_us for s in own) for host, own in grouped(connected, server_host).items()}
    return sorted(latest.items(), key=lambda pair: -pair[1])[:3]


def scope_of(case: Case, bad: Sequence[Rollup]) -> Scope | None:
    clients, servers = {client_host(s) for s in bad}, {server_host(s) for s in bad}
    if len(servers) > 1:
        ways = grouped(bad, server_host).values()
        both_ways = len(servers) == 2 and clients == servers
        return Scope.PAIR if both_ways and all(scope_of(case, way) == Scope.PAIR for way in ways) else None
    if not getting_through(case, bad):
        return Scope.SERVER if len(clients) > 1 else None
    reaches_others = any(
        host not in servers | clients and last_us > bad[0].first_us
        for address in {s.client_ip for s in bad}
        for host, last_us in _latest_reached(case, address)
    )
    return Scope.PAIR if len(clients) == 1 and reaches_others else None
