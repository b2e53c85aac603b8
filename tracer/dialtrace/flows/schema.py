"""The flow table: one row for each connect attempt. Unknown is null, never zero.

A column that a native tracker fills is also listed in native/row.h. Files written before a column
existed read it as null.
"""

from enum import StrEnum
from functools import cache
from typing import Any

import pyarrow as pa


class Handshake(StrEnum):
    """How a connect went. native/handshake.c defines each value."""

    CONNECTED = "connected"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    ABANDONED = "abandoned"
    LOCAL_ERROR = "local_error"
    PENDING = "pending"
    UNSEEN = "unseen"


FAILED = (Handshake.REFUSED, Handshake.UNREACHABLE, Handshake.TIMEOUT, Handshake.LOCAL_ERROR)
NO_ADDRESS = ("0.0.0.0", "::")  # the client of a connect that failed before it had a route


class EndReason(StrEnum):
    OPEN = "open"
    CLIENT_FIN = "client_fin"
    SERVER_FIN = "server_fin"
    CLIENT_RESET = "client_reset"
    SERVER_RESET = "server_reset"  # also a refused connect
    CLIENT_GAVE_UP = "client_gave_up"  # stopped waiting for an answer or an acknowledgement
    SERVER_GAVE_UP = "server_gave_up"
    ERROR = "error"  # an ICMP or local error
    EVICTED = "evicted"  # dropped from the tracker under memory pressure
    LOST = "lost"  # it ended, but the trace missed how


class Location(StrEnum):
    """Where a failed connect died."""

    CLIENT_NODE = "client-node"
    FORWARD_PATH = "forward-path"
    SERVER_NODE = "server-node"
    RETURN_PATH = "return-path"


TIME = pa.timestamp("us", tz="UTC")
_TEXT, _SMALL, _INT, _FLAG = pa.string(), pa.int32(), pa.int64(), pa.bool_()

SIGHTING = pa.struct(
    [
        ("node", _TEXT),
        ("id", _INT),
        ("handshake", _TEXT),
        ("start_time", TIME),
        ("direction", _TEXT),
        ("drop_reason", _TEXT),
    ]
)

COLUMNS: tuple[tuple[str, pa.DataType, str], ...] = (
    ("client_ip", _TEXT, "The address that dialled."),
    ("client_port", _SMALL, "Its port; 0 if the connect failed before it got one."),
    ("server_ip", _TEXT, "The address as the client dialled it."),
    ("server_port", _SMALL, "The port as the client dialled it."),
    ("backend_ip", _TEXT, "The destination after DNAT."),
    ("backend_port", _SMALL, "Its port."),
    ("snat_ip", _TEXT, "The source after SNAT."),
    ("snat_port", _SMALL, "Its port."),
    ("start_time", TIME, "The first SYN, or the first sight of an older connection."),
    ("end_time", TIME, "The first FIN or RST, or the last sign of a failed connect. Null while open."),
    ("handshake", _TEXT, "How the connect went."),
    ("end_reason", _TEXT, "How the connection ended and which side ended it, or `open`."),
    ("errno", _TEXT, "The error's name, such as `ECONNREFUSED`. Not in captures."),
    ("connect_us", _INT, "First SYN to first SYN-ACK."),
    ("syn_retries", _SMALL, "SYNs sent again. Copies made by the capture do not count."),
    ("retransmits", _INT, "Segments sent again after the handshake, by either side. Copies do not count."),
    ("packets", _INT, "Every TCP frame of the connection in the capture, copies included."),
    ("client_bytes", _INT, "Payload sent by the client, counted once."),
    ("server_bytes", _INT, "Payload sent by the server, counted once."),
    ("sni", _TEXT, "The TLS server name."),
    ("pid", _SMALL, "The process that dialled."),
    ("comm", _TEXT, "Its name, cut at 15 bytes."),
    ("namespace", _TEXT, "The Kubernetes namespace of the pod that dialled."),
    ("pod", _TEXT, "That pod."),
    ("client_role", _TEXT, "What the client is, from its process, the port and the cluster context."),
    ("server_role", _TEXT, "What the server is."),
    ("client_node", _TEXT, "The client's node."),
    ("server_node", _TEXT, "The server's node."),
    ("drop_reason", _TEXT, "Why this kernel last dropped one of its packets, such as `NETFILTER_DROP`."),
    ("community_id", _TEXT, "Community ID version 1, seed 0, base64."),
    ("node", _TEXT, "Where it was observed."),
    ("id", _INT, "Identifies the row among those of its `node`. In a capture, its first frame number."),
    ("isn", _INT, "The client's initial sequence number, which NAT keeps."),
    ("first_frame", _INT, "Its first frame, counted from 1 as Wireshark does."),
    ("last_frame", _INT, "Its last frame."),
    ("last_activity", TIME, "Its last packet or event."),
    ("client_data_time", TIME, "When the client last sent new payload."),
    ("server_data_time", TIME, "When the server last sent new payload."),
    ("handshake_acked", _FLAG, "Whether the client acknowledged the SYN-ACK."),
    ("one_way", _FLAG, "The capture lacks one direction: what is there acknowledges packets it never saw."),
    ("direction", _TEXT, "`outbound`, `inbound`, `local` (both ends here) or `forwarded`, for the SYN."),
    ("icmp_error", _TEXT, "`prohibited`, or `net_`, `host_`, `port_` or `other_unreachable`."),
    ("icmp_from", _TEXT, "Who sent that error."),
    ("icmp_mtu", _SMALL, "The MTU in an ICMP 'fragmentation needed' or 'packet too big' about it."),
    ("mss", _SMALL, "The smaller of the two ends' maximum segment sizes."),
    ("server_mac", _TEXT, "The MAC address that first answered as `server_ip`."),
    ("server_ttl", _SMALL, "That answer's TTL or hop limit."),
    ("second_mac", _TEXT, "Another MAC address that later answered in it, on the same interface and leg."),
    ("rival_mac", _TEXT, "Another MAC address that was contesting `server_ip` by ARP or NDP at the time."),
    ("stall_side", _TEXT, "`client` or `server`: who, at the row's end, was resending unacknowledged."),
    ("stall_time", TIME, "When the stalled segment was first sent."),
    ("stall_us", _INT, "From then to its latest resend."),
    ("stall_retries", _SMALL, "How often it was resent."),
    ("stall_bytes", _SMALL, "Its payload as last resent; 0 for keep-alive probes or a bare FIN."),
    ("stall_df", _FLAG, "Whether it could not be fragmented (DF, or IPv6)."),
    ("stall_acked_bytes", _SMALL, "The largest segment of that side that was acknowledged."),
    ("stall_heard_time", TIME, "The other side's last packet, resets aside."),
    ("hole_side", _TEXT, "`client` or `server`: whose data, at the row's end, had a gap never acknowledged."),
    ("hole_bytes", _INT, "The size of that gap."),
    ("tls", _TEXT, "How far TLS got: `client_hello`, `server_hello` or `established`."),
    ("tls_hello_time", TIME, "When the ClientHello was first sent."),
    ("tls_random", _INT, "The first 8 bytes of the client random, which TLS passthrough keeps."),
    ("tls_alert", _TEXT, "The first fatal alert sent in the clear, such as `handshake_failure`."),
    ("tls_alert_side", _TEXT, "`client` or `server`: who sent it."),
    ("netns", _INT, "The inode of the socket's network namespace."),
    ("server_pid", _SMALL, "The process that serves it, where that is on this node."),
    ("server_comm", _TEXT, "Its name."),
    ("limit_hit", _TEXT, "`conntrack` or `listen_queue`: a full kernel table that dropped its handshake."),
    ("location", _TEXT, "Where a failed connect died, from the traces of several nodes."),
    ("sightings", pa.list_(SIGHTING), "What each node saw, where several did."),
)

SCHEMA = pa.schema([(name, kind) for name, kind, _ in COLUMNS])


@cache
def no_rows() -> pa.Table:
    return pa.Table.from_batches([], SCHEMA)


def conform(table: pa.Table) -> pa.Table:
    """Give a table exactly the flow table's columns, with nulls for those it lacks."""
    if table.schema.equals(SCHEMA):
        return table
    present = set(table.column_names)
    columns = [
        table[field.name] if field.name in present else pa.nulls(table.num_rows, field.type)
        for field in SCHEMA
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replace columns by name."""
    for name, values in columns.items():
        index = table.schema.get_field_index(name)
        table = table.set_column(index, table.schema.field(index), values)
    return table
