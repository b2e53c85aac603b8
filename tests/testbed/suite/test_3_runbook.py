"""docs/runbook.md, run from the page's own commands on a cluster that has the trouble."""

import re
import shutil
import subprocess
import zipfile
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.lab.tools import REPOSITORY
from tests.testbed import api
from tests.testbed.faults import FAULTS
from tests.testbed.node import CONTROL_PLANE, LAPTOP, MASTER_0, WORKER
from tests.testbed.workloads import NETNS_FLAGS_IN_A_POD

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("testbed")]

PAGE = (REPOSITORY / "docs" / "runbook.md").read_text()
# All that differs: the node's name, how long a user waits, and the kernel that these nodes share.
HERE = {
    "worker-3": WORKER.name,
    "--duration 3m": " ".join([*NETNS_FLAGS_IN_A_POD, "--duration 20s"]),
    "timeout 180": "timeout 15",
    "--since 8h": "--since 75s",  # earlier tests' faults are in the recording too
}


def commands(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    for written, here in HERE.items():
        section = section.replace(written, here)
    lines = [
        line for block in re.findall(r"```sh\n(.*?)```", section, re.DOTALL) for line in block.splitlines()
    ]
    assert lines, heading
    return [line for line in lines if "# OpenShift only" not in line]


@pytest.fixture
def typed(tmp_path):
    """Runs a line in the user's shell, and returns its exit code and all that it printed."""

    def run(line):
        output = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = LAPTOP.run("sh", "-c", line, cwd=tmp_path, check=False, timeout=400, **output)
        print(f"$ {line}\n{done.stdout}")
        return done.returncode, " ".join(done.stdout.split())

    yield run
    api.await_well()


def capture_on(nodes, line, folder):
    command = "cd /run/tmp && " + line.removeprefix("sudo ")
    for process in [node.spawn("sh", "-c", command) for node in nodes]:
        process.wait(60)
    for node in nodes:
        shutil.move(node.folder / "run/tmp/node.pcap", folder / f"{node.name}.pcap")


def assert_fault(answer, *words):
    exit_code, printed = answer
    assert exit_code == 1 and all(word in printed for word in words), printed


def test_logs_time_out(typed, tmp_path):
    fault = FAULTS["kubelet-port-filtered"]
    trace, tcpdump, diagnose, recorded = commands("`kubectl logs` times out")
    named = ("port-filtered", "kubelet on worker-0")
    with fault.happening(), fault.provoked(subprocess.DEVNULL):
        complaint = api.kubectl("exec", "deployment/web", "--", "true", check=False).stderr
        (tmp_path / "ticket.txt").write_text(f"exec hangs, and then says:\n\n{complaint}")
        ticket, *dump = commands("First, what you already have")
        exit_code, printed = typed(ticket)
        assert exit_code in (1, 3) and f"{WORKER.address}:10250" in printed, printed
        assert [typed(line)[0] for line in dump] == [0] * len(dump)
        assert_fault(typed(trace), *named, "ssh -t worker-0")
        capture_on([MASTER_0, WORKER], tcpdump, tmp_path)
        assert_fault(typed(diagnose), *named, "server-node")
        assert_fault(typed(recorded), *named)
    (bundle,) = commands("Hand it over")
    assert typed(bundle)[0] == 0
    assert "port-filtered" in zipfile.ZipFile(tmp_path / "incident.zip").read("report.html").decode()
    trace_again, compare = commands("Prove the fix")
    with ExitStack() as repeating:
        # The plugin's own tries to attach went through the VIP, so any API server may have failed.
        for master in CONTROL_PLANE:
            through_it = replace(fault, symptom=fault.symptom.replace(MASTER_0.address, master.address))
            repeating.enter_context(through_it.provoked(subprocess.DEVNULL))
        assert typed(trace_again)[0] == 0
    exit_code, printed = typed(compare)
    assert exit_code == 0 and "port-filtered" in printed and "fixed" in printed.lower(), printed


@pytest.mark.not_in_ci
def test_the_api_is_slow(typed):
    fault = FAULTS["congested-link"]
    check, trace = commands("The API is slow")
    with fault.happening():
        exit_code, printed = typed(check)
        assert exit_code in (0, 1) and "192.0.2.12:6443" in printed, printed
        assert_fault(typed(trace), "slow-path", "master-2")
