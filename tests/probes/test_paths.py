"""How a SYN left this node, and who answered it."""

import socket
import struct

import pytest

from dialtrace.flows.tick import Capability
from tests.probes.tracing import Trace, pick

pytestmark = pytest.mark.live

SERVICE = "172.30.0.1"


@pytest.fixture
def pod(worker, master):
    worker.route("default", via=master.address)
    return worker.pod("operator", "10.128.0.7/24")


def test_a_syn_shows_whether_it_left_translated(worker, master, pod):
    worker.nat(f"ip daddr {SERVICE} tcp dport 443 dnat ip to {master.address}:6443")
    with Trace(worker, pod) as trace:
        pod.request(SERVICE, 443, timeout_s=0.3)
        for client in (pod, worker):
            client.request(SERVICE, 444, timeout_s=0.3)
    assert trace.only(server_port=443)["left_as"] == master.address
    assert [row["left_as"] for row in trace.rows if row["server_port"] == 444] == [SERVICE] * 2


@pytest.mark.parametrize("hook", ["output", "forward"])
def test_a_service_with_no_endpoints_is_rejected_here_and_its_syn_never_leaves(worker, pod, hook):
    worker.filter(f"ip daddr {SERVICE} reject", hook=hook)
    with Trace(worker, pod) as trace:
        assert (worker if hook == "output" else pod).request(SERVICE, 443) == "ECONNREFUSED"
    row = trace.only()
    assert pick(row, "handshake", "icmp_error", "left_as") == ("unreachable", "port_unreachable", None)
    assert row["icmp_from"] in {SERVICE, "10.128.0.1", worker.address}


def test_a_routers_error_that_this_node_passes_on_shows_that_the_syn_left(worker, master, pod):
    master.filter(f"ip daddr {SERVICE} reject with icmp type net-unreachable", hook="prerouting")
    with Trace(worker, pod) as trace:
        assert pod.request(SERVICE, 443) == "ENETUNREACH"
    assert pick(trace.only(), "icmp_error", "left_as") == ("net_unreachable", SERVICE)


@pytest.mark.parametrize("family", [0, 1], ids=["ipv4", "ipv6"])
def test_a_syn_ack_from_another_address_is_named(worker, master, family):
    ip, other = [("ip", "192.0.2.11"), ("ip6", "2001:db8::11")][family]
    master.serve(6443)
    master.serve(2379)
    master.filter(f"tcp sport 6443 {ip} saddr set {other}", hook="postrouting")
    with Trace(worker) as trace:
        for port in (6443, 2379):
            worker.request(master.addresses[family], port, timeout_s=0.5)
    assert trace.only(server_port=6443)["reply_ip"] == other
    assert trace.only(server_port=2379)["reply_ip"] is None


def add_overlay(worker, master):
    worker.ip(
        f"link add overlay type vxlan id 1 dstport 8472 local {worker.address} remote {master.address}",
        "address add 10.244.0.1/16 dev overlay",
        "link set overlay up",
        "neighbour add 10.244.1.5 lladdr 02:00:00:00:00:05 dev overlay",
    )


def test_a_syn_whose_tunnel_this_node_shuts_out_has_a_row(worker, master):
    add_overlay(worker, master)
    master.filter("udp dport 8472 drop")
    with Trace(master) as trace:
        worker.request("10.244.1.5", 9443, timeout_s=0.5)
    if Capability.DROPS not in trace.info.capabilities:
        pytest.skip("this kernel gives no drop reasons")
    row = trace.only(server_ip="10.244.1.5", drop_reason="NETFILTER_DROP")
    assert pick(row, "tunnel", "tunnel_from", "tunnel_to") == ("vxlan", worker.address, master.address)


def test_a_tunnel_is_named_with_its_ends(worker, master):
    add_overlay(worker, master)
    with Trace(worker) as trace:
        worker.request("10.244.1.5", 9443, timeout_s=0.5)
        worker.request(master.address, 10250)
    tunnel = ("tunnel", "tunnel_from", "tunnel_to", "left_as")
    assert pick(trace.only(server_port=9443), *tunnel) == (
        "vxlan",
        worker.address,
        master.address,
        "10.244.1.5",
    )
    assert pick(trace.only(server_port=10250), *tunnel) == (None, None, None, master.address)


def test_vrrp_advertisements_give_vips_whether_sent_or_heard(worker, master):
    with worker.entered():
        speaker = socket.socket(socket.AF_INET, socket.SOCK_RAW, 112)
    with master.entered():
        hearer = socket.socket(socket.AF_INET, socket.SOCK_RAW, 112)
    advertisement = struct.pack(
        ">BBBBBBH4s8s", 0x21, 51, 100, 1, 1, 1, 0, socket.inet_aton("192.0.2.5"), b"pw"
    )
    with speaker, hearer, Trace(worker) as sent, Trace(master) as heard:
        speaker.sendto(advertisement, (master.address, 0))
        hearer.recv(100)
    assert sent.info.vrrp_addresses == heard.info.vrrp_addresses == ("192.0.2.5",)
