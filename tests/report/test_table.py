import pytest

from dialtrace.cluster.model import Cluster, Node
from dialtrace.flows.summary import Summary
from dialtrace.report.table import as_table
from tests.rows import flow, tick

MASTER, WORKER = "192.168.100.210", "192.168.100.213"
CLUSTER = Cluster(nodes=(Node("master-0", (MASTER,), control_plane=True), Node("worker-3", (WORKER,))))
TO_KUBELET = {
    "client_ip": MASTER,
    "client_role": "kas",
    "server_ip": WORKER,
    "server_port": 10250,
    "server_role": "kubelet",
}


def printed(rows, width=None, **info):
    summary = Summary()
    summary.add(tick(rows, **info))
    return as_table(summary, CLUSTER, width)


def test_in_a_pipe_a_path_is_one_line_with_names_and_addresses_and_failures_first():
    failing = [flow(**TO_KUBELET, handshake="timeout", connect_us=None)] * 2
    lines = printed([*[flow()] * 5, *failing, flow(**TO_KUBELET, connect_us=4200)]).splitlines()
    assert " ".join(lines[1].split()).startswith(
        f"{MASTER} (kube-apiserver on master-0) {WORKER}:10250 (kubelet on worker-3) "
        "3 2 timeout, 1 connected 4.2 ms 4.2 ms"
    )
    assert lines[-1] == "8 connections on 2 paths; 2 failed."


def test_the_longest_ipv4_addresses_fit_80_columns_with_every_outcome():
    text = printed(
        [flow(**TO_KUBELET, handshake=name) for name in ("unreachable", "refused", "connected")], 80
    )
    assert max(map(len, text.splitlines())) <= 80
    for part in (f"{WORKER}:10250", "worker-3", "master-0", "1 unreachable", "1 refused", "1 connected"):
        assert part in text


@pytest.mark.parametrize("width", [20, 80, None])
def test_an_address_is_never_cut(width):
    client, server = "2001:db8:1111:2222:3333:4444:5555:6666", "2001:db8:1111:2222:3333:4444:5555:7777"
    line = printed([flow(client_ip=client, server_ip=server, server_port=6443)], width).splitlines()[1]
    assert client in line
    assert f"[{server}]:6443" in line


def test_a_pods_name_breaks_after_its_namespace():
    pod = flow(**TO_KUBELET, namespace="openshift-monitoring", pod="prometheus-k8s-0")
    assert [line.split()[0] for line in printed([pod], 80).splitlines()[2:4]] == [
        "openshift-monitoring/",
        "prometheus-k8s-0",
    ]


def test_a_process_name_cannot_drive_the_terminal():
    text = printed([flow(comm="\x1b[2J\n[red]", client_role=None)])
    assert "\x1b" not in text
    assert r"\x1b[2J\n[red]" in text


def test_no_rows_say_what_was_watched():
    assert printed([], ports=frozenset({6443, 443})) == "No TCP connections were seen on ports 443, 6443.\n"
    assert as_table(Summary(), CLUSTER, 80) == "No TCP connections were seen.\n"
