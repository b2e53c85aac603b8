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
		connection->mss = mss;
}

/* What leaves this host has this host's MAC address and TTL, whoever wrote it. */
static void note_responder(struct connection *connection, const struct leg *leg, const struct packet *packet)
{
	struct responder *responder = &connection->responder;
	int server = server_of(connection);
	const struct ip *dialled = &connection->dialled->ips[server];

	if (packet->vantage.heading == HEADING_OUT || !same_ip(&packet->source, dialled))
		return;
	if (!responder->leg || !same_ip(&responder->leg->ips[server], dialled))
		*responder = (struct responder){.leg = leg, .mac = packet->source_mac, .vantage = packet->vantage};
}

static void note_second_responder(struct responder *responder, const struct leg *leg, const struct packet *packet)
{
	const struct vantage *first = &responder->vantage, *now = &packet->vantage;
	bool routed_copy = now->ttl == first->ttl - 1 || now->ttl == first->ttl + 1;

	if (leg == responder->leg && responder->mac && !responder->second_mac && !routed_copy &&
	    now->interface == first->interface && now->heading == first->heading && now->tunnels == first->tunnels)
		responder->second_mac = packet->source_mac;
}

static void on_syn(struct connection *connection, int end, const struct packet *packet, uint32_t place)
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
		connection->start_us = packet->time_us;
		connection->first_heading = packet->vantage.heading;
	}
	connection->headings |= 1 << packet->vantage.heading;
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
	if (connection->has_other_server_isn && packet->ack == connection->other_server_isn + 1)
		*server = (struct stream){.spoke = true, .heard_us = server->heard_us};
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
		return;
	}
	/* haproxy's health checks end the handshake and the connection in one packet. */
	if (!from_server && packet->flags & TCP_ACK)
		connection->handshake_acked = true;
	connection->was_reset = true;
	note_end(connection, end, packet);
	stream_segment(&connection->streams[end], &connection->streams[!end], packet, 0);
}

void connection_segment(struct connection *connection, struct leg *leg, int end, const struct packet *packet,
			struct hellos *hellos)
{
	struct stream *stream = &connection->streams[end], *peer = &connection->streams[!end];
	uint32_t place = place_of(packet, leg->hash);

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
	if (packet->payload.length && connection->tls.stage != TLS_ESTABLISHED)
		tls_segment(&connection->tls, hellos, connection->first_frame, end, stream, packet);
	if (packet->flags & TCP_SYN) {
		if (packet->flags & TCP_ACK)
			on_syn_ack(connection, leg, end, packet, place);
		else
			on_syn(connection, end, packet, place);
		return;
	}
	if (packet->flags & TCP_ACK) {
		if (!connection->handshake_acked && end == connection->client)
			on_client_ack(connection, packet);
		stream_acknowledge(peer, packet);
	}
	stream_segment(stream, peer, packet, place);
	if (packet->flags & TCP_FIN)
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
	connection->unreachable |= about_the_syn && !packet->vantage.tunnels;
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

const struct leg *connection_answer(const struct connection *connection)
{
	const struct leg *dialled = connection->dialled, *found = NULL;

	if (dialled->answer == ANSWER_SYN_ACK || (dialled->answer && !connection->underway))
		return dialled;
	for (const struct leg *leg = dialled->inner; leg; leg = leg->inner) {
		/* A client that retries has not had the answer that an inner leg shows. */
		if (connection->underway ? leg->answer == ANSWER_SYN_ACK
					 : leg->answer && leg->answer_us >= connection->last_syn_us)
			found = found ? found : leg;
	}
	return found;
}
