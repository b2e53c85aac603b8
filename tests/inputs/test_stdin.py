import gzip
import json
import pty
import signal
import subprocess
import sys

import pytest

from tests.fleet.traces import dial, save
from tests.scenarios.recordings import PCAPS

FOLDER = PCAPS / "location-return-path"
REPLAY = [sys.executable, "-m", "dialtrace", "replay", "-o", "json"]


def replay(*arguments, **options):
    return subprocess.run([*REPLAY, *arguments], capture_output=True, timeout=60, **options)


@pytest.mark.parametrize("through", ["pipe", "gzip", "redirection"])
def test_parquet_is_read_from_standard_input(tmp_path, through):
    with open(save(tmp_path, "a", [dial(1, id=7)]), "rb") as file:
        if through == "redirection":
            done = replay("-", stdin=file)
        else:
            done = replay("-", input=gzip.compress(file.read()) if through == "gzip" else file.read())
    assert (done.returncode, done.stderr, json.loads(done.stdout)["id"]) == (0, b"", 7)


def test_a_labelled_capture_on_standard_input_is_joined():
    master, worker = f"master-0={FOLDER}/master-0.pcap.gz", FOLDER / "worker-0.pcap.gz"
    piped = replay(master, "worker-0=-", input=worker.read_bytes())
    assert b'"return-path"' in piped.stdout
    assert piped.stdout == replay(master, f"worker-0={worker}").stdout


def test_a_redirected_input_is_not_overwritten(tmp_path):
    path = save(tmp_path, "a", [dial(1)])
    with open(path, "rb") as file:
        assert b"also an input" in replay("-", "-w", path, stdin=file).stderr


def test_a_terminal_is_not_waited_for():
    with open((ends := pty.openpty())[0]), open(ends[1]) as terminal:
        done = replay("-", stdin=terminal)
    assert (done.returncode, b"standard input is a terminal" in done.stderr) == (2, True)


def test_rows_come_while_the_pipe_is_still_open_and_an_interrupt_ends_it_cleanly():
    with subprocess.Popen([*REPLAY, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(gzip.decompress((FOLDER / "worker-0.pcap.gz").read_bytes()))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["handshake"] == "connected"
        process.send_signal(signal.SIGINT)
        assert b'"timeout"' in process.stdout.read()
        assert process.wait() == 0


def test_one_capture_is_replayed_without_the_join_or_the_extras():
    script = (
        "import sys; from dialtrace import inputs, pipeline; from dialtrace.cluster.model import Cluster;"
        "list(pipeline.read(inputs.resolve(sys.argv[1:]), Cluster())); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, FOLDER / "worker-0.pcap.gz"], text=True)
    heavy = {"dialtrace.fleet.merge", "pyarrow.parquet", "pyarrow.fs", "duckdb", "distributed"}
    assert "dialtrace.capture.replay" in loaded.split()
    assert heavy.isdisjoint(loaded.split())
