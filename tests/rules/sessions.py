"""Lookups and established connections told as rows, and the diagnosis of them."""

from dataclasses import replace

import pyarrow as pa

from dialtrace.cluster.model import ApiLocation, Cluster, Node, Role, Vip
from dialtrace.flows.lookups import LOOKUP_SCHEMA
from dialtrace.flows.tick import Capability
from dialtrace.pipeline import diagnose_ticks, prepare
from tests.rows import at, tick
from tests.rules.stories import CLIENT, PEER, SERVER, VIP, worked

API, RESOLVER = "api-int.oak.example", "192.0.2.53"
CLUSTER = Cluster(
    nodes=(
        Node("worker-0", (CLIENT,)),
        Node("master-0", (SERVER,), control_plane=True),
        Node("master-1", (PEER,), control_plane=True),
    ),
    vips=(Vip(VIP, Role.API_VIP, "--vip"),),
    api_locations=(ApiLocation(API, 6443, "apiServerInternalURI"),),
)


def lookup(second, result="answered", **columns):
    asked = {"client_ip": CLIENT, "client_port": 40000, "resolver_ip": RESOLVER, "name": API, "type": "A"}
    answers = VIP if result == "answered" else None
    return (
        asked
        | {"start_time": at(second), "end_time": at(second), "result": result, "answers": answers}
        | columns
    )


def answered(second, **columns):
    """A request and its answer, on a new connection."""
    times = dict.fromkeys(("tls_hello_time", "client_data_time", "server_data_time"), at(second))
    timed = {
        "rtt_us": 300,
        "rtt_min_us": 200,
        "rtt_side": "server",
        "client_segments": 3,
        "server_segments": 3,
    }
    return worked(second, **times | timed | columns)


def in_use(second, until, **columns):
    """A connection that is open and was last answered at `until`."""
    times = dict.fromkeys(("client_data_time", "server_data_time", "last_activity"), at(until))
    return answered(second, **times | {"end_time": None, "end_reason": "open"} | columns)


def diagnose(*lots, until=60, cluster=None, **info):
    rows = [row for lot in lots for row in (lot if isinstance(lot, list) else [lot])]
    connects, lookups = (
        [row for row in rows if ("result" in row) == is_lookup] for is_lookup in (False, True)
    )
    info = {
        "start_us": at(0),
        "clock_us": at(until),
        "capabilities": frozenset(Capability) - {Capability.ERRNO},
    } | info
    step = replace(tick(connects, **info), lookups=pa.Table.from_pylist(lookups, LOOKUP_SCHEMA))
    cluster = cluster or Cluster()
    return diagnose_ticks(
        prepare((each for each in [step]), cluster, named_ports=step.info.named_ports), cluster
    )
