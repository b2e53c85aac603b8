/* A flow as a row of the flow table. */
#include <errno.h>
#include <stdio.h>

#include "address.h"
#include "tracker.h"

/* Room for the texts that a row points to. */
struct row_texts {
	char comms[2][sizeof(((struct socket_owner *)0)->comm) + 1];
	char error[16];
};

static const char *error_name(int error, struct row_texts *texts)
{
#define NAME(code) case code: return #code;
	switch (error) {
	case 0:
		return NULL;
	NAME(EACCES) NAME(EADDRINUSE) NAME(EADDRNOTAVAIL) NAME(EAFNOSUPPORT) NAME(ECONNABORTED)
	NAME(ECONNREFUSED) NAME(ECONNRESET) NAME(EHOSTDOWN) NAME(EHOSTUNREACH) NAME(EINVAL) NAME(EMSGSIZE)
	NAME(ENETDOWN) NAME(ENETRESET) NAME(ENETUNREACH) NAME(ENOBUFS) NAME(ENODEV) NAME(ENOMEM) NAME(ENONET)
	NAME(ENOPROTOOPT) NAME(ENXIO) NAME(EOPNOTSUPP) NAME(EPERM) NAME(EPIPE) NAME(EPROTO) NAME(ETIMEDOUT)
	}
#undef NAME
	snprintf(texts->error, sizeof texts->error, "E%d", error);
	return texts->error;
}

static void fill_path(struct row *row, const struct flow *flow)
{
	const struct tcp_path *dialled = &flow->dialled, *after = &flow->translated;
	bool client_is_here = flow->ends[CLIENT].presence != ABSENT;

	row->client_ip = known_address(&dialled->source);
	row->client_port = dialled->source_port;
	row->server_ip = known_address(&dialled->destination);
	row->server_port = dialled->destination_port;
	row->netns = flow->ends[client_is_here ? CLIENT : SERVER].netns;
	if (client_is_here)
		row->direction = flow->arrived ? "local" : "outbound";
	else
		row->direction = flow->arrived ? "inbound" : "forwarded";
	row->server_name = flow->server_name;
	if (flow->has_reply_from)
		row->reply_ip = known_address(&flow->reply_from);
	if (flow->has_left && !flow->arrived)
		row->left_as = known_address(&flow->left_as);
	if ((row->tunnel = flow->tunnel)) {
		row->tunnel_from = known_address(&flow->tunnel_from);
		row->tunnel_to = known_address(&flow->tunnel_to);
	}
	if (!flow->has_nat)
		return;
	if (!same_address(&after->destination, &dialled->destination) ||
	    after->destination_port != dialled->destination_port) {
		row->backend_ip = known_address(&after->destination);
		row->backend_port = after->destination_port;
	}
	/* conntrack may move the port alone to avoid a clash, which does not hide the client. */
	if (!same_address(&after->source, &dialled->source)) {
		row->snat_ip = known_address(&after->source);
		row->snat_port = after->source_port;
	}
}

/* Its next SYN, and all that came of it, may be among events that were lost. */
static bool may_have_gone_on(const struct tracker *tracker, const struct flow *flow)
{
	return flow->ends[CLIENT].presence == ABSENT && tracker->blind_until_ns > flow->last_syn_ns;
}

static struct connect_facts facts_of(const struct tracker *tracker, const struct flow *flow)
{
	struct connect_facts facts = {
		.start_seen = flow->start_seen,
		.answer = flow->answer,
		.waiting = flow->gave_up ? WAITING_STOPPED : WAITING_STILL,
		.syn_retries = flow->syns_sent_again,
		.first_syn_us = flow->start_ns / 1000,
		.last_syn_us = flow->last_syn_ns / 1000,
		.now_us = (flow->gave_up ? flow->end_ns : tracker->now_ns) / 1000,
	};

	if (flow->ends[CLIENT].presence == ABSENT) {
		facts.syn_retries = flow->syns_arrived ? flow->syns_arrived - 1 : 0;
		if (flow->reception == RECEPTION_ANSWERED)
			facts.answer = ANSWER_SYN_ACK;
		if (flow->reception != RECEPTION_HEARD)
			facts.waiting = WAITING_UNKNOWN;
		if (may_have_gone_on(tracker, flow))
			facts.now_us = tracker->blind_from_ns / 1000;
	} else if (!flow->start_exact && flow->syns_sent_again) {
		facts.first_syn_us -= SECOND_NS / 1000; /* it had waited that long before its first retry */
	}
	return facts;
}

static void fill_handshake(struct row *row, const struct tracker *tracker, const struct flow *flow)
{
	struct connect_facts facts = facts_of(tracker, flow);
	enum handshake handshake = handshake_of(&facts);
	bool client_is_here = flow->ends[CLIENT].presence != ABSENT;

	row->handshake = handshake_name(handshake);
	row->end_reason = flow->end_reason ?: "open";
	row->end_time = epoch_us(tracker, flow->end_ns);
	if (!flow->end_reason && !client_is_here && !flow->held && handshake != HANDSHAKE_CONNECTED &&
	    (handshake != HANDSHAKE_PENDING || may_have_gone_on(tracker, flow))) {
		row->end_reason = handshake == HANDSHAKE_PENDING     ? "lost" :
				  handshake == HANDSHAKE_UNREACHABLE ? "error" :
								       "client_gave_up";
		row->end_time = epoch_us(tracker, flow->last_ns);
	}
	if (flow->isn_known)
		row->isn = flow->isn;
	if (!flow->start_seen)
		return;
	if (client_is_here || flow->syns_arrived)
		row->syn_retries = facts.syn_retries;
	if (flow->start_exact && flow->answer_ns)
		row->connect_us = (flow->answer_ns - flow->start_ns) / 1000;
	if (handshake == HANDSHAKE_CONNECTED && !(flow->lost && !flow->acked))
		row->handshake_acked = flow->acked;
}

static void fill_traffic(struct row *row, const struct tracker *tracker, const struct flow *flow)
{
	const struct end *client = &flow->ends[CLIENT], *server = &flow->ends[SERVER];

	if (flow->mss)
		row->mss = flow->mss;
	if (!client->measured && !server->measured) {
		if (flow->start_seen && !flow->lost)
			row->client_bytes = row->server_bytes = row->retransmits = 0;
		return;
	}
	row->client_data_time = epoch_us(tracker, client->sent_ns ?: server->received_ns);
	row->server_data_time = epoch_us(tracker, server->sent_ns ?: client->received_ns);
	if (flow->lost)
		return; /* the totals went with the event */
	row->client_bytes = later(client->sent, server->received);
	row->server_bytes = later(server->sent, client->received);
	row->retransmits = 0;
	for (const struct end *end = client; end <= server; end++)
		if (end->retransmits > end->handshake_retransmits)
			row->retransmits += end->retransmits - end->handshake_retransmits;
}

/* Of two, a stall of data says more than one of probes. Otherwise the earlier is the cause. */
static const struct end *stalled_end(const struct flow *flow)
{
	const struct stall *client = &flow->ends[CLIENT].stall, *server = &flow->ends[SERVER].stall;

	if (!client->retries || !server->retries)
		return &flow->ends[!client->retries];
	return &flow->ends[!client->bytes == !server->bytes ? server->first_ns < client->first_ns : !client->bytes];
}

static void fill_stall(struct row *row, const struct tracker *tracker, const struct flow *flow)
{
	const struct end *end = stalled_end(flow);
	const struct stall *stall = &end->stall;

	if (!stall->retries || flow->lost)
		return;
	row->stall_side = end->side == CLIENT ? "client" : "server";
	row->stall_time = epoch_us(tracker, stall->first_ns);
	row->stall_us = (later(stall->last_ns, stall->first_ns) - stall->first_ns) / 1000;
	row->stall_retries = stall->retries;
	row->stall_heard_time = epoch_us(tracker, end->heard_ns);
	if (stall->bytes >= 0)
		row->stall_bytes = stall->bytes;
	if (stall->bytes > 0)
		row->stall_df = !stall->may_fragment;
}

static const char *comm_of(const struct end *end, struct row_texts *texts)
{
	char *comm = texts->comms[end->side];

	memcpy(comm, end->owner.comm, sizeof end->owner.comm);
	comm[sizeof end->owner.comm] = '\0';
	return comm;
}

static void fill_owners(struct row *row, const struct flow *flow, struct row_texts *texts)
{
	const struct end *client = &flow->ends[CLIENT], *server = &flow->ends[SERVER];

	if (client->owner.pid) {
		row->pid = client->owner.pid;
		row->comm = comm_of(client, texts);
	}
	if (server->owner.pid)
		row->server_pid = server->owner.pid;
	if (server->owner.comm[0])
		row->server_comm = comm_of(server, texts);
	if (flow->pod_uid[0])
		row->pod = flow->pod_uid; /* probes/pods.py puts the name in its place */
}

bool flow_append(struct tracker *tracker, struct flow *flow, struct rows *rows)
{
	struct row row = ROW_EMPTY;
	struct row_texts texts;

	row.id = flow_id(tracker, flow);
	row.start_time = epoch_us(tracker, flow->start_ns);
	row.last_activity = epoch_us(tracker, flow->last_ns);
	row.error = flow->end_reason ? error_name(flow->error, &texts) : NULL;
	row.drop_reason = flow->drop_reason;
	row.limit_hit = flow->limit_hit;
	if (flow->icmp_error && flow->answer == ANSWER_UNREACHABLE) {
		row.icmp_error = flow->icmp_error;
		row.icmp_from = known_address(&flow->icmp_from);
	}
	if (flow->icmp_mtu)
		row.icmp_mtu = flow->icmp_mtu;
	fill_path(&row, flow);
	fill_handshake(&row, tracker, flow);
	fill_traffic(&row, tracker, flow);
	fill_stall(&row, tracker, flow);
	fill_conversation(&row, tracker, flow);
	fill_owners(&row, flow, &texts);
	return rows_append(rows, &row);
}
