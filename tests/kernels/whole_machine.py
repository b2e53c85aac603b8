"""Tests that change or trace a whole machine, and so run only in a guest."""

import os
from pathlib import Path

import pytest

from tests.probes.tracing import Trace, diagnose_live, dial_many, faults, pick

pytestmark = pytest.mark.skipif(
    not os.environ.get("DIALTRACE_DISPOSABLE_KERNEL"), reason="run these with `make test-kernels`"
)

CONNTRACK_MAX = Path("/proc/sys/net/netfilter/nf_conntrack_max")


def test_a_full_conntrack_table_names_this_node(lab):
    worker, master = lab.host("worker", "192.0.2.1/24"), lab.host("master", "192.0.2.10/24")
    master.serve(6443)
    master.filter("ct state established accept")
    lab.cleanup.callback(CONNTRACK_MAX.write_text, CONNTRACK_MAX.read_text())
    CONNTRACK_MAX.write_text("16")

    def traffic():
        for _ in range(16):
            lab.cleanup.enter_context(worker.dial(master.address, 6443))
        dial_many(worker, master.address, 6443)

    assert faults(diagnose_live([master], traffic)) == {"conntrack-full": [master.address]}


def test_every_namespace_is_traced_by_default_even_a_new_one(lab):
    old = lab.host("old", "192.0.2.10/24")
    old.serve(6443)
    with old.dial("127.0.0.1", 6443), Trace(ports=[6443]) as trace:
        new = lab.host("new", "192.0.2.1/24")
        new.serve(6443)
        with new.dial("127.0.0.1", 6443) as connection:
            connection.sendall(b"GET")
            trace.await_open(client_bytes=3)  # which only a survey of the new namespace can tell
    assert {pick(row, "handshake", "netns") for row in trace.rows} == {
        ("unseen", old.netns_path.stat().st_ino),
        ("connected", new.netns_path.stat().st_ino),
    }
    assert {old.address, new.address} <= set(trace.info.addresses)
