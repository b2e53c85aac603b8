"""The first screen: the verdict and findings, then who dials whom, then since when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.report.recent import ArrowRow
from dialtrace.report.snapshot import Snapshot, keys_of
from dialtrace.report.wording import not_checked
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
from dialtrace_tui.page import Page, PageContent, StaticContent
from dialtrace_tui.pages import map as who_dials_whom
from dialtrace_tui.pages import wording
from dialtrace_tui.pages.chart import axis, legend, strip
from dialtrace_tui.pages.connections import ConnectionsPage
from dialtrace_tui.pages.ends import foot_line
from dialtrace_tui.pages.finding import evidence_and_advice, finding_pages, parties, title_line
from dialtrace_tui.pages.incidents import IncidentPage, incident_list
from dialtrace_tui.pages.lookups import failing_lookups
from dialtrace_tui.pages.paths import path_page
from dialtrace_tui.view import TALL, WIDE, View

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

    def findings(self, view: View) -> Sequence[Finding]:
        return view.findings

    def lay_out(self, view: View) -> PageContent:
        diagnosis, paths, width = view.snapshot.diagnosis, view.paths(), view.width
        if diagnosis is None:
            return StaticContent(wording.why_empty(view))
        lines, incidents = list(_verdict(diagnosis, view)), incident_list(diagnosis.incidents, view)
        if view.settings.incident:
            lines += IncidentPage.of(view.settings.incident).lay_out(view).lines
        else:
            lines += [*_findings(view), *_unexplained(diagnosis, view), *_tunnels(diagnosis.tunnels, view)]
            # Those that are not over are the findings, and can wait until below the map.
            if any(incident.end_us for incident in diagnosis.incidents):
                at = (
                    len(lines)
                    if diagnosis.verdict is not Verdict.HEALTHY
                    else len(list(_verdict(diagnosis, view)))
                )
                lines[at:at], incidents = incidents, []
            lines += _next_steps(diagnosis.next_steps, width)
        lookups = failing_lookups(view)
        if not paths.num_rows:
            # Before the first connect nearly every rule is skipped, which is no news.
            waiting = not (view.snapshot.connections or view.snapshot.ended)
            return StaticContent(
                [
                    *lines,
                    *lookups,
                    *wording.why_empty(view),
                    *incidents,
                    *([] if waiting else _rules(diagnosis, width)),
                ]
            )
        if any(finding.names for finding in view.snapshot.faults):
            lines, lookups = [*lines, *lookups], []
        room = view.height - len(lines) - 3
        matrix = who_dials_whom.PathMap(
            paths, view, max(_LEAST_MAP_HEIGHT, room if room < 20 else room * 2 // 3)
        )
        lines += [BLANK, heading("Who dials whom", width, matrix.legend), *matrix.lines]
        closing = [*lookups, *incidents, *_rules(diagnosis, width)]
        spare = view.height - len(lines) - 4 - (len(closing) if view.height >= TALL else 0)
        lines += _timelines(paths, view, max(3, spare))

        def describe(selected: Page | None) -> list[Line]:
            if selected not in matrix.cells:
                return []
            row, column, own = matrix.cells[selected]
            client, server = map(who_dials_whom.describe, (row, column))
            quality = wording.quality(own[0]) if len(own) == 1 else ()
            aside = [Span(" "), *quality] if quality else []
            return [
                [Span("─" * (width - width_of(aside)), Ink.FAINT), *aside],
                foot_line("Client", client, width),
                foot_line("Server", server, width),
            ]

        return StaticContent([*lines, *closing], describe)


def _verdict(diagnosis: Diagnosis, view: View) -> Iterator[Line]:
    width, info = min(view.width, WIDE), view.snapshot.info
    headline = f"So far: {diagnosis.headline}" if view.snapshot.partly_read else diagnosis.headline
    yield from wrapped([Span(headline, Ink.STRONG)], width, [badge(diagnosis, view.snapshot), Span(" ")])
    warnings = list(dict.fromkeys([*diagnosis.incomplete, *(info.warnings if info else ())]))
    for warning in warnings[:_MOST_WARNINGS]:
        yield from wrapped([Span(warning, Ink.WARN)], width, [wording.spaced(wording.FAILING)])
    if len(warnings) > _MOST_WARNINGS:
        yield [
            _INDENT,
            Span(f"{len(warnings) - _MOST_WARNINGS} more warnings are printed on leaving.", Ink.WARN),
        ]


def _findings(view: View) -> Iterator[Line]:
    width, pages = min(view.width, WIDE) - 2, finding_pages(view.findings)
    roomy = view.height >= TALL and view.width >= WIDE and len(pages) <= 3
    has_incidents = bool(view.snapshot.diagnosis and view.snapshot.diagnosis.incidents)
    if pages:
        yield BLANK
    for number, page in enumerate(pages[:_MOST_FINDINGS]):
        finding = page.last_known
        # Beside a fault, a note must not push the map off a small screen.
        if finding.severity is Severity.NOTE and (number or has_incidents) and view.height < TALL:
            yield [title_line(finding, page)[0], Span(f"  {finding.summary}", Ink.FAINT)]
            continue
        body = [*wrapped(finding.summary, width), *parties(finding, width, 3)]
        if roomy and not number:
            body += evidence_and_advice(finding, view.width - 2, most=4)
        if number:
            yield BLANK
        yield title_line(finding, page)
        yield from ([_INDENT, *line] for line in body)
    if len(pages) > _MOST_FINDINGS:
        yield [Span(f"{len(pages) - _MOST_FINDINGS:,} more are in the report: press e.", Ink.FAINT)]


def _unexplained(diagnosis: Diagnosis, view: View) -> Iterator[Line]:
    width = min(view.width, WIDE)
    for trouble in diagnosis.unexplained[:_MOST_FINDINGS]:
        keys = tuple(keys_of(trouble.paths).to_pylist())
        yield BLANK
        yield [Span("? unexplained", Ink.WARN, ConnectionsPage("unexplained", keys) if keys else None)]
        yield from wrapped(trouble.summary, width, [_INDENT])
        for step in trouble.next_steps:
            yield from wrapped(step, width, [Span("  Next      ", Ink.FAINT)])


def _next_steps(steps: Sequence[str], width: int) -> list[Line]:
    lines = [line for step in steps for line in wrapped(step, width)]
    return [BLANK, heading("Next", width), *lines] if lines else []


def _tunnels(every: Sequence[Tunnels], view: View) -> Iterator[Line]:
    if not every:
        return
    short = [one for one in every if one.wanted is not None and one.held < one.wanted]
    faulty = any(
        one.id.startswith("konnectivity") and one.severity is Severity.FAULT for one in view.findings
    )
    aside = [Span(f"{len(short):,} of {len(every):,} agents short", Ink.FAINT)] if short and every[1:] else []
    yield BLANK
    yield heading("Konnectivity tunnels", view.width, aside)
    most = 8 if view.height >= TALL else 3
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
            wording.short_name(view.names.of(party.address), party.address, view)
            for party in (one.agent, one.dialled)
        )
        servers = (
            [Span("to ", Ink.FAINT), *wording.parties(one.servers, 3)]
            if one.servers and view.width >= WIDE
            else []
        )
        yield joined([[held, Span(f"{agent} → {dialled}")], servers], "  ")
    if len(every) > most:
        yield [_INDENT, Span(f"and {len(every) - most + 1:,} more agents, none with fewer", Ink.FAINT)]


def _timelines(paths: pa.Table, view: View, most: int) -> list[Line]:
    total = paths.num_rows
    dialled = pc.greater(pc.add(paths["attempts"], paths["broke"]), paths["unseen"])
    paths = paths.filter(pc.and_(pc.or_(paths["fault"], dialled), pc.is_valid(paths["first_seen"])))
    if not paths.num_rows:
        return []
    rows = [ArrowRow(paths, index) for index in range(min(most, paths.num_rows))]
    pages = [path_page(row, view) for row in rows]
    limit = view.width // 2 - 2
    labels = [
        [wording.spaced(wording.mark_of_path(row)), Span(wording.short_path(row, view, limit))]
        for row in rows
    ]
    size = max(map(width_of, labels)) + 1
    steps = max(1, view.width - size - 1)
    timeline = view.narrowed.timeline.only(paths["path"].slice(0, most).combine_chunks())
    series = timeline.by_path(steps)
    strips = [strip(series.of(row["path"])) for row in rows]
    lines = [BLANK, heading("Timeline", view.width, legend(strips))]
    for marks, page, label in zip(strips, pages, labels, strict=True):
        lines.append([*linked(padded(label, size), replace(page, from_timeline=True)), Span(" "), *marks])
    more = f"  and {total - len(rows):,} more: press 2" if total > len(rows) else ""
    return [*lines, [*padded([Span(more, Ink.FAINT)], size + 1), Span(axis(timeline, steps), Ink.FAINT)]]


def _rules(diagnosis: Diagnosis, width: int) -> list[Line]:
    lines = labelled("Ran", ", ".join(diagnosis.checked), width) if diagnosis.checked else []
    for number, (needs, ids) in enumerate(not_checked(diagnosis).items()):
        spans = [Span(", ".join(ids)), Span(f" need{'s' * (len(ids) == 1)} {needs}", Ink.FAINT)]
        lines += labelled("" if number else "Skipped", spans, width)
    offsets = [
        f"{node} unknown" if us is None else f"{node} {'-' if us < 0 else '+'}{duration(abs(us))}"
        for node, us in diagnosis.clock_offsets_us
    ]
    if offsets:
        lines += labelled("Clocks", ", ".join(offsets[:20]) + (", ..." if len(offsets) > 20 else ""), width)
    return [BLANK, heading("Rules", width), *lines] if lines else []
