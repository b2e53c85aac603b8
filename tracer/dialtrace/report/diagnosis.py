"""A diagnosis as text for a terminal, and as JSON for a program."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dialtrace.cluster.model import Cluster
from dialtrace.report import wording
from dialtrace.report.plain import text_facts, wrapped
from dialtrace.report.wording import iso, sentence
from dialtrace.rules.diagnosis import Diagnosis, Finding, Incident, Party, Severity, Verdict

_BRIEF_INCIDENTS = 3


def party_fields(party: Party) -> dict[str, str | None]:
    return {"address": party.address, "name": party.name} | ({"zone": party.zone} if party.zone else {})


def _blame(trouble: Finding | Incident) -> dict[str, Any]:
    return {
        "culprits": [party_fields(party) for party in trouble.culprits],
        "affected": [party_fields(party) for party in trouble.affected],
        "location": trouble.location,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "summary": finding.summary,
        **_blame(finding),
        "absorbed": finding.absorbed,
        "evidence": [
            {
                "text": item.text,
                "confidence": item.confidence,
                "time": iso(item.time_us),
                "frames": item.frames,
                "node": item.node,
                "file": item.origin,
                "lines": item.lines,
            }
            for item in finding.evidence
        ],
        "next_steps": finding.next_steps,
        "scope": finding.scope,
        "display_filter": finding.display_filter,
    }


def as_json(diagnosis: Diagnosis) -> str:
    document = {
        "verdict": diagnosis.verdict,
        "summary": diagnosis.headline,
        "findings": [_finding(finding) for finding in diagnosis.findings],
        "unexplained": [
            {
                "summary": trouble.summary,
                "parties": [party_fields(party) for party in trouble.parties],
                "next_steps": trouble.next_steps,
            }
            for trouble in diagnosis.unexplained
        ],
        "incidents": [
            {
                "id": incident.id,
                "summary": incident.summary,
                "start_time": iso(incident.start_us),
                "end_time": iso(incident.end_us),
                **_blame(incident),
            }
            for incident in diagnosis.incidents
        ],
        "skipped": [{"id": entry.id, "needs": entry.needs} for entry in diagnosis.skipped],
        "incomplete": diagnosis.incomplete,
        "connections": diagnosis.connections,
        "start_time": iso(diagnosis.start_us),
        "end_time": iso(diagnosis.end_us),
        "clock_offsets_us": dict(diagnosis.clock_offsets_us),
        "next_steps": diagnosis.next_steps,
    }
    return json.dumps(document, indent=2) + "\n"


def _findings(diagnosis: Diagnosis, width: int, brief: bool) -> Iterator[list[str]]:
    for finding in diagnosis.findings:
        most = 0 if finding.severity == Severity.NOTE else 1 if brief else None
        yield [
            f"{finding.id} ({finding.severity}, {finding.confidence})",
            *wrapped(sentence(finding.summary), width, "  "),
            *text_facts(islice(wording.finding_facts(finding), most), width, "  "),
        ]
    for trouble in diagnosis.unexplained:
        yield [
            "unexplained",
            *wrapped(sentence(trouble.summary), width, "  "),
            *(() if brief else text_facts(wording.unexplained_facts(trouble), width, "  ")),
        ]


def _incidents(diagnosis: Diagnosis, width: int, brief: bool) -> list[str]:
    """One that is not over is also a finding, which has said the rest."""
    listed = [one for one in diagnosis.incidents if one.end_us is not None or not brief]
    earlier = max(0, len(listed) - _BRIEF_INCIDENTS) if brief else 0
    lines = [f"  {earlier:,} earlier ones are left out here."] if earlier else []
    for incident in listed[earlier:]:
        lines += wrapped(f"{incident.id}: {wording.period(incident)}", width, "  ")
        facts = wording.blame(incident)
        lines += text_facts(islice(facts, 1 if brief or incident.end_us is None else None), width, "    ")
    return ["Incidents:", *lines] if lines else []


def as_text(diagnosis: Diagnosis, width: int = 80, *, brief: bool = False, height: int | None = None) -> str:
    """The verdict first, and again once it has scrolled off a screen of this `height`.

    `brief` leaves out the evidence, to fit under a table.
    """
    width = max(width, 40)
    verdict = wrapped(f"{diagnosis.verdict.upper()}: {diagnosis.headline}", width)
    facts = (
        fact for fact in wording.trace_facts(diagnosis) if not brief or fact[0] in ("Clocks", "Incomplete")
    )
    closing = list(text_facts(facts, width))
    if brief and diagnosis.verdict == Verdict.FAULT:
        closing.append("`dialtrace diagnose` on a capture or a -w file gives evidence and next steps.")
    steps = list(text_facts([("Next", list(diagnosis.next_steps))], width)) if diagnosis.next_steps else []
    blocks = [verdict, *_findings(diagnosis, width, brief), _incidents(diagnosis, width, brief), closing]
    if height is not None and sum(len(block) + 1 for block in (*blocks, steps) if block) > height:
        blocks.append(
            verdict + [line for one in _findings(diagnosis, width, True) for line in one][: height // 3]
        )
    return "\n\n".join("\n".join(block) for block in (*blocks, steps) if block) + "\n"


def as_markdown(diagnosis: Diagnosis) -> str:
    """With none of the trace's traffic, which `as_document` can add."""
    from dialtrace.report.document import as_document
    from dialtrace.report.snapshot import Snapshot

    return as_document("markdown", Snapshot(diagnosis=diagnosis), Cluster())
