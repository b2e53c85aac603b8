"""Every spell of trouble in a trace, over or not."""

from collections.abc import Iterable, Iterator
from itertools import islice

from dialtrace.rules import wording
from dialtrace.rules.case import Case, in_order, total
from dialtrace.rules.claims import MOST_AFFECTED, Claim, clients_of, paths_of
from dialtrace.rules.diagnosis import Finding, Incident
from dialtrace.rules.history import spells
from dialtrace.rules.location import location_of
from dialtrace.rules.rollups import Rollup
from dialtrace.text import counted

MOST_INCIDENTS = 1000  # the latest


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
        summary=finding.summary if whole else own,
        start_us=min(s.stall_time or s.first_us for s in bad),
        end_us=None if lasts else max(s.active_us for s in bad),
        culprits=culprits,
        affected=finding.affected if whole else tuple(islice(victims, MOST_AFFECTED)),
        location=location_of(bad),
        paths=paths_of(bad),
    )


def _of(case: Case, claim: Claim) -> Iterator[Incident]:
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
        yield _incident(case, finding, bad, whole=len(parts) == 1, lasts=claim.is_fault)


def incidents(case: Case, claims: Iterable[Claim]) -> tuple[Incident, ...]:
    found = sorted(
        (one for claim in claims for one in _of(case, claim)), key=lambda one: (one.start_us, one.id)
    )
    return tuple(found[-MOST_INCIDENTS:])
