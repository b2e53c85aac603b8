#include "arrivals.h"

#include <stdlib.h>

#include "departures.h"

/* With no SYN to go by: a control-plane port, else the lower one. */
static bool is_from_server(const struct packet *packet)
{
	static const uint16_t known[] = {443,  2379, 2380, 6443, 6444,  7443,  7445,  8090,
					 8091, 8132, 9345, 9445, 10250, 10257, 10259, 22623};
	bool source_known = false, destination_known = false;

	if (packet->flags & TCP_SYN)
		return packet->flags & TCP_ACK;
	for (size_t index = 0; index < COUNT_OF(known); index++) {
		source_known |= packet->source_port == known[index];
		destination_known |= packet->destination_port == known[index];
	}
	/* Below 1024 is known too: no client is given such a port unasked. */
	if (source_known != destination_known && MIN(packet->source_port, packet->destination_port) >= 1024)
		return source_known;
	return packet->source_port < packet->destination_port;
}

static void name_server(struct tracker *tracker, struct connection *connection, const struct packet *syn)
{
	const char *name = lookups_name_of(tracker->lookups, 0, (const uint8_t *)&syn->source,
					   (const uint8_t *)&syn->destination, syn->time_us);

	tracker->out_of_memory |= name && !(connection->server_name = strdup(name));
}

static struct leg *begin_connection(struct tracker *tracker, const struct packet *packet, int *end)
{
	struct connection *connection = queues_allocate(&tracker->queues);

	if (!connection) {
		tracker->out_of_memory = true;
		return NULL;
	}
	*end = is_from_server(packet);
	connection->dialled = &connection->first_leg;
	connection->first_frame = connection->last_frame = packet->frame;
	connection->start_us = connection->exchange.payload_us = packet->time_us;
	if (tracker->lookups && is_bare_syn(packet))
		name_server(tracker, connection, packet);
	connection->watched = tracker->wants && tracker->wants(tracker->watcher, packet->frame);
	if (connection->watched)
		tracker->watches[tracker->watch_count++ % WATCHED_FOR_CLAIMS] =
			(struct watch){connection, packet->frame, 0};
	legs_add(&tracker->legs, connection->dialled, connection, *end, packet);
	queues_push(&tracker->queues, connection, PHASE_WAITING);
	return connection->dialled;
}

static struct leg *add_leg(struct tracker *tracker, const struct translation *translation, const struct packet *packet)
{
	struct leg *leg = malloc(sizeof(*leg)), **link = &translation->connection->dialled;

	if (!leg) {
		tracker->out_of_memory = true;
		return NULL;
	}
	legs_add(&tracker->legs, leg, translation->connection, translation->end, packet);
	while (!translation->outermost && *link)
		link = &(*link)->inner;
	leg->inner = *link;
	return *link = leg;
}

static void give_up_ports(struct tracker *tracker, struct leg *leg)
{
	struct connection *connection = leg->connection;

	legs_remove(&tracker->legs, leg);
	if (leg != connection->dialled)
		return;
	connection->superseded = true;
	if (connection->phase != PHASE_CLOSED)
		queues_move(&tracker->queues, connection, PHASE_CLOSED);
}

static bool reserve_leg(struct tracker *tracker)
{
	tracker->out_of_memory |= !legs_reserve(&tracker->legs);
	return !tracker->out_of_memory;
}

struct leg *arrivals_leg_for(struct tracker *tracker, const struct packet *packet, uint32_t hash, int *end)
{
	struct leg *leg = legs_find(&tracker->legs, packet, hash, end);
	struct translation translation;

	if (leg) {
		if ((packet->flags & (TCP_SYN | TCP_RST)) != TCP_SYN ||
		    connection_owns_syn(leg->connection, *end, packet))
			return leg;
		give_up_ports(tracker, leg);
	}
	if (!reserve_leg(tracker))
		return NULL;
	if (nat_find(&tracker->nat, packet, &translation)) {
		*end = translation.end;
		return add_leg(tracker, &translation, packet);
	}
	if (departures_is_straggler(tracker, packet)) {
		tracker->stragglers++;
		return NULL;
	}
	return begin_connection(tracker, packet, end);
}

struct leg *arrivals_begin(struct tracker *tracker, struct leg *former, const struct packet *packet, int *end)
{
	if (former)
		give_up_ports(tracker, former);
	return reserve_leg(tracker) ? begin_connection(tracker, packet, end) : NULL;
}
