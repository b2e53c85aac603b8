/* Peels a frame, layer by layer, down to a TCP segment or DNS datagram, an ICMP error about one, or a claim to an address. */
#pragma once

#include "fragments.h"
#include "packet.h"

#define MAX_LAYERS 32 /* headers of any kind; three nested tunnels need about 16 */

/* What comes next. Each layer's reader returns one. */
enum layer {
	LAYER_ETHERNET,
	LAYER_ETHERTYPE, /* whatever `decoder.ethertype` names */
	LAYER_PPP,
	LAYER_MPLS,
	LAYER_IP, /* either version */
	LAYER_PROTOCOL, /* whatever `decoder.protocol` names */

	FOUND_SEGMENT,
	FOUND_ICMP_ERROR,
	FOUND_CUT_ICMP_ERROR, /* see quotes.h */
	FOUND_CLAIM,
	FOUND_DNS, /* over UDP; also in an ICMP error */
	FOUND_VRRP,
	FOUND_NOTHING, /* sound, but of no interest; or a fragment that waits for the rest */

	SKIP_CUT_SHORT,
	SKIP_MALFORMED,
	SKIP_TOO_DEEP,
	SKIP_ENCRYPTED,
	SKIP_LINK_TYPE,
	LAYER_COUNT,
};

struct decoder {
	struct view rest;
	struct packet *packet;
	struct fragments *fragments;
	uint16_t ethertype;
	uint8_t protocol;
};

/* Returns a FOUND_ or SKIP_ value. Without `fragments` it changes nothing, and passes over fragments. */
enum layer decode(const struct frame *frame, struct fragments *fragments, struct packet *packet);

enum layer read_link(struct decoder *decoder, const struct frame *frame);
enum layer read_ethernet(struct decoder *decoder);
enum layer read_ethertype(struct decoder *decoder);
enum layer read_ppp(struct decoder *decoder);
enum layer read_mpls(struct decoder *decoder);
enum layer read_ip(struct decoder *decoder);
enum layer read_protocol(struct decoder *decoder);
enum layer read_gre(struct decoder *decoder);
enum layer read_udp(struct decoder *decoder);
enum layer read_arp(struct decoder *decoder);
enum layer read_icmp(struct decoder *decoder);
enum layer read_icmpv6(struct decoder *decoder);

/* Leaves the reader unless `size` bytes can be read. */
#define NEED(decoder, size) \
	do { \
		if ((decoder)->rest.captured < (size)) \
			return (decoder)->rest.length < (size) ? SKIP_MALFORMED : SKIP_CUT_SHORT; \
	} while (0)

static inline enum layer step(struct decoder *decoder, uint32_t size, enum layer next)
{
	return view_skip(&decoder->rest, size) ? next : SKIP_MALFORMED;
}

static inline enum layer step_to_ethertype(struct decoder *decoder, uint32_t size, uint16_t ethertype)
{
	decoder->ethertype = ethertype;
	return step(decoder, size, LAYER_ETHERTYPE);
}

/* `kind` is NULL for a tunnel that mirrors traffic to the capturing host. */
static inline void enter_tunnel(struct packet *packet, const char *kind)
{
	packet->tunnel = (struct tunnel){kind, packet->source, packet->destination};
	packet->point.tunnels++;
	packet->source_mac = packet->destination_mac = 0; /* they are the tunnel endpoints' */
}

static inline void set_ipv4(struct ip *ip, const uint8_t *at)
{
	uint8_t low[8] = {0, 0, 0xff, 0xff, at[0], at[1], at[2], at[3]};

	ip->halves[0] = 0;
	memcpy(&ip->halves[1], low, sizeof(low));
}
