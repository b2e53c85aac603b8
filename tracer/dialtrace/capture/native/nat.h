/*
 * Recognises a packet that has just been seen under other addresses.
 *
 * NAT rewrites addresses and ports, and keeps the sequence numbers, the TCP timestamp and the IP id.
 * Real sequence numbers are random, so a match is nearly proof. Scanners, floods and hand-made
 * captures repeat theirs, so the rest must fit too.
 */
#pragma once

#include "connection.h"

#define RECENT_SYNS TABLE_SIZE(16384) /* a newer one takes an older one's slot; a packet's legs come close together */
#define RECENT_SEGMENTS TABLE_SIZE(2048)

struct sighting {
	const struct leg *leg;
	struct connection *connection;
	int64_t owner; /* its first frame: the memory may have gone to another connection since */
	int64_t time_us;
	uint32_t seq, ack, timestamp;
	struct capture_point point;
	uint16_t ip_id;
	uint8_t end;
};

struct nat {
	struct sighting syns[RECENT_SYNS];
	struct sighting segments[RECENT_SEGMENTS];
};

static inline struct sighting *syn_slot(struct nat *nat, uint32_t isn)
{
	return &nat->syns[mix(isn, 0) % RECENT_SYNS];
}

static inline struct sighting *slot_of(struct nat *nat, const struct packet *packet)
{
	if (is_bare_syn(packet))
		return syn_slot(nat, packet->seq);
	return &nat->segments[mix(packet->seq, packet->ack) % RECENT_SEGMENTS];
}

/* A handshake that was seen whole, and under one pair of addresses, has shown that there is no NAT to find. */
static inline bool may_be_translated(const struct connection *connection)
{
	return !(connection->start_seen && connection->handshake_acked && connection->dialled->answer) ||
	       connection->dialled->inner;
}

static inline void nat_note(struct nat *nat, const struct leg *leg, int end, const struct packet *packet)
{
	if (!may_be_translated(leg->connection))
		return;
	*slot_of(nat, packet) = (struct sighting){
		leg,         leg->connection, leg->connection->first_frame, packet->time_us, packet->seq,
		packet->ack, packet->timestamp, packet->point,            packet->ip_id,   end,
	};
}

struct translation {
	struct connection *connection;
	int end;        /* which of its ends sent the packet */
	bool outermost; /* the packet's addresses are nearer the client than any known so far */
};

/* For a packet whose addresses are new. */
bool nat_find(struct nat *nat, const struct packet *packet, struct translation *translation);
