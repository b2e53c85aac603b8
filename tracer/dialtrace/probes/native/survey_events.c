/*
 * A survey lists a namespace's sockets through sock_diag. It finds connections older than the
 * trace, brings the counters of quiet ones up to date, notices those whose end was lost, and tells
 * whether a full table is why a SYN came to nothing.
 *
 * The probes' events up to a survey's end are handled before it, so it may be the older news.
 */
#include "tracker.h"

/* A handshake that takes longer is worth a look. Most are over well before. */
#define SLOW_HANDSHAKE_NS (200 * MILLISECOND_NS)
/* A SYN cookie leaves no trace until it is acknowledged. By this time it has been, or the SYN is back. */
#define ROUND_TRIP_LIMIT_NS (1250 * MILLISECOND_NS)
/* A listing is not atomic, so once is not proof. */
#define MISSES_TO_BE_GONE 2
#define SYN_ACK_RETRIES 5 /* net.ipv4.tcp_synack_retries, by default */

static const struct ip_address NO_ADDRESS;

static void on_listener(struct tracker *tracker, const struct found_event *event)
{
	const struct socket_event *socket = &event->socket;
	struct site *site = site_find(tracker, socket->head.netns, &socket->path.source, socket->path.source_port);
	bool is_older_than_trace = !site;

	site = site_touch(tracker, socket->head.netns, &socket->path.source, socket->path.source_port);
	if (site->surveyed_ns != socket->head.time_ns) { /* with SO_REUSEPORT there are several */
		site->surveyed_ns = socket->head.time_ns;
		site->earlier_drops = is_older_than_trace ? UINT32_MAX : site->drops;
		site->drops = 0;
		site->full = false;
	}
	site->closed = false;
	site->drops += event->listener_drops;
	site->full |= event->listener_full;
	if (event->owner.pid)
		listener_add(site, 0, &event->owner);
}

static void on_request(struct tracker *tracker, const struct socket_event *socket)
{
	struct end *server = end_find(tracker, &socket->path, socket->head.netns, ABSENT);

	if (server && server->side == SERVER && flow_of(server)->reception != RECEPTION_OVER) {
		server->known_ns = later(server->known_ns, socket->head.time_ns);
		flow_of(server)->reception = RECEPTION_ANSWERED;
	}
}

/* A dial whose SYN was missed cannot be recognised until it retries, so this vouches for all like it. */
static bool may_be_a_known_dial(struct tracker *tracker, const struct socket_event *socket)
{
	struct end *first = dial_find(tracker, &socket->path, socket->head.netns, 0, OPEN);

	for (struct end *end = first; end; end = LIST_NEXT(end, by_path)) {
		if (end->netns != first->netns || memcmp(&end->path, &first->path, sizeof end->path))
			continue;
		if (end->known_ns == socket->head.time_ns)
			break; /* as did an earlier socket of this survey */
		end->known_ns = later(end->known_ns, socket->head.time_ns);
		end->missed_surveys = 0;
	}
	return first;
}

static struct end *end_of_found(struct tracker *tracker, const struct socket_event *socket)
{
	struct end *end = end_find(tracker, &socket->path, socket->head.netns, OPEN);

	if (end || tracker->closed_ns[path_hash(&socket->path) % MEMORY_SLOTS] >= socket->head.time_ns)
		return end;
	if (socket->head.state == STATE_SYN_SENT && may_be_a_known_dial(tracker, socket))
		return NULL;
	/* Making room would only push out another, for the next survey to find. */
	if (tracker->flow_count >= tracker->max_flows) {
		tracker->evicted += !tracker->has_surveyed;
		return NULL;
	}
	return end_discover(tracker, socket);
}

void on_found(struct tracker *tracker, const struct found_event *event)
{
	const struct socket_event *socket = &event->socket;

	if (socket->head.state == STATE_LISTEN)
		return on_listener(tracker, event);
	if (socket->head.state == STATE_SYN_RECV)
		return on_request(tracker, socket);

	struct end *end = end_of_found(tracker, socket);
	if (!end || end->known_ns >= socket->head.time_ns)
		return;

	struct flow *flow = flow_of(end);
	end->known_ns = socket->head.time_ns;
	end->missed_surveys = 0;
	if (event->owner.pid && !end->socket) {
		end->owner = event->owner;
		if (end->side == CLIENT)
			memcpy(flow->pod_uid, event->pod_uid, POD_UID_SIZE - 1);
	}

	bool is_first_look = !flow->start_seen && !flow->ends[CLIENT].measured && !flow->ends[SERVER].measured;
	note_progress(end, socket);
	if (is_first_look)
		flow->quiet_since_ns = later(end->sent_ns, end->received_ns) ?: flow->start_ns;
	if (socket->head.state != STATE_SYN_SENT)
		flow->mss = flow->mss ?: socket->segment_bytes;
	flow_settle(tracker, flow);
}

void on_old_nat(struct tracker *tracker, const struct packet_event *event)
{
	struct tcp_path back = reversed(&event->other);
	struct end *client = end_near(tracker, &event->path, event->head.netns, OPEN);
	struct end *server = end_near(tracker, &back, event->head.netns, OPEN);

	if (client && client->side != CLIENT)
		client = NULL;
	if (server && (server->side != SERVER || flow_of(server)->ends[CLIENT].presence != ABSENT))
		server = NULL;
	if (!client && !server)
		return;

	struct flow *flow = flow_of(client ?: server);
	if (client && server && flow->ends[SERVER].presence == ABSENT)
		flow_absorb(tracker, flow, flow_of(server));
	flow->dialled = event->path;
	flow->translated = event->other;
	flow->has_nat = true;
}

void on_netns_surveyed(struct tracker *tracker, const struct surveyed_event *event)
{
	struct site *site = site_touch(tracker, event->head.netns, &NO_ADDRESS, 0);

	site->surveyed_ns = event->head.time_ns;
	site->full = event->conntrack_full;
	site->earlier_drops = site->drops;
	site->drops = event->listen_drops;
	site->earlier_overflows = site->overflows;
	site->overflows = event->listen_overflows;
}

static const struct site *surveyed(struct tracker *tracker, uint32_t netns, uint64_t start_ns)
{
	const struct site *site = site_find(tracker, netns, &NO_ADDRESS, 0);

	return site && site->surveyed_ns == start_ns ? site : NULL;
}

/* Nothing shows that the listener dropped the SYN, so it answered, and the answer came to nothing. */
static void end_request(struct tracker *tracker, struct flow *flow)
{
	bool was_cookie = flow->reception == RECEPTION_HEARD && flow->syns_heard > 1;

	if (flow->ends[CLIENT].presence == ABSENT && was_cookie) {
		/* The client asked again, so it has reset nothing. Its counters may have told of a drop before. */
		flow->reception = RECEPTION_NONE;
		if (!flow->drop_reason)
			flow->answer = ANSWER_SYN_ACK;
		return;
	}
	flow->reception = RECEPTION_OVER;
	if (flow->ends[CLIENT].presence != ABSENT)
		return;
	flow->answer = ANSWER_SYN_ACK;
	if (tracker->blind_until_ns > flow->ends[SERVER].known_ns)
		flow->lost = true;
	else
		flow_ends(flow, flow->syn_acks_resent < SYN_ACK_RETRIES ? "client_reset" : "server_gave_up",
			  flow->last_ns);
}

/* The listener heard the SYN, and holds no request for it. */
static void judge_reception(struct tracker *tracker, struct flow *flow, uint64_t start_ns)
{
	struct end *server = &flow->ends[SERVER];
	const struct site *listener = listener_of(tracker, &server->path, server->netns);
	const struct site *netns = surveyed(tracker, server->netns, start_ns);
	/* A listener also counts as drops the resets of a balancer's health checks. Its namespace does not. */
	bool is_listed = listener && listener->surveyed_ns == start_ns;
	bool has_dropped = is_listed && listener->drops > listener->earlier_drops;
	bool overflowed = (is_listed && listener->full) || (has_dropped && netns->overflows != netns->earlier_overflows);
	bool is_unanswered = flow->reception == RECEPTION_HEARD && flow->answer != ANSWER_SYN_ACK;

	if (is_unanswered && overflowed) {
		flow->reception = RECEPTION_NONE;
		flow->limit_hit = "listen_queue";
		flow->drop_reason = "TCP_LISTEN_OVERFLOW";
	} else if (is_unanswered && has_dropped && netns->drops != netns->earlier_drops) {
		flow->reception = RECEPTION_NONE;
		flow->drop_reason = "TCP_LISTEN_DROP"; /* as a rule, it has no route back */
	} else if (start_ns > server->known_ns + ROUND_TRIP_LIMIT_NS) {
		end_request(tracker, flow);
	}
}

static bool awaits_listener(const struct flow *flow)
{
	return flow->reception == RECEPTION_HEARD || flow->reception == RECEPTION_ANSWERED;
}

static void review(struct tracker *tracker, struct flow *flow, uint64_t start_ns)
{
	const struct site *netns;
	struct end *server = &flow->ends[SERVER];

	if (flow->conntrack_suspect && (netns = surveyed(tracker, flow->conntrack_suspect, start_ns))) {
		if (netns->full)
			flow->limit_hit = "conntrack";
		flow->conntrack_suspect = 0;
	}
	if (awaits_listener(flow) && server->known_ns < start_ns && surveyed(tracker, server->netns, start_ns))
		judge_reception(tracker, flow, start_ns);
	for (struct end *end = flow->ends; end <= server; end++) {
		if (end->presence != OPEN || end->known_ns >= start_ns || !surveyed(tracker, end->netns, start_ns))
			continue;
		if (++end->missed_surveys >= MISSES_TO_BE_GONE) {
			end->presence = CLOSED;
			flow->lost = true;
		}
	}
	flow_settle(tracker, flow);
}

void on_survey_done(struct tracker *tracker, uint64_t start_ns)
{
	/* Loose ones first: a review may move a held flow among them. */
	struct flow_queue *queues[] = {&tracker->loose, &tracker->held};

	tracker->has_surveyed = true;
	for (int i = 0; i < 2; i++)
		for (struct flow *flow = TAILQ_FIRST(queues[i]), *next; flow; flow = next) {
			next = TAILQ_NEXT(flow, by_age);
			review(tracker, flow, start_ns);
		}
}

void tracker_wants(struct tracker *tracker, void (*want)(void *, uint32_t netns, bool urgent), void *context)
{
	struct flow_queue *queues[] = {&tracker->loose, &tracker->held};
	struct flow *flow;

	for (int i = 0; i < 2; i++)
		TAILQ_FOREACH(flow, queues[i], by_age) {
			const struct end *server = &flow->ends[SERVER];

			if (flow->conntrack_suspect)
				want(context, flow->conntrack_suspect, true);
			if (awaits_listener(flow))
				want(context, server->netns,
				     flow->reception == RECEPTION_HEARD &&
					     tracker->now_ns > server->known_ns + SLOW_HANDSHAKE_NS);
			for (const struct end *end = flow->ends; end <= server; end++)
				if (end->presence == OPEN)
					want(context, end->netns, false);
		}
}
