#include "container.h"

#include "pages.h"

#define PREFETCH_BYTES 2048

static size_t read_record(struct container *container, const uint8_t *data, size_t size)
{
	if (container->format == FORMAT_PCAP)
		return pcap_read_record(container, data, size);
	if (size < 4)
		return 4;
	if (container->format == FORMAT_PCAPNG || be32(data) == PCAPNG_SECTION)
		return pcapng_read_block(container, data, size);
	return pcap_read_header(container, data, size);
}

static bool keep_partial(struct container *container, const uint8_t *data, size_t size)
{
	size_t needed = container->partial_size + size;

	if (needed > container->partial_capacity) {
		uint8_t *grown = realloc(container->partial, needed * 2);

		if (!grown) {
			container->out_of_memory = true;
			return false;
		}
		container->partial = grown;
		container->partial_capacity = needed * 2;
	}
	memcpy(container->partial + container->partial_size, data, size);
	container->partial_size = needed;
	return true;
}

void container_feed(struct container *container, const uint8_t *data, size_t size)
{
	while (container->partial_size && !container->damage) {
		size_t needed = read_record(container, container->partial, container->partial_size);

		if (needed <= container->partial_size) {
			container->offset += needed;
			container->partial_size = 0;
			break;
		}
		size_t taken = MIN(needed - container->partial_size, size);

		if (!taken || !keep_partial(container, data, taken))
			return;
		data += taken;
		size -= taken;
	}
	while (size && !container->damage) {
		/* A record's place is known only from the one before, so no processor can guess it. */
		if (size > 2 * PREFETCH_BYTES)
			prefetch_all(data + PREFETCH_BYTES, 6 * CACHE_LINE_BYTES);

		size_t used = read_record(container, data, size);

		if (used > size) {
			keep_partial(container, data, size);
			return;
		}
		container->offset += used;
		data += used;
		size -= used;
	}
}

uint64_t container_drops(const struct container *container)
{
	uint64_t drops = container->drops;

	for (uint32_t index = 0; index < container->interface_count; index++) {
		const struct interface *interface = &container->interfaces[index];

		/* The packets' own counts and the closing statistics tell of the same losses. */
		drops += MAX(interface->interface_drops + interface->kernel_drops,
			     interface->drops_between_packets);
	}
	return drops;
}

void container_next_file(struct container *container)
{
	container->drops = container_drops(container);
	container->interface_count = 0;
	container->format = FORMAT_UNKNOWN;
	container->offset = 0;
	container->damage = NULL;
	container->partial_size = 0;
}

void container_release(struct container *container)
{
	free(container->interfaces);
	free(container->partial);
}
