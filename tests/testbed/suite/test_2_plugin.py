"""`kubectl dialtrace` through real kubelets."""

import json
import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

from tests.testbed import api
from tests.testbed.faults import EXEC, FAULTS, firewall
from tests.testbed.layout import MASTERS
from tests.testbed.node import LAPTOP, MASTER_0, WORKER, wait_until
from tests.testbed.verdicts import await_recorded, blamed, faults_in
from tests.testbed.workloads import NETNS_FLAGS_IN_A_POD

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("testbed")]

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
ALTERNATE_SCREEN = b"\x1b[?1049h"


@pytest.fixture(autouse=True)
def _no_pod_is_left():
    yield
    debug_pods = ("pods", "--all-namespaces", "--selector=app.kubernetes.io/component=debug")
    wait_until(lambda: api.answers("get", "nodes") and not api.listed(*debug_pods), "the pods to go", 30)


def tracing(nodes, *arguments, expected, **options):
    plugin = LAPTOP.spawn("kubectl", "dialtrace", *nodes, "--", *NETNS_FLAGS_IN_A_POD, *arguments, **options)
    said = []
    while sum("tracing" in line and "Ctrl-C" in line for line in said) < expected:
        said.append(plugin.stderr.readline())
        assert said[-1], "".join(said)
    return plugin


@pytest.mark.not_in_ci
def test_one_node_names_the_pods_that_dial_and_brings_its_file_back(tmp_path):
    flags = ["--duration=8s", "-o", "none", "-w", tmp_path / "worker.parquet"]
    api.kubectl("dialtrace", WORKER.name, "--", *NETNS_FLAGS_IN_A_POD, *flags)
    rows = pq.read_table(tmp_path / "worker.parquet", filters=[("server_ip", "=", "10.96.0.1")]).to_pylist()
    calls = [row for row in rows if row["comm"] == "kubectl"]
    assert {row["pod"] for row in calls} == {api.pod_of("operator", WORKER)["metadata"]["name"]}
    assert {row["backend_ip"] for row in calls if row["handshake"] == "connected"} <= {*MASTERS.values()}


def test_ctrl_c_joins_the_selected_nodes_into_one_verdict_and_one_file(tmp_path):
    nodes = ["--selector=node-role.kubernetes.io/control-plane", WORKER.name]
    plugin = tracing(nodes, "-w", tmp_path / "all.parquet", expected=4, **PIPES)
    api.kubectl(*EXEC.split())
    os.killpg(plugin.pid, signal.SIGINT)
    verdict, said = plugin.communicate(timeout=120)
    assert (plugin.returncode, verdict.split(":")[0]) == (0, "HEALTHY"), said + verdict
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert {row["node"] for row in rows} == {*MASTERS, WORKER.name}
    seen_by = [
        {each["node"] for each in row["sightings"] or ()} for row in rows if row["server_port"] == 10250
    ]
    assert {"master-0", WORKER.name} in seen_by


@pytest.mark.not_in_ci
def test_a_fault_between_two_nodes_is_shown_in_one_tui():
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "env": os.environ | {"TERM": "xterm-256color"}}
    plugin = tracing(["master-0", WORKER.name], "--duration=20s", expected=2, **PIPES | streams)
    os.close(terminal)
    # Only from master-0, and only new connections, so that the worker's trace can still be fetched.
    drop = f"ip saddr {MASTERS['master-0']} tcp dport 10250 tcp flags syn drop"
    shown = b""
    with open(keyboard, "r+b", buffering=0) as screen:
        with firewall(WORKER, "input", drop), FAULTS["kubelet-port-filtered"].provoked(subprocess.DEVNULL):
            time.sleep(21)
        while b"FAULT" not in shown.partition(ALTERNATE_SCREEN)[2]:
            shown += screen.read(4096)
        screen.write(b"q")
        with suppress(OSError):  # EIO once all have left
            while chunk := screen.read(4096):
                shown += chunk
    assert plugin.wait(60) == 0, plugin.stderr.read()
    last_words = " ".join(shown.rpartition(b"\x1b[?1049l")[2].decode().split())
    assert "cannot reach kubelet on worker-0" in last_words


@pytest.mark.not_in_ci
def test_a_node_that_cannot_be_reached_is_reported_and_the_other_names_the_fault():
    # No API server reaches the worker. The plugin's own tries, through master-0, are the failing connects.
    nodes = ["master-0", WORKER.name, f"--kubeconfig={api.kubeconfig_through(MASTER_0)}"]
    with FAULTS["kubelet-port-rejected"].happening():
        flags = [*NETNS_FLAGS_IN_A_POD, "--duration=15s", "-o", "markdown"]
        done = api.kubectl("dialtrace", *nodes, "--", *flags, check=False)
    assert done.returncode == 1, done.stderr + done.stdout
    assert "firewall-reject" in done.stdout
    assert "cannot attach to the pod on worker-0" in done.stderr and "ssh -t worker-0" in done.stderr
    assert "there is no trace from worker-0" in done.stderr


def test_the_recordings_of_both_ends_say_where_an_earlier_fault_lay(hearings):
    evidence = hearings.play(FAULTS["kubelet-port-filtered"])
    for node in (MASTER_0, WORKER):
        await_recorded(evidence, node)
    window = [f"--since={evidence.since}", f"--until={evidence.until}"]
    command = ["dialtrace", "master-0", WORKER.name, "--recorded", "--", "diagnose", *window, "-o", "json"]
    done = api.kubectl(*command, check=False)
    assert done.returncode == 1, done.stderr + done.stdout
    found = [(each["id"], blamed(each), each["location"]) for each in faults_in(json.loads(done.stdout))]
    assert found == [("port-filtered", {WORKER.address}, "server-node")]


@pytest.mark.not_in_ci
def test_any_other_command_is_answered_by_each_node():
    answers = api.kubectl("dialtrace", "master-1", WORKER.name, "--", "doctor").stdout.split("== ")[1:]
    assert [answer.split()[0] for answer in answers] == ["master-1", WORKER.name]
    assert all("BTF" in answer for answer in answers)
