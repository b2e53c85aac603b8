/* A connection's first segments, which go to the parsers in wire/, and the rhythm of all the later ones. */
#include <stdlib.h>

#include "http.h"
#include "tracker.h"

static struct conversation *conversation_of(struct tracker *tracker, struct end *end)
{
	struct flow *flow = flow_of(end);

	if (end->side == SERVER && is_here(flow, CLIENT))
		return NULL;
	if (!flow->conversation && !(flow->conversation = calloc(1, sizeof *flow->conversation)))
		tracker->out_of_memory++;
	return flow->conversation;
}

static bool is_wanted_connect(const struct tracker *tracker, struct view bytes)
{
	char target[HTTP_TARGET_BYTES];

	if (!http_connect_target(bytes, target))
		return false;

	const char *colon = strrchr(target, ':');
	return tracker->follows_every_proxy || (colon && port_is_traced(tracker, atoi(colon + 1)));
}

/* A proxy's port need not be traced. Then the connection is known from its CONNECT on. */
static struct end *follow_proxied(struct tracker *tracker, const union event *whole)
{
	const struct payload_event *event = &whole->payload;

	if (!(event->flags & PACKET_FROM_CLIENT) || !(event->flags & PACKET_LEAVING) || event->offset ||
	    !is_wanted_connect(tracker, payload_of(whole)))
		return NULL;

	struct flow *flow = flow_new(tracker, &event->path, event->head.time_ns);
	if (!flow)
		return NULL;

	struct end *client = &flow->ends[CLIENT];
	flow->start_seen = flow->acked = true;
	flow->answer = ANSWER_SYN_ACK;
	memcpy(flow->pod_uid, pod_uid_of(tracker, event->cpu, event->owner.pid), POD_UID_SIZE);
	client->presence = OPEN;
	client->socket = event->socket;
	client->owner = event->owner;
	client->known_ns = event->head.time_ns;
	end_place(tracker, client, &event->path, event->head.netns);
	add_port(tracker->proxy_ports, event->path.destination_port);
	note_server_name(tracker, flow);
	flow_settle(tracker, flow);
	return client;
}

static bool is_its_socket(const struct end *end, uint64_t socket)
{
	return end && (!end->socket || end->socket == socket);
}

void on_segment(struct tracker *tracker, const union event *whole)
{
	const struct payload_event *event = &whole->payload;
	struct end *end = end_find(tracker, &event->path, event->head.netns, OPEN) ?: follow_proxied(tracker, whole);
	struct conversation *conversation = is_its_socket(end, event->socket) ? conversation_of(tracker, end) : NULL;

	if (!conversation)
		return;

	struct opening *opening = &conversation->opening;
	struct segment segment = {
		.time_us = epoch_us(tracker, event->head.time_ns),
		.payload = payload_of(whole),
		.offset = event->offset,
		.acked = event->acked,
		.end = event->flags & PACKET_FROM_CLIENT ? CLIENT : SERVER,
		.from_start = true,
	};
	bool had_finished = opening->tls.stage >= TLS_FINISHED;

	opening_segment(opening, &tracker->hellos, flow_id(tracker, flow_of(end)), CLIENT, &segment);
	if (segment.end != CLIENT || conversation->after_finished_ns)
		return;
	if (had_finished)
		conversation->after_finished_ns = event->head.time_ns;
	else if (opening->tls.stage == TLS_FINISHED)
		conversation->finished_end = event->offset + event->length;
}

void on_exchange(struct tracker *tracker, const struct exchange_event *event)
{
	struct end *end = end_find(tracker, &event->path, event->head.netns, OPEN);

	if (!is_its_socket(end, event->socket) || flow_of(end)->end_reason)
		return;

	struct conversation *conversation = conversation_of(tracker, end);
	if (!conversation || (conversation->witness == end->side && event->head.time_ns < conversation->exchange.head.time_ns))
		return;
	conversation->witness = end->side;
	conversation->exchange = *event;
}
