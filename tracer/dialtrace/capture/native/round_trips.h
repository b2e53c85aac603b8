/* How long one side's segments take to be acknowledged. One is timed at a time, and never a resent one (Karn). */
#pragma once

#include "bytes.h"

#define ROUND_TRIPS_KEPT 5 /* their median ignores a slow answer or two, and follows a change within three */
#define DELAYED_ACK_US (40 * MILLISECOND_US) /* Linux's, which its timer's ticks make up to a quarter longer */
#define LONGEST_DELAYED_ACK_US (DELAYED_ACK_US * 5 / 4)

struct round_trips {
	int64_t sent_us; /* 0 while none is being timed */
	uint32_t awaited_ack;
	uint32_t count, least_us, latest_us[ROUND_TRIPS_KEPT];
};

static inline void round_trips_begin(struct round_trips *trips, uint32_t awaited_ack, int64_t time_us)
{
	if (!trips->sent_us) {
		trips->sent_us = time_us;
		trips->awaited_ack = awaited_ack;
	}
}

static inline void round_trips_cancel(struct round_trips *trips) { trips->sent_us = 0; }

static inline void round_trips_acknowledge(struct round_trips *trips, uint32_t ack, int64_t time_us)
{
	if (!trips->sent_us || seq_before(ack, trips->awaited_ack))
		return;

	int64_t took_us = time_us - trips->sent_us, extra_us = took_us - trips->least_us;

	trips->sent_us = 0;
	if (took_us < 0 || took_us > INT32_MAX || trips->count == INT32_MAX)
		return;
	if (trips->count && extra_us >= DELAYED_ACK_US - MILLISECOND_US && extra_us <= LONGEST_DELAYED_ACK_US)
		return;
	trips->least_us = trips->count ? MIN(trips->least_us, took_us) : took_us;
	trips->latest_us[trips->count++ % ROUND_TRIPS_KEPT] = took_us;
}

/* The lower median, of at least one. */
static inline uint32_t round_trips_typical(const struct round_trips *trips)
{
	uint32_t count = MIN(trips->count, ROUND_TRIPS_KEPT), median = UINT32_MAX;

	for (uint32_t index = 0; index < count; index++) {
		uint32_t each = trips->latest_us[index], no_longer = 0;

		for (uint32_t other = 0; other < count; other++)
			no_longer += trips->latest_us[other] <= each;
		if (2 * no_longer >= count)
			median = MIN(median, each);
	}
	return median;
}
