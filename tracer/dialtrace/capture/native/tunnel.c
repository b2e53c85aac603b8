/* GRE with ERSPAN, and what rides on UDP: more tunnels, and DNS. */
#include "decode.h"
#include "lookups.h"

enum {
	GRE_CHECKSUM = 0x8000,
	GRE_ROUTING = 0x4000,
	GRE_KEY = 0x2000,
	GRE_SEQUENCE = 0x1000,
	GRE_ACKNOWLEDGEMENT = 0x0080, /* version 1 only (RFC 2637) */
	GRE_VERSION = 0x0007,
};

enum { ERSPAN_1_OR_2 = 0x88be, ERSPAN_3 = 0x22eb };

enum {
	PORT_DNS = 53,
	PORT_GTP_USER = 2152,
	PORT_GRE = 4754,
	PORT_VXLAN = 4789,
	PORT_VXLAN_GPE = 4790,
	PORT_GENEVE = 6081,
	PORT_MPLS = 6635,
	PORT_VXLAN_LINUX = 8472,
	PORT_TZSP = 37008,
};

/* draft-foschiano-erspan, 4.3. */
static enum layer read_erspan_3(struct decoder *decoder)
{
	NEED(decoder, 12);

	const uint8_t *at = decoder->rest.data;
	bool bare_ip = (at[10] >> 2 & 31) == 2;

	return step(decoder, at[11] & 1 ? 20 : 12, bare_ip ? LAYER_IP : LAYER_ETHERNET);
}

enum layer read_gre(struct decoder *decoder)
{
	NEED(decoder, 4);

	uint16_t flags = be16(decoder->rest.data), type = be16(decoder->rest.data + 2);
	uint32_t words = 1 + !!(flags & GRE_CHECKSUM) + !!(flags & GRE_KEY) + !!(flags & GRE_SEQUENCE);

	if (flags & GRE_ROUTING || (flags & GRE_VERSION) > 1)
		return SKIP_MALFORMED;
	if (flags & GRE_VERSION && flags & GRE_ACKNOWLEDGEMENT)
		words++;
	if (!view_skip(&decoder->rest, words * 4))
		return SKIP_MALFORMED;
	if (!decoder->rest.length)
		return FOUND_NOTHING;
	enter_tunnel(decoder->packet, type == ERSPAN_1_OR_2 || type == ERSPAN_3 ? NULL : "gre");
	switch (type) {
	case ERSPAN_1_OR_2: /* ERSPAN II has a sequence number and a header; I has neither */
		return step(decoder, flags & GRE_SEQUENCE ? 8 : 0, LAYER_ETHERNET);
	case ERSPAN_3:
		return read_erspan_3(decoder);
	default:
		return step_to_ethertype(decoder, 0, type);
	}
}

static enum layer read_vxlan(struct decoder *decoder)
{
	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;
	bool names_payload = at[0] & 0x04; /* the generic protocol extension */

	if (!names_payload || at[3] == 3)
		return step(decoder, 8, LAYER_ETHERNET);
	return at[3] == 1 || at[3] == 2 ? step(decoder, 8, LAYER_IP) : FOUND_NOTHING;
}

/* RFC 8926. */
static enum layer read_geneve(struct decoder *decoder)
{
	NEED(decoder, 8);

	const uint8_t *at = decoder->rest.data;

	return at[0] >> 6 ? FOUND_NOTHING : step_to_ethertype(decoder, 8 + (at[0] & 63) * 4, be16(at + 2));
}

/* 3GPP TS 29.281, 5. */
static enum layer read_gtp(struct decoder *decoder)
{
	NEED(decoder, 12);

	const uint8_t *at = decoder->rest.data;
	bool extended = at[0] & 4 && at[11];

	if (at[0] >> 4 != 3 || at[1] != 0xff)
		return FOUND_NOTHING;
	view_skip(&decoder->rest, at[0] & 7 ? 12 : 8);
	while (extended) {
		NEED(decoder, 1);

		uint32_t size = decoder->rest.data[0] * 4;

		if (!size)
			return SKIP_MALFORMED;
		NEED(decoder, size);
		extended = decoder->rest.data[size - 1];
		view_skip(&decoder->rest, size);
	}
	return LAYER_IP;
}

/* How MikroTik routers stream a capture: a header, tagged fields, then the frame. */
static enum layer read_tzsp(struct decoder *decoder)
{
	enum { TAG_PADDING, TAG_END };

	NEED(decoder, 4);
	if (decoder->rest.data[0] != 1 || be16(decoder->rest.data + 2) != 1)
		return FOUND_NOTHING;
	view_skip(&decoder->rest, 4);
	for (;;) {
		NEED(decoder, 2);

		const uint8_t *at = decoder->rest.data;

		if (at[0] == TAG_END)
			return step(decoder, 1, LAYER_ETHERNET);
		if (!view_skip(&decoder->rest, at[0] == TAG_PADDING ? 1 : 2 + at[1]))
			return SKIP_MALFORMED;
	}
}

enum layer read_udp(struct decoder *decoder)
{
	NEED(decoder, 4);

	struct packet *packet = decoder->packet;

	packet->source_port = be16(decoder->rest.data);
	packet->destination_port = be16(decoder->rest.data + 2);
	if (!view_skip(&decoder->rest, 8))
		return SKIP_MALFORMED;
	/* A resolver may be asked from any port, a tunnel's too, and answers to that port. */
	switch (packet->source_port == PORT_DNS ? PORT_DNS : packet->destination_port) {
	case PORT_VXLAN:
	case PORT_VXLAN_GPE:
	case PORT_VXLAN_LINUX:
		enter_tunnel(packet, "vxlan");
		return read_vxlan(decoder);
	case PORT_GENEVE:
		enter_tunnel(packet, "geneve");
		return read_geneve(decoder);
	case PORT_GRE:
		return read_gre(decoder);
	case PORT_MPLS:
		enter_tunnel(packet, "mpls");
		return LAYER_MPLS;
	case PORT_GTP_USER:
		enter_tunnel(packet, "gtp");
		return read_gtp(decoder);
	case PORT_TZSP:
		enter_tunnel(packet, NULL);
		return read_tzsp(decoder);
	default:
		packet->payload = decoder->rest;
		return is_dns(packet->source_port, packet->destination_port) ? FOUND_DNS : FOUND_NOTHING;
	}
}
