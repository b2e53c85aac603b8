"""Pod and namespace from the cgroup and the kubelet's log folders."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dialtrace.probes import pods
from tests.probes.tracing import Trace, pick

pytestmark = pytest.mark.live

UID = "0f6c1a52-7d3e-4b89-a1c4-5e2f90b7d6e3"
STATIC_UID = "9d1b7c0e5a3f48e2b6c4d8f0a2e4c6b8"
SLICES = f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{UID.replace('-', '_')}.slice"
CONTAINER = "ab12" * 16
LAYOUTS = {
    "containerd, systemd": (f"{SLICES}/cri-containerd-{CONTAINER}.scope", "operator"),
    "cri-o with crun": (f"{SLICES}/crio-{CONTAINER}.scope/container", "operator"),
    "cgroupfs": (f"kubepods/besteffort/pod{UID}/{CONTAINER}", "operator"),
    "static pod": (f"kubepods/pod{STATIC_UID}/{CONTAINER}", "kube-apiserver-master-0"),
    "no pod": ("system.slice/podman.service", None),
}
DIAL = """import socket, sys
sys.stdin.readline()
held = socket.socket()
print(held.connect_ex(("127.0.0.1", int(sys.argv[1]))), flush=True)
sys.stdin.read()"""


@pytest.fixture(params=["cgroup2", "cgroup"], ids=["v2", "v1"])
def cgroup(request, lab):
    """Makes empty cgroups, with no limits, under one of the test's own."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [
        m[1] for m in mounts if m[2] == request.param and (m[2] == "cgroup2" or "cpu" in m[3].split(","))
    ]
    if not roots:
        pytest.skip(f"this machine mounts no {request.param}")

    def make(path):
        folder = Path(roots[0])
        for name in (f"dialtrace-test-{os.getpid()}", *path.split("/")):
            folder /= name
            if not folder.exists():
                folder.mkdir()
                lab.cleanup.callback(folder.rmdir)
        return folder

    return make


@pytest.fixture(autouse=True)
def log_folders(tmp_path, monkeypatch):
    for name in (f"kube-system_operator_{UID}", f"kube-system_kube-apiserver-master-0_{STATIC_UID}", "stray"):
        (tmp_path / "host" / name).mkdir(parents=True)
    monkeypatch.setattr(pods, "LOG_FOLDERS", (str(tmp_path / "missing"), str(tmp_path / "host")))


def dial_from(host, folder, port):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = host.spawn(sys.executable, "-S", "-c", DIAL, str(port), **pipes)
    (folder / "cgroup.procs").write_text(str(process.pid))
    print(file=process.stdin, flush=True)
    assert process.stdout.readline()
    return process


def test_a_process_that_has_exited_is_named_under_every_runtime(worker, cgroup):
    pids = {}
    with Trace(worker) as trace:
        for port, (path, _) in enumerate(LAYOUTS.values(), 7000):
            process = dial_from(worker, cgroup(path), port)
            process.communicate()
            pids[port] = process.pid
    for port, (_, pod) in enumerate(LAYOUTS.values(), 7000):
        assert pick(trace.only(server_port=port), "pid", "pod", "namespace") == (
            pids[port],
            pod,
            pod and "kube-system",
        )
    assert trace.info.exited_pids == set(pids.values())


def test_a_connection_older_than_the_trace_has_its_pod(worker, cgroup):
    worker.serve(6443)
    process = dial_from(worker, cgroup(LAYOUTS["containerd, systemd"][0]), 6443)
    with Trace(worker) as trace:
        pass
    assert pick(trace.only(), "handshake", "pid", "pod") == ("unseen", process.pid, "operator")
    assert trace.info.exited_pids == set()
