"""The probes and tcpdump, watching the same traffic, give the same tables."""

import time
from datetime import timedelta
from functools import partial

import pytest

from dialtrace.capture.replay import replay_captures
from tests.lab import Lab
from tests.lab.traffic import fetch, reset
from tests.probes import conversations as talk
from tests.probes.tracing import Trace, pick

pytestmark = pytest.mark.live

ENDS = ("client_ip", "client_port", "server_ip", "server_port")
QUESTION = ("client_ip", "client_port", "name", "type")
SERVICE = "172.30.0.1"

# Every other column must agree. docs/live.md says why each source lacks these.
LIVE_ONLY = {"errno", "pid", "comm", "netns", "drop_reason"}
CAPTURE_ONLY = {
    *("packets", "first_frame", "last_frame", "one_way", "server_mac", "server_ttl"),
    *("stall_acked_bytes", "rtt_samples"),
}
# A client's socket is gone as soon as its FIN is acknowledged.
UNKNOWN_AT_TIMES = {"server_closed"}
# A capture sees the packets that follow a close. It ends a failed connect at its SYN, whose MSS it has.
BY_DEFINITION = {"id", "last_activity"}
FAILED_BY_DEFINITION = {"end_time", "mss"}
# Both ends are microseconds away, so which is the slower is chance.
BY_CHANCE = {"rtt_side"}
SLACK = timedelta(seconds=0.25)


def converse(worker, master, address):
    def request(port, **options):
        return partial(worker.request, address, port, **{"timeout_s": 5} | options)

    def lose_the_path():
        with worker.dial(address, 10257) as connection:
            fetch(connection)
            time.sleep(0.5)
            master.filter(f"tcp sport {connection.getsockname()[1]} drop")
            connection.sendall(bytes(300))
            time.sleep(talk.PAUSE_S)
            reset(connection)

    return [
        request(6443, sni=talk.API_NAME),
        request(2379, reply_bytes=100),
        request(2380),
        request(9345),
        request(10250, timeout_s=1.4),
        request(8091, timeout_s=0.3),
        partial(talk.distrust, worker, address, 6443),
        partial(talk.wait_in_vain, worker, address, 8090),
        partial(talk.wait_in_vain, worker, address, 8132, tls=True),
        partial(talk.wait_in_vain, worker, address, 10259, answered_first=True),
        partial(talk.fetch_twice, worker, address, 10257),
        partial(talk.stay_idle, worker, address, 7443),
        partial(talk.stay_idle, worker, address, 7445),
        partial(talk.ask_proxy, worker, address, 3128, f"{talk.API_NAME}:6443"),
        lose_the_path,
        partial(talk.look_up, worker, address, "api.missing.example"),
        partial(talk.look_up, worker, address, "api.broken.example", "AAAA"),
        partial(talk.look_up, worker, address, "api.silent.example", tries=2, timeout_s=0.5),
        partial(talk.look_up, worker, address, "kubernetes.default.svc", tcp=True),
    ]


def serve(master):
    talk.serve_names(master, *master.addresses)
    master.serve(6443, tls=True)
    master.serve(2379)
    master.serve(10257)
    master.serve(8090, handler=talk.say_nothing)
    master.serve(8132, tls=True, handler=talk.say_nothing)
    master.serve(10259, handler=talk.answer_once)
    master.serve(7443, handler=talk.close_when_idle)
    master.serve(7445, handler=talk.reset_when_idle)
    master.serve(3128, handler=talk.refuse_connect)
    master.filter(
        "tcp dport 10250 drop",
        "tcp dport 8091 drop",
        "tcp dport 2380 reject with icmpx admin-prohibited",
        "meta nfproto ipv4 tcp dport 2379 tcp flags syn numgen inc mod 2 == 0 drop",
    )


@pytest.fixture(scope="module", params=["libbpf", "bcc"])
def both(request):
    """The rows and lookups of the probes, then those of a capture."""
    with Lab() as lab:
        worker = lab.host("worker", "192.0.2.1/24", "2001:db8::1/64")
        master = lab.host("master", "192.0.2.10/24", "2001:db8::10/64")
        pod = worker.pod("operator", "10.128.0.7/24")
        worker.nat(f"ip daddr {SERVICE} tcp dport 443 dnat ip to {master.address}:6443")
        worker.nat(f"ip daddr {SERVICE} udp dport 53 dnat ip to {master.address}")
        serve(master)
        for host in (worker, master, pod):  # or a busy machine resends at random
            host.sysctl("net.ipv4.tcp_early_retrans", 0)
        for address in master.addresses:  # so that no packet waits for a neighbour
            worker.request(address, 1)
        capture = lab.directory / "worker.pcap"
        with Trace(worker, pod, loader=request.param) as trace, worker.capture(capture, interface="any"):
            for kind in ("A", "AAAA"):
                talk.look_up(worker, master.address, talk.API_NAME, kind)
            talk.look_up(pod, SERVICE, talk.API_NAME)
            pod.request(SERVICE, 443, sni=talk.API_NAME)
            actions = [action for address in master.addresses for action in converse(worker, master, address)]
            talk.all_at_once(*actions)
            time.sleep(2.2)  # a capture shows that a client gave up only once its next SYN is overdue
            worker.request(master.address, 9345)
        ticks = list(replay_captures([str(capture)]))
    return (
        (trace.rows, trace.lookups),
        tuple([row for tick in ticks for row in table(tick).to_pylist()] for table in (final_of, lookups_of)),
    )


def final_of(tick):
    return tick.final


def lookups_of(tick):
    return tick.lookups


def agrees(column, live, captured):
    if column in LIVE_ONLY:
        return captured is None
    if (column, live, captured) == ("direction", "outbound", "forwarded"):
        return True  # a capture cannot tell that a pod is on this node
    if column in CAPTURE_ONLY:
        return live is None
    if live is None or captured is None:
        return live == captured or (live is None and column in UNKNOWN_AT_TIMES)
    if column.endswith("_us"):
        return abs(timedelta(microseconds=live - captured)) < SLACK
    return abs(live - captured) < SLACK if column.endswith("_time") else live == captured


def assert_agree(live_rows, captured_rows, key):
    live, captured = ({pick(row, *key): row for row in rows} for rows in (live_rows, captured_rows))
    assert len(live) == len(live_rows) and live.keys() == captured.keys()
    found = []
    for ends, row in live.items():
        has_failed = row.get("handshake", "connected") != "connected"
        for column in (
            row.keys() - BY_DEFINITION - BY_CHANCE - (FAILED_BY_DEFINITION if has_failed else set())
        ):
            if not agrees(column, row[column], captured[ends][column]):
                found.append(f"{ends} {column}: {row[column]} live, {captured[ends][column]} captured")
    assert not found, "\n".join(sorted(found))


def test_connections_agree_on_every_column_that_both_have(both):
    (live, _), (captured, _) = both
    live, captured = ([row for row in rows if row["server_port"] != 53] for rows in (live, captured))
    assert_agree(live, captured, ENDS)
    assert {row["handshake"] for row in live} == {
        "connected",
        "refused",
        "unreachable",
        "timeout",
        "abandoned",
    }
    filled = {column for row in live for column, value in row.items() if value is not None}
    assert filled >= {
        *(
            "backend_ip",
            "snat_ip",
            "left_as",
            "server_name",
            "sni",
            "tls_random",
            "tls_alert",
            "proxy_status",
        ),
        *(
            "first_byte_us",
            "unanswered_us",
            "rtt_us",
            "resend_time",
            "stall_us",
            "idle_us",
            "survived_idle_us",
        ),
    }


def test_lookups_agree_on_every_column_that_both_have(both):
    (_, live), (_, captured) = both
    assert_agree(live, captured, QUESTION)
    assert {row["result"] for row in live} == {"answered", "nxdomain", "servfail", "unanswered"}
    assert {row["transport"] for row in live} == {"udp", "tcp"}
    assert {row["backend_ip"] for row in live} == {None, "192.0.2.10"}
