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
};

#define SEGMENT_SYN 0x02
#define SEGMENT_RST 0x04
#define SEGMENT_ACK 0x10

#define PACKET_RECEIVED 1  /* not made in this namespace */
#define PACKET_UNTRACKED 2 /* conntrack has no entry for it */
#define PACKET_NAT 4       /* `path` is before NAT and `other` after it */
#define PACKET_LEAVING 8   /* seen on its way out, so it may yet be lost */

struct packet_event {
	struct event_head head;
	struct tcp_path path;
	struct tcp_path other; /* ICMP: its source sent the error */
	__u32 seq, ack;
	__u32 detail; /* DROPPED: the reason. ICMP: the MTU */
	__u8 tcp_flags, flags;
	__u8 icmp_type, icmp_code;
};

#define REASON_COUNT 256

enum reason_class {
	REASON_FAULT,
	REASON_BENIGN,
	REASON_NO_SOCKET,
	REASON_UNSPECIFIED,
};

/* Written once by probes/settings.py, before anything is attached. */
struct probe_settings {
	__u32 every_netns;
	__u32 first_netns; /* saves a lookup where it is the only one */
	__u32 jiffy_us;
	__u8 reasons[REASON_COUNT]; /* enum reason_class */
	__u8 ports[65536 / 8];
};

/* The probes' only memory: one for each CPU. Nothing is kept for each connection. */
struct cpu_notes {
	__u64 dialling; /* a socket whose first SYN is about to leave */
	__u64 cgroups, cgroups_time_ns;
	__u32 cgroups_pid;
	__u32 last_isn;
};

#endif
