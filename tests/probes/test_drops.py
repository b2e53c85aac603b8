"""What a node knows of connects that die in it."""

import socket

import pytest

from dialtrace.flows.tick import Capability
from dialtrace.probes import events
from dialtrace.probes.drop_reasons import class_of
from tests.lab.traffic import fetch, reset
from tests.probes.tracing import Trace, pick

pytestmark = pytest.mark.live


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_a_dropped_syn_and_its_retries_are_one_inbound_row(worker, master, address):
    master.filter("tcp dport 6443 drop")
    with Trace(worker) as at_client, Trace(master) as at_server, Trace(worker, master) as at_both:
        assert worker.request(address, 6443, timeout_s=1.4) == "timeout"
    outbound, inbound = at_client.only(), at_server.only()
    assert pick(inbound, "isn", "client_port") == pick(outbound, "isn", "client_port")
    assert pick(inbound, "direction", "drop_reason", "syn_retries") == ("inbound", "NETFILTER_DROP", 1)
    assert pick(inbound, "handshake", "limit_hit") == ("pending", None)
    assert outbound["drop_reason"] is None
    assert pick(at_both.only(), "direction", "handshake", "drop_reason") == (
        "local",
        "timeout",
        "NETFILTER_DROP",
    )
    assert {Capability.DROPS, Capability.INBOUND} <= at_server.info.capabilities


def test_a_syn_that_gets_through_on_its_retry_is_still_one_row(worker, master):
    master.serve(6443)
    master.filter("tcp dport 6443 tcp flags syn numgen inc mod 2 == 0 drop")
    with Trace(master) as trace:
        assert worker.request(master.address, 6443) == "ok"
    assert pick(trace.only(), "handshake", "syn_retries", "drop_reason") == ("connected", 1, "NETFILTER_DROP")


def test_an_answer_that_is_never_acknowledged_is_an_inbound_row(worker, master):
    master.serve(6443)
    worker.filter("tcp sport 6443 drop")
    with Trace(worker) as at_client, Trace(master) as at_server:
        assert worker.request(master.address, 6443, timeout_s=1.4) == "timeout"
    inbound = at_server.only()
    assert pick(inbound, "handshake", "handshake_acked", "drop_reason") == ("connected", False, None)
    assert pick(inbound, "direction", "isn", "syn_retries") == ("inbound", at_client.only()["isn"], 1)


def test_a_health_check_that_resets_the_answer_is_one_inbound_row(worker, master):
    master.serve(6443)
    with Trace(master) as trace, worker.entered():
        check = socket.socket()
        check.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)  # as haproxy does, to save the ACK
        check.connect((master.address, 6443))
        reset(check)
        row = trace.await_final()
    assert pick(row, "handshake", "handshake_acked", "end_reason") == ("connected", False, "client_reset")
    assert trace.only()["limit_hit"] is None


def test_a_cookie_that_is_never_acknowledged_was_not_reset(worker, master):
    master.sysctl("net.ipv4.tcp_syncookies", 2)
    master.serve(6443)
    worker.filter("tcp sport 6443 drop")
    with Trace(master) as trace:
        assert worker.request(master.address, 6443, timeout_s=1.4) == "timeout"
        row = trace.await_open(handshake="connected")
    assert pick(row, "handshake_acked", "syn_retries", "end_reason") == (False, 1, "open")


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_a_listener_with_no_route_back_has_answered_nothing(worker, master, address):
    master.serve(6443)
    assert worker.request(address, 6443) == "ok"  # or the worker would wait for a neighbour
    master.sysctl("net.ipv4.conf.all.rp_filter", 0)
    master.sysctl("net.ipv4.conf.eth0.rp_filter", 0)
    master.ip(*(f"route add unreachable {own}" for own in worker.addresses))
    with Trace(master) as trace:
        assert worker.request(address, 6443, timeout_s=1.4) == "timeout"
        trace.await_open(handshake="timeout")
    row = trace.only(handshake="timeout")
    assert pick(row, "direction", "drop_reason", "limit_hit") == ("inbound", "TCP_LISTEN_DROP", None)


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_a_syn_that_this_node_rejects_is_unreachable(worker, master, address):
    master.filter("tcp dport 6443 reject with icmpx admin-prohibited")
    with Trace(master) as trace:
        worker.request(address, 6443)
    assert pick(trace.only(), "direction", "handshake", "icmp_error", "icmp_from") == (
        ("inbound", "unreachable", "prohibited", address)
    )


def test_a_rejection_that_never_reaches_the_client_is_a_timeout_to_it(worker, master):
    master.filter("tcp dport 6443 reject with icmpx admin-prohibited")
    worker.filter("ip protocol icmp drop")
    with Trace(worker, master) as trace:
        assert worker.request(master.address, 6443, timeout_s=1.4) == "timeout"
    assert pick(trace.only(), "handshake", "icmp_error") == ("timeout", None)


def test_a_closed_port_is_a_refusal_and_no_drop(worker, master):
    with Trace(master) as trace:
        worker.request(master.address, 6443)
        master.request("127.0.0.1", 6443)
    seen = sorted(pick(row, "direction", "handshake", "drop_reason") for row in trace.rows)
    assert seen == [("inbound", "refused", None), ("local", "refused", None)]


def test_duplicates_and_a_sniffer_s_copies_are_no_drops(lab, worker, master):
    master.serve(6443)
    master.capture(lab.directory / "copy.pcap")
    with Trace(master) as trace, worker.dial(master.address, 6443) as connection:
        worker.filter("tcp sport 6443 numgen inc mod 1000 < 3 drop")  # so the request is sent twice
        fetch(connection)
    assert pick(trace.only(), "handshake", "syn_retries", "drop_reason") == ("connected", 0, None)


def test_a_syn_dropped_on_its_way_through_is_forwarded(lab):
    router = lab.router("router", lan="192.0.2.254/24", far="198.51.100.254/24")
    client = lab.host("client", "192.0.2.1/24", gateway="192.0.2.254")
    router.filter("tcp dport 6443 drop", hook="forward")
    with Trace(router) as trace:
        client.request("198.51.100.7", 6443, timeout_s=0.2)
    assert pick(trace.only(), "direction", "drop_reason") == ("forwarded", "NETFILTER_DROP")


def test_a_full_accept_queue_is_told_from_a_lost_answer(worker, master):
    with master.entered():
        listener = socket.create_server(("", 6443), backlog=0)
    with (
        listener,
        worker.dial(master.address, 6443),
        Trace(master) as at_server,
        Trace(worker, master) as both,
    ):
        assert worker.request(master.address, 6443, timeout_s=1.4) == "timeout"
    dropped = at_server.only(handshake="pending")
    assert pick(dropped, "limit_hit", "drop_reason", "syn_retries") == (
        "listen_queue",
        "TCP_LISTEN_OVERFLOW",
        1,
    )
    assert both.only(handshake="timeout")["limit_hit"] == "listen_queue"


def test_a_smaller_path_mtu_is_noted(lab):
    router = lab.router("router", lan="192.0.2.254/24", far="198.51.100.254/24")
    client = lab.host("client", "192.0.2.1/24", gateway="192.0.2.254")
    server = lab.host("server", "198.51.100.7/24", network="far", gateway="198.51.100.254")
    router.ip("route replace 198.51.100.0/24 dev far mtu lock 1300")
    server.serve(6443)
    with Trace(client) as trace, client.dial(server.address, 6443) as connection:
        fetch(connection, request_bytes=5000)
    assert pick(trace.only(), "icmp_mtu", "icmp_error", "stall_side") == (1300, None, None)


def test_a_refusal_to_which_the_kernel_gives_no_reason_is_still_one(worker, master, monkeypatch):
    """Before Linux 5.18, tcp_v6_rcv() frees such a SYN just as it frees a repeated one."""
    monkeypatch.setattr(
        events, "class_of", lambda name: class_of("NOT_SPECIFIED" if name == "NO_SOCKET" else name)
    )
    master.serve(2379)
    with Trace(master) as trace:
        master.serve(10250).stop()
        for port in (6443, 10250, 2379):
            worker.request("2001:db8::10", port)
    assert {row["server_port"]: row["handshake"] for row in trace.rows} == {
        6443: "refused",
        10250: "refused",
        2379: "connected",
    }
