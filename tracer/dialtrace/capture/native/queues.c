#include "queues.h"

#include "pages.h"

#define SLAB_CONNECTIONS TABLE_SIZE(HUGE_PAGE_BYTES / sizeof(struct connection) - 1)

struct slab {
	struct slab *next;
	struct connection connections[SLAB_CONNECTIONS];
};

void queues_recycle(struct queues *queues, struct connection *connection)
{
	connection->first_frame = 0;
	connection->newer = queues->spare;
	queues->spare = connection;
}

struct connection *queues_allocate(struct queues *queues)
{
	if (!queues->spare) {
		struct slab *slab = pages_allocate(sizeof(*slab));

		if (!slab)
			return NULL;
		slab->next = queues->slabs;
		queues->slabs = slab;
		for (size_t index = SLAB_CONNECTIONS; index--;)
			queues_recycle(queues, &slab->connections[index]);
	}

	struct connection *connection = queues->spare;

	queues->spare = connection->newer;
	return memset(connection, 0, sizeof(*connection));
}

void queues_push(struct queues *queues, struct connection *connection, enum phase phase)
{
	struct queue *queue = &queues->of[phase];

	connection->phase = phase;
	connection->queued_frame = connection->last_frame;
	connection->older = queue->newest;
	connection->newer = NULL;
	*(queue->newest ? &queue->newest->newer : &queue->oldest) = connection;
	queue->newest = connection;
	queue->count++;
}

void queues_remove(struct queues *queues, struct connection *connection)
{
	struct queue *queue = &queues->of[connection->phase];

	*(connection->older ? &connection->older->newer : &queue->oldest) = connection->newer;
	*(connection->newer ? &connection->newer->older : &queue->newest) = connection->older;
	queue->count--;
}

struct ranked {
	int64_t first_frame;
	struct connection *connection;
};

static int by_first_frame(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return (a->first_frame > b->first_frame) - (a->first_frame < b->first_frame);
}

void queues_close_all(struct queues *queues)
{
	struct queue *closed = &queues->of[PHASE_CLOSED];

	for (enum phase phase = 0; phase < PHASE_CLOSED; phase++) {
		for (struct connection *connection; (connection = queues->of[phase].oldest);)
			queues_move(queues, connection, PHASE_CLOSED);
	}

	size_t count = 0;
	struct ranked *ranks = malloc((closed->count + 1) * sizeof(*ranks));

	if (!ranks)
		return; /* every row is still there */
	for (struct connection *connection = closed->oldest; connection; connection = connection->newer)
		ranks[count++] = (struct ranked){connection->first_frame, connection};
	qsort(ranks, count, sizeof(*ranks), by_first_frame);
	*closed = (struct queue){0};
	for (size_t index = 0; index < count; index++)
		queues_push(queues, ranks[index].connection, PHASE_CLOSED);
	free(ranks);
}

void queues_release(struct queues *queues)
{
	for (struct slab *slab = queues->slabs, *next; slab; slab = next) {
		next = slab->next;
		free(slab);
	}
}
