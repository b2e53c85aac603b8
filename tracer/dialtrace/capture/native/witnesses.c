#include "witnesses.h"

#include <stdlib.h>

#define COMPARED_AFTER_US (200 * MILLISECOND_US) /* long enough to tell one rate of ticks from another */
#define IN_TRANSIT_US (1500 * MILLISECOND_US)
#define SLOWEST_TICK_MS 20 /* of any system still in use, with room to spare */

static size_t slot_of(struct testimony testimony, bool by_ports)
{
	return mix(testimony.hosts, by_ports ? testimony.ports : 0) % WITNESS_SLOTS;
}

static bool knows(const struct witness *witness, struct testimony testimony, bool by_ports)
{
	return witness->last.timestamp && witness->last.hosts == testimony.hosts &&
	       (!by_ports || witness->last.ports == testimony.ports);
}

static int64_t ticked_us(const struct witness *witness, struct testimony testimony)
{
	return (int32_t)(testimony.timestamp - witness->last.timestamp) * MILLISECOND_US;
}

static void note(struct witness_table *table, struct testimony testimony, int64_t time_us, bool by_ports)
{
	struct witness *witness = &table->slots[slot_of(testimony, by_ports)];
	int64_t passed_us = time_us - witness->time_us;

	if (knows(witness, testimony, by_ports)) {
		/* A copy that waited for ARP has not ticked, and nor has a hand-made packet. */
		if (passed_us < COMPARED_AFTER_US || !ticked_us(witness, testimony))
			return;
		if (by_ports || witness->last.ports != testimony.ports) {
			bool agrees = llabs(passed_us - ticked_us(witness, testimony)) < passed_us / 2;

			*(agrees ? &table->agreed : &table->disagreed) += 1;
		}
	}
	*witness = (struct witness){time_us, testimony};
}

void witnesses_note(struct witnesses *witnesses, struct testimony testimony, int64_t time_us)
{
	note(&witnesses->by_connection, testimony, time_us, true);
	note(&witnesses->by_hosts, testimony, time_us, false);
}

static enum opinion ask(const struct witness_table *table, struct testimony testimony, int64_t time_us, bool by_ports,
			int64_t *error_us)
{
	const struct witness *witness = &table->slots[slot_of(testimony, by_ports)];

	if (!testimony.timestamp || !knows(witness, testimony, by_ports))
		return NO_OPINION;

	int64_t passed_us = time_us - witness->time_us, ticks_us = ticked_us(witness, testimony);
	bool proven = table->agreed > 4 * table->disagreed;
	bool beyond_doubt = !table->disagreed && ticks_us > 0 &&
			    (passed_us < 0 || passed_us > ticks_us * SLOWEST_TICK_MS);

	if (!by_ports && !proven)
		return NO_OPINION;
	*error_us = passed_us - ticks_us;
	if (llabs(*error_us) < IN_TRANSIT_US + llabs(passed_us) / 1000)
		return CLOCK_IS_RIGHT;
	return (proven || beyond_doubt) && ticks_us > -IN_TRANSIT_US ? CLOCK_IS_WRONG : NO_OPINION;
}

enum opinion witnesses_ask(const struct witnesses *witnesses, struct testimony testimony, int64_t time_us,
			   int64_t *error_us)
{
	enum opinion opinion = ask(&witnesses->by_connection, testimony, time_us, true, error_us);

	return opinion ? opinion : ask(&witnesses->by_hosts, testimony, time_us, false, error_us);
}
