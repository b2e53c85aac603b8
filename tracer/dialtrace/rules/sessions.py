"""What the rules about established connections have in common."""

from collections.abc import Iterable, Sequence

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.flows.tick import Capability, Source
from dialtrace.rules.api_names import api_name
from dialtrace.rules.case import SECOND_US, Case, grouped
from dialtrace.rules.fronts import is_api_service
from dialtrace.rules.history import QUIET_GAPS, enough_answers, longest_gap_us, silence_us
from dialtrace.rules.lookalikes import passes_on
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup

_SURE_PORTS = ports.CONTROL_PLANE - {ports.HTTPS}
_SHARED_WITH_APPLICATIONS = (None, Role.SERVICE, Role.INGRESS_VIP)
_LEAST_QUIET_US = 5 * SECOND_US


def is_asked_for(case: Case, rollup: Rollup) -> bool:
    """Whether the user chose its port, or its server."""
    return case.view(rollup).source == Source.CHECK or rollup.server_port in case.info.named_ports


def is_control_traffic(case: Case, rollup: Rollup) -> bool:
    """Slowness, silence and idle closes are ordinary elsewhere, so this takes a positive sign."""
    return (
        rollup.server_role not in _SHARED_WITH_APPLICATIONS
        or (rollup.server_port in _SURE_PORTS and rollup.protocol != "http")
        or rollup.backend_port in _SURE_PORTS
        or is_asked_for(case, rollup)
        or is_api_service(case, rollup.server_ip)
        or any(
            (place.host, place.port)
            in ((host, rollup.server_port) for host in (rollup.server_ip, rollup.sni, rollup.server_name))
            for place in case.cluster.api_locations
        )
        or (api_name(case, rollup.sni or rollup.server_name) or "api.").partition(".")[0] != "api"
    )


def judged(case: Case, rollups: Iterable[Rollup]) -> list[Rollup]:
    return [s for s in case.unclaimed(rollups) if is_control_traffic(case, s)]


def any_judged(case: Case, rollups: Iterable[Rollup]) -> bool:
    return any(judged(case, [s]) for s in rollups)


def lacks_payload(case: Case) -> str | None:
    return (
        None if case.can_see(Capability.PAYLOAD) else "a packet capture, or a live trace without --no-payload"
    )


def served(rollups: Iterable[Rollup]) -> list[Rollup]:
    return [s for s in rollups if s.reply == Reply.SERVED and not s.waiting]


def goes_on(case: Case, bad: Sequence[Rollup], good: Sequence[Rollup]) -> bool:
    """For failures that one process may keep meeting while another at its address gets through.

    They are over once their clients are served again and they have missed their usual time.
    """
    if not enough_answers(bad):
        return False
    last_us, clients = max(s.last_us for s in bad), {s.client_ip for s in bad}
    during = {s.client_ip for s in good if s.first_us < last_us and s.last_us > bad[0].first_us}
    since = {s.client_ip for s in good if s.last_us > last_us}
    is_due = silence_us(case, bad) < max(_LEAST_QUIET_US, QUIET_GAPS * longest_gap_us(bad))
    if clients <= since:
        return is_due and bool(clients & during)
    return not since or is_due or bool(during)


def legs_behind(case: Case, front: Sequence[Rollup], others: Iterable[Rollup]) -> list[Rollup]:
    """Those of `others` that a proxy made in order to pass on `front`, which all go to one server."""
    place = front[0].server_ip, front[0].server_port
    if not any(s.relayed_to for s in front) and place[0] not in case.own_addresses(front[0]):
        return []
    elsewhere = [s for s in others if (s.server_ip, s.server_port) != place]
    if paired := [s for s in elsewhere if s.front_ip == place[0]]:
        return paired
    unpaired = grouped((s for s in elsewhere if not s.front_ip), lambda s: s.client_ip)
    return [s for own in unpaired.values() if passes_on(case, front, own) for s in own]
