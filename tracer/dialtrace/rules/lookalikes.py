"""Failures that are part of healthy behaviour, and proxies that pass a failure on."""

from collections.abc import Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.rules.case import (
    SECOND_US,
    Case,
    Server,
    grouped,
    in_order,
    is_loopback,
    once_per_case,
    total,
)
from dialtrace.rules.history import ENOUGH, span_us
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup

# A proxy dials its backend, and a dual-stack client its other address, well within this.
AT_ONCE_US = SECOND_US // 4
# Balancers check once a second at the most often, give or take their jitter.
CHECK_INTERVAL_US = SECOND_US * 9 // 10


@once_per_case
def _connected_by(case: Case, port: int) -> dict[tuple[str | None, str | None, bool, bool], list[Rollup]]:
    """By node, process, whether over IPv6 and whether over loopback."""
    connected = (s for server in case.by_port[port] for s in server.connected)
    return grouped(connected, lambda s: (s.node, s.comm, ":" in s.server_ip, is_loopback(s.server_ip)))


def _fell_back(case: Case, failed: Rollup) -> bool:
    local = is_loopback(failed.server_ip)
    has_source = failed.client_ip not in NO_ADDRESS
    if has_source and (failed.errno == "EADDRNOTAVAIL" or not (local or failed.errno == "ENETUNREACH")):
        return False  # with a source address, it is ports that are lacking
    other_family = (failed.node, failed.comm, ":" not in failed.server_ip, local)
    return any(
        s.first_us - AT_ONCE_US <= failed.last_us <= s.last_us
        for s in _connected_by(case, failed.server_port).get(other_family, [])
    )


@once_per_case
def fallbacks(case: Case) -> frozenset[Rollup]:
    """A dual-stack client's failures in a family that it does not need, after which it used the other."""
    return frozenset(s for server in case.failing for s in server.failed if _fell_back(case, s))


@once_per_case
def _fronts_of(case: Case, client_ip: str, port: int) -> set[str]:
    """The addresses whose connections it relays to this port."""
    return {s.front_ip for s in case.by_client[client_ip] if s.front_ip and s.server_port == port}


@once_per_case
def _checks_health(case: Case, client_ip: str, server: Server) -> bool:
    # A check may speak TLS, as a monitor does; but the cluster's own clients are on its nodes and pods.
    outsider = bool(case.cluster.nodes) and not (case.names.of(client_ip) or case.names.node_of(client_ip))
    own = (s for s in server.connected if s.client_ip == client_ip)
    checks = [s for s in own if s.reply == Reply.NOTHING_ASKED or (outsider and not s.lasting)]
    return total(checks) >= ENOUGH and span_us(checks) >= (total(checks) - 1) * CHECK_INTERVAL_US


def is_balancer(case: Case, rollup: Rollup) -> bool:
    """Whether its client is a proxy, or had been checking this server's health as one does."""
    if rollup.client_role == Role.LOAD_BALANCER:
        return True
    if rollup.comm is not None:  # known, and not a balancer's
        return False
    relays = _fronts_of(case, rollup.client_ip, rollup.server_port)
    return bool(relays) or _checks_health(case, rollup.client_ip, case.server_of(rollup))


def _dialled_for(front: Sequence[Rollup], back: Sequence[Rollup]) -> bool:
    """Whether two back legs began just as front legs did."""
    fronts = {moment // AT_ONCE_US: moment for s in front for moment in (s.first_us, s.last_us)}
    matches = {
        moment
        for s in back
        for moment in (s.first_us, s.last_us)
        for slot in (moment // AT_ONCE_US, moment // AT_ONCE_US - 1)
        if 0 <= moment - fronts.get(slot, 0) < AT_ONCE_US // 10
    }
    return len(matches) >= 2


def passes_on(case: Case, front: Sequence[Rollup], back: Sequence[Rollup]) -> bool:
    """Whether a proxy on this host made `back` for `front`, where no client random was captured to say so."""
    own = case.own_addresses(front[0])
    inbound = [s for s in front if s.server_ip in own and s.client_ip not in own]
    return bool(inbound) and _dialled_for(
        inbound, [s for s in back if s.client_ip in own and s.server_ip not in own]
    )


@once_per_case
def _failed_legs(case: Case) -> dict[str, dict[Server, list[Rollup]]]:
    """By client and server. A proxy with a connect timeout of a second gives up before its SYN is resent."""
    tries = (s for server in (*case.failing, *case.never_answered) for s in server.failed or server.abandoned)
    return {
        client: grouped(own, case.server_of) for client, own in grouped(tries, lambda s: s.client_ip).items()
    }


@once_per_case
def _relayed_fronts(case: Case, client_ip: str) -> set[str | None]:
    return {s.front_ip for s in case.by_client[client_ip]}


def failures_behind(case: Case, front: Server, unserved: Sequence[Rollup]) -> list[Rollup]:
    """The failed connects that a proxy listening on `front` made while it left these clients unserved."""
    first = unserved[0]
    began_us, ended_us = first.first_us - AT_ONCE_US, max(s.active_us for s in unserved) + AT_ONCE_US
    own = case.own_addresses(first)
    victims = {s.client_ip for s in unserved}
    found: list[Rollup] = []
    for client, by_server in _failed_legs(case).items():
        if client in victims and front.address not in _relayed_fronts(case, client):
            continue
        for server, tries in by_server.items():
            legs = [s for s in tries if s.first_us <= ended_us and s.active_us >= began_us]
            if not legs or server is front:
                continue
            relays = front.address in _fronts_of(case, client, server.port)
            same_host = {client, front.address} <= own and server.port == front.port
            if relays or (client not in victims and (same_host or _dialled_for(unserved, legs))):
                found += legs
    return in_order(found)
