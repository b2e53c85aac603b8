"""One finding: what it says, the connections that prove it, and what to do next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.report.recent import ArrowRow, position_of
from dialtrace.report.snapshot import keys_of
from dialtrace.report.wording import citation, culprit_title, where
from dialtrace.rules.diagnosis import Confidence, Evidence, Finding, Incident, Severity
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
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import chart, since_when
from dialtrace_tui.pages.connection import ConnectionPage
from dialtrace_tui.pages.connections import ConnectionsPage, note, totals_of
from dialtrace_tui.pages.lookups import LookupsPage
from dialtrace_tui.pages.manual import explain_link
from dialtrace_tui.view import TALL, WIDE, View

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

    @property
    def fault_id(self) -> str:
        return self.id

    def rows(self, view: View) -> pa.Table:
        return view.rows(keys_of(self.findings(view)[0].paths))

    def findings(self, view: View) -> Sequence[Finding]:
        return [self._current(view) or self.last_known]

    def display_filter(self) -> str | None:
        return self.last_known.display_filter

    def lay_out(self, view: View) -> PageContent:
        (finding,), width = self.findings(view), view.width
        lines = [title_line(finding)]
        if self._current(view) is None:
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
                "Affected", wording.parties(finding.affected, 12 if view.height >= TALL else 3), width
            )
        if finding.absorbed:
            lines += labelled("Explains", ", ".join(finding.absorbed), width)
        lines += _proof(finding, view)
        lines += evidence_and_advice(finding, width)
        lines += _section("Timeline", _timeline(finding, view), width)
        if finding.display_filter:
            lines += _section("Wireshark", wrapped(finding.display_filter, width), width)
        return StaticContent([*lines, BLANK, explain_link(finding.id)])

    def _current(self, view: View) -> Finding | None:
        return next((page.last_known for page in finding_pages(view.findings) if page == self), None)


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


def parties(finding: Finding | Incident, width: int, most: int) -> Iterator[Line]:
    if finding.culprits:
        yield from labelled(culprit_title(finding), wording.parties(finding.culprits, most), width)
    if finding.location:
        yield from labelled("Where", where(finding.location), width)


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
    if cited := citation(evidence):
        sources.append(cited)
    spans = [Span("Inferred: ", Ink.WARN)] if evidence.confidence is Confidence.INFERRED else []
    spans += [Span(evidence.text), Span(f" ({'; '.join(sources)})" if sources else "", Ink.FAINT)]
    return wrapped(spans, width, [Span("• ", Ink.ACCENT)])


def _section(title: str, lines: Sequence[Line], width: int) -> list[Line]:
    return [BLANK, heading(title, width), *lines] if lines else []


def _example(row: ArrowRow, view: View) -> Line:
    """What went wrong is the point of the line: the names give way to it, and so does "connected"."""
    outcome, remark = Span(printable(row["result"]), wording.outcome_ink(row["result"])), note(row)
    remark = remark._replace(text=printable(remark.text))
    parts = [remark] if wording.mark_of_connection(row) is wording.FAILING else [outcome, remark]
    what = joined(([part] for part in parts if part.text), "  ")
    lead = [Span("▸ ", Ink.ACCENT), Span(f"{clock(row['start_time'])}  ")]
    ends = wording.short_path(row, view, max(_LEAST_ENDS, view.width - 12 - width_of([*lead, *what])))
    return linked([*lead, Span(f"{ends}  "), *what], ConnectionPage.of(row))


def _proof(finding: Finding, view: View) -> list[Line]:
    """Links to an example or a few, and to all of the finding's connections."""
    rows = view.snapshot.rows
    links: list[Line] = []
    for example in finding.examples[:8]:
        position = position_of(rows, example)
        if position is not None and len(links) < (5 if view.height >= TALL else 1):
            links.append(_example(ArrowRow(rows, position), view))
    keys, paths = keys_of(finding.paths), view.snapshot.paths
    paths = paths.filter(pc.is_in(paths["path"], keys))
    if paths.num_rows:
        text = f"{counted(totals_of(paths)['attempts'], 'connection')} on {counted(paths.num_rows, 'path')}"
        page = ConnectionsPage("connections", tuple(keys.to_pylist()))
        links.append(linked([Span("▸ ", Ink.ACCENT), Span(text)], page))
    if finding.names and view.snapshot.lookups.num_rows:
        links.append(
            linked([Span("▸ ", Ink.ACCENT), Span(f"the lookups of {finding.names[0]}")], LookupsPage())
        )
    return [
        [Span(("" if number else "Proof").ljust(10), Ink.FAINT), *link] for number, link in enumerate(links)
    ]


def _timeline(finding: Finding, view: View) -> list[Line]:
    keys = keys_of(finding.paths)
    timeline, totals = view.narrowed.timeline.only(keys), totals_of(view.paths(keys))
    if not timeline.cells.num_rows:
        return []
    since = since_when(timeline, totals, view.width)
    return [*since, *chart(timeline, view.width, 3 if view.height >= TALL else 1)]
