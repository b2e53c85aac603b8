/* Finds a packet's leg by its addresses and ports, in either direction. */
#pragma once

#include "connection.h"

/* Linear probing. The hash is kept here so that a miss touches no connection. */
struct slot {
	struct leg *leg;
	uint32_t hash;
};

struct legs {
	struct slot *slots;
	size_t mask, count;
	uint64_t seed; /* secret, so that no capture can be made to collide */
};

static inline uint64_t hash_of_ends(uint64_t seed, const struct ip *a, uint16_t a_port, const struct ip *b,
				    uint16_t b_port)
{
	return mix(a->halves[0] + seed + a_port, a->halves[1] ^ seed) +
	       mix(b->halves[0] + seed + b_port, b->halves[1] ^ seed);
}

static inline uint64_t hash_of_packet(uint64_t seed, const struct packet *packet)
{
	return hash_of_ends(seed, &packet->source, packet->source_port, &packet->destination, packet->destination_port);
}

static inline uint64_t hash_of_leg(uint64_t seed, const struct leg *leg)
{
	return hash_of_ends(seed, &leg->ips[0], leg->ports[0], &leg->ips[1], leg->ports[1]);
}

static inline bool leg_end_is(const struct leg *leg, int end, const struct ip *ip, uint16_t port)
{
	/* No branch, since which end sends next cannot be predicted. */
	return (leg->ports[end] == port) & same_ip(&leg->ips[end], ip);
}

static inline const struct slot *legs_slot(const struct legs *legs, uint32_t hash)
{
	return &legs->slots[hash & legs->mask];
}

/* Also says which `end` sent the packet. */
static inline struct leg *legs_find(const struct legs *legs, const struct packet *packet, uint32_t hash, int *end)
{
	const struct slot *slot;

	for (uint32_t index = hash; (slot = legs_slot(legs, index))->leg; index++) {
		struct leg *leg = slot->leg;

		if (slot->hash != hash)
			continue;
		*end = !leg_end_is(leg, 0, &packet->source, packet->source_port);
		if (leg_end_is(leg, *end, &packet->source, packet->source_port) &
		    leg_end_is(leg, !*end, &packet->destination, packet->destination_port))
			return leg;
	}
	return NULL;
}

bool legs_init(struct legs *legs, uint64_t seed);

/* Makes room for one more. False when out of memory. */
bool legs_reserve(struct legs *legs);

/* Makes `leg` the one for this packet, which `end` of the connection sent. */
void legs_add(struct legs *legs, struct leg *leg, struct connection *connection, int end,
	      const struct packet *packet);
void legs_remove(struct legs *legs, struct leg *leg);
void legs_release(struct legs *legs);
