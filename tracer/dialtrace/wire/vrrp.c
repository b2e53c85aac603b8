#include "vrrp.h"

#define HEADER_SIZE 8
#define ADVERTISEMENT 1
#define AUTHENTICATION_SIZE 8

static void add(struct vrrp *vrrp, const uint8_t address[16])
{
	for (size_t index = 0; index < vrrp->count; index++)
		if (!memcmp(vrrp->addresses[index], address, 16))
			return;
	if (vrrp->count < VRRP_ADDRESSES)
		memcpy(vrrp->addresses[vrrp->count++], address, 16);
}

/* RFC 3768, 5.1 (version 2), and RFC 9568, 5.1 (version 3). */
void vrrp_note(struct vrrp *vrrp, struct view rest, bool ipv6)
{
	if (rest.captured < HEADER_SIZE || (rest.data[0] & 15) != ADVERTISEMENT)
		return;

	uint32_t version = rest.data[0] >> 4, count = rest.data[3], size = ipv6 ? 16 : 4;

	view_skip(&rest, HEADER_SIZE);
	/* CARP has version 2's number and first byte, but only 28 bytes where its "count" of 7 would need 36. */
	if ((version != 2 && version != 3) || count * size + (version == 2 && !ipv6 ? AUTHENTICATION_SIZE : 0) > rest.length)
		return;
	for (; count-- && rest.captured >= size; view_skip(&rest, size)) {
		uint8_t address[16] = {[10] = 0xff, 0xff};

		memcpy(address + 16 - size, rest.data, size);
		/* An IPv6 router's first address is its link-local one, which nobody dials. */
		if ((be16(address) & 0xffc0) != 0xfe80)
			add(vrrp, address);
	}
}
