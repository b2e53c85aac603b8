/* Bytes, times and stalls, from a socket's counters. Probes and surveys report the same ones. */
#include <errno.h>

#include "tracker.h"

static uint64_t less(uint64_t count, unsigned control_flags)
{
	return count > control_flags ? count - control_flags : 0;
}

static uint64_t aged(const struct socket_event *event, uint32_t age_ms)
{
	return before(event->head.time_ns, age_ms * MILLISECOND_NS);
}

static bool has_sent_fin(const struct socket_event *event)
{
	uint8_t state = event->head.state;

	return !event->unsent && (state == STATE_FIN_WAIT1 || state == STATE_FIN_WAIT2 ||
				  state == STATE_CLOSING || state == STATE_LAST_ACK);
}

static void note_stall(struct end *end, const struct socket_event *event)
{
	struct stall *stall = &end->stall;
	bool is_resend = event->head.kind == EVENT_RESENT;
	bool was_probing = !stall->bytes && !event->in_flight;

	if (stall->acked != event->acked || (was_probing && !event->probes))
		stall->retries = 0;
	if (is_resend) {
		if (!stall->retries || (!stall->bytes && event->segment_bytes)) {
			/* The kernel keeps no time of first sending. It waited one timeout at most. */
			uint64_t first_ns = later(before(event->head.time_ns, event->wait_us * 1000ULL), end->heard_ns);

			*stall = (struct stall){.acked = event->acked,
						.first_ns = later(first_ns, flow_of(end)->start_ns)};
		}
		stall->retries++;
		stall->last_ns = event->head.time_ns;
		stall->bytes = event->segment_bytes;
		stall->may_fragment = event->flags & SOCKET_MAY_FRAGMENT;
	} else if (event->probes > stall->retries && (event->probes > 1 || event->in_flight)) {
		/* Keep-alive probes have no tracepoint, and a stall may be older than the trace. One probe
		 * may simply be on its way. */
		if (!stall->retries)
			*stall = (struct stall){.acked = event->acked,
						.first_ns = event->head.time_ns,
						.bytes = event->in_flight ? -1 : 0};
		stall->retries = event->probes;
		stall->last_ns = event->head.time_ns;
	}
}

static void note_counts(struct end *end, const struct socket_event *event)
{
	end->in_flight = less(event->in_flight, has_sent_fin(event));
	end->segments_sent = less(event->segments_sent, end->earlier_sent);
	end->segments_received = less(event->segments_received, end->earlier_received);
	end->peer_closed |= event->flags & SOCKET_PEER_FIN || event->error == ECONNRESET || event->error == EPIPE;
	if (event->rtt_us) {
		end->rtt_us = event->rtt_us;
		end->rtt_min_us = MIN(event->rtt_min_us, event->rtt_us);
	}
	end->fin_resends += event->head.kind == EVENT_RESENT && !event->segment_bytes;
	if (event->flags & SOCKET_RESENT_NO_PAYLOAD)
		end->fin_resends = less(event->retransmits, end->handshake_retransmits);
	if (event->head.kind != EVENT_RESENT || !event->segment_bytes)
		return;
	end->resend_runs += !end->resent_ns ||
			    (event->acked != end->resent_acked && event->head.time_ns > end->resent_ns + RESEND_RUN_GAP_NS);
	end->resent_ns = event->head.time_ns;
	end->resent_acked = event->acked;
}

void note_progress(struct end *end, const struct socket_event *event)
{
	struct flow *flow = flow_of(end);

	if (event->head.state == STATE_SYN_SENT) {
		if (event->retransmits > flow->syns_sent_again) {
			flow->syns_sent_again = event->retransmits;
			flow->last_syn_ns = event->head.time_ns;
		}
		return;
	}
	flow->answer = ANSWER_SYN_ACK;
	flow->acked = true;
	if (!end->measured && end->side == CLIENT)
		end->handshake_retransmits = flow->syns_sent_again;
	if (!end->measured && !flow->start_seen) {
		/* Weeks of clean segments would hide today's loss. */
		end->earlier_sent = event->segments_sent;
		end->earlier_received = event->segments_received;
		end->earlier_retransmits = event->retransmits;
	}
	end->measured = true;
	end->retransmits = event->retransmits;
	note_counts(end, event);

	/* Only a client's counter includes its SYN. */
	uint64_t sent = less(event->acked + event->in_flight, (end->side == CLIENT) + has_sent_fin(event));
	uint64_t received = less(event->received, !!(event->flags & SOCKET_PEER_FIN));
	bool has_ages = event->flags & SOCKET_HAS_AGES;

	if (has_ages)
		end->heard_ns = later(aged(event, event->received_age_ms), aged(event, event->acked_age_ms));
	note_stall(end, event);
	if (has_ages) {
		/* A jiffy is coarse, and must not put data before its connection. */
		uint64_t earliest_ns = flow->start_seen ? flow->start_ns : 0;

		if (sent > end->sent) /* a resend counts as sending too */
			end->sent_ns = end->stall.retries && end->stall.bytes > 0 ?
					       end->stall.first_ns :
					       later(aged(event, event->sent_age_ms), earliest_ns);
		if (received > end->received)
			end->received_ns = later(aged(event, event->received_age_ms), earliest_ns);
		flow->last_ns = later(flow->last_ns, later(end->heard_ns, end->sent_ns));
	}
	end->sent = later(end->sent, sent);
	end->received = later(end->received, received);
}
