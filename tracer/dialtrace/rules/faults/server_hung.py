"""The server's kernel acknowledges requests, and its process answers none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dialtrace.cluster.model import Role
from dialtrace.flows import ports
from dialtrace.flows.outcome import Outcome
from dialtrace.rules import sessions, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import (
    SECOND_US,
    Case,
    final_destination,
    grouped,
    in_order,
    is_loopback,
    once_per_case,
    total,
)
from dialtrace.rules.claims import Claim, claim, paths_of, servers_of
from dialtrace.rules.diagnosis import Evidence, Severity, Unexplained
from dialtrace.rules.evidence import MOST_PATHS_TOLD, inferred, seen
from dialtrace.rules.fronts import is_api_front, is_api_service, serves_the_api
from dialtrace.rules.history import (
    ENOUGH,
    QUIET_US,
    History,
    enough_answers,
    rows_after,
    silence_us,
    span_us,
)
from dialtrace.rules.presence import around
from dialtrace.rules.replies import SILENT_AFTER_US, Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, duration, utc

ID = "server-hung"
OVERRIDES = (
    *("balancer-no-backend", "client-gave-up", "idle-timeout", "intermittent-timeouts", "listen-queue-full"),
    *(
        "listener-down",
        "port-filtered",
        "silent-connection-loss",
        "server-not-ready",
        "stale-backend",
        "tls-handshake-failure",
    ),
)

# How long the silence must have lasted. Two requests can both be slow ones, and a list can take a minute...
LEAST_SILENCE_US = {1: 60 * SECOND_US, 2: 10 * SECOND_US, ENOUGH: 4 * SECOND_US}
# ...but HTTP/2 carries many on one connection, so a client that went on asking counts for more.
ASKED_AGAIN_US = 2 * SECOND_US
# haproxy tries a backend that refuses three more times, a second apart, and then closes. That is no hang.
REDISPATCH_US = 4 * SECOND_US
# Short of a fault, this long after more than a few window updates is still not health.
DOUBTFUL_US, SURE_REQUEST_BYTES = 20 * SECOND_US, 128


@dataclass(frozen=True, eq=False)
class _Hang:
    address: str
    port: int
    waits: list[Rollup]
    since_us: int  # the first request that was left
    answered_us: int | None  # the last payload before that

    @property
    def is_etcd(self) -> bool:
        return self.port in ports.ETCD or self.waits[0].server_role == Role.ETCD

    @property
    def ignores_hellos(self) -> bool:
        return any(s.reply in (Reply.AWAITED, Reply.SILENCE) for s in self.waits)


def needs(case: Case) -> str | None:
    if missing := sessions.lacks_payload(case):
        return missing
    answered = sessions.any_judged(case, (s for s in case.rollups if s.answered_us))
    return None if answered else "a trace with a request to the control plane in it"


@once_per_case
def _by_destination(case: Case) -> dict[tuple[str, int], list[Rollup]]:
    return grouped(case.rollups, final_destination)


def _has_waited(case: Case, rollup: Rollup) -> bool:
    if not rollup.waiting:
        return False
    if rollup.is_open:
        return case.end_us(rollup) - (rollup.asked_us or 0) > SILENT_AFTER_US
    return rollup.closed_by_client or (rollup.end_us or 0) - (rollup.last_asked_us or 0) > REDISPATCH_US


def _weight(case: Case, waits: list[Rollup]) -> int:
    """How many requests they stand for, at the least."""
    asked_again = any((s.client_data_time or 0) - (s.last_asked_us or 0) > ASKED_AGAIN_US for s in waits)
    hello = any(s.spoke_tls and case.unserved(s) for s in waits)
    return min(ENOUGH, total(waits) + (asked_again or hello))


def _hang(case: Case, place: tuple[str, int], asked: list[Rollup]) -> _Hang | None:
    everything = _by_destination(case)[place]
    answered_us = max((s.answered_us for s in everything if s.answered_us), default=None)
    if not (waits := [s for s in asked if (s.last_asked_us or 0) > (answered_us or 0) - SECOND_US]):
        return None
    since_us = max(min(s.asked_us or 0 for s in waits), answered_us or 0)
    watched_us = max(case.end_us(s) if s.is_open else s.end_us or 0 for s in waits) - since_us
    by_check = all(s.failed_stage for s in waits) and total(waits) >= ENOUGH
    if watched_us < LEAST_SILENCE_US[_weight(case, waits)] and not by_check:
        return None
    if any(s.outcome == Outcome.REFUSED and s.last_us > max(w.last_us for w in waits) for s in everything):
        return None  # it has been killed since
    # A process that closes when its client does is running. It, or something before it, dislikes the hello.
    if answered_us is None and all(case.unserved(s) for s in waits) and any(s.server_closed for s in waits):
        return None
    return _Hang(*place, waits, since_us, answered_us)


def _is_front(case: Case, rollup: Rollup) -> bool:
    """Whether it is unknown which API server it reached."""
    return not rollup.backend_ip and (is_api_front(case, rollup) or is_api_service(case, rollup.server_ip))


def _may_relay(case: Case, hang: _Hang) -> bool:
    first = hang.waits[0]
    return (
        _is_front(case, first)
        or hang.address in case.own_addresses(first)
        or any(s.relayed_to for s in hang.waits)
    )


def _waits_for(case: Case, victim: _Hang, cause: _Hang) -> bool:
    first = victim.waits[0]
    if victim is cause or (victim.since_us < cause.since_us - SILENT_AFTER_US and victim.answered_us):
        return False
    is_front = _is_front(case, first)
    if cause.is_etcd:  # an API server needs no storage to shake hands
        return serves_the_api(case, first) and (is_front or not victim.ignores_hellos)
    return bool(sessions.legs_behind(case, victim.waits, cause.waits)) or (
        is_front and cause.waits[0].server_role == Role.KAS
    )


def _etcd_is_down(case: Case) -> bool:
    members = case.by_port.get(min(ports.ETCD), ())
    return bool(members) and all(
        each.failed and History(case, each.failed, each.successes).lasting(enough_answers) for each in members
    )


def _is_near(case: Case, rollup: Rollup, legs: list[Rollup]) -> bool:
    """Whether it can be of the same cluster: the context names its server, or it shares a host or network."""
    networks = {
        around(ip) for s in legs[:MOST_PATHS_TOLD] for ip in (s.client_ip, s.server_ip) if not is_loopback(ip)
    }
    if is_loopback(rollup.server_ip) or not networks:
        return any(s.node == rollup.node for s in legs) or bool(case.names.of(rollup.server_ip))
    named = case.names.of(rollup.server_ip) or case.names.node_of(rollup.client_ip)
    return bool(named) or not networks.isdisjoint(map(around, (rollup.client_ip, rollup.server_ip)))


def _symptoms(case: Case, hangs: list[_Hang]) -> list[Rollup]:
    """Trouble since it began: at the server, whose queue fills, and at all that stands before it."""
    since_us = min(hang.since_us for hang in hangs) - SECOND_US
    places = {(hang.address, hang.port) for hang in hangs}
    etcd, api = (
        any(hang.is_etcd for hang in hangs),
        any(hang.waits[0].server_role == Role.KAS for hang in hangs),
    )
    fronts = {s.front_ip for hang in hangs for s in hang.waits}
    troubled = [
        s
        for s in case.rollups
        if s.active_us >= since_us and (case.is_trouble(s) or s.waiting or s.failed_stage)
    ]
    legs = [s for hang in hangs for s in hang.waits]
    found = []
    for own in grouped(troubled, final_destination).values():
        first = own[0]
        # Data that is never acknowledged is the network's doing.
        connected = [s for s in own if s.outcome <= Outcome.OLDER and (s.waiting or not s.stall_side)]
        if final_destination(first) in places or (
            etcd and first.server_port in ports.ETCD and any(first.server_ip == a for a, _ in places)
        ):
            found += own
        elif etcd and serves_the_api(case, first) and _is_near(case, first, legs):
            # Its liveness probe fails too, so it is restarted, and refuses for a while.
            found += connected + [s for s in own if s.outcome == Outcome.REFUSED and s.first_us > since_us]
        elif (
            first.server_ip in fronts
            or (api and _is_front(case, first) and _is_near(case, first, legs))
            or sessions.legs_behind(case, own, legs)
        ):
            found += connected
    return found


def _told(case: Case, hang: _Hang) -> Evidence:
    hellos = total(s for s in hang.waits if s.spoke_tls and case.unserved(s))
    before = f" Its last answer was at {utc(hang.answered_us)}." if hang.answered_us else ""
    text = (
        f"{wording.label(wording.party(case, hang.address), hang.port)} acknowledged requests on "
        f"{counted(total(hang.waits), 'connection')}{f' ({hellos:,} of them ClientHellos)' * bool(hellos)} "
        f"from {utc(hang.since_us)} on, and answered none.{before}"
    )
    return replace(seen(text, hang.waits), time_us=hang.since_us)


def _claim(case: Case, hangs: list[_Hang], victims: list[_Hang]) -> Claim:
    waits = in_order(s for hang in hangs for s in hang.waits)
    own = case.own_addresses(waits[0])
    named = [hang for hang in hangs if not is_loopback(hang.address)]
    blamed = named if named and (not own or any(hang.address in own for hang in named)) else hangs
    first, culprits = blamed[0], [wording.party(case, hang.address) for hang in blamed]
    direct = [next((s for s in hang.waits if not s.backend_ip), None) for hang in blamed]
    who = (
        wording.servers(case, list(filter(None, direct)))
        if all(direct)
        else wording.listing(map(wording.label, culprits))
    )
    stuck = wording.listing(wording.server(case, hang.waits[0]) for hang in victims)
    hung_us = case.end_us(waits[0]) - min(hang.since_us for hang in hangs)
    node = case.names.node_of(first.address)
    stopped = first.ignores_hellos or first.is_etcd
    return claim(
        case,
        ID,
        f"Requests to {who} are acknowledged and never answered: {counted(total(waits), 'connection')} from "
        f"{wording.clients(case, waits)} got nothing in the last {duration(hung_us)}",
        waits,
        culprits=culprits,
        affected=[
            *(wording.party(case, hang.address) for hang in victims),
            *(wording.client_party(case, s) for s in waits),
        ],
        evidence=[
            *(_told(case, hang) for hang in hangs[:MOST_PATHS_TOLD]),
            inferred("The network works: it is the process that is stopped, starved or waiting."),
            *[inferred(f"Requests to {stuck} wait for it in turn.")] * bool(victims),
        ],
        next_steps=[
            f"On {quoted(node or first.address)}, see who has the port and what state it is in (T is "
            "stopped, D waits "
            f"for a disk): ss -tnp 'sport = :{first.port}'; ps -eo pid,stat,wchan,comm",
            "Check its disk, memory and CPU limit, and restart it."
            if stopped
            else "It may be waiting for etcd, or for a server behind it. Trace on its node to see which.",
        ],
        covers=_symptoms(case, hangs),
    )


def _doubt(case: Case, asked: list[Rollup]) -> Iterator[Unexplained]:
    """A request that is still waiting, at a server that has answered nothing since."""
    answered_us = max(s.answered_us or 0 for s in _by_destination(case)[final_destination(asked[0])])
    waiting = [
        s
        for s in asked
        if s.is_open and (s.unanswered_bytes or 0) >= SURE_REQUEST_BYTES and not case.unserved(s)
    ]
    if (
        waiting
        and (waited_us := case.end_us(waiting[0]) - max(answered_us, waiting[0].asked_us or 0)) > DOUBTFUL_US
    ):
        yield Unexplained(
            f"{wording.servers(case, waiting)} acknowledged a request from "
            f"{wording.clients(case, waiting)}, and has sent no payload for {duration(waited_us)}",
            tuple(servers_of(case, waiting)),
            ("Trace for longer, or try it: dialtrace check",),
            paths_of(waiting),
        )


def _given_up(case: Case, asked: list[Rollup]) -> Iterator[Unexplained]:
    """Clients keep leaving with no answer at all. What others get may be only a probe's handshake."""
    left = [
        s
        for s in asked
        if not (s.is_open or s.answered_us or case.unserved(s))
        and (s.end_us or 0) - (s.last_asked_us or 0) > SILENT_AFTER_US
    ]
    if (
        left
        and rows_after(left, case.end_us(left[0]) - QUIET_US) >= ENOUGH
        and span_us(left) > DOUBTFUL_US
        and silence_us(case, left) < min(span_us(left) // total(left), DOUBTFUL_US)  # the next is not yet due
    ):
        yield Unexplained(
            f"{wording.servers(case, left)} shook hands and then left {counted(total(left), 'request')} from "
            f"{wording.clients(case, left)} unanswered, though it sends something on other connections",
            tuple(servers_of(case, left)),
            ("Try it: dialtrace check",),
            paths_of(left),
        )


def _pause(case: Case, asked: list[Rollup]) -> Iterator[Claim]:
    """One spell without any answer, and answers since. A request that outlasts it is an upload."""
    if total(asked := [s for s in asked if not s.is_open]) < ENOUGH:
        return
    first_us, last_us = min(s.asked_us or 0 for s in asked), max(s.last_asked_us or 0 for s in asked)
    good = sessions.served(_by_destination(case)[final_destination(asked[0])])
    during = any(s.first_us < last_us and s.last_us > first_us for s in good)
    if not during and any(s.first_us > last_us for s in good):
        summary = (
            f"{wording.servers(case, asked)} left {counted(total(asked), 'connection')} waiting from "
            f"{utc(first_us)} on; it has answered since"
        )
        yield claim(case, ID, summary, asked, severity=Severity.NOTE)


def claims(case: Case) -> Iterator[Claim | Unexplained]:
    asked = sessions.judged(case, (s for s in case.rollups if _has_waited(case, s) and not s.proxy_target))
    hangs = []
    for place, own in grouped(asked, final_destination).items():
        if hang := _hang(case, place, own):
            hangs.append(hang)
        else:
            yield from _pause(case, own)
            yield from _doubt(case, own)
            yield from _given_up(case, own)
    if hangs and _etcd_is_down(case):
        hangs = [hang for hang in hangs if hang.ignores_hellos or not serves_the_api(case, hang.waits[0])]
    etcds = [hang for hang in hangs if hang.is_etcd]
    victims = [
        hang
        for hang in hangs
        if any(_waits_for(case, hang, cause) for cause in (hangs if _may_relay(case, hang) else etcds))
    ]
    # etcd has two ports, and is dialled at the loopback too.
    first_causes = sorted(set(hangs) - set(victims), key=lambda hang: hang.waits[0].number)
    for alike in grouped(first_causes, lambda hang: Role.ETCD if hang.is_etcd else hang.port).values():
        yield _claim(case, alike, [v for v in victims if any(_waits_for(case, v, cause) for cause in alike)])
