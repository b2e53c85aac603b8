"""The installed command on a real pseudo-terminal."""

import base64
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.tui.captured import refusal_and_success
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
        self.output = b""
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

    def expect(self, text):
        self._read_until(lambda: text in self.output)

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


@pytest.fixture
def start():
    with ExitStack() as cleanup:
        yield lambda *arguments, **options: Terminal(cleanup, *arguments, **options)


@pytest.mark.parametrize("how", [b"q", b"\x03", signal.SIGTERM], ids=["q", "ctrl-c", "sigterm"])
def test_leaving_restores_the_terminal_finishes_the_file_and_prints_the_verdict(start, tmp_path, how):
    capture = Path(__file__).parents[2] / "pcaps/port-filtered/capture.pcap.gz"
    terminal = start("replay", capture, "-w", tmp_path / "out.parquet")
    terminal.expect(b"Who dials whom")
    terminal.type(how) if isinstance(how, bytes) else terminal.process.send_signal(how)
    assert "port-filtered" in terminal.scrollback()
    assert "timeout" in pq.read_table(tmp_path / "out.parquet")["handshake"].to_pylist()


def test_with_a_capture_on_stdin_and_stderr_in_a_file_it_still_has_the_keys_and_the_screen(start, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        terminal = start("replay", "-", "-w", tmp_path / "out.parquet", stdin=subprocess.PIPE, stderr=log)
    terminal.process.stdin.write(Path(refusal_and_success(tmp_path)).read_bytes())
    terminal.process.stdin.flush()
    terminal.expect(b"2 connects")
    terminal.type(b"2c")
    terminal.expect(b"\x1b]52;c;" + base64.b64encode(b"ip.addr == 192.0.2.10"))
    terminal.type(b"q")
    terminal.scrollback()
    assert b"\x1b" not in (tmp_path / "log").read_bytes()
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 2


def test_in_the_c_locale_only_ascii_is_written(start, tmp_path):
    terminal = start("replay", refusal_and_success(tmp_path), env={"LC_ALL": "C"})
    terminal.expect(b"Who dials whom")
    terminal.type(b"3\r")
    terminal.expect(b"SYN-ACK")
    terminal.type(b"q")
    terminal.scrollback()
    assert terminal.output.isascii()


@pytest.mark.live
def test_a_live_trace_shows_a_refusal_and_leaves_when_its_time_is_up(start, lab):
    host = lab.host("master-0", "192.0.2.10/24")
    terminal = start("live", "--netns", host.netns, "--duration", "5s")
    terminal.expect(b"tracing")
    assert host.request("192.0.2.10", 6443) == "ECONNREFUSED"
    terminal.type(b"2")
    terminal.expect(b"1 refused")
    assert "1 connection" in terminal.scrollback()
