/* Cuts a pcap or pcapng stream, given in chunks of any size, into frames. */
#pragma once

#include "frame.h"

#define MAX_RECORD_BYTES (16u << 20) /* BIG TCP reaches 512 KiB; a larger claim is damage */
#define MAX_INTERFACES 65536

enum format { FORMAT_UNKNOWN, FORMAT_PCAP, FORMAT_PCAPNG };

struct interface {
	uint16_t link_type;
	uint32_t snap_length;
	uint64_t ticks_per_second;
	int64_t offset_s;
	uint64_t interface_drops, kernel_drops, drops_between_packets;
};

struct container {
	void (*deliver)(void *receiver, struct frame *frame);
	void *receiver;

	/* Totals over every file. */
	int64_t frames, last_time_us;
	uint64_t drops; /* of finished sections; see container_drops */

	/* The current file. */
	enum format format;
	bool big_endian;
	bool after_header;
	uint64_t offset;    /* of the first record not yet delivered */
	const char *damage; /* what is wrong at `offset`; the rest of the file is ignored */
	uint32_t record_header_size;
	bool nanoseconds;
	uint16_t link_type;
	struct interface *interfaces;
	uint32_t interface_count, interface_capacity;

	/* The start of a record whose end is in a later chunk. */
	uint8_t *partial;
	size_t partial_size, partial_capacity;
	bool out_of_memory;
};

void container_feed(struct container *container, const uint8_t *data, size_t size);
void container_next_file(struct container *container);
uint64_t container_drops(const struct container *container);
void container_release(struct container *container);

/*
 * Each format reads one record at `data` and returns its size. If that is more than `size`,
 * nothing was consumed, and it is called again with at least that much. 0 is damage.
 */
size_t pcap_read_header(struct container *container, const uint8_t *data, size_t size);
size_t pcap_read_record(struct container *container, const uint8_t *data, size_t size);
size_t pcapng_read_block(struct container *container, const uint8_t *data, size_t size);

#define PCAPNG_SECTION 0x0a0d0d0a

static inline size_t container_damaged(struct container *container, const char *damage)
{
	container->damage = damage;
	return 0;
}

static inline void container_deliver(struct container *container, struct frame *frame)
{
	frame->number = ++container->frames;
	frame->opens_file = container->after_header;
	container->after_header = false;
	frame->transient = container->partial_size;
	frame->big_endian = container->big_endian;
	frame->bytes.length = MAX(frame->bytes.length, frame->bytes.captured);
	container->last_time_us = frame->time_us;
	container->deliver(container->receiver, frame);
}
