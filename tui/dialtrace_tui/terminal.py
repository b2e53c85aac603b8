"""Fits the program to the terminal that it finds."""

import locale
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from dialtrace.errors import DialtraceError

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_ASCII = str.maketrans("✗✓·…─│┊┼▕▶◀▸›→←↑↓•●○▁▂▃▄▅▆▇█", "X+.~-|:+|><>>><^v*#o__-=+*##")  # noqa: RUF001
# Python hands its lock to a waiting thread after this long. A key waits for it many times over.
_SWITCH_INTERVAL_S = 0.0005


def is_ascii_only() -> bool:
    """By the locale, which Python's own UTF-8 mode would hide."""
    return locale.getencoding().lower().replace("-", "") != "utf8"


class AsciiOnly(LineFilter):
    """Replaces each other character by as many ASCII ones as it is wide."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=_ascii(segment.text)) for segment in segments]


def _ascii(text: str) -> str:
    text = text.translate(_ASCII)
    return text if text.isascii() else "".join(c if c.isascii() else "?" * cell_len(c) for c in text)


@contextmanager
def taken_over() -> Iterator[None]:
    """Textual reads descriptor 0 and draws on 2, which may be a piped capture and a log file."""
    with ExitStack() as undo:
        if not os.isatty(_STDIN):
            try:
                keyboard = os.open("/dev/tty", os.O_RDWR)
            except OSError as error:
                raise DialtraceError(
                    "the TUI has no terminal to read keys from. Use -o table or -o json."
                ) from error
            undo.callback(os.close, keyboard)
            _redirect(undo, _STDIN, keyboard)
        if not os.isatty(_STDERR):
            _redirect(undo, _STDERR, _STDOUT)
        undo.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        yield


def _redirect(undo: ExitStack, descriptor: int, target: int) -> None:
    saved = os.dup(descriptor)
    undo.callback(os.close, saved)
    undo.callback(os.dup2, saved, descriptor)
    os.dup2(target, descriptor)
