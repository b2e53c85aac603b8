/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All that passes between the probes and user space. Whoever includes it defines __u8 to __u64. */
#ifndef DIALTRACE_EVENTS_H
#define DIALTRACE_EVENTS_H

enum event_kind {
	/* struct owner_event */
	EVENT_DIAL = 1,    /* connect() has a route, and no port yet */
	EVENT_DIAL_FAILED, /* connect() returned an error */
	EVENT_LISTEN,
	/* struct cgroup_event: those of the next process to dial on this CPU */
	EVENT_CGROUP,
	/* struct socket_event, as far as SOCKET_EVENT_BRIEF */
	EVENT_SYN_SENT,
	EVENT_FIN_SENT,
	EVENT_FIN_RECEIVED,
	/* struct socket_event */
	EVENT_OPENED,
	EVENT_RESENT,
	EVENT_ERROR,
	EVENT_CLOSED,
	/* struct packet_event */
	EVENT_SYN_HEARD, /* it reached TCP, which may or may not have answered */
	EVENT_SYN_REFUSED,
	EVENT_SYN_ACK_RESENT, /* describes the SYN that it answers */
	EVENT_DROPPED,
	EVENT_ICMP, /* describes the packet that it quotes */
	EVENT_NAT,
	/* struct owner_event */
	EVENT_UNLISTEN,
	EVENT_CONNECT_CALLED, /* unless EVENT_DIAL follows, it failed at once */
	/* struct packet_event */
	EVENT_SYN_LEFT,      /* as it was handed to a device */
	EVENT_SYN_TUNNELLED, /* `other` is the packet around it */
	EVENT_SYN_ACK_STRAY, /* it matched no socket */
	/* struct payload_event */
	EVENT_SEGMENT,
	EVENT_DNS,
	EVENT_DNS_ERROR, /* an ICMP error that quotes a query: `other.source` sent it */
	EVENT_VRRP,
	/* struct exchange_event */
	EVENT_EXCHANGE,
	EVENT_KINDS_OF_PROBES,
};

/* The kernel's TCP states, which are ABI. */
enum socket_state {
	STATE_ESTABLISHED = 1,
	STATE_SYN_SENT,
	STATE_SYN_RECV,
	STATE_FIN_WAIT1,
	STATE_FIN_WAIT2,
	STATE_TIME_WAIT,
	STATE_CLOSE,
	STATE_CLOSE_WAIT,
	STATE_LAST_ACK,
	STATE_LISTEN,
	STATE_CLOSING,
};

struct event_head {
	__u16 size; /* of the whole event */
	__u8 kind;
	__u8 state; /* the socket's, before any change that the event reports */
	__u32 netns;
	__u64 time_ns; /* CLOCK_MONOTONIC */
};

/* IPv4 is held v4-mapped. */
struct ip_address {
	__u32 words[4];
};

/* A socket's source is its own end. Ports are in host order. */
struct tcp_path {
	struct ip_address source, destination;
	__u16 source_port, destination_port;
};

struct socket_owner {
	__u32 pid;
	char comm[16];
};

struct owner_event {
	struct event_head head;
	struct tcp_path path;
	struct socket_owner owner;
	__u64 socket;
	__u16 cpu;
	__u16 error;
	__u32 next_seq; /* not 0 if this socket has sent a SYN before: then the error may be old news */
};

struct cgroup_event {
	struct event_head head;
	__u32 cpu, pid;
	__u32 first;
	char name[92]; /* one folder of the path */
};

#define SOCKET_PEER_FIN 1
#define SOCKET_HAS_SENT 2
#define SOCKET_MAY_FRAGMENT 4
#define SOCKET_HAS_AGES 8
#define SOCKET_HAS_WAITED 16 /* a retry of its SYN has fallen due, even if none could be sent */
#define SOCKET_RESENT_NO_PAYLOAD 32

#define SOCKET_EVENT_BRIEF 64

struct socket_event {
	struct event_head head;
	struct tcp_path path;
	__u32 isn_sent;
	__u64 socket;

	__u64 acked, received; /* sequence space, so SYN and FIN may count */
	__u32 in_flight, unsent;
	__u32 isn_received;
	__u32 retransmits;
	__u32 sent_age_ms, received_age_ms, acked_age_ms;
	__u32 wait_us; /* OPENED: the handshake's round trip. Otherwise the retransmission timeout */
	__u16 error, soft_error;
	__u16 segment_bytes; /* OPENED: the MSS. RESENT: the payload */
	__u8 flags;
	__u8 probes; /* keep-alive or window probes unanswered */
	__u32 rtt_us, rtt_min_us;
	__u32 segments_sent, segments_received; /* those with payload, resends included */
};

#define SEGMENT_SYN 0x02
#define SEGMENT_RST 0x04
#define SEGMENT_ACK 0x10

#define PACKET_RECEIVED 1  /* not made in this namespace */
#define PACKET_UNTRACKED 2 /* conntrack has no entry for it */
#define PACKET_NAT 4       /* `path` is before NAT and `other` after it */
#define PACKET_LEAVING 8   /* seen on its way out, so it may yet be lost */
#define PACKET_DISCARDED 16 /* TCP freed it, and gave no reason */
#define PACKET_TCP 32
#define PACKET_FROM_CLIENT 64
#define PACKET_IN_UDP 128 /* `other` is the tunnel around it */

#define VXLAN_PORT 4789
#define LINUX_VXLAN_PORT 8472
#define GENEVE_PORT 6081

struct packet_event {
	struct event_head head;
	struct tcp_path path;
	struct tcp_path other; /* ICMP: its source sent the error */
	__u32 seq, ack;
	__u32 detail; /* DROPPED: the reason. ICMP: the MTU. SYN_TUNNELLED: the outer protocol */
	__u8 tcp_flags, flags;
	__u8 icmp_type, icmp_code;
};

#define PAYLOAD_BYTES 2048 /* a ClientHello with a post-quantum key fits */

/* Followed by the first bytes of the payload, as many as `head.size` leaves room for. */
struct payload_event {
	struct event_head head;
	struct tcp_path path; /* SEGMENT: as its socket has it. Otherwise the packet's own */
	struct tcp_path other;
	__u64 socket;
	struct socket_owner owner;
	__u32 offset, acked; /* SEGMENT: in its sender's stream and in the other, from 0 */
	__u32 length;        /* of the whole payload */
	__u16 cpu;
	__u8 flags;
	__u8 icmp_type, icmp_code;
	__u8 unused[3];
};

#define MAX_EXCHANGES 32768

enum way { SENT, RECEIVED };

#define EXCHANGE_FROM_START 1 /* it has seen the connection's first payload */
#define EXCHANGE_IS_CLIENT 2
#define EXCHANGE_PROXIED 4

/* So little, so soon after the peer spoke, is an acknowledgement such as HTTP/2's. It asks for nothing. */
#define REPLY_BYTES 96
#define REPLY_WITHIN_NS 1000000000ULL
/* Resends that come closer together mend one loss. */
#define RESEND_RUN_GAP_NS 100000000ULL

/* When a socket sent and received payload. The probes keep one for each, and user space lists them. */
struct exchange_event {
	struct event_head head;
	struct tcp_path path;
	__u32 turn_bytes; /* a turn is what one side sends with nothing from the other in between */
	__u64 socket;
	__u64 first_ns[2], last_ns[2]; /* by enum way */
	__u64 turn_ns, late_ns;
	__u64 quiet_from_ns, quiet_until_ns; /* the last silence that ended, until the peer is heard again */
	__u64 longest_quiet_ns;              /* of those before */
	__u32 origin[2], next_seq[2];
	__u32 hello_end; /* as an offset */
	__u32 turn_writes;
	__u32 late_segments, late_runs; /* received twice, or to fill a gap */
	__u32 late_seq;
	__u8 speaker; /* whose turn it is */
	__u8 reported, flags;
	__u8 unused[1];
};

#define REASON_COUNT 256

enum reason_class {
	REASON_FAULT,
	REASON_BENIGN,
	REASON_NO_SOCKET,
	REASON_UNSPECIFIED,
};

/* Written by probes/events.py. The probes add the ports on which they find a proxy. */
struct probe_settings {
	__u32 every_netns;
	__u32 first_netns; /* saves a lookup where it is the only one */
	__u32 jiffy_us;
	__u32 reads_payload;
	__u8 reasons[REASON_COUNT]; /* enum reason_class */
	__u8 ports[65536 / 8];
};

/* One for each CPU. */
struct cpu_notes {
	__u64 dialling; /* a socket whose first SYN is about to leave */
	__u64 cgroups, cgroups_time_ns;
	__u32 cgroups_pid;
	__u32 last_isn;
	__u32 last_query; /* the id and flags of a DNS query */
};

#endif
