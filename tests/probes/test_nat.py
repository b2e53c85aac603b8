"""The backend behind a Service, and the address that SNAT gave the client."""

import pytest

from tests.probes.tracing import Trace, pick

pytestmark = pytest.mark.live

SERVICE = "172.30.0.1"
NAT = ("server_ip", "server_port", "backend_ip", "backend_port", "snat_ip")


@pytest.fixture
def pod(worker):
    return worker.pod("operator", "10.128.0.7/24")


@pytest.mark.parametrize("with_host", [True, False], ids=["pod and host", "pod alone"])
def test_backend_and_snat_are_known_however_the_connect_goes(worker, master, pod, with_host):
    outcomes = {6443: "connected", 6444: "refused", 6445: "abandoned"}
    master.serve(6443)
    master.filter("tcp dport 6445 drop")
    worker.nat(
        *(f"ip daddr {SERVICE} tcp dport {p - 6000} dnat ip to {master.address}:{p}" for p in outcomes)
    )
    with Trace(*([pod, worker] if with_host else [pod])) as trace:
        for port in outcomes:
            pod.request(SERVICE, port - 6000, timeout_s=0.3)
    assert len(trace.rows) == len(outcomes)
    for port, handshake in outcomes.items():
        row = trace.only(handshake=handshake, client_ip=pod.address)
        assert pick(row, *NAT) == (SERVICE, port - 6000, master.address, port, worker.address)
        assert row["snat_port"]


@pytest.mark.parametrize(
    ("family", "service", "backend"), [("ip", SERVICE, "192.0.2.99"), ("ip6", "fd02::1", "2001:db8::99")]
)
def test_a_backend_that_no_neighbour_has_is_still_named(worker, family, service, backend):
    worker.ip(f"route add {service} dev eth0")
    worker.sysctl(f"net.ipv{6 if family == 'ip6' else 4}.neigh.eth0.retrans_time_ms", 100)
    worker.nat(f"{family} daddr {service} tcp dport 443 dnat {family} to {backend}", hook="output")
    with Trace(worker) as trace:
        assert worker.request(service, 443) == "EHOSTUNREACH"
    assert pick(trace.only(), *NAT) == (service, 443, backend, 443, None)


def test_a_service_whose_backend_is_on_this_node_is_one_row(worker, pod):
    worker.serve(6443)
    worker.nat(f"ip daddr {SERVICE} tcp dport 443 dnat ip to {worker.address}:6443")
    with pod.dial(SERVICE, 443), Trace(worker, pod) as trace:
        assert pod.request(SERVICE, 443) == "ok"
    assert sorted(row["handshake"] for row in trace.rows) == ["connected", "unseen"]
    assert trace.only(handshake="unseen")["backend_ip"] == worker.address
    assert {pick(row, "server_ip", "server_port", "direction") for row in trace.rows} == {
        (SERVICE, 443, "local")
    }
    assert trace.only(handshake="connected")["backend_ip"] == worker.address


def test_a_node_port_is_shown_as_the_client_dialled_it(worker, master, pod):
    pod.serve(6443)
    worker.nat(f"tcp dport 30443 dnat ip to {pod.address}:6443")
    with Trace(worker, pod, ports=[6443]) as trace:
        assert master.request(worker.address, 30443) == "ok"
    assert pick(trace.only(), "direction", *NAT) == (
        "inbound",
        worker.address,
        30443,
        pod.address,
        6443,
        None,
    )


def test_ipv6_is_translated_too(worker, master):
    master.serve(6443)
    worker.route("fd02::/112", via="2001:db8::10")
    worker.nat("ip6 daddr fd02::1 tcp dport 443 dnat ip6 to [2001:db8::10]:6443", hook="output")
    with worker.dial("fd02::1", 443), Trace(worker) as trace:
        assert worker.request("fd02::1", 443) == "ok"
    assert [pick(row, *NAT) for row in trace.rows] == [("fd02::1", 443, "2001:db8::10", 6443, None)] * 2
