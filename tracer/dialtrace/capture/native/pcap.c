/* The classic format (draft-ietf-opsawg-pcap). */
#include "container.h"

#define MAGIC_MICROSECONDS 0xa1b2c3d4
#define MAGIC_NANOSECONDS 0xa1b23c4d
#define MAGIC_MODIFIED 0xa1b2cd34 /* Kuznetzov's, still written by some routers: 8 more bytes a record */
#define FILE_HEADER_SIZE 24
#define RECORD_HEADER_SIZE 16
#define MAX_WIRE_BYTES (1u << 30)

static bool is_magic(uint32_t word)
{
	return word == MAGIC_MICROSECONDS || word == MAGIC_NANOSECONDS || word == MAGIC_MODIFIED;
}

size_t pcap_read_header(struct container *container, const uint8_t *data, size_t size)
{
	bool big = is_magic(be32(data));
	uint32_t magic = load32(data, big);

	if (!is_magic(magic))
		return container_damaged(container, "no pcap or pcapng header");
	if (size < FILE_HEADER_SIZE)
		return FILE_HEADER_SIZE;
	if (load16(data + 4, big) != 2)
		return container_damaged(container, "a pcap version other than 2");
	container->format = FORMAT_PCAP;
	container->after_header = true;
	container->big_endian = big;
	container->nanoseconds = magic == MAGIC_NANOSECONDS;
	container->record_header_size = RECORD_HEADER_SIZE + (magic == MAGIC_MODIFIED ? 8 : 0);
	container->link_type = load32(data + 20, big) & 0xffff; /* the rest describes the FCS */
	return FILE_HEADER_SIZE;
}

/* Files joined with `cat`. A time that equals a magic number is not followed by version 2.4. */
static bool is_another_header(const uint8_t *data)
{
	return (is_magic(le32(data)) && le32(data + 4) == 0x00040002) ||
	       (is_magic(be32(data)) && be32(data + 4) == 0x00020004);
}

size_t pcap_read_record(struct container *container, const uint8_t *data, size_t size)
{
	bool big = container->big_endian;
	uint32_t header_size = container->record_header_size;

	if (size < RECORD_HEADER_SIZE)
		return RECORD_HEADER_SIZE;
	if (is_another_header(data))
		return pcap_read_header(container, data, size);

	uint32_t seconds = load32(data, big), fraction = load32(data + 4, big);
	uint32_t captured = load32(data + 8, big), length = load32(data + 12, big);

	if (captured > MAX_RECORD_BYTES || length > MAX_WIRE_BYTES)
		return container_damaged(container, "a record that claims an impossible size");
	if (!(seconds | fraction | captured | length))
		return container_damaged(container, "zeros where a record should start");
	if (size < header_size + captured)
		return header_size + captured;

	struct frame frame = {
		.bytes = {data + header_size, captured, length},
		.time_us = seconds * SECOND_US + (container->nanoseconds ? fraction / 1000 : fraction),
		.link_type = container->link_type,
	};

	container_deliver(container, &frame);
	return header_size + captured;
}
