"""The report as Markdown, to paste into a ticket."""

from collections.abc import Iterable, Iterator

from dialtrace.report import wording
from dialtrace.report.contents import MOST_WITH_PROOF, Grid, Ladder, Proof, ReportContents
from dialtrace.report.ladder import RungKind, Tone
from dialtrace.report.plain import code, escaped, markdown_table
from dialtrace.report.strips import MEANINGS, marks
from dialtrace.text import counted, printable, utc

_STEPS = 60
_MARKS = {Tone.BAD: "✗", Tone.WARN: "!", Tone.GOOD: "✓"}
_ARROWS = {
    RungKind.OUT: "------->",
    RungKind.BACK: "<-------",
    RungKind.OUT_LOST: "-----x  ",
    RungKind.BACK_LOST: "  x-----",
    RungKind.NOTE: " " * 8,
}

Block = list[str]


def as_markdown(report: ReportContents) -> str:
    return "\n\n".join("\n".join(block) for block in _blocks(report) if block) + "\n"


def _blocks(report: ReportContents) -> Iterator[Block]:
    diagnosis = report.diagnosis
    yield [f"# dialtrace: {diagnosis.verdict}"]
    yield [escaped(diagnosis.headline)]
    for number, finding in enumerate(diagnosis.findings):
        yield [f"## {finding.id} ({finding.severity}, {finding.confidence})"]
        yield [escaped(wording.sentence(finding.summary))]
        yield _bullets(wording.finding_facts(finding))
        if number < MOST_WITH_PROOF:
            yield from _proof(report.proof(finding.paths, finding.examples))
    for number, trouble in enumerate(diagnosis.unexplained):
        yield ["## Unexplained"]
        yield [escaped(wording.sentence(trouble.summary))]
        yield _bullets(wording.unexplained_facts(trouble))
        if number < MOST_WITH_PROOF:
            yield from _proof(report.proof(trouble.paths))
    if diagnosis.incidents:
        yield ["## Incidents"]
    for incident in diagnosis.incidents:
        yield [f"**{incident.id}**, {wording.period(incident)}"]
        yield _bullets(wording.blame(incident))
    yield from _grid("## Who reaches whom", report.path_grid())
    yield from _timeline(report)
    yield from _grid("## DNS lookups", report.lookup_grid())
    yield ["## The trace"]
    ran = [
        ("Checked", [counted(len(diagnosis.checked), "rule")]),
        ("Version", [f"dialtrace {report.version}"]),
    ]
    yield _bullets([*wording.trace_facts(diagnosis), *ran])
    if diagnosis.next_steps:
        yield ["## Next"]
        yield [f"- {_step(step)}" for step in diagnosis.next_steps]


def _step(step: str) -> str:
    words, command = wording.step_and_command(step)
    return f"{escaped(words)} {code(command)}".strip() if command else escaped(step)


def _bullets(facts: Iterable[tuple[str, list[str]]]) -> Block:
    lines = []
    for heading, items in facts:
        texts = list(map({"Next": _step, "Filter": code, "More": code}.get(heading, escaped), items))
        if len(texts) == 1:
            lines.append(f"- **{heading}:** {texts[0]}")
        else:
            lines += [f"- **{heading}:**", *(f"  - {text}" for text in texts)]
    return lines


def _grid(heading: str, grid: Grid) -> Iterator[Block]:
    if grid.rows:
        yield [heading]
        yield markdown_table(
            ["", *grid.titles], ([_MARKS.get(tone, ""), *cells] for tone, cells in grid.rows)
        )
        yield [f"And {grid.left_out:,} more."] if grid.left_out else []


def _verbatim(lines: Iterable[str]) -> Block:
    """Indented, since no text can end such a block as it could a fenced one."""
    return [f"    {printable(line)}".rstrip() for line in lines]


def _ladder(ladder: Ladder) -> Block:
    steps = (f"{time:>8} |{_ARROWS[rung.kind]}| {rung.text}" for time, rung in ladder.steps)
    return _verbatim(
        [f"client: {ladder.client}", f"server: {ladder.server}", "", "    client        server", *steps]
    )


def _proof(proof: Proof) -> Iterator[Block]:
    if proof.ladder:
        yield ["### One connection that shows it"]
        yield _ladder(proof.ladder)
    yield from _grid(f"### {proof.title}", proof.connections)
    yield from _grid("### Healthy peers", proof.peers)


def _timeline(report: ReportContents) -> Iterator[Block]:
    if timelines := report.timelines(_STEPS):
        span = timelines[0][1]
        yield ["## Timeline"]
        legend = ", ".join(f"{code(mark)} {meaning}" for (mark, _), meaning in MEANINGS.items())
        yield [f"From {utc(span.start_us)} to {utc(span.end_us)}: {legend}."]
        yield _verbatim(
            line
            for title, series in timelines
            for line in (title, "".join(mark for mark, _ in marks(series)))
        )
