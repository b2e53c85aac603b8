#include "legs.h"

#include <stdlib.h>

#define FIRST_BUCKETS 1024

bool legs_init(struct legs *legs, uint64_t seed)
{
	*legs = (struct legs){calloc(FIRST_BUCKETS, sizeof(struct leg *)), FIRST_BUCKETS, 0, seed};
	return legs->buckets;
}

static void link_leg(struct legs *legs, struct leg *leg)
{
	struct leg **bucket = &legs->buckets[leg->hash & (legs->bucket_count - 1)];

	leg->next_in_bucket = *bucket;
	*bucket = leg;
}

/* Without memory for more buckets the chains just grow longer. */
static void grow(struct legs *legs)
{
	struct leg **old = legs->buckets, **grown = calloc(legs->bucket_count * 4, sizeof(*grown));
	size_t old_count = legs->bucket_count;

	if (!grown)
		return;
	legs->buckets = grown;
	legs->bucket_count *= 4;
	for (size_t index = 0; index < old_count; index++) {
		for (struct leg *leg = old[index], *next; leg; leg = next) {
			next = leg->next_in_bucket;
			link_leg(legs, leg);
		}
	}
	free(old);
}

void legs_add(struct legs *legs, struct leg *leg, struct connection *connection, int end,
	      const struct packet *packet)
{
	*leg = (struct leg){.connection = connection, .first_us = packet->time_us, .listed = true};
	leg->ips[end] = packet->source;
	leg->ports[end] = packet->source_port;
	leg->ips[!end] = packet->destination;
	leg->ports[!end] = packet->destination_port;
	leg->hash = hash_of_leg(legs->seed, leg);
	if (++legs->count * 2 > legs->bucket_count)
		grow(legs);
	link_leg(legs, leg);
}

void legs_remove(struct legs *legs, struct leg *leg)
{
	struct leg **link = &legs->buckets[leg->hash & (legs->bucket_count - 1)];

	if (!leg->listed)
		return;
	while (*link != leg)
		link = &(*link)->next_in_bucket;
	*link = leg->next_in_bucket;
	leg->listed = false;
	legs->count--;
}

void legs_release(struct legs *legs) { free(legs->buckets); }
