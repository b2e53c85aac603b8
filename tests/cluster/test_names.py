import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialtrace.cluster.model import Cluster, Role
from dialtrace.cluster.names import Names, role_title
from dialtrace.flows.schema import SCHEMA
from dialtrace.pipeline import prepare
from tests.cluster.objects import cluster_of, endpoints, infrastructure, node, pod, service
from tests.rows import flow, table, tick

ROUTE = "konnectivity-server-clusters-a.apps.example"
NO_CONTEXT = Names(Cluster())


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    agent = {"command": ["proxy-agent", "--proxy-server-host=tunnel.example", "--proxy-server-port=443"]}
    cluster = cluster_of(
        tmp_path_factory.mktemp("context"),
        node("master-0", "192.0.2.10", "2001:db8::10"),
        node("master-1", "192.0.2.6"),  # the ingress VIP
        node(
            "worker-3",
            "192.0.2.13",
            annotations={"k8s.ovn.org/node-subnets": '{"default":["10.128.6.0/23"]}'},
        ),
        infrastructure(apiServerInternalIPs=["192.0.2.5"], ingressIPs=["192.0.2.6"]),
        service("kubernetes", "172.30.0.1", "fd02::1"),
        endpoints("kubernetes", "192.0.2.10", port=8443),
        pod("operator", "10.128.0.7", "fd01::7", namespace="auth", on="master-0"),
        pod("old-job", "10.128.0.7", phase="Succeeded"),
        pod("failed-job", "10.128.0.8", phase="Failed"),
        pod("agent", "192.0.2.13", on="worker-3", host_network=True, container=agent),
        pod("hosted-kas", "10.200.6.41", namespace="clusters-a", container={"name": "kube-apiserver"}),
        pod("in-hub", "10.128.9.9"),
        pod("in-guest", "10.128.9.9", on="guest-0"),
        vips=("192.0.2.100",),
        node="master-0",
    )
    return Names(cluster)


def row(names, **columns):
    return names.apply(table([flow(**columns)])).to_pylist()[0]


@pytest.mark.parametrize(
    ("address", "name", "on"),
    [
        ("2001:db8::10", "master-0", "master-0"),
        ("192.0.2.13", "worker-3", "worker-3"),  # not the host-network pod
        ("192.0.2.5", "API VIP", None),
        ("192.0.2.6", "ingress VIP", None),  # though a Node claims it
        ("192.0.2.100", "VIP", None),
        ("fd02::1", "Service default/kubernetes", None),
        ("10.128.0.7", "auth/operator", "master-0"),  # not the job that had it before
        ("fd01::7", "auth/operator", "master-0"),
        ("10.128.0.8", None, None),
        ("10.128.9.9", None, None),  # two clusters use it
        ("10.128.7.20", None, "worker-3"),
        ("198.51.100.1", None, None),
    ],
)
def test_an_address_is_named_only_for_what_it_surely_is(names, address, name, on):
    assert (names.of(address), names.node_of(address)) == (name, on)
    found = row(names, client_ip=address, server_ip=address)
    assert (found["client_node"], found["server_node"]) == (on, on)
    assert found["pod"] == ("operator" if name == "auth/operator" else None)


@pytest.mark.parametrize(
    ("columns", "client", "server"),
    [
        ({"server_port": 6443}, None, "kas"),
        ({"server_port": 10250, "comm": "kube-apiserver"}, "kas", "kubelet"),
        ({"server_port": 2380}, "etcd", "etcd"),
        ({"server_port": 2379, "comm": "curl"}, None, "etcd"),
        ({"server_port": 443, "sni": ROUTE}, "konnectivity-agent", "konnectivity-server"),
        ({"server_port": 8091, "sni": ROUTE}, None, "konnectivity-server"),  # it may be the router
        ({"server_port": 443, "sni": "console.apps.example"}, None, None),
        ({"server_port": 443, "backend_port": 6443}, None, "kas"),
        ({"server_port": 6443, "server_comm": "haproxy"}, None, "load-balancer"),
    ],
)
def test_with_no_context_roles_come_from_ports_sni_and_process_names(columns, client, server):
    found = row(NO_CONTEXT, **columns)
    assert (found["client_role"], found["server_role"]) == (client, server)


@pytest.mark.parametrize(
    ("address", "port", "sni", "role"),
    [
        ("192.0.2.5", 6443, None, "api-vip"),
        ("192.0.2.100", 6443, None, "api-vip"),
        ("192.0.2.6", 443, None, "ingress-vip"),
        ("192.0.2.6", 443, ROUTE, "konnectivity-server"),
        ("192.0.2.6", 443, "tunnel.example", "konnectivity-server"),
        ("192.0.2.6", 10250, None, "kubelet"),
        ("172.30.0.1", 443, None, "service"),
        ("192.0.2.10", 8443, None, "kas"),
        ("192.0.2.13", 8443, None, None),
    ],
)
def test_the_context_sharpens_the_servers_role(names, address, port, sni, role):
    assert row(names, server_ip=address, server_port=port, sni=sni)["server_role"] == role


@pytest.mark.parametrize(
    ("columns", "role"),
    [
        ({"client_ip": "192.0.2.10", "server_port": 10250}, "kas"),
        ({"client_ip": "192.0.2.10", "server_port": 10250, "comm": "curl"}, None),
        ({"client_ip": "192.0.2.10", "server_port": 6443}, None),
        ({"client_ip": "10.200.6.41", "server_port": 443}, "kas"),
        ({"client_ip": "10.128.0.7", "server_port": 2379}, None),
        ({"client_ip": "192.0.2.13", "server_port": 8132}, "konnectivity-agent"),
        ({"client_ip": "192.0.2.13", "server_port": 443, "sni": "tunnel.example"}, "konnectivity-agent"),
    ],
)
def test_the_context_sharpens_the_clients_role(names, columns, role):
    assert row(names, **columns)["client_role"] == role


def test_a_service_is_on_the_node_of_the_backend_it_picked(names):
    assert row(names, server_ip="172.30.0.1", backend_ip="192.0.2.10")["server_node"] == "master-0"


def test_what_the_trace_knew_is_kept(names):
    known = {"namespace": "n", "pod": "p", "client_node": "c", "node": "here", "server_role": "etcd"}
    found = row(names, client_ip="10.128.0.7", server_ip="192.0.2.5", **known)
    assert {column: found[column] for column in known} == known


ADDRESSES = st.sampled_from(["192.0.2.5", "192.0.2.6", "192.0.2.10", "10.128.0.7", "10.200.6.41", "fd02::1"])
FLOWS = st.builds(
    flow,
    client_ip=ADDRESSES,
    server_ip=ADDRESSES,
    server_port=st.sampled_from([443, 2379, 6443, 8091, 8443, 10250]),
    sni=st.sampled_from([None, ROUTE, "tunnel.example"]),
    comm=st.sampled_from([None, "curl", "kubelet"]),
)


@given(st.lists(FLOWS, max_size=6))
def test_a_row_is_named_alike_alone_in_a_batch_and_after_an_export_without_context(names, rows):
    batch = names.apply(table(rows))
    assert batch.schema == SCHEMA
    assert batch.to_pylist() == [row(names, **one) for one in rows]
    assert names.apply(NO_CONTEXT.apply(table(rows))) == batch
    assert names.apply(batch) == batch


@given(st.lists(FLOWS, min_size=1, max_size=3), st.sets(st.sampled_from(SCHEMA.names[:31]), min_size=12))
def test_a_table_of_some_columns_keeps_just_those(names, rows, columns):
    some = table(rows).select(sorted(columns))
    assert names.apply(some).schema == NO_CONTEXT.apply(some).schema == some.schema


def test_pod_cidrs_are_not_believed_where_the_network_plugin_ignores_them(tmp_path):
    nodes = [node(f"n{i}", spec={"podCIDR": f"10.244.{i}.0/24"}) for i in (0, 1)]
    assert Names(cluster_of(tmp_path, *nodes, pod("a", "10.244.0.2", on="n0"))).node_of("10.244.1.9") == "n1"
    assert Names(cluster_of(tmp_path, *nodes, pod("a", "10.244.0.2", on="n1"))).node_of("10.244.1.9") is None


def test_named_ticks_carry_the_node_and_closing_them_closes_the_source():
    source = (tick([flow()], [flow()]) for _ in range(3))
    ticks = prepare(source, Cluster(node="master-0"))
    first = next(ticks)
    assert first.info.node == first.final["node"][0].as_py() == first.open["node"][0].as_py() == "master-0"
    ticks.close()
    assert list(source) == []


@pytest.mark.parametrize(("traced", "node"), [(socket.gethostname(), "master-0"), ("worker-3", "worker-3")])
def test_the_nodes_name_replaces_a_host_name_but_not_another_nodes(traced, node):
    (found,) = prepare((tick([flow()], node=traced) for _ in range(1)), Cluster(node="master-0"))
    assert found.info.node == found.final["node"][0].as_py() == node


def test_roles_read_as_people_say_them():
    assert [role_title(role) for role in ("kas", Role.KUBELET, "new")] == ["kube-apiserver", "kubelet", "new"]
