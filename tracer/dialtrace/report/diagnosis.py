"""A diagnosis as text for a terminal, JSON for a program, and Markdown for a bug report."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from dialtrace.rules.case import grouped
from dialtrace.rules.diagnosis import Confidence, Diagnosis, Evidence, Finding, Party, Severity, Verdict
from dialtrace.rules.wording import frames, label, listing
from dialtrace.text import counted, duration, moment, printable, utc

PARTIES_LISTED = 5
CLOCK_NOTICED_US = 10_000


def _iso(time_us: int | None) -> str | None:
    return None if time_us is None else moment(time_us).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _party(party: Party) -> dict[str, str | None]:
    return {"address": party.address, "name": party.name}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "summary": finding.summary,
        "culprits": [_party(party) for party in finding.culprits],
        "affected": [_party(party) for party in finding.affected],
        "evidence": [
            {
                "text": item.text,
                "confidence": item.confidence,
                "time": _iso(item.time_us),
                "frames": item.frames,
                "node": item.node,
            }
            for item in finding.evidence
        ],
        "next_steps": finding.next_steps,
        "location": finding.location,
        "scope": finding.scope,
        "display_filter": finding.display_filter,
    }


def as_json(diagnosis: Diagnosis) -> str:
    document = {
        "verdict": diagnosis.verdict,
        "summary": diagnosis.headline,
        "findings": [_finding(finding) for finding in diagnosis.findings],
        "skipped": [{"id": entry.id, "needs": entry.needs} for entry in diagnosis.skipped],
        "incomplete": diagnosis.incomplete,
        "connections": diagnosis.connections,
        "start_time": _iso(diagnosis.start_us),
        "end_time": _iso(diagnosis.end_us),
        "clock_offsets_us": dict(diagnosis.clock_offsets_us),
    }
    return json.dumps(document, indent=2) + "\n"


def _parties(parties: Sequence[Party]) -> str:
    return listing(map(label, parties), PARTIES_LISTED)


def _evidence(item: Evidence) -> str:
    if not item.frames:
        return item.text
    cited = frames(item)
    return f"{item.text} {cited[0].upper()}{cited[1:]}."


def _facts(finding: Finding) -> Iterator[tuple[str, list[str]]]:
    """A finding's sections, as a heading and its items."""
    sections = {
        "Culprit" + "s" * (len(finding.culprits) > 1): [_parties(finding.culprits)],
        "Affected": [_parties(finding.affected)],
        "Location": [finding.location or ""],
        "Seen": [_evidence(item) for item in finding.evidence if item.confidence == Confidence.OBSERVED],
        "Inferred": [item.text for item in finding.evidence if item.confidence == Confidence.INFERRED],
        "Next": list(finding.next_steps),
    }
    return ((heading, items) for heading, items in sections.items() if any(items))


def _trace(diagnosis: Diagnosis) -> Iterator[tuple[str, list[str]]]:
    """What the verdict rests on, and what it leaves out."""
    if diagnosis.start_us is not None and diagnosis.end_us is not None:
        yield "Traced", [f"{duration(diagnosis.end_us - diagnosis.start_us)} from {utc(diagnosis.start_us)}"]
    if len(diagnosis.clock_offsets_us) > 1:
        yield "Clocks", [_clocks(diagnosis.clock_offsets_us)]
    if diagnosis.incomplete:
        yield "Lost", list(diagnosis.incomplete)
    by_need = grouped(diagnosis.skipped, lambda entry: entry.needs)
    if by_need:
        yield (
            "Not checked",
            [f"{', '.join(e.id for e in own)}: needs {need}" for need, own in by_need.items()],
        )


def _clocks(offsets_us: Sequence[tuple[str, int | None]]) -> str:
    """The nodes whose clocks are furthest off, and those whose offset is unknown."""
    known = sorted(((us, node) for node, us in offsets_us if us is not None), key=lambda pair: -abs(pair[0]))
    off = [f"{printable(node)} {us / 1e6:+.3f} s" for us, node in known if abs(us) >= CLOCK_NOTICED_US]
    unknown = [printable(node) for node, us in offsets_us if us is None]
    parts = [f"corrected for {listing(off, PARTIES_LISTED)}"] if off else []
    if len(known) > 1 and not off:
        parts.append(f"agree to within {duration(CLOCK_NOTICED_US)}")
    if unknown:
        parts.append(f"unknown for {listing(unknown, PARTIES_LISTED)}, with no handshake to match")
    return "; ".join(parts)


def _wrapped(text: str, width: int, first: str, rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_on_hyphens=False,
    )


def _section(heading: str, items: list[str], width: int, indent: str) -> list[str]:
    if len(items) == 1 and len(heading) <= len("Culprits"):
        return _wrapped(items[0], width, f"{indent}{heading + ':':<10}")
    return [
        f"{indent}{heading}:",
        *(line for item in items for line in _wrapped(item, width, f"{indent}  - ")),
    ]


def as_text(diagnosis: Diagnosis, width: int = 80, *, brief: bool = False) -> str:
    """The verdict first. `brief` leaves out the evidence, to fit under a table."""
    width = max(width, 40)
    lines = _wrapped(f"{diagnosis.verdict.upper()}: {diagnosis.headline}", width, "")
    for finding in diagnosis.findings:
        lines += ["", f"{finding.id} ({finding.severity}, {finding.confidence})"]
        lines += _wrapped(f"{finding.summary}.", width, "  ")
        if finding.severity == Severity.NOTE:
            continue
        for heading, items in list(_facts(finding))[: 1 if brief else None]:
            lines += _section(heading, items, width, "  ")
        if finding.display_filter and not brief:
            lines += _section("Filter", [finding.display_filter], width, "  ")
    closing = [
        line
        for heading, items in _trace(diagnosis)
        if not brief or heading in ("Clocks", "Lost")
        for line in _section(heading, items, width, "")
    ]
    if brief and diagnosis.verdict == Verdict.FAULT:
        closing.append("`dialtrace diagnose` on a capture or a -w file gives evidence and next steps.")
    return "\n".join([*lines, *[""] * bool(closing), *closing]) + "\n"


def _escaped(text: str) -> str:
    """Names come from packets and YAML, so nothing in them may act as Markdown, HTML or a mention."""
    return re.sub(r"([\\`*_\[\]<>|~&!#@$])", r"\\\1", printable(text))


def _bullets(sections: Iterator[tuple[str, list[str]]]) -> Iterator[str]:
    for heading, items in sections:
        if len(items) == 1:
            yield f"- **{heading}:** {_escaped(items[0])}"
        else:
            yield f"- **{heading}:**"
            yield from (f"  - {_escaped(item)}" for item in items)


def as_markdown(diagnosis: Diagnosis) -> str:
    lines = [f"# dialtrace: {diagnosis.verdict}", "", _escaped(diagnosis.headline)]
    for finding in diagnosis.findings:
        lines += ["", f"## {finding.id} ({finding.severity}, {finding.confidence})", ""]
        lines += [f"{_escaped(finding.summary)}.", "", *_bullets(_facts(finding))]
        if finding.display_filter:
            lines += ["", "Wireshark display filter:", "", f"    {finding.display_filter}"]
    lines += ["", "## The trace", "", f"- **Checked:** {counted(len(diagnosis.checked), 'rule')}"]
    return "\n".join([*lines, *_bullets(_trace(diagnosis))]) + "\n"
