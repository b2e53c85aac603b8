/* The life of a socket. Any event may be the first or the last that is seen of it. */
#include <errno.h>

#include "tracker.h"

#define FIRST_EPHEMERAL_PORT 32768
/* A dial that is older has retried, or else the socket's address now means another socket. */
#define FIRST_RETRY_OVERDUE_NS (2 * SECOND_NS)

static const char *const FIN_BY[] = {"client_fin", "server_fin"};
static const char *const RESET_BY[] = {"client_reset", "server_reset"};
static const char *const GIVEN_UP_BY[] = {"client_gave_up", "server_gave_up"};

static bool has_isns(const struct socket_event *event)
{
	switch (event->head.kind) {
	case EVENT_SYN_SENT:
	case EVENT_OPENED:
	case EVENT_RESENT:
		return true;
	case EVENT_CLOSED:
		return event->head.state != STATE_SYN_SENT || event->flags & SOCKET_HAS_SENT;
	}
	return false;
}

static uint32_t client_isn(const struct socket_event *event, enum side side)
{
	return side == CLIENT ? event->isn_sent : event->isn_received;
}

static enum side side_of(struct tracker *tracker, const struct socket_event *event)
{
	const struct tcp_path *path = &event->path;

	if (event->head.state == STATE_SYN_SENT)
		return CLIENT;
	if (event->head.state == STATE_SYN_RECV || listener_of(tracker, path, event->head.netns))
		return SERVER;
	/* Its listener may have closed since. If the other end is here too, that one has been guessed at. */
	struct tcp_path back = reversed(path);
	const struct end *peer = end_find(tracker, &back, event->head.netns, OPEN);
	if (peer)
		return !peer->side;
	return path->source_port < FIRST_EPHEMERAL_PORT && path->destination_port >= FIRST_EPHEMERAL_PORT;
}

/* The flow that already holds the other end of this socket, or its SYN. */
static struct flow *flow_awaiting(struct tracker *tracker, const struct socket_event *event, enum side side)
{
	struct tcp_path back = reversed(&event->path);
	struct flow *flow = NULL;

	if (has_isns(event))
		flow = flow_of_syn(tracker, side == CLIENT ? &event->path : &back, event->head.netns,
				   client_isn(event, side));
	if (!flow) {
		struct end *peer = end_near(tracker, &back, event->head.netns, OPEN | CLOSED);

		if (peer && peer->side != side && !(has_isns(event) && flow_of(peer)->isn_known))
			flow = flow_of(peer);
	}
	if (!flow && !has_isns(event)) {
		struct end *place = end_find(tracker, &event->path, event->head.netns, ABSENT);

		flow = place && place->side == side ? flow_of(place) : NULL;
	}
	return flow;
}

/* Takes on a socket that was not seen to dial: accepted, older than the trace, or its start lost. */
struct end *end_discover(struct tracker *tracker, const struct socket_event *event)
{
	enum side side = side_of(tracker, event);
	struct tcp_path dialled = side == CLIENT ? event->path : reversed(&event->path);
	uint64_t time_ns = event->head.time_ns;

	if (!port_is_traced(tracker, dialled.destination_port) && side == CLIENT)
		return NULL;

	struct flow *flow = flow_awaiting(tracker, event, side);
	if (flow && flow->ends[side].presence != ABSENT)
		return NULL;
	if (!flow) {
		if (!port_is_traced(tracker, dialled.destination_port) ||
		    (has_isns(event) && syn_is_finished(tracker, &dialled, client_isn(event, side))))
			return NULL;
		if (side == SERVER && event->head.kind == EVENT_OPENED)
			flow = inbound_flow_new(tracker, &dialled, event->head.netns, event->isn_received,
						before(time_ns, event->wait_us * 1000ULL));
		else
			flow = flow_new(tracker, &dialled, time_ns);
		if (!flow)
			return NULL;
		flow->start_seen |= event->head.state == STATE_SYN_SENT;
	}

	struct end *end = &flow->ends[side];
	end->presence = OPEN;
	end_place(tracker, end, &event->path, event->head.netns);
	if (side == SERVER) {
		flow_seen_as(flow, &dialled);
		flow->arrived = true;
		flow->reception = RECEPTION_OVER;
		note_server_owner(tracker, end);
	}
	return end;
}

/* A dial now shows its port and sequence number. */
static void identify_dial(struct tracker *tracker, struct end *client, const struct socket_event *event)
{
	struct flow *flow = flow_of(client);
	struct flow *arrival = flow_of_syn(tracker, &event->path, event->head.netns, event->isn_sent);

	if (arrival && arrival != flow && arrival->ends[CLIENT].presence == ABSENT)
		flow_absorb(tracker, flow, arrival);
	flow->dialled = event->path;
	end_place(tracker, client, &event->path, event->head.netns);
	flow_set_isn(tracker, flow, event->isn_sent);
	claim_packet_events(tracker, flow);
}

static bool is_another_socket(const struct end *end, const struct socket_event *event)
{
	const struct flow *flow = flow_of(end);

	if (end->socket && end->socket != event->socket)
		return true;
	return has_isns(event) && flow->isn_known && flow->isn != client_isn(event, end->side);
}

static struct end *end_of(struct tracker *tracker, const struct socket_event *event)
{
	struct end *dial = dial_find(tracker, &event->path, event->head.netns, event->socket, OPEN);

	if (dial && event->head.kind == EVENT_CLOSED && !event->retransmits && !(event->flags & SOCKET_HAS_WAITED) &&
	    event->head.time_ns > flow_of(dial)->start_ns + FIRST_RETRY_OVERDUE_NS) {
		end_lose(tracker, dial);
	} else if (dial && has_isns(event) && syn_is_finished(tracker, &event->path, event->isn_sent)) {
		flow_discard(tracker, flow_of(dial)); /* its server's end has already made the row */
		return NULL;
	} else if (dial) {
		if (has_isns(event))
			identify_dial(tracker, dial, event);
		return dial;
	}
	/* A connect that never got to send may name the very path that it found taken. */
	if (event->head.kind == EVENT_CLOSED && !has_isns(event))
		return NULL;

	struct end *end = end_find(tracker, &event->path, event->head.netns, OPEN);
	if (end && is_another_socket(end, event)) {
		end_lose(tracker, end);
		end = NULL;
	}
	if (!end && has_isns(event) && event->head.state != STATE_CLOSE &&
	    (event->head.state != STATE_SYN_RECV || event->head.kind == EVENT_OPENED))
		end = end_discover(tracker, event);
	return end;
}

static void on_opened(struct end *end, const struct socket_event *event)
{
	struct flow *flow = flow_of(end);

	flow->answer = ANSWER_SYN_ACK;
	flow->acked = true;
	flow->mss = flow->mss ?: event->segment_bytes;
	flow->quiet_since_ns = event->head.time_ns;
	end->measured = true;
	end->retransmits = end->handshake_retransmits = event->retransmits;
	if (end->side == CLIENT) {
		flow->answer_ns = event->head.time_ns;
		flow->syns_sent_again = event->retransmits;
	}
}

static void on_fin(struct flow *flow, enum side sender, uint64_t time_ns)
{
	flow->answer = ANSWER_SYN_ACK;
	flow->ends[!sender].peer_closed = true;
	flow_ends(flow, FIN_BY[sender], time_ns);
	if (flow->conversation)
		opening_close(&flow->conversation->opening, sender);
}

static void on_closed(struct end *end, const struct socket_event *event)
{
	struct flow *flow = flow_of(end);
	uint8_t state = event->head.state;
	uint64_t time_ns = event->head.time_ns;

	/* Only if the FIN's own event was lost, or came before the trace. */
	if (state == STATE_FIN_WAIT1 || state == STATE_FIN_WAIT2 || state == STATE_CLOSING)
		flow_ends(flow, FIN_BY[end->side], time_ns);
	else if (state == STATE_CLOSE_WAIT || state == STATE_LAST_ACK)
		flow_ends(flow, FIN_BY[!end->side], time_ns);
	if (flow->end_reason)
		return;
	flow->error = event->error ?: flow->error;
	if (flow->error == ECONNRESET || flow->error == EPIPE)
		flow_ends(flow, RESET_BY[!end->side], time_ns);
	else if (!flow->error || flow->error == ECONNABORTED)
		flow_ends(flow, RESET_BY[end->side], time_ns);
	else
		flow_ends(flow, GIVEN_UP_BY[end->side], time_ns);
}

static void on_error(struct tracker *tracker, const struct socket_event *event)
{
	struct end *end = dial_find(tracker, &event->path, event->head.netns, event->socket, OPEN) ?:
				  end_find(tracker, &event->path, event->head.netns, OPEN | CLOSED);

	if (!end || end->socket != event->socket || flow_of(end)->error)
		return;
	if (end->presence == OPEN && !flow_of(end)->end_reason)
		flow_of(end)->error = event->error;
	/* A client that calls off its own connect is given ECONNRESET, which is no answer. */
	else if (flow_of(end)->gave_up && end->side == CLIENT && event->error != ECONNRESET)
		dial_error(tracker, end, event->error);
}

void on_socket_event(struct tracker *tracker, const struct socket_event *event)
{
	if (event->head.kind == EVENT_ERROR)
		return on_error(tracker, event);

	struct end *end = end_of(tracker, event);
	if (!end)
		return;

	struct flow *flow = flow_of(end);
	uint64_t time_ns = event->head.time_ns;
	end->socket = event->socket;
	end->known_ns = time_ns;
	end->missed_surveys = 0;
	flow->last_ns = later(flow->last_ns, time_ns);
	if (has_isns(event))
		flow_set_isn(tracker, flow, client_isn(event, end->side));

	switch (event->head.kind) {
	case EVENT_OPENED:
		on_opened(end, event);
		break;
	case EVENT_FIN_SENT:
	case EVENT_FIN_RECEIVED:
		on_fin(flow, event->head.kind == EVENT_FIN_SENT ? end->side : !end->side, time_ns);
		break;
	case EVENT_RESENT:
		note_progress(end, event);
		break;
	case EVENT_CLOSED:
		note_progress(end, event);
		if (event->head.state == STATE_SYN_SENT)
			dial_closed(tracker, end, event);
		else
			on_closed(end, event);
		end_close(tracker, end, time_ns);
		break;
	}
	flow_settle(tracker, flow);
}
