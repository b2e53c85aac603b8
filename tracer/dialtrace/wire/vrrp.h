/* The addresses that VRRP advertisements announce, which are VIPs. */
#pragma once

#include "bytes.h"

#define VRRP_ADDRESSES TABLE_SIZE(256) /* the first so many */

struct vrrp {
	size_t count;
	uint8_t addresses[VRRP_ADDRESSES][16]; /* IPv4 is v4-mapped */
};

/* `advertisement` starts at the VRRP header. */
void vrrp_note(struct vrrp *vrrp, struct view advertisement, bool ipv6);
