"""From real faults, through `dialtrace live -w`, to `dialtrace diagnose`."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.traffic import fetch
from tests.probes.tracing import diagnosis_of, faults, live_command

pytestmark = pytest.mark.live

CONNTRACK_MAX = Path("/proc/sys/net/netfilter/nf_conntrack_max")


@pytest.fixture
def diagnose(lab):
    def run(hosts, traffic):
        flows = lab.directory / "flows.parquet"
        with live_command(hosts, "-o", "none", "-w", flows) as process:
            traffic()
        assert (process.returncode, process.err) == (0, "")
        return diagnosis_of(flows)

    return run


def dial_many(host, address, port, count=8, pause_s=0.25, **options):
    with ThreadPoolExecutor(count) as pool:
        for _ in range(count):
            pool.submit(host.request, address, port, **{"timeout_s": 1.3} | options)
            time.sleep(pause_s)


def test_healthy_traffic_is_healthy_and_the_rules_that_need_packets_say_so(diagnose, worker, master):
    master.serve(6443, tls=True)
    diagnosis = diagnose(
        [worker, master], lambda: dial_many(worker, master.address, 6443, pause_s=0, tls=True)
    )
    assert diagnosis["verdict"] == "healthy"
    skipped = {rule["id"] for rule in diagnosis["skipped"]}
    assert {"tls-handshake-failure", "duplicate-vip", "mtu-black-hole"} <= skipped
    assert not skipped & {"port-exhaustion", "conntrack-full", "listen-queue-full", "silent-connection-loss"}


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("tcp dport 6443 drop", "port-filtered"),
        ("tcp dport 6443 reject with icmpx admin-prohibited", "firewall-reject"),
        ("tcp dport 6443 accept", "listener-down"),
    ],
)
def test_a_server_that_cannot_be_reached_is_named(diagnose, worker, master, rule, fault):
    master.sysctl("net.ipv4.icmp_ratemask", 0)
    master.filter(rule)
    assert faults(diagnose([worker], lambda: dial_many(worker, master.address, 6443))) == {
        fault: [master.address]
    }


def test_a_stale_backend_is_named(diagnose, lab, worker, master):
    stale = lab.host("stale", "192.0.2.11/24")
    stale.filter("tcp dport 6443 drop")
    master.serve(6443)
    pod = worker.pod("operator", "10.128.0.7/24")
    backends = f"0 : {master.address} . 6443, 1 : {stale.address} . 6443"
    worker.nat(f"ip daddr 172.30.0.1 tcp dport 443 dnat ip to numgen inc mod 2 map {{ {backends} }}")
    diagnosis = diagnose([worker, pod], lambda: dial_many(pod, "172.30.0.1", 443, count=12, pause_s=0.2))
    assert faults(diagnosis) == {"stale-backend": [stale.address]}


def test_a_watch_that_silently_died_is_named(diagnose, worker, master):
    master.serve(6443)
    watch = worker.dial(master.address, 6443)
    fetch(watch)

    def traffic():
        master.filter(f"tcp sport {watch.getsockname()[1]} drop")
        watch.sendall(b"GET /")
        dial_many(worker, master.address, 6443, pause_s=0.9)

    with watch:
        assert faults(diagnose([worker], traffic)) == {"silent-connection-loss": [master.address]}


def test_port_exhaustion_names_the_client(diagnose, lab, worker, master):
    master.serve(6443)
    worker.sysctl("net.ipv4.ip_local_port_range", "40000 40003")

    def traffic():
        for _ in range(4):
            lab.cleanup.enter_context(worker.dial(master.address, 6443))
        dial_many(worker, master.address, 6443, pause_s=0.1)

    assert faults(diagnose([worker], traffic)) == {"port-exhaustion": [worker.address]}


def test_a_full_listen_queue_names_the_server(diagnose, worker, master):
    with master.entered():
        listener = socket.create_server(("", 6443), backlog=1)
    with listener:
        diagnosis = diagnose([master], lambda: dial_many(worker, master.address, 6443))
    assert faults(diagnosis) == {"listen-queue-full": [master.address]}


# The limit is one for the whole machine, so only `make test-kernels` may lower it, in its guest.
if os.environ.get("DIALTRACE_DISPOSABLE_KERNEL"):

    def test_a_full_conntrack_table_names_this_node(diagnose, lab, worker, master):
        master.serve(6443)
        master.filter("ct state established accept")
        lab.cleanup.callback(CONNTRACK_MAX.write_text, CONNTRACK_MAX.read_text())
        CONNTRACK_MAX.write_text("16")

        def traffic():
            for _ in range(16):
                lab.cleanup.enter_context(worker.dial(master.address, 6443))
            dial_many(worker, master.address, 6443)

        assert faults(diagnose([master], traffic)) == {"conntrack-full": [master.address]}
