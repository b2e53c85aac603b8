#include "tracker.h"

#include "describe.h"
#include "pages.h"

/* Past Linux's longest wait between SYNs. It only changes queue, and a later packet brings it back. */
#define GIVEN_UP_US (140 * SECOND_US)

static bool has_port(const struct tracker *tracker, uint16_t port) { return tracker->ports[port / 64] >> port % 64 & 1; }

static bool is_wanted(const struct tracker *tracker, const struct connection *connection)
{
	for (const struct leg *leg = connection->dialled; leg; leg = leg->inner)
		if (has_port(tracker, leg->ports[server_of(connection)]) ||
		    (!connection->start_seen && has_port(tracker, leg->ports[connection->client])))
			return true;
	return false;
}

/* Unseeded, unlike the table of legs: which fingerprint replaces which must be the same in every run. */
static uint32_t *retired_slot(struct tracker *tracker, uint64_t hash) { return &tracker->retired[hash % RETIRED_SLOTS]; }
static uint32_t fingerprint(uint64_t hash) { return hash >> 32 | 1; }

static void forget(struct tracker *tracker, struct connection *connection)
{
	for (struct leg *leg = connection->dialled, *inner; leg; leg = inner) {
		inner = leg->inner;
		if (leg->listed && (connection->ended || leg->answer == ANSWER_RESET)) {
			uint64_t hash = hash_of_leg(0, leg);

			*retired_slot(tracker, hash) = fingerprint(hash);
		}
		legs_remove(&tracker->legs, leg);
		if (leg != &connection->first_leg)
			free(leg);
	}
	free(connection->tls.name);
	queues_remove(&tracker->queues, connection);
	queues_recycle(&tracker->queues, connection);
}

static void retire(struct tracker *tracker, struct connection *connection, bool evicted)
{
	struct row row;

	/* The next to leave has not been touched for a long time either. */
	if (connection->newer)
		prefetch_all(connection->newer, sizeof(*connection));
	__builtin_prefetch(legs_slot(&tracker->legs, connection->dialled->hash));
	__builtin_prefetch(retired_slot(tracker, hash_of_leg(0, connection->dialled)));
	if (tracker->final && is_wanted(tracker, connection)) {
		if (describe(connection, &tracker->neighbours, tracker->clock_us, &row) && evicted) {
			row.end_reason = "evicted";
			row.end_time = connection->last_us;
			tracker->evicted[connection->phase == PHASE_OPEN ? PHASE_OPEN : PHASE_WAITING]++;
		}
		tracker->out_of_memory |= !rows_append(tracker->final, &row);
	}
	forget(tracker, connection);
}

static void requeue(struct tracker *tracker, struct connection *connection, enum phase phase)
{
	queues_remove(&tracker->queues, connection);
	queues_push(&tracker->queues, connection, phase);
}

static void keep_within_limits(struct tracker *tracker)
{
	struct queue *queues = tracker->queues.of;

	for (struct connection *oldest; (oldest = queues[PHASE_WAITING].oldest);) {
		if (tracker->clock_us - oldest->last_us <= GIVEN_UP_US)
			break;
		requeue(tracker, oldest, PHASE_CLOSED);
	}
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		while (queues[phase].count > tracker->limits.connections[phase])
			retire(tracker, queues[phase].oldest, true);
}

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
	connection->start_us = packet->time_us;
	connection->watched = tracker->wants && tracker->wants(tracker->watcher, packet->frame);
	if (connection->watched)
		tracker->watches[tracker->watch_count++ % WATCHED_FOR_CLAIMS] = (struct watch){connection, packet->frame, 0};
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

static bool is_straggler(struct tracker *tracker, const struct packet *packet)
{
	uint64_t hash = hash_of_packet(0, packet);

	if (packet->flags & TCP_SYN || (packet->payload.length && !(packet->flags & (TCP_RST | TCP_FIN))))
		return false;
	return *retired_slot(tracker, hash) == fingerprint(hash);
}

static void give_up_ports(struct tracker *tracker, struct leg *leg)
{
	struct connection *connection = leg->connection;

	legs_remove(&tracker->legs, leg);
	if (leg != connection->dialled)
		return;
	connection->superseded = true;
	if (connection->phase != PHASE_CLOSED)
		requeue(tracker, connection, PHASE_CLOSED);
}

static bool reserve_leg(struct tracker *tracker)
{
	tracker->out_of_memory |= !legs_reserve(&tracker->legs);
	return !tracker->out_of_memory;
}

static struct leg *leg_for(struct tracker *tracker, const struct packet *packet, uint32_t hash, int *end)
{
	struct leg *leg = legs_find(&tracker->legs, packet, hash, end);
	struct translation translation;

	if (leg) {
		if ((packet->flags & (TCP_SYN | TCP_RST)) != TCP_SYN || connection_owns_syn(leg->connection, *end, packet))
			return leg;
		give_up_ports(tracker, leg);
	}
	if (!reserve_leg(tracker))
		return NULL;
	if (nat_find(&tracker->nat, packet, &translation)) {
		*end = translation.end;
		return add_leg(tracker, &translation, packet);
	}
	if (is_straggler(tracker, packet)) {
		tracker->stragglers++;
		return NULL;
	}
	return begin_connection(tracker, packet, end);
}

static void show(struct tracker *tracker, const struct connection *connection, bool from_client)
{
	if (connection->watched)
		tracker->show(tracker->watcher, connection->first_frame, tracker->frame, from_client);
}

static void on_segment(struct tracker *tracker, const struct packet *packet, uint32_t hash)
{
	int end;
	struct leg *leg = leg_for(tracker, packet, hash, &end);

	if (!leg)
		return;

	struct connection *connection = leg->connection;

	connection_segment(connection, leg, end, packet, &tracker->hellos);
	nat_note(&tracker->nat, leg, end, packet);
	quotes_note(&tracker->quotes, leg, end, packet);
	show(tracker, connection, end == connection->client);

	enum phase phase = connection_phase(connection);

	/* Each queue is in order of last use. An open connection moves up only now and then, which is cheaper. */
	if (phase != PHASE_OPEN || connection->phase != PHASE_OPEN ||
	    (size_t)(packet->frame - connection->queued_frame) > tracker->limits.connections[PHASE_OPEN] / 4) {
		requeue(tracker, connection, phase);
		keep_within_limits(tracker);
	}
}

static void note_icmp_error(struct tracker *tracker, struct connection *connection, int end, const struct packet *packet)
{
	connection_icmp_error(connection, end, packet);
	if (connection->last_frame == packet->frame)
		show(tracker, connection, end != connection->client);
}

/* When a neighbour is down the SYN waits for ARP and never leaves. All that shows is the host telling itself so. */
static bool tells_of_an_unsent_syn(const struct packet *error)
{
	return is_bare_syn(error) && error->icmp_error != ICMP_TOO_BIG && !error->vantage.tunnels &&
	       (error->vantage.heading == HEADING_LOOPBACK || same_ip(&error->icmp_from, &error->source));
}

static void on_icmp_error(struct tracker *tracker, const struct packet *packet, uint32_t hash)
{
	int end;
	struct leg *leg = legs_find(&tracker->legs, packet, hash, &end);

	if (leg && (!is_bare_syn(packet) || connection_owns_syn(leg->connection, end, packet))) {
		note_icmp_error(tracker, leg->connection, end, packet);
	} else if (tells_of_an_unsent_syn(packet)) {
		if (leg)
			give_up_ports(tracker, leg);
		if (!reserve_leg(tracker) || !(leg = begin_connection(tracker, packet, &end)))
			return;
		connection_unsent_syn(leg->connection, packet);
		note_icmp_error(tracker, leg->connection, end, packet);
		keep_within_limits(tracker);
	}
}

static void on_cut_icmp_error(struct tracker *tracker, struct packet packet)
{
	const struct quotable *sent = quotes_find(&tracker->quotes, &packet);

	if (sent) {
		packet.seq = sent->seq;
		note_icmp_error(tracker, sent->connection, sent->end, &packet);
	}
}

static void on_claim(struct tracker *tracker, const struct packet *packet)
{
	neighbours_claim(&tracker->neighbours, packet);
	if (!tracker->watch_count ||
	    !neighbours_rival(&tracker->neighbours, &packet->source, 0, packet->time_us, packet->time_us))
		return;
	for (size_t index = 0; index < MIN(tracker->watch_count, WATCHED_FOR_CLAIMS); index++) {
		struct watch *watch = &tracker->watches[index];
		const struct connection *connection = watch->connection;

		if (connection->first_frame == watch->id && watch->claims_shown < CLAIMS_SHOWN &&
		    same_ip(&connection->dialled->ips[server_of(connection)], &packet->source)) {
			watch->claims_shown++;
			show(tracker, connection, false);
		}
	}
}

static void track(struct tracker *tracker, const struct decoded *decoded)
{
	const struct packet *packet = &decoded->packet;

	tracker->clock_us = MAX(tracker->clock_us, packet->time_us);
	if (packet->time_us < tracker->start_us || tracker->start_us < 0)
		tracker->start_us = packet->time_us;
	tracker->outcomes[decoded->outcome]++;
	if (decoded->outcome == FOUND_SEGMENT)
		on_segment(tracker, packet, decoded->hash);
	else if (decoded->outcome == FOUND_ICMP_ERROR)
		on_icmp_error(tracker, packet, decoded->hash);
	else if (decoded->outcome == FOUND_CUT_ICMP_ERROR)
		on_cut_icmp_error(tracker, *packet);
	else if (decoded->outcome == FOUND_CLAIM)
		on_claim(tracker, packet);
}

static void track_batch(struct tracker *tracker)
{
	const struct decoded *end = tracker->batch + tracker->batch_size;

	for (const struct decoded *decoded = tracker->batch; decoded < end; decoded++) {
		const struct slot *slot = legs_slot(&tracker->legs, decoded->hash);

		/* A first leg is at the start of its connection. */
		if (slot->leg && slot->hash == decoded->hash)
			prefetch_all(slot->leg, offsetof(struct connection, older));
	}
	for (const struct decoded *decoded = tracker->batch; decoded < end; decoded++)
		track(tracker, decoded);
	tracker->batch_size = 0;
}

static void on_frame(void *receiver, const struct frame *frame)
{
	struct tracker *tracker = receiver;
	struct decoded *decoded = &tracker->batch[tracker->batch_size++];
	struct packet *packet = &decoded->packet;

	decoded->outcome = decode(frame, &tracker->fragments, packet);
	if (decoded->outcome == FOUND_SEGMENT || decoded->outcome == FOUND_ICMP_ERROR) {
		decoded->hash = hash_of_packet(tracker->legs.seed, packet);
		__builtin_prefetch(legs_slot(&tracker->legs, decoded->hash));
		if (decoded->outcome == FOUND_SEGMENT)
			__builtin_prefetch(slot_of(&tracker->nat, packet));
	} else if (decoded->outcome == SKIP_LINK_TYPE) {
		tracker->unknown_link_type = frame->link_type;
	}
	if (tracker->batch_size == BATCH_FRAMES || frame->transient || packet->reassembled || tracker->show) {
		tracker->frame = frame;
		track_batch(tracker);
	}
}

void tracker_feed(struct tracker *tracker, const uint8_t *data, size_t size)
{
	container_feed(&tracker->container, data, size);
	track_batch(tracker);
}

struct tracker *tracker_new(uint64_t seed, struct limits limits, bool wants_rows)
{
	struct tracker *tracker = pages_allocate(sizeof(*tracker));

	if (!tracker)
		return NULL;
	tracker->container.deliver = on_frame;
	tracker->container.receiver = tracker;
	tracker->limits = limits;
	tracker->start_us = tracker->clock_us = -1;
	memset(tracker->ports, 0xff, sizeof(tracker->ports));
	if (legs_init(&tracker->legs, seed) && (!wants_rows || (tracker->final = rows_new())))
		return tracker;
	tracker_free(tracker);
	return NULL;
}

void tracker_free(struct tracker *tracker)
{
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		while (tracker->queues.of[phase].oldest)
			forget(tracker, tracker->queues.of[phase].oldest);
	if (tracker->final)
		rows_free(tracker->final);
	container_release(&tracker->container);
	legs_release(&tracker->legs);
	queues_release(&tracker->queues);
	fragments_release(&tracker->fragments);
	hellos_release(&tracker->hellos);
	neighbours_release(&tracker->neighbours);
	free(tracker);
}

bool tracker_is_out_of_memory(const struct tracker *tracker)
{
	return tracker->out_of_memory || tracker->container.out_of_memory || tracker->fragments.out_of_memory ||
	       tracker->hellos.out_of_memory || tracker->neighbours.out_of_memory;
}

void tracker_snapshot(struct tracker *tracker, struct rows *rows)
{
	struct row row;

	for (enum phase phase = PHASE_COUNT; phase--;) {
		for (struct connection *each = tracker->queues.of[phase].oldest; each; each = each->newer) {
			if (!is_wanted(tracker, each))
				continue;
			describe(each, &tracker->neighbours, tracker->clock_us, &row);
			tracker->out_of_memory |= !rows_append(rows, &row);
		}
	}
}

bool tracker_flush(struct tracker *tracker, int64_t frame, size_t limit)
{
	for (struct connection *oldest; (oldest = tracker->queues.of[PHASE_CLOSED].oldest); limit--) {
		if (oldest->queued_frame > frame)
			break;
		if (!limit)
			return true;
		retire(tracker, oldest, false);
	}
	return false;
}

void tracker_finish(struct tracker *tracker)
{
	fragments_release(&tracker->fragments);
	queues_close_all(&tracker->queues);
}
