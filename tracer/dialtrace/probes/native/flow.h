/*
 * What the tracker knows about one connect attempt.
 *
 * A flow has two ends, and either, both or neither may be a socket on this node. It has neither
 * when a SYN arrived and came to nothing. A flow with an open socket is `held`; any other is
 * `loose`, and becomes a row when it falls due.
 */
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/queue.h>

#include "handshake.h"
#include "inputs.h"
#include "opening.h"

#define MILLISECOND_NS 1000000ULL
#define SECOND_NS 1000000000ULL

enum side { CLIENT, SERVER };

enum presence { ABSENT = 1, OPEN = 2, CLOSED = 4 }; /* of an end's socket; bits, for lookups */

struct stall {
	uint64_t acked; /* it lasts as long as this does not move */
	uint64_t first_ns, last_ns;
	uint32_t retries; /* 0: there is no stall */
	int32_t bytes;    /* -1: not known */
	bool may_fragment;
};

struct end {
	LIST_ENTRY(end) by_path;
	struct tcp_path path; /* as its socket sees it; a dial has no source port until its SYN is seen */
	uint32_t netns;
	uint64_t socket; /* 0 until a probe reports it */
	uint8_t side, presence;
	uint8_t missed_surveys;
	bool indexed, measured;
	struct socket_owner owner;
	uint64_t known_ns; /* when it was last known to exist */
	uint64_t sent, received;
	uint64_t sent_ns, received_ns, heard_ns;
	uint32_t retransmits, handshake_retransmits;
	uint32_t in_flight; /* payload only */
	uint32_t rtt_us, rtt_min_us, segments_sent, segments_received;
	uint32_t earlier_sent, earlier_received, earlier_retransmits; /* from before the trace */
	uint32_t resend_runs, fin_resends;
	uint64_t resent_ns, resent_acked;
	bool peer_closed;
	struct stall stall;
};

/* Only a flow that has carried payload has one. It is as one end saw it: the client's, if that is here. */
struct conversation {
	struct opening opening;
	struct exchange_event exchange; /* all zero until the probes' copy has been read */
	enum side witness;
	uint32_t finished_end;      /* the offset just past the client's last TLS flight */
	uint64_t after_finished_ns; /* its next write */
};

/* What became of the SYN at a listener on this node. */
enum reception {
	RECEPTION_NONE,
	RECEPTION_HEARD, /* a survey has yet to tell whether it was answered or dropped */
	RECEPTION_ANSWERED,
	RECEPTION_OVER,
};

struct flow {
	TAILQ_ENTRY(flow) by_age;
	LIST_ENTRY(flow) by_isn;
	struct end ends[2];
	struct tcp_path dialled, translated;
	int64_t id; /* 0 until it is first shown */
	uint64_t start_ns, last_syn_ns, answer_ns, end_ns, last_ns, due_ns;
	const char *end_reason, *icmp_error, *limit_hit, *drop_reason;
	char *server_name;                  /* owned */
	struct conversation *conversation; /* owned */
	const char *tunnel;
	struct ip_address icmp_from, reply_from, left_as, tunnel_from, tunnel_to;
	uint64_t quiet_since_ns; /* its last payload before the probes saw any, or else its start */
	uint32_t isn, icmp_mtu;
	uint32_t syns_sent_again, syns_arrived, syns_heard, syn_acks_resent;
	uint32_t conntrack_suspect; /* the netns that dropped its SYN before conntrack had an entry */
	uint16_t error, mss;
	uint16_t soft_error; /* an ICMP error that came while connect() held the socket, and did not close it */
	enum answer answer;
	enum reception reception;
	bool held, isn_known, isn_indexed, has_nat;
	bool start_seen;  /* false: the handshake came before the trace */
	bool start_exact; /* `start_ns` is the first SYN */
	bool arrived;     /* its SYN reached an address of this node */
	bool gave_up;     /* the client closed while it was still connecting */
	bool acked, lost;
	bool has_reply_from, has_left;
	bool undialled; /* connect() was called, and as far as is known it got no further */
	bool route_asked;
	char pod_uid[POD_UID_SIZE];
};

static inline struct flow *flow_of(const struct end *end)
{
	return (struct flow *)((char *)(end - end->side) - offsetof(struct flow, ends));
}

static inline struct tcp_path reversed(const struct tcp_path *path)
{
	return (struct tcp_path){path->destination, path->source, path->destination_port, path->source_port};
}

static inline bool same_address(const struct ip_address *one, const struct ip_address *other)
{
	return !memcmp(one, other, sizeof *one);
}

static inline bool is_ipv4(const struct ip_address *address)
{
	return !memcmp(address, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
}

static inline bool is_loopback(const struct ip_address *address)
{
	return !memcmp(address, "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f", 13) ||
	       !memcmp(address, "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1", 16);
}

static inline uint64_t later(uint64_t one_ns, uint64_t other_ns)
{
	return one_ns > other_ns ? one_ns : other_ns;
}

static inline uint64_t before(uint64_t time_ns, uint64_t span_ns)
{
	return time_ns > span_ns ? time_ns - span_ns : 1;
}

static inline bool is_here(const struct flow *flow, enum side side)
{
	return flow->ends[side].presence != ABSENT;
}

/* Where its SYN was seen again, looking different, something translated it on the way. */
static inline void flow_seen_as(struct flow *flow, const struct tcp_path *path)
{
	if (flow->dialled.source_port && memcmp(path, &flow->dialled, sizeof *path)) {
		flow->has_nat = true;
		flow->translated = *path;
	}
}

/* The first FIN, reset or failure is the flow's end. */
static inline void flow_ends(struct flow *flow, const char *reason, uint64_t time_ns)
{
	if (flow->end_reason)
		return;
	flow->end_reason = reason;
	flow->end_ns = time_ns;
}
