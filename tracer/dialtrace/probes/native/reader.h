/* Feeds the tracker from a thread of its own, so that nothing Python does can make it lose events. */
#pragma once

#include <pthread.h>

#include "buffers.h"
#include "tracker.h"

struct reader {
	pthread_mutex_t lock; /* guards all the rest */
	pthread_cond_t wake;
	pthread_t thread;
	bool running, recording;
	int64_t epoch_offset_ns;
	struct tracker *tracker;
	struct buffers *buffers;
	struct event_log recorded;
};

void reader_init(struct reader *reader, struct tracker *tracker, bool recording);
void reader_destroy(struct reader *reader);

/* Call these without the lock. */
int reader_start(struct reader *reader); /* returns an errno */
void reader_stop(struct reader *reader); /* drains a last time and lets go of the buffers */

/* Call these with it. */
bool reader_feed(struct reader *reader, const char *events, size_t size); /* false if malformed */
void reader_read_clock(struct reader *reader);
double reader_drain(struct reader *reader);
