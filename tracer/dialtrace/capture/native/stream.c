#include "stream.h"

#define LARGEST_WINDOW (1u << 30)                /* RFC 7323, 2.3: a longer jump is not lost data */
#define LARGEST_SILENT_GAP (1u << 24)            /* more than a send buffer holds: a stray RST or ACK */
#define PROBES_APART_US (500 * MILLISECOND_US)   /* keep-alives are whole seconds apart; closer is a copy */
#define LASTING_HOLE_US (200 * MILLISECOND_US)   /* Linux's shortest RTO: a younger gap may be reordering */
#define RETRIES_DESPITE_AN_ACK 3                 /* one or two are a late ACK crossing the resend */
#define RUNS_APART_US (100 * MILLISECOND_US)     /* sooner, it is one recovery going on */
#define TAIL_PROBE_US (150 * MILLISECOND_US)     /* after a whole RTO, a needless resend means a lost ACK */
#define USUAL_MSS 1460

/* Offload shows the capture many segments as one. */
static uint32_t segments_in(const struct stream *stream, const struct packet *packet)
{
	uint32_t size = packet->payload.length;
	uint32_t full = (stream->mss > packet->options_size ? stream->mss : USUAL_MSS) - packet->options_size;

	return size <= full ? !!size : (size - 1) / full + 1;
}

void stream_start(struct stream *stream, uint32_t origin, int64_t time_us)
{
	stream->started = true;
	stream->origin = stream->next = stream->acked = stream->edge = origin;
	stream->edge_us = time_us;
}

static void count_bytes(struct stream *stream, uint32_t seq, uint32_t size, int64_t time_us)
{
	uint32_t end = seq + size;

	if (!stream->has_data) {
		if (!size && !stream->syn_seen)
			return;
		stream->has_data = true;
		stream->data_start = stream->data_end = stream->syn_seen ? stream->origin : seq;
	}
	if (seq_after(end, stream->data_end)) {
		stream->bytes += end - stream->data_end < LARGEST_WINDOW ? end - stream->data_end : size;
		stream->data_end = end;
		if (size)
			stream->data_us = time_us;
	} else if (size && !stream->syn_seen && stream->bytes < LARGEST_WINDOW &&
		   stream->data_start - seq < LARGEST_SILENT_GAP) {
		stream->bytes += stream->data_start - seq; /* first sent before the capture began */
		stream->data_start = seq;
	}
}

static void advance_edge(struct stream *stream, uint32_t to, int64_t time_us)
{
	if (!seq_after(to, stream->edge))
		return;
	stream->edge = to;
	stream->edge_us = time_us;
	if (stream->in_hole && !seq_before(to, stream->hole_end)) {
		stream->in_hole = false;
		if (seq_after(stream->next, to))
			stream->edge = stream->next;
	}
}

static void note_gap(struct stream *stream, uint32_t seq, uint32_t end)
{
	uint32_t gap = seq - stream->edge;

	/* A bare ACK or RST that is one ahead only follows a FIN that the capture missed. */
	if (seq == end ? gap == 1 || gap > LARGEST_SILENT_GAP : gap > LARGEST_WINDOW)
		return;
	if (!stream->in_hole || seq_before(seq, stream->hole_end))
		stream->hole_end = seq;
	stream->in_hole = true;
}

static void note_new(struct stream *stream, const struct packet *packet, uint32_t end)
{
	uint32_t size = packet->payload.length;

	stream->next = end;
	stream->segments += segments_in(stream, packet);
	if (size && !stream->in_hole && packet->seq == stream->edge)
		round_trips_begin(&stream->round_trips, packet->seq + size, packet->time_us);
	if (stream->flight_count < FLIGHTS) {
		stream->flights[stream->flight_count++] = (struct flight){packet->time_us, end, size};
	} else {
		stream->flights[FLIGHTS - 1].end = end;
		stream->flights[FLIGHTS - 1].size = MAX(stream->flights[FLIGHTS - 1].size, size);
	}
	/* A sender whose timer has fired sends nothing new until it is acknowledged. */
	if (size && (stream->stall.was_acked || !stream->has_acks))
		stream->stall.retries = 0;
}

static void count_run(struct stream *stream, int64_t time_us)
{
	if (!stream->resent_us ||
	    (stream->acked != stream->acked_when_resent && time_us - stream->resent_us > RUNS_APART_US)) {
		stream->resend_runs++;
		stream->tail_probed = time_us - stream->data_us < TAIL_PROBE_US;
	}
	stream->acked_when_resent = stream->acked;
	stream->resent_us = time_us;
}

static void note_resend(struct stream *stream, const struct packet *packet, uint32_t end)
{
	struct stall *stall = &stream->stall;
	uint32_t size = packet->payload.length;
	bool was_acked = stream->has_acks && !seq_after(end, stream->acked);
	uint32_t seq = was_acked ? packet->seq : stream->acked;

	stream->retransmits++;
	stream->resent_segments += segments_in(stream, packet);
	if (size)
		count_run(stream, packet->time_us);
	round_trips_cancel(&stream->round_trips);
	if (seq_after(packet->seq, stream->acked) || (was_acked && stall->retries && !stall->was_acked))
		return;
	if (!stall->retries || stall->seq != seq) {
		*stall = (struct stall){.first_us = packet->time_us, .seq = seq, .was_acked = was_acked};
		if (!was_acked && stream->flight_count)
			stall->first_us = stream->flights[0].sent_us;
		else if (size && packet->seq + size == stream->data_end)
			stall->first_us = stream->data_us;
		stall->first_us = MIN(stall->first_us, packet->time_us);
	}
	stall->retries += stall->retries < INT32_MAX;
	stall->last_us = MAX(packet->time_us, stall->first_us);
	stall->size = size;
	stall->dont_fragment = packet->dont_fragment;
	/* What gets through after being cut smaller says nothing for its first size. */
	for (int index = 0; !was_acked && index < stream->flight_count; index++)
		stream->flights[index].size = MIN(stream->flights[index].size, size);
}

/* A keep-alive repeats the last byte's number (RFC 9293, 3.8.4); a window probe may carry one byte more. */
static bool is_probe(const struct stream *stream, const struct stream *peer, const struct packet *packet)
{
	uint32_t top = seq_after(stream->acked, stream->next) ? stream->acked : stream->next;

	if (packet->payload.length > 1 || packet->seq != top - 1 || packet->flags & TCP_FIN || stream->fin_seen)
		return false;
	return !packet->payload.length || peer->zero_window || (stream->has_acks && stream->acked == top);
}

static void note_probe(struct stream *stream, const struct stream *peer, int64_t time_us)
{
	if (time_us < peer->heard_us || (stream->probes && time_us - stream->last_probe_us < PROBES_APART_US))
		return;
	if (!stream->probes)
		stream->first_probe_us = time_us;
	stream->probes += stream->probes < INT32_MAX;
	stream->last_probe_us = time_us;
}

bool stream_syn(struct stream *stream, const struct packet *packet, uint32_t place)
{
	uint32_t origin = packet->seq + 1, end = origin + packet->payload.length;
	bool first = !stream->syn_seen;
	bool retry = !first && is_resend(&stream->sending, packet, end, place, false);

	if (!stream->started || (first && !stream->has_data && stream->origin != origin))
		stream_start(stream, origin, packet->time_us);
	stream->syn_seen = true;
	if (first)
		round_trips_begin(&stream->round_trips, origin, packet->time_us);
	else if (retry)
		round_trips_cancel(&stream->round_trips);
	if (first || retry)
		sending_note(&stream->sending, packet, end, place);
	sending_note_timestamp(&stream->sending, packet);
	stream->heard_us = MAX(stream->heard_us, packet->time_us);
	if (packet->payload.length && origin == stream->origin && seq_after(end, stream->next)) { /* Fast Open */
		count_bytes(stream, origin, packet->payload.length, packet->time_us);
		note_new(stream, packet, end);
		advance_edge(stream, end, packet->time_us);
	}
	return retry;
}

void stream_segment(struct stream *stream, const struct stream *peer, const struct packet *packet, uint32_t place)
{
	uint32_t seq = packet->seq, size = packet->payload.length;
	uint32_t end = seq + size + (packet->flags & TCP_FIN);

	if (packet->flags & TCP_RST) {
		if (stream->started && seq_after(seq, stream->edge))
			note_gap(stream, seq, seq);
		return;
	}
	if (!stream->started)
		stream_start(stream, seq, packet->time_us);
	stream->heard_us = MAX(stream->heard_us, packet->time_us);
	stream->zero_window = packet->zero_window;
	if (is_probe(stream, peer, packet)) {
		note_probe(stream, peer, packet->time_us);
		return;
	}
	if (end != seq) {
		bool fills_gap = stream->in_hole && seq_after(end, stream->edge) && seq_before(seq, stream->hole_end);

		stream->options_size = packet->options_size;
		stream->fin_seen |= packet->flags & TCP_FIN;
		count_bytes(stream, seq, size, packet->time_us);
		if (seq_after(end, stream->next)) {
			/* A resend may take along data or a FIN that has been queued since. */
			if (seq_before(seq, stream->next) && is_resend(&stream->sending, packet, end, place, true))
				note_resend(stream, packet, end);
			note_new(stream, packet, end);
			sending_note(&stream->sending, packet, end, place);
		} else if (is_resend(&stream->sending, packet, end, place, fills_gap)) {
			if (fills_gap)
				stream->segments += segments_in(stream, packet); /* sent once before, and lost */
			note_resend(stream, packet, end);
			sending_note(&stream->sending, packet, end, place);
		}
	}
	sending_note_timestamp(&stream->sending, packet);
	if (seq_after(seq, stream->edge))
		note_gap(stream, seq, end);
	else
		advance_edge(stream, end, packet->time_us);
}

static void land_flights(struct stream *stream, uint32_t ack)
{
	uint32_t from = stream->acked;

	while (stream->flight_count && seq_after(ack, from)) {
		struct flight *oldest = stream->flights;

		stream->largest_acked = MAX(stream->largest_acked, MIN(oldest->size, ack - from));
		if (seq_before(ack, oldest->end))
			return;
		from = oldest->end;
		stream->flight_count--;
		for (int index = 1; index < FLIGHTS; index++)
			stream->flights[index - 1] = stream->flights[index];
	}
}

void stream_acknowledge(struct stream *stream, const struct packet *packet)
{
	uint32_t ack = packet->ack;

	if (!stream->started)
		stream_start(stream, ack, packet->time_us);
	stream->probes = 0;
	if (packet->duplicate_sack && stream->tail_probed) { /* it had only met a delayed ACK */
		stream->resend_runs--;
		stream->tail_probed = false;
	}
	round_trips_acknowledge(&stream->round_trips, ack, packet->time_us);
	if (packet->zero_window)
		stream->stall.retries = 0; /* the peer is there, and full */
	if (seq_after(ack, stream->acked)) {
		land_flights(stream, ack);
		advance_edge(stream, ack, packet->time_us);
		stream->acks_moved |= stream->has_acks;
		stream->stall.retries = 0;
		stream->acked = ack;
	} else if (!stream->has_acks && !stream->syn_seen) {
		stream->acked = ack; /* until now it was a guess */
	}
	stream->has_acks = true;
}

bool stream_stall(const struct stream *stream, struct stall *stall)
{
	*stall = stream->stall;
	if (stall->retries >= (stall->was_acked ? RETRIES_DESPITE_AN_ACK : 1))
		return true;
	*stall = (struct stall){
		.first_us = stream->first_probe_us,
		.last_us = stream->last_probe_us,
		.retries = stream->probes - 1,
	};
	return stall->retries > 0;
}

uint32_t stream_hole(const struct stream *stream, int64_t clock_us)
{
	if (!stream->in_hole || !stream->has_acks || stream->acked != stream->edge)
		return 0;
	return clock_us - stream->edge_us >= LASTING_HOLE_US ? stream->hole_end - stream->edge : 0;
}
