"""The span of time that the pages are narrowed to."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NARROWEST_US = 10_000
_LEAST_MARGIN_US = 1_000_000


@dataclass(frozen=True)
class Zoom:
    start_us: int
    end_us: int

    def overlaps(self, first: Any, last: Any) -> Any:
        """Which rows were alive in it. A null `last` is one that has not ended."""
        began = pc.less_equal(first.cast(pa.int64()), self.end_us).fill_null(False)
        return pc.and_(began, pc.greater_equal(last.cast(pa.int64()), self.start_us).fill_null(True))

    def with_margins(self, whole: "Zoom") -> "Zoom":
        """A little wider, so that both of its edges can be seen."""
        margin_us = max(_LEAST_MARGIN_US, (self.end_us - self.start_us) // 10)
        return Zoom(
            max(whole.start_us, self.start_us - margin_us), min(whole.end_us, self.end_us + margin_us)
        )

    def moved(self, whole: "Zoom", scale: float, shift: float) -> "Zoom | None":
        """`scale` times as wide, and later by `shift` of its width. None once it covers the whole."""
        width_us = self.end_us - self.start_us
        wanted_us = max(_NARROWEST_US, round(width_us * scale))
        if wanted_us >= whole.end_us - whole.start_us - 1:
            return None
        start_us = self.start_us + (width_us - wanted_us) // 2 + round(width_us * shift)
        start_us = max(whole.start_us, min(start_us, whole.end_us - wanted_us))
        return Zoom(start_us, start_us + wanted_us)
