"""Every spell of trouble in a trace, over or not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from dialtrace.rules import wording
from dialtrace.rules.case import Case, in_order, total
from dialtrace.rules.claims import MOST_AFFECTED, Claim, clients_of, paths_of
from dialtrace.rules.diagnosis import Finding, Incident, Severity
from dialtrace.rules.hindsight import faults_at_the_time
from dialtrace.rules.history import ENOUGH, spells
from dialtrace.rules.location import location_of
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

MOST_INCIDENTS = 1000  # the latest
# Judging a spell again costs as much as judging the trace, so only the largest spells are.
MOST_JUDGED_AGAIN = 20
MOST_OBJECTS_READ_AGAIN = 400_000


def _concurrent(case: Case, rollups: list[Rollup]) -> list[list[Rollup]]:
    """Several servers' spells are one incident where they overlap."""
    together: list[list[Rollup]] = []
    ended_us = 0
    for spell in sorted(spells(case, rollups), key=lambda spell: spell[0].number):
        if together and spell[0].first_us <= ended_us:
            together[-1] += spell
        else:
            together.append(spell)
        ended_us = max(ended_us, *(s.active_us for s in spell))
    return together


def _incident(case: Case, finding: Finding, bad: list[Rollup], *, whole: bool, lasts: bool) -> Incident:
    involved = {ip for s in bad for ip in (s.client_ip, s.server_ip, s.backend_ip)}
    culprits = tuple(one for one in finding.culprits if one.address in involved)
    culprits = finding.culprits if whole or not culprits else culprits
    blamed = {one.address for one in culprits}
    victims = (one for one in clients_of(case, bad) if one.address not in blamed)
    own = f"{wording.servers(case, bad)}: {counted(total(bad), 'connect')} {wording.results(bad)}"
    return Incident(
        id=finding.id,
        summary=finding.summary if whole and (lasts or finding.severity is Severity.NOTE) else own,
        start_us=min(s.stall_time or s.first_us for s in bad),
        end_us=None if lasts else max(s.active_us for s in bad),
        culprits=culprits,
        affected=finding.affected if whole else tuple(islice(victims, MOST_AFFECTED)),
        location=location_of(bad),
        paths=paths_of(bad),
    )


def _of(case: Case, claim: Claim, *, whole: bool = True) -> Iterator[Incident]:
    if (finding := claim.finding) is None or not claim.is_incident:
        return
    if not claim.shows and finding.start_us is not None:  # it rests on lookups
        end_us = None if claim.is_fault else finding.end_us
        yield Incident(
            finding.id, finding.summary, finding.start_us, end_us, finding.culprits, finding.affected
        )
    # A fault is one thing that still goes on, however it comes and goes.
    parts = [list(claim.shows)] if claim.is_fault else _concurrent(case, in_order(claim.shows))
    for bad in filter(None, parts):
        yield _incident(case, finding, bad, whole=whole and len(parts) == 1, lasts=claim.is_fault)


def _in_hindsight(case: Case, plain: Sequence[Claim]) -> Iterator[Incident]:
    """A plain note says only how connects failed. At the time, a rule may have been able to say why."""
    largest = sorted(
        _concurrent(case, in_order(s for note in plain for s in note.shows)), key=total, reverse=True
    )
    size = len(case.rollups) + len(case.cluster.pods) + 1
    named: set[Rollup] = set()
    for spell in largest[: min(MOST_JUDGED_AGAIN, MOST_OBJECTS_READ_AGAIN // size)]:
        own = set(spell)
        for fault in faults_at_the_time(case, in_order(spell)) if total(spell) >= ENOUGH else ():
            bad = in_order(own.intersection(fault.accounts_for) - named)
            if bad and fault.finding:
                named.update(bad)
                yield _incident(case, fault.finding, bad, whole=True, lasts=False)
    for note in plain:
        if rest := [s for s in note.shows if s not in named]:
            yield from _of(case, replace(note, shows=rest), whole=len(rest) == len(note.shows))


def incidents(case: Case, claims: Iterable[Claim], plain: Sequence[Claim]) -> tuple[Incident, ...]:
    """From the rules' claims, and from the plain notes on failures that are over."""
    found = [*(one for claim in claims for one in _of(case, claim)), *_in_hindsight(case, plain)]
    return tuple(sorted(found, key=lambda one: (one.start_us, one.id))[-MOST_INCIDENTS:])
