"""Makes claims of what the text shows, and settles them with the other rules': one cause, one fault."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.flows.summary import UNKNOWN
from dialtrace.flows.tick import Source
from dialtrace.rules.advice import tcpdump, trace_nodes
from dialtrace.rules.arbiter import OVERRIDDEN_BY, with_absorbed
from dialtrace.rules.case import Case, grouped
from dialtrace.rules.claims import MOST_AFFECTED, MOST_EXAMPLES, Claim
from dialtrace.rules.diagnosis import (
    Confidence,
    DialPath,
    Evidence,
    Finding,
    RowRef,
    Severity,
    Skipped,
    Unexplained,
    Verdict,
)
from dialtrace.rules.logged.causes import deeper_cause
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.plain_causes import plain_cause
from dialtrace.rules.logged.quiet_faults import quiet_faults
from dialtrace.rules.logged.survey import Step, Survey
from dialtrace.rules.logged.telling import Cause, cited, clients, from_table, party, server, tally
from dialtrace.rules.logged.trouble import Course, Trouble, count, troubles
from dialtrace.text import counted, printable

MOST_TROUBLES = 500  # the worst; a log can name any number of servers
_WRONG_ADDRESS = frozenset(
    {"node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay", "advertised-address-wrong", "duplicate-vip"}
)
_DOWN = frozenset({"listener-down", "port-filtered", "firewall-reject", "server-hung", "dns-failure"})
_BEHIND_ETCD = frozenset({"listener-down", "server-hung", "tls-handshake-failure", "balancer-no-backend"})
_SHOWN_BY_TABLES = frozenset(
    {"advertised-address-wrong", "service-no-endpoints", "service-not-translated", "client-misconfigured"}
)
_FROM_TABLES = frozenset({"node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay"})
_DROPS = frozenset({"port-filtered", "intermittent-timeouts"})
_ENDINGS = {Course.OVER: "later lines show it working", Course.STOPPED: "the log goes on without them"}
_UNDECIDED = {
    Symptom.NO_ROUTE: "a firewall, a dead host and a stale address all give this",
    Symptom.NO_CONNECTION: "a port that is filtered and a server that hangs both give this",
    Symptom.NO_REPLY: "the error does not say at which stage",
    Symptom.NO_BACKEND: "the balancer has no server left, and their own logs would say why",
    Symptom.NO_AGENT: "that konnectivity server has no agent, and the agents' logs would say why",
}
_LOOKED_FOR = (
    "Looked for dial, lookup, proxy, TLS and webhook errors; tables of nodes, pods, Services and endpoints; "
    "ip addr and ipconfig; Events and connectivity checks"
)
_CONTROL_PLANE_NODES = "kubectl dialtrace -l node-role.kubernetes.io/control-plane"


@dataclass(eq=False)
class _Suspect:
    """A cause, and all the trouble that points to it."""

    cause: Cause
    entries: list[Entry]
    troubles: list[Trouble] = field(default_factory=list)
    absorbed: set[str] = field(default_factory=set)

    @property
    def callees(self) -> set[Callee]:
        return {trouble.callee for trouble in self.troubles}

    @property
    def hosts(self) -> set[str]:
        return {one.address for one in self.cause.culprits} | {trouble.host for trouble in self.troubles} - {
            ""
        }


@dataclass(frozen=True)
class TextSettlement:
    claims: list[Claim]  # the other rules' too, with what they absorbed
    unexplained: list[Unexplained]
    next_steps: tuple[str, ...]
    scope: str
    has_rows: bool

    def decide(self, faults: int, unexplained: int) -> tuple[Verdict, str]:
        """The verdict and its headline, where there is no trace. Silence in a log is not health."""
        if faults:
            return Verdict.FAULT, f"{counted(faults, 'fault')} in {self.scope}; no traffic was seen"
        if unexplained:
            return (
                Verdict.INCONCLUSIVE,
                f"{counted(unexplained, 'problem')} that no rule explains, in {self.scope}",
            )
        if self.has_rows:
            return (
                Verdict.INCONCLUSIVE,
                f"No control-plane fault in {self.scope}, but text cannot show health",
            )
        return Verdict.INCONCLUSIVE, f"Nothing to judge in {self.scope}. {_LOOKED_FOR}"

    def skipped(self, others: Iterable[Skipped], *, traced: bool) -> list[Skipped]:
        """Without the rules that the text has spoken for. With no trace, most of the rest need just that."""
        found = {claim.finding.id for claim in self.claims if claim.finding and claim.is_fault}
        return [
            one if traced or one.id in _FROM_TABLES else Skipped(one.id, "a trace, to be ruled out")
            for one in others
            if one.id not in found
        ]


def settle_text(case: Case, claims: Sequence[Claim]) -> TextSettlement:
    survey = Survey(case)
    found = sorted(troubles(survey), key=lambda one: (one.course.value, -count(one.failures)))[:MOST_TROUBLES]
    found = [_after_trace(case, trouble) for trouble in found]
    found = [replace(one, course=Course.LASTING) if _is_borne_out(survey, one) else one for one in found]
    lasting = [one for one in found if one.course in (Course.LASTING, Course.RECURRING)]
    suspects, left = _suspects(survey, lasting)
    left += (one for one in found if one.course is Course.FEW)
    faults = [suspect for suspect in suspects if not _absorbed_by_peer(suspect, suspects)]
    settled = list(claims)
    for index, claim in enumerate(settled):
        if claim.is_fault and claim.finding:
            taken = [suspect for suspect in faults if _accounts_for(survey, claim.finding, suspect)]
            faults = [suspect for suspect in faults if suspect not in taken]
            settled[index] = _with_text(survey, claim, claim.finding, taken)
    settled += (Claim(_finding(survey, suspect)) for suspect in faults)
    blamed = {
        one.address for claim in settled if claim.is_fault and claim.finding for one in claim.finding.culprits
    }
    left = [one for one in left if one.host not in blamed and not _is_a_side_effect(one, suspects)]
    past = [
        one for one in found if one.course in _ENDINGS and count(one.failures) > 1 and one.host not in blamed
    ]
    settled += filter(None, (_note(survey, trouble) for trouble in past))
    first = next(iter([*(t for suspect in suspects for t in suspect.troubles), *left, *past]), None)
    named = [survey.nodes[address].name for address in sorted(blamed) if address in survey.nodes]
    lines = sum(part.seen for part in case.info.parts or [case.info] if part.source is Source.TEXT)
    objects = sum(survey.transcript.cluster.kinds.values())
    scope = [f"{counted(lines, 'line')} of text"] * bool(lines or not objects) + [
        counted(objects, "object")
    ] * bool(objects)
    is_settled = (case.rollups or case.lookups) and not (faults or left)
    return TextSettlement(
        settled,
        [_unexplained(survey, one) for one in left],
        () if is_settled else (_what_would_settle(survey, first, named),),
        " and ".join(scope),
        bool(case.logged or objects or survey.transcript.listings or survey.transcript.cited),
    )


def _after_trace(case: Case, trouble: Trouble) -> Trouble:
    """A trace in which the same client's connects later worked outranks the text."""
    nodes = {entry.client_node for entry in trouble.failures}
    for one in case.by_address.get(trouble.host, []):
        if one.port != trouble.dialled.port or case.trouble([one]):
            continue
        last_us = max(0 if entry.time_assumed else entry.last_us or 0 for entry in trouble.failures)
        later = [s for s in one.connected if s.last_us > last_us]
        if later and (
            trouble.symptom is Symptom.REFUSED or nodes <= {s.client_node or s.node for s in later} - {None}
        ):
            return replace(trouble, course=Course.OVER)
    return trouble


def _is_borne_out(survey: Survey, trouble: Trouble) -> bool:
    """One failure is enough where a table shows why it had to fail."""
    cause = (
        deeper_cause(survey, trouble, ()) if trouble.course is Course.FEW and trouble.is_reported else None
    )
    return cause is not None and cause.id in _SHOWN_BY_TABLES


def _suspects(survey: Survey, lasting: list[Trouble]) -> tuple[list[_Suspect], list[Trouble]]:
    """And the trouble for which there is none."""
    suspects = [_Suspect(cause, list(entries)) for cause, entries in quiet_faults(survey)]
    left = []
    for trouble in lasting:
        plain = plain_cause(survey, trouble)
        if cause := deeper_cause(survey, trouble, lasting) or plain:
            suspects.append(
                _Suspect(cause, list(trouble.failures), [trouble], {plain.id} if plain else set())
            )
        else:
            left.append(trouble)
    alike = grouped(suspects, lambda one: (one.cause.id, frozenset(one.callees)))
    return [_together(own) for own in alike.values()], left


def _together(alike: list[_Suspect]) -> _Suspect:
    """The same fault at several servers of one kind is one finding."""
    first = alike[0].cause
    culprits = list(dict.fromkeys(one for suspect in alike for one in suspect.cause.culprits))
    more = len(culprits) - len(first.culprits)
    summary = first.summary + (f", and likewise for {counted(more, 'other')}" if more else "")
    return _Suspect(
        replace(first, culprits=culprits, summary=summary),
        [entry for suspect in alike for entry in suspect.entries],
        [trouble for suspect in alike for trouble in suspect.troubles],
        {one for suspect in alike for one in suspect.absorbed},
    )


def _overrides(stronger: str, weaker: str) -> bool:
    return stronger in OVERRIDDEN_BY.get(weaker, ()) or (
        stronger in _WRONG_ADDRESS and weaker not in _WRONG_ADDRESS
    )


def _explains(cause: _Suspect, symptom: _Suspect) -> bool:
    stronger, weaker = cause.cause.id, symptom.cause.id
    if (
        symptom.hosts
        and symptom.hosts <= cause.hosts
        and (stronger == weaker or _overrides(stronger, weaker))
    ):
        return True
    if stronger == "conntrack-full":
        return weaker in _DROPS
    if stronger in _DOWN and Callee.ETCD in cause.callees:
        return weaker in _BEHIND_ETCD and symptom.callees == {Callee.API}
    return weaker == "balancer-no-backend" and stronger in _DOWN and Callee.API in cause.callees


def _absorbed_by_peer(suspect: _Suspect, suspects: list[_Suspect]) -> bool:
    for index, other in enumerate(suspects):
        # Of two that explain each other, the earlier stays.
        if (
            other is not suspect
            and _explains(other, suspect)
            and not (_explains(suspect, other) and suspects.index(suspect) < index)
        ):
            other.absorbed |= {suspect.cause.id, *suspect.absorbed}
            other.entries += suspect.entries
            return True
    return False


def _accounts_for(survey: Survey, finding: Finding, suspect: _Suspect) -> bool:
    """Whether a fault from a trace, or from the tables alone, is this one or its cause."""
    places = {one.address for one in finding.culprits} | {path.server_ip for path in finding.paths}
    if finding.id in _WRONG_ADDRESS and not places.isdisjoint(survey.api_servers):
        places |= survey.api_services
    addresses = {host for host in suspect.hosts if canonical(host)}
    if finding.id == suspect.cause.id:
        return not addresses or not places.isdisjoint(addresses)
    # A trace knows better than the text what is wrong at the same address and port.
    traced = {(path.server_ip, path.server_port) for path in finding.paths}
    if suspect.troubles and all((one.host, one.dialled.port) in traced for one in suspect.troubles):
        return True
    return (
        bool(addresses)
        and addresses <= places
        and (_overrides(finding.id, suspect.cause.id) or finding.id in _WRONG_ADDRESS)
    )


def _with_text(survey: Survey, claim: Claim, finding: Finding, taken: list[_Suspect]) -> Claim:
    """Add the lines that bear it out, and cite the pasted rows that it rests on."""
    entries = [entry for suspect in taken for entry in suspect.entries]
    evidence = [*finding.evidence, *cited(entries)]
    for culprit in finding.culprits[:1] if finding.id in _WRONG_ADDRESS and not claim.shows else ():
        if evidence and culprit.address in survey.transcript.cited:
            evidence[0] = from_table(survey, evidence[0].text, culprit.address)
    summary = finding.summary + (f"; {tally(entries)}" if entries and not claim.shows else "")
    fuller = replace(claim, finding=replace(finding, summary=summary, evidence=tuple(evidence)))
    return with_absorbed(fuller, (one for suspect in taken for one in (suspect.cause.id, *suspect.absorbed)))


def _is_a_side_effect(trouble: Trouble, suspects: Iterable[_Suspect]) -> bool:
    for suspect in suspects:
        if trouble.symptom is Symptom.NO_AGENT:
            if suspect.cause.id == "konnectivity-partial-mesh" or not suspect.callees.isdisjoint(
                {Callee.KONNECTIVITY, Callee.API}
            ):
                return True
        elif trouble.dialled.step is Step.BACKEND:
            if not suspect.callees.isdisjoint({Callee.API, Callee.ETCD}):
                return True
        elif (
            (trouble.symptom in (Symptom.NO_REPLY, Symptom.NO_CONNECTION) and Callee.ETCD in suspect.callees)
            or trouble in suspect.troubles
            or (not trouble.host and trouble.callee in suspect.callees)
        ):
            return True
    return False


def _finding(survey: Survey, suspect: _Suspect, severity: Severity = Severity.FAULT) -> Finding:
    cause, entries = suspect.cause, suspect.entries
    blamed = {one.address for one in cause.culprits}
    hosts = dict.fromkeys(entry.client_ip or entry.client_node for entry in entries)
    victims = (
        one
        for host in hosts
        for one in party(survey, host)
        if one.address not in blamed and canonical(one.address)
    )
    failures = [entry for entry in entries if entry.symptom is not Symptom.DUPLICATE_SERVER]
    summary = cause.summary + (f"; {tally(failures)}" if failures and severity is Severity.FAULT else "")
    return Finding(
        id=cause.id,
        severity=severity,
        confidence=Confidence.OBSERVED if cause.stated else Confidence.INFERRED,
        summary=summary[0].upper() + summary[1:] if summary.startswith(("a ", "the ")) else summary,
        culprits=tuple(cause.culprits[:MOST_AFFECTED]),
        affected=tuple(islice(dict.fromkeys(victims), MOST_AFFECTED)),
        evidence=tuple(dict.fromkeys([*cited(entries), *cause.evidence, *_working_peers(survey, suspect)])),
        next_steps=tuple(cause.steps),
        paths=_paths(entries),
        examples=tuple(
            islice((RowRef(e.node, e.id) for e in entries if e.id and not e.is_lookup), MOST_EXAMPLES)
        ),
        absorbed=tuple(sorted(suspect.absorbed - {cause.id})),
        names=tuple(dict.fromkeys(one.host for one in suspect.troubles if one.dialled.step is Step.LOOKUP)),
        failed=count(failures),
        start_us=min((entry.first_us for entry in entries if entry.first_us), default=None),
        end_us=max((entry.last_us for entry in entries if entry.last_us), default=None),
    )


def _paths(entries: Iterable[Entry]) -> tuple[DialPath, ...]:
    paths = (
        DialPath(e.client_ip or UNKNOWN, e.server_ip or e.server_name or UNKNOWN, e.server_port or 0)
        for e in entries
        if not e.is_lookup
    )
    return tuple(dict.fromkeys(paths))


def _working_peers(survey: Survey, suspect: _Suspect) -> list[Evidence]:
    peers = [
        entry._replace(error=f"{entry.error}, at {at.host}" if at.host not in entry.error else entry.error)
        for at, own in survey.successes.items()
        for entry in own
        if at.host and at.step is Step.CONNECT and entry.callee in suspect.callees and entry.error
    ]
    quoted_already = {line for one in suspect.cause.evidence for line in one.lines}
    return [one for one in cited(peers)[:2] if quoted_already.isdisjoint(one.lines)]


def _note(survey: Survey, trouble: Trouble) -> Claim | None:
    cause = (
        deeper_cause(survey, trouble, ()) if trouble.callee in (Callee.WEBHOOK, Callee.API_SERVICE) else None
    )
    if (cause := cause or plain_cause(survey, trouble)) is None:
        return None
    summary = f"{_place(survey, trouble)}: {tally(trouble.failures)}; {_ENDINGS[trouble.course]}"
    past = _Suspect(
        Cause(cause.id, summary, cause.culprits, stated=cause.stated), list(trouble.failures), [trouble]
    )
    return Claim(_finding(survey, past, Severity.NOTE))


def _place(survey: Survey, trouble: Trouble) -> str:
    place = (
        f"Lookups of {printable(trouble.host)}"
        if trouble.dialled.step is Step.LOOKUP
        else server(survey, trouble)
    )
    return place[0].upper() + place[1:]


def _unexplained(survey: Survey, trouble: Trouble) -> Unexplained:
    first = next(entry for entry in trouble.failures if entry.symptom is trouble.symptom)
    why = (
        "too few to blame anyone"
        if trouble.course is Course.FEW
        else _UNDECIDED.get(trouble.symptom, "the text does not say why")
    )
    steps = ["The pager cut these lines. Copy them again from: journalctl --no-pager -l"] * (
        trouble.symptom is Symptom.CUT_OFF
    )
    return Unexplained(
        f"{_place(survey, trouble)}: {tally(trouble.failures)} by {clients(trouble.failures)} "
        f"({printable(first.origin)}, line {first.line}: {printable(first.error or '')}); {why}",
        tuple(party(survey, trouble.host)),
        tuple(steps),
    )


def _what_would_settle(survey: Survey, trouble: Trouble | None, blamed_nodes: list[str]) -> str:
    """`kubectl dialtrace` needs a working API, and a node that hears from it. Otherwise it takes tcpdump."""
    if trouble is None:
        command = trace_nodes(*blamed_nodes[:3]) if blamed_nodes else _CONTROL_PLANE_NODES
        return f"To see the traffic itself, while the trouble happens: {command}"
    dialling = [entry.client_node for entry in trouble.failures if entry.client_node]
    if trouble.callee in (Callee.API, Callee.ETCD, Callee.BACKEND):
        host = dialling[0] if dialling else None
        file = f"{host or 'client'}.pcap"
        where = printable(host) if host else "the host that logged this"
        return (
            f"To settle it, capture on {where} while it fails, and give the file to dialtrace diagnose: "
            f"{tcpdump(file)}"
        )
    if not dialling and trouble.callee is not Callee.KONNECTIVITY:
        dialling = [node.name for node in survey.case.cluster.nodes if node.control_plane]
    serving = survey.case.names.node_of(trouble.host) if canonical(trouble.host) else None
    if not dialling:
        return f"To settle it, run this while it fails: {_CONTROL_PLANE_NODES}" + (
            f", and {trace_nodes(serving)}" if serving else ""
        )
    nodes = [*islice(dict.fromkeys(dialling), 3), *filter(None, [serving])]
    return f"To settle it, run this while it fails: {trace_nodes(*nodes)}"
