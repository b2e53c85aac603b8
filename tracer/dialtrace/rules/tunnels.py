"""Which konnectivity agents are in the trace, and how many servers each holds a tunnel to."""

from collections.abc import Iterator
from dataclasses import dataclass

from dialtrace.cluster.model import Role
from dialtrace.flows.ports import KONNECTIVITY_AGENT
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, grouped, total
from dialtrace.rules.finding import Tunnels
from dialtrace.rules.outcome import BRIEF_US, Outcome, Reply
from dialtrace.rules.streaks import Streak

_ROUTE_PREFIX = "konnectivity-server-"


@dataclass(frozen=True)
class Wanted:
    """N, the number of servers."""

    count: int
    origin: str
    declared: bool = True


@dataclass(frozen=True)
class Agent:
    """One agent's connections to the address that it dials."""

    held: list[Streak]  # lasting, at the time of its last dial
    redials: list[Streak]  # completed and closed at once, since it last gained a tunnel
    wanted: Wanted | None
    named: bool  # False where only the pod's flags say that these are konnectivity's

    @property
    def sample(self) -> Streak:
        return (self.redials or self.held)[0]

    @property
    def servers(self) -> list[str]:
        """Those that its tunnels reach, where the trace shows it for all of them."""
        reached = [s.relayed_to or s.backend_ip for s in self.held]
        return list(dict.fromkeys(filter(None, reached))) if all(reached) else []

    @property
    def tunnels(self) -> int:
        return len(self.servers) or total(self.held)

    def told(self, case: Case) -> Tunnels:
        return Tunnels(
            wording.client_party(case, self.sample),
            wording.server_party(case, self.sample),
            self.tunnels,
            self.wanted.count if self.wanted else None,
            tuple(wording.party(case, address) for address in self.servers),
        )


class _Servers:
    """What the context and the trace say about the konnectivity servers."""

    def __init__(self, case: Case) -> None:
        self._flag = case.cluster.server_count
        self._by_namespace: dict[str, Wanted] = {}
        for pod in case.cluster.pods:
            if pod.server_count:
                self._by_namespace[pod.namespace] = Wanted(
                    pod.server_count, f"--server-count of {pod.namespace}/{pod.name}"
                )
        endpoints = [
            e
            for e in case.cluster.endpoints
            if e.service == "konnectivity-server" or KONNECTIVITY_AGENT & set(e.ports)
        ]
        self.addresses = {e.address for e in endpoints}
        for namespace, own in grouped((e for e in endpoints if e.ready), lambda e: e.namespace).items():
            count = max(len({e.address for e in own if (":" in e.address) == six}) for six in (False, True))
            # A server that is not ready cannot be held, and one that --server-count leaves out is not sought.
            if namespace not in self._by_namespace or count < self._by_namespace[namespace].count:
                self._by_namespace[namespace] = Wanted(count, f"Endpoints {namespace}/{own[0].service}")

    def wanted(self, sni: str | None) -> Wanted | None:
        if self._flag:
            return Wanted(self._flag, "--server-count")
        label = (sni or "").partition(".")[0]
        if label.startswith(_ROUTE_PREFIX) and label.removeprefix(_ROUTE_PREFIX) in self._by_namespace:
            return self._by_namespace[label.removeprefix(_ROUTE_PREFIX)]
        # Another tenant's route says nothing of this one's count.
        if label.startswith(_ROUTE_PREFIX) and len(self._by_namespace) > 1:
            return None
        counts = {wanted.count: wanted for wanted in self._by_namespace.values()}
        return next(iter(counts.values())) if len(counts) == 1 else None


def _seen_behind(case: Case, front: list[Streak]) -> Wanted | None:
    """At the router, the servers that it reaches for this route are a floor for N."""
    reached = {s.relayed_to or s.backend_ip for s in front} - {None}
    return (
        Wanted(len(reached), "the servers that the router reaches", declared=False)
        if len(reached) > 1
        else None
    )


def _by_flags(case: Case) -> list[Streak]:
    """With the name cut off by the snap length, an agent pod's connections to its --proxy-server-port."""
    ports = {
        (ip, pod.proxy_port)
        for pod in case.cluster.pods
        if Role.KONNECTIVITY_AGENT in pod.roles
        for ip in pod.ips
    }
    return [
        s
        for s in case.streaks
        if ports
        and (s.client_ip, s.server_port) in ports
        and not s.sni
        and not s.comm
        and s.server_role != Role.SERVICE
        and s.server_role != Role.KAS
    ]


def _agent(case: Case, own: list[Streak], wanted: Wanted | None, *, named: bool) -> Agent | None:
    first = own[0]
    # A tunnel older than the trace shows no name, so any such connection to the address may be one.
    older = [
        s
        for s in case.server_of(first).streaks
        if s.outcome == Outcome.OLDER and s.client_ip == first.client_ip and s.comm == first.comm
    ]
    completed = [
        s for s in own if s.outcome == Outcome.CONNECTED and s.reply in (Reply.SERVED, Reply.UNKNOWN)
    ]
    brief = [s for s in completed if not s.lasting]
    now_us = max((s.last_us for s in brief), default=case.end_us(first))
    held = [
        s
        for s in (*older, *(s for s in completed if s.lasting))
        # One that was dialled as the trace ended has not had the time to be closed.
        if (s.is_open
        and (s.outcome == Outcome.OLDER or not brief or case.end_us(s) - s.first_us > BRIEF_US))
        or (not s.is_open and s.rows == 1 and (s.end_us or 0) > now_us + SECOND_US and s.first_us <= now_us)
    ]
    gained_us = max((s.last_us for s in held if s.outcome != Outcome.OLDER), default=0)
    redials = [s for s in brief if s.last_us > gained_us]
    return Agent(held, redials, wanted, named) if held or redials else None


def agents(case: Case) -> Iterator[Agent]:
    servers = _Servers(case)
    legs = [s for s in case.streaks if s.konnectivity]
    # A router's own legs, and its health checks, go to the servers one by one.
    direct = grouped((s for s in legs if s.server_port in KONNECTIVITY_AGENT), lambda s: s.client_ip)
    routers = {
        client
        for client, own in direct.items()
        if any(
            s.front_ip
            or s.client_role == Role.LOAD_BALANCER
            or ((s.sni or "").startswith(_ROUTE_PREFIX)
            and ".apps" in (s.sni or ""))
            for s in own
        )
        or len({s.server_ip for s in own}) > 1
    }
    fronts = [
        s
        for s in legs
        if not s.front_ip and not (s.client_ip in routers and s.server_port in KONNECTIVITY_AGENT)
    ]
    named = {(s.client_ip, s.server_port) for s in fronts}
    unnamed = [s for s in _by_flags(case) if (s.client_ip, s.server_port) not in named]
    for streaks, is_named in ((fronts, True), (unnamed, False)):
        for route in grouped(streaks, lambda s: (s.server_ip, s.server_port)).values():
            names = {s.sni for s in route} - {None}
            for (_, sni), own in grouped(
                route, lambda s: (s.client_ip, s.sni if len(names) > 1 else next(iter(names), None))
            ).items():
                wanted = servers.wanted(sni) or _seen_behind(case, [s for s in route if s.sni == own[0].sni])
                # An agent that dials one server's own address can hold only that one.
                if wanted and wanted.count > 1 and own[0].server_ip in servers.addresses:
                    continue
                if agent := _agent(case, own, wanted, named=is_named):
                    yield agent
