import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.lab import Lab, tools
from tests.lab.namespaces import NETNS_DIRECTORY

pytestmark = pytest.mark.live


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_each_fault_gives_the_client_its_own_error(lab, address):
    master = lab.host("master-0", "192.0.2.10/24", "2001:db8::10/64")
    worker = lab.host("worker-0", "192.0.2.20/24", "2001:db8::20/64")
    server = master.serve(6443, tls=True)
    assert worker.request(address, 6443, sni="api.lab.example") == "ok"
    with master.filter("tcp dport 6443 drop"):
        assert worker.request(address, 6443, timeout_s=0.2) == "timeout"
    with master.filter("tcp dport 6443 reject with icmpx admin-prohibited"):
        assert worker.request(address, 6443) == ("EACCES" if ":" in address else "EHOSTUNREACH")
    server.stop()
    assert worker.request(address, 6443) == "ECONNREFUSED"


def test_a_pod_reaches_a_vip_beyond_a_router_under_its_nodes_address(lab, tmp_path):
    lab.router("router", lan="192.0.2.1/24", far="198.51.100.1/24")
    worker = lab.host("worker-0", "192.0.2.20/24", gateway="192.0.2.1")
    master = lab.host("master-0", "198.51.100.10/24", network="far", gateway="198.51.100.1")
    master.add_vip("198.51.100.5")
    master.serve(6443)
    pod = worker.pod("operator", "10.128.0.7/24")
    with master.capture(tmp_path / "master.pcap", expression="tcp[tcpflags] == tcp-syn") as capture:
        assert pod.request("198.51.100.5", 6443) == "ok"
    (syn,) = tools.run("tcpdump", "-nr", capture.path).stdout.splitlines()
    assert " 192.0.2.20." in syn and "> 198.51.100.5.6443" in syn


def test_a_failing_test_leaves_no_namespace_and_no_process():
    with pytest.raises(ZeroDivisionError), Lab() as lab:
        host = lab.host("master-0", "192.0.2.10/24")
        sleeper = host.spawn("sleep", 60)
        raise ZeroDivisionError
    assert not host.netns_path.exists()
    assert not lab.switch.netns_path.exists()
    assert sleeper.poll() is not None


KILLED_LAB = """
import os, signal
from tests.lab import Lab
with Lab() as lab:
    host = lab.host("master-0", "192.0.2.10/24")
    capture = host.capture(lab.directory / "unread.pcap")
    print(host.netns, capture.process.pid, lab.directory, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_labs_programs_die_and_the_next_lab_removes_the_rest():
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_LAB], cwd=tools.REPOSITORY, capture_output=True, text=True
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    netns, tcpdump_pid, directory = killed.stdout.split()
    with Lab():
        assert not (NETNS_DIRECTORY / netns).exists()
        assert not Path(directory).exists()
    deadline = time.monotonic() + 10
    while Path("/proc", tcpdump_pid, "ns", "net").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
