/* IP reassembly, in a fixed number of buffers. */
#pragma once

#include "packet.h"

#define MAX_DATAGRAMS 128 /* a datagram's fragments travel together, so few are open at once */

struct fragment {
	struct view bytes;
	uint32_t id, offset;
	uint8_t protocol;
	bool more;
};

struct fragments {
	struct datagram *datagrams[MAX_DATAGRAMS];
	uint64_t abandoned; /* fragments whose datagram never became whole */
	bool out_of_memory;
};

/* True if this one completes its datagram, which is then in `whole` until the next frame. */
bool fragments_add(struct fragments *fragments, const struct packet *packet, const struct fragment *fragment,
		   struct view *whole);

/* Gives up on what is still incomplete, and frees the buffers. */
void fragments_release(struct fragments *fragments);
