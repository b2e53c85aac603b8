/* A client's connect(), from the call until it fails. */
#include <errno.h>

#include "tracker.h"

/* A socket that is used again goes on from its last sequence number. A new one at its address does not. */
#define SAME_SOCKET_SEQUENCES (1 << 17)

void on_cgroup(struct tracker *tracker, const struct cgroup_event *event)
{
	typeof(*tracker->last_dialler) *dialler = &tracker->last_dialler[event->cpu % CPU_SLOTS];

	if (event->first || dialler->pid != event->pid) {
		dialler->pid = event->pid;
		dialler->pod_uid[0] = '\0';
	}
	if (!dialler->pod_uid[0]) /* names come innermost first */
		pod_uid_in(event->name, strnlen(event->name, sizeof event->name), dialler->pod_uid);
}

static struct flow *dial_new(struct tracker *tracker, const struct owner_event *event)
{
	typeof(*tracker->last_dialler) *dialler = &tracker->last_dialler[event->cpu % CPU_SLOTS];
	struct flow *flow = flow_new(tracker, &event->path, event->head.time_ns);

	if (!flow)
		return NULL;
	flow->start_seen = flow->start_exact = true;
	if (dialler->pid == event->owner.pid)
		memcpy(flow->pod_uid, dialler->pod_uid, POD_UID_SIZE);

	struct end *client = &flow->ends[CLIENT];
	client->presence = OPEN;
	client->netns = event->head.netns;
	client->socket = event->socket;
	client->owner = event->owner;
	client->known_ns = event->head.time_ns;
	return flow;
}

static size_t error_slot(uint64_t socket)
{
	return (socket * 0x9e3779b97f4a7c15 >> 32) % ERROR_SLOTS;
}

void on_dial(struct tracker *tracker, const struct owner_event *event)
{
	const struct tcp_path *path = &event->path;

	if (!port_is_traced(tracker, path->destination_port))
		return;

	struct end *stale = dial_find(tracker, path, event->head.netns, event->socket, OPEN);
	if (stale)
		end_lose(tracker, stale);
	if (tracker->unreturned[error_slot(event->socket)].socket == event->socket)
		tracker->unreturned[error_slot(event->socket)].socket = 0;

	struct flow *flow = dial_new(tracker, event);
	if (!flow)
		return;

	struct tcp_path key = {.destination = path->destination, .destination_port = path->destination_port};
	end_place(tracker, &flow->ends[CLIENT], &key, event->head.netns);
	flow_settle(tracker, flow);
}

static bool is_no_route(uint16_t error)
{
	return error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN;
}

/* The errors that only come after a SYN, as news of a connect that already has its row. */
static bool follows_a_syn(uint16_t error)
{
	return error == ECONNREFUSED || error == ETIMEDOUT || error == ECONNRESET || error == ECONNABORTED;
}

void on_dial_failed(struct tracker *tracker, const struct owner_event *event)
{
	struct end *unsent = dial_find(tracker, &event->path, event->head.netns, event->socket, CLOSED);
	typeof(*tracker->unreturned) *earlier = &tracker->unreturned[error_slot(event->socket)];
	struct flow *flow = unsent && !flow_of(unsent)->lost ? flow_of(unsent) : NULL;

	/* On a used socket it is a new failure only if the last connect is known to have ended otherwise. */
	if (!flow && event->next_seq) {
		if (earlier->socket != event->socket || event->next_seq - earlier->isn > SAME_SOCKET_SEQUENCES ||
		    follows_a_syn(event->error))
			return;
		if (earlier->error == event->error) {
			earlier->error = 0;
			return;
		}
	}
	if (!flow && !(flow = dial_new(tracker, event)))
		return;
	flow->error = event->error;
	flow->answer = is_no_route(event->error) ? ANSWER_UNREACHABLE : ANSWER_LOCAL_ERROR;
	flow_ends(flow, "error", event->head.time_ns);
	flow_finish(tracker, flow);
}

/* The kernel ended a connect that had sent its SYN. */
void dial_error(struct tracker *tracker, struct end *client, uint16_t error)
{
	struct flow *flow = flow_of(client);
	typeof(*tracker->unreturned) *slot = &tracker->unreturned[error_slot(client->socket)];

	slot->socket = client->socket;
	slot->isn = flow->isn;
	slot->error = flow->error = error;
	if (error == ETIMEDOUT || error == ECONNABORTED)
		return;
	/* ICMP's "port unreachable" is ECONNREFUSED too: its own event, before or after, tells. */
	flow->answer = error == ECONNREFUSED && flow->soft_error != error ? ANSWER_RESET : ANSWER_UNREACHABLE;
	flow->end_reason = flow->answer == ANSWER_RESET ? "server_reset" : "error";
	flow->end_ns = flow->end_ns ?: flow->last_ns;
}

void dial_closed(struct tracker *tracker, struct end *client, const struct socket_event *event)
{
	struct flow *flow = flow_of(client);
	uint16_t error = event->error ?: flow->error;

	flow->gave_up = true;
	flow->soft_error = event->soft_error ?: flow->soft_error;
	if (!(event->flags & SOCKET_HAS_SENT) && !error) {
		flow->answer = ANSWER_LOCAL_ERROR; /* EVENT_DIAL_FAILED follows, with the errno */
		return flow_ends(flow, "error", event->head.time_ns);
	}
	flow_ends(flow, "client_gave_up", event->head.time_ns);
	/* SO_ERROR hands over a soft error too, and the client then closes as if it had given up. */
	if (error || flow->soft_error)
		dial_error(tracker, client, error ?: flow->soft_error);
}
