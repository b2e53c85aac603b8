"""Trouble that no rule claimed. What is over, or an application's own, is a note. The rest is unexplained."""

from collections.abc import Iterable, Iterator, Sequence, Set

from dialtrace.flows.outcome import Outcome
from dialtrace.flows.tick import Source
from dialtrace.rules import stalls, wording
from dialtrace.rules.advice import quoted
from dialtrace.rules.case import Case, Server, grouped, in_order, total
from dialtrace.rules.claims import Claim, claim, paths_of, servers_of
from dialtrace.rules.comparison import related, tally
from dialtrace.rules.diagnosis import Finding, Party, Severity, Unexplained
from dialtrace.rules.evidence import path_evidence, period
from dialtrace.rules.history import ENOUGH, History, spells
from dialtrace.rules.location import where_to_look
from dialtrace.rules.presence import is_gone
from dialtrace.rules.replies import Reply
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted, printable

MOST_TOLD = 20
MOST_PARTIES = 100


def _fault_it_was(case: Case, bad: Sequence[Rollup]) -> str | None:
    """The plain fault that one spell of failures at one server amounts to."""
    failed = [s for s in bad if s.outcome >= Outcome.REFUSED]
    outcomes = grouped(failed or bad, lambda s: s.outcome)
    if Outcome.REJECTED in outcomes:
        return "firewall-reject"
    match max(outcomes, key=lambda outcome: total(outcomes[outcome])):
        case Outcome.REFUSED:
            return "listener-down"
        case Outcome.UNANSWERED | Outcome.UNREACHABLE:
            return "intermittent-timeouts" if History.during(case, bad).episodes > 1 else "port-filtered"
        case Outcome.CONNECTED if any(s.spoke_tls and s.reply != Reply.DROPPED for s in bad):
            return "tls-handshake-failure"
    return None


def _by_fault(case: Case, bad: Iterable[Rollup]) -> dict[str | None, list[Rollup]]:
    """A lone failure is not worth a note."""
    found: dict[str | None, list[Rollup]] = {}
    for spell in spells(case, in_order(bad)):
        if total(spell) > 1:
            found.setdefault(_fault_it_was(case, spell), []).extend(spell)
    return found


def _notes(case: Case, by_fault: dict[str | None, list[Rollup]], ending: str) -> Iterator[Claim]:
    for rule_id, rollups in by_fault.items():
        for bad in related(rollups) if rule_id else ():
            summary = (
                f"{wording.servers(case, bad)}: {counted(total(bad), 'connect')} {wording.results(bad)} "
                f"{period(bad)}; {ending}"
            )
            yield claim(
                case, rule_id or "", summary, bad, evidence=path_evidence(case, bad), severity=Severity.NOTE
            )


def application_notes(case: Case, rollups: Iterable[Rollup]) -> Iterator[Claim]:
    failed = (s for s in rollups if s.outcome >= Outcome.REFUSED)
    return _notes(
        case,
        _by_fault(case, failed),
        "not the control plane's traffic (name the port with --ports to judge it)",
    )


def _still_broken(case: Case, server: Server, bad: list[Rollup]) -> list[Rollup]:
    failed = [s for s in bad if s.outcome >= Outcome.REFUSED]
    if case.view(bad[0]).source is Source.CHECK and total(bad) > 1:
        return bad  # it made only a few connects, so two that failed are many
    broken = History(case, failed, server.successes).unrecovered() if failed else []
    if unserved := [s for s in bad if s.outcome < Outcome.REFUSED]:
        cut_short = History(
            case, unserved, [s for s in server.connected if s.reply in (Reply.SERVED, Reply.UNKNOWN)]
        ).unrecovered()
        broken += cut_short if total(cut_short) > 1 else []  # any restart cuts one short
    return broken


def _unexplained(case: Case, bad: list[Rollup], ending: str) -> Unexplained:
    errors = wording.listing(printable(s.errno) for s in bad if s.errno and s.outcome == Outcome.LOCAL_ERROR)
    return Unexplained(
        f"{wording.servers(case, bad)}: {tally(case, bad, whose=True)}{f' with {errors}' if errors else ''} "
        f"{period(bad)}{ending}",
        tuple(servers_of(case, bad)[:MOST_PARTIES]),
        (where_to_look(case, bad),) if any(s.outcome == Outcome.UNANSWERED for s in bad) else (),
        paths_of(bad),
    )


def _dead_connections(case: Case, rollups: Iterable[Rollup]) -> Iterator[Unexplained]:
    """Those that stalled, where nothing since shows that the far end can be reached."""

    def matters(s: Rollup) -> bool:
        if stalls.may_have_moved(case, s):
            return False
        if s.stall_side == "client":
            return not is_gone(case, s.backend_ip or s.server_ip)
        # Any server has clients that vanish, but a node should not.
        return case.names.host_at(s.client_ip) is not None

    dead = (s for s in rollups if s.stall_side and stalls.is_lost(s) and matters(s))
    unheard = (s for s in dead if not stalls.heard_since(case, s))
    for own in grouped(unheard, stalls.far_address).values():
        far = stalls.ends(case, own[0])[1]
        yield Unexplained(
            f"{counted(total(own), 'connection')} with {wording.label(far)} went dead with no reset, and "
            "nothing since shows that it can be reached",
            (far,),
            paths=paths_of(own),
        )


def sort_out(
    case: Case, accounted_for: Set[Rollup], noted: Set[Rollup]
) -> tuple[list[Claim], list[Unexplained]]:
    """Notes and unexplained trouble, from the rollups that no fault or dismissal accounts for."""
    left = [s for s in case.rollups if s not in accounted_for and case.is_trouble(s)]
    failures = [s for s in left if s.outcome >= Outcome.REFUSED or case.unserved(s)]
    broken = {
        s
        for server, bad in grouped(failures, case.server_of).items()
        for s in _still_broken(case, server, bad)
    }
    past = _by_fault(case, (s for s in failures if s not in broken and s not in noted))
    nameless = [s for s in past.get(None, []) if s.outcome >= Outcome.REFUSED]
    checked = all(case.view(s).source is Source.CHECK for s in broken)
    unexplained = [
        *(
            _unexplained(case, bad, "" if checked else ", and it was not seen to work again")
            for bad in related(broken)[:MOST_TOLD]
        ),
        *(_unexplained(case, bad, "") for bad in related(nameless)[:MOST_TOLD] if total(bad) >= ENOUGH),
        *_dead_connections(case, left),
    ]
    return list(_notes(case, past, "it is over")), unexplained


def unhealthy_objects(case: Case, faults: Sequence[Finding]) -> Iterator[Unexplained]:
    """Nodes that are not Ready and aggregated APIs that are not available, unless a fault speaks of them."""
    parties = [party for finding in faults for party in (*finding.culprits, *finding.affected)]
    named = {party.address for party in parties} | {party.name for party in parties}
    down = [n for n in case.cluster.nodes if n.ready is False and named.isdisjoint({n.name, *n.internal_ips})]
    if down:
        first = down[0]
        reason = (
            f" ({printable(first.not_ready_reason)})" if first.not_ready_reason and len(down) == 1 else ""
        )
        yield Unexplained(
            f"Node{'s' * (len(down) > 1)} {wording.listing(printable(node.name) for node in down)} "
            f"{'are' if len(down) > 1 else 'is'} NotReady{reason}",
            tuple(Party(ip, printable(n.name)) for n in down[:MOST_PARTIES] for ip in n.internal_ips[:1]),
            (f"kubectl describe node {quoted(first.name)}",),
        )
    for api in case.cluster.api_services:
        name = printable(api.name)
        if api.available is False and not any(name in one.text for f in faults for one in f.evidence):
            why = printable(": ".join(filter(None, (api.reason, api.message))))
            yield Unexplained(
                f"APIService {name} is not available{f' ({why})' if why else ''}",
                next_steps=(f"kubectl describe apiservice {quoted(api.name)}",),
            )
