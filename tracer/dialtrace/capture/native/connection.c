#include "connection.h"

#define FIRST_FLIGHT_BYTES (1u << 20) /* how far past its SYN a client's first captured packet may be */

static bool is_established(const struct connection *connection)
{
	return !connection->start_seen || connection->underway || connection->dialled->answer == ANSWER_SYN_ACK;
}

static bool opens(const struct stream *stream, uint32_t isn) { return stream->started && stream->origin == isn + 1; }

bool connection_owns_syn(const struct connection *connection, int end, const struct packet *packet)
{
	const struct stream *peer = &connection->streams[!end];
	bool from_server = end == server_of(connection);

	if (opens(&connection->streams[end], packet->seq))
		return true;
	if (packet->flags & TCP_ACK)
		return from_server && (!is_established(connection) || opens(peer, packet->ack - 1) ||
				       (connection->start_seen && !connection->streams[end].started));
	/* Both ends may dial at once (RFC 9293, 3.5). */
	return from_server && connection->phase == PHASE_WAITING && !is_established(connection);
}

static void note_mss(struct connection *connection, uint16_t mss)
{
	if (mss && (!connection->mss || mss < connection->mss))
		connection->mss = connection->streams[0].mss = connection->streams[1].mss = mss;
}

/* What leaves this host has this host's MAC address and TTL, whoever wrote it. */
static void note_responder(struct connection *connection, const struct leg *leg, const struct packet *packet)
{
	struct responder *responder = &connection->responder;
	int server = server_of(connection);
	const struct ip *dialled = &connection->dialled->ips[server];

	if (packet->point.heading == HEADING_OUT || !same_ip(&packet->source, dialled))
		return;
	if (!responder->leg || !same_ip(&responder->leg->ips[server], dialled))
		*responder = (struct responder){.leg = leg, .mac = packet->source_mac, .point = packet->point};
}

static void note_second_responder(struct responder *responder, const struct leg *leg, const struct packet *packet)
{
	const struct capture_point *first = &responder->point, *now = &packet->point;
	bool routed_copy = now->ttl == first->ttl - 1 || now->ttl == first->ttl + 1;

	if (leg == responder->leg && responder->mac && !responder->second_mac && !routed_copy &&
	    now->interface == first->interface && now->heading == first->heading && now->tunnels == first->tunnels)
		responder->second_mac = packet->source_mac;
}

static void on_syn(struct connection *connection, struct leg *leg, int end, const struct packet *packet, uint32_t place)
{
	if (!connection->start_seen) {
		connection->start_seen = true;
		connection->client = end;
		connection->start_us = connection->last_syn_us = packet->time_us;
	}
	note_mss(connection, packet->mss);

	bool retry = stream_syn(&connection->streams[end], packet, place);

	if (end != connection->client)
		return;
	if (retry && !connection->handshake_acked) {
		connection->syn_retries += connection->syn_retries < INT32_MAX;
		connection->last_syn_us = MAX(connection->last_syn_us, packet->time_us);
	}
	if (!connection->headings || packet->time_us < connection->start_us) {
		connection->next_hop_mac = packet->destination_mac;
		connection->start_us = packet->time_us;
		connection->first_heading = packet->point.heading;
	}
	connection->headings |= 1 << packet->point.heading;
	leg->syn_headings |= 1 << packet->point.heading;
}

static void on_syn_ack(struct connection *connection, struct leg *leg, int end, const struct packet *packet,
		       uint32_t place)
{
	struct stream *stream = &connection->streams[end];

	if (!connection->start_seen)
		connection->client = !end;
	if (leg->answer != ANSWER_SYN_ACK || packet->time_us < leg->answer_us) {
		leg->answer = ANSWER_SYN_ACK;
		leg->answer_us = packet->time_us;
	}
	leg->answer_headings |= 1 << packet->point.heading;
	note_mss(connection, packet->mss);
	if (end == connection->client) { /* a simultaneous open */
		connection->handshake_acked = connection->underway = true;
	} else if (stream->syn_seen && !opens(stream, packet->seq)) {
		connection->has_other_server_isn = true;
		connection->other_server_isn = packet->seq;
	} else {
		note_responder(connection, leg, packet);
		connection->syn_ack_resent |= stream_syn(stream, packet, place);
	}
	stream_acknowledge(&connection->streams[!end], packet);
}

static void note_end(struct connection *connection, int end, const struct packet *packet)
{
	opening_close(&connection->opening, end);
	if (connection->ended && packet->time_us >= connection->end_us)
		return;
	connection->ended = true;
	connection->ended_by = end;
	connection->ended_by_reset = packet->flags & TCP_RST;
	connection->end_us = packet->time_us;
}

/* A packet of an older connection on the same ports, such as TIME_WAIT's ACK, proves nothing. */
static bool proves_an_answer(const struct connection *connection, int end, const struct packet *packet)
{
	const struct stream *client = &connection->streams[connection->client];

	if (!(packet->flags & TCP_ACK))
		return false;
	if (end == connection->client)
		return packet->seq - client->origin < FIRST_FLIGHT_BYTES;
	return packet->ack - client->origin <= client->next - client->origin;
}

static void on_client_ack(struct connection *connection, const struct packet *packet)
{
	struct stream *server = &connection->streams[server_of(connection)];

	connection->handshake_acked = connection->underway = true;
	if (connection->start_seen) /* no silence begins before it is open */
		connection->exchange.payload_us = MAX(connection->exchange.payload_us, packet->time_us);
	if (connection->has_other_server_isn && packet->ack == connection->other_server_isn + 1)
		*server = (struct stream){.spoke = true, .heard_us = server->heard_us, .mss = server->mss};
}

static void on_reset(struct connection *connection, struct leg *leg, int end, const struct packet *packet)
{
	bool from_server = end == server_of(connection);

	if (from_server)
		note_responder(connection, leg, packet);
	if (!is_established(connection)) {
		if (from_server && leg->answer == ANSWER_NONE) {
			leg->answer = ANSWER_RESET;
			leg->answer_us = packet->time_us;
		}
		leg->answer_rejected |= !from_server && leg->answer == ANSWER_SYN_ACK;
		return;
	}
	/* haproxy's health checks end the handshake and the connection in one packet. */
	if (!from_server && packet->flags & TCP_ACK)
		connection->handshake_acked = true;
	connection->was_reset = true;
	connection->server_reset |= from_server;
	note_end(connection, end, packet);
	stream_segment(&connection->streams[end], &connection->streams[!end], packet, 0);
}

static void read_opening(struct connection *connection, int end, const struct packet *packet, struct hellos *hellos)
{
	const struct stream *stream = &connection->streams[end], *peer = &connection->streams[!end];
	bool syn = packet->flags & TCP_SYN;
	struct segment segment = {
		.time_us = packet->time_us,
		.payload = packet->payload,
		.offset = stream->started && !syn ? packet->seq - stream->origin : 0,
		.acked = peer->started && packet->flags & TCP_ACK ? packet->ack - peer->origin : 0,
		.end = end,
		.from_start = syn || stream->syn_seen,
	};

	opening_segment(&connection->opening, hellos, connection->first_frame, connection->client, &segment);
}

static void on_ack(struct connection *connection, int end, const struct packet *packet)
{
	struct stream *peer = &connection->streams[!end];

	if (!connection->handshake_acked && end == connection->client)
		on_client_ack(connection, packet);
	/* One more than was seen is only a FIN. */
	if (seq_after(packet->ack, peer->next + 1) && seq_after(packet->ack, peer->acked) && peer->started &&
	    !connection->ended)
		exchange_missed_payload(&connection->exchange, end != connection->client, packet->time_us);
	exchange_acknowledge(&connection->exchange, end, packet->ack);
	stream_acknowledge(peer, packet);
}

void connection_segment(struct connection *connection, struct leg *leg, int end, const struct packet *packet,
			struct hellos *hellos)
{
	struct stream *stream = &connection->streams[end], *peer = &connection->streams[!end];
	uint32_t place = packet->payload.length || packet->flags & (TCP_SYN | TCP_FIN) ? place_of(packet, leg->hash) : 0;

	connection->packets++;
	connection->last_frame = packet->frame;
	connection->last_us = MAX(connection->last_us, packet->time_us);
	stream->spoke = true;
	if (!connection->start_seen)
		connection->start_us = MIN(connection->start_us, packet->time_us);
	if (end == server_of(connection) && packet->source_mac != connection->responder.mac)
		note_second_responder(&connection->responder, leg, packet);
	if (packet->flags & TCP_RST) {
		on_reset(connection, leg, end, packet);
		return;
	}
	if (!(packet->flags & TCP_SYN) && !is_established(connection)) {
		if (!proves_an_answer(connection, end, packet))
			return;
		connection->underway = true;
	}

	int64_t bytes_before = stream->bytes;
	bool handshaking = connection->opening.tls.stage < TLS_FINISHED;

	if (packet->payload.length && connection->opening.tls.stage != TLS_ESTABLISHED)
		read_opening(connection, end, packet, hellos);
	if (!(packet->flags & TCP_SYN)) {
		if (packet->flags & TCP_ACK)
			on_ack(connection, end, packet);
		stream_segment(stream, peer, packet, place);
	} else if (packet->flags & TCP_ACK) {
		on_syn_ack(connection, leg, end, packet, place);
	} else {
		on_syn(connection, leg, end, packet, place);
	}
	if (stream->bytes > bytes_before && !connection->ended)
		exchange_payload(&connection->exchange, connection->streams, end, end == connection->client,
				 !handshaking || connection->opening.tls.stage < TLS_FINISHED, packet);
	if ((packet->flags & (TCP_FIN | TCP_SYN)) == TCP_FIN)
		note_end(connection, end, packet);
}

void connection_unsent_syn(struct connection *connection, const struct packet *error)
{
	connection->start_seen = true;
	connection->last_syn_us = error->time_us;
	connection->first_heading = HEADING_OUT;
	connection->headings = 1 << HEADING_OUT;
	stream_start(&connection->streams[connection->client], error->seq + 1, error->time_us);
}

void connection_icmp_error(struct connection *connection, int end, const struct packet *packet)
{
	bool about_the_syn = end == connection->client && opens(&connection->streams[end], packet->seq);

	if (!is_established(connection) && !about_the_syn)
		return;
	connection->last_frame = packet->frame;
	connection->last_us = MAX(connection->last_us, packet->time_us);
	if (packet->icmp_error == ICMP_TOO_BIG) {
		if (packet->icmp_mtu && (!connection->icmp_mtu || packet->icmp_mtu < connection->icmp_mtu))
			connection->icmp_mtu = packet->icmp_mtu;
		return;
	}
	/* An error about a tunnel's own packet goes to the tunnel's endpoint, and the client waits on. */
	connection->unreachable |= about_the_syn && !packet->point.tunnels;
	if (!connection->icmp_error) {
		connection->icmp_error = packet->icmp_error;
		connection->icmp_from = packet->icmp_from;
	}
}

enum phase connection_phase(const struct connection *connection)
{
	if (connection->superseded || connection->was_reset ||
	    (connection->streams[0].fin_seen && connection->streams[1].fin_seen))
		return PHASE_CLOSED;
	if (!connection->start_seen || connection->underway)
		return PHASE_OPEN;
	return connection->dialled->answer == ANSWER_RESET ? PHASE_CLOSED : PHASE_WAITING;
}

/* An answer that is seen only on its way in may have had its address restored, and then been dropped. */
static bool reached_the_client(const struct connection *connection, const struct leg *leg)
{
	bool ignored = connection->last_syn_us > leg->answer_us && leg->answer_headings != 1 << HEADING_IN;

	return leg->answer_rejected || !leg->syn_headings || ignored;
}

const struct leg *connection_stray_answer(const struct connection *connection)
{
	const struct leg *dialled = connection->dialled, *found = NULL;
	int server = server_of(connection);

	for (const struct leg *leg = dialled; leg && !is_established(connection); leg = leg->inner) {
		if (leg->answer != ANSWER_SYN_ACK)
			continue;
		if (same_ip(&leg->ips[server], &dialled->ips[server]))
			return NULL;
		if (!found && reached_the_client(connection, leg))
			found = leg;
	}
	return found;
}

const struct leg *connection_answer(const struct connection *connection)
{
	const struct leg *dialled = connection->dialled, *found = NULL;

	if (dialled->answer == ANSWER_SYN_ACK || (dialled->answer && !connection->underway))
		return dialled;
	if (connection_stray_answer(connection))
		return NULL;
	for (const struct leg *leg = dialled->inner; leg; leg = leg->inner) {
		/* A client that retries has not had the answer that an inner leg shows. */
		if (connection->underway ? leg->answer == ANSWER_SYN_ACK
					 : leg->answer && leg->answer_us >= connection->last_syn_us)
			found = found ? found : leg;
	}
	return found;
}
