"""Every way that a connect can go, made all at once on real sockets, each to a port of its own."""

import errno
import itertools
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from tests.lab import Lab
from tests.probes.tracing import Trace, having, pick

NETWORKS = {
    4: {"server": "192.0.2.10", "silent": "192.0.2.99", "unrouted": "203.0.113.1", "barred": "198.51.100.1"},
    6: {
        "server": "2001:db8::10",
        "silent": "2001:db8::99",
        "unrouted": "2001:db8:1::1",
        "barred": "2001:db8:2::1",
    },
}


@dataclass(frozen=True)
class Way:
    handshake: str
    errno: str | None = None
    errno_v6: str | None = None
    icmp_error: str | None = None
    drop_reason: str | None = None
    target: str = "server"
    server_rule: str | None = None
    client_rule: str | None = None
    deadline_s: float | None = None
    sends: bool = True


WAYS = {
    "accepted": Way("connected"),
    "closed port": Way("refused", "ECONNREFUSED"),
    "firewall reset": Way("refused", "ECONNREFUSED", server_rule="reject with tcp reset"),
    "icmp prohibited": Way(
        "unreachable",
        "EHOSTUNREACH",
        "EACCES",
        "prohibited",
        server_rule="reject with icmpx admin-prohibited",
    ),
    "icmp host": Way(
        "unreachable",
        "EHOSTUNREACH",
        None,
        "host_unreachable",
        server_rule="reject with icmpx host-unreachable",
    ),
    "icmp net": Way(
        "unreachable", "ENETUNREACH", None, "net_unreachable", server_rule="reject with icmpx no-route"
    ),
    "icmp port": Way("unreachable", "ECONNREFUSED", None, "port_unreachable", server_rule="reject"),
    "no route": Way("unreachable", "ENETUNREACH", target="unrouted", sends=False),
    "prohibit route": Way("local_error", "EACCES", target="barred", sends=False),
    "no neighbour": Way(
        "unreachable", "EHOSTUNREACH", None, "host_unreachable", "NEIGH_FAILED", target="silent"
    ),
    "local drop": Way("timeout", drop_reason="NETFILTER_DROP", client_rule="drop", deadline_s=1.5),
    "local reject": Way(
        "unreachable", "ECONNREFUSED", None, "port_unreachable", "NETFILTER_DROP", client_rule="reject"
    ),
    "no free port": Way("local_error", "EADDRNOTAVAIL", sends=False),
    "kernel timeout": Way("timeout", "ETIMEDOUT", server_rule="drop"),
    "client deadline": Way("timeout", server_rule="drop", deadline_s=1.5),
    "early cancel": Way("abandoned", server_rule="drop", deadline_s=0.3),
}


@dataclass(frozen=True)
class Case:
    port: int
    name: str
    family: str
    blocking: bool

    def __str__(self):
        return f"{self.name}, {self.family}, {'blocking' if self.blocking else 'non-blocking'}"

    @property
    def way(self):
        return WAYS[self.name]

    @property
    def address(self):
        return NETWORKS[6 if self.family == "ipv6" else 4][self.way.target]

    @property
    def errno(self):
        return (self.family == "ipv6" and self.way.errno_v6) or self.way.errno


CASES = [
    Case(7000 + index, *choice)
    for index, choice in enumerate(itertools.product(WAYS, ("ipv4", "ipv6", "v4-mapped"), (True, False)))
]


def check(case, rows, *, with_drops=True):
    way = case.way
    [row] = having(rows, server_port=case.port)
    assert pick(row, "server_ip", "handshake", "errno") == (case.address, way.handshake, case.errno)
    assert pick(row, "icmp_error", "direction") == (way.icmp_error, "outbound")
    if with_drops and (case.name, case.family) != ("no neighbour", "ipv6"):  # the kernel gives that no reason
        assert row["drop_reason"] == way.drop_reason
    assert row["pid"] and row["comm"] and row["end_time"] >= row["start_time"]
    assert (row["client_port"] > 0, row["isn"] is not None) == (way.sends, way.sends)
    assert (row["connect_us"] is not None) == (way.handshake == "connected")
    if way.handshake == "timeout":
        assert row["syn_retries"] >= 1
    elif not way.icmp_error:  # one that comes before connect() returns is put off until a retry
        assert row["syn_retries"] == 0


def trace_all(**trace_options):
    """Returns the trace, and the errno that each connect really got."""
    with Lab() as lab, ExitStack() as sockets:
        client, crowded = _build(lab, sockets)
        with Trace(client, crowded, **trace_options) as trace, ThreadPoolExecutor(len(CASES)) as pool:
            hosts = [crowded if case.name == "no free port" else client for case in CASES]
            got = dict(zip(CASES, pool.map(_dial, hosts, CASES), strict=True))
    # Connections older than the trace hold the crowded host's one port.
    return [row for row in trace.rows if row["handshake"] != "unseen"], trace.info, got


def _build(lab, sockets):
    client = lab.host("client", "192.0.2.1/24", "2001:db8::1/64")
    crowded = lab.host("crowded", "192.0.2.2/24", "2001:db8::2/64")
    server = lab.host("server", "192.0.2.10/24", "2001:db8::10/64")
    client.ip("route add prohibit 198.51.100.0/24", "route add prohibit 2001:db8:2::/64")
    crowded.sysctl("net.ipv4.ip_local_port_range", "40000 40000")
    for host in (client, server):
        host.sysctl("net.ipv4.icmp_ratemask", 0)
        host.sysctl("net.ipv6.icmp.ratelimit", 0)
    server.filter(*(f"tcp dport {c.port} {c.way.server_rule}" for c in CASES if c.way.server_rule))
    client.filter(
        *(f"tcp dport {c.port} {c.way.client_rule}" for c in CASES if c.way.client_rule), hook="output"
    )
    for case in CASES:
        if case.name in ("accepted", "no free port"):
            server.serve(case.port)
        if case.name == "no free port":
            sockets.enter_context(crowded.dial(case.address, case.port))
    for address in server.addresses:  # so that no SYN waits for a neighbour
        client.request(address, 1)
    return client, crowded


def _dial(host, case):
    with host.entered():
        connection = socket.socket(socket.AF_INET if case.family == "ipv4" else socket.AF_INET6)
    target = (f"::ffff:{case.address}" if case.family == "v4-mapped" else case.address, case.port)
    deadline_s = case.way.deadline_s
    with connection:
        if case.name == "kernel timeout":
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 2500)
        if case.blocking:
            if deadline_s:
                seconds, microseconds = divmod(int(deadline_s * 1e6), 1_000_000)
                connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", seconds, microseconds)
                )
            error = connection.connect_ex(target)
        else:
            connection.setblocking(False)
            error = connection.connect_ex(target)
            if error == errno.EINPROGRESS and select.select([], [connection], [], deadline_s)[1]:
                time.sleep(0.3)
                error = connection.connect_ex(target)  # as some libraries do, in place of SO_ERROR
                if error == errno.EALREADY:
                    error = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    return None if error in (0, errno.EINPROGRESS) else errno.errorcode[error]
