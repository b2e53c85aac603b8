"""Runs the command on a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time

from tests.tui.driving import PATIENCE_S

ENTER_SCREEN, LEAVE_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
DIALTRACE = [sys.executable, "-c", "from dialtrace.cli.main import main; main()"]


class Terminal:
    def __init__(self, cleanup, *arguments, env=None, **streams):
        self._outside, self._inside = pty.openpty()
        cleanup.callback(os.close, self._outside)
        cleanup.callback(os.close, self._inside)
        termios.tcsetwinsize(self._inside, (24, 80))
        self._modes = termios.tcgetattr(self._inside)
        self.output, self._discarded = b"", 0
        self.process = cleanup.enter_context(
            subprocess.Popen(
                [*DIALTRACE, *map(str, arguments)],
                env=os.environ | {"TERM": "xterm-256color"} | (env or {}),
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, struct.pack("i", 0)),
                **dict.fromkeys(("stdin", "stdout", "stderr"), self._inside) | streams,
            )
        )
        cleanup.callback(self.process.kill)

    def type(self, keys):
        os.write(self._outside, keys)

    def hang_up(self):
        """As when an SSH connection drops."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._outside)

    def expect(self, text):
        """Wait for bytes or a pattern, among what was drawn since the last `discard`."""
        pattern = re.compile(re.escape(text)) if isinstance(text, bytes) else text
        self._read_until(lambda: pattern.search(self.output, self._discarded))

    def discard(self):
        """Pass over all that is drawn until the screen rests."""
        while self._readable(0.02):
            self.output += os.read(self._outside, 65536)
        self._discarded = len(self.output)

    def scrollback(self):
        """What is left once the program has ended well and put the terminal back."""
        self._read_until(lambda: self.process.poll() is not None and not self._readable(0))
        assert self.process.returncode == 0, self.output[-2000:]
        assert termios.tcgetattr(self._inside) == self._modes
        assert self.output.count(ENTER_SCREEN) == self.output.count(LEAVE_SCREEN) == 1
        return self.output.partition(LEAVE_SCREEN)[2].decode().lower()

    def _readable(self, timeout_s):
        return select.select([self._outside], [], [], timeout_s)[0]

    def _read_until(self, done):
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            assert time.monotonic() < deadline, self.output[-2000:]
            if self._readable(0.05):
                self.output += os.read(self._outside, 65536)
