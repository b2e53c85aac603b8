"""The lines around a page: tabs above it, the status line and the keys below."""

import os
from collections.abc import Sequence

from dialtrace.flows.tick import Source, TraceInfo
from dialtrace.report.snapshot import Snapshot
from dialtrace.text import counted, duration, moment, printable
from dialtrace_tui.lines import Ink, Line, Span, brief, clock, elide, joined, spread, width_of
from dialtrace_tui.page import Page
from dialtrace_tui.pages.overview import badge
from dialtrace_tui.view import ViewSettings

_TIGHT = 80  # up to here the tabs touch, to leave room for the longest verdict


def top_bar(
    tabs: Sequence[Page], trail: Sequence[Page], snapshot: Snapshot, scrolled: bool, width: int
) -> Line:
    """The tabs; or, further in, the way back. The verdict stays in sight once the overview does not."""
    right = (
        [Span(" "), badge(snapshot.diagnosis, snapshot)]
        if snapshot.diagnosis and (scrolled or list(trail) != [tabs[0]])
        else []
    )
    left = [Span("dialtrace ", Ink.HEADING)]
    if len(trail) == 1:
        for key, tab in enumerate(tabs, 1):
            left += [
                Span(" " * (width > _TIGHT)),
                Span(f" {key} {tab.title} ", Ink.TAB if tab == trail[0] else Ink.FAINT, str(key)),
            ]
        return spread(left, right, width)
    crumbs = [[Span(printable(page.title), Ink.FAINT, "escape")] for page in trail[:-1]]
    last = [Span(printable(trail[-1].title), Ink.STRONG)]
    while crumbs and width_of([*left, *joined([*crumbs, last]), *right]) >= width:
        del crumbs[0]
    return spread([*left, Span(" "), *joined([*crumbs, last], " › ")], right, width)  # noqa: RUF001


def status_lines(
    snapshot: Snapshot, paused: Snapshot | None, settings: ViewSettings, live: bool, width: int
) -> list[Line]:
    """The source, and under it whatever narrows the view."""
    narrowing = _narrowing(snapshot, paused, settings)
    status = [Span("─ ", Ink.FAINT), *_status(snapshot, live, width - 2)]
    rule = " " + "─" * (width - width_of(status) - 1)
    return [
        [*status, Span(rule[: max(0, width - width_of(status))], Ink.FAINT)],
        *([joined(narrowing)] if narrowing else []),
    ]


def _status(snapshot: Snapshot, live: bool, width: int) -> Line:
    """Loss is never what gives way to a narrow screen."""
    info = snapshot.info
    if info is None:
        return [Span("starting", Ink.FAINT)]
    lost = sum(info.lost.values())
    loss = [Span(f" LOST {brief(lost)} ", Ink.BAD_BADGE)] if lost else [Span("0 lost")]
    count = [Span(counted(snapshot.connections, "connect"))]
    rate = [] if snapshot.rate_per_s is None else [Span(_rate(snapshot.rate_per_s))]
    node = counted(len(info.parts), "node") if len(info.parts) > 1 else elide(printable(info.node or ""), 24)
    source = _source(info, live, snapshot.ended)
    times = (
        []
        if info.clock_us is None
        else [f"{moment(info.clock_us):%Y-%m-%d} {clock(info.clock_us)} UTC", f"{clock(info.clock_us)} UTC"]
    )
    for time, shown_count in [*((time, count) for time in times), (times[-1] if times else "", [])]:
        facts = joined([[Span(node)] if node else [], [Span(time)] if time else [], shown_count, rate, loss])
        if width_of([*source, *facts]) + 3 <= width:
            break
    name = source[-1]._replace(
        text=elide(source[-1].text, max(8, width - width_of([*source[:-1], *facts]) - 3))
    )
    return joined([[*source[:-1], name], facts])


def _source(info: TraceInfo, live: bool, ended: bool) -> Line:
    if live:
        return [Span("● live", Ink.GOOD)]
    if not info.inputs:
        name = "several traces" if info.source is Source.MERGED else "saved trace"
    else:
        name = os.path.basename(info.inputs[0].rstrip("/")) + (
            f" +{len(info.inputs) - 1}" if len(info.inputs) > 1 else ""
        )
    reading = "" if ended else "reading " if info.progress is None else f"reading {info.progress:.0%} "
    return [Span(reading, Ink.WARN), Span(printable("stdin" if name == "-" else name), Ink.ACCENT)]


def _rate(per_s: float) -> str:
    return f"{per_s:.1f}/s" if per_s < 10 else f"{brief(per_s)}/s"


def _narrowing(snapshot: Snapshot, paused: Snapshot | None, settings: ViewSettings) -> list[Line]:
    parts: list[Line] = []
    if paused:
        since = max(0, snapshot.connections - paused.connections)
        parts.append([Span(" PAUSED ", Ink.WARN_BADGE, "p"), Span(f" {since:,} new", Ink.WARN)])
    if settings.incident:
        parts.append([Span(f"only {settings.incident.id}", Ink.WARN)])
    if zoom := settings.zoom:
        span = f"{clock(zoom.start_us)} to {clock(zoom.end_us)} ({duration(zoom.end_us - zoom.start_us)})"
        parts.append([Span(span, Ink.WARN, "minus")])
    if settings.failures_only:
        parts.append([Span("failures only", Ink.WARN, "f")])
    if evicted := (paused or snapshot).evicted:
        counting = "not searched" if any(settings.narrowing) else "still in the totals"
        parts.append([Span(f"{brief(evicted)} old rows left the view ({counting})", Ink.WARN)])
    if settings.filter:
        parts.append([Span(f"/{printable(settings.filter.text)}", Ink.WARN, "slash")])
    return parts


def key_bar(hints: Sequence[tuple[str, str, str]], position: str, width: int) -> Line:
    """Each hint is a key's name, how it is written and what it does. The last two are always shown."""
    parts = [
        [Span(written, Ink.HEADING, key), Span(f" {does}", Ink.PLAIN, key)] for key, written, does in hints
    ]
    right = [Span(f" {position}", Ink.FAINT)] if position else []
    while len(parts) > 2 and width_of([*joined(parts, "  "), *right]) > width:
        del parts[-3]
    return spread(joined(parts, "  "), right, width)
