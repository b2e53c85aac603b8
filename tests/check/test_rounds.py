import itertools
import os
import socket
import threading

import pytest

from dialtrace.check import rounds
from dialtrace.check.rounds import Check, Pace
from dialtrace.check.tally import EXTRA_TRIES
from dialtrace.check.targets import Target
from dialtrace.errors import DialtraceError
from tests.lab import Lab


def check(targets, count=1, interval_s=0.01, timeout_s=2, rate=1000, stop=None):
    ticks = Check([Target(*each) for each in targets], Pace(count, interval_s, timeout_s, rate), stop).ticks()
    return sorted(
        (row for tick in ticks for row in tick.final.to_pylist()), key=lambda row: row["start_time"]
    )


def gaps_s(rows):
    return [(b["start_time"] - a["start_time"]).total_seconds() for a, b in itertools.pairwise(rows)]


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()


def test_a_connect_is_a_row_and_the_server_receives_no_byte(listener):
    (row,) = check([listener.getsockname()])
    connection, client = listener.accept()
    with connection:
        assert connection.recv(1) == b""
    assert (row["client_ip"], row["client_port"]) == client
    assert (row["handshake"], row["errno"], row["syn_retries"], row["pid"]) == (
        "connected",
        None,
        0,
        os.getpid(),
    )
    assert row["connect_us"] > 0


def test_a_closed_port_is_refused_and_tried_three_times(closed_port):
    rows = check([closed_port])
    assert [(row["handshake"], row["errno"], row["connect_us"]) for row in rows] == [
        ("refused", "ECONNREFUSED", None)
    ] * 3


def test_connects_are_never_closer_than_the_rate_and_the_interval_allow(listener, closed_port):
    rows = check([listener.getsockname(), closed_port], count=3, interval_s=0.3, rate=10)
    assert [row["id"] for row in rows] == [1, 2, 3, 4, 5, 6]
    assert min(gaps_s(rows)) > 0.07
    assert min(gaps_s(rows[::2])) > 0.25


def test_a_timeout_too_short_to_mean_anything_is_refused():
    with pytest.raises(DialtraceError, match="too short"):
        Pace(3, 1, 0.5, 10)


@pytest.fixture(scope="module")
def client():
    with Lab() as lab:
        server = lab.host("master-0", "192.0.2.10/24", "2001:db8::10/64")
        server.serve(6443)
        server.filter(
            "tcp dport 1 drop",
            "tcp dport 2 reject with icmpx admin-prohibited",
            "tcp dport 3 reject with icmpx port-unreachable",
            "tcp dport 4 reject with icmpx host-unreachable",
        )
        host = lab.host("worker-0", "192.0.2.20/24", "2001:db8::20/64")
        host.server = server
        yield host


@pytest.mark.live
@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_each_way_to_fail_is_told_apart(client, address):
    with client.entered():
        rows = check([(address, port) for port in (6443, 1, 2, 3, 4, 5)], interval_s=0.1, timeout_s=1.6)[:6]
    assert [(row["handshake"], row["icmp_error"], row["icmp_from"], row["syn_retries"]) for row in rows] == [
        ("connected", None, None, 0),
        ("timeout", None, None, 1),
        ("unreachable", "prohibited", address, 0),
        ("unreachable", "port_unreachable", address, 0),
        ("unreachable", "host_unreachable", address, 0),
        ("refused", None, None, 0),
    ]
    assert rows[1]["errno"] is None


@pytest.mark.live
def test_no_route_fails_before_any_packet(client):
    with client.entered():
        row, *_ = check([("198.51.100.1", 6443)])
    assert (row["handshake"], row["errno"], row["client_port"]) == ("unreachable", "ENETUNREACH", 0)


@pytest.mark.live
def test_a_lost_syn_counts_in_the_connect_time(client):
    with client.server.filter("tcp dport 6443 tcp flags syn numgen inc mod 1000 0 drop"), client.entered():
        row, *others = check([("192.0.2.10", 6443)], timeout_s=5)
    assert len(others) == EXTRA_TRIES
    assert (row["handshake"], row["syn_retries"]) == ("connected", 1)
    assert row["connect_us"] > 990_000


@pytest.mark.live
def test_sockets_in_flight_are_bounded(client, monkeypatch):
    monkeypatch.setattr(rounds, "MOST_IN_FLIGHT", 2)
    with client.entered():
        rows = check([("192.0.2.10", 1)], count=3, timeout_s=1)
    assert rows[2]["start_time"] >= rows[0]["end_time"]


@pytest.mark.live
def test_a_connect_cut_short_by_the_user_is_pending_and_not_a_failure(client):
    stop = threading.Event()
    with client.entered():
        ticks = Check([Target("192.0.2.10", 1)], Pace(5, 60, 60, 10), stop).ticks()
        next(ticks)
        stop.set()
        (last,) = ticks
    assert last.final["handshake"].to_pylist() == ["pending"]
