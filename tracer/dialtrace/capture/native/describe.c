#include "describe.h"

#include "address.h"
#include "legs.h"

#define NEVER_US (INT64_MAX / 2)

static struct mac mac_of(mac_bits bits)
{
	return (struct mac){{bits >> 40, bits >> 32, bits >> 24, bits >> 16, bits >> 8, bits}, bits != 0};
}

static const char *side_name(const struct connection *connection, int end)
{
	return end == connection->client ? "client" : "server";
}

/* The innermost leg on which `end` has another address. One that was answered goes before one that was not. */
static const struct leg *translated(const struct connection *connection, int end)
{
	const struct leg *dialled = connection->dialled, *found = NULL;

	for (const struct leg *leg = dialled->inner; leg; leg = leg->inner)
		if (!leg_end_is(leg, end, &dialled->ips[end], dialled->ports[end]) &&
		    (!found || leg->answer || !found->answer))
			found = leg;
	return found;
}

static void describe_ends(const struct connection *connection, struct row *row)
{
	int client = connection->client, server = server_of(connection);
	const struct leg *dialled = connection->dialled;
	const struct leg *backend = translated(connection, server), *snat = translated(connection, client);

	row->client_ip = known_address(&dialled->ips[client]);
	row->client_port = dialled->ports[client];
	row->server_ip = known_address(&dialled->ips[server]);
	row->server_port = dialled->ports[server];
	if (backend) {
		row->backend_ip = known_address(&backend->ips[server]);
		row->backend_port = backend->ports[server];
	}
	/* conntrack may move the port alone to avoid a clash, which does not hide the client. */
	if (snat && !same_ip(&snat->ips[client], &dialled->ips[client])) {
		row->snat_ip = known_address(&snat->ips[client]);
		row->snat_port = snat->ports[client];
	}
}

static const char *direction_of(const struct connection *connection)
{
	if (connection->headings & 1 << HEADING_LOOPBACK)
		return "local";
	if (connection->first_heading == HEADING_OUT)
		return "outbound";
	if (connection->first_heading == HEADING_IN)
		return connection->headings & 1 << HEADING_OUT ? "forwarded" : "inbound";
	return NULL;
}

static bool is_one_way(const struct connection *connection)
{
	const struct stream *client = &connection->streams[connection->client];
	const struct stream *server = &connection->streams[server_of(connection)];

	if (!server->spoke)
		return server->acks_moved || (connection->start_seen && connection->underway);
	return !client->spoke && (client->acks_moved || server->syn_seen);
}

static void end_as(struct row *row, const char *reason, int64_t time_us)
{
	row->end_reason = reason;
	row->end_time = MAX(time_us, row->start_time); /* the clock may have stepped back */
}

static void describe_established_end(const struct connection *connection, struct connect_facts facts, struct row *row)
{
	static const char *const reasons[2][2] = {{"server_fin", "server_reset"}, {"client_fin", "client_reset"}};
	bool answer_went_unheard = connection->start_seen && !connection->underway &&
				   (connection->syn_ack_resent || connection->syn_retries);

	facts.answer = ANSWER_NONE;
	if (connection->ended)
		end_as(row, reasons[connection->ended_by == connection->client][connection->ended_by_reset],
		       connection->end_us);
	else if (answer_went_unheard && handshake_of(&facts) != HANDSHAKE_PENDING)
		end_as(row, "client_gave_up", connection->last_syn_us);
	else if (connection->superseded)
		end_as(row, "lost", connection->last_us);
}

static enum handshake describe_handshake(const struct connection *connection, int64_t clock_us, struct row *row)
{
	const struct leg *answer = connection_answer(connection);
	const struct stream *client = &connection->streams[connection->client];
	bool syn_ack_seen = answer && answer->answer == ANSWER_SYN_ACK;
	struct connect_facts facts = {
		.start_seen = connection->start_seen,
		.answer = answer ? answer->answer : connection->unreachable ? ANSWER_UNREACHABLE : ANSWER_NONE,
		.waiting = WAITING_UNKNOWN,
		.syn_retries = connection->syn_retries,
		.first_syn_us = connection->start_us,
		.last_syn_us = connection->last_syn_us,
		.now_us = connection->superseded ? NEVER_US : clock_us,
	};

	if (connection->underway)
		facts.answer = ANSWER_SYN_ACK;

	enum handshake handshake = handshake_of(&facts);

	row->handshake = handshake_name(handshake);
	row->end_reason = "open";
	if (connection->start_seen)
		row->syn_retries = connection->syn_retries;
	if (connection->start_seen || syn_ack_seen)
		row->isn = (uint32_t)(client->origin - 1);
	if (connection->start_seen && syn_ack_seen && answer->answer_us >= connection->start_us)
		row->connect_us = answer->answer_us - connection->start_us;
	if (handshake == HANDSHAKE_CONNECTED || (syn_ack_seen && client->spoke))
		row->handshake_acked = connection->handshake_acked;

	if (handshake == HANDSHAKE_CONNECTED || handshake == HANDSHAKE_UNSEEN)
		describe_established_end(connection, facts, row);
	else if (handshake == HANDSHAKE_REFUSED)
		end_as(row, "server_reset", answer->answer_us);
	else if (handshake == HANDSHAKE_UNREACHABLE)
		end_as(row, "error", connection->last_us);
	else if (handshake != HANDSHAKE_PENDING)
		end_as(row, "client_gave_up", connection->last_syn_us);
	return handshake;
}

/* Offload shows the capture segments far larger than any that reach the wire. */
static int32_t size_on_the_wire(const struct connection *connection, const struct stream *stream, uint32_t size)
{
	if (connection->mss > stream->options_size)
		return MIN(size, (uint32_t)(connection->mss - stream->options_size));
	return MIN(size, INT32_MAX);
}

static void describe_stall(const struct connection *connection, struct row *row)
{
	struct stall stalls[2];
	bool stalled[2] = {stream_stall(&connection->streams[0], &stalls[0]),
			   stream_stall(&connection->streams[1], &stalls[1])};
	int end = stalled[1];

	if (!stalled[0] && !stalled[1])
		return;
	if (stalled[0] && stalled[1])
		end = !stalls[0].size == !stalls[1].size ? stalls[1].first_us < stalls[0].first_us : !stalls[0].size;

	const struct stall *stall = &stalls[end];
	const struct stream *stream = &connection->streams[end], *peer = &connection->streams[!end];

	row->stall_side = side_name(connection, end);
	row->stall_time = stall->first_us;
	row->stall_us = stall->last_us - stall->first_us;
	row->stall_retries = stall->retries;
	row->stall_bytes = size_on_the_wire(connection, stream, stall->size);
	if (stall->size)
		row->stall_df = stall->dont_fragment;
	if (stream->largest_acked || stream->syn_seen)
		row->stall_acked_bytes = size_on_the_wire(connection, stream, stream->largest_acked);
	if (peer->heard_us)
		row->stall_heard_time = peer->heard_us;
}

static void describe_hole(const struct connection *connection, int64_t clock_us, struct row *row)
{
	uint32_t holes[2] = {stream_hole(&connection->streams[0], clock_us),
			     stream_hole(&connection->streams[1], clock_us)};
	int end = holes[1] > holes[0];

	if (holes[end]) {
		row->hole_side = side_name(connection, end);
		row->hole_bytes = holes[end];
	}
}

static void describe_data(const struct connection *connection, struct row *row)
{
	const struct stream *client = &connection->streams[connection->client];
	const struct stream *server = &connection->streams[server_of(connection)];

	row->retransmits = client->retransmits + server->retransmits;
	if (client->spoke || !row->one_way)
		row->client_bytes = client->bytes;
	if (server->spoke || !row->one_way)
		row->server_bytes = server->bytes;
	if (client->data_us)
		row->client_data_time = client->data_us;
	if (server->data_us)
		row->server_data_time = server->data_us;
	if (connection->mss)
		row->mss = connection->mss;
}

/* A delayed ACK is the host's own choice, and must not make the near end look like the far one. */
static uint32_t distance_us(const struct round_trips *trips)
{
	uint32_t typical_us = round_trips_typical(trips);

	return trips->least_us + (typical_us > LONGEST_DELAYED_ACK_US ? typical_us - LONGEST_DELAYED_ACK_US : 0);
}

static void describe_round_trips(const struct connection *connection, struct row *row)
{
	const struct round_trips *to_server = &connection->streams[connection->client].round_trips;
	const struct round_trips *to_client = &connection->streams[server_of(connection)].round_trips;
	bool client_is_far = to_client->count && (!to_server->count || distance_us(to_client) > distance_us(to_server));
	const struct round_trips *trips = client_is_far ? to_client : to_server;

	if (!trips->count)
		return;
	row->rtt_side = client_is_far ? "client" : "server";
	row->rtt_us = round_trips_typical(trips);
	row->rtt_min_us = trips->least_us;
	row->rtt_samples = trips->count;
}

static void describe_silences(const struct connection *connection, struct row *row)
{
	const struct exchange *exchange = &connection->exchange;
	bool stalled = row->stall_side;
	/* A side that writes and closes has not waited to be acknowledged. */
	bool parting = connection->ended && connection->ended_by == exchange->breaker && !stalled;

	if (exchange->survived_us)
		row->survived_idle_us = exchange->survived_us;
	if (!stalled && !connection->ended)
		return;
	if (exchange->untested && !parting)
		row->idle_us = exchange->untested_us;
	else
		row->idle_us = MAX((connection->ended && !stalled ? connection->end_us : row->stall_time) -
					   exchange->payload_us, 0);
}

static void describe_exchange(const struct connection *connection, int64_t clock_us, struct row *row)
{
	const struct exchange *exchange = &connection->exchange;
	const struct stream *client = &connection->streams[connection->client];
	const struct stream *server = &connection->streams[server_of(connection)];

	row->client_segments = client->segments;
	row->server_segments = server->segments;
	row->client_retransmits = client->resent_segments;
	row->server_retransmits = server->resent_segments;
	row->resend_runs = (int64_t)client->resend_runs + server->resend_runs;
	if (client->resent_us || server->resent_us)
		row->resend_time = MAX(client->resent_us, server->resent_us);
	if (connection->start_seen && exchange->first_answer_us)
		row->first_byte_us = exchange->first_answer_us - exchange->first_request_us;
	if (!server->in_hole) /* or it has answered, and the answer is what is missing */
		exchange_describe_wait(exchange, client, row->end_time == NULL_INT ? clock_us : row->end_time, row);
	if (client->fin_seen)
		row->server_closed = server->fin_seen || connection->server_reset;
	describe_silences(connection, row);
	describe_round_trips(connection, row);
}

static void describe_path(const struct connection *connection, struct row *row)
{
	const struct leg *stray = connection_stray_answer(connection);
	const struct tunnel *tunnel = connection->tunnel;
	int server = server_of(connection);

	row->next_hop_mac = mac_of(connection->next_hop_mac);
	if (stray)
		row->reply_ip = known_address(&stray->ips[server]);
	for (const struct leg *leg = connection->dialled; leg; leg = leg->inner)
		if (leg->syn_headings & 1 << HEADING_OUT)
			row->left_as = known_address(&leg->ips[server]);
	if (tunnel) {
		row->tunnel = tunnel->kind;
		row->tunnel_from = known_address(server ? &tunnel->from : &tunnel->to);
		row->tunnel_to = known_address(server ? &tunnel->to : &tunnel->from);
	}
}

static void describe_icmp(const struct connection *connection, struct row *row)
{
	if (connection->icmp_error) {
		row->icmp_error = icmp_error_name(connection->icmp_error);
		row->icmp_from = known_address(&connection->icmp_from);
	}
	if (connection->icmp_mtu)
		row->icmp_mtu = MIN(connection->icmp_mtu, INT32_MAX);
}

static void describe_responders(const struct connection *connection, const struct neighbours *neighbours,
				int64_t until_us, struct row *row)
{
	const struct responder *responder = &connection->responder;
	int server = server_of(connection);
	const struct ip *dialled = &connection->dialled->ips[server];
	mac_bits mac = 0;

	if (responder->leg && same_ip(&responder->leg->ips[server], dialled)) {
		mac = responder->mac;
		row->server_mac = mac_of(mac);
		row->second_mac = mac_of(responder->second_mac);
		row->server_ttl = responder->point.ttl;
	}
	row->rival_mac = mac_of(neighbours_rival(neighbours, dialled, mac, connection->start_us, until_us));
}

bool describe(const struct connection *connection, const struct neighbours *neighbours, int64_t clock_us,
	      struct row *row)
{
	*row = ROW_EMPTY;
	row->id = row->first_frame = connection->first_frame;
	row->last_frame = connection->last_frame;
	row->packets = connection->packets;
	row->start_time = connection->start_us;
	row->last_activity = connection->last_us;
	row->direction = direction_of(connection);
	row->server_name = connection->server_name;
	row->one_way = is_one_way(connection);
	describe_ends(connection, row);

	enum handshake handshake = describe_handshake(connection, clock_us, row);
	bool open = row->end_time == NULL_INT;

	describe_data(connection, row);
	opening_describe(&connection->opening, connection->client, row);
	describe_path(connection, row);
	describe_icmp(connection, row);
	describe_responders(connection, neighbours, open ? clock_us : connection->last_us, row);
	if (!row->one_way && (handshake == HANDSHAKE_CONNECTED || handshake == HANDSHAKE_UNSEEN)) {
		describe_stall(connection, row);
		describe_hole(connection, clock_us, row);
		describe_exchange(connection, clock_us, row);
	}
	return open;
}
