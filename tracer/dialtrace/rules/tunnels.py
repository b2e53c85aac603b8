"""Which konnectivity agents are in the trace, and how many servers each holds a tunnel to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dialtrace.cluster.model import Role
from dialtrace.cluster.services import ServiceIndex
from dialtrace.flows import ports
from dialtrace.flows.outcome import Outcome
from dialtrace.flows.ports import KONNECTIVITY_AGENT
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, grouped, in_order, once_per_case, total
from dialtrace.rules.control_plane import applications
from dialtrace.rules.diagnosis import Tunnels
from dialtrace.rules.presence import is_cluster_ip, is_pod_address
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.traits import BRIEF_US

_ROUTE_PREFIX = "konnectivity-server-"
_ROUTE = re.compile(rf"{_ROUTE_PREFIX}[^.]+\.apps\.")  # an OpenShift route's host name


@dataclass(frozen=True)
class ServerCount:
    """N, the number of servers."""

    count: int
    origin: str
    declared: bool = True


@dataclass(frozen=True)
class Agent:
    """One agent's connections to the address that it dials."""

    held: list[Rollup]  # lasting, at the time of its last dial
    redials: list[Rollup]  # completed and closed at once, since it last gained a tunnel
    gained_us: int  # when that was; 0 if before the trace
    wanted: ServerCount | None
    named: bool  # False where only the pod's flags say that these are konnectivity's
    sync_forever: bool | None  # None where its pod is not known

    @property
    def sample(self) -> Rollup:
        return (self.redials or self.held)[0]

    @property
    def servers(self) -> list[str]:
        """Those that its tunnels reach, where the trace shows it for all of them."""
        reached = [s.relayed_to or s.backend_ip for s in self.held]
        return list(dict.fromkeys(filter(None, reached))) if all(reached) else []

    @property
    def tunnels(self) -> int:
        return len(self.servers) or total(self.held)

    @property
    def holds_all(self) -> bool:
        return self.wanted is not None and self.tunnels >= self.wanted.count

    @property
    def stops_at_all(self) -> bool:
        """Whether these are surely the dials of an agent that stops once it holds every server."""
        return self.sync_forever is False and self.named and bool(self.sample.sni or self.sample.relayed_to)

    def told(self, case: Case) -> Tunnels:
        return Tunnels(
            wording.client_party(case, self.sample),
            wording.server_party(case, self.sample),
            self.tunnels,
            self.wanted.count if self.wanted else None,
            tuple(wording.party(case, address) for address in self.servers),
        )


class _Servers:
    """What the context and the trace say about the konnectivity servers and their agents."""

    def __init__(self, case: Case) -> None:
        self._flag = case.cluster.server_count
        self.sync_forever = {
            ip: pod.sync_forever
            for pod in case.cluster.pods
            if Role.KONNECTIVITY_AGENT in pod.roles
            for ip in pod.ips
        }
        self._by_namespace: dict[str, ServerCount] = {}
        for pod in case.cluster.pods:
            if pod.server_count:
                self._by_namespace[pod.namespace] = ServerCount(
                    pod.server_count, f"--server-count of {pod.namespace}/{pod.name}"
                )
        endpoints = ServiceIndex(case.cluster).konnectivity_servers()
        self.addresses = {e.address for e in endpoints}
        for namespace, own in grouped((e for e in endpoints if e.ready), lambda e: e.namespace).items():
            count = max(len({e.address for e in own if (":" in e.address) == six}) for six in (False, True))
            # A server that is not ready cannot be held, and one that --server-count leaves out is not sought.
            if namespace not in self._by_namespace or count < self._by_namespace[namespace].count:
                self._by_namespace[namespace] = ServerCount(count, f"Endpoints {namespace}/{own[0].service}")

    def wanted(self, sni: str | None) -> ServerCount | None:
        if self._flag:
            return ServerCount(self._flag, "--server-count")
        label = (sni or "").partition(".")[0]
        if label.startswith(_ROUTE_PREFIX) and label.removeprefix(_ROUTE_PREFIX) in self._by_namespace:
            return self._by_namespace[label.removeprefix(_ROUTE_PREFIX)]
        # Another tenant's route says nothing of this one's count.
        if label.startswith(_ROUTE_PREFIX) and len(self._by_namespace) > 1:
            return None
        counts = {wanted.count: wanted for wanted in self._by_namespace.values()}
        return next(iter(counts.values())) if len(counts) == 1 else None


def _seen_behind(front: list[Rollup]) -> ServerCount | None:
    """At the router, the servers that it reaches for this route are a floor for N."""
    reached = {s.relayed_to or s.backend_ip for s in front} - {None}
    return (
        ServerCount(len(reached), "the servers that the router reaches", declared=False)
        if len(reached) > 1
        else None
    )


def _by_flags(case: Case) -> list[Rollup]:
    """With the name cut off by the snap length, an agent pod's connections to its --proxy-server-port."""
    pods = (pod for pod in case.cluster.pods if Role.KONNECTIVITY_AGENT in pod.roles)
    return [
        s
        for address, port in dict.fromkeys((ip, pod.proxy_port) for pod in pods for ip in pod.ips)
        for s in case.by_client.get(address, [])
        if s.server_port == port and not (s.sni or s.comm) and s.server_role not in (Role.SERVICE, Role.KAS)
    ]


def _by_process(case: Case) -> list[Rollup]:
    """An agent's own dials where no name was seen, less those that it makes for an API server."""
    return [
        s
        for s in case.rollups
        if s.client_role == Role.KONNECTIVITY_AGENT
        and (s.comm or s.pod)
        and not s.sni
        and s.server_role in (None, Role.INGRESS_VIP, Role.API_VIP, Role.LOAD_BALANCER)
        and s.server_port not in (ports.API, ports.KUBELET)
        and not (is_cluster_ip(case, s.server_ip) or is_pod_address(case, s.server_ip))
    ]


def _is_held(case: Case, rollup: Rollup, last_redial_us: int | None) -> bool:
    if last_redial_us is None:
        return rollup.is_open
    if rollup.is_open:
        # One that was dialled as the trace ended has not had the time to be closed.
        return rollup.outcome == Outcome.OLDER or case.end_us(rollup) - rollup.first_us > BRIEF_US
    return rollup.rows == 1 and rollup.first_us <= last_redial_us < (rollup.end_us or 0) - SECOND_US


def _agent(
    case: Case, own: list[Rollup], wanted: ServerCount | None, *, named: bool, sync_forever: bool | None
) -> Agent | None:
    first = own[0]
    # A tunnel older than the trace shows no name, so any such connection to the address may be one.
    older = [
        s
        for s in case.by_client[first.client_ip]
        if s.outcome == Outcome.OLDER
        and (s.server_ip, s.server_port, s.comm) == (first.server_ip, first.server_port, first.comm)
    ]
    completed = [
        s for s in own if s.outcome == Outcome.CONNECTED and s.reply in (Reply.SERVED, Reply.UNKNOWN)
    ]
    brief = [s for s in completed if not s.lasting]
    last_redial_us = max((s.last_us for s in brief), default=None)
    held = [s for s in (*older, *completed) if s.lasting and _is_held(case, s, last_redial_us)]
    gained_us = max((s.last_us for s in held if s.outcome == Outcome.CONNECTED), default=0)
    redials = [s for s in brief if s.last_us > gained_us]
    agent = Agent(held, redials, gained_us, wanted, named, sync_forever)
    # It would have stopped by now, so the older connections are for other names.
    if redials and gained_us and agent.stops_at_all and agent.holds_all:
        agent = replace(agent, held=[s for s in held if s.outcome == Outcome.CONNECTED])
    return agent if held or redials else None


def _is_router(direct: list[Rollup]) -> bool:
    """Whether a client of the servers' agent port is relaying: an agent dials one address only."""
    return len({s.server_ip for s in direct}) > 1 or any(
        s.front_ip or s.client_role == Role.LOAD_BALANCER or _ROUTE.match(s.sni or "") for s in direct
    )


def _on_route(case: Case, servers: _Servers, route: list[Rollup], *, named: bool) -> Iterator[Agent]:
    """The agents that dial one address and port. Each name there is a cluster of its own."""
    names = grouped(route, lambda s: s.sni)
    if len(names.keys() - {None}) == 1:
        names = {next(filter(None, names)): route}
    for sni, rollups in names.items():
        wanted = servers.wanted(sni) or _seen_behind(rollups)
        # What dials one server's own address can hold only that one.
        if wanted and wanted.count > 1 and route[0].server_ip in servers.addresses:
            continue
        for client, own in grouped(rollups, lambda s: s.client_ip).items():
            if agent := _agent(case, own, wanted, named=named, sync_forever=servers.sync_forever.get(client)):
                yield agent


def _agents(case: Case) -> Iterator[Agent]:
    servers = _Servers(case)
    legs = [s for s in case.rollups if s.konnectivity and not s.front_ip and s not in applications(case)]
    direct = (s for s in case.rollups if s.server_port in KONNECTIVITY_AGENT)
    routers = {client for client, own in grouped(direct, lambda s: s.client_ip).items() if _is_router(own)}
    fronts = [s for s in legs if not (s.client_ip in routers and s.server_port in KONNECTIVITY_AGENT)]
    known = {(s.client_ip, s.server_port) for s in fronts}
    candidates = [s for s in _by_flags(case) if (s.client_ip, s.server_port) not in known]
    agents_known = {s.client_ip for s in fronts}
    for client, own in grouped(_by_process(case), lambda s: s.client_ip).items():
        if client not in agents_known:
            # An agent dials one address for its tunnels. Any other is a webhook's.
            one_address = len({(s.server_ip, s.server_port) for s in own}) == 1
            (fronts if one_address and own[0].comm else candidates).extend(own)
    for rollups, named in ((fronts, True), (in_order(candidates), False)):
        for route in grouped(rollups, lambda s: (s.server_ip, s.server_port)).values():
            yield from _on_route(case, servers, route, named=named)


@once_per_case
def agents(case: Case) -> list[Agent]:
    return list(_agents(case))
