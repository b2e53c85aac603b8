/* What the decoder makes of a frame. In a tunnel, everything describes the innermost packet. */
#pragma once

#include "frame.h"

enum { TCP_FIN = 1, TCP_SYN = 2, TCP_RST = 4, TCP_ACK = 16 };

/* IPv4 is held v4-mapped. */
struct ip {
	uint64_t halves[2];
};

static inline bool same_ip(const struct ip *a, const struct ip *b)
{
	return !((a->halves[0] ^ b->halves[0]) | (a->halves[1] ^ b->halves[1]));
}

/* A MAC address in the low 48 bits. 0 is none. */
typedef uint64_t mac_bits;

static inline mac_bits mac_at(const uint8_t *at) { return (uint64_t)be16(at) << 32 | be32(at + 2); }

enum icmp_error {
	ICMP_NONE,
	ICMP_PROHIBITED,
	ICMP_NET,
	ICMP_HOST,
	ICMP_PORT,
	ICMP_OTHER,
	ICMP_TOO_BIG,
};

static inline const char *icmp_error_name(enum icmp_error error)
{
	static const char *const names[] = {
		[ICMP_PROHIBITED] = "prohibited", [ICMP_NET] = "net_unreachable",     [ICMP_HOST] = "host_unreachable",
		[ICMP_PORT] = "port_unreachable", [ICMP_OTHER] = "other_unreachable", [ICMP_TOO_BIG] = NULL,
	};

	return names[error];
}

/* The innermost tunnel around a packet. Those that only carry a mirror port's copy do not count. */
struct tunnel {
	const char *kind; /* NULL for none */
	struct ip from, to;
};

/* Where on the capturing host a packet was seen. */
struct capture_point {
	uint32_t interface; /* stands for the file's interface, the ifindex and the VLANs together */
	uint8_t heading;    /* enum heading */
	uint8_t ttl;
	uint8_t tunnels;
};

struct packet {
	int64_t frame, time_us;
	struct capture_point point;
	mac_bits source_mac, destination_mac;

	struct ip source, destination;
	uint32_t flow_label; /* IPv6 only */
	uint16_t ip_id;      /* 0 for IPv6 */
	bool ipv6, dont_fragment;
	bool reassembled; /* the payload is then in a buffer that the next frame may take */

	uint16_t source_port, destination_port;
	uint32_t seq, ack;
	uint32_t timestamp; /* TSval; 0 if there is none */
	uint16_t mss;       /* 0 if there is none */
	uint8_t flags, options_size;
	bool zero_window;
	bool duplicate_sack; /* it reports data that arrived twice (RFC 2883) */
	struct view payload;
	struct tunnel tunnel;

	/* An ICMP error: the fields above then describe the segment that it quotes. */
	enum icmp_error icmp_error;
	uint32_t icmp_mtu;
	struct ip icmp_from;
	uint8_t destination_bytes; /* how much of it is there, in a quote that was cut */

	/* An ARP or NDP claim that `source` is at this address. */
	mac_bits claimed_mac;
	bool solicited;
};

static inline bool is_bare_syn(const struct packet *packet)
{
	return (packet->flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}
