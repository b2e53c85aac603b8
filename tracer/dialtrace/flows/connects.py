"""The columns of the flow table that a trace fills. Those of a native tracker are also in native/row.h."""

import pyarrow as pa

from dialtrace.flows.columns import FLAG, INT, SMALL, TEXT, TIME, Join, Roll, column

SIGHTING = pa.struct(
    [
        ("node", TEXT),
        ("id", INT),
        ("handshake", TEXT),
        ("start_time", TIME),
        ("direction", TEXT),
        ("drop_reason", TEXT),
    ]
)


class ConnectColumns:
    client_ip: str = column(TEXT, "The address that dialled.", Roll.SAME)
    client_port: int = column(SMALL, "Its port; 0 if the connect failed before it got one.", Roll.SAMPLE)
    server_ip: str = column(TEXT, "The address as the client dialled it.", Roll.SAME)
    server_port: int = column(SMALL, "The port as the client dialled it.", Roll.SAME)
    backend_ip: str | None = column(TEXT, "The destination after DNAT.", Roll.SAME)
    backend_port: int | None = column(SMALL, "Its port.", Roll.SAMPLE)
    snat_ip: str | None = column(TEXT, "The source after SNAT.", Roll.SAME)
    snat_port: int | None = column(SMALL, "Its port.")
    start_time: int = column(TIME, "The first SYN, or the first sight of an older connection.", Roll.SAMPLE)
    end_time: int | None = column(
        TIME, "The first FIN or RST, or the last sign of a failed connect. Null while open.", Roll.READ
    )
    handshake: str | None = column(TEXT, "How the connect went.", Roll.READ)
    end_reason: str | None = column(
        TEXT, "How the connection ended and which side ended it, or `open`.", Roll.READ
    )
    errno: str | None = column(
        TEXT, "The error's name, such as `ECONNREFUSED`. Not in captures.", Roll.SAME, Join.CLIENT_NODE
    )
    connect_us: int | None = column(INT, "First SYN to first SYN-ACK.")
    syn_retries: int | None = column(
        SMALL, "SYNs sent again. Copies made by the capture do not count.", Roll.SAMPLE
    )
    retransmits: int | None = column(
        INT,
        "Segments sent again after the handshake, by either side. Copies do not count.",
        join=Join.GREATEST,
    )
    packets: int | None = column(INT, "Every TCP frame of the connection in the capture, copies included.")
    client_bytes: int | None = column(INT, "Payload sent by the client, counted once.", Roll.READ)
    server_bytes: int | None = column(INT, "Payload sent by the server, counted once.", Roll.READ)
    sni: str | None = column(TEXT, "The TLS server name.", Roll.SAME, Join.ANYWHERE)
    pid: int | None = column(SMALL, "The process that dialled.", Roll.SAMPLE, Join.CLIENT_NODE)
    comm: str | None = column(TEXT, "Its name, cut at 15 bytes.", Roll.SAME, "pid")
    namespace: str | None = column(
        TEXT, "The Kubernetes namespace of the pod that dialled.", Roll.SAMPLE, "pod"
    )
    pod: str | None = column(TEXT, "That pod.", Roll.SAME, Join.CLIENT_NODE)
    client_role: str | None = column(
        TEXT,
        "What the client is, from its process, the port and the cluster context.",
        Roll.SAMPLE,
        Join.CLIENT_NODE,
    )
    server_role: str | None = column(TEXT, "What the server is.", Roll.SAMPLE)
    client_node: str | None = column(TEXT, "The client's node.", Roll.SAMPLE, Join.SAME_TCP)
    server_node: str | None = column(TEXT, "The server's node.", Roll.SAMPLE, Join.SERVER_NODE)
    drop_reason: str | None = column(
        TEXT,
        "Why this kernel last dropped one of its packets, such as `NETFILTER_DROP`.",
        Roll.SAME,
        Join.SAME_TCP,
    )
    community_id: str | None = column(TEXT, "Community ID version 1, seed 0, base64.")
    node: str | None = column(TEXT, "Where it was observed.", Roll.SAME)
    id: int | None = column(
        INT,
        "Identifies the row among those of its `node`. In a capture, its first frame number.",
        Roll.SAMPLE,
    )
    isn: int | None = column(
        INT, "The client's initial sequence number, which NAT keeps.", Roll.SAMPLE, Join.SAME_TCP
    )
    first_frame: int | None = column(INT, "Its first frame, counted from 1 as Wireshark does.", Roll.SAMPLE)
    last_frame: int | None = column(INT, "Its last frame.")
    last_activity: int | None = column(TIME, "Its last packet or event.", Roll.READ)
    client_data_time: int | None = column(TIME, "When the client last sent new payload.", Roll.SAMPLE)
    server_data_time: int | None = column(TIME, "When the server last sent new payload.", Roll.SAMPLE)
    handshake_acked: bool | None = column(FLAG, "Whether the client acknowledged the SYN-ACK.", Roll.READ)
    one_way: bool | None = column(
        FLAG, "The capture lacks one direction: what is there acknowledges packets it never saw.", Roll.READ
    )
    direction: str | None = column(
        TEXT, "`outbound`, `inbound`, `local` (both ends here) or `forwarded`, for the SYN.", Roll.SAME
    )
    icmp_error: str | None = column(
        TEXT, "`prohibited`, or `net_`, `host_`, `port_` or `other_unreachable`.", Roll.SAME, Join.CLIENT_NODE
    )
    icmp_from: str | None = column(TEXT, "Who sent that error.", Roll.SAMPLE, "icmp_error")
    icmp_mtu: int | None = column(
        SMALL,
        "The MTU in an ICMP 'fragmentation needed' or 'packet too big' about it.",
        Roll.SAMPLE,
        Join.SAME_TCP,
    )
    mss: int | None = column(
        SMALL, "The smaller of the two ends' maximum segment sizes.", Roll.SAMPLE, Join.SAME_TCP
    )
    server_mac: str | None = column(
        TEXT, "The MAC address that first answered as `server_ip`.", Roll.SAME, Join.CLIENT_NODE
    )
    server_ttl: int | None = column(SMALL, "That answer's TTL or hop limit.", Roll.SAMPLE, "server_mac")
    second_mac: str | None = column(
        TEXT,
        "Another MAC address that later answered in it, on the same interface and leg.",
        Roll.SAME,
        "server_mac",
    )
    rival_mac: str | None = column(
        TEXT,
        "Another MAC address that was contesting `server_ip` by ARP or NDP at the time.",
        Roll.SAME,
        Join.CLIENT_NODE,
    )
    stall_side: str | None = column(
        TEXT,
        "`client` or `server`: who, at the row's end, was resending unacknowledged.",
        Roll.SAMPLE,
        Join.ANYWHERE,
    )
    stall_time: int | None = column(
        TIME, "When the stalled segment was first sent.", Roll.SAMPLE, "stall_side"
    )
    stall_us: int | None = column(INT, "From then to its latest resend.", Roll.SAMPLE, "stall_side")
    stall_retries: int | None = column(SMALL, "How often it was resent.", Roll.SAMPLE, "stall_side")
    stall_bytes: int | None = column(
        SMALL, "Its payload as last resent; 0 for keep-alive probes or a bare FIN.", Roll.SAMPLE, "stall_side"
    )
    stall_df: bool | None = column(
        FLAG, "Whether it could not be fragmented (DF, or IPv6).", Roll.SAMPLE, "stall_side"
    )
    stall_acked_bytes: int | None = column(
        SMALL, "The largest segment of that side that was acknowledged.", Roll.SAMPLE, "stall_side"
    )
    stall_heard_time: int | None = column(
        TIME, "The other side's last packet, resets aside.", Roll.SAMPLE, "stall_side"
    )
    hole_side: str | None = column(
        TEXT, "`client` or `server`: whose data, at the row's end, had a gap never acknowledged.", Roll.SAMPLE
    )
    hole_bytes: int | None = column(INT, "The size of that gap.", Roll.SAMPLE)
    tls: str | None = column(
        TEXT, "How far TLS got: `client_hello`, `server_hello` or `established`.", Roll.READ, Join.CLIENT_NODE
    )
    tls_hello_time: int | None = column(TIME, "When the ClientHello was first sent.", Roll.READ, "tls")
    tls_random: int | None = column(
        INT, "The first 8 bytes of the client random, which TLS passthrough keeps.", Roll.READ, "tls"
    )
    tls_alert: str | None = column(
        TEXT,
        "The alert that ended the handshake, such as `unknown_ca`, `encrypted` or `encrypted_or_close`.",
        Roll.SAME,
        "tls",
    )
    tls_alert_side: str | None = column(TEXT, "`client` or `server`: who sent it.", Roll.SAMPLE, "tls")
    netns: int | None = column(INT, "The inode of the socket's network namespace.", join="pid")
    server_pid: int | None = column(
        SMALL, "The process that serves it, where that is on this node.", join=Join.SERVER_NODE
    )
    server_comm: str | None = column(TEXT, "Its name.", join="server_pid")
    limit_hit: str | None = column(
        TEXT,
        "`conntrack` or `listen_queue`: a full kernel table that dropped its handshake.",
        Roll.SAME,
        Join.SAME_TCP,
    )
    location: str | None = column(
        TEXT, "Where a failed connect died, from the traces of several nodes.", Roll.SAME
    )
    sightings: list[object] | None = column(pa.list_(SIGHTING), "What each node saw, where several did.")
    server_name: str | None = column(
        TEXT,
        "The name whose lookup gave the client `server_ip`; in text, the host that it dialled.",
        Roll.SAME,
        Join.CLIENT_NODE,
    )
    protocol: str | None = column(
        TEXT,
        "What the client's first bytes were: `tls`, `http` (version 1) or `other`.",
        Roll.SAME,
        Join.SAME_TCP,
    )
    proxy_target: str | None = column(
        TEXT, "The host and port that an HTTP CONNECT asked for.", Roll.SAME, Join.SAME_TCP
    )
    proxy_status: int | None = column(SMALL, "The proxy's answer to it.", Roll.SAME, "proxy_target")
    first_byte_us: int | None = column(
        INT, "From the client's first payload to the server's first.", Roll.MAX
    )
    unanswered_us: int | None = column(
        INT, "At the row's end, how long acknowledged client data had drawn no payload.", Roll.MAX
    )
    unanswered_time: int | None = column(TIME, "When the first of that data was sent.", Roll.READ)
    unanswered_bytes: int | None = column(INT, "How much data that was.", Roll.MAX)
    unanswered_writes: int | None = column(SMALL, "In how many segments it was sent.", Roll.MAX)
    server_closed: bool | None = column(
        FLAG, "Where the client sent a FIN, whether the server sent a FIN or RST too.", Roll.SAMPLE
    )
    rtt_us: int | None = column(
        INT,
        "The typical recent time from a segment to its acknowledgement by the farther end.",
        Roll.MAX,
        Join.GREATEST,
    )
    rtt_min_us: int | None = column(INT, "The shortest such time.", Roll.MIN, "rtt_us")
    rtt_side: str | None = column(TEXT, "`client` or `server`: which end that is.", Roll.SAME, "rtt_us")
    rtt_samples: int | None = column(INT, "How many round trips were timed.", Roll.SUM, "rtt_us")
    client_segments: int | None = column(
        INT,
        "Segments with payload that the client sent, as on the wire, resends aside.",
        Roll.SUM,
        Join.GREATEST,
    )
    server_segments: int | None = column(INT, "The same for the server.", Roll.SUM, Join.GREATEST)
    client_retransmits: int | None = column(
        INT, "Those that the client sent again, counted in the same way.", Roll.SUM, Join.GREATEST
    )
    server_retransmits: int | None = column(INT, "The same for the server.", Roll.SUM, Join.GREATEST)
    resend_runs: int | None = column(
        INT,
        "How often a side began to resend lost payload. A long cut is one run.",
        Roll.SUM,
        Join.GREATEST,
    )
    resend_time: int | None = column(TIME, "The last resend.", Roll.MAX, "resend_runs")
    idle_us: int | None = column(
        INT, "The time without payload before its FIN or RST, or before a write never acknowledged.", Roll.MAX
    )
    survived_idle_us: int | None = column(INT, "The longest such time after which it still worked.", Roll.MAX)
    failed_stage: str | None = column(
        TEXT, "Where a try by `check` failed: `connect`, `tls` or `readyz`.", Roll.SAME
    )
    http_status: int | None = column(
        SMALL, "The answer that `check` got from `/readyz` or `/healthz`.", Roll.SAME
    )
    certificate_expiry: int | None = column(
        TIME, "When the certificate that `check` was shown expires.", Roll.SAME
    )
    reply_ip: str | None = column(
        TEXT,
        "Another address than `server_ip` from which a SYN-ACK reached the client.",
        Roll.SAME,
        Join.CLIENT_NODE,
    )
    left_as: str | None = column(
        TEXT, "The destination of its SYN as it left this node, tunnels aside.", Roll.SAME, Join.CLIENT_NODE
    )
    next_hop_mac: str | None = column(
        TEXT,
        "The MAC address that its first SYN was sent to. `-i any` does not record it.",
        Roll.SAME,
        "server_mac",
    )
    tunnel: str | None = column(
        TEXT,
        "The tunnel that carried it, such as `vxlan`, `geneve` or `ipip`.",
        Roll.SAME,
        Join.SAME_TCP,
    )
    tunnel_from: str | None = column(
        TEXT, "That tunnel's endpoint on the client's side.", Roll.SAME, "tunnel"
    )
    tunnel_to: str | None = column(TEXT, "The one on the server's side.", Roll.SAME, "tunnel")
