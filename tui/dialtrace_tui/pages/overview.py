"""The first screen: the verdict and findings, then who dials whom, then since when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.rules.diagnosis import Diagnosis, Finding, Severity, Tunnels, Verdict
from dialtrace.text import duration
from dialtrace_tui.lines import (
    BLANK,
    Ink,
    Line,
    Span,
    heading,
    joined,
    labelled,
    linked,
    padded,
    width_of,
    wrapped,
)
from dialtrace_tui.page import Document, Page, Sheet
from dialtrace_tui.pages import map as who_dials_whom
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import axis, legend, strip
from dialtrace_tui.pages.ends import foot_line
from dialtrace_tui.pages.finding import evidence_and_advice, finding_pages, parties, title_line
from dialtrace_tui.pages.paths import path_page
from dialtrace_tui.scene import TALL, WIDE, Scene
from dialtrace_tui.trace.feed import Snapshot
from dialtrace_tui.trace.rows import Row

_BADGES = {
    Verdict.FAULT: Ink.BAD_BADGE,
    Verdict.HEALTHY: Ink.GOOD_BADGE,
    Verdict.INCONCLUSIVE: Ink.WARN_BADGE,
}
_LEAST_MAP_HEIGHT = 8
_MOST_FINDINGS = 50
_MOST_WARNINGS = 3
_INDENT = Span("  ")


def badge(diagnosis: Diagnosis, snapshot: Snapshot) -> Span:
    if snapshot.partly_read:
        return Span(" READING ", Ink.WARN_BADGE)
    return Span(f" {diagnosis.verdict.upper()} ", _BADGES[diagnosis.verdict])


@dataclass(frozen=True)
class OverviewPage(Page):
    @property
    def title(self) -> str:
        return "Overview"

    def findings(self, scene: Scene) -> Sequence[Finding]:
        return scene.findings

    def lay_out(self, scene: Scene) -> Sheet:
        diagnosis, paths, width = scene.snapshot.diagnosis, scene.paths(), scene.width
        if diagnosis is None:
            return Document(wording.why_empty(scene))
        lines = [*_verdict(diagnosis, scene), *_findings(scene), *_tunnels(diagnosis.tunnels, scene)]
        if not paths.num_rows:
            # Before the first connect nearly every check is skipped, which is no news.
            waiting = not (scene.snapshot.connections or scene.snapshot.ended)
            return Document(
                [*lines, *wording.why_empty(scene), *([] if waiting else _checks(diagnosis, width))]
            )
        room = scene.height - len(lines) - 3
        matrix = who_dials_whom.Map(
            paths, scene, max(_LEAST_MAP_HEIGHT, room if room < 20 else room * 2 // 3)
        )
        lines += [BLANK, heading("Who dials whom", width, who_dials_whom.LEGEND), *matrix.lines]
        checks = _checks(diagnosis, width)
        spare = scene.height - len(lines) - 4 - (len(checks) if scene.height >= TALL else 0)
        lines += _timelines(paths, scene, max(3, spare))

        def describe(selected: Page | None) -> list[Line]:
            if selected not in matrix.cells:
                return []
            client, server = map(who_dials_whom.describe, matrix.cells[selected])
            return [
                [Span("─" * width, Ink.FAINT)],
                foot_line("Client", client, width),
                foot_line("Server", server, width),
            ]

        return Document([*lines, *checks], describe)


def _verdict(diagnosis: Diagnosis, scene: Scene) -> Iterator[Line]:
    width, info = min(scene.width, WIDE), scene.snapshot.info
    headline = f"So far: {diagnosis.headline}" if scene.snapshot.partly_read else diagnosis.headline
    yield from wrapped([Span(headline, Ink.STRONG)], width, [badge(diagnosis, scene.snapshot), Span(" ")])
    warnings = list(dict.fromkeys([*diagnosis.incomplete, *(info.warnings if info else ())]))
    for warning in warnings[:_MOST_WARNINGS]:
        yield from wrapped([Span(warning, Ink.WARN)], width, [wording.spaced(wording.FAILING)])
    if len(warnings) > _MOST_WARNINGS:
        yield [
            _INDENT,
            Span(f"{len(warnings) - _MOST_WARNINGS} more warnings are printed on leaving.", Ink.WARN),
        ]


def _findings(scene: Scene) -> Iterator[Line]:
    width, pages = min(scene.width, WIDE) - 2, finding_pages(scene.findings)
    roomy = scene.height >= TALL and scene.width >= WIDE and len(pages) <= 3
    if pages:
        yield BLANK
    for number, page in enumerate(pages[:_MOST_FINDINGS]):
        finding = page.last_known
        # Beside a fault, a note must not push the map off a small screen.
        if finding.severity is Severity.NOTE and number and scene.height < TALL:
            yield [title_line(finding, page)[0], Span(f"  {finding.summary}", Ink.FAINT)]
            continue
        body = [*wrapped(finding.summary, width), *parties(finding, width, 3)]
        if roomy and not number:
            body += evidence_and_advice(finding, scene.width - 2, most=4)
        if number:
            yield BLANK
        yield title_line(finding, page)
        yield from ([_INDENT, *line] for line in body)
    if len(pages) > _MOST_FINDINGS:
        yield [Span(f"{len(pages) - _MOST_FINDINGS:,} more are in the report: press e.", Ink.FAINT)]


def _tunnels(every: Sequence[Tunnels], scene: Scene) -> Iterator[Line]:
    if not every:
        return
    short = [one for one in every if one.wanted is not None and one.held < one.wanted]
    faulty = any(
        one.id.startswith("konnectivity") and one.severity is Severity.FAULT for one in scene.findings
    )
    aside = [Span(f"{len(short):,} of {len(every):,} agents short", Ink.FAINT)] if short and every[1:] else []
    yield BLANK
    yield heading("Konnectivity tunnels", scene.width, aside)
    most = 8 if scene.height >= TALL else 3
    ordered = sorted(every, key=lambda one: one.held - (one.wanted or 0))
    for one in ordered[: most if len(every) <= most else most - 1]:
        missing = max(0, (one.wanted or 0) - one.held)
        mark = (
            (wording.FAULT if faulty else wording.FAILING)
            if missing
            else wording.FINE
            if one.wanted
            else wording.NEUTRAL
        )
        gauge = f"{'●' * one.held}{'○' * missing} " if one.held + missing <= 9 else ""
        held = Span(f"{mark.text} {gauge}{one.held} of {one.wanted or '?'} held  ", mark.ink)
        agent, dialled = (
            wording.short_name(scene.names.of(party.address), party.address, scene)
            for party in (one.agent, one.dialled)
        )
        servers = (
            [Span("to ", Ink.FAINT), *wording.parties(one.servers, 3)]
            if one.servers and scene.width >= WIDE
            else []
        )
        yield joined([[held, Span(f"{agent} → {dialled}")], servers], "  ")
    if len(every) > most:
        yield [_INDENT, Span(f"and {len(every) - most + 1:,} more agents, none with fewer", Ink.FAINT)]


def _timelines(paths: pa.Table, scene: Scene, most: int) -> list[Line]:
    total = paths.num_rows
    paths = paths.filter(pc.or_(paths["fault"], pc.greater(paths["attempts"], paths["unseen"])))
    if not paths.num_rows:
        return []
    rows = [Row(paths, index) for index in range(min(most, paths.num_rows))]
    pages = [path_page(row, scene) for row in rows]
    limit = scene.width // 2 - 2
    labels = [
        [wording.spaced(wording.mark_of_path(row)), Span(wording.short_path(row, scene, limit))]
        for row in rows
    ]
    size = max(map(width_of, labels)) + 1
    steps = max(1, scene.width - size - 1)
    timeline = scene.selection.timeline.only(paths["path"].slice(0, most).combine_chunks())
    series = timeline.by_path(steps)
    strips = [strip(series.of(row["path"])) for row in rows]
    lines = [BLANK, heading("Timeline", scene.width, legend(strips))]
    for marks, page, label in zip(strips, pages, labels, strict=True):
        lines.append([*linked(padded(label, size), replace(page, from_timeline=True)), Span(" "), *marks])
    more = f"  and {total - len(rows):,} more: press 2" if total > len(rows) else ""
    return [*lines, [*padded([Span(more, Ink.FAINT)], size + 1), Span(axis(timeline, steps), Ink.FAINT)]]


def _checks(diagnosis: Diagnosis, width: int) -> list[Line]:
    lines = labelled("Checked", ", ".join(diagnosis.checked), width) if diagnosis.checked else []
    by_need: dict[str, list[str]] = {}
    for skipped in diagnosis.skipped:
        by_need.setdefault(skipped.needs, []).append(skipped.id)
    for number, (needs, ids) in enumerate(by_need.items()):
        spans = [Span(", ".join(ids)), Span(f" need{'s' * (len(ids) == 1)} {needs}", Ink.FAINT)]
        lines += labelled("" if number else "Skipped", spans, width)
    offsets = [
        f"{node} unknown" if us is None else f"{node} {'-' if us < 0 else '+'}{duration(abs(us))}"
        for node, us in diagnosis.clock_offsets_us
    ]
    if offsets:
        lines += labelled("Clocks", ", ".join(offsets[:20]) + (", ..." if len(offsets) > 20 else ""), width)
    return [BLANK, heading("Checks", width), *lines] if lines else []
