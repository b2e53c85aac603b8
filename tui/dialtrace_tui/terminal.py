"""Fits the program to the terminal that it finds."""

import codecs
import gc
import locale
import os
import re
import select
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO, cast

from rich.cells import cell_len
from rich.segment import Segment
from textual import constants
from textual._xterm_parser import XTermParser
from textual.color import Color
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter

from dialtrace.errors import DialtraceError

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_ASCII = str.maketrans("✗✓·…─│┊┼▕▶◀▸›→←↑↓•●○▁▂▃▄▅▆▇█░", "X+.~-|:+|><>>><^v*#o+++++###/")  # noqa: RUF001
_EXIT_CHECK_S = 0.2
# Over a slow link, Esc and the next key arrive together and look like one key with Alt. Only
# the Alt keys that edit a line (b, d, f, Backspace) and the starts of escape sequences are left so.
_ESC_BEFORE_A_KEY = re.compile(r"\x1b(?=[^][OP\\bdf\x1b\x7f])")
_UNAMBIGUOUS_ESC = "\x1b[27u"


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
        # A full collection over every imported module would stop all threads for longer than a key may wait.
        gc.freeze()
        undo.callback(gc.unfreeze)
        yield


class _Screen:
    """Forgets what a lost terminal cannot take. Textual's writer would die, and all else wait for it."""

    def write(self, text: str) -> None:
        rest = memoryview(text.encode(errors="replace"))
        with suppress(OSError):
            while rest:
                rest = rest[os.write(_STDERR, rest) :]

    def flush(self) -> None:
        pass

    def fileno(self) -> int:
        return _STDERR


class Driver(LinuxDriver):
    """Answers Esc after $ESCDELAY. Textual's own loop looks at that deadline only ten times a second."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = cast(TextIO, _Screen())  # type: ignore[assignment]

    def run_input_thread(self) -> None:
        with suppress(OSError):
            self._read_keys()
        if not self.exit_event.is_set():  # the terminal has hung up, and SIGHUP may have gone to a shell
            self._app.call_later(self._app.exit)

    def _read_keys(self) -> None:
        parser, decoder = XTermParser(), codecs.getincrementaldecoder("utf-8")(errors="replace")
        wait_s = _EXIT_CHECK_S
        while not self.exit_event.is_set():
            if not select.select([self.fileno], [], [], wait_s)[0]:
                messages, wait_s = parser.tick(), _EXIT_CHECK_S
            elif typed := os.read(self.fileno, 4096):
                text = _ESC_BEFORE_A_KEY.sub(_UNAMBIGUOUS_ESC, decoder.decode(typed))
                messages, wait_s = parser.feed(text) if text else (), constants.ESCAPE_DELAY
            else:
                return
            for message in messages:
                self.process_message(message)


def _redirect(undo: ExitStack, descriptor: int, target: int) -> None:
    saved = os.dup(descriptor)
    undo.callback(os.close, saved)
    undo.callback(os.dup2, saved, descriptor)
    os.dup2(target, descriptor)
