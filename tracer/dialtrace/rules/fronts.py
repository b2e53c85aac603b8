"""The addresses at which the API is served, and those of them that are balancers."""

from collections.abc import Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.rules.case import SECOND_US, Case, once_per_case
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
def _last_served_us(case: Case) -> int:
    served = (s for s in case.rollups if s.reply == Reply.SERVED and serves_the_api(case, s))
    return max((s.last_us for s in served), default=0)


@once_per_case
def _turned_away_since(case: Case) -> list[Rollup]:
    closed = (s for s in case.rollups if s.reply == Reply.CLOSED and s.last_us > _last_served_us(case))
    return [s for s in closed if serves_the_api(case, s)]


def left_without_backend(case: Case, failed: Sequence[Rollup]) -> list[Rollup]:
    """The clients that a balancer turned away while these API servers failed and no other was serving."""
    down = [s for s in failed if s.server_role == Role.KAS or s.server_port == ports.API]
    if not down or _last_served_us(case) > max(s.last_us for s in down):
        return []
    addresses, since_us = {s.server_ip for s in down}, min(s.first_us for s in down) - 10 * SECOND_US
    return [s for s in _turned_away_since(case) if s.server_ip not in addresses and s.last_us > since_us]
