/*
 * Matches an ICMPv6 error whose quote the snap length cut before the ports, as 96 bytes always does.
 * What is left is the source, the start of the destination and the flow label, which Linux
 * makes different for each connection.
 */
#pragma once

#include "connection.h"

#define QUOTABLE TABLE_SIZE(256)
#define IPV6_SMALLEST_MTU 1280

struct quotable {
	const struct leg *leg;
	struct connection *connection;
	int64_t owner; /* its first frame: the memory may have gone to another connection since */
	int64_t time_us;
	uint32_t seq, flow_label;
	uint8_t end;
	bool syn;
};

struct quotes {
	struct quotable recent[QUOTABLE];
	uint32_t count;
};

/* Only what may draw an error that matters: a SYN, or a segment that could be too big. */
static inline void quotes_note(struct quotes *quotes, const struct leg *leg, int end, const struct packet *packet)
{
	bool syn = is_bare_syn(packet);

	if (packet->ipv6 && (syn || 60 + packet->options_size + packet->payload.length > IPV6_SMALLEST_MTU))
		quotes->recent[quotes->count++ % QUOTABLE] = (struct quotable){
			leg,
			leg->connection,
			leg->connection->first_frame,
			packet->time_us,
			packet->seq,
			packet->flow_label,
			end,
			syn,
		};
}

/* NULL if nothing fits, or if several destinations fit equally well. */
const struct quotable *quotes_find(const struct quotes *quotes, const struct packet *error);
