"""Fits the program to the terminal that it finds."""

import gc
import locale
import os
import selectors
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.cells import cell_len
from rich.segment import Segment
from textual import constants
from textual.color import Color
from textual.filter import LineFilter

from dialtrace.errors import DialtraceError

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_ASCII = str.maketrans("✗✓·…─│┊┼▕▶◀▸›→←↑↓•●○▁▂▃▄▅▆▇█", "X+.~-|:+|><>>><^v*#o+++++###")  # noqa: RUF001
# Python hands its lock to a waiting thread after this long. A key waits for it many times over.
_SWITCH_INTERVAL_S = 0.0005
_ESCAPE_DELAY_S = 0.025  # for the rest of an escape sequence; $ESCDELAY overrides it, in milliseconds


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
        # A full collection over every imported module would stop all threads for longer than a key may wait.
        gc.freeze()
        undo.callback(gc.unfreeze)
        _replace(undo, selectors, "SelectSelector", _WakefulSelector)
        if "ESCDELAY" not in os.environ:
            _replace(undo, constants, "ESCAPE_DELAY", _ESCAPE_DELAY_S)
        yield


class _WakefulSelector(selectors.SelectSelector):
    """Textual decides that an ESC was the Esc key only when its wait for input times out, after 0.1 s."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(timeout and min(timeout, _ESCAPE_DELAY_S / 2))


def _replace(undo: ExitStack, module: object, name: str, value: object) -> None:
    undo.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)


def _redirect(undo: ExitStack, descriptor: int, target: int) -> None:
    saved = os.dup(descriptor)
    undo.callback(os.close, saved)
    undo.callback(os.dup2, saved, descriptor)
    os.dup2(target, descriptor)
