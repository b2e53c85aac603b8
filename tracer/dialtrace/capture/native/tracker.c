#include "tracker.h"

#include "arrivals.h"
#include "departures.h"
#include "pages.h"

static void show(struct tracker *tracker, const struct connection *connection, bool from_client)
{
	if (connection->watched)
		tracker->show(tracker->watcher, connection->first_frame, tracker->frame, from_client);
}

static void on_dns(struct tracker *tracker, const struct packet *packet, bool tcp)
{
	struct dns_packet dns = {
		.time_us = packet->time_us,
		.frame = packet->frame,
		.source.port = packet->source_port,
		.destination.port = packet->destination_port,
		.payload = packet->payload,
		.tcp = tcp,
		.place = place_of(packet, 0),
		.mark = packet->ipv6 ? packet->flow_label : packet->ip_id,
	};

	if (!tracker->lookups)
		return;
	memcpy(dns.source.ip, &packet->source, sizeof(dns.source.ip));
	memcpy(dns.destination.ip, &packet->destination, sizeof(dns.destination.ip));
	if (!packet->icmp_error)
		lookups_packet(tracker->lookups, &dns);
	else if (packet->icmp_error != ICMP_TOO_BIG && !packet->point.tunnels)
		lookups_error(tracker->lookups, &dns, icmp_error_name(packet->icmp_error));
}

static void note_tunnel(struct tracker *tracker, struct connection *connection, int end, const struct tunnel *tunnel)
{
	connection->tunnelled = true;
	if ((connection->tunnel = malloc(sizeof(*tunnel))))
		*connection->tunnel = end ? (struct tunnel){tunnel->kind, tunnel->to, tunnel->from} : *tunnel;
	else
		tracker->out_of_memory = true;
}

static void on_segment(struct tracker *tracker, const struct packet *packet, uint32_t hash)
{
	int end;
	struct leg *leg = arrivals_leg_for(tracker, packet, hash, &end);

	if (!leg)
		return;

	struct connection *connection = leg->connection;

	connection_segment(connection, leg, end, packet, &tracker->hellos);
	if (packet->tunnel.kind && !connection->tunnelled)
		note_tunnel(tracker, connection, end, &packet->tunnel);
	if (is_dns(packet->source_port, packet->destination_port) && packet->payload.length)
		on_dns(tracker, packet, true);
	nat_note(&tracker->nat, leg, end, packet);
	quotes_note(&tracker->quotes, leg, end, packet);
	show(tracker, connection, end == connection->client);

	enum phase phase = connection_phase(connection);

	/* Each queue is in order of last use. An open connection moves up only now and then, which is cheaper. */
	if (phase != PHASE_OPEN || connection->phase != PHASE_OPEN ||
	    (size_t)(packet->frame - connection->queued_frame) > tracker->limits.connections[PHASE_OPEN] / 4) {
		queues_move(&tracker->queues, connection, phase);
		departures_make_room(tracker);
	}
}

static void note_icmp_error(struct tracker *tracker, struct connection *connection, int end,
			    const struct packet *packet)
{
	connection_icmp_error(connection, end, packet);
	if (connection->last_frame == packet->frame)
		show(tracker, connection, end != connection->client);
}

/* When a neighbour is down the SYN waits for ARP and never leaves. All that shows is the host telling itself so. */
static bool tells_of_an_unsent_syn(const struct packet *error)
{
	return is_bare_syn(error) && error->icmp_error != ICMP_TOO_BIG && !error->point.tunnels &&
	       (error->point.heading == HEADING_LOOPBACK || same_ip(&error->icmp_from, &error->source));
}

static void on_icmp_error(struct tracker *tracker, const struct packet *packet, uint32_t hash)
{
	int end;
	struct leg *leg = legs_find(&tracker->legs, packet, hash, &end);

	if (leg && (!is_bare_syn(packet) || connection_owns_syn(leg->connection, end, packet))) {
		note_icmp_error(tracker, leg->connection, end, packet);
	} else if (tells_of_an_unsent_syn(packet)) {
		if (!(leg = arrivals_begin(tracker, leg, packet, &end)))
			return;
		connection_unsent_syn(leg->connection, packet);
		note_icmp_error(tracker, leg->connection, end, packet);
		departures_make_room(tracker);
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

	if (packet->time_us > tracker->until_us) {
		if (tracker->start_us >= 0)
			tracker->clock_us = tracker->until_us;
		return;
	}
	tracker->clock_us = MAX(tracker->clock_us, packet->time_us);
	if (packet->time_us < tracker->start_us || tracker->start_us < 0)
		tracker->start_us = packet->time_us;
	tracker->outcomes[decoded->outcome]++;
	if (tracker->clock_us - tracker->lookups_checked_us > SECOND_US && tracker->lookups) {
		tracker->lookups_checked_us = tracker->clock_us;
		lookups_advance(tracker->lookups, tracker->clock_us);
	}
	if (decoded->outcome == FOUND_SEGMENT)
		on_segment(tracker, packet, decoded->hash);
	else if (decoded->outcome == FOUND_ICMP_ERROR)
		on_icmp_error(tracker, packet, decoded->hash);
	else if (decoded->outcome == FOUND_CUT_ICMP_ERROR)
		on_cut_icmp_error(tracker, *packet);
	else if (decoded->outcome == FOUND_CLAIM)
		on_claim(tracker, packet);
	else if (decoded->outcome == FOUND_DNS)
		on_dns(tracker, packet, false);
	else if (decoded->outcome == FOUND_VRRP)
		vrrp_note(&tracker->vrrp, packet->payload, packet->ipv6);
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

static inline void on_timed_frame(void *receiver, const struct frame *frame)
{
	struct tracker *tracker = receiver;
	struct decoded *decoded = &tracker->batch[tracker->batch_size++];
	struct packet *packet = &decoded->packet;

	decoded->outcome = decode(frame, &tracker->fragments, packet);
	if (decoded->outcome == FOUND_SEGMENT || decoded->outcome == FOUND_ICMP_ERROR) {
		decoded->hash = hash_of_packet(tracker->legs.seed, packet);
		__builtin_prefetch(legs_slot(&tracker->legs, decoded->hash));
		if (decoded->outcome == FOUND_SEGMENT) {
			if (packet->flags & TCP_SYN)
				__builtin_prefetch(slot_of(&tracker->nat, packet));
			if (packet->timestamp)
				witnesses_note(&tracker->clock.witnesses, testimony_of(packet), packet->time_us);
		}
	} else if (decoded->outcome == SKIP_LINK_TYPE) {
		tracker->unknown_link_type = frame->link_type;
	}
	if (tracker->batch_size == BATCH_FRAMES || frame->transient || packet->reassembled || tracker->show) {
		tracker->frame = frame;
		track_batch(tracker);
	}
}

static void on_frame(void *receiver, struct frame *frame)
{
	struct tracker *tracker = receiver;
	struct packet packet;

	if (frame->opens_file)
		clock_settle(&tracker->clock, true);
	if (clock_passes(&tracker->clock, frame))
		on_timed_frame(tracker, frame);
	else if (decode(frame, NULL, &packet) == FOUND_SEGMENT)
		clock_hold(&tracker->clock, frame, testimony_of(&packet));
	else
		clock_hold(&tracker->clock, frame, (struct testimony){0});
}

void tracker_settle(struct tracker *tracker, bool file_ended) { clock_settle(&tracker->clock, file_ended); }

size_t tracker_final_count(const struct tracker *tracker)
{
	return tracker->final ? rows_count(tracker->final) + rows_count(lookups_rows(tracker->lookups)) : 0;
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
	tracker->clock.deliver = on_timed_frame;
	tracker->container.receiver = tracker->clock.receiver = tracker;
	tracker->limits = limits;
	tracker->until_us = INT64_MAX;
	tracker->start_us = tracker->clock_us = -1;
	memset(tracker->ports, 0xff, sizeof(tracker->ports));
	if (legs_init(&tracker->legs, seed) &&
	    (!wants_rows || ((tracker->final = rows_new()) && (tracker->lookups = lookups_new(MOST_LOOKUPS, NULL, NULL)))))
		return tracker;
	tracker_free(tracker);
	return NULL;
}

void tracker_free(struct tracker *tracker)
{
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		while (tracker->queues.of[phase].oldest)
			departures_forget(tracker, tracker->queues.of[phase].oldest);
	if (tracker->final)
		rows_free(tracker->final);
	lookups_free(tracker->lookups);
	container_release(&tracker->container);
	clock_release(&tracker->clock);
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
	       tracker->hellos.out_of_memory || tracker->neighbours.out_of_memory || tracker->clock.out_of_memory ||
	       (tracker->lookups && lookups_out_of_memory(tracker->lookups));
}
