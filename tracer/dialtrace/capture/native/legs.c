#include "legs.h"

#include "pages.h"

#define FIRST_SLOTS TABLE_SIZE(1024)

bool legs_init(struct legs *legs, uint64_t seed)
{
	*legs = (struct legs){pages_allocate(FIRST_SLOTS * sizeof(struct slot)), FIRST_SLOTS - 1, 0, seed};
	return legs->slots;
}

static void place(struct legs *legs, struct slot slot)
{
	size_t index = slot.hash & legs->mask;

	while (legs->slots[index].leg)
		index = (index + 1) & legs->mask;
	legs->slots[index] = slot;
}

bool legs_reserve(struct legs *legs)
{
	struct slot *old = legs->slots, *grown;
	size_t old_count = legs->mask + 1;

	if (legs->count < old_count / 2)
		return true;
	if (!(grown = pages_allocate(old_count * 2 * sizeof(*grown))))
		return false;
	legs->slots = grown;
	legs->mask = old_count * 2 - 1;
	for (size_t index = 0; index < old_count; index++)
		if (old[index].leg)
			place(legs, old[index]);
	free(old);
	return true;
}

void legs_add(struct legs *legs, struct leg *leg, struct connection *connection, int end,
	      const struct packet *packet)
{
	*leg = (struct leg){.connection = connection, .first_us = packet->time_us, .listed = true};
	leg->ips[end] = packet->source;
	leg->ports[end] = packet->source_port;
	leg->ips[!end] = packet->destination;
	leg->ports[!end] = packet->destination_port;
	leg->hash = hash_of_packet(legs->seed, packet);
	legs->count++;
	place(legs, (struct slot){leg, leg->hash});
}

void legs_remove(struct legs *legs, struct leg *leg)
{
	size_t mask = legs->mask, gap = leg->hash & mask;

	if (!leg->listed)
		return;
	while (legs->slots[gap].leg != leg)
		gap = (gap + 1) & mask;
	/* Later entries move back over the gap, unless that would put them before their own slot. */
	for (size_t index = (gap + 1) & mask; legs->slots[index].leg; index = (index + 1) & mask) {
		if (((index - legs->slots[index].hash) & mask) >= ((index - gap) & mask)) {
			legs->slots[gap] = legs->slots[index];
			gap = index;
		}
	}
	legs->slots[gap].leg = NULL;
	leg->listed = false;
	legs->count--;
}

void legs_release(struct legs *legs) { free(legs->slots); }
