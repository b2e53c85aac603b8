"""What a rule returns: a finding, and the rollups that it accounts for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from dialtrace.rules import wording
from dialtrace.rules.case import Case, grouped, total
from dialtrace.rules.comparison import attempts_beside
from dialtrace.rules.diagnosis import Confidence, DialPath, Evidence, Finding, Party, Scope, Severity
from dialtrace.rules.evidence import by_server, display_filter
from dialtrace.rules.location import location_evidence, location_of
from dialtrace.rules.rollups import Rollup

# A finding is attached to bug reports, so it stays small however large the trace.
MOST_EXAMPLES = 12
MOST_AFFECTED = 100


@dataclass(frozen=True, eq=False)
class Claim:
    """A fault keeps `shows` and `covers` from the rules that it overrides. A note keeps nothing from them.

    A dismissal says that `shows` is harmless or over. It keeps just that from them, and needs no finding.
    """

    finding: Finding | None
    shows: Sequence[Rollup] = ()  # the evidence
    covers: Sequence[Rollup] = ()  # other symptoms of the same cause
    dismisses: bool = False
    is_incident: bool = True  # False for a note about something that harmed nobody

    @property
    def is_fault(self) -> bool:
        return self.finding is not None and self.finding.severity is Severity.FAULT

    @property
    def accounts_for(self) -> Sequence[Rollup]:
        return (*self.shows, *self.covers) if self.is_fault else self.shows if self.dismisses else ()


def dismissal(harmless: Iterable[Rollup]) -> Claim:
    return Claim(None, tuple(harmless), dismisses=True)


def paths_of(rollups: Iterable[Rollup]) -> tuple[DialPath, ...]:
    return tuple(
        DialPath(*path) for path in dict.fromkeys((s.client_ip, s.server_ip, s.server_port) for s in rollups)
    )


def servers_of(case: Case, rollups: Iterable[Rollup]) -> list[Party]:
    """A Service is not to blame for a backend that fails when dialled directly too."""
    dialled = grouped(rollups, lambda s: s.server_ip)
    return [
        wording.server_party(case, own[0])
        for address, own in dialled.items()
        if not all(s.backend_ip in dialled and s.backend_ip != address for s in own)
    ]


def clients_of(case: Case, rollups: Iterable[Rollup]) -> Iterable[Party]:
    return (wording.client_party(case, own[0]) for own in grouped(rollups, lambda s: s.client_ip).values())


def _examples(rollups: Sequence[Rollup]) -> list[Rollup]:
    """Some for each server, rather than all for the first."""
    ranked = [(rank, s) for own in by_server(rollups).values() for rank, s in enumerate(own[:MOST_EXAMPLES])]
    return [s for _, s in sorted(ranked, key=lambda pair: pair[0])]


def claim(
    case: Case,
    rule_id: str,
    summary: str,
    rollups: Sequence[Rollup],
    *,
    culprits: Iterable[Party] | None = None,
    affected: Iterable[Party] | None = None,
    evidence: Iterable[Evidence] = (),
    next_steps: Iterable[str] = (),
    severity: Severity = Severity.FAULT,
    confidence: Confidence = Confidence.OBSERVED,
    scope: Scope | None = None,
    covers: Iterable[Rollup] = (),
    dismisses: bool = False,
    is_incident: bool = True,
) -> Claim:
    """Unless told otherwise, the culprits are the rollups' servers and the affected their clients."""
    blamed = {one.address: one for one in (servers_of(case, rollups) if culprits is None else culprits)}
    victims = dict.fromkeys(
        one
        for one in (clients_of(case, rollups) if affected is None else affected)
        if one.address not in blamed
    )
    wireshark, left_out = display_filter(rollups, blamed)
    finding = Finding(
        id=rule_id,
        severity=severity,
        confidence=confidence,
        summary=summary,
        culprits=tuple(blamed.values()),
        affected=tuple(islice(victims, MOST_AFFECTED)),
        evidence=(*evidence, *location_evidence(rollups), *left_out),
        next_steps=tuple(next_steps),
        location=location_of(rollups),
        scope=scope,
        display_filter=wireshark,
        paths=paths_of(rollups),
        examples=tuple(islice((row for s in _examples(rollups) for row in s.examples()), MOST_EXAMPLES)),
        failed=total(rollups),
        attempts=attempts_beside(case, rollups),
        start_us=min((s.first_us for s in rollups), default=None),
        end_us=max((s.active_us for s in rollups), default=None),
    )
    return Claim(finding, rollups, tuple(covers), dismisses, is_incident)
