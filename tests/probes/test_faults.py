"""From real faults, through `dialtrace live -w`, to `dialtrace diagnose`."""

import socket

import pytest

from tests.lab.traffic import fetch
from tests.probes.tracing import diagnose_live, dial_many, faults

pytestmark = pytest.mark.live


def test_healthy_traffic_is_healthy_and_the_rules_that_need_packets_say_so(worker, master):
    master.serve(6443, tls=True)
    diagnosis = diagnose_live(
        [worker, master], lambda: dial_many(worker, master.address, 6443, pause_s=0, tls=True)
    )
    assert diagnosis["verdict"] == "healthy"
    skipped = {rule["id"] for rule in diagnosis["skipped"]}
    assert {"duplicate-vip", "mtu-black-hole"} <= skipped
    assert not skipped & {"port-exhaustion", "conntrack-full", "listen-queue-full", "silent-connection-loss"}


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("tcp dport 6443 drop", "port-filtered"),
        ("tcp dport 6443 reject with icmpx admin-prohibited", "firewall-reject"),
        ("tcp dport 6443 accept", "listener-down"),
    ],
)
def test_a_server_that_cannot_be_reached_is_named(worker, master, rule, fault):
    master.sysctl("net.ipv4.icmp_ratemask", 0)
    master.filter(rule)
    assert faults(diagnose_live([worker], lambda: dial_many(worker, master.address, 6443))) == {
        fault: [master.address]
    }


def test_a_stale_backend_is_named(lab, worker, master):
    stale = lab.host("stale", "192.0.2.11/24")
    stale.filter("tcp dport 6443 drop")
    master.serve(6443)
    pod = worker.pod("operator", "10.128.0.7/24")
    backends = f"0 : {master.address} . 6443, 1 : {stale.address} . 6443"
    worker.nat(f"ip daddr 172.30.0.1 tcp dport 443 dnat ip to numgen inc mod 2 map {{ {backends} }}")
    diagnosis = diagnose_live([worker, pod], lambda: dial_many(pod, "172.30.0.1", 443, count=12, pause_s=0.2))
    assert faults(diagnosis) == {"stale-backend": [stale.address]}


def test_a_watch_that_silently_died_is_named(worker, master):
    master.serve(6443)
    watch = worker.dial(master.address, 6443)
    fetch(watch)

    def traffic():
        master.filter(f"tcp sport {watch.getsockname()[1]} drop")
        watch.sendall(b"GET /")
        dial_many(worker, master.address, 6443, pause_s=0.9)

    with watch:
        assert faults(diagnose_live([worker], traffic)) == {"silent-connection-loss": [master.address]}


def test_port_exhaustion_names_the_client(lab, worker, master):
    master.serve(6443)
    worker.sysctl("net.ipv4.ip_local_port_range", "40000 40003")

    def traffic():
        for _ in range(4):
            lab.cleanup.enter_context(worker.dial(master.address, 6443))
        dial_many(worker, master.address, 6443, pause_s=0.1)

    assert faults(diagnose_live([worker], traffic)) == {"port-exhaustion": [worker.address]}


def test_a_full_listen_queue_names_the_server(worker, master):
    with master.entered():
        listener = socket.create_server(("", 6443), backlog=1)
    with listener:
        diagnosis = diagnose_live([master], lambda: dial_many(worker, master.address, 6443))
    assert faults(diagnosis) == {"listen-queue-full": [master.address]}
