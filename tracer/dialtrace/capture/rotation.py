"""Whether a file is missing between two of a rotated capture."""

import os
import re

LONG_PAUSE_US = 10_000_000
VERY_LONG_PAUSE_US = 300_000_000

# dumpcap writes x_00001_TIME.pcapng, and tcpdump -C writes x, x1, x2. Digits that follow digits are a time.
_COUNTER = re.compile(
    r"_(\d{5})_\d{14}\b|(?<!\d)(?<!\d[-_:.T])(\d{1,3})(?:\.p?cap(?:ng)?)?(?:\.(?:gz|zst|xz|bz2))?$"
)
_COMPRESSED = re.compile(r"\.(?:gz|zst|xz|bz2)$")


def is_one_missing(earlier: str, later: str, span_us: int, pause_us: int) -> bool:
    """`earlier` holds `span_us` of traffic, and `later` begins `pause_us` after it."""
    (series, first), (same, second) = _numbered(earlier), _numbered(later)
    step = second - first if series == same else 0
    if step > 1:
        return pause_us > 0
    if step == 1:
        return pause_us > max(VERY_LONG_PAUSE_US, 10 * span_us)
    return pause_us > max(LONG_PAUSE_US, span_us // 2)


def _numbered(path: str) -> tuple[str, int]:
    """A file's name without its counter, and that counter."""
    name = os.path.basename(path)
    if counter := _COUNTER.search(name):
        return name[: counter.start()], int(counter[1] or counter[2])
    return _COMPRESSED.sub("", name), 0
