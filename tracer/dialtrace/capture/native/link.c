/* Everything below IP. The link types are those of tcpdump.org's registry. */
#include "decode.h"

enum link_type {
	LINK_NULL = 0,
	LINK_ETHERNET = 1,
	LINK_PPP = 9,
	LINK_RAW_MOST_SYSTEMS = 12,
	LINK_RAW_OPENBSD = 14,
	LINK_PPP_HDLC = 50,
	LINK_PPPOE = 51,
	LINK_RAW = 101,
	LINK_CISCO_HDLC = 104,
	LINK_LOOP = 108,
	LINK_SLL = 113,
	LINK_PPP_WITH_DIRECTION = 204,
	LINK_MPLS = 219,
	LINK_IPV4 = 228,
	LINK_IPV6 = 229,
	LINK_NFLOG = 239,
	LINK_SLL2 = 276,
};

enum { ARPHRD_LOOPBACK = 772, ARPHRD_NETLINK = 824, PACKET_OUTGOING = 4 };
enum { NFULA_IFINDEX_INDEV = 4, NFULA_IFINDEX_OUTDEV = 5, NFULA_HWADDR = 8, NFULA_PAYLOAD = 9 };

#define MAX_802_3_LENGTH 1500 /* up to here the type field is a length */

static void add_to_interface(struct decoder *decoder, uint32_t part)
{
	struct capture_point *point = &decoder->packet->point;

	point->interface = point->interface * 65599 + part;
}

static enum layer read_bsd_loopback(struct decoder *decoder)
{
	NEED(decoder, 4);

	/* The family is in either byte order, and each BSD has its own number for IPv6. */
	uint32_t family = MIN(le32(decoder->rest.data), be32(decoder->rest.data));

	if (family != 2 && family != 10 && family != 23 && family != 24 && family != 28 && family != 30)
		return FOUND_NOTHING;
	decoder->packet->point.heading = HEADING_LOOPBACK;
	return step(decoder, 4, LAYER_IP);
}

static enum layer read_cooked(struct decoder *decoder, bool version_2)
{
	uint32_t size = version_2 ? 20 : 16;

	NEED(decoder, size);

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;
	uint16_t hardware = be16(at + (version_2 ? 8 : 2));

	if (hardware == ARPHRD_NETLINK)
		return FOUND_NOTHING;
	if (hardware == ARPHRD_LOOPBACK)
		packet->point.heading = HEADING_LOOPBACK;
	else
		packet->point.heading = at[version_2 ? 10 : 1] == PACKET_OUTGOING ? HEADING_OUT : HEADING_IN;
	if (at[version_2 ? 11 : 5] == 6)
		packet->source_mac = mac_at(at + (version_2 ? 12 : 6));
	if (version_2)
		add_to_interface(decoder, be32(at + 4));
	return step_to_ethertype(decoder, size, be16(at + (version_2 ? 0 : 14)));
}

static enum layer read_nflog(struct decoder *decoder, bool big)
{
	NEED(decoder, 4);
	if (decoder->rest.data[0] != 2 && decoder->rest.data[0] != 10 && decoder->rest.data[0] != 7)
		return FOUND_NOTHING; /* not IPv4, IPv6 or a bridge */
	view_skip(&decoder->rest, 4);
	while (decoder->rest.length) {
		NEED(decoder, 4);

		const uint8_t *at = decoder->rest.data;
		uint32_t size = load16(at, big), type = load16(at + 2, big);

		if (size < 4)
			return SKIP_MALFORMED;
		if (type == NFULA_PAYLOAD)
			return step(decoder, 4, LAYER_IP);
		NEED(decoder, size);
		if ((type == NFULA_IFINDEX_INDEV || type == NFULA_IFINDEX_OUTDEV) && size >= 8)
			add_to_interface(decoder, be32(at + 4) * 2 + type);
		if (type == NFULA_HWADDR && size >= 14 && be16(at + 4) == 6)
			decoder->packet->source_mac = mac_at(at + 8);
		if (!view_skip(&decoder->rest, (size + 3) & ~3u))
			break;
	}
	return FOUND_NOTHING;
}

static enum layer read_cisco_hdlc(struct decoder *decoder)
{
	NEED(decoder, 4);
	return step_to_ethertype(decoder, 4, be16(decoder->rest.data + 2));
}

enum layer read_link(struct decoder *decoder, const struct frame *frame)
{
	switch (frame->link_type) {
	case LINK_ETHERNET:
		/* Linux's loopback device poses as Ethernet with no addresses. */
		if (frame->bytes.captured >= 12 && !mac_at(frame->bytes.data) && !mac_at(frame->bytes.data + 6))
			decoder->packet->point.heading = HEADING_LOOPBACK;
		return read_ethernet(decoder);
	case LINK_SLL:
	case LINK_SLL2:
		return read_cooked(decoder, frame->link_type == LINK_SLL2);
	case LINK_RAW:
	case LINK_RAW_MOST_SYSTEMS:
	case LINK_RAW_OPENBSD:
	case LINK_IPV4:
	case LINK_IPV6:
		return LAYER_IP;
	case LINK_NULL:
	case LINK_LOOP:
		return read_bsd_loopback(decoder);
	case LINK_NFLOG:
		return read_nflog(decoder, frame->big_endian);
	case LINK_PPP:
	case LINK_PPP_HDLC:
		NEED(decoder, 1);
		return (frame->bytes.data[0] & 0x7f) == 0x0f ? read_cisco_hdlc(decoder) : LAYER_PPP;
	case LINK_PPP_WITH_DIRECTION:
		return step(decoder, 1, LAYER_PPP);
	case LINK_PPPOE:
		return step_to_ethertype(decoder, 0, 0x8864);
	case LINK_CISCO_HDLC:
		return read_cisco_hdlc(decoder);
	case LINK_MPLS:
		return LAYER_MPLS;
	default:
		return SKIP_LINK_TYPE;
	}
}

enum layer read_ethernet(struct decoder *decoder)
{
	NEED(decoder, 14);
	decoder->packet->destination_mac = mac_at(decoder->rest.data);
	decoder->packet->source_mac = mac_at(decoder->rest.data + 6);
	return step_to_ethertype(decoder, 14, be16(decoder->rest.data + 12));
}

/* RFC 1042. */
static enum layer read_snap(struct decoder *decoder)
{
	if (decoder->rest.captured < 8 || memcmp(decoder->rest.data, "\xaa\xaa\x03\0\0\0", 6))
		return FOUND_NOTHING;
	return step_to_ethertype(decoder, 8, be16(decoder->rest.data + 6));
}

enum layer read_ethertype(struct decoder *decoder)
{
	const uint8_t *at = decoder->rest.data;

	switch (decoder->ethertype) {
	case 0x0800:
	case 0x86dd:
		return read_ip(decoder);
	case 0x0806:
		return read_arp(decoder);
	case 0x8100: /* VLAN, then the outer tags of QinQ */
	case 0x88a8:
	case 0x9100:
	case 0x9200:
		NEED(decoder, 4);
		add_to_interface(decoder, be16(at) & 0xfff);
		return step_to_ethertype(decoder, 4, be16(at + 2));
	case 0x8926: /* Cisco's VN-Tag */
		NEED(decoder, 6);
		return step_to_ethertype(decoder, 6, be16(at + 4));
	case 0x88e7: /* provider backbone bridging */
		return step(decoder, 4, LAYER_ETHERNET);
	case 0x6558: /* Ethernet in a tunnel */
		return LAYER_ETHERNET;
	case 0x8847:
	case 0x8848:
		return LAYER_MPLS;
	case 0x8864: /* a PPPoE session */
		NEED(decoder, 6);
		return at[1] ? FOUND_NOTHING : step(decoder, 6, LAYER_PPP);
	case 0x880b:
		return LAYER_PPP;
	case 0x88e5: /* MACsec */
		return SKIP_ENCRYPTED;
	default:
		return decoder->ethertype <= MAX_802_3_LENGTH ? read_snap(decoder) : FOUND_NOTHING;
	}
}

/* RFC 1661, 6.5 and 6.6: the address, the control byte and half the protocol may be left out. */
enum layer read_ppp(struct decoder *decoder)
{
	NEED(decoder, 2);
	if (be16(decoder->rest.data) == 0xff03)
		return step(decoder, 2, LAYER_PPP);

	uint32_t size = decoder->rest.data[0] & 1 ? 1 : 2;

	switch (size == 1 ? decoder->rest.data[0] : be16(decoder->rest.data)) {
	case 0x0021:
	case 0x0057:
		return step(decoder, size, LAYER_IP);
	case 0x0281:
	case 0x0283:
		return step(decoder, size, LAYER_MPLS);
	default:
		return FOUND_NOTHING;
	}
}

/* MPLS does not name its payload, so the first four bits must (RFC 4928). */
enum layer read_mpls(struct decoder *decoder)
{
	NEED(decoder, 5);

	const uint8_t *at = decoder->rest.data;

	if (!(at[2] & 1))
		return step(decoder, 4, LAYER_MPLS);
	switch (at[4] >> 4) {
	case 4:
	case 6:
		return step(decoder, 4, LAYER_IP);
	case 0:
		/* A pseudowire's control word, or with none the start of a MAC address. */
		NEED(decoder, 6);
		return step(decoder, be16(at + 4) ? 4 : 8, LAYER_ETHERNET);
	case 1:
		return FOUND_NOTHING;
	default:
		return step(decoder, 4, LAYER_ETHERNET);
	}
}
