"""From a case to its diagnosis. `healthy` needs nothing to be wrong, unexplained or missing."""

from dialtrace.rules import holes, leftovers, tunnels
from dialtrace.rules.arbiter import RULE_IDS, settle
from dialtrace.rules.case import Case, total
from dialtrace.rules.claims import Claim
from dialtrace.rules.control_plane import applications, set_aside
from dialtrace.rules.diagnosis import Diagnosis, Finding, Unexplained, Verdict
from dialtrace.rules.incidents import incidents
from dialtrace.rules.logged.pasted import transcripts
from dialtrace.rules.lookalikes import fallbacks
from dialtrace.text import counted, printable

MOST_NOTES = 20
MOST_UNEXPLAINED = 20


def _findings(claims: list[Claim]) -> list[Finding]:
    return [claim.finding for claim in claims if claim.finding]


def _scope(case: Case) -> str:
    if not case.rollups:
        return (
            counted(total(case.lookups), "lookup")
            if case.lookups
            else "the cluster's objects; no traffic was seen"
        )
    connections = counted(total(case.rollups), "connection")
    return (
        f"{connections}, none of them the control plane's"
        if len(applications(case)) == len(case.rollups)
        else connections
    )


def _decide(case: Case, faults: int, unexplained: int, checked: int, past: int) -> tuple[Verdict, str]:
    scope = _scope(case)
    if faults:
        return Verdict.FAULT, f"{counted(faults, 'fault')} in {scope}"
    if unexplained:
        return Verdict.INCONCLUSIVE, f"{counted(unexplained, 'problem')} that no rule explains, in {scope}"
    if not checked:
        nothing = "Nothing to judge: no traffic was seen, and there is too little cluster context"
        return Verdict.INCONCLUSIVE, "Too little to judge" if case.rollups or case.lookups else nothing
    if lack := holes.why_too_little(case.info) or (
        case.cluster.incomplete and "the cluster's listing was cut short"
    ):
        return Verdict.INCONCLUSIVE, f"No fault in {scope}, but {lack}"
    over = f"; {counted(past, 'earlier incident')} ended" if past else ""
    return Verdict.HEALTHY, f"{counted(checked, 'rule')} found no fault in {scope}{over}"


def _bounded(unexplained: list[Unexplained]) -> tuple[Unexplained, ...]:
    rest = len(unexplained) - MOST_UNEXPLAINED
    return (*unexplained[:MOST_UNEXPLAINED], *([Unexplained(f"And {rest:,} more")] if rest > 0 else []))


def diagnosis_of(case: Case, forgotten: int = 0) -> Diagnosis:
    """`forgotten` connections are no longer among the case's."""
    settled = settle(case, set_aside(case))
    text = None
    if case.logged or transcripts(case.info):
        from dialtrace.rules.logged.settlement import settle_text  # its patterns take a while to compile

        text = settle_text(case, settled.claims)
        settled.skipped = text.skipped(settled.skipped, traced=bool(case.rollups or case.lookups))
        settled.claims, settled.unexplained = text.claims, [*settled.unexplained, *text.unexplained]
    accounted_for = {s for claim in settled.claims for s in claim.accounts_for}
    noted = {s for claim in settled.claims for s in claim.shows}
    past, left = leftovers.sort_out(case, set_aside(case) | accounted_for, noted)
    faults = _findings([claim for claim in settled.claims if claim.is_fault])
    notes = _findings([*(claim for claim in settled.claims if not claim.is_fault), *past])
    if len(notes) < MOST_NOTES:
        elsewhere = applications(case) - accounted_for - noted - fallbacks(case)
        notes += _findings(list(leftovers.application_notes(case, elsewhere)))
    unexplained = [*left, *settled.unexplained, *leftovers.unhealthy_objects(case, faults)]
    checked = tuple(one for one in RULE_IDS if all(one != entry.id for entry in settled.skipped))
    spells = incidents(case, settled.claims, past)
    verdict, headline = _decide(case, len(faults), len(unexplained), len(checked), len(spells))
    if text and not (case.rollups or case.lookups):
        verdict, headline = text.decide(len(faults), len(unexplained))
    info = case.info
    incomplete = (*holes.what_is_missing(info), *map(printable, case.cluster.incomplete))
    return Diagnosis(
        verdict=verdict,
        headline=headline + ("; the data is incomplete." if incomplete else "."),
        findings=(*faults, *notes[:MOST_NOTES]),
        skipped=tuple(settled.skipped),
        checked=checked,
        incomplete=incomplete,
        tunnels=tuple(agent.told(case) for agent in tunnels.agents(case) if agent.named),
        clock_offsets_us=tuple((part.node, part.offset_us) for part in info.parts if part.node),
        connections=total(case.rollups) + forgotten,
        start_us=info.start_us,
        end_us=info.clock_us,
        unexplained=_bounded(unexplained),
        incidents=spells,
        next_steps=text.next_steps if text else (),
    )
