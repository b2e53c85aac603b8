"""Makes claims of what the text shows, and settles them with the other rules'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from dialtrace.flows.logged import Symptom
from dialtrace.flows.tick import Source
from dialtrace.rules.case import Case, grouped
from dialtrace.rules.claims import Claim
from dialtrace.rules.diagnosis import (
    Skipped,
    Unexplained,
    Verdict,
)
from dialtrace.rules.logged.absorption import (
    Suspect,
    absorbed_by_peer,
    accounts_for,
    as_one,
    is_a_side_effect,
    with_text,
)
from dialtrace.rules.logged.causes.ranking import deeper_cause, faults_without_errors
from dialtrace.rules.logged.causes.symptoms import plain_cause
from dialtrace.rules.logged.entries import count
from dialtrace.rules.logged.findings import ENDINGS, finding_of, notes_of, unexplained_of
from dialtrace.rules.logged.next_step import what_would_settle
from dialtrace.rules.logged.text_case import TextCase
from dialtrace.rules.logged.trouble import Course, Trouble, troubles
from dialtrace.text import counted

MOST_TROUBLES = 500  # the worst; a log can name any number of servers
_SHOWN_BY_TABLES = frozenset(
    {"advertised-address-wrong", "service-no-endpoints", "service-not-translated", "client-misconfigured"}
)
_FROM_TABLES = frozenset({"node-ip-is-vip", "endpoint-is-vip", "node-ip-is-overlay"})
_LOOKED_FOR = (
    "Looked for dial, lookup, proxy, TLS and webhook errors; tables of nodes, pods, Services and endpoints; "
    "ip addr and ipconfig; Events and connectivity checks"
)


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
    text = TextCase(case)
    found = sorted(troubles(text), key=lambda one: (one.course.value, -count(one.failures)))[:MOST_TROUBLES]
    found = [_after_trace(case, trouble) for trouble in found]
    found = [replace(one, course=Course.LASTING) if _is_borne_out(text, one) else one for one in found]
    lasting = [one for one in found if one.course in (Course.LASTING, Course.RECURRING)]
    suspects, left = _suspects(text, lasting)
    left += (one for one in found if one.course is Course.FEW)
    faults = [suspect for suspect in suspects if not absorbed_by_peer(suspect, suspects)]
    settled = list(claims)
    for index, claim in enumerate(settled):
        if claim.is_fault and claim.finding:
            taken = [suspect for suspect in faults if accounts_for(text, claim.finding, suspect)]
            faults = [suspect for suspect in faults if suspect not in taken]
            settled[index] = with_text(text, claim, claim.finding, taken)
    settled += (Claim(finding_of(text, suspect)) for suspect in faults)
    blamed = {
        one.address for claim in settled if claim.is_fault and claim.finding for one in claim.finding.culprits
    }
    left = [one for one in left if one.host not in blamed and not is_a_side_effect(one, suspects)]
    past = [
        one for one in found if one.course in ENDINGS and count(one.failures) > 1 and one.host not in blamed
    ]
    settled += (note for trouble in past for note in notes_of(text, trouble))
    first = next(iter([*(t for suspect in suspects for t in suspect.troubles), *left, *past]), None)
    named = [text.nodes[address].name for address in sorted(blamed) if address in text.nodes]
    lines = sum(part.seen for part in case.info.parts or [case.info] if part.source is Source.TEXT)
    objects = sum(text.transcript.cluster.kinds.values())
    scope = [f"{counted(lines, 'line')} of text"] * bool(lines or not objects) + [
        counted(objects, "object")
    ] * bool(objects)
    is_settled = (case.rollups or case.lookups) and not (faults or left)
    return TextSettlement(
        settled,
        [unexplained_of(text, one) for one in left],
        () if is_settled else (what_would_settle(text, first, named),),
        " and ".join(scope),
        bool(case.logged or objects or text.transcript.listings or text.transcript.cited),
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


def _is_borne_out(text: TextCase, trouble: Trouble) -> bool:
    """One failure is enough where a table shows why it had to fail."""
    cause = deeper_cause(text, trouble, ()) if trouble.course is Course.FEW and trouble.is_reported else None
    return cause is not None and cause.id in _SHOWN_BY_TABLES


def _suspects(text: TextCase, lasting: list[Trouble]) -> tuple[list[Suspect], list[Trouble]]:
    """And the trouble for which there is none."""
    suspects = [Suspect(cause, list(entries)) for cause, entries in faults_without_errors(text)]
    left = []
    for trouble in lasting:
        plain = plain_cause(text, trouble)
        if cause := deeper_cause(text, trouble, lasting) or plain:
            suspects.append(Suspect(cause, list(trouble.failures), [trouble], {plain.id} if plain else set()))
        else:
            left.append(trouble)
    alike = grouped(suspects, lambda one: (one.cause.id, frozenset(one.callees)))
    return [as_one(own) for own in alike.values()], left
