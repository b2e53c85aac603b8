/* ICMP errors, and the ARP and NDP messages that claim an address. */
#include "decode.h"

enum { ICMP_UNREACHABLE = 3, ICMP_TIME_EXCEEDED = 11, ICMP_PARAMETER_PROBLEM = 12 };
enum {
	ICMPV6_UNREACHABLE = 1,
	ICMPV6_TOO_BIG = 2,
	ICMPV6_TIME_EXCEEDED = 3,
	ICMPV6_PARAMETER_PROBLEM = 4,
	ICMPV6_NEIGHBOUR_ADVERT = 136,
};
enum { ARP_REQUEST = 1, ARP_REPLY = 2, NDP_TARGET_ADDRESS = 2, NDP_SOLICITED = 0x40 };

static enum layer read_quote(struct decoder *decoder, enum icmp_error error, uint32_t mtu)
{
	struct packet *packet = decoder->packet;

	if (packet->icmp_error)
		return FOUND_NOTHING; /* an error about an error */
	packet->icmp_error = error;
	packet->icmp_mtu = mtu;
	packet->icmp_from = packet->source;
	packet->point.tunnels = 0; /* from here on, those inside the quote */
	return step(decoder, 8, LAYER_IP);
}

enum layer read_icmp(struct decoder *decoder)
{
	/* RFC 792; RFC 1122, 3.2.2.1; RFC 1812, 5.2.7.1. */
	static const enum icmp_error by_code[] = {
		ICMP_NET,  ICMP_HOST, ICMP_OTHER, ICMP_PORT,       ICMP_TOO_BIG,
		ICMP_OTHER, ICMP_NET, ICMP_HOST,  ICMP_HOST,       ICMP_PROHIBITED,
		ICMP_PROHIBITED, ICMP_NET, ICMP_HOST, ICMP_PROHIBITED,
	};

	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;

	if (at[0] == ICMP_UNREACHABLE)
		return read_quote(decoder, at[1] < COUNT_OF(by_code) ? by_code[at[1]] : ICMP_OTHER, be16(at + 6));
	/* Linux fails a connect on these too. */
	if ((at[0] == ICMP_TIME_EXCEEDED && at[1] == 0) || at[0] == ICMP_PARAMETER_PROBLEM)
		return read_quote(decoder, ICMP_OTHER, 0);
	return FOUND_NOTHING;
}

/* RFC 4861, 4.4. */
static enum layer read_neighbour_advert(struct decoder *decoder)
{
	NEED(decoder, 24);
	if (decoder->packet->icmp_error)
		return FOUND_NOTHING;

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;
	bool has_address = decoder->rest.captured >= 32 && at[24] == NDP_TARGET_ADDRESS && at[25] == 1;

	memcpy(&packet->source, at + 8, 16);
	packet->claimed_mac = has_address ? mac_at(at + 26) : packet->source_mac;
	packet->solicited = at[4] & NDP_SOLICITED;
	return packet->claimed_mac ? FOUND_CLAIM : FOUND_NOTHING;
}

enum layer read_icmpv6(struct decoder *decoder)
{
	/* RFC 4443, 3.1. */
	static const enum icmp_error by_code[] = {
		ICMP_NET, ICMP_PROHIBITED, ICMP_OTHER, ICMP_HOST, ICMP_PORT, ICMP_PROHIBITED, ICMP_PROHIBITED,
	};

	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;

	switch (at[0]) {
	case ICMPV6_UNREACHABLE:
		return read_quote(decoder, at[1] < COUNT_OF(by_code) ? by_code[at[1]] : ICMP_OTHER, 0);
	case ICMPV6_TOO_BIG:
		return read_quote(decoder, ICMP_TOO_BIG, be32(at + 4));
	case ICMPV6_TIME_EXCEEDED:
	case ICMPV6_PARAMETER_PROBLEM:
		return read_quote(decoder, ICMP_OTHER, 0);
	case ICMPV6_NEIGHBOUR_ADVERT:
		return read_neighbour_advert(decoder);
	default:
		return FOUND_NOTHING;
	}
}

/* A reply, or an announcement: a request for the sender's own address (RFC 5227, 2.3). */
enum layer read_arp(struct decoder *decoder)
{
	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;

	if (be16(at + 2) != 0x0800 || at[4] != 6 || at[5] != 4 || packet->icmp_error)
		return FOUND_NOTHING;
	NEED(decoder, 28);

	bool announcement = be32(at + 14) == be32(at + 24);

	if (be16(at + 6) != ARP_REPLY && !(be16(at + 6) == ARP_REQUEST && announcement))
		return FOUND_NOTHING;
	set_ipv4(&packet->source, at + 14);
	packet->claimed_mac = mac_at(at + 8);
	packet->solicited = !announcement;
	return packet->claimed_mac ? FOUND_CLAIM : FOUND_NOTHING;
}
