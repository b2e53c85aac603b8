"""Findings, notes and unexplained trouble, from text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from dialtrace.cluster.ip import canonical
from dialtrace.flows.logged import Callee, Symptom
from dialtrace.flows.summary import UNKNOWN
from dialtrace.rules.case import SECOND_US
from dialtrace.rules.claims import MOST_AFFECTED, MOST_EXAMPLES, Claim
from dialtrace.rules.diagnosis import (
    Confidence,
    DialPath,
    Evidence,
    Finding,
    RowRef,
    Severity,
    Unexplained,
)
from dialtrace.rules.logged.absorption import Suspect
from dialtrace.rules.logged.causes.cause import Cause
from dialtrace.rules.logged.causes.ranking import deeper_cause
from dialtrace.rules.logged.causes.symptoms import plain_cause
from dialtrace.rules.logged.citations import cited, clients, party, server, tally
from dialtrace.rules.logged.entries import count, in_time
from dialtrace.rules.logged.logbook import Entry
from dialtrace.rules.logged.text_case import Phase, TextCase
from dialtrace.rules.logged.trouble import Course, Trouble
from dialtrace.text import printable

MOST_SPELLS = 5
BETWEEN_SPELLS_US = 300 * SECOND_US
ENDINGS = {Course.OVER: "later lines show it working", Course.STOPPED: "the log goes on without them"}
_UNDECIDED = {
    Symptom.NO_ROUTE: "a firewall, a dead host and a stale address all give this",
    Symptom.NO_CONNECTION: "a port that is filtered and a server that hangs both give this",
    Symptom.NO_REPLY: "the error does not say at which stage",
    Symptom.NO_BACKEND: "the balancer has no server left, and their own logs would say why",
    Symptom.NO_AGENT: "that konnectivity server has no agent, and the agents' logs would say why",
}


def finding_of(text: TextCase, suspect: Suspect, severity: Severity = Severity.FAULT) -> Finding:
    cause, entries = suspect.cause, suspect.entries
    blamed = {one.address for one in cause.culprits}
    hosts = dict.fromkeys(entry.client_ip or entry.client_node for entry in entries)
    victims = (
        one
        for host in hosts
        for one in party(text, host)
        if one.address not in blamed and canonical(one.address)
    )
    failures = [entry for entry in entries if entry.symptom is not Symptom.DUPLICATE_SERVER]
    summary = cause.summary + (f"; {tally(failures)}" if failures and severity is Severity.FAULT else "")
    return Finding(
        id=cause.id,
        severity=severity,
        confidence=Confidence.OBSERVED if cause.stated else Confidence.INFERRED,
        summary=_as_sentence(summary),
        culprits=tuple(cause.culprits[:MOST_AFFECTED]),
        affected=tuple(islice(dict.fromkeys(victims), MOST_AFFECTED)),
        evidence=tuple(dict.fromkeys([*cited(entries), *cause.evidence, *_working_peers(text, suspect)])),
        next_steps=tuple(cause.steps),
        paths=_paths(entries),
        examples=tuple(
            islice((RowRef(e.node, e.id) for e in entries if e.id and not e.is_lookup), MOST_EXAMPLES)
        ),
        absorbed=tuple(sorted(suspect.absorbed - {cause.id})),
        names=tuple(dict.fromkeys(one.host for one in suspect.troubles if one.dialled.phase is Phase.LOOKUP)),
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


def _working_peers(text: TextCase, suspect: Suspect) -> list[Evidence]:
    peers = [
        entry._replace(error=f"{entry.error}, at {at.host}" if at.host not in entry.error else entry.error)
        for at, own in text.successes.items()
        for entry in own
        if at.host and at.phase is Phase.CONNECT and entry.callee in suspect.callees and entry.error
    ]
    quoted_already = {line for one in suspect.cause.evidence for line in one.lines}
    return [one for one in cited(peers)[:2] if quoted_already.isdisjoint(one.lines)]


def notes_of(text: TextCase, trouble: Trouble) -> Iterator[Claim]:
    """One for each of its latest spells. A lone failure is not worth a note."""
    own_rule = trouble.callee in (Callee.WEBHOOK, Callee.API_SERVICE, Callee.ETCD_PEER)
    cause = (deeper_cause(text, trouble, [trouble]) if own_rule else None) or plain_cause(text, trouble)
    if cause is None:
        return
    for spell in [spell for spell in _spells(trouble.failures) if count(spell) > 1][-MOST_SPELLS:]:
        summary = f"{_place(text, trouble)}: {tally(spell)}; {ENDINGS[trouble.course]}"
        past = Suspect(Cause(cause.id, summary, cause.culprits, stated=cause.stated), spell, [trouble])
        yield Claim(finding_of(text, past, Severity.NOTE))


def _spells(failures: Sequence[Entry]) -> list[list[Entry]]:
    spells: list[list[Entry]] = []
    for entry in in_time(failures):
        if (
            not spells
            or (entry.first_us or 0) - (spells[-1][-1].last_us or entry.first_us or 0) > BETWEEN_SPELLS_US
        ):
            spells.append([])
        spells[-1].append(entry)
    return spells


def _as_sentence(words: str) -> str:
    """A program's or a host's name keeps its case."""
    return words[0].upper() + words[1:] if words.startswith(("a ", "the ")) else words


def _place(text: TextCase, trouble: Trouble) -> str:
    place = (
        f"Lookups of {printable(trouble.host)}"
        if trouble.dialled.phase is Phase.LOOKUP
        else server(text, trouble)
    )
    return _as_sentence(place)


def unexplained_of(text: TextCase, trouble: Trouble) -> Unexplained:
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
        f"{_place(text, trouble)}: {tally(trouble.failures)} by {clients(trouble.failures)} "
        f"({printable(first.origin)}, line {first.line}: {printable(first.error or '')}); {why}",
        tuple(party(text, trouble.host)),
        tuple(steps),
    )
