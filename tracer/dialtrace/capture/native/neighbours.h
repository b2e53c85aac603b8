/*
 * Watches ARP and NDP for an address that two MAC addresses keep claiming.
 *
 * A failover goes from A to B and stays there, however often B announces it. A contest goes back to A,
 * or has both answer one request.
 */
#pragma once

#include "packet.h"

#define NEIGHBOUR_SETS TABLE_SIZE(4096)
#define NEIGHBOURS_PER_SET 4

struct neighbours {
	struct neighbour *sets[NEIGHBOUR_SETS][NEIGHBOURS_PER_SET];
	bool any_contest, out_of_memory;
	uint64_t forgotten; /* contests pushed out by other addresses */
};

void neighbours_claim(struct neighbours *neighbours, const struct packet *packet);

/* A MAC address other than `known` that contested `ip` between these times, or 0. */
mac_bits neighbours_rival(const struct neighbours *neighbours, const struct ip *ip, mac_bits known, int64_t from_us,
			  int64_t to_us);

void neighbours_release(struct neighbours *neighbours);
