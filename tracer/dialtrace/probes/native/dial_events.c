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

/* Of a process that an event has just named. All zero if it is in no pod. */
const char *pod_uid_of(const struct tracker *tracker, uint16_t cpu, uint32_t pid)
{
	static const char none[POD_UID_SIZE];
	const typeof(*tracker->last_dialler) *dialler = &tracker->last_dialler[cpu % CPU_SLOTS];

	return dialler->pid == pid && dialler->pod_uid[0] ? dialler->pod_uid : none;
}

static struct flow *dial_new(struct tracker *tracker, const struct owner_event *event)
{
	struct flow *flow = flow_new(tracker, &event->path, event->head.time_ns);

	if (!flow)
		return NULL;
	flow->start_seen = flow->start_exact = true;
	memcpy(flow->pod_uid, pod_uid_of(tracker, event->cpu, event->owner.pid), POD_UID_SIZE);

	struct end *client = &flow->ends[CLIENT];
	client->presence = OPEN;
	client->netns = event->head.netns;
	client->socket = event->socket;
	client->owner = event->owner;
	client->known_ns = event->head.time_ns;
	note_server_name(tracker, flow);
	return flow;
}

static size_t error_slot(uint64_t socket)
{
	return (socket * 0x9e3779b97f4a7c15 >> 32) % ERROR_SLOTS;
}

static bool is_no_route(uint16_t error)
{
	return error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN;
}

/* A call is found by its socket alone: another cgroup program may yet change its destination. */
static struct tcp_path key_of_call(const struct owner_event *event)
{
	return (struct tcp_path){.source.words = {event->socket, event->socket >> 32}};
}

/* It is taken for a failure until its dial says otherwise. */
void on_connect_called(struct tracker *tracker, const struct owner_event *event)
{
	struct tcp_path key = key_of_call(event);
	struct end *earlier = end_find(tracker, &key, event->head.netns, CLOSED);

	if (earlier)
		end_unplace(earlier);

	struct flow *flow = port_is_traced(tracker, event->path.destination_port) ? dial_new(tracker, event) : NULL;
	if (!flow)
		return;
	flow->undialled = true;
	tracker->unasked_routes++;
	flow->answer = ANSWER_LOCAL_ERROR;
	flow->ends[CLIENT].presence = CLOSED;
	flow_ends(flow, "error", event->head.time_ns);
	end_place(tracker, &flow->ends[CLIENT], &key, event->head.netns);
	flow_settle(tracker, flow);
}

void on_route(struct tracker *tracker, const struct route_event *event)
{
	struct flow *flow;

	TAILQ_FOREACH(flow, &tracker->loose, by_age) {
		if (!flow->undialled || flow->route_asked || flow->ends[CLIENT].netns != event->head.netns ||
		    !same_address(&flow->dialled.destination, &event->address))
			continue;
		flow->route_asked = true;
		tracker->unasked_routes--;
		flow->error = event->error;
		if (is_no_route(flow->error))
			flow->answer = ANSWER_UNREACHABLE;
		flow_settle(tracker, flow);
	}
}

/* A later event of the same connect tells more. */
static void forget_call(struct tracker *tracker, const struct owner_event *event)
{
	struct tcp_path key = key_of_call(event);
	struct end *call = end_find(tracker, &key, event->head.netns, CLOSED);

	if (call)
		flow_discard(tracker, flow_of(call));
}

void on_dial(struct tracker *tracker, const struct owner_event *event)
{
	const struct tcp_path *path = &event->path;

	forget_call(tracker, event);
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
	forget_call(tracker, event);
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
		/* Between its route and its port, connect() does nothing but look for a free one. */
		flow->answer = ANSWER_LOCAL_ERROR;
		flow->error = event->path.source_port ? 0 : EADDRNOTAVAIL;
		return flow_ends(flow, "error", event->head.time_ns);
	}
	flow_ends(flow, "client_gave_up", event->head.time_ns);
	/* SO_ERROR hands over a soft error too, and the client then closes as if it had given up. */
	if (error || flow->soft_error)
		dial_error(tracker, client, error ?: flow->soft_error);
}
