#include "fragments.h"

#include <stdlib.h>

#include "assembly.h"

#define DATAGRAM_BYTES 65536
#define FRAGMENT_UNIT 8
#define REASSEMBLY_US (30 * SECOND_US) /* Linux's ipfrag_time; after it an id may be used again */

struct datagram {
	struct ip source, destination;
	uint32_t id;
	uint8_t protocol;
	struct capture_point point; /* each interface's copy is put together apart */
	int64_t first_us, last_frame;
	uint32_t pieces;   /* 0 when the buffer is free */
	uint32_t length;   /* 0 until the last fragment comes */
	uint32_t readable; /* where the snap length first cut it */
	uint64_t units[DATAGRAM_BYTES / FRAGMENT_UNIT / 64];
	uint8_t data[DATAGRAM_BYTES];
};

static bool belongs(const struct datagram *datagram, const struct packet *packet, const struct fragment *fragment)
{
	return datagram->pieces && datagram->id == fragment->id && datagram->protocol == fragment->protocol &&
	       same_ip(&datagram->source, &packet->source) &&
	       same_ip(&datagram->destination, &packet->destination) &&
	       datagram->point.interface == packet->point.interface &&
	       datagram->point.heading == packet->point.heading &&
	       packet->time_us - datagram->first_us < REASSEMBLY_US;
}

/* Free buffers go first, then the stalest. One that this frame has used may hold the frame itself. */
static int64_t worth_keeping(const struct datagram *datagram, int64_t frame)
{
	if (!datagram)
		return 0;
	return datagram->pieces || datagram->last_frame == frame ? datagram->last_frame : -1;
}

static struct datagram *datagram_for(struct fragments *fragments, const struct packet *packet,
				     const struct fragment *fragment)
{
	struct datagram **spare = fragments->datagrams;

	for (struct datagram **slot = spare; slot < fragments->datagrams + MAX_DATAGRAMS; slot++) {
		if (*slot && belongs(*slot, packet, fragment))
			return *slot;
		if (worth_keeping(*slot, packet->frame) < worth_keeping(*spare, packet->frame))
			spare = slot;
		if (!*slot)
			break;
	}
	if (!*spare && !(*spare = calloc(1, sizeof(**spare)))) {
		fragments->out_of_memory = true;
		return NULL;
	}

	struct datagram *datagram = *spare;

	fragments->abandoned += datagram->pieces;
	memset(datagram, 0, offsetof(struct datagram, data));
	datagram->source = packet->source;
	datagram->destination = packet->destination;
	datagram->id = fragment->id;
	datagram->protocol = fragment->protocol;
	datagram->point = packet->point;
	datagram->first_us = packet->time_us;
	datagram->readable = DATAGRAM_BYTES;
	return datagram;
}

bool fragments_add(struct fragments *fragments, const struct packet *packet, const struct fragment *fragment,
		   struct view *whole)
{
	const struct view *bytes = &fragment->bytes;

	if (bytes->length > DATAGRAM_BYTES - fragment->offset) {
		fragments->abandoned++;
		return false;
	}

	struct datagram *datagram = datagram_for(fragments, packet, fragment);
	uint32_t end = fragment->offset + bytes->length;

	if (!datagram)
		return false;
	datagram->pieces++;
	datagram->last_frame = packet->frame;
	memcpy(datagram->data + fragment->offset, bytes->data, bytes->captured);
	if (bytes->captured < bytes->length)
		datagram->readable = MIN(datagram->readable, fragment->offset + bytes->captured);
	if (!fragment->more) {
		datagram->length = end;
		end += FRAGMENT_UNIT - 1;
	}
	marks_set(datagram->units, fragment->offset / FRAGMENT_UNIT, end / FRAGMENT_UNIT);
	if (!datagram->length ||
	    marks_prefix(datagram->units, COUNT_OF(datagram->units)) * FRAGMENT_UNIT < datagram->length)
		return false;
	datagram->pieces = 0;
	*whole = (struct view){datagram->data, MIN(datagram->readable, datagram->length), datagram->length};
	return true;
}

void fragments_release(struct fragments *fragments)
{
	for (size_t index = 0; index < MAX_DATAGRAMS && fragments->datagrams[index]; index++) {
		fragments->abandoned += fragments->datagrams[index]->pieces;
		free(fragments->datagrams[index]);
		fragments->datagrams[index] = NULL;
	}
}
