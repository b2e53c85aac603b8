"""Under overload it loses events and says so. It invents nothing, and leaves nothing behind."""

import ctypes
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dialtrace.probes import live
from dialtrace.store.parquet import read_info
from tests.probes.tracing import Trace, diagnosis_of, eventually, having, live_command, pick

pytestmark = pytest.mark.live

CONNECTS = 3000
STORM = f"""import socket
listener = socket.create_server(("127.0.0.1", 6443))
for _ in range({CONNECTS}):
    with socket.create_connection(("127.0.0.1", 6443)):
        listener.accept()[0].close()"""


def with_buffer(kib):
    return os.environ | {"DIALTRACE_BUFFER_KIB": str(kib)}


@pytest.mark.parametrize("loader", ["libbpf", "bcc"])
def test_a_tiny_buffer_loses_events_says_so_and_invents_no_row(lab, worker, loader):
    flows = lab.directory / "flows.parquet"
    with live_command(
        [worker], "-o", "none", "-w", flows, "--loader", loader, env=with_buffer(16)
    ) as process:
        worker.run(sys.executable, "-c", STORM)
    rows = pq.read_table(flows).to_pylist()
    lost = read_info(flows).lost["events"]
    assert f"{lost:,}" in process.err and f"{lost:,}" in str(diagnosis_of(flows))
    assert 0 < len(rows) < CONNECTS
    assert len({row["isn"] for row in rows if row["isn"]}) == len([row for row in rows if row["isn"]])
    assert {row["handshake"] for row in rows} <= {"connected", "pending", "unseen"}


def test_a_connect_whose_end_was_lost_is_no_timeout(lab, worker, master):
    master.filter("tcp dport 10250 drop")
    flows = lab.directory / "flows.parquet"
    with worker.entered():
        waiting = socket.socket()
    with live_command([worker], "-o", "none", "-w", flows, env=with_buffer(16)) as process, waiting:
        waiting.setblocking(False)
        waiting.connect_ex((master.address, 10250))
        process.send_signal(signal.SIGSTOP)
        worker.run(sys.executable, "-c", STORM + "\nimport time; time.sleep(1.2)")
    [row] = having(pq.read_table(flows).to_pylist(), server_port=10250)
    assert pick(row, "handshake", "end_reason") == ("pending", "lost")


@pytest.mark.parametrize("loader", ["libbpf", "bcc"])
def test_a_dropped_syn_whose_retry_may_have_been_lost_is_no_timeout(lab, worker, master, loader):
    master.serve(10250)
    dropping = master.filter("tcp dport 10250 drop")
    flows = lab.directory / "flows.parquet"
    flags = ("-o", "none", "-w", flows, "--loader", loader)
    with worker.entered():
        waiting = socket.socket()
    with live_command([master], *flags, env=with_buffer(16)) as process, waiting:
        waiting.setblocking(False)
        waiting.connect_ex((master.address, 10250))
        time.sleep(1.2)
        process.send_signal(signal.SIGSTOP)
        for cpu in os.sched_getaffinity(0):  # bcc has a buffer for each
            master.run("taskset", "--cpu-list", cpu, sys.executable, "-c", STORM)
        dropping.remove()
        assert select.select([], [waiting], [], 10)[1]
        waiting.close()
        time.sleep(2.5)  # until one more retry would be overdue
    [row] = having(pq.read_table(flows).to_pylist(), server_port=10250)
    assert pick(row, "handshake", "end_reason") == ("pending", "lost")


def test_a_thread_that_keeps_the_gil_loses_no_event(worker, monkeypatch):
    monkeypatch.setenv("DIALTRACE_BUFFER_KIB", "2048")  # half of what the storm makes
    paced = STORM + "\n    __import__('time').sleep(0.0002)"
    with Trace(worker) as trace:
        storm = worker.spawn(sys.executable, "-c", paced)
        ctypes.PyDLL(None).waitid(os.P_PID, storm.pid, None, os.WEXITED | os.WNOWAIT)  # never lets go of it
    assert (trace.table.num_rows, trace.info.lost) == (CONNECTS, {})


def test_too_many_connections_evict_the_oldest_and_are_counted(lab, worker, monkeypatch):
    monkeypatch.setattr(live, "MAX_FLOWS", 5)
    worker.serve(6443)
    with Trace(worker) as trace:
        for _ in range(8):
            lab.cleanup.enter_context(worker.dial("127.0.0.1", 6443))
    assert trace.info.lost == {"evicted": 3}
    assert [row["end_reason"] for row in trace.rows] == ["evicted"] * 3 + ["open"] * 5


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_stays_in_the_kernel_however_it_ends(worker, number):
    def loaded():
        listing = subprocess.run(["bpftool", "prog", "list"], capture_output=True, text=True, check=True)
        return set(re.findall(r"^(\d+):", listing.stdout, re.MULTILINE))

    with live_command([worker], "-o", "none") as process:
        held = ""
        for path in Path(f"/proc/{process.pid}/fdinfo").iterdir():
            with suppress(FileNotFoundError):  # a file that it had open only for a moment
                held += path.read_text()
        ours = set(re.findall(r"prog_id:\s*(\d+)", held))
        assert ours and ours <= loaded()
        process.send_signal(number)
        process.wait()
    eventually(lambda: not ours & loaded())
