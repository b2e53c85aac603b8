/* The addresses that VRRP advertisements announce, which are VIPs. */
#pragma once

#include "packet.h"

#define VRRP_ADDRESSES TABLE_SIZE(256) /* the first so many */

struct vrrp {
	size_t count;
	struct ip addresses[VRRP_ADDRESSES];
};

/* The packet's payload is the advertisement's list of addresses. */
void vrrp_note(struct vrrp *vrrp, const struct packet *packet);
