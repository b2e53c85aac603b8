"""Failures that are part of healthy behaviour, and proxies that pass a failure on."""

from collections.abc import Sequence

from dialtrace.cluster.model import Role
from dialtrace.rules.case import SECOND_US, Case, Server, is_loopback, total
from dialtrace.rules.outcome import Outcome, Reply
from dialtrace.rules.streaks import Streak

# A proxy dials its backend, and a dual-stack client its other address, well within this.
AT_ONCE_US = SECOND_US // 4


def fell_back(case: Case, failed: Streak) -> bool:
    """Whether a dual-stack client failed at once in a family that it does not need, and used the other."""
    local = is_loopback(failed.server_ip)
    if not (local or failed.errno in ("ENETUNREACH", "EADDRNOTAVAIL")):
        return False
    return any(
        (s.node, s.comm) == (failed.node, failed.comm)
        and s.first_us - AT_ONCE_US <= failed.last_us <= s.last_us
        for server in case.by_port[failed.server_port]
        if (":" in server.address) != (":" in failed.server_ip) and is_loopback(server.address) == local
        for s in server.connected
    )


def is_balancer(case: Case, streak: Streak) -> bool:
    """Whether its client is a proxy, or checks the health of this port's servers as one does."""
    if streak.client_role == Role.LOAD_BALANCER:
        return True
    own = [
        s
        for s in case.by_client[streak.client_ip]
        if s.server_port == streak.server_port and s.outcome == Outcome.CONNECTED and s.comm == streak.comm
    ]
    return any(s.front_ip for s in own) or total(s for s in own if s.reply == Reply.NOTHING_ASKED) >= 2


def _dialled_for(front: Sequence[Streak], back: Sequence[Streak]) -> bool:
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


def failures_behind(case: Case, front: Server, unserved: Sequence[Streak]) -> list[Streak]:
    """The failed connects that a proxy listening on `front` made while it left these clients unserved."""
    first = unserved[0]
    began_us, ended_us = first.first_us - AT_ONCE_US, max(s.active_us for s in unserved) + AT_ONCE_US
    own = case.own_addresses(first)
    victims = {s.client_ip for s in unserved}
    found: list[Streak] = []
    for server in case.failing:
        during = [s for s in server.failed if s.first_us <= ended_us and s.active_us >= began_us]
        for client in {s.client_ip for s in during} if server is not front else ():
            legs = [s for s in during if s.client_ip == client]
            relays = any(
                s.front_ip == front.address and s.server_port == server.port for s in case.by_client[client]
            )
            same_host = {client, front.address} <= own and server.port == front.port
            if relays or (client not in victims and (same_host or _dialled_for(unserved, legs))):
                found += legs
    return sorted(found, key=lambda s: s.number)
