"""One finding: what it says, the connections that prove it, and what to do next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.rules.diagnosis import Confidence, Evidence, Finding, Severity
from dialtrace.rules.wording import frames
from dialtrace.text import counted, printable
from dialtrace_tui.lines import (
    BLANK,
    Ink,
    Line,
    Span,
    beside,
    clock,
    heading,
    joined,
    labelled,
    linked,
    width_of,
    wrapped,
)
from dialtrace_tui.page import Document, Page, Sheet
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import chart, since_when
from dialtrace_tui.pages.connection import LOCATIONS, ConnectionPage, position_of
from dialtrace_tui.pages.connections import ConnectionsPage, note, totals_of
from dialtrace_tui.scene import TALL, WIDE, Scene, keys_of
from dialtrace_tui.trace.rows import Row

_MOST_PARTIES = 12
_LEAST_ENDS = 24


@dataclass(frozen=True)
class FindingPage(Page):
    id: str
    first_culprit: str | None
    twin: int  # tells apart findings that agree in both
    last_known: Finding = field(compare=False)

    @property
    def title(self) -> str:
        return self.id

    def rows(self, scene: Scene) -> pa.Table:
        return scene.rows(keys_of(self.findings(scene)[0]))

    def findings(self, scene: Scene) -> Sequence[Finding]:
        return [self._current(scene) or self.last_known]

    def display_filter(self) -> str | None:
        return self.last_known.display_filter

    def lay_out(self, scene: Scene) -> Sheet:
        (finding,), width = self.findings(scene), scene.width
        lines = [title_line(finding)]
        if self._current(scene) is None:
            lines += wrapped(
                [Span("The rules no longer report this. It is shown as it last stood.", Ink.WARN)], width
            )
        lines += [
            *wrapped([Span(finding.summary)], min(width, WIDE)),
            BLANK,
            *parties(finding, width, _MOST_PARTIES),
        ]
        if finding.affected:
            lines += labelled(
                "Affected", wording.parties(finding.affected, 12 if scene.height >= TALL else 3), width
            )
        lines += _proof(finding, scene)
        lines += evidence_and_advice(finding, width)
        lines += _section("Timeline", _timeline(finding, scene), width)
        if finding.display_filter:
            lines += _section("Wireshark", wrapped(finding.display_filter, width), width)
        return Document(lines)

    def _current(self, scene: Scene) -> Finding | None:
        return next((page.last_known for page in finding_pages(scene.findings) if page == self), None)


def finding_pages(findings: Sequence[Finding]) -> list[FindingPage]:
    seen: dict[tuple[str, str | None], int] = {}
    pages = []
    for finding in findings:
        key = (finding.id, finding.culprits[0].address if finding.culprits else None)
        seen[key] = seen.get(key, 0) + 1
        pages.append(FindingPage(*key, seen[key], finding))
    return pages


def title_line(finding: Finding, link: Page | None = None) -> Line:
    fault = finding.severity is Severity.FAULT
    title = [Span(f"{'✗' if fault else 'i'} {finding.id}", Ink.BAD if fault else Ink.WARN, link)]
    return joined([title, [Span(f"{finding.severity}, {finding.confidence}", Ink.FAINT)]], "  ")


def parties(finding: Finding, width: int, most: int) -> Iterator[Line]:
    if finding.culprits:
        label = "Culprits" if len(finding.culprits) > 1 else "Culprit"
        yield from labelled(label, wording.parties(finding.culprits, most), width)
    if finding.location:
        yield from labelled(
            "Where", f"The connect {LOCATIONS[finding.location]} ({finding.location}).", width
        )


def evidence_and_advice(finding: Finding, width: int, most: int | None = None) -> list[Line]:
    half = width // 2 - 2 if width >= WIDE else width
    facts = [line for one in finding.evidence[:most] for line in _evidence_lines(one, half)]
    steps = [
        wrapped(step, half, [Span(f"{n}. ", Ink.ACCENT)]) for n, step in enumerate(finding.next_steps, 1)
    ]
    evidence = _section("Evidence", facts, half)
    advice = _section("Next steps", [line for step in steps for line in step], half)
    return beside(evidence, advice, half + 4) if width >= WIDE else [*evidence, *advice]


def _evidence_lines(evidence: Evidence, width: int) -> list[Line]:
    time = clock(evidence.time_us)
    sources = [] if time == "-" or time in evidence.text else [f"{time} UTC"]
    if evidence.frames:
        sources.append(frames(evidence))
    spans = [Span("Inferred: ", Ink.WARN)] if evidence.confidence is Confidence.INFERRED else []
    spans += [Span(evidence.text), Span(f" ({'; '.join(sources)})" if sources else "", Ink.FAINT)]
    return wrapped(spans, width, [Span("• ", Ink.ACCENT)])


def _section(title: str, lines: Sequence[Line], width: int) -> list[Line]:
    return [BLANK, heading(title, width), *lines] if lines else []


def _example(row: Row, scene: Scene) -> Line:
    """What went wrong is the point of the line: the names give way to it, and so does "connected"."""
    outcome, remark = Span(printable(row["handshake"]), wording.outcome_ink(row["handshake"])), note(row)
    remark = remark._replace(text=printable(remark.text))
    parts = [remark] if wording.mark_of_connection(row) is wording.FAILING else [outcome, remark]
    what = joined(([part] for part in parts if part.text), "  ")
    lead = [Span("▸ ", Ink.ACCENT), Span(f"{clock(row['start_time'])}  ")]
    ends = wording.short_path(row, scene, max(_LEAST_ENDS, scene.width - 12 - width_of([*lead, *what])))
    return linked([*lead, Span(f"{ends}  "), *what], ConnectionPage.of(row))


def _proof(finding: Finding, scene: Scene) -> list[Line]:
    """Links to an example or a few, and to all of the finding's connections."""
    rows = scene.snapshot.rows
    links: list[Line] = []
    for example in finding.examples[:8]:
        position = position_of(rows, example)
        if position is not None and len(links) < (5 if scene.height >= TALL else 1):
            links.append(_example(Row(rows, position), scene))
    keys, paths = keys_of(finding), scene.snapshot.paths
    paths = paths.filter(pc.is_in(paths["path"], keys))
    if paths.num_rows:
        text = f"{counted(totals_of(paths)['attempts'], 'connection')} on {counted(paths.num_rows, 'path')}"
        page = ConnectionsPage("connections", tuple(keys.to_pylist()))
        links.append(linked([Span("▸ ", Ink.ACCENT), Span(text)], page))
    return [
        [Span(("" if number else "Proof").ljust(10), Ink.FAINT), *link] for number, link in enumerate(links)
    ]


def _timeline(finding: Finding, scene: Scene) -> list[Line]:
    keys, paths = keys_of(finding), scene.snapshot.paths
    timeline, totals = (
        scene.snapshot.timeline.only(keys),
        totals_of(paths.filter(pc.is_in(paths["path"], keys))),
    )
    if not timeline.cells.num_rows:
        return []
    since = since_when(timeline, totals, scene.width)
    return [*since, *chart(timeline, scene.width, 3 if scene.height >= TALL else 1)]
