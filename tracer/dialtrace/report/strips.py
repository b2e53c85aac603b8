"""One path's timeline as a line of characters. Each state has its own, so colour is never needed."""

import math

from dialtrace.report.ladder import Tone
from dialtrace.report.timeline import TimeSeries

BARS = " ▁▂▃▄▅▆▇█"
MEANINGS = {
    ("▅", Tone.GOOD): "connected",
    ("x", Tone.BAD): "some failed",
    ("X", Tone.BAD): "failed",
    ("!", Tone.BAD): "broke",
    ("?", Tone.WARN): "pending",
    ("░", Tone.FAINT): "not traced",
}
_HEIGHT = 5  # in eighths, so that the strips of neighbouring rows do not touch


def marks(series: TimeSeries) -> list[tuple[str, Tone]]:
    most = max(series.connected, default=0) or 1

    def mark(connected: int, failed: int, broke: int, waiting: int, untraced: bool) -> tuple[str, Tone]:
        if failed:
            return "x" if connected else "X", Tone.BAD
        if broke:
            return "!", Tone.BAD
        if waiting:
            return "?", Tone.WARN
        if connected:
            return BARS[math.ceil(connected * _HEIGHT / most)], Tone.GOOD
        return "░" if untraced else "·", Tone.FAINT

    return list(map(mark, series.connected, series.failed, series.broke, series.waiting, series.untraced))
