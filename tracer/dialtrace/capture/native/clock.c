#include "clock.h"

#include <stdlib.h>

#define HELD_BYTES (4u << 20)
#define LONGEST_BURST 8                  /* of wrong timestamps; more are a step there and a step back */
#define SMALLEST_STEP_US (4 * SECOND_US) /* ahead: a packet may wait three seconds for ARP */
#define HOUR_US (3600 * SECOND_US)
#define IMPLAUSIBLE_US (HOUR_US / 2)
#define BUSY_FRAMES 8
#define STEADY_FRAMES 32
#define STEADY_US (3 * SECOND_US)

static const struct held_frame *held(const struct clock *clock, size_t index)
{
	return &clock->ring[(clock->held_from + index) % HELD_FRAMES];
}

static int64_t time_of(const struct clock *clock, size_t index)
{
	return clock_time_us(clock, &held(clock, index)->frame);
}

static void note_jump(struct clock *clock, int64_t time_us, int64_t by_us, enum jump_kind kind)
{
	if (clock->jump_count < JUMPS_KEPT)
		clock->jumps[clock->jump_count] = (struct jump){held(clock, 0)->frame.number, time_us, by_us, kind};
	clock->jump_count++;
}

/* On the held frames in a range. One sender that bears the clock out outweighs any that were suspended. */
static enum opinion hear_witnesses(const struct clock *clock, size_t from, size_t to, int64_t jump_us,
				   int64_t *error_us)
{
	enum opinion heard = NO_OPINION;
	int64_t each_us;

	for (size_t index = from; index < to; index++) {
		enum opinion opinion =
			witnesses_ask(&clock->witnesses, held(clock, index)->testimony, time_of(clock, index), &each_us);

		if (opinion == CLOCK_IS_RIGHT)
			return opinion;
		/* The error must account for the jump, and leave time going forwards. */
		if (opinion && !heard && each_us <= jump_us + OUT_OF_ORDER_US &&
		    (jump_us > 0 ? each_us >= SMALLEST_STEP_US : each_us >= jump_us - IMPLAUSIBLE_US)) {
			heard = opinion;
			*error_us = MIN(each_us, jump_us);
		}
	}
	return heard;
}

/* How many held frames come before time jumps the other way, or all of them. */
static size_t run_length(const struct clock *clock, int64_t jump_us)
{
	size_t length = 1;

	for (; length < clock->held_count; length++) {
		int64_t step_us = time_of(clock, length) - time_of(clock, length - 1);

		if (jump_us > 0 ? time_of(clock, length) < time_of(clock, 0) - OUT_OF_ORDER_US
				: step_us > MAX(-jump_us - OUT_OF_ORDER_US, OUT_OF_ORDER_US))
			break;
	}
	return length;
}

/* Whether time goes on, after the run, from where it was before. */
static bool resumes(const struct clock *clock, size_t run, int64_t jump_us)
{
	if (run == clock->held_count || run > LONGEST_BURST || time_of(clock, run) < clock->last_us - OUT_OF_ORDER_US)
		return false;
	return jump_us < 0 || run + 1 == clock->held_count || time_of(clock, run + 1) < time_of(clock, 0) - OUT_OF_ORDER_US;
}

/* A silence that dwarfs all the rest of the capture. */
static bool is_implausible(int64_t silence_us, int64_t span_us)
{
	return silence_us > MAX(IMPLAUSIBLE_US, MIN(40 * MIN(span_us, 24 * HOUR_US), span_us + 20 * HOUR_US));
}

static bool is_lone_last(const struct clock *clock, int64_t jump_us, bool file_ended)
{
	return file_ended && clock->in_file && clock->held_count == 1 && held(clock, 0)->frame.number > BUSY_FRAMES &&
	       is_implausible(jump_us, clock->last_us - clock->start_us);
}

static bool any_testimony(const struct clock *clock)
{
	for (size_t index = 0; index < clock->held_count; index++)
		if (held(clock, index)->testimony.timestamp)
			return true;
	return false;
}

/* Only where senders use timestamps, so that a connection that outlasted a real silence would have shown it. */
static bool interrupts_steady_traffic(const struct clock *clock, int64_t jump_us)
{
	int64_t span_us = clock->last_us - clock->start_us;

	return clock->in_file && held(clock, 0)->frame.number > STEADY_FRAMES && span_us > STEADY_US &&
	       clock->held_count > BUSY_FRAMES && is_implausible(jump_us, span_us) && any_testimony(clock);
}

static int64_t replaced(struct clock *clock, int64_t time_us)
{
	note_jump(clock, time_us, time_of(clock, 0) - time_us, JUMP_MISDATED);
	return time_us;
}

/* Between its neighbours: where its sender's clock puts it, else a SYN with what it drew, and the rest with the last. */
static int64_t likely_time_us(const struct clock *clock, int64_t next_us)
{
	int64_t error_us, time_us = time_of(clock, 0);

	if (witnesses_ask(&clock->witnesses, held(clock, 0)->testimony, time_us, &error_us))
		return MAX(MIN(time_us - error_us, next_us), clock->last_us);
	return held(clock, 0)->testimony.opens ? MAX(next_us, clock->last_us) : clock->last_us;
}

static int64_t judge_jump(struct clock *clock, bool file_ended)
{
	int64_t time_us = time_of(clock, 0), jump_us = time_us - clock->last_us, error_us = jump_us;
	size_t run = run_length(clock, jump_us);
	enum opinion opinion = hear_witnesses(clock, 0, run, jump_us, &error_us);

	if (opinion == CLOCK_IS_RIGHT || (jump_us < 0 && !clock->in_file)) /* files may overlap */
		return time_us;
	if (resumes(clock, run, jump_us))
		return replaced(clock, likely_time_us(clock, time_of(clock, run)));
	if (jump_us > 0 && !opinion && !is_lone_last(clock, jump_us, file_ended)) {
		if (interrupts_steady_traffic(clock, jump_us))
			note_jump(clock, time_us, jump_us, JUMP_UNEXPLAINED);
		return time_us;
	}
	if (file_ended && clock->held_count == 1)
		return replaced(clock, MIN(time_us - error_us, LAST_TIME_US));
	clock->offset_us -= error_us;
	note_jump(clock, time_of(clock, 0), error_us, JUMP_STEP);
	return time_of(clock, 0);
}

/* A file's first frame has only those after it to be judged by. */
static bool first_is_wrong(struct clock *clock)
{
	int64_t first_us = time_of(clock, 0), error_us;
	size_t count = clock->held_count;

	if (count < 3 || llabs(time_of(clock, 1) - first_us) <= OUT_OF_ORDER_US)
		return false;

	int64_t jump_us = time_of(clock, 1) - first_us, span_us = time_of(clock, count - 1) - time_of(clock, 1);

	if (jump_us < 0 ? time_of(clock, 2) >= first_us - OUT_OF_ORDER_US
			: time_of(clock, 2) < time_of(clock, 1) - OUT_OF_ORDER_US)
		return false; /* the second is the odd one */
	if (held(clock, 0)->testimony.timestamp)
		witnesses_note(&clock->witnesses, held(clock, 0)->testimony, first_us);

	enum opinion opinion = hear_witnesses(clock, 1, count, jump_us, &error_us);

	if (opinion == CLOCK_IS_RIGHT ||
	    (jump_us > 0 && !opinion && (count <= BUSY_FRAMES || !is_implausible(jump_us, span_us))))
		return false;
	memset(&clock->witnesses, 0, sizeof(clock->witnesses)); /* it has misled them */
	return true;
}

static void deliver_oldest(struct clock *clock, int64_t time_us)
{
	struct frame frame = held(clock, 0)->frame;

	if (!clock->started)
		clock->start_us = time_us;
	clock->started = clock->in_file = true;
	clock->last_us = frame.time_us = time_us;
	clock->held_bytes -= frame.bytes.captured;
	clock->held_from++;
	clock->held_count--;
	clock->deliver(clock->receiver, &frame);
	free((void *)frame.bytes.data);
}

static void deliver_judged(struct clock *clock, bool all, bool file_ended)
{
	while (clock->held_count) {
		if (clock_is_near(clock, time_of(clock, 0)))
			deliver_oldest(clock, time_of(clock, 0));
		else if (!all && clock->held_count < HELD_FRAMES && clock->held_bytes < HELD_BYTES)
			return;
		else if (!clock->in_file && first_is_wrong(clock))
			deliver_oldest(clock, replaced(clock, time_of(clock, 1)));
		else if (!clock->started || llabs(time_of(clock, 0) - clock->last_us) <= OUT_OF_ORDER_US)
			deliver_oldest(clock, time_of(clock, 0));
		else
			deliver_oldest(clock, judge_jump(clock, file_ended));
	}
}

void clock_hold(struct clock *clock, const struct frame *frame, struct testimony testimony)
{
	uint8_t *bytes = malloc(MAX(frame->bytes.captured, 1));
	struct held_frame *slot = &clock->ring[(clock->held_from + clock->held_count) % HELD_FRAMES];

	if (!bytes) {
		clock->out_of_memory = true;
		return;
	}
	*slot = (struct held_frame){*frame, testimony};
	slot->frame.bytes.data = memcpy(bytes, frame->bytes.data, frame->bytes.captured);
	slot->frame.transient = true;
	clock->held_count++;
	clock->held_bytes += frame->bytes.captured;
	deliver_judged(clock, false, false);
}

void clock_settle(struct clock *clock, bool file_ended)
{
	deliver_judged(clock, true, file_ended);
	clock->in_file &= !file_ended;
}

void clock_release(struct clock *clock)
{
	while (clock->held_count)
		free((void *)held(clock, --clock->held_count)->frame.bytes.data);
}
