"""What `compare` found, as text, JSON and Markdown."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from dialtrace.report import wording
from dialtrace.report.comparison import FaultChange, FixStatus
from dialtrace.report.diagnosis import party_fields
from dialtrace.report.plain import escaped, markdown_table, text_facts, wrapped
from dialtrace.rules.diagnosis import Diagnosis
from dialtrace.text import counted

# The worst news gives the verdict.
_VERDICTS = {
    FixStatus.STILL: ("not fixed", "still there"),
    FixStatus.NEW: ("not fixed", "new"),
    FixStatus.UNTESTED: ("untested", "not tested"),
    FixStatus.FIXED: ("fixed", "fixed"),
}


def _headline(changes: Sequence[FaultChange]) -> str:
    if not changes:
        return "NOTHING TO COMPARE: neither trace has a fault."
    counts = Counter(change.status for change in changes)
    told = ", ".join(f"{counted(count, 'fault')} {_VERDICTS[status][1]}" for status, count in counts.items())
    return f"{_VERDICTS[changes[0].status][0].upper()}: {told}."


def _result(change: FaultChange) -> str:
    text = ". ".join(part[0].upper() + part[1:] for part in (change.figures, change.reason) if part)
    found_in_context = {FixStatus.FIXED: "The cluster context no longer shows it"}
    return wording.sentence(text or found_in_context.get(change.status, "The cluster context shows it"))


def _traces(before: Diagnosis, after: Diagnosis) -> list[tuple[str, list[str]]]:
    facts = []
    for title, diagnosis in (("Before", before), ("After", after)):
        span = dict(wording.trace_facts(diagnosis)).get("Traced", [])
        seen = [counted(diagnosis.connections, "connection")] if diagnosis.connections else []
        facts.append((title, ["; ".join([diagnosis.verdict, *seen, *span])]))
    doubts = {"Unexplained": [one.summary for one in after.unexplained], "Incomplete": list(after.incomplete)}
    return facts + [(f"{title} after", items) for title, items in doubts.items() if items]


def as_text(changes: Sequence[FaultChange], before: Diagnosis, after: Diagnosis, width: int) -> str:
    lines = wrapped(_headline(changes), width)
    for change in changes:
        finding = change.finding
        was = "Was" if change.status in (FixStatus.FIXED, FixStatus.UNTESTED) else "Now"
        facts = [
            (wording.culprit_title(finding), [wording.parties(finding.culprits)]),
            (was, [finding.summary]),
        ]
        lines += ["", f"{finding.id}: {change.status}", *wrapped(_result(change), width, "  ")]
        lines += text_facts(facts, width, "  ")
    return "\n".join([*lines, "", *text_facts(_traces(before, after), width)]) + "\n"


def as_markdown(changes: Sequence[FaultChange], before: Diagnosis, after: Diagnosis) -> str:
    rows = [
        (change.finding.id, wording.parties(change.finding.culprits), change.status, _result(change))
        for change in changes
    ]
    table = [*markdown_table(("Fault", "Culprits", "Status", "Counts"), rows), ""] if rows else []
    traces = [f"- **{title}:** {escaped(item)}" for title, items in _traces(before, after) for item in items]
    return "\n".join(["# dialtrace compare", "", _headline(changes), "", *table, *traces]) + "\n"


def as_json(changes: Sequence[FaultChange], before: Diagnosis, after: Diagnosis) -> str:
    document = {
        "summary": _headline(changes),
        "findings": [
            {
                "id": change.finding.id,
                "culprits": [party_fields(party) for party in change.finding.culprits],
                "status": change.status,
                "summary": _result(change),
                "before": asdict(change.before),
                "after": asdict(change.after),
            }
            for change in changes
        ],
        **{
            title: {
                "verdict": diagnosis.verdict,
                "connections": diagnosis.connections,
                "start_time": wording.iso(diagnosis.start_us),
                "end_time": wording.iso(diagnosis.end_us),
            }
            for title, diagnosis in (("before", before), ("after", after))
        },
    }
    return json.dumps(document, indent=2) + "\n"
