"""A VIP or Service still sends connections to a backend that no longer takes them."""

from collections.abc import Iterator
from dataclasses import dataclass

from dialtrace.flows.outcome import Outcome
from dialtrace.rules import wording
from dialtrace.rules.case import SECOND_US, Case, Server, grouped, total
from dialtrace.rules.claims import Claim, claim
from dialtrace.rules.comparison import since
from dialtrace.rules.diagnosis import Confidence, Evidence, Severity
from dialtrace.rules.evidence import inferred, path_evidence, period, seen
from dialtrace.rules.history import CHANCE, ENOUGH, History, rows_after
from dialtrace.rules.lookalikes import failures_behind
from dialtrace.rules.needs import connects
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.rules.stalls import STUCK_US
from dialtrace.text import counted, printable

ID = "stale-backend"
OVERRIDES = ("client-gave-up",)

# A balancer that has not picked a backend for this long, while busy, has dropped it.
DROPPED_AFTER_US = 5 * SECOND_US


@dataclass(frozen=True)
class _Stale:
    front: Server
    backend: str
    victims: list[Rollup]  # connections to the front that failed
    served: list[Rollup]  # those that did not
    back_legs: list[Rollup]  # a proxy's own failed connects
    named: bool = True  # False where the backend is found by elimination


def needs(case: Case) -> str | None:
    return connects(case)


def _behind_nat(case: Case, front: Server) -> Iterator[_Stale]:
    failed = case.unclaimed(front.failed)
    worked = grouped(front.connected, lambda s: s.backend_ip)
    for backend, bad in grouped(failed, lambda s: s.backend_ip).items():
        others = [s for s in front.connected if s.backend_ip and s.backend_ip != backend]
        if backend is None:
            # A backend that answers no ARP never gets the rewritten SYN, so no packet names it.
            missing = _listed_backends(case, front) - worked.keys() - {s.backend_ip for s in failed}
            if len(missing) == 1 and others and all(s.outcome == Outcome.UNREACHABLE for s in bad):
                yield _Stale(front, missing.pop(), bad, others, [], named=False)
            continue
        own = worked.get(backend, [])
        worked_us = max((s.last_us for s in own), default=0)
        run = [s for s in bad if s.last_us > worked_us]
        elsewhere = [s for s in failed if s.backend_ip != backend and s.backend_ip in worked]
        # On a lossy path any backend can fail a few times in a row.
        luck = max(
            History(case, bad, own).flakiness, total(elsewhere) / (total(elsewhere) + total(others) + 1)
        )
        if run and luck ** total(run) < CHANCE and rows_after(others, run[0].first_us):
            yield _Stale(front, backend, run, others, [])


def _listed_backends(case: Case, front: Server) -> set[str]:
    services = {(s.namespace, s.name) for s in case.cluster.services if front.address in s.ips}
    return {
        e.address
        for e in case.cluster.endpoints
        if (e.namespace, e.service) in services and e.ready and (":" in e.address) == (":" in front.address)
    }


def _behind_proxy(case: Case, front: Server) -> Iterator[_Stale]:
    victims = case.unclaimed(s for s in front.connected if s.reply != Reply.ALERT and case.unserved(s))
    served = [s for s in front.connected if s.reply == Reply.SERVED]
    if not victims or not rows_after(served, victims[0].first_us):
        return
    for server, legs in grouped(
        case.unclaimed(failures_behind(case, front, victims)), case.server_of
    ).items():
        ended_us = max(s.active_us for s in legs)
        own = [s for s in victims if s.last_us >= legs[0].first_us - SECOND_US and s.first_us <= ended_us]
        if own and not any(s.last_us > legs[-1].last_us for s in server.connected):
            yield _Stale(front, server.address, own, served, legs)


def _was_replaced(victims: list[Rollup], served: list[Rollup]) -> bool:
    """In a rollout of one pod, every connect goes to the old one, and then every connect to the new."""
    after = min(s.first_us for s in served) > max(s.last_us for s in victims)
    return after and min(total(victims), total(served)) >= ENOUGH


def _symptoms(case: Case, stale: _Stale) -> list[Rollup]:
    """The backend fails when dialled directly too, and the connections that it had hang."""
    ports = {s.backend_port or s.server_port for s in stale.back_legs or stale.victims}
    direct = (s for s in case.by_address.get(stale.backend, []) if s.port in ports)
    through = (s for s in case.trouble([stale.front]) if s.backend_ip == stale.backend)
    unnamed = (s for s in stale.front.failed if s.backend_ip is None)
    since_us = stale.victims[0].first_us - STUCK_US
    return [*case.trouble(direct, since_us), *(s for s in (*through, *unnamed) if s.active_us >= since_us)]


def _claim(case: Case, found: list[_Stale]) -> Claim:
    victims = sorted({s for stale in found for s in stale.victims}, key=lambda s: s.number)
    legs = sorted({s for stale in found for s in stale.back_legs}, key=lambda s: s.number)
    served = list({s for stale in found for s in stale.served})
    backends = [wording.party(case, stale.backend) for stale in found]
    over = _was_replaced(victims, served) or History(case, victims, served).has_stopped(DROPPED_AFTER_US)
    worked = rows_after(served, victims[0].first_us)
    evidence: list[Evidence] = path_evidence(case, [*victims, *legs])
    for stale in found:
        name = wording.label(wording.party(case, stale.backend))
        if not stale.named:
            evidence.append(inferred(f"{name} is the one listed endpoint that no connect reached."))
        elif not stale.back_legs:
            evidence.append(
                seen(
                    f"All {total(stale.victims):,} sent to {name} failed, {period(stale.victims)}.",
                    stale.victims,
                )
            )
    return claim(
        case,
        ID,
        f"{wording.servers(case, victims)} {'sent' if over else 'still sends'} connections to "
        f"{wording.listing(map(wording.label, backends))}, where they fail: "
        f"{wording.out_of(total(victims), total(victims) + worked)} {wording.results(victims)}"
        f"{since(case, victims)}; the {counted(worked, 'connect')} to other backends worked",
        [*victims, *legs],
        culprits=backends,
        affected=[wording.client_party(case, s) for s in victims],
        evidence=evidence,
        next_steps=[
            f"Take {printable(backends[0].address)} out of the balancer's backends or the Service's "
            "endpoints, or bring it back.",
            "Find why it was not removed: the balancer's health check, or kube-proxy's or OVN's sync on "
            "this node.",
        ],
        severity=Severity.NOTE if over else Severity.FAULT,
        covers=(s for stale in found for s in _symptoms(case, stale)),
        dismisses=over,
        confidence=Confidence.OBSERVED if all(stale.named for stale in found) else Confidence.INFERRED,
    )


def claims(case: Case) -> Iterator[Claim]:
    if not case.failing and not case.never_answered:
        return
    found = [
        stale
        for front in case.servers
        for stale in (*(_behind_nat(case, front) if front.failed else ()), *_behind_proxy(case, front))
        if total(stale.victims) > 1
    ]
    by_backend = grouped(found, lambda stale: stale.backend)
    # Backends that are stale behind the same fronts have one cause.
    for same in grouped(
        by_backend.values(), lambda own: frozenset(id(stale.front) for stale in own)
    ).values():
        yield _claim(case, [stale for own in same for stale in own])
