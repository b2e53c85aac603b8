"""Draws a timeline: as one line for a row of a table, or as a chart with a scale."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from dialtrace.report.strips import BARS, MEANINGS, marks
from dialtrace.report.timeline import Timeline, TimeSeries
from dialtrace.text import duration, moment
from dialtrace_tui.lines import Ink, Line, Span, brief, clock, joined, labelled

_LABEL_WIDTH, _SCALE_WIDTH = 10, 12
_DAY_US = 86_400_000_000


def strip(series: TimeSeries) -> Line:
    return _runs([(mark, Ink(tone)) for mark, tone in marks(series)])


def legend(strips: Sequence[Line]) -> Line:
    """Of the marks that these strips use."""
    used = {"▅"} | {mark for line in strips for span in line for mark in span.text}
    shown = ((mark, tone, text) for (mark, tone), text in MEANINGS.items() if mark in used)
    return joined(([Span(mark, Ink(tone)), Span(f" {text}", Ink.FAINT)] for mark, tone, text in shown), "  ")


def axis(timeline: Timeline, width: int) -> str:
    """Times of day, from the start at the left edge to the end at the right."""
    span_us = timeline.end_us - timeline.start_us

    def label(time_us: int) -> str:
        if span_us > _DAY_US:
            return f"{moment(time_us):%m-%d %H:%M}"
        return clock(time_us, milliseconds=span_us < 10_000_000)

    size = len(label(timeline.start_us))
    if width < 2 * size + 2:
        return ""
    gaps, text = max(1, width // (2 * size + 8)), label(timeline.start_us)
    for gap in range(1, gaps):
        column = width * gap // gaps
        text = text.ljust(column - size // 2) + label(timeline.start_us + span_us * column // width)
    return text.ljust(width - size) + label(timeline.end_us)


def chart(timeline: Timeline, width: int, rows_each: int) -> list[Line]:
    steps = max(8, width - _LABEL_WIDTH - _SCALE_WIDTH)
    series = timeline.total(steps)
    lines: list[Line] = []
    for title, values, ink, scale in (
        ("connected", series.connected, Ink.GOOD, brief),
        ("failed", series.failed, Ink.BAD, brief),
        *([("broke", series.broke, Ink.BAD, brief)] if any(series.broke) else []),
        ("latency", series.slowest_us, Ink.ACCENT, duration),
    ):
        # Failures share the successes' scale, so that their heights can be compared.
        top = max(values) if ink is Ink.ACCENT else max(*series.connected, *series.failed, *series.broke)
        note = f" max {scale(max(values))}" if any(values) else " none"
        bars = _bars(values, top, rows_each if any(values) and top > 1 else 1, ink, series.untraced)
        lines.append([Span(title.ljust(_LABEL_WIDTH), Ink.FAINT), *bars[0], Span(note, Ink.FAINT)])
        lines += [[Span(" " * _LABEL_WIDTH), *row] for row in bars[1:]]
    lines.append([Span("UTC".ljust(_LABEL_WIDTH) + axis(timeline, steps), Ink.FAINT)])
    return lines


def since_when(timeline: Timeline, totals: Mapping[str, int], width: int) -> list[Line]:
    first_us, last_us = timeline.failures_us()
    if first_us is None or last_us is None:
        return []
    failed, when = totals["failed"], f"at {clock(first_us)}"
    if failed > 1:
        every = duration((last_us - first_us) / (failed - 1))
        when = f"from {clock(first_us)} to {clock(last_us)}, one every {every}"
    share = Span(f"{failed:,} of {totals['decided']:,}", Ink.BAD)
    undecided = totals["pending"]
    waiting = f"; {undecided:,} just begun" if undecided else ""
    return labelled("Failed", [share, Span(f" {when}{waiting}")], width)


def _bars(values: Sequence[int], top: int, rows: int, ink: Ink, untraced: Sequence[bool]) -> list[Line]:
    eighths = [math.ceil(value * (rows * 8 - 1) / (top or 1)) for value in values]
    lines = []
    for row in reversed(range(rows)):
        levels = (max(0, min(8, height - row * 8)) for height in eighths)
        cells = zip(levels, ("░" if gap else "·" for gap in untraced), strict=True)
        lines.append(_runs([(BARS[n], ink) if n or row else (floor, Ink.FAINT) for n, floor in cells]))
    return lines


def _runs(cells: Sequence[tuple[str, Ink]]) -> Line:
    runs = groupby(cells, key=lambda mark: mark[1])
    return [Span("".join(text for text, _ in run), ink) for ink, run in runs]
