"""Records the faults that only the probes can see, for `dialtrace demo`.

As root, `python -m tests.live_demos` remakes pcaps/live-FAULT/. The size of the connection tracking
table is the whole machine's, so that one is filled in a QEMU guest, which sends its files to the console.
"""

import base64
import contextlib
import io
import json
import os
import shlex
import socket
import sys
from pathlib import Path

from tests.kernels.guest import run_in_guest
from tests.kernels.packages import unpacked
from tests.lab import Lab
from tests.probes.tracing import dial_many, live_command
from tests.scenarios.manifests import Manifests
from tests.scenarios.recordings import PCAPS

WORKER, MASTER = "192.0.2.20", "192.0.2.10"
_SENT = "recorded file"


def port_exhaustion(lab, worker, master):
    """worker-0 holds a connection to the API server on each of its few source ports, and can make no more."""
    master.serve(6443)
    worker.sysctl("net.ipv4.ip_local_port_range", "40000 40015")
    yield worker
    for _ in range(16):
        lab.cleanup.enter_context(worker.dial(MASTER, 6443))
    dial_many(worker, MASTER, 6443, count=12)


def listen_queue_full(lab, worker, master):
    """The API server on master-0 has stopped accepting, so its queue fills and its kernel drops SYNs."""
    with master.entered():
        lab.cleanup.enter_context(socket.create_server(("", 6443), backlog=3))
    yield master
    dial_many(worker, MASTER, 6443, count=16)


def conntrack_full(lab, worker, master):
    """master-0's connection tracking table fills up, and it drops new connects to the API server."""
    assert os.environ.get("DIALTRACE_DISPOSABLE_KERNEL"), "this one changes the whole machine"
    master.serve(6443)
    master.filter("ct state established accept")
    Path("/proc/sys/net/netfilter/nf_conntrack_max").write_text("16")
    yield master
    for _ in range(16):
        lab.cleanup.enter_context(worker.dial(MASTER, 6443))
    dial_many(worker, MASTER, 6443, count=12)


def record(fault):
    """The files of a demo, by name. A scenario yields the host to trace, and then makes the traffic."""
    scenario, manifests = globals()[fault.replace("-", "_")], Manifests()
    manifests.node("master-0", [MASTER], role="control-plane")
    manifests.node("worker-0", [WORKER])
    with Lab() as lab:
        steps = scenario(lab, lab.host("worker-0", f"{WORKER}/24"), lab.host("master-0", f"{MASTER}/24"))
        traced, rows = next(steps), lab.directory / "rows.parquet"
        with live_command([traced], "--node", traced.name, "-o", "none", "-w", rows) as process:
            next(steps, None)
        assert process.returncode == 0, process.err
        return {
            f"{traced.name}.parquet": rows.read_bytes(),
            "cluster.yaml": manifests.as_yaml().encode(),
            "demo.json": json.dumps({"fault": fault, "story": scenario.__doc__}, indent=2).encode() + b"\n",
        }


def record_in_guest(fault):
    with contextlib.redirect_stdout(io.StringIO()) as console:
        command = shlex.join([sys.executable, "-m", "tests.live_demos", fault])
        passed = run_in_guest(unpacked("bookworm", "6.1"), command)
    assert passed, console.getvalue()
    sent = (line.split()[-2:] for line in console.getvalue().splitlines() if _SENT in line)
    return {name: base64.b64decode(content) for name, content in sent}


if __name__ == "__main__":
    if sys.argv[1:]:
        for name, content in record(sys.argv[1]).items():
            print(_SENT, name, base64.b64encode(content).decode())
    else:
        for fault in ("port-exhaustion", "listen-queue-full", "conntrack-full"):
            folder = PCAPS / f"live-{fault}"
            folder.mkdir(exist_ok=True)
            for name, content in (record_in_guest if fault == "conntrack-full" else record)(fault).items():
                (folder / name).write_bytes(content)
