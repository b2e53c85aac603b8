"""The commands as a user runs them: real processes, files and pipes."""

import fcntl
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import termios
import time

import pyarrow.parquet as pq
import pytest

from tests.scenarios.recordings import PCAPS, Recording

BROKEN, HEALTHY = Recording(PCAPS / "port-filtered"), Recording(PCAPS / "port-filtered-healthy-trace-ends")
CAPTURE = BROKEN.captures[0]
DIALTRACE = [sys.executable, "-m", "dialtrace"]


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "timeout": 60, **options}
    return subprocess.run([*DIALTRACE, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options)


def assert_clear_error(done, *words):
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert all(str(word) in done.stderr for word in words), done.stderr


def test_replay_prints_the_table_and_then_the_findings():
    done = run("replay", CAPTURE, *BROKEN.context)
    assert done.returncode == 0
    assert done.stdout.index(BROKEN.truth["culprits"][0]) < done.stdout.index("FAULT:")


def test_parquet_replays_to_the_same_json_as_its_capture(tmp_path):
    direct = run("replay", CAPTURE, "-o", "json", "-w", tmp_path / "out.parquet")
    assert len(direct.stdout.splitlines()) == pq.read_metadata(tmp_path / "out.parquet").num_rows > 0
    assert run("replay", tmp_path / "out.parquet", "-o", "json").stdout == direct.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "verdict"),
    [([CAPTURE], 1, "fault"), (HEALTHY.inputs, 0, "healthy"), ([], 3, "inconclusive")],
)
def test_the_exit_code_is_the_verdict(arguments, code, verdict):
    done = run("diagnose", *arguments, "-o", "json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (code, verdict)


def test_the_evidence_holds_only_the_connections_behind_the_finding(tmp_path):
    assert run("diagnose", CAPTURE, *BROKEN.context, "--evidence", tmp_path / "e.pcapng").returncode == 1
    rows = [
        json.loads(line) for line in run("replay", tmp_path / "e.pcapng", "-o", "json").stdout.splitlines()
    ]
    assert {row["server_ip"] for row in rows} == set(BROKEN.truth["culprits"])
    assert b"port-filtered: " in (tmp_path / "e.pcapng").read_bytes()


@pytest.mark.parametrize("content", [None, b"", bytes(range(32)) * 3])
def test_a_missing_empty_or_foreign_file_is_one_message_and_spares_the_old_output(tmp_path, content):
    given, old = tmp_path / "given.pcap", tmp_path / "old.parquet"
    old.write_bytes(b"precious")
    if content is not None:
        given.write_bytes(content)
    done = run("replay", given, "-w", old)
    assert_clear_error(done, given)
    assert len(done.stderr.splitlines()) == 1
    assert old.read_bytes() == b"precious"
    assert {path.name for path in tmp_path.iterdir()} <= {"given.pcap", "old.parquet"}


@pytest.mark.parametrize(("command", "flag"), [("replay", "-w"), ("diagnose", "--evidence")])
def test_an_output_must_be_writable_and_not_an_input(tmp_path, command, flag):
    capture = shutil.copy(CAPTURE, tmp_path / "capture")
    (tmp_path / "link").symlink_to(capture)
    assert_clear_error(run(command, capture, flag, tmp_path / "link"), "also an input")
    assert_clear_error(run(command, capture, flag, tmp_path / "no/such/out"), "no/such/out")
    assert_clear_error(run(command, capture, flag, tmp_path), "a directory")
    assert capture.read_bytes() == CAPTURE.read_bytes()


def test_a_manifest_in_the_context_directory_is_not_overwritten(tmp_path):
    manifest = shutil.copy(BROKEN.folder / "cluster.yaml", tmp_path / "cluster.yaml")
    assert_clear_error(run("replay", CAPTURE, "--cluster", tmp_path, "-w", manifest), "also an input")


def test_a_file_given_on_stdin_is_not_overwritten(tmp_path):
    capture = shutil.copy(CAPTURE, tmp_path / "capture")
    with capture.open("rb") as stdin:
        assert_clear_error(run("replay", "-", "-w", capture, stdin=stdin), "also an input")


@pytest.mark.parametrize(
    "flags",
    [("--ports", "0"), ("--ports", "http"), ("--ports", ""), ("--duration", "soon"), ("--duration", "0s")],
)
def test_a_bad_flag_says_how_to_write_it(flags):
    assert_clear_error(run("live", "--netns", "/nonexistent", *flags), flags[0], "Write")


def test_a_closed_pipe_is_quiet_and_costs_neither_the_export_nor_the_verdict(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    exported = run("replay", CAPTURE, "-o", "json", "-w", tmp_path / "out.parquet", stdout=writer)
    diagnosed = run("diagnose", CAPTURE, stdout=writer)
    os.close(writer)
    assert (exported.returncode, exported.stderr, diagnosed.returncode, diagnosed.stderr) == (0, "", 1, "")
    assert pq.read_metadata(tmp_path / "out.parquet").num_rows == run(
        "replay", CAPTURE, "-o", "json"
    ).stdout.count("\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_piped_capture_with_everything_written(tmp_path, number):
    command = [*DIALTRACE, "replay", "-", "-o", "json", "-w", tmp_path / "out.parquet"]
    printed = tmp_path / "rows.json"
    with (
        printed.open("wb") as stdout,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout) as process,
    ):
        process.stdin.write(gzip.decompress(CAPTURE.read_bytes()))
        process.stdin.flush()
        deadline = time.monotonic() + 30
        while not printed.stat().st_size and time.monotonic() < deadline:
            time.sleep(0.05)
        assert printed.stat().st_size, "no row came while the pipe was open"
        process.send_signal(number)
        assert process.wait(30) == 0
    assert pq.read_metadata(tmp_path / "out.parquet").num_rows == printed.read_text().count("\n")


def interrupted(arguments, data):
    """Send SIGTERM to a command that has begun to read a pipe which stays open."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DIALTRACE, *arguments], **streams) as process:
        process.stdin.write(data)
        process.stdin.flush()
        deadline = time.monotonic() + 30
        while any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.5)
        process.terminate()
        try:
            code = process.wait(30)
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, code, process.stdout.read().decode(), process.stderr.read().decode()
        )


def test_a_signal_gives_the_verdict_on_a_piped_capture_so_far():
    done = interrupted(["diagnose", "-", "-o", "json"], gzip.decompress(CAPTURE.read_bytes()))
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["id"]) == (1, "port-filtered")


def test_a_signal_runs_the_query_on_a_piped_capture_so_far():
    query = ["query", "SELECT count(*) FROM flows"]
    done = interrupted([*query, "-"], gzip.decompress(CAPTURE.read_bytes()))
    assert (done.returncode, done.stdout) == (0, run(*query, CAPTURE).stdout)


def test_a_signal_ends_the_wait_for_a_pipes_first_bytes():
    assert_clear_error(interrupted(["replay", "-"], b"\xd4"), "stopped before the input had sent")


def test_the_cluster_context_can_come_from_stdin():
    objects = PCAPS / "node-ip-is-vip" / "cluster.yaml"
    piped = run("diagnose", "--cluster", "-", stdin=None, input=objects.read_text())
    assert (piped.returncode, piped.stdout) == (1, run("diagnose", "--cluster", objects).stdout)


@pytest.mark.parametrize("descriptor", [0, 1, 2])
def test_a_closed_standard_stream_does_not_cost_the_export(tmp_path, descriptor):
    done = run("replay", CAPTURE, "-w", tmp_path / "out.parquet", preexec_fn=lambda: os.close(descriptor))
    assert (done.returncode, done.stderr) == (0, "")
    assert pq.read_table(tmp_path / "out.parquet").num_rows > 0


@pytest.mark.parametrize("command", ["replay", "diagnose"])
def test_a_full_disk_behind_stdout_is_named(command):
    with open("/dev/full", "w") as full:
        assert_clear_error(run(command, CAPTURE, stdout=full), "cannot write the output: no space left")


def test_help_loads_nothing_heavy():
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", *DIALTRACE[1:], "--help"], capture_output=True, text=True
    )
    modules = {line.rpartition("|")[2].strip() for line in imported.stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"pyarrow", "textual", "rich", "scapy", "yaml", "lightkube", "duckdb"}
