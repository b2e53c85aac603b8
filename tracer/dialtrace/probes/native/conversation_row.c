/* The columns that tell of a connection after its handshake. capture/native/exchange.c fills the same ones. */
#include "tracker.h"

/* The kernel stamps received data in jiffies, which are 10 ms at their longest. */
#define JIFFIES_SLACK_NS (25 * MILLISECOND_NS)

static int64_t span_us(uint64_t from_ns, uint64_t until_ns)
{
	return (later(from_ns, until_ns) - from_ns) / 1000;
}

/* Of segments with payload. */
static uint32_t resends_of(const struct end *end)
{
	uint32_t others = end->earlier_retransmits + end->handshake_retransmits + end->fin_resends;

	return end->retransmits - MIN(end->retransmits, others);
}

/* A side that is here counts for itself. Of the other, this one knows what came twice or late. */
static void fill_segments(struct row *row, const struct flow *flow, const struct exchange_event *exchange)
{
	int64_t *segments[] = {&row->client_segments, &row->server_segments};
	int64_t *resends[] = {&row->client_retransmits, &row->server_retransmits};

	for (enum side side = CLIENT; side <= SERVER; side++) {
		const struct end *end = &flow->ends[side];

		if (end->measured) {
			*resends[side] = resends_of(end);
			*segments[side] = MAX((int64_t)end->segments_sent - *resends[side], end->segments_sent > 0);
		} else {
			*segments[side] = flow->ends[!side].segments_received;
			if (exchange)
				*resends[side] = exchange->late_segments;
		}
	}
}

static void fill_resend_runs(struct row *row, const struct tracker *tracker, const struct flow *flow,
			     const struct exchange_event *exchange)
{
	const struct end *client = &flow->ends[CLIENT], *server = &flow->ends[SERVER];
	uint64_t resent_ns = later(client->resent_ns, server->resent_ns);

	/* The probes report resends of the oldest segment, so not the early probe for a lost tail. */
	row->resend_runs = client->resend_runs + server->resend_runs;
	if (exchange && !(client->measured && server->measured)) {
		row->resend_runs += exchange->late_runs;
		resent_ns = later(resent_ns, exchange->late_ns);
	}
	row->resend_time = epoch_us(tracker, resent_ns);
}

/* Each socket times the other end. */
static void fill_round_trip(struct row *row, const struct flow *flow)
{
	const struct end *end = &flow->ends[!flow->ends[CLIENT].rtt_us];

	if (!end->rtt_us)
		return;
	row->rtt_side = end->side == CLIENT ? "server" : "client";
	row->rtt_us = end->rtt_us;
	row->rtt_min_us = end->rtt_min_us;
}

/* Whether the server closed too. A client's socket may be gone before it can hear that. */
static void fill_closing(struct row *row, const struct flow *flow)
{
	const struct end *client = &flow->ends[CLIENT], *server = &flow->ends[SERVER];

	if (!server->peer_closed)
		return;
	if (client->peer_closed || server->presence == CLOSED)
		row->server_closed = true;
	else if (server->presence == OPEN || client->presence == OPEN)
		row->server_closed = false;
}

static void fill_wait(struct row *row, const struct tracker *tracker, const struct flow *flow,
		      const struct conversation *conversation)
{
	const struct exchange_event *exchange = &conversation->exchange;
	const struct end *witness = &flow->ends[conversation->witness];
	enum way asked = conversation->witness == CLIENT ? SENT : RECEIVED;
	uint64_t since_ns = exchange->turn_ns, until_ns = flow->end_reason ? flow->end_ns : witness->known_ns;
	uint32_t written = exchange->next_seq[asked] - exchange->origin[asked];
	uint32_t bytes = exchange->turn_bytes, writes = exchange->turn_writes;

	if (exchange->first_ns[asked] && exchange->first_ns[!asked] >= exchange->first_ns[asked] &&
	    exchange->flags & EXCHANGE_FROM_START)
		row->first_byte_us = span_us(exchange->first_ns[asked], exchange->first_ns[!asked]);
	if (exchange->speaker != asked)
		return;
	/* The socket's own stamp knows of an answer even where the probes missed it. */
	if (!flow->end_reason && (asked == SENT ? witness->received_ns : witness->sent_ns) > since_ns + JIFFIES_SLACK_NS)
		return;
	if (conversation->finished_end && written - bytes < conversation->finished_end) {
		bytes = written - MIN(written, conversation->finished_end);
		writes--;
		since_ns = conversation->after_finished_ns;
	}
	if (asked == SENT)
		bytes -= MIN(bytes, witness->in_flight);
	if (!bytes || !since_ns || since_ns > until_ns)
		return;
	row->unanswered_time = epoch_us(tracker, since_ns);
	row->unanswered_us = span_us(since_ns, until_ns);
	row->unanswered_bytes = bytes;
	row->unanswered_writes = writes;
}

static void fill_silences(struct row *row, const struct flow *flow, const struct conversation *conversation)
{
	static const struct exchange_event none;
	const struct exchange_event *exchange = conversation ? &conversation->exchange : &none;
	const struct end *witness = &flow->ends[conversation ? conversation->witness : !is_here(flow, CLIENT)];
	uint64_t last_ns = later(exchange->last_ns[SENT], exchange->last_ns[RECEIVED]);
	uint64_t first_ns = MIN(exchange->first_ns[SENT] ?: last_ns, exchange->first_ns[RECEIVED] ?: last_ns);
	int64_t first_us = span_us(flow->quiet_since_ns, first_ns);
	int64_t latest_us = exchange->quiet_from_ns ? span_us(exchange->quiet_from_ns, exchange->quiet_until_ns) : first_us;
	bool is_stalled = row->stall_side;
	/* A silence is survived once the write that broke it is acknowledged. */
	bool is_untested = last_ns && exchange->speaker == SENT && witness->in_flight;
	int64_t survived_us = MAX((int64_t)exchange->longest_quiet_ns / 1000, exchange->quiet_from_ns ? first_us : 0);

	if ((survived_us = MAX(survived_us, is_untested ? 0 : latest_us)))
		row->survived_idle_us = survived_us;
	if (!is_stalled && !flow->end_reason)
		return;

	/* A side that writes and closes has not waited to be acknowledged. */
	bool is_parting = flow->ends[!witness->side].peer_closed && !witness->peer_closed && !is_stalled;
	if (is_untested && !is_parting)
		row->idle_us = latest_us;
	else
		row->idle_us = span_us(last_ns ?: flow->quiet_since_ns, is_stalled ? witness->stall.first_ns : flow->end_ns);
}

void fill_conversation(struct row *row, const struct tracker *tracker, const struct flow *flow)
{
	const struct conversation *conversation = flow->conversation;
	const struct exchange_event *exchange = conversation ? &conversation->exchange : NULL;

	if (conversation)
		opening_describe(&conversation->opening, CLIENT, row);
	if (flow->lost || !(flow->ends[CLIENT].measured || flow->ends[SERVER].measured))
		return;
	fill_round_trip(row, flow);
	fill_segments(row, flow, exchange);
	fill_resend_runs(row, tracker, flow, exchange);
	fill_closing(row, flow);
	if (!tracker->reads_payload)
		return;
	if (conversation && exchange->head.kind)
		fill_wait(row, tracker, flow, conversation);
	fill_silences(row, flow, conversation && exchange->head.kind ? conversation : NULL);
}
