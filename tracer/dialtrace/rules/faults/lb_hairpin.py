"""A balancer does DNAT without SNAT and hands a backend its own connection, which the backend drops."""

from collections.abc import Iterator

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import Case, Server, is_loopback, total
from dialtrace.rules.claims import Claim, claim, dismissal
from dialtrace.rules.comparison import tally
from dialtrace.rules.diagnosis import Severity
from dialtrace.rules.evidence import inferred, path_evidence, seen
from dialtrace.rules.history import History
from dialtrace.rules.needs import connects
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "lb-hairpin"
OVERRIDES = ("asymmetric-return", "stale-backend")  # over IPv6 the host answers itself, then resets


def needs(case: Case) -> str | None:
    return connects(case)


def _source(rollup: Rollup) -> str:
    return rollup.snat_ip or rollup.client_ip


def _reflected(case: Case, server: Server, returned: set[int | None]) -> list[Rollup]:
    unanswered = case.unclaimed(server.failed, Outcome.UNANSWERED)
    found = [
        s
        for s in unanswered
        if s.backend_ip == _source(s) or (s.isn in returned and s.server_ip != s.client_ip)
    ]
    # A Service's DNAT on the node itself also gives source == destination, over loopback, and works.
    working = {s.backend_ip for s in server.connected if s.backend_ip == _source(s)}
    return [s for s in found if _source(s) not in working]


def claims(case: Case) -> Iterator[Claim]:
    # A live trace sees the returning SYN as a connect of its own, from this host to this host.
    returning = [
        s
        for s in case.rollups
        if s.client_ip == s.server_ip
        and s.direction == "inbound"
        and s.outcome != Outcome.CONNECTED
        and not is_loopback(s.server_ip)
    ]
    returned = {s.isn for s in returning} - {None}
    for server in case.failing:
        if not (reflected := _reflected(case, server, returned)):
            continue
        backends = {_source(s): wording.party(case, _source(s), s.client_node) for s in reflected}
        bad = [s for s in case.unclaimed(server.failed, Outcome.UNANSWERED) if _source(s) in backends]
        came_back = [s for s in returning if s.client_ip in backends]
        yield dismissal(came_back)
        vip = wording.party(case, server.address)
        over = History(case, bad, [s for s in server.connected if _source(s) in backends]).has_stopped()
        yield claim(
            case,
            ID,
            f"The balancer at {wording.label(vip, server.port)} sends "
            f"{wording.listing(map(wording.label, backends.values()))} its own connects, which it drops: "
            f"{tally(case, bad)}",
            bad,
            culprits=[vip, *backends.values()],
            evidence=[
                seen(
                    f"The SYNs of {counted(total(reflected), 'connect')} came back with the same sequence "
                    "number and with their source as their destination, and were never answered.",
                    reflected,
                ),
                *path_evidence(case, bad),
                inferred("The balancer rewrites the destination (DNAT) and leaves the source as it is."),
            ],
            next_steps=[
                "Turn on SNAT at the balancer for connections from its own backends.",
                "Or have each backend use its local API server instead of the VIP.",
            ],
            severity=Severity.NOTE if over else Severity.FAULT,
            dismisses=over,
        )
