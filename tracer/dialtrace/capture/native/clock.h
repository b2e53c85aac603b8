/*
 * Puts a capture's frames on one steady clock.
 *
 * A frame whose time is far from the last one's is held, with those after it, until they show which
 * of three things it is: a wrong timestamp, which is replaced; a step of the clock, by which all later
 * times are moved back to the earlier clock; or the end of a silence.
 */
#pragma once

#include "witnesses.h"

#define OUT_OF_ORDER_US (2 * SECOND_US) /* several interfaces' packets are written in batches */
#define HELD_FRAMES TABLE_SIZE(128)
#define JUMPS_KEPT 16

struct held_frame {
	struct frame frame; /* owns its bytes */
	struct testimony testimony;
};

enum jump_kind {
	JUMP_MISDATED,
	JUMP_STEP,
	JUMP_UNEXPLAINED, /* left as it is: a step or a pause, and nothing tells which */
};

struct jump {
	int64_t frame, time_us, by_us;
	enum jump_kind kind;
};

struct clock {
	void (*deliver)(void *receiver, const struct frame *frame);
	void *receiver;

	int64_t offset_us; /* added to the file's times */
	int64_t start_us, last_us;
	bool started, in_file; /* a frame has been let through: of any file, and of this one */
	bool out_of_memory;

	size_t held_from, held_count, held_bytes;
	struct held_frame ring[HELD_FRAMES];

	uint64_t jump_count;
	struct jump jumps[JUMPS_KEPT]; /* the first ones */
	struct witnesses witnesses;
};

static inline int64_t clock_time_us(const struct clock *clock, const struct frame *frame)
{
	return MIN(MAX(frame->time_us + clock->offset_us, 0), LAST_TIME_US);
}

static inline bool clock_is_near(const struct clock *clock, int64_t time_us)
{
	return clock->in_file && (uint64_t)(time_us - clock->last_us + OUT_OF_ORDER_US) <= 2 * OUT_OF_ORDER_US;
}

/* The usual case: true if the frame, whose time is now corrected, can go on at once. Else call clock_hold. */
static inline bool clock_passes(struct clock *clock, struct frame *frame)
{
	int64_t time_us = clock_time_us(clock, frame);

	if (clock->held_count || !clock_is_near(clock, time_us))
		return false;
	clock->last_us = frame->time_us = time_us;
	return true;
}

/* Delivers whatever can now be judged. */
void clock_hold(struct clock *clock, const struct frame *frame, struct testimony testimony);

/* Delivers all that is held, because the file has ended or its writer has nothing more for now. */
void clock_settle(struct clock *clock, bool file_ended);

void clock_release(struct clock *clock);
