"""The plugin against a real API server. The tests report the pod's status, as its kubelet would."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cluster.objects import node
from tests.lab import Lab, tools
from tests.lab.kube import ControlPlane

pytestmark = pytest.mark.live

ALTERNATE_SCREEN = b"\x1b[?1049h"
RUNNING = {"phase": "Running"}


@pytest.fixture(scope="module")
def plane():
    with Lab() as lab:
        plane = ControlPlane(lab.host("master-0", "192.0.2.10/24"))
        lab.host("worker-0", "192.0.2.20/24")  # with nothing on the kubelet's port
        plane.create(
            node("worker-0", "192.0.2.20"), node("windows-0", labels={"kubernetes.io/os": "windows"})
        )
        plane.kubectl("apply", "-k", tools.REPOSITORY / "deploy" / "access")
        yield plane


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


class Laptop:
    """The plugin on PATH, and a way to run it."""

    def __init__(self, plane, directory):
        self.plane, self.directory = plane, directory
        self.bin = directory / "bin"
        self.bin.mkdir()
        for name, module in (("kubectl-dialtrace", "plugin.command"), ("dialtrace", "cli.main")):
            script(
                self.bin / name,
                f'exec {sys.executable} -c "from dialtrace.{module} import main; main()" "$@"',
            )
        self.environment = plane.environment | {"PATH": f"{self.bin}:{plane.environment['PATH']}"}

    def run_execs_here(self, *, called="kubectl", **switches):
        script(self.bin / called, f'exec {sys.executable} {Path(__file__).with_name("exec_shim.py")} "$@"')
        (self.directory / "pod").mkdir()
        shim = {"REAL_KUBECTL": str(tools.program("kubectl")), "POD_TMP": str(self.directory / "pod")}
        for name in ("sh", "true", "cat", "head", "env", "mkdir", "sleep", "sha256sum"):
            (self.bin / name).symlink_to(tools.program(name))
        self.environment |= shim | switches | {"PATH": str(self.bin)}

    def start(self, *arguments, image="example/dialtrace:1", **streams):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | streams
        command = ["kubectl", "dialtrace", *(["--image", image] if image else []), *arguments]
        return self.plane.host.spawn(*command, env=self.environment, cwd=self.directory, **pipes)

    def pods(self):
        return self.plane.get("pods", "-A")["items"]

    def the_pod(self, plugin):
        while not (pods := self.pods()):
            assert plugin.poll() is None, plugin.stderr.read()
            time.sleep(0.2)
        return pods[0]

    def report(self, plugin, status):
        metadata = self.the_pod(plugin)["metadata"]
        self.plane.set_status("pod", metadata["name"], status, metadata["namespace"])

    def failure(self, plugin):
        _, complaint = plugin.communicate(timeout=120)
        assert plugin.returncode == 2, complaint
        assert "Traceback" not in complaint
        assert self.pods() == []
        return complaint


@pytest.fixture
def laptop(plane, tmp_path):
    yield Laptop(plane, tmp_path)
    plane.kubectl("delete", "pods", "-A", "--all")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_pod_is_deleted_when_the_wait_for_it_is_interrupted(laptop, number):
    plugin = laptop.start("node/worker-0")
    pod = laptop.the_pod(plugin)
    assert (pod["spec"]["nodeName"], pod["spec"]["serviceAccountName"]) == ("worker-0", "dialtrace")
    os.killpg(plugin.pid, number)
    assert plugin.wait(60) == 130
    assert laptop.pods() == []


def test_ctrl_c_deletes_the_pods_of_several_nodes_before_any_has_started(laptop, plane):
    plane.create(node("worker-1", "192.0.2.21"))
    plugin = laptop.start("worker-0", "worker-1", "windows-0")
    while len(laptop.pods()) < 2:
        assert plugin.poll() is None, plugin.stderr.read()
    os.killpg(plugin.pid, signal.SIGINT)
    complaint = laptop.failure(plugin)
    assert "windows-0 does not run Linux" in complaint and "no node gave a trace" in complaint


PULL_FAILURE = {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown"}}
UNSCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"}


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (
            {"containerStatuses": [{"name": "dialtrace", "state": PULL_FAILURE}]},
            "ErrImagePull: manifest unknown",
        ),
        ({"conditions": [UNSCHEDULED]}, "Unschedulable: 0/2 nodes"),
        ({"phase": "Failed", "reason": "OutOfpods", "message": "it is full"}, "OutOfpods: it is full"),
    ],
)
def test_a_pod_that_cannot_start_gives_its_reason(laptop, status, reason):
    plugin = laptop.start("worker-0")
    laptop.report(plugin, status)
    assert reason in laptop.failure(plugin)


def test_a_silent_kubelet_is_said_to_be_silent(laptop):
    assert "kubelet on worker-0 never took it up" in laptop.failure(
        laptop.start("worker-0", "--timeout", "1s")
    )


def test_when_the_api_server_cannot_reach_the_kubelet_it_prints_the_ssh_command(laptop):
    plugin = laptop.start("worker-0", "--", "--ports", "10250")
    laptop.report(plugin, RUNNING)
    complaint = laptop.failure(plugin)
    assert "cannot attach" in complaint and "192.0.2.20:10250" in complaint
    assert "ssh -t worker-0 sudo podman run" in complaint
    assert "example/dialtrace:1 live --ports 10250 --node worker-0" in complaint


def test_mistakes_are_named_before_any_pod_is_made(laptop):
    assert "there is no node 'worker-9'" in laptop.failure(laptop.start("worker-9"))
    assert "does not run Linux" in laptop.failure(laptop.start("windows-0"))
    assert "there is no node 'worker-9'" in laptop.failure(laptop.start("worker-0", "worker-9"))
    assert "no node matches 'zone=moon'" in laptop.failure(laptop.start("-l", "zone=moon"))
    assert "give --image" in laptop.failure(laptop.start("worker-0", image=None))


def test_a_namespace_that_forbids_privileged_pods_says_so(laptop, plane):
    plane.kubectl("create", "namespace", "strict")
    plane.kubectl("create", "serviceaccount", "default", "-n", "strict")
    plane.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=baseline")
    complaint = laptop.failure(laptop.start("worker-0", "-n", "strict"))
    assert "violates PodSecurity" in complaint and "deploy/access" in complaint


def tracing(laptop, *arguments):
    plugin = laptop.start("worker-0", "--", "--netns", laptop.plane.host.netns, "-o", "none", *arguments)
    laptop.report(plugin, RUNNING)
    said = []
    for line in plugin.stderr:
        if line.startswith("tracing"):
            return plugin
        said.append(line)
    pytest.fail("".join(said))


def test_ctrl_c_ends_the_trace_brings_its_file_back_and_deletes_the_pod_with_only_oc(laptop, plane):
    laptop.run_execs_here(called="oc")
    plugin = tracing(laptop, "-w", "out.parquet")
    assert plane.host.request("192.0.2.20", 10250) == "ECONNREFUSED"
    os.killpg(plugin.pid, signal.SIGINT)
    assert plugin.wait(120) == 0, plugin.stderr.read()
    rows = pq.read_table(laptop.directory / "out.parquet", filters=[("server_port", "=", 10250)]).to_pylist()
    assert [(row["handshake"], row["node"]) for row in rows] == [("refused", "worker-0")]
    assert laptop.pods() == []


def test_a_terminal_gets_the_tui_and_quitting_it_deletes_the_pod(laptop, plane):
    laptop.run_execs_here(TERM="xterm-256color")
    keyboard, terminal = pty.openpty()
    plugin = laptop.start(
        "worker-0", "--", "--netns", plane.host.netns, stdin=terminal, stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    laptop.report(plugin, RUNNING)
    with open(keyboard, "r+b", buffering=0) as screen, suppress(OSError):  # EIO once all have left
        shown = b""
        while b"worker-0" not in shown.partition(ALTERNATE_SCREEN)[2]:
            shown += screen.read(4096)
        screen.write(b"q")
        while screen.read(4096):
            pass
    assert ALTERNATE_SCREEN in shown
    assert plugin.wait(60) == 0
    assert laptop.pods() == []


def test_a_copy_that_is_cut_short_spares_the_old_file_and_keeps_the_pod(laptop):
    laptop.run_execs_here(CUT_COPIES="1")
    (laptop.directory / "out.parquet").write_text("older")
    plugin = tracing(laptop, "--duration", "1s", "-w", "out.parquet")
    assert plugin.wait(120) == 2
    assert "The pod is kept" in plugin.stderr.read()
    assert (laptop.directory / "out.parquet").read_text() == "older"
    assert len(laptop.pods()) == 1


def test_dialtraces_own_error_and_exit_code_come_through(laptop):
    laptop.run_execs_here()
    plugin = laptop.start("worker-0", "--", "--ports", "none", "-w", "out.parquet")
    laptop.report(plugin, RUNNING)
    assert "is not a port" in laptop.failure(plugin)
    assert not (laptop.directory / "out.parquet").exists()
