"""One cause, seen from many nodes, is one finding that has the right shape."""

import itertools

import pytest

from dialtrace import inputs, pipeline
from dialtrace.cluster.model import Cluster
from tests.fleet.traces import arrival, dial, save, timed_out
from tests.rows import at

NODES = {f"node-{number}": f"192.0.2.{10 + number}" for number in range(4)}


def faults_when(tmp_path, blocked, drops=(), spans=None):
    """Every node dials every other's kubelet, and each clock is a minute further ahead.

    What is blocked dies on the way, or at the server if that is one that `drops`.
    """
    rows = {node: [] for node in NODES}
    frames = {node: itertools.count(1000 * number + 1) for number, node in enumerate(NODES)}
    spans = dict.fromkeys(NODES, (0, 100)) | (spans or {})
    for (client, server), second in itertools.product(itertools.permutations(NODES, 2), range(5, 100, 10)):
        ends = {"client_ip": NODES[client], "server_ip": NODES[server], "server_port": 10250}
        if second > 30 and blocked(client, server):
            rows[client].append(timed_out(second, **ends, first_frame=next(frames[client])))
            if server in drops:
                rows[server].append(arrival(rows[client][-1], drop_reason="NETFILTER_DROP"))
        else:
            rows[client].append(dial(second, **ends))
            rows[server].append(arrival(rows[client][-1]))
    paths = [
        save(tmp_path, node, rows[node], addresses=(NODES[node],), ahead_s=60 * number, span=spans[node])
        for number, node in enumerate(NODES)
    ]
    return pipeline.diagnose(inputs.resolve(paths), Cluster()).findings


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


@pytest.mark.parametrize("drops", [(), ("node-1",), ("node-1", "node-2")])
def test_a_pair_that_is_cut_both_ways_is_one_finding(tmp_path, drops):
    (fault,) = faults_when(tmp_path, lambda *ends: set(ends) == {"node-1", "node-2"}, drops)
    assert fault.scope == "pair"


@pytest.mark.parametrize(("drops", "location"), [((), "forward-path"), (("node-0",), "server-node")])
def test_two_causes_on_one_port_are_two_findings(tmp_path, drops, location):
    faults = faults_when(tmp_path, lambda *ends: ends[1] == "node-0" or ends == ("node-1", "node-2"), drops)
    assert {(*(c.name for c in f.culprits), f.scope, f.location) for f in faults} == {
        ("node-0", "server", location),
        ("node-2", "pair", "forward-path"),
    }


def test_two_servers_cut_off_alike_are_one_finding_even_if_one_was_not_traced_then(tmp_path):
    (fault,) = faults_when(tmp_path, lambda _, server: server < "node-2", spans={"node-0": (0, 30)})
    assert [culprit.name for culprit in fault.culprits] in (["node-0", "node-1"], ["node-1", "node-0"])


def test_a_client_whose_syns_arrive_is_not_told_to_check_its_own_link(tmp_path):
    (fault,) = faults_when(tmp_path, lambda client, _: client == "node-2", NODES)
    assert (fault.scope, fault.location) == ("client", "server-node")
    assert not any("link" in step for step in fault.next_steps)


@pytest.mark.parametrize(("span", "why"), [((0, 30), "ended before"), ((96, 100), "began after")])
def test_a_finding_says_why_the_servers_trace_did_not_count(tmp_path, span, why):
    (fault,) = faults_when(tmp_path, lambda _, server: server == "node-2", spans={"node-2": span})
    assert fault.location is None
    assert f"The trace from node-2 {why} these connects." in fault.next_steps[-1]


def test_frame_numbers_are_one_nodes_and_say_whose(tmp_path):
    (fault,) = faults_when(tmp_path, lambda _, server: server == "node-2")
    assert {f"node-{frame // 1000}" for frame in fault.evidence[0].frames} == {fault.evidence[0].node}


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
    assert pipeline.diagnose(inputs.resolve(paths), Cluster()).verdict == "healthy"
