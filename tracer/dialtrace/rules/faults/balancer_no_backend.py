"""A balancer accepts each connect and closes it at once, because it has nowhere to send it."""

from collections.abc import Iterator

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import sessions, wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import attempts_beside, related
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import MOST_PATHS_TOLD, by_server, inferred, period, seen
from dialtrace.rules.fronts import BALANCED_PORTS, is_unplaced
from dialtrace.rules.history import History, enough_answers
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

ID = "balancer-no-backend"
OVERRIDES = ("tls-handshake-failure",)

# haproxy retries its backends three times, a second apart, before it gives up on a client.
RETRYING_US = 4_000_000
_FRONTS = (Role.API_VIP, Role.INGRESS_VIP, Role.LOAD_BALANCER)


def needs(case: Case) -> str | None:
    if missing := sessions.lacks_payload(case):
        return missing
    worked = sessions.any_judged(case, sessions.served(case.rollups))
    return None if worked else "a trace with a new connection that was answered"


def _is_known_front(rollup: Rollup) -> bool:
    is_route = rollup.server_role == Role.KONNECTIVITY_SERVER and rollup.server_port == ports.HTTPS
    return is_route or rollup.server_role in _FRONTS


def _may_be_front(case: Case, rollup: Rollup) -> bool:
    """An API server never closes without a word, so an unknown address that does is taken for a balancer."""
    address = rollup.backend_ip or rollup.server_ip
    is_unknown = address in case.cluster.api_addresses or is_unplaced(case, address)
    return _is_known_front(rollup) or (is_unknown and rollup.server_port in BALANCED_PORTS)


def _is_closed(case: Case, rollup: Rollup) -> bool:
    in_time = rollup.reply == Reply.CLOSED and (rollup.unanswered_us or 0) < RETRYING_US
    return in_time and _may_be_front(case, rollup)


def _claim(case: Case, bad: list[Rollup], severity: Severity) -> Claim:
    known, over = all(map(_is_known_front, bad)), severity is Severity.NOTE
    direct = [
        s
        for s in sessions.served(case.rollups)
        if s.server_role == Role.KAS
        and s.last_us > bad[0].first_us
        and s.server_ip not in {b.server_ip for b in bad}
    ]
    evidence: list[Evidence] = [
        seen(
            f"{counted(total(own), 'connect')} to {wording.server(case, own[0])} completed, and ended "
            "in its FIN or "
            f"reset with no payload, {period(own)}.",
            own,
        )
        for own in list(by_server(bad).values())[:MOST_PATHS_TOLD]
    ]
    if direct:
        evidence.append(seen(f"Connections straight to {wording.servers(case, direct)} work.", direct))
    if not known:
        evidence.append(
            inferred("It is taken for a balancer: an API server answers a hello, if only with an alert.")
        )
    where = wording.listing(wording.label(wording.server_party(case, s), s.server_port) for s in bad)
    return claim(
        case,
        ID,
        f"The balancer at {where} {'had' if over else 'has'} no backend: it accepted "
        f"{wording.out_of(total(bad), attempts_beside(case, bad, lasting=not over))} from "
        f"{wording.clients(case, bad)} and closed them with no payload" + "; later ones worked" * over,
        bad,
        evidence=evidence,
        next_steps=[
            "On the balancer, see which backends it lists and why each is down. haproxy logs 'has no "
            "server available'.",
            "Try the API servers themselves: dialtrace check --kubeconfig FILE",
        ],
        severity=severity,
        covers=(
            s
            for server in grouped(bad, case.server_of)
            for s in server.connected
            if _is_closed(case, s) and s.last_us > bad[0].first_us - RETRYING_US
        ),
        confidence=Confidence.OBSERVED if known else Confidence.INFERRED,
    )


def claims(case: Case) -> Iterator[Claim]:
    if sessions.lacks_payload(case):
        return
    closed = sessions.judged(
        case, (s for s in case.rollups if s.outcome == Outcome.CONNECTED and _is_closed(case, s))
    )
    faults: list[Rollup] = []
    for server, own in grouped(closed, case.server_of).items():
        # It did find a backend, which closed: that one's failure is in view.
        if any(s.relayed_to for s in own):
            continue
        names = {s.sni for s in own}
        good = [s for s in sessions.served(server.connected) if server.port != ports.HTTPS or s.sni in names]
        history = History(case, own, good)
        if not (bad := history.lasting(enough_answers)):
            if history.episodes == 1 and history.successes_since and enough_answers(own):
                yield _claim(case, own, Severity.NOTE)
        else:
            faults += bad
    for bad in related(faults):
        yield _claim(case, bad, Severity.FAULT)
