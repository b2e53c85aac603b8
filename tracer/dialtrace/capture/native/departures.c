#include "departures.h"

#include "describe.h"
#include "pages.h"

/* Past Linux's longest wait between SYNs. It only changes queue, and a later packet brings it back. */
#define GIVEN_UP_US (140 * SECOND_US)

static bool has_port(const struct tracker *tracker, uint16_t port)
{
	return tracker->ports[port / 64] >> port % 64 & 1;
}

static bool is_wanted(const struct tracker *tracker, const struct connection *connection)
{
	for (const struct leg *leg = connection->dialled; leg; leg = leg->inner)
		if (has_port(tracker, leg->ports[server_of(connection)]) ||
		    (!connection->start_seen && has_port(tracker, leg->ports[connection->client])))
			return true;
	return false;
}

/* Unseeded, unlike the table of legs: which fingerprint replaces which must be the same in every run. */
static uint32_t *retired_slot(struct tracker *tracker, uint64_t hash)
{
	return &tracker->retired[hash % RETIRED_SLOTS];
}
static uint32_t fingerprint(uint64_t hash) { return hash >> 32 | 1; }

void departures_forget(struct tracker *tracker, struct connection *connection)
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
	opening_release(&connection->opening);
	free(connection->server_name);
	free(connection->tunnel);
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
	departures_forget(tracker, connection);
}

void departures_make_room(struct tracker *tracker)
{
	struct queue *queues = tracker->queues.of;

	for (struct connection *oldest; (oldest = queues[PHASE_WAITING].oldest);) {
		if (tracker->clock_us - oldest->last_us <= GIVEN_UP_US)
			break;
		queues_move(&tracker->queues, oldest, PHASE_CLOSED);
	}
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		while (queues[phase].count > tracker->limits.connections[phase])
			retire(tracker, queues[phase].oldest, true);
}

bool departures_is_straggler(struct tracker *tracker, const struct packet *packet)
{
	uint64_t hash = hash_of_packet(0, packet);

	if (packet->flags & TCP_SYN || (packet->payload.length && !(packet->flags & (TCP_RST | TCP_FIN))))
		return false;
	return *retired_slot(tracker, hash) == fingerprint(hash);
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
	tracker_settle(tracker, true);
	if (tracker->lookups)
		lookups_finish(tracker->lookups, tracker->clock_us);
	fragments_release(&tracker->fragments);
	queues_close_all(&tracker->queues);
}
