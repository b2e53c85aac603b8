#include "copies.h"

/* Far longer than a packet takes to cross a host, and shorter than any retransmission timer. */
#define COPY_WITHIN_US (20 * MILLISECOND_US)
#define SYN_COPY_WITHIN_US (100 * MILLISECOND_US)
#define SHORTEST_TIMER_US (150 * MILLISECOND_US)

bool is_resend(struct sending *sending, const struct packet *packet, uint32_t end, uint32_t place, bool fills_gap)
{
	int64_t since_us = packet->time_us - sending->time_us;
	int16_t id_ahead = packet->ip_id - sending->ip_id;

	if (has_newer_timestamp(sending, packet))
		return true;
	/* A copy can come seconds late, having waited for ARP. Or the route changed and this is a resend. */
	if (place != sending->place)
		return !packet->timestamp && since_us > SHORTEST_TIMER_US && (id_ahead > 0 || !packet->ip_id);
	if (since_us > (packet->flags & TCP_SYN ? SYN_COPY_WITHIN_US : COPY_WITHIN_US))
		return true;
	if (!seq_before(packet->seq, sending->seq) && !seq_after(end, sending->end)) {
		/* Offload numbers the pieces of a segment upwards, so only the whole can be judged by its id. */
		if (packet->seq == sending->seq && end == sending->end && id_ahead > 0 && !(packet->flags & TCP_SYN))
			return true;
		sending->doubled = true;
		return false;
	}
	return id_ahead > 0 || !(sending->doubled || fills_gap);
}
