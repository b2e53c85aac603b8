/*
 * What one side of a connection has sent, and what became of it.
 *
 *   origin <= acked <= edge <= hole_end <= next, in sequence order, as far as each is known.
 *
 * A stall is the oldest unacknowledged segment being sent again; an ACK that advances clears it.
 * A hole is data that was sent, as later sequence numbers show, but that neither the capture nor
 * the peer has seen. They are one fault seen from before and after the place where packets die.
 */
#pragma once

#include "copies.h"
#include "round_trips.h"

#define FLIGHTS 3 /* later segments share the last entry: only the oldest one's time matters */

struct flight {
	int64_t sent_us;
	uint32_t end, size;
};

struct stall {
	int64_t first_us, last_us;
	uint32_t seq, size;
	int32_t retries;
	bool dont_fragment;
	bool was_acked; /* the capture saw an ACK that the sender evidently did not */
};

struct stream {
	uint32_t origin; /* just past the SYN, or the first number seen */
	uint32_t next;   /* just past the highest segment seen */
	uint32_t acked;
	uint32_t edge; /* all before it was seen or acknowledged */
	uint32_t hole_end;
	uint32_t data_start, data_end;
	uint32_t largest_acked;
	bool started, syn_seen, fin_seen, has_data, has_acks, in_hole;
	bool tail_probed; /* the latest run of resends began with a tail loss probe */
	bool spoke;       /* the capture has a packet from this side */
	bool acks_moved;  /* the peer acknowledged more than it did at first */
	bool zero_window; /* in this side's latest packet */
	uint8_t options_size, flight_count;
	uint16_t mss; /* the connection's; 0 if unknown */
	int64_t bytes, retransmits;
	int64_t segments, resent_segments; /* with payload, as on the wire */
	int64_t data_us, edge_us, heard_us;
	struct sending sending;
	struct flight flights[FLIGHTS];
	struct round_trips round_trips;
	struct stall stall;
	int64_t resent_us;
	uint32_t resend_runs, acked_when_resent;
	int32_t probes; /* keep-alive or zero-window, since the peer was last heard */
	int64_t first_probe_us, last_probe_us;
};

void stream_start(struct stream *stream, uint32_t origin, int64_t time_us);

/* A SYN or SYN-ACK. True if it is a real retry. */
bool stream_syn(struct stream *stream, const struct packet *packet, uint32_t place);

/* Any other segment that this side sent. */
void stream_segment(struct stream *stream, const struct stream *peer, const struct packet *packet, uint32_t place);

/* A packet from the peer with the ACK flag. */
void stream_acknowledge(struct stream *stream, const struct packet *packet);

/* The stall that is worth reporting, if there is one. */
bool stream_stall(const struct stream *stream, struct stall *stall);

/* The size of a lasting hole, or 0. */
uint32_t stream_hole(const struct stream *stream, int64_t clock_us);
