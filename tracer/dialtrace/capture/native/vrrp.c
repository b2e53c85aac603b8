#include "vrrp.h"

#include "decode.h"

#define HEADER_SIZE 8
#define ADVERTISEMENT 1

/* RFC 3768, 5.1 (version 2), and RFC 9568, 5.1 (version 3). */
enum layer read_vrrp(struct decoder *decoder)
{
	NEED(decoder, HEADER_SIZE);

	const uint8_t *at = decoder->rest.data;
	struct packet *packet = decoder->packet;
	uint32_t version = at[0] >> 4, size = at[3] * (packet->ipv6 ? 16 : 4);

	view_skip(&decoder->rest, HEADER_SIZE);
	/* CARP has version 2's number and first byte, but only 28 bytes where its "count" of 7 would need 36. */
	if (packet->icmp_error || (at[0] & 15) != ADVERTISEMENT || (version != 2 && version != 3) ||
	    size + (version == 2 && !packet->ipv6 ? 8 : 0) > decoder->rest.length)
		return FOUND_NOTHING;
	view_set_length(&decoder->rest, size);
	packet->payload = decoder->rest;
	return FOUND_VRRP;
}

static void add(struct vrrp *vrrp, const struct ip *address)
{
	for (size_t index = 0; index < vrrp->count; index++)
		if (same_ip(&vrrp->addresses[index], address))
			return;
	if (vrrp->count < VRRP_ADDRESSES)
		vrrp->addresses[vrrp->count++] = *address;
}

void vrrp_note(struct vrrp *vrrp, const struct packet *packet)
{
	uint32_t size = packet->ipv6 ? 16 : 4;
	struct ip address;

	for (struct view rest = packet->payload; rest.captured >= size; view_skip(&rest, size)) {
		if (packet->ipv6)
			memcpy(&address, rest.data, size);
		else
			set_ipv4(&address, rest.data);
		/* An IPv6 router's first address is its link-local one, which nobody dials. */
		if (!packet->ipv6 || (be16(rest.data) & 0xffc0) != 0xfe80)
			add(vrrp, &address);
	}
}
