"""The cluster leaves this machine as it was."""

import os
from pathlib import Path

import pytest

from tests.lab.namespaces import NETNS_DIRECTORY
from tests.testbed import cgroups, cluster, machine
from tests.testbed.layout import STATE
from tests.testbed.node import NODES

pytestmark = pytest.mark.live


def test_no_node_can_write_to_what_it_shares_with_the_machine(testbed):
    assert {name: node.breaches() for name, node in NODES.items()} == {name: [] for name in NODES}


def test_the_machines_sysctls_routes_firewall_and_cgroups_are_untouched(testbed, machine_before):
    assert "/proc/sys/vm/overcommit_memory" in machine_before
    assert machine.settings() == machine_before


def test_taking_it_down_leaves_no_trace(testbed, machine_before, is_ours):
    if not is_ours or os.environ.get("KEEP_CLUSTER"):
        pytest.skip("the cluster is to stay up")
    processes, subtrees = cgroups.processes(), cgroups.subtrees()
    assert len(processes) > 30
    cluster.down()
    commands = [Path(f"/proc/{pid}/cmdline") for pid in processes]
    assert [path for path in commands if path.exists() and path.read_bytes()] == []
    assert [path for path in (STATE, *subtrees) if path.exists()] == []
    assert list(NETNS_DIRECTORY.glob("dttestbed-*")) == []
    assert machine.settings() == machine_before
