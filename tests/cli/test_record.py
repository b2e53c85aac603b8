import json
import signal
import subprocess
import sys
import time
from collections import Counter

import click
import pytest

from dialtrace.cli.record import size_bytes
from dialtrace.store.recording import segments
from tests.store import object_store
from tests.store.recorded import Run, read_back

DIALTRACE = (sys.executable, "-m", "dialtrace")


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1GiB", 2**30),
        ("1Gi", 2**30),
        ("1.5 mib", 3 * 2**19),
        ("200MB", 2 * 10**8),
        ("64k", 64000),
        ("512", 512),
    ],
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert size_bytes(text) == size


@pytest.mark.parametrize("text", ["", "0", "-1GiB", "1,5GiB", "7d", "GiB", "1e9"])
def test_anything_else_is_not_a_size(text):
    with pytest.raises(click.BadParameter):
        size_bytes(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s3://traces/prod"], "DIR is a local directory"),
        (["new", "--upload", "s3://traces"], "needs keys"),
        (["new", "--keep-unsent", "2GiB"], "goes with --upload"),
        (["new", "--metrics", "9759"], "is not HOST:PORT"),
        (["busy"], "another recorder"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_traced(tmp_path, arguments, message):
    environment = object_store.environment(**dict.fromkeys(object_store.ENVIRONMENT))
    with Run(tmp_path / "busy"):
        command = [*DIALTRACE, "record", "--netns", "no-such-namespace", *arguments]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 2
    assert message in run.stderr and "Traceback" not in run.stderr
    assert not (tmp_path / "new").exists()


def start_recorder(host, directory, *flags):
    command = (*DIALTRACE, "record", directory, "--netns", host.netns, "--rotate", "500ms", *flags)
    command += ("--node", host.name)
    recorder = host.spawn(*command, stderr=subprocess.PIPE, text=True)
    assert recorder.stderr.readline().startswith("tracing")
    return recorder


def wait_for_a_segment_after_now(directory):
    now_us = time.time_ns() // 1000
    while not any(each.start_us > now_us for each in segments(directory)):
        assert time.time() < now_us / 1e6 + 30
        time.sleep(0.05)


@pytest.fixture
def worker(lab):
    lab.host("master-0", "192.0.2.10/24").serve(6443)
    return lab.host("worker-0", "192.0.2.20/24")


@pytest.mark.live
def test_after_kill_9_a_restart_carries_on_and_an_open_connection_stays_one_row(worker, tmp_path):
    recorder = start_recorder(worker, tmp_path)
    with worker.dial("192.0.2.10", 6443) as tunnel:
        tunnel_port = tunnel.getsockname()[1]
        assert [worker.request("192.0.2.10", port) for port in (6443, 10250)] == ["ok", "ECONNREFUSED"]
        wait_for_a_segment_after_now(tmp_path)
        recorder.kill()
        recorder.wait()
        recorder = start_recorder(worker, tmp_path)
        worker.request("192.0.2.10", 6443)
        wait_for_a_segment_after_now(tmp_path)
    recorder.send_signal(signal.SIGTERM)
    assert (recorder.wait(), recorder.stderr.read()) == (0, "")
    replayed = subprocess.check_output([*DIALTRACE, "replay", tmp_path, "-o", "json"], text=True)
    rows = [json.loads(line) for line in replayed.splitlines()]
    assert Counter(row["handshake"] for row in rows) == {"connected": 3, "refused": 1}
    assert [row["end_reason"] for row in rows if row["client_port"] == tunnel_port] == ["client_fin"]
    assert len({row["id"] for row in rows}) == 4
    assert {each.node for each in segments(tmp_path)} == {row["node"] for row in rows} == {"worker-0"}
    assert len(read_back(tmp_path)[1].gaps) == 1


@pytest.mark.live
def test_a_running_recorder_serves_its_counts_and_findings(worker, tmp_path):
    start_recorder(worker, tmp_path, "--metrics", ":9759")
    for _ in range(5):
        worker.request("192.0.2.10", 10250)
    wait_for_a_segment_after_now(tmp_path)

    def get(address, path):
        with worker.dial(address, 9759) as connection:
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            return connection.makefile().read()

    assert get("::1", "/healthz").startswith("HTTP/1.0 200")
    metrics = get("127.0.0.1", "/metrics")
    assert 'connects_total{outcome="refused",role="kubelet",server="192.0.2.10:10250"} 5.0' in metrics
    assert 'dialtrace_findings{culprit="192.0.2.10",id="listener-down"} 1.0' in metrics
