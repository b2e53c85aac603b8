/*
 * One fuzzing run, with libFuzzer's interface. The input is tracked twice: whole, and in small chunks with
 * each frame in an allocation of its own, where ASan sees a read past its end. The rows must be the same.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tracker.h"

static void (*deliver)(void *receiver, struct frame *frame);

static void deliver_a_copy(void *receiver, struct frame *frame)
{
	struct frame copy = *frame;
	uint8_t *data = malloc(frame->bytes.captured);

	copy.bytes.data = memcpy(data, frame->bytes.data, frame->bytes.captured);
	copy.transient = true;
	deliver(receiver, &copy);
	free(data);
}

static struct tracker *tracked(const uint8_t *data, size_t size, bool in_pieces)
{
	size_t limit = size % 2 ? 2 : 64, chunk_size = in_pieces ? 1 + size % 97 : size;
	struct tracker *tracker = tracker_new(in_pieces, (struct limits){{limit, limit, limit}}, true);

	if (in_pieces) {
		deliver = tracker->container.deliver;
		tracker->container.deliver = deliver_a_copy;
	}
	for (size_t start = 0; start < size; start += chunk_size)
		tracker_feed(tracker, data + start, MIN(chunk_size, size - start));
	tracker_finish(tracker);
	tracker_flush(tracker, INT64_MAX, SIZE_MAX);
	return tracker;
}

static bool same(struct span a, struct span b)
{
	return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static void compare(struct rows *whole, struct rows *pieces)
{
	struct column_view a, b;

	for (size_t index = 0; rows_column(whole, index, &a) && rows_column(pieces, index, &b); index++) {
		if (!same(a.validity, b.validity) || !same(a.values, b.values) || !same(a.text, b.text)) {
			fprintf(stderr, "the column %s depends on how the input is cut\n", a.name);
			abort();
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tracker *whole = tracked(data, size, false), *pieces = tracked(data, size, true);

	compare(whole->final, pieces->final);
	compare(lookups_rows(whole->lookups), lookups_rows(pieces->lookups));
	tracker_free(whole);
	tracker_free(pieces);
	return 0;
}
