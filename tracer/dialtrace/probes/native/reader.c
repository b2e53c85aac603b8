#include "reader.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define CALM_PAUSE_NS (50 * MILLISECOND_NS)
#define BUSY_PAUSE_NS (5 * MILLISECOND_NS)
#define BUSY_FULLNESS 0.02 /* of the buffers, in one short pause */
/* With this many rows not taken, events are left to the kernel, which drops and counts them. */
#define MAX_WAITING_ROWS 150000
/* Less is the jitter of reading two clocks. More is a step of the wall clock. */
#define CLOCK_STEP_NS (5 * (int64_t)MILLISECOND_NS)

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static size_t handle(struct reader *reader, const void *bytes, size_t available)
{
	union event event;
	size_t size = event_read(&event, bytes, available);

	if (!size)
		return 0;
	if (reader->recording && !event_log_add(&reader->recorded, bytes, size))
		reader->tracker->out_of_memory++;
	tracker_handle(reader->tracker, &event);
	return size;
}

static void handle_drained(void *reader, const void *bytes, size_t size)
{
	handle(reader, bytes, size);
}

bool reader_feed(struct reader *reader, const char *events, size_t size)
{
	for (size_t at = 0, step; at < size; at += step)
		if (!(step = handle(reader, events + at, size - at)))
			return false;
	return true;
}

static struct clock_event clock_now(struct reader *reader)
{
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC), wall_ns = clock_ns(CLOCK_REALTIME);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), offset_ns = wall_ns - now_ns;
	bool was_interrupted = now_ns - before_ns > CLOCK_STEP_NS / 2;

	if (!reader->epoch_offset_ns ||
	    (!was_interrupted && llabs(offset_ns - reader->epoch_offset_ns) > CLOCK_STEP_NS))
		reader->epoch_offset_ns = offset_ns;
	return (struct clock_event){
		{.size = sizeof(struct clock_event), .kind = EVENT_CLOCK, .time_ns = now_ns},
		reader->epoch_offset_ns,
	};
}

void reader_read_clock(struct reader *reader)
{
	struct clock_event clock = clock_now(reader);

	handle(reader, &clock, sizeof clock);
}

double reader_drain(struct reader *reader)
{
	if (!reader->buffers)
		return 0;

	/* Read first, so that the tracker has every event up to the time that it is told. */
	struct clock_event clock = clock_now(reader);
	double fullness = buffers_drain(reader->buffers, handle_drained, reader);
	if (fullness == 1) {
		struct event_head overflow = {sizeof overflow, EVENT_OVERFLOW, .time_ns = clock_ns(CLOCK_MONOTONIC)};

		handle(reader, &overflow, sizeof overflow);
	}
	handle(reader, &clock, sizeof clock);
	return fullness;
}

static void *run(void *context)
{
	struct reader *reader = context;
	uint64_t pause_ns = CALM_PAUSE_NS;

	pthread_mutex_lock(&reader->lock);
	while (reader->running) {
		double fullness = rows_count(reader->tracker->rows) < MAX_WAITING_ROWS ? reader_drain(reader) : 0;

		pause_ns = fullness * BUSY_PAUSE_NS > BUSY_FULLNESS * pause_ns ? BUSY_PAUSE_NS : CALM_PAUSE_NS;

		uint64_t wake_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
		struct timespec wake = {wake_ns / SECOND_NS, wake_ns % SECOND_NS};
		pthread_cond_timedwait(&reader->wake, &reader->lock, &wake);
	}
	pthread_mutex_unlock(&reader->lock);
	return NULL;
}

void reader_init(struct reader *reader, struct tracker *tracker, bool recording)
{
	pthread_condattr_t monotonic;

	*reader = (struct reader){.tracker = tracker, .recording = recording};
	pthread_mutex_init(&reader->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&reader->wake, &monotonic);
	pthread_condattr_destroy(&monotonic);
}

int reader_start(struct reader *reader)
{
	sigset_t all, usual;
	int error = 0;

	pthread_mutex_lock(&reader->lock);
	if (!reader->running) {
		/* Signals must go to a thread that Python can wake. */
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &usual);
		error = pthread_create(&reader->thread, NULL, run, reader);
		pthread_sigmask(SIG_SETMASK, &usual, NULL);
		reader->running = !error;
	}
	pthread_mutex_unlock(&reader->lock);
	return error;
}

void reader_stop(struct reader *reader)
{
	pthread_mutex_lock(&reader->lock);
	bool was_running = reader->running;
	reader->running = false;
	reader_drain(reader);
	buffers_free(reader->buffers);
	reader->buffers = NULL;
	pthread_cond_signal(&reader->wake);
	pthread_mutex_unlock(&reader->lock);
	if (was_running)
		pthread_join(reader->thread, NULL);
}

void reader_destroy(struct reader *reader)
{
	reader_stop(reader);
	tracker_free(reader->tracker);
	event_log_free(&reader->recorded);
	pthread_cond_destroy(&reader->wake);
	pthread_mutex_destroy(&reader->lock);
}
