"""The installed command on a real pseudo-terminal."""

import base64
import re
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.tui.captured import refusal_and_success
from tests.tui.terminal import Terminal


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


@pytest.mark.parametrize("on_sighup", [signal.SIG_DFL, signal.SIG_IGN], ids=["signalled", "not signalled"])
def test_losing_the_terminal_ends_it_and_finishes_the_file(start, tmp_path, on_sighup):
    usual = signal.signal(signal.SIGHUP, on_sighup)  # which the program inherits
    terminal = start("replay", refusal_and_success(tmp_path), "-w", tmp_path / "out.parquet")
    signal.signal(signal.SIGHUP, usual)
    terminal.expect(b"Who dials whom")
    terminal.type(b"123" * 30)  # so that there is much to draw
    terminal.hang_up()
    assert terminal.process.wait(10) == 0
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 2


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
    terminal = start("live", "--netns", host.netns, "--duration", "8s")
    terminal.expect(b"tracing")
    assert host.request("192.0.2.10", 6443) == "ECONNREFUSED"
    terminal.type(b"2")
    terminal.expect(b"1 refused")
    assert re.search("inconclusive|healthy|fault", terminal.scrollback())


def test_escape_works_alone_and_in_one_burst_with_the_next_key(start, tmp_path):
    terminal = start("replay", refusal_and_success(tmp_path))
    terminal.expect(b"Who dials whom")
    for keys, drawn in [
        (b"3", b"OUTCOME"),
        (b"\x1b[B\r", b"Details"),
        (b"\x1b", b"2/2"),
        (b"\r", b"Details"),
    ]:
        terminal.discard()
        terminal.type(keys)
        terminal.expect(drawn)
    terminal.type(b"\x1b?")
    terminal.expect(b"this help")
    terminal.discard()
    terminal.type(b"?")
    terminal.expect(b"OUTCOME")
    terminal.type(b"\x1bq")
    terminal.scrollback()
