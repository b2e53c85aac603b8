"""Failures that are part of healthy behaviour, and proxies that pass a failure on."""

from collections.abc import Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows.schema import NO_ADDRESS
from dialtrace.rules.case import SECOND_US, Case, Server, is_loopback, total
from dialtrace.rules.history import ENOUGH, span_us
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup

# A proxy dials its backend, and a dual-stack client its other address, well within this.
AT_ONCE_US = SECOND_US // 4
# Balancers check once a second at the most often, give or take their jitter.
CHECK_INTERVAL_US = SECOND_US * 9 // 10


def fell_back(case: Case, failed: Rollup) -> bool:
    """Whether a dual-stack client failed at once in a family that it does not need, and used the other."""
    local = is_loopback(failed.server_ip)
    if not (local or failed.errno in ("ENETUNREACH", "EADDRNOTAVAIL") or failed.client_ip in NO_ADDRESS):
        return False
    return any(
        (s.node, s.comm) == (failed.node, failed.comm)
        and s.first_us - AT_ONCE_US <= failed.last_us <= s.last_us
        for server in case.by_port[failed.server_port]
        if (":" in server.address) != (":" in failed.server_ip) and is_loopback(server.address) == local
        for s in server.connected
    )


def is_balancer(case: Case, rollup: Rollup) -> bool:
    """Whether its client is a proxy, or had been checking this server's health as one does."""
    if rollup.client_role == Role.LOAD_BALANCER:
        return True
    if rollup.comm is not None:  # known, and not a balancer's
        return False
    own = [s for s in case.by_client[rollup.client_ip] if s.server_port == rollup.server_port]
    checks = [s for s in own if s.server_ip == rollup.server_ip and s.reply == Reply.NOTHING_ASKED]
    steady = total(checks) >= ENOUGH and span_us(checks) >= (total(checks) - 1) * CHECK_INTERVAL_US
    return steady or any(s.front_ip for s in own)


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


def failures_behind(case: Case, front: Server, unserved: Sequence[Rollup]) -> list[Rollup]:
    """The failed connects that a proxy listening on `front` made while it left these clients unserved."""
    first = unserved[0]
    began_us, ended_us = first.first_us - AT_ONCE_US, max(s.active_us for s in unserved) + AT_ONCE_US
    own = case.own_addresses(first)
    victims = {s.client_ip for s in unserved}
    found: list[Rollup] = []
    for server in (*case.failing, *case.never_answered):
        # A proxy with a connect timeout of a second gives up before its SYN is resent.
        tries = server.failed or server.abandoned
        during = [s for s in tries if s.first_us <= ended_us and s.active_us >= began_us]
        for client in {s.client_ip for s in during} if server is not front else ():
            legs = [s for s in during if s.client_ip == client]
            relays = any(
                s.front_ip == front.address and s.server_port == server.port for s in case.by_client[client]
            )
            same_host = {client, front.address} <= own and server.port == front.port
            if relays or (client not in victims and (same_host or _dialled_for(unserved, legs))):
                found += legs
    return sorted(found, key=lambda s: s.number)
