/* Where connections are stored, and the order in which they leave: one queue for each phase. */
#pragma once

#include "connection.h"

struct queue {
	struct connection *oldest, *newest;
	size_t count;
};

/* Memory is used again but not returned, so a stale pointer still points at some connection. */
struct queues {
	struct queue of[PHASE_COUNT];
	struct connection *spare;
	struct slab *slabs;
};

/* A zeroed connection that is in no queue yet, or NULL. */
struct connection *queues_allocate(struct queues *queues);
void queues_recycle(struct queues *queues, struct connection *connection);

void queues_push(struct queues *queues, struct connection *connection, enum phase phase);
void queues_remove(struct queues *queues, struct connection *connection);

/* To the back of a queue, which may be the one it is in. */
static inline void queues_move(struct queues *queues, struct connection *connection, enum phase phase)
{
	queues_remove(queues, connection);
	queues_push(queues, connection, phase);
}

/* Moves everything to the closed queue, in order of first frame. */
void queues_close_all(struct queues *queues);

void queues_release(struct queues *queues);
