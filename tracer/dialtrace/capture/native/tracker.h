/*
 * Bytes of a capture in, rows out.
 *
 * Time never ends a connection: its row becomes final when its queue is full, or at the end. Every
 * decision is made on a packet and by the capture's clock, so no row depends on how the input is cut.
 */
#pragma once

#include "clock.h"
#include "container.h"
#include "decode.h"
#include "legs.h"
#include "lookups.h"
#include "nat.h"
#include "neighbours.h"
#include "queues.h"
#include "quotes.h"
#include "row.h"
#include "vrrp.h"

#define RETIRED_SLOTS TABLE_SIZE(1 << 18)
#define MOST_LOOKUPS TABLE_SIZE(32768) /* under way at once */
#define WATCHED_FOR_CLAIMS 32
#define CLAIMS_SHOWN 8 /* two rounds of a contest, with a copy of each claim */

/* Frames are decoded a batch ahead, so that their connections can be on their way from memory. */
#define BATCH_FRAMES 32

struct decoded {
	struct packet packet;
	enum layer outcome;
	uint32_t hash;
};

struct limits {
	size_t connections[PHASE_COUNT];
};

/* At about 1 KB each, the three queues would need 330 MB if all were full. */
#define DEFAULT_LIMITS ((struct limits){{[PHASE_WAITING] = 100000, [PHASE_OPEN] = 200000, [PHASE_CLOSED] = 16384}})

struct tracker {
	struct container container;
	struct rows *final; /* NULL when only packets are wanted, as is the next */
	struct lookups *lookups;
	struct limits limits;
	uint64_t ports[65536 / 64]; /* whose rows are wanted */

	/* Optional: is shown each frame of the connections that `wants` picks by their id. */
	bool (*wants)(void *watcher, int64_t id);
	void (*show)(void *watcher, int64_t id, const struct frame *frame, bool from_client);
	void *watcher;
	struct watch {
		const struct connection *connection;
		int64_t id;
		int claims_shown;
	} watches[WATCHED_FOR_CLAIMS];
	size_t watch_count;

	int64_t start_us, clock_us; /* -1 before the first packet */
	int64_t until_us; /* later packets are passed over */
	int64_t lookups_checked_us;
	uint64_t outcomes[LAYER_COUNT];
	uint64_t evicted[PHASE_COUNT];
	uint64_t stragglers; /* packets of connections whose rows were already final */
	uint16_t unknown_link_type;
	bool out_of_memory;

	struct decoded batch[BATCH_FRAMES];
	size_t batch_size;
	const struct frame *frame; /* for `show`; a watched tracker takes one frame at a time */

	struct clock clock;
	struct legs legs;
	struct queues queues;
	struct fragments fragments;
	struct hellos hellos;
	struct neighbours neighbours;
	struct vrrp vrrp;
	struct nat nat;
	struct quotes quotes;
	uint32_t retired[RETIRED_SLOTS]; /* fingerprints of the legs of closed connections that have left */
};

struct tracker *tracker_new(uint64_t seed, struct limits limits, bool wants_rows);
void tracker_free(struct tracker *tracker);
bool tracker_is_out_of_memory(const struct tracker *tracker);

/* Rows of either table that wait to be taken. */
size_t tracker_final_count(const struct tracker *tracker);

void tracker_feed(struct tracker *tracker, const uint8_t *data, size_t size);

/* Takes in the frames that the clock still holds. See clock_settle. */
void tracker_settle(struct tracker *tracker, bool file_ended);

/* Adds a row for each connection that is not final yet. */
void tracker_snapshot(struct tracker *tracker, struct rows *rows);

/* Makes final, up to `limit` of them, the connections that had closed by this frame. True if more remain. */
bool tracker_flush(struct tracker *tracker, int64_t frame, size_t limit);

/* The input is over: everything counts as closed, for tracker_flush. */
void tracker_finish(struct tracker *tracker);
