"""The addresses at which the API is served, and those of them that are balancers."""

from collections.abc import Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, is_loopback, once_per_case
from dialtrace.rules.presence import around
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup

BALANCED_PORTS = (ports.API, ports.HTTPS, 9345, 22623)  # those that the API's address may serve
_BALANCERS = (Role.API_VIP, Role.LOAD_BALANCER)


def is_api_service(case: Case, address: str) -> bool:
    service = case.names.service_at(address)
    return service is not None and (service.namespace, service.name) == ("default", "kubernetes")


def is_unplaced(case: Case, address: str) -> bool:
    """Whether it is no known node, pod or Service. A VIP is none of those."""
    return not (case.names.node_of(address) or case.names.pod_at(address) or case.names.service_at(address))


def is_api_front(case: Case, rollup: Rollup) -> bool:
    """A VIP or balancer; or what has the API's port, where the context has no API server there."""
    unlisted = (
        not rollup.server_role and rollup.server_port == ports.API and is_unplaced(case, rollup.server_ip)
    )
    return rollup.server_role in _BALANCERS or unlisted


def serves_the_api(case: Case, rollup: Rollup) -> bool:
    return (
        rollup.server_role == Role.KAS or is_api_front(case, rollup) or is_api_service(case, rollup.server_ip)
    )


@once_per_case
def _last_served_us(case: Case, server: Server) -> int:
    return max((s.last_us for s in server.connected if s.reply == Reply.SERVED), default=0)


@once_per_case
def _turned_away(case: Case) -> list[Rollup]:
    """The clients that an address of the API has closed on since it last served anyone."""
    closed = (s for s in case.rollups if s.reply == Reply.CLOSED and serves_the_api(case, s))
    return [s for s in closed if s.last_us > _last_served_us(case, case.server_of(s))]


@once_per_case
def _last_reached_us(case: Case, client_ip: str) -> int:
    """When it was last served by any API server."""
    dialled = {case.server_of(s) for s in case.by_client[client_ip] if serves_the_api(case, s)}
    return max((_last_served_us(case, server) for server in dialled), default=0)


def _is_its_front(case: Case, front: Rollup, leg: Rollup) -> bool:
    """A balancer dials from the front's own address, host or network."""
    ends = {front.server_ip, leg.client_ip}
    beside = around(front.server_ip) == around(leg.client_ip) or is_loopback(front.server_ip)
    return front.node == leg.node and (beside or ends <= case.own_addresses(leg))


def left_without_backend(case: Case, failed: Sequence[Rollup]) -> list[Rollup]:
    """The clients that a balancer turned away while these API servers failed and no other was serving."""
    down = [s for s in failed if s.server_role == Role.KAS or s.server_port == ports.API]
    if not down or not _turned_away(case):
        return []
    ended_us = max(s.last_us for s in down)
    legs = [
        own[0]
        for ip, own in grouped(down, lambda s: s.client_ip).items()
        if _last_reached_us(case, ip) <= ended_us
    ]
    addresses, since_us = {s.server_ip for s in down}, min(s.first_us for s in down) - 10 * SECOND_US
    meanwhile = (s for s in _turned_away(case) if s.server_ip not in addresses and s.last_us > since_us)
    return [s for s in meanwhile if any(_is_its_front(case, s, leg) for leg in legs)]
