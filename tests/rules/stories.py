"""Traffic told as flow rows, and the diagnosis of it."""

from dialtrace import pipeline
from dialtrace.cluster.model import Cluster
from dialtrace.flows.tick import Capability, Source
from tests.rows import at, flow, tick

CLIENT, OTHER_CLIENT = "192.0.2.10", "192.0.2.11"
SERVER, PEER, THIRD = "192.0.2.20", "192.0.2.21", "192.0.2.22"
VIP = "192.0.2.100"
LIVE = {
    "source": Source.LIVE,
    "capabilities": frozenset(
        {Capability.ERRNO, Capability.DROPS, Capability.STALLS, Capability.INBOUND, Capability.NAT}
    ),
}


def worked(second, **columns):
    served = {"client_bytes": 900, "server_bytes": 3000, "tls": "established", "handshake_acked": True}
    return flow(start_time=at(second), **served | columns)


def held(second, until=None, **columns):
    """A long-lived connection, open to the end unless `until` is given."""
    ending = {"end_time": at(until)} if until else {"end_time": None, "end_reason": "open"}
    return worked(second, **ending | columns)


def older(second, **columns):
    unseen = {"handshake": "unseen", "syn_retries": None, "tls": None, "handshake_acked": None}
    return held(second, **unseen | columns)


def timed_out(second, **columns):
    silence = {"handshake": "timeout", "syn_retries": 3, "end_reason": "client_gave_up"}
    return flow(start_time=at(second), **silence | {"end_time": at(second + 7)} | columns)


def refused(second, **columns):
    return flow(start_time=at(second), **{"handshake": "refused", "end_reason": "server_reset"} | columns)


def unreachable(second, icmp_error="host_unreachable", **columns):
    error = {"handshake": "unreachable", "end_reason": "error", "icmp_error": icmp_error}
    return flow(start_time=at(second), **error | columns)


def health_check(second, **columns):
    return worked(second, **{"client_bytes": 0, "server_bytes": 0, "tls": None} | columns)


def unserved(second, **columns):
    """The ClientHello drew a reset."""
    cut = {"client_bytes": 517, "server_bytes": 0, "tls": "client_hello", "end_reason": "server_reset"}
    return worked(second, **cut | {"client_data_time": at(second)} | columns)


def stall(side, second, lasted_s=12.6, size=60, **columns):
    return {
        "stall_side": side,
        "stall_time": at(second),
        "stall_us": round(lasted_s * 1e6),
        "stall_retries": 6 if lasted_s > 5 else 3,
        "stall_bytes": size,
        "stall_df": True,
        "stall_heard_time": at(second - 1),
        "last_activity": at(second + lasted_s),
        "mss": 1460,
    } | columns


def every(step_s, make, start=0, end=60, **columns):
    return [make(start + index * step_s, **columns) for index in range(round((end - start) / step_s))]


def diagnose(*lots, cluster=None, until=None, **info):
    rows = [row for lot in lots for row in (lot if isinstance(lot, list) else [lot])]
    cluster = cluster or Cluster()
    whole = tick(rows, **info | ({"clock_us": at(until)} if until else {}))
    return pipeline.diagnose_ticks(pipeline.prepare((each for each in [whole]), cluster), cluster)


def faults(diagnosis):
    """Each fault as its id and its culprits' addresses."""
    return [
        (finding.id, *sorted(culprit.address for culprit in finding.culprits))
        for finding in diagnosis.findings
        if finding.severity == "fault"
    ]


def notes(diagnosis):
    return [finding.id for finding in diagnosis.findings if finding.severity == "note"]
