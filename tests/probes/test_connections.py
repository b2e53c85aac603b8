"""Connections that work: older than the trace, accepted, local, and how they live and end."""

import os
import select
import socket
import subprocess
import sys
import threading
import time

import pytest

from dialtrace.flows.tick import Capability
from tests.lab.traffic import reset
from tests.probes.tracing import Trace, having, pick

pytestmark = pytest.mark.live

ENDS = ("client_ip", "client_port", "server_ip", "server_port")


def listen(host, port):
    with host.entered():
        listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return host.lab.cleanup.enter_context(listener)


def connect(client, listener, address):
    near = client.dial(address, listener.getsockname()[1])
    return (client.lab.cleanup.enter_context(end) for end in (near, listener.accept()[0]))


def exchange(near, far, asked, answered):
    for sender, receiver, size in ((near, far, asked), (far, near, answered)):
        sender.sendall(bytes(size))
        while size:
            size -= len(receiver.recv(size))


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_a_connection_older_than_the_trace_is_found_with_its_owners(worker, master, address):
    near, far = connect(worker, listen(master, 6443), address)
    exchange(near, far, 100, 2000)
    with Trace(worker, master) as trace:
        [first] = trace.ticks[0].open.to_pylist()
        exchange(near, far, 11, 22)
        near.close()
        far.close()
    [row] = trace.rows
    assert pick(first, "handshake", "end_reason", "client_bytes") == ("unseen", "open", 100)
    assert pick(row, "id", "start_time", *ENDS) == pick(first, "id", "start_time", *ENDS)
    assert pick(row, "server_ip", "server_port", "direction") == (address, 6443, "local")
    assert pick(row, "pid", "server_pid") == (os.getpid(), os.getpid())
    assert pick(row, "client_bytes", "server_bytes", "end_reason") == (111, 2022, "client_fin")
    assert pick(row, "handshake", "connect_us", "syn_retries") == ("unseen", None, None)


def test_both_nodes_give_one_connect_the_same_ends_and_sequence_number(worker, master):
    listener = listen(master, 6443)
    with Trace(worker) as at_client, Trace(master) as at_server:
        near, far = connect(worker, listener, master.address)
        exchange(near, far, 5, 7)
        far.close()
        near.close()
    [outbound], [inbound] = at_client.rows, at_server.rows
    shared = (
        *ENDS,
        "isn",
        "handshake",
        "handshake_acked",
        "syn_retries",
        "end_reason",
        "client_bytes",
        "mss",
    )
    assert pick(outbound, *shared) == pick(inbound, *shared)
    assert pick(inbound, *shared)[5:] == ("connected", True, 0, "server_fin", 5, 1460)
    assert pick(outbound, "direction", "pid", "server_pid") == ("outbound", os.getpid(), None)
    assert pick(inbound, "direction", "pid", "server_pid") == ("inbound", None, os.getpid())
    assert inbound["netns"] == master.netns_path.stat().st_ino
    assert inbound["start_time"] <= inbound["client_data_time"]


def test_only_the_chosen_ports_and_namespaces_are_traced(worker, master):
    for port in (6443, 8080):
        master.serve(port)
    with Trace(worker, ports=[6443]) as trace:
        for host in (worker, master):
            assert [host.request(master.address, port) for port in (6443, 8080)] == ["ok", "ok"]
    assert [pick(row, "client_ip", "server_port") for row in trace.rows] == [(worker.address, 6443)]


def test_the_same_loopback_path_in_two_namespaces_is_two_connections(worker, master):
    for host in (worker, master):
        host.sysctl("net.ipv4.ip_local_port_range", "40000 40000")
        list(connect(host, listen(host, 2379), "127.0.0.1"))
    with Trace(worker, master) as trace:
        pass
    assert [pick(row, "client_port", "direction") for row in trace.rows] == [(40000, "local")] * 2
    assert len({row["netns"] for row in trace.rows}) == 2


@pytest.mark.parametrize("traced", ["client", "server", "both"])
def test_a_row_says_who_closed_or_reset(worker, master, traced):
    endings = {
        "client_fin": lambda near, far: (near.close(), far.close()),
        "server_fin": lambda near, far: (far.close(), near.close()),
        "client_reset": lambda near, far: reset(near),
        "server_reset": lambda near, far: reset(far),
        "open": lambda near, far: None,
    }
    with Trace(*{"client": [worker], "server": [master], "both": [worker, master]}[traced]) as trace:
        for port, end in enumerate(endings.values(), 7000):
            near, far = connect(worker, listen(master, port), master.address)
            exchange(near, far, 300, 30_000)
            end(near, far)
    for port, reason in enumerate(endings, 7000):
        row = trace.only(server_port=port)
        assert pick(row, "end_reason", "client_bytes", "server_bytes") == (reason, 300, 30_000)
        assert pick(row, "handshake", "drop_reason", "stall_side") == ("connected", None, None)
        assert (row["end_time"] is None) == (reason == "open")


def test_a_waiting_connect_shows_at_once_and_ends_pending(worker, master):
    master.filter("tcp dport 6443 drop")
    with worker.entered():
        waiting = socket.socket()
    with waiting, Trace(worker) as trace:
        waiting.setblocking(False)
        waiting.connect_ex((master.address, 6443))
        shown = trace.await_open()
        assert pick(shown, "handshake", "client_port") == ("pending", waiting.getsockname()[1])
        trace.await_open(syn_retries=1)
    assert pick(trace.only(), "id", "handshake", "end_reason", "errno") == (
        shown["id"],
        "pending",
        "open",
        None,
    )


def test_a_stall_shows_while_it_lasts_and_goes_when_it_is_over(worker, master):
    listener = listen(master, 6443)
    with Trace(worker) as trace:
        near, far = connect(worker, listener, master.address)
        exchange(near, far, 10, 10)
        with master.filter("tcp dport 6443 drop"):
            near.sendall(bytes(50))
            stalled = trace.await_open(lambda row: (row["stall_retries"] or 0) >= 3)
        assert len(far.recv(50)) == 50
        trace.await_open(stall_side=None)
    assert pick(stalled, "stall_side", "stall_bytes", "stall_df") == ("client", 50, True)
    assert stalled["stall_heard_time"] <= stalled["stall_time"] and stalled["stall_us"] > 500_000
    assert trace.only()["retransmits"] >= 3 and Capability.STALLS in trace.info.capabilities


def test_unanswered_keep_alive_probes_are_a_stall_and_then_the_end(worker, master):
    listener = listen(master, 6443)
    with Trace(worker) as trace:
        near, _ = connect(worker, listener, master.address)
        master.filter("tcp dport 6443 drop")
        near.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1), (socket.TCP_KEEPCNT, 2)):
            near.setsockopt(socket.IPPROTO_TCP, option, value)
        row = trace.await_final()
    assert pick(row, "handshake", "end_reason", "errno") == ("connected", "client_gave_up", "ETIMEDOUT")
    assert pick(row, "stall_side", "stall_retries", "stall_bytes") == ("client", 2, 0)


def test_a_multipath_listener_gives_one_row(worker):
    """Go's listeners are MPTCP by default."""
    with Trace(worker) as trace, worker.entered(), socket.socket(proto=socket.IPPROTO_MPTCP) as listener:
        listener.bind(("127.0.0.1", 6443))
        listener.listen()
        for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_MPTCP):
            with socket.socket(proto=protocol) as near:
                near.connect(("127.0.0.1", 6443))
                listener.accept()[0].close()
    assert [pick(row, "handshake", "direction") for row in trace.rows] == [("connected", "local")] * 2


def test_a_socket_that_is_used_again_gives_a_row_for_each_connect(worker, master):
    with Trace(worker) as trace, worker.entered(), socket.socket() as again:
        for address in (master.address, "203.0.113.1", "203.0.113.1", master.address):
            assert again.connect_ex((address, 6443))
    errors = sorted(row["errno"] for row in trace.rows)
    assert errors == ["ECONNREFUSED", "ECONNREFUSED", "ENETUNREACH", "ENETUNREACH"]


def test_other_sockets_and_bad_calls_give_no_row(worker):
    with Trace(worker) as trace, worker.entered():
        with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as unix:
            assert udp.connect_ex(("203.0.113.1", 6443)) and unix.connect_ex("\0nobody")
        socket.create_server(("", 6443)).close()
    assert trace.rows == []


def test_the_owner_is_the_process_and_not_its_thread(worker):
    def dial():
        with open(f"/proc/self/task/{threading.get_native_id()}/comm", "w") as name:
            name.write("a-thread")
        worker.request("127.0.0.1", 6443)

    with Trace(worker) as trace:
        thread = threading.Thread(target=dial)
        thread.start()
        thread.join()
    with open("/proc/self/comm") as name:
        assert pick(trace.only(), "pid", "comm") == (os.getpid(), name.read().strip())


def test_ids_go_on_rising_after_a_restart_and_the_clock_runs_when_idle(worker):
    ids = []
    for _ in range(2):
        with Trace(worker) as trace:
            worker.request("127.0.0.1", 6443)
            time.sleep(0.1)
        ids += [row["id"] for row in having(trace.rows, handshake="refused")]
        assert trace.info.start_us < trace.info.clock_us <= time.time_ns() // 1000
    assert 0 < ids[0] < ids[1] < 2**53


def test_connects_that_wait_together_for_a_neighbour_keep_their_owner(lab):
    """Only the first sends a packet, and no SYN can be sent again while it is queued."""
    host = lab.host("client", "192.0.2.1/24")
    with host.entered():
        sockets = [socket.socket() for _ in range(8)]
    with Trace(host) as trace:
        for each in sockets:
            each.setblocking(False)
            each.connect_ex(("192.0.2.99", 6443))
        for each in sockets:
            with each:
                select.select([], [each], [], 10)
    assert [pick(row, "handshake", "pid") for row in trace.rows] == [("unreachable", os.getpid())] * 8


SHARING = """import socket, sys
listener = socket.create_server(("", 6443), reuse_port=True)
print(flush=True)
while True:
    listener.accept()[0].close()"""


@pytest.mark.parametrize("leaves", ["older", "newer"])
def test_listeners_that_share_a_port_give_only_what_they_have_in_common(worker, master, leaves):
    def start():
        process = master.spawn(sys.executable, "-c", SHARING, stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    listeners = {"older": start()}
    with Trace(master) as trace:
        listeners["newer"] = start()
        worker.dial(master.address, 6443).close()
        leaver = listeners.pop(leaves)
        leaver.kill()
        leaver.wait()
        worker.dial(master.address, 6443).close()
    shared, sole = sorted(trace.rows, key=lambda row: row["start_time"])
    assert [shared["server_pid"], sole["server_pid"]] == [None, *(each.pid for each in listeners.values())]
    assert shared["server_comm"] == sole["server_comm"] is not None


def test_an_old_local_connection_whose_listener_has_closed_is_one_row(worker):
    listener = listen(worker, 44003)
    with worker.dial("127.0.0.1", 44003), listener.accept()[0]:
        listener.close()
        with Trace(worker) as trace:
            pass
    assert trace.only()["direction"] == "local"
