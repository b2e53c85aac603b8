"""What a trace with default flags reads of lookups and conversations, and what it leaves in the kernel."""

import io
import os
import ssl
import struct
import time
from functools import partial

import pytest

from dialtrace.flows.ports import CONTROL_PLANE
from dialtrace.flows.tick import Capability
from dialtrace.probes.options import ClusterTargets
from tests.lab.traffic import fetch
from tests.probes import conversations as talk
from tests.probes.recordings import split
from tests.probes.tracing import Trace, eventually, having, pick

pytestmark = pytest.mark.live

DefaultTrace = partial(Trace, ports=CONTROL_PLANE)
SECOND_US = 1_000_000


@pytest.fixture
def resolver(master):
    talk.serve_names(master, *master.addresses)
    return master.address


def test_only_the_lookups_of_the_api_are_kept(worker, resolver):
    kept = ["api.lab.example", "kubernetes.default.svc", "cp.corp.example", "cp.corp.example.search.example"]
    targets = ClusterTargets(api_names=frozenset({"cp.corp.example"}))
    with DefaultTrace(worker, targets=lambda: targets) as trace:
        for name in (*kept, "bank.example", "apiary.example", "cp.corp.examples"):
            assert talk.look_up(worker, resolver, name)
    assert [pick(row, "name", "answers", "pid") for row in trace.lookups] == [
        (name, resolver, os.getpid()) for name in kept
    ]


def test_the_lookups_of_other_names_are_bounded(worker, resolver):
    with DefaultTrace(worker, all_lookups=True) as trace:
        for index in range(700):
            talk.look_up(worker, resolver, f"host{index}.silent.example", timeout_s=1e-6)
        talk.look_up(worker, resolver, "api.silent.example", timeout_s=1e-6)
    assert having(trace.lookups, name="api.silent.example") and having(
        trace.lookups, name="host0.silent.example"
    )
    assert 0 < trace.info.skipped["lookups_over_the_limit"] == 701 - len(trace.lookups)


def test_a_lookup_that_is_rejected_or_never_leaves_is_seen(worker, master):
    worker.filter("ip daddr 192.0.2.53 udp dport 53 drop", hook="output")
    with DefaultTrace(worker) as trace:
        for address in master.addresses:
            talk.look_up(worker, address, "api.closed.example")
        talk.look_up(worker, "192.0.2.53", "api.dropped.example")
    assert [pick(row, "resolver_ip", "result", "icmp_error") for row in trace.lookups] == [
        ("192.0.2.10", "error", "port_unreachable"),
        ("2001:db8::10", "error", "port_unreachable"),
        ("192.0.2.53", "pending", None),
    ]


def test_lookups_that_only_pass_through_are_not_taken_for_unanswered(worker, resolver):
    pod = worker.pod("untraced", "10.128.0.7/24")
    with DefaultTrace(worker) as trace:
        assert talk.look_up(pod, resolver, talk.API_NAME)
    assert trace.lookups == []


def test_a_proxy_is_seen_on_a_port_that_is_not_traced(worker, master):
    master.serve(3128, handler=talk.refuse_connect)
    with DefaultTrace(worker) as trace:
        for _ in range(2):
            talk.ask_proxy(worker, master.address, 3128, "webhook.system.svc:9443")
        with worker.dial(master.address, 3128) as connection:
            fetch(connection)
    assert [
        pick(row, "proxy_target", "proxy_status", "handshake", "end_reason", "pid") for row in trace.rows
    ] == [("webhook.system.svc:9443", 403, "connected", "client_fin", os.getpid())] * 2


def test_with_ports_named_a_connect_must_ask_for_one_of_them(worker, master):
    master.serve(3128, handler=talk.refuse_connect)
    with Trace(worker, ports=[6443]) as trace:
        for target in ("registry.example:443", "192.0.2.5:6443"):
            talk.ask_proxy(worker, master.address, 3128, target)
    assert trace.only()["proxy_target"] == "192.0.2.5:6443"


def test_a_server_reads_a_hello_that_spans_segments_behind_a_proxy_header(worker, master):
    master.serve(6443, handler=talk.say_nothing)
    outgoing, context = ssl.MemoryBIO(), ssl.create_default_context()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=talk.API_NAME).do_handshake()
    hello = outgoing.read()
    with DefaultTrace(master) as trace, worker.dial(master.address, 6443) as connection:
        connection.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.10 1 6443\r\n" + hello[:60])
        connection.sendall(hello[60:])
    assert pick(trace.only(), "direction", "sni", "tls") == ("inbound", talk.API_NAME, "client_hello")


@pytest.mark.parametrize("side", ["client", "server"])
def test_a_request_on_an_older_connection_is_unanswered_while_it_is_open(worker, master, side):
    master.serve(6443, handler=talk.answer_once)
    with worker.dial(master.address, 6443) as connection:
        fetch(connection)
        with DefaultTrace(worker if side == "client" else master) as trace:
            connection.sendall(bytes(500))
            row = trace.await_open(lambda row: (row["unanswered_us"] or 0) > SECOND_US)
    assert pick(row, "handshake", "unanswered_bytes", "client_segments") == ("unseen", 500, 1)
    assert row["rtt_us"] > 0 and row["rtt_side"] == {"client": "server", "server": "client"}[side]


def test_an_idle_connection_whose_last_request_was_answered_waits_for_nothing(worker, master):
    master.serve(6443)
    with DefaultTrace(worker) as trace, worker.dial(master.address, 6443) as connection:
        for _ in range(50):
            fetch(connection)
    assert pick(trace.only(), "unanswered_us", "client_segments", "server_segments") == (None, 50, 50)


def test_a_write_that_draws_a_reset_tells_the_silence_before_it(worker, master):
    master.serve(6443)
    with worker.dial(master.address, 6443) as connection:
        fetch(connection)
        time.sleep(1)
        master.filter("tcp dport 6443 reject with tcp reset")
        with DefaultTrace(worker) as trace, pytest.raises(ConnectionResetError):
            fetch(connection)
    row = trace.only()
    assert pick(row, "end_reason", "unanswered_us", "survived_idle_us") == ("server_reset", None, None)
    assert row["idle_us"] > SECOND_US


def talk_secrets(worker, master):
    master.serve(6443, handler=talk.answer_once)
    master.serve(4222, handler=talk.answer_once)
    master.serve(3128, handler=talk.refuse_connect)
    talk.ask_proxy(worker, master.address, 3128, "192.0.2.5:6443")
    for port, request in [
        (6443, b"GET /hunter2 HTTP/1.1\r\nauthorization: hunter2\r\n\r\n"),
        (6443, struct.pack(">I", 6) + b"hunter2"),
        (4222, b'CONNECT {"pass":"hunter2"}\r\n'),
    ]:
        with worker.dial(master.address, port) as connection:
            connection.sendall(request)
            connection.recv(4096)
            connection.sendall(b"hunter2")


def test_no_path_header_or_body_leaves_the_kernel(worker, master):
    with DefaultTrace(worker, master, event_log=(events := io.BytesIO())) as trace:
        talk_secrets(worker, master)
    assert sorted(row["protocol"] for row in trace.rows) == ["http", "http", "other"]
    assert b"CONNECT 192.0.2.5:6443" in events.getvalue()
    assert not [event for event in split(events.getvalue()) if b"hunt" in event]


def test_without_payload_nothing_is_read(worker, master, resolver):
    with DefaultTrace(worker, payload=False, event_log=(events := io.BytesIO())) as trace:
        talk.look_up(worker, resolver, talk.API_NAME)
        talk_secrets(worker, master)
    assert [pick(row, "protocol", "unanswered_us", "idle_us") for row in trace.rows] == [
        (None, None, None)
    ] * 2
    assert not any(text in events.getvalue() for text in (b"GET ", b"CONNECT 1", b"\x03lab\x07example"))
    assert not trace.lookups and not trace.info.capabilities & {Capability.PAYLOAD, Capability.LOOKUPS}


def test_a_port_that_the_context_adds_is_traced_from_then_on(worker, master):
    master.serve(9443)
    targets = [ClusterTargets()]
    with worker.dial(master.address, 9443), DefaultTrace(worker, targets=lambda: targets[-1]) as trace:
        worker.request(master.address, 9443)
        targets.append(ClusterTargets(ports=frozenset({9443})))
        eventually(lambda: 9443 in trace.info.ports)
        worker.request(master.address, 9443)
    assert sorted(row["handshake"] for row in trace.rows) == ["connected", "unseen"]
