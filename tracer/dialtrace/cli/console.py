"""What goes to stderr: warnings, errors and progress."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dialtrace.flows.tick import TraceInfo

EXIT_ERROR = 2
PROGRESS_AFTER_S = 0.5  # a quick run shows none
PROGRESS_EVERY_S = 0.1
_BAR_CELLS = 30
_ERASE_LINE = "\r\x1b[K"


def say(line: str) -> None:
    """Write a line to stderr. A closed terminal must not cost the user their `-w` file."""
    from dialtrace.text import printable

    with suppress(OSError):
        erase = _ERASE_LINE if sys.stderr.isatty() else ""
        print(erase + "\n".join(map(printable, line.split("\n"))), file=sys.stderr, flush=True)


def warn(text: str, label: str = "warning") -> None:
    say(f"dialtrace: {label}: {text}")


def silence_stdout() -> None:
    """After a failed write, keep the interpreter's last flush from failing again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Notices:
    """Shows a trace's warnings once each, its progress on a terminal, and its losses at the end."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._info: TraceInfo | None = None
        self._next_progress_s = time.monotonic() + PROGRESS_AFTER_S
        self._progress_shown = False

    def __call__(self, info: TraceInfo) -> None:
        self._info = info
        for warning in info.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                warn(warning)
        if info.progress is not None and time.monotonic() >= self._next_progress_s and sys.stderr.isatty():
            self._next_progress_s = time.monotonic() + PROGRESS_EVERY_S
            self._progress_shown = True
            bar = "#" * int(_BAR_CELLS * min(1.0, info.progress))
            print(
                f"{_ERASE_LINE}reading: [{bar:<{_BAR_CELLS}}] {info.progress:.0%}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def finish(self) -> None:
        if self._progress_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
        if self._info is None:
            return
        for what, counts in (("lost", self._info.lost), ("packets not decoded", self._info.skipped)):
            if reasons := ", ".join(f"{reason}: {count:,}" for reason, count in counts.items() if count):
                warn(f"{what} ({reasons})")
