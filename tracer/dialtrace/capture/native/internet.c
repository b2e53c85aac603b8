/* IPv4, IPv6 with its extension headers, and the TCP header. */
#include "decode.h"

enum protocol {
	PROTOCOL_HOP_BY_HOP = 0,
	PROTOCOL_ICMP = 1,
	PROTOCOL_IPV4 = 4,
	PROTOCOL_TCP = 6,
	PROTOCOL_UDP = 17,
	PROTOCOL_IPV6 = 41,
	PROTOCOL_ROUTING = 43,
	PROTOCOL_FRAGMENT = 44,
	PROTOCOL_GRE = 47,
	PROTOCOL_ESP = 50,
	PROTOCOL_AH = 51,
	PROTOCOL_ICMPV6 = 58,
	PROTOCOL_DESTINATION_OPTIONS = 60,
	PROTOCOL_ETHERIP = 97,
	PROTOCOL_VRRP = 112,
	PROTOCOL_MPLS = 137,
	PROTOCOL_ETHERNET = 143,
};

enum { OPTION_END = 0, OPTION_NOP = 1, OPTION_MSS = 2, OPTION_SACK = 5, OPTION_TIMESTAMPS = 8 };

#define FOUR_NOPS 0x01010101 /* what a middlebox leaves of an option that it strips */
#define FLOW_LABEL 0xfffff
#define TCP_UP_TO_SEQ 8    /* all that an ICMP error must quote */
#define TCP_UP_TO_FLAGS 14 /* a snap length that leaves this much still gives a segment */

static enum layer read_fragment(struct decoder *decoder, uint32_t id, uint32_t offset, bool more)
{
	if (decoder->packet->icmp_error)
		return offset ? FOUND_NOTHING : LAYER_PROTOCOL;

	struct fragment fragment = {decoder->rest, id, offset, decoder->protocol, more};

	if (!decoder->fragments || !fragments_add(decoder->fragments, decoder->packet, &fragment, &decoder->rest))
		return FOUND_NOTHING;
	decoder->packet->reassembled = true;
	return LAYER_PROTOCOL;
}

static enum layer read_ipv4(struct decoder *decoder)
{
	NEED(decoder, 20);

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;
	uint32_t header_size = (at[0] & 15) * 4, total = be16(at + 2), fragment = be16(at + 6);

	if (total) /* segmentation offload leaves it 0 */
		view_set_length(&decoder->rest, total);
	if (header_size < 20 || !view_skip(&decoder->rest, header_size))
		return SKIP_MALFORMED;
	set_ipv4(&packet->source, at + 12);
	set_ipv4(&packet->destination, at + 16);
	packet->ipv6 = false;
	packet->ip_id = be16(at + 4);
	packet->dont_fragment = fragment & 0x4000;
	packet->point.ttl = at[8];
	decoder->protocol = at[9];
	if (fragment & 0x3fff)
		return read_fragment(decoder, packet->ip_id, (fragment & 0x1fff) * 8, fragment & 0x2000);
	return LAYER_PROTOCOL;
}

static enum layer read_cut_ipv6_quote(struct decoder *decoder)
{
	NEED(decoder, 24);

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;

	packet->flow_label = be32(at) & FLOW_LABEL;
	packet->destination_bytes = MIN(decoder->rest.captured - 24, 16);
	memcpy(&packet->source, at + 8, 16);
	memcpy(&packet->destination, at + 24, packet->destination_bytes);
	return at[6] == PROTOCOL_TCP ? FOUND_CUT_ICMP_ERROR : FOUND_NOTHING;
}

static enum layer read_ipv6(struct decoder *decoder)
{
	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;

	if (packet->icmp_error && decoder->rest.captured < 40 + TCP_UP_TO_SEQ)
		return read_cut_ipv6_quote(decoder);
	NEED(decoder, 40);
	packet->flow_label = be32(at) & FLOW_LABEL;
	view_skip(&decoder->rest, 40);
	if (be16(at + 4)) /* 0 in a jumbogram and under offload */
		view_set_length(&decoder->rest, be16(at + 4));
	memcpy(&packet->source, at + 8, 16);
	memcpy(&packet->destination, at + 24, 16);
	packet->ipv6 = packet->dont_fragment = true;
	packet->ip_id = 0;
	packet->point.ttl = at[7];
	decoder->protocol = at[6];
	return LAYER_PROTOCOL;
}

enum layer read_ip(struct decoder *decoder)
{
	NEED(decoder, 1);
	switch (decoder->rest.data[0] >> 4) {
	case 4:
		return read_ipv4(decoder);
	case 6:
		return read_ipv6(decoder);
	default:
		return SKIP_MALFORMED;
	}
}

/* While hops remain, the real destination is in the routing header (RFC 8200, 8.1; RFC 8754). */
static void read_final_destination(struct decoder *decoder, uint32_t size)
{
	const uint8_t *at = decoder->rest.data;

	if (size < 24 || size > decoder->rest.captured || !at[3])
		return;
	if (at[2] == 0 || at[2] == 2)
		memcpy(&decoder->packet->destination, at + size - 16, 16);
	else if (at[2] == 4)
		memcpy(&decoder->packet->destination, at + 8, 16);
}

static enum layer read_extension(struct decoder *decoder)
{
	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;
	uint8_t kind = decoder->protocol;
	uint32_t size = kind == PROTOCOL_AH ? (at[1] + 2) * 4 : (at[1] + 1) * 8;

	decoder->protocol = at[0];
	if (kind == PROTOCOL_ROUTING)
		read_final_destination(decoder, size);
	if (kind != PROTOCOL_FRAGMENT)
		return step(decoder, size, LAYER_PROTOCOL);
	view_skip(&decoder->rest, 8);
	if (!(be16(at + 2) & 0xfff9))
		return LAYER_PROTOCOL; /* atomic: the only fragment */
	return read_fragment(decoder, be32(at + 4), be16(at + 2) & 0xfff8, at[3] & 1);
}

static void read_tcp_options(struct packet *packet, const uint8_t *at, const uint8_t *end)
{
	if (end - at >= 8 && be32(at) == 0x0101080a && !(packet->flags & TCP_SYN)) {
		packet->timestamp = be32(at + 4); /* the usual layout (RFC 7323, appendix A) */
		if (end - at <= 12)
			return;
	}
	while (end - at >= 4 && at[0] != OPTION_END) {
		if (at[0] == OPTION_NOP) {
			at += be32(at) == FOUR_NOPS ? 4 : 1;
			continue;
		}
		if (at[0] == OPTION_MSS && at[1] == 4)
			packet->mss = be16(at + 2);
		else if (at[0] == OPTION_TIMESTAMPS && at[1] == 10 && end - at >= 6)
			packet->timestamp = be32(at + 2);
		else if (at[0] == OPTION_SACK && end - at >= 6)
			packet->duplicate_sack = seq_before(be32(at + 2), packet->ack);
		if (at[1] < 2 || at[1] > end - at)
			return;
		at += at[1];
	}
}

static enum layer read_tcp(struct decoder *decoder)
{
	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;
	uint32_t captured = decoder->rest.captured;

	NEED(decoder, TCP_UP_TO_SEQ);
	packet->source_port = be16(at);
	packet->destination_port = be16(at + 2);
	packet->seq = be32(at + 4);
	if (packet->icmp_error) {
		packet->flags = captured >= TCP_UP_TO_FLAGS ? at[13] : 0;
		return FOUND_ICMP_ERROR;
	}
	NEED(decoder, TCP_UP_TO_FLAGS);

	uint32_t header_size = (at[12] >> 4) * 4;
	struct view rest = {at, captured, decoder->rest.length};

	if (header_size < 20 || !view_skip(&rest, header_size))
		return SKIP_MALFORMED;
	packet->ack = be32(at + 8);
	packet->flags = at[13];
	packet->zero_window = captured >= 16 && !be16(at + 14);
	packet->options_size = header_size - 20;
	packet->timestamp = packet->mss = 0;
	packet->duplicate_sack = false;
	packet->payload = rest;
	if (captured > 20)
		read_tcp_options(packet, at + 20, at + MIN(header_size, captured));
	return FOUND_SEGMENT;
}

static enum layer read_tunnel(struct decoder *decoder)
{
	switch (decoder->protocol) {
	case PROTOCOL_GRE:
		return read_gre(decoder);
	case PROTOCOL_IPV4:
	case PROTOCOL_IPV6:
		enter_tunnel(decoder->packet, "ipip");
		return LAYER_IP;
	case PROTOCOL_ETHERIP:
	case PROTOCOL_ETHERNET:
		enter_tunnel(decoder->packet, "etherip");
		return step(decoder, decoder->protocol == PROTOCOL_ETHERIP ? 2 : 0, LAYER_ETHERNET);
	case PROTOCOL_MPLS:
		enter_tunnel(decoder->packet, "mpls");
		return LAYER_MPLS;
	case PROTOCOL_ESP:
		return SKIP_ENCRYPTED;
	default:
		return FOUND_NOTHING;
	}
}

enum layer read_protocol(struct decoder *decoder)
{
	struct packet *packet = decoder->packet;

	if (decoder->protocol == PROTOCOL_TCP)
		return read_tcp(decoder);
	switch (decoder->protocol) {
	case PROTOCOL_UDP:
		return read_udp(decoder);
	case PROTOCOL_VRRP:
		packet->payload = decoder->rest;
		return packet->icmp_error ? FOUND_NOTHING : FOUND_VRRP;
	case PROTOCOL_ICMP:
		return read_icmp(decoder);
	case PROTOCOL_ICMPV6:
		return read_icmpv6(decoder);
	case PROTOCOL_HOP_BY_HOP:
	case PROTOCOL_ROUTING:
	case PROTOCOL_FRAGMENT:
	case PROTOCOL_DESTINATION_OPTIONS:
		return packet->ipv6 ? read_extension(decoder) : FOUND_NOTHING;
	case PROTOCOL_AH:
		return read_extension(decoder);
	default:
		return read_tunnel(decoder);
	}
}
