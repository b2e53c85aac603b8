/*
 * Tells a segment that was sent again from one that was captured again.
 *
 * `tcpdump -i any` shows a packet on each interface that it crosses, before and after NAT, whole and
 * then cut up by segmentation offload. Such copies keep their TCP timestamp and IP id, and come
 * either at another place or at once. A resend comes later, at the place where the original did.
 */
#pragma once

#include "packet.h"

/* The latest segment that one side really sent. */
struct sending {
	int64_t time_us;
	uint32_t seq, end;
	uint32_t place;     /* where it was first seen */
	uint32_t timestamp; /* the newest on any of the side's packets */
	uint16_t ip_id;
	bool doubled; /* that place shows packets twice, as Linux cooked v1 does with a bridge */
};

/* Stands for everything that tells one sighting of a packet from another. */
static inline uint32_t place_of(const struct packet *packet, uint32_t leg_hash)
{
	const struct capture_point *point = &packet->point;

	return mix(packet->source_mac ^ (uint64_t)point->ttl << 48 ^ (uint64_t)point->heading << 56 ^
			   (uint64_t)point->tunnels << 58,
		   (uint64_t)point->interface << 32 | leg_hash);
}

static inline bool has_newer_timestamp(const struct sending *sending, const struct packet *packet)
{
	return packet->timestamp && sending->timestamp && seq_after(packet->timestamp, sending->timestamp);
}

static inline void sending_note_timestamp(struct sending *sending, const struct packet *packet)
{
	if (!sending->timestamp || has_newer_timestamp(sending, packet))
		sending->timestamp = packet->timestamp;
}

static inline void sending_note(struct sending *sending, const struct packet *packet, uint32_t end, uint32_t place)
{
	sending->time_us = packet->time_us;
	sending->seq = packet->seq;
	sending->end = end;
	sending->place = place;
	sending->ip_id = packet->ip_id;
}

/* For a segment with nothing new in it. `fills_gap`: the capture had not seen these bytes. */
bool is_resend(struct sending *sending, const struct packet *packet, uint32_t end, uint32_t place, bool fills_gap);
