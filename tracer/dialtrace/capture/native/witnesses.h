/*
 * TCP timestamps as a check on the capture's clock. They come from the senders' monotonic clocks, which
 * never step, so they tell a jump of the capture's clock from a time when nothing was sent.
 */
#pragma once

#include "packet.h"

#define WITNESS_SLOTS TABLE_SIZE(1024)

/* What a packet offers. `timestamp` is 0 if that is nothing. */
struct testimony {
	uint32_t hosts, ports, timestamp;
	bool opens; /* it is a SYN */
};

struct witness {
	int64_t time_us;
	struct testimony last;
};

struct witness_table {
	struct witness slots[WITNESS_SLOTS];
	uint64_t agreed, disagreed; /* with the capture's clock, taking a tick for a millisecond, while it was steady */
};

/* Some kernels give all connections between two hosts one timestamp clock, and some give each its own. */
struct witnesses {
	struct witness_table by_connection, by_hosts;
};

static inline struct testimony testimony_of(const struct packet *packet)
{
	return (struct testimony){
		mix(packet->source.halves[1] + packet->source.halves[0], packet->destination.halves[1]),
		(uint32_t)packet->source_port << 16 | packet->destination_port,
		packet->timestamp,
		is_bare_syn(packet),
	};
}

void witnesses_note(struct witnesses *witnesses, struct testimony testimony, int64_t time_us);

enum opinion { NO_OPINION, CLOCK_IS_RIGHT, CLOCK_IS_WRONG };

/* `error_us` is then how far `time_us` is ahead of the time that the sender's clock gives. */
enum opinion witnesses_ask(const struct witnesses *witnesses, struct testimony testimony, int64_t time_us,
			   int64_t *error_us);
