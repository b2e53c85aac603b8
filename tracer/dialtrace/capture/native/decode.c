#include "decode.h"

static enum layer read_layer(struct decoder *decoder, enum layer layer)
{
	switch (layer) {
	case LAYER_ETHERNET:
		return read_ethernet(decoder);
	case LAYER_ETHERTYPE:
		return read_ethertype(decoder);
	case LAYER_PPP:
		return read_ppp(decoder);
	case LAYER_MPLS:
		return read_mpls(decoder);
	case LAYER_IP:
		return read_ip(decoder);
	default:
		return read_protocol(decoder);
	}
}

enum layer decode(const struct frame *frame, struct fragments *fragments, struct packet *packet)
{
	struct decoder decoder = {.rest = frame->bytes, .packet = packet, .fragments = fragments};

	packet->frame = frame->number;
	packet->time_us = frame->time_us;
	packet->point = (struct capture_point){.interface = frame->interface, .heading = frame->heading};
	packet->source_mac = packet->destination_mac = 0;
	packet->tunnel.kind = NULL;
	packet->reassembled = false;
	packet->icmp_error = ICMP_NONE;

	enum layer layer = read_link(&decoder, frame);

	/* Nearly every frame goes this way, and straight code is quicker than the loop. */
	if (layer == LAYER_ETHERTYPE)
		layer = read_ethertype(&decoder);
	if (layer == LAYER_PROTOCOL)
		layer = read_protocol(&decoder);
	for (int depth = 0; layer < FOUND_SEGMENT; depth++) {
		if (depth == MAX_LAYERS)
			return SKIP_TOO_DEEP;
		layer = read_layer(&decoder, layer);
	}
	/* An ICMP error may quote as little as it likes. */
	return packet->icmp_error && layer > FOUND_NOTHING ? FOUND_NOTHING : layer;
}
