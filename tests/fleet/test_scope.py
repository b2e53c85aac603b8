"""One cause, seen from many nodes, is one finding that has the right shape."""

import itertools

import pytest

from dialtrace import inputs
from dialtrace.cluster.model import Cluster
from dialtrace.fleet.diagnose import diagnose_inputs
from tests.fleet.traces import arrival, dial, save, timed_out
from tests.rows import at

NODES = {f"node-{number}": f"192.0.2.{10 + number}" for number in range(4)}


def faults_when(tmp_path, blocked):
    """Every node dials every other's kubelet, and each clock is a minute further ahead."""
    rows = {node: [] for node in NODES}
    for (client, server), second in itertools.product(itertools.permutations(NODES, 2), range(5, 100, 10)):
        ends = {"client_ip": NODES[client], "server_ip": NODES[server], "server_port": 10250}
        if second > 30 and blocked(client, server):
            rows[client].append(timed_out(second, **ends))
        else:
            rows[client].append(dial(second, **ends))
            rows[server].append(arrival(rows[client][-1]))
    paths = [
        save(tmp_path, node, rows[node], addresses=(NODES[node],), ahead_s=60 * number)
        for number, node in enumerate(NODES)
    ]
    return diagnose_inputs(inputs.resolve(paths), Cluster()).findings


@pytest.mark.parametrize(
    ("blocked", "scope"),
    [
        (lambda client, _: client == "node-2", "client"),
        (lambda _, server: server == "node-2", "server"),
        (lambda client, server: (client, server) == ("node-1", "node-2"), "pair"),
    ],
    ids=["one node reaches nobody", "nobody reaches one node", "one pair"],
)
def test_the_shape_of_a_fault_across_nodes(tmp_path, blocked, scope):
    (fault,) = faults_when(tmp_path, blocked)
    assert (fault.id, fault.scope, fault.location) == ("port-filtered", scope, "forward-path")
    assert [(culprit.address, culprit.name) for culprit in fault.culprits] == [(NODES["node-2"], "node-2")]


def test_a_node_that_is_cut_off_both_ways_is_one_finding(tmp_path):
    (fault,) = faults_when(tmp_path, lambda *ends: "node-2" in ends)
    assert [culprit.address for culprit in fault.culprits] == [NODES["node-2"]]


def test_a_healthy_fleet_has_no_finding(tmp_path):
    assert faults_when(tmp_path, lambda *_: False) == ()


def test_an_outage_behind_a_proxy_that_is_over_is_no_fault(tmp_path):
    from_proxy = {"client_ip": "192.0.2.7"}
    refusal = {"handshake": "refused", "end_reason": "server_reset", "connect_us": None}
    taken = [arrival(dial(second, **from_proxy, **refusal)) for second in range(1, 30, 2)]
    hellos = [(second, {"tls_random": second, "tls_hello_time": at(second)}) for second in range(31, 60, 2)]
    sent = [dial(second, server_ip="192.0.2.5", **hello) for second, hello in hellos]
    taken += [arrival(dial(second, **from_proxy, **hello)) for second, hello in hellos]
    paths = [save(tmp_path, "client", sent, span=(0, 60)), save(tmp_path, "server", taken, span=(0, 60))]
    assert diagnose_inputs(inputs.resolve(paths), Cluster()).verdict == "healthy"
