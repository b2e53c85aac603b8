#include "nat.h"

#include "legs.h"

#define AWAITING_ARP_US (3500 * MILLISECOND_US) /* Linux holds a packet for three tries, a second apart */
#define CROSSING_A_HOST_US (100 * MILLISECOND_US)
#define BACK_TO_BACK_US (5 * MILLISECOND_US)
#define HAND_PICKED_BELOW (1u << 17) /* one random number in 30,000 is this small */

static int64_t apart_us(int64_t a, int64_t b) { return a > b ? a - b : b - a; }

static bool is_current(const struct sighting *sighting)
{
	return sighting->connection && sighting->connection->first_frame == sighting->owner;
}

static bool has_room(const struct connection *connection)
{
	int count = 0;

	for (const struct leg *leg = connection->dialled; leg; leg = leg->inner)
		count++;
	return count < MAX_LEGS && !connection->superseded;
}

static bool has_moved(const struct capture_point *from, const struct capture_point *to)
{
	return from->interface != to->interface || from->heading != to->heading || from->tunnels != to->tunnels ||
	       from->ttl == to->ttl + 1 || from->ttl + 1 == to->ttl;
}

/* The first SYN may come out of the ARP queue after its retries have gone in. */
static bool shares_timestamp(const struct sighting *sighting, const struct packet *packet)
{
	uint32_t behind_ms = sighting->timestamp - packet->timestamp;

	return !behind_ms || (is_bare_syn(packet) && sighting->connection->syn_retries &&
			      behind_ms < AWAITING_ARP_US / MILLISECOND_US);
}

static bool is_same_packet(const struct sighting *sighting, const struct packet *packet)
{
	const struct leg *leg = sighting->leg;
	const struct connection *connection = sighting->connection;
	int from = sighting->end, client = connection->client;
	bool from_client = from == client;
	const struct ip *client_ip = from_client ? &packet->source : &packet->destination;
	const struct ip *server_ip = from_client ? &packet->destination : &packet->source;
	uint16_t client_port = from_client ? packet->source_port : packet->destination_port;
	uint16_t server_port = from_client ? packet->destination_port : packet->source_port;
	bool same_server = leg_end_is(leg, !client, server_ip, server_port);
	bool same_client_ip = same_ip(&leg->ips[client], client_ip),
	     same_client_port = leg->ports[client] == client_port;
	bool random = packet->seq >= HAND_PICKED_BELOW, same_id = packet->ip_id == sighting->ip_id;
	bool moved = has_moved(&sighting->point, &packet->point);
	bool related = same_server || same_client_port;
	int64_t gap_us = apart_us(packet->time_us, sighting->time_us);

	if (same_server && same_client_ip)
		return false; /* the client's next connection */
	if (is_bare_syn(packet) && connection->dialled->answer && packet->time_us > connection->dialled->answer_us &&
	    !connection->syn_retries)
		return false; /* a SYN is translated before it is answered */
	if (packet->timestamp && sighting->timestamp) {
		if (!shares_timestamp(sighting, packet))
			return false;
		if (random)
			return gap_us < AWAITING_ARP_US && (moved || related || same_id);
	}
	if (moved && random && same_id && packet->ip_id && related)
		return gap_us < AWAITING_ARP_US;
	if (moved)
		return gap_us < CROSSING_A_HOST_US && (random ? same_id || related : same_id && related);
	return gap_us < BACK_TO_BACK_US && random && same_id && same_client_port && (same_client_ip || same_server);
}

/* A backend's answer that comes back without its address restored, which the client cannot use. */
static bool find_untranslated_answer(struct nat *nat, const struct packet *packet, struct translation *translation)
{
	const struct sighting *syn = syn_slot(nat, packet->ack - 1);

	if (!is_current(syn) || syn->seq != packet->ack - 1 || syn->seq < HAND_PICKED_BELOW ||
	    apart_us(packet->time_us, syn->time_us) > AWAITING_ARP_US || !has_room(syn->connection) ||
	    !leg_end_is(syn->leg, syn->end, &packet->destination, packet->destination_port))
		return false;
	*translation = (struct translation){syn->connection, !syn->end, false};
	return true;
}

bool nat_find(struct nat *nat, const struct packet *packet, struct translation *translation)
{
	const struct sighting *sighting = slot_of(nat, packet);

	if (sighting->seq != packet->seq || sighting->ack != packet->ack || !is_current(sighting) ||
	    !has_room(sighting->connection) || !is_same_packet(sighting, packet))
		return packet->flags & TCP_SYN && packet->flags & TCP_ACK &&
		       find_untranslated_answer(nat, packet, translation);

	struct connection *connection = sighting->connection;
	bool outermost;

	/* What the client sends is seen first as it dialled; what the server sends is seen so last. */
	if (connection->start_seen)
		outermost = is_bare_syn(packet) && packet->time_us < connection->dialled->first_us;
	else if (sighting->end == connection->client)
		outermost = packet->time_us < sighting->time_us;
	else
		outermost = packet->time_us >= sighting->time_us;
	*translation = (struct translation){connection, sighting->end, outermost};
	return true;
}
