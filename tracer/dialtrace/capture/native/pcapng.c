/* The block format (draft-ietf-opsawg-pcapng). */
#include <stdlib.h>

#include "container.h"

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define FRAMING_SIZE 12 /* the type, and the length at both ends */

enum block {
	BLOCK_INTERFACE = 1,
	BLOCK_OBSOLETE_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_STATISTICS = 5,
	BLOCK_PACKET = 6,
	BLOCK_JOURNAL = 9,
	BLOCK_CUSTOM = 0xbad,
	BLOCK_CUSTOM_UNCOPIED = 0x40000bad,
};

enum { IF_TSRESOL = 9, IF_TSOFFSET = 14, EPB_FLAGS = 2, EPB_DROPCOUNT = 4, ISB_IFDROP = 5, ISB_OSDROP = 7 };

struct option {
	uint16_t code, size;
	const uint8_t *value;
};

static uint32_t padded(uint32_t size) { return (size + 3) & ~3u; }

static bool next_option(struct view *rest, bool big, struct option *option)
{
	if (rest->captured < 4)
		return false;
	*option = (struct option){load16(rest->data, big), load16(rest->data + 2, big), rest->data + 4};
	return option->code && view_skip(rest, 4 + padded(option->size));
}

/* Some writers put all ones for a count that they do not know. */
static uint64_t drop_count(const struct option *option, bool big)
{
	uint64_t count = option->size == 8 ? load64(option->value, big) : 0;

	return count >> 48 ? 0 : count;
}

/* 0 if it does not fit. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1;

	for (int exponent = resolution & 0x7f; exponent; exponent--)
		if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
			return 0;
	return ticks;
}

static int64_t time_us_of(const struct interface *interface, uint64_t ticks)
{
	__int128_t time_us;

	if (interface->ticks_per_second == SECOND_US)
		time_us = ticks;
	else if (interface->ticks_per_second == 1000 * SECOND_US)
		time_us = ticks / 1000;
	else
		time_us = (__uint128_t)ticks * SECOND_US / interface->ticks_per_second;
	time_us += (__int128_t)interface->offset_s * SECOND_US;
	return time_us < 0 ? 0 : MIN(time_us, LAST_TIME_US);
}

/* Each reader of a block's body returns what is wrong with it, or NULL. */
static const char *read_section(struct container *container, struct view body, bool big)
{
	if (body.captured < 16 || load16(body.data + 4, big) != 1)
		return "a pcapng version other than 1";
	container->drops = container_drops(container);
	container->interface_count = 0;
	container->format = FORMAT_PCAPNG;
	container->after_header = true;
	container->big_endian = big;
	return NULL;
}

static const char *read_interface(struct container *container, struct view body, bool big)
{
	const uint8_t *fields = body.data;
	struct option option;

	if (!view_skip(&body, 8))
		return "an interface block that is too short";
	if (container->interface_count == MAX_INTERFACES)
		return "more than 65,536 interfaces";

	struct interface interface = {
		.link_type = load16(fields, big),
		.snap_length = load32(fields + 4, big),
		.ticks_per_second = SECOND_US,
	};

	while (next_option(&body, big, &option)) {
		if (option.code == IF_TSRESOL && option.size == 1)
			interface.ticks_per_second = ticks_per_second(option.value[0]);
		else if (option.code == IF_TSOFFSET && option.size == 8)
			interface.offset_s = (int64_t)load64(option.value, big);
	}
	if (!interface.ticks_per_second)
		return "an impossible time resolution";
	if (container->interface_count == container->interface_capacity) {
		uint32_t capacity = container->interface_capacity * 2 + 4;
		struct interface *grown = realloc(container->interfaces, capacity * sizeof(*grown));

		if (!grown) {
			container->out_of_memory = true;
			return "no memory for another interface";
		}
		container->interfaces = grown;
		container->interface_capacity = capacity;
	}
	container->interfaces[container->interface_count++] = interface;
	return NULL;
}

static const char *read_packet(struct container *container, struct view body, bool big, bool obsolete)
{
	const uint8_t *fields = body.data;
	struct option option;

	if (!view_skip(&body, 20))
		return "a packet block that is too short";

	uint32_t index = obsolete ? load16(fields, big) : load32(fields, big);
	uint32_t captured = load32(fields + 12, big);

	if (index >= container->interface_count)
		return "a packet from an interface that was never described";
	if (captured > body.captured)
		return "a packet that is larger than its block";

	struct interface *interface = &container->interfaces[index];
	uint64_t ticks = (uint64_t)load32(fields + 4, big) << 32 | load32(fields + 8, big);
	struct frame frame = {
		.bytes = {body.data, captured, load32(fields + 16, big)},
		.time_us = time_us_of(interface, ticks),
		.interface = index,
		.link_type = interface->link_type,
	};

	view_skip(&body, padded(captured)); /* fits: the body is a whole number of words */
	while (next_option(&body, big, &option)) {
		static const enum heading headings[4] = {[1] = HEADING_IN, [2] = HEADING_OUT};

		if (option.code == EPB_FLAGS && option.size == 4)
			frame.heading = headings[load32(option.value, big) & 3];
		else if (option.code == EPB_DROPCOUNT)
			interface->drops_between_packets += drop_count(&option, big);
	}
	container_deliver(container, &frame);
	return NULL;
}

static const char *read_simple_packet(struct container *container, struct view body, bool big)
{
	const uint8_t *fields = body.data;

	if (!view_skip(&body, 4))
		return "a packet block that is too short";
	if (!container->interface_count)
		return "a packet from an interface that was never described";

	const struct interface *interface = container->interfaces;
	struct frame frame = {
		.bytes = body,
		.time_us = container->last_time_us, /* it has no time of its own */
		.link_type = interface->link_type,
	};

	view_set_length(&frame.bytes, load32(fields, big));
	if (interface->snap_length)
		frame.bytes.captured = MIN(frame.bytes.captured, interface->snap_length);
	container_deliver(container, &frame);
	return NULL;
}

static void read_statistics(struct container *container, struct view body, bool big)
{
	const uint8_t *fields = body.data;
	struct option option;

	if (!view_skip(&body, 12) || load32(fields, big) >= container->interface_count)
		return;

	struct interface *interface = &container->interfaces[load32(fields, big)];

	while (next_option(&body, big, &option)) {
		if (option.code == ISB_IFDROP)
			interface->interface_drops = drop_count(&option, big);
		else if (option.code == ISB_OSDROP)
			interface->kernel_drops = drop_count(&option, big);
	}
}

static const char *read_body(struct container *container, uint32_t type, struct view body, bool big)
{
	switch (type) {
	case BLOCK_PACKET:
	case BLOCK_OBSOLETE_PACKET:
		return read_packet(container, body, big, type == BLOCK_OBSOLETE_PACKET);
	case BLOCK_SIMPLE_PACKET:
		return read_simple_packet(container, body, big);
	case PCAPNG_SECTION:
		return read_section(container, body, big);
	case BLOCK_INTERFACE:
		return read_interface(container, body, big);
	case BLOCK_STATISTICS:
		read_statistics(container, body, big);
		break;
	case BLOCK_JOURNAL:
	case BLOCK_CUSTOM:
	case BLOCK_CUSTOM_UNCOPIED:
		container->frames++; /* Wireshark gives these a frame number */
		break;
	}
	return NULL;
}

size_t pcapng_read_block(struct container *container, const uint8_t *data, size_t size)
{
	bool big = container->big_endian;

	if (size < FRAMING_SIZE)
		return FRAMING_SIZE;

	uint32_t type = load32(data, big);

	if (type == PCAPNG_SECTION) {
		big = be32(data + 8) == BYTE_ORDER_MAGIC;
		if (load32(data + 8, big) != BYTE_ORDER_MAGIC)
			return container_damaged(container, "a section with no byte-order mark");
	}

	uint32_t total = load32(data + 4, big);

	if (total < FRAMING_SIZE || total > MAX_RECORD_BYTES || total % 4)
		return container_damaged(container, "a block that claims an impossible size");
	if (size < total)
		return total;
	if (load32(data + total - 4, big) != total)
		return container_damaged(container, "a block whose two lengths differ");

	struct view body = {data + 8, total - FRAMING_SIZE, total - FRAMING_SIZE};

	container->damage = read_body(container, type, body, big);
	return container->damage ? 0 : total;
}
