/* Finding flows, and deciding when each is over. */
#include <stdlib.h>

#include "tracker.h"

/* The ICMP error, drop or errno that explains a failure is reported just after the socket closes. */
#define AFTERMATH_NS (100 * MILLISECOND_NS)
#define SURVEY_PATIENCE_NS (10 * SECOND_NS)
/* connect() takes microseconds to find a route, but its caller can be preempted. */
#define DIAL_PATIENCE_NS SECOND_NS

uint32_t path_hash(const struct tcp_path *path)
{
	uint64_t words[4], hash = (uint32_t)path->source_port << 16 | path->destination_port;

	memcpy(words, path, sizeof words);
	for (int i = 0; i < 4; i++) {
		hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

static struct flow_queue *queue_of(struct tracker *tracker, const struct flow *flow)
{
	return flow->held ? &tracker->held : &tracker->loose;
}

static void evict_oldest(struct tracker *tracker)
{
	struct flow *flow = TAILQ_FIRST(TAILQ_EMPTY(&tracker->loose) ? &tracker->held : &tracker->loose);

	/* One that has ended only leaves a little early. */
	if (flow->held || !flow->end_reason) {
		flow_ends(flow, "evicted", flow->last_ns);
		tracker->evicted++;
	}
	flow_finish(tracker, flow);
}

/* May evict, so no pointer to another flow survives this call. */
struct flow *flow_new(struct tracker *tracker, const struct tcp_path *dialled, uint64_t time_ns)
{
	if (tracker->flow_count >= tracker->max_flows)
		evict_oldest(tracker);

	struct flow *flow = TAILQ_FIRST(&tracker->spare);
	if (flow) {
		TAILQ_REMOVE(&tracker->spare, flow, by_age);
	} else if (!(flow = malloc(sizeof *flow))) {
		tracker->out_of_memory++;
		return NULL;
	}
	memset(flow, 0, sizeof *flow);
	flow->ends[SERVER].side = SERVER;
	flow->ends[CLIENT].presence = flow->ends[SERVER].presence = ABSENT;
	flow->dialled = *dialled;
	flow->start_ns = flow->last_syn_ns = flow->last_ns = flow->quiet_since_ns = time_ns;
	TAILQ_INSERT_TAIL(&tracker->loose, flow, by_age);
	tracker->flow_count++;
	return flow;
}

void end_unplace(struct end *end)
{
	if (end->indexed)
		LIST_REMOVE(end, by_path);
	end->indexed = false;
}

void end_place(struct tracker *tracker, struct end *end, const struct tcp_path *path, uint32_t netns)
{
	end_unplace(end);
	end->path = *path;
	end->netns = netns;
	end->indexed = true;
	LIST_INSERT_HEAD(&tracker->by_path[path_hash(path) % FLOW_BUCKETS], end, by_path);
}

void flow_release(struct flow *flow)
{
	if (flow->conversation)
		opening_release(&flow->conversation->opening);
	free(flow->conversation);
	free(flow->server_name);
	flow->conversation = NULL;
	flow->server_name = NULL;
}

void flow_discard(struct tracker *tracker, struct flow *flow)
{
	flow_release(flow);
	tracker->unasked_routes -= flow->undialled && !flow->route_asked;
	end_unplace(&flow->ends[CLIENT]);
	end_unplace(&flow->ends[SERVER]);
	if (flow->isn_indexed)
		LIST_REMOVE(flow, by_isn);
	TAILQ_REMOVE(queue_of(tracker, flow), flow, by_age);
	TAILQ_INSERT_HEAD(&tracker->spare, flow, by_age);
	tracker->flow_count--;
}

static bool remembers(const struct tracker *tracker, uint32_t key, uint16_t port)
{
	const struct finished_syn *syn = &tracker->finished[key % MEMORY_SLOTS];

	return port && syn->key == key && (syn->ports[0] == port || syn->ports[1] == port);
}

bool syn_is_finished(const struct tracker *tracker, const struct tcp_path *path, uint32_t isn)
{
	return remembers(tracker, isn, path->source_port) ||
	       remembers(tracker, isn ^ path_hash(path), path->source_port);
}

void flow_finish(struct tracker *tracker, struct flow *flow)
{
	/* A lost dial whose SYN was never seen cannot be told from the row that its server's end made. */
	bool is_nameless = flow->lost && flow->ends[CLIENT].indexed && !flow->ends[CLIENT].path.source_port;

	/* That a connect with a route got no further may only mean that its next event was lost. */
	if (flow->undialled && !flow->error && tracker->blind_until_ns > flow->start_ns)
		return flow_discard(tracker, flow);
	if (flow->lost)
		flow_ends(flow, "lost", flow->last_ns);
	if ((flow->reception == RECEPTION_ANSWERED || flow->answer == ANSWER_SYN_ACK) && !flow->held &&
	    flow->due_ns <= tracker->now_ns)
		flow_ends(flow, "server_gave_up", flow->last_ns);
	if (!is_nameless && !flow_append(tracker, flow, tracker->rows))
		tracker->out_of_memory++;
	if (flow->isn_known) {
		/* Our own kernel's numbers are random. A stranger may use one for many connects. */
		uint32_t key = flow->isn ^ (flow->isn_indexed ? 0 : path_hash(&flow->dialled));
		tracker->finished[key % MEMORY_SLOTS] =
			(struct finished_syn){key, {flow->dialled.source_port, flow->translated.source_port}};
	}
	flow_discard(tracker, flow);
}

/* How long a flow with no open socket may still have news. */
static uint64_t patience_ns(const struct flow *flow)
{
	bool client_is_here = flow->ends[CLIENT].presence != ABSENT;
	bool listener_is_busy = flow->reception == RECEPTION_HEARD || flow->reception == RECEPTION_ANSWERED;

	if (flow->undialled)
		return flow->route_asked ? DIAL_PATIENCE_NS : SURVEY_PATIENCE_NS;
	if (listener_is_busy && (!client_is_here || flow->answer_ns))
		return LONGEST_SYN_GAP_NS; /* it may yet be accepted */
	if (!flow->end_reason && !flow->lost)
		return LONGEST_SYN_GAP_NS; /* its SYN was dropped, and may come again */
	if (flow->conntrack_suspect || flow->reception == RECEPTION_HEARD)
		return SURVEY_PATIENCE_NS;
	return flow->answer == ANSWER_SYN_ACK ? 0 : AFTERMATH_NS;
}

/* Call after every change to a flow. It may be gone afterwards. */
void flow_settle(struct tracker *tracker, struct flow *flow)
{
	bool held = (flow->ends[CLIENT].presence | flow->ends[SERVER].presence) & OPEN;

	if (held != flow->held) {
		TAILQ_REMOVE(queue_of(tracker, flow), flow, by_age);
		flow->held = held;
		TAILQ_INSERT_TAIL(queue_of(tracker, flow), flow, by_age);
	}
	if (held)
		return;

	uint64_t wait_ns = patience_ns(flow);
	flow->due_ns = flow->last_ns + wait_ns;
	if (!wait_ns)
		flow_finish(tracker, flow);
}

void end_close(struct tracker *tracker, struct end *end, uint64_t time_ns)
{
	end->presence = CLOSED;
	tracker->closed_ns[path_hash(&end->path) % MEMORY_SLOTS] = time_ns;
}

/* The socket is gone and the event that would have said how was lost. The flow may be gone afterwards. */
void end_lose(struct tracker *tracker, struct end *end)
{
	end->presence = CLOSED;
	flow_of(end)->lost = true;
	flow_settle(tracker, flow_of(end));
}

struct end *end_find(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, int presences)
{
	struct end *end;

	LIST_FOREACH(end, &tracker->by_path[path_hash(path) % FLOW_BUCKETS], by_path)
		if (end->presence & presences && (netns == ANY_NETNS || end->netns == netns) &&
		    !memcmp(&end->path, path, sizeof *path))
			return end;
	return NULL;
}

/* For what was seen in `netns`, which a pod's packets only pass through. */
struct end *end_near(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, int presences)
{
	struct end *end = end_find(tracker, path, netns, presences);

	return end || is_loopback(&path->source) ? end : end_find(tracker, path, ANY_NETNS, presences);
}

/* A dial to `path`'s destination whose SYN has not been seen: that socket's, or with 0 anyone's. */
struct end *dial_find(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, uint64_t socket,
		      int presences)
{
	struct tcp_path key = {.destination = path->destination, .destination_port = path->destination_port};
	struct end *end;

	LIST_FOREACH(end, &tracker->by_path[path_hash(&key) % FLOW_BUCKETS], by_path)
		if (end->presence & presences && end->netns == netns && (!socket || end->socket == socket) &&
		    !memcmp(&end->path, &key, sizeof key))
			return end;
	return NULL;
}

void flow_set_isn(struct tracker *tracker, struct flow *flow, uint32_t isn)
{
	if (!flow->isn_known)
		flow->isn = isn;
	flow->isn_known = true;
	if (flow->isn_indexed || flow->ends[CLIENT].presence == ABSENT)
		return;
	flow->isn_indexed = true;
	LIST_INSERT_HEAD(&tracker->by_isn[flow->isn % FLOW_BUCKETS], flow, by_isn);
}

static bool could_be(const struct flow *flow, const struct tcp_path *path, uint32_t netns)
{
	if (is_loopback(&path->source) && !flow->has_nat && flow->ends[CLIENT].netns != netns)
		return false;
	return flow->answer != ANSWER_SYN_ACK || flow->dialled.source_port == path->source_port ||
	       flow->translated.source_port == path->source_port;
}

/* The flow that sent this SYN. NAT may have changed all of `path`, but it keeps the sequence number. */
struct flow *flow_of_syn(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, uint32_t isn)
{
	struct tcp_path back = reversed(path);
	struct flow *flow;

	LIST_FOREACH(flow, &tracker->by_isn[isn % FLOW_BUCKETS], by_isn)
		if (flow->isn == isn && could_be(flow, path, netns))
			return flow;

	struct end *end = end_near(tracker, &back, netns, ABSENT | OPEN | CLOSED);
	if (!end || flow_of(end)->isn != isn)
		end = end_near(tracker, path, netns, ABSENT);
	return end && flow_of(end)->isn_known && flow_of(end)->isn == isn ? flow_of(end) : NULL;
}

/* Joins two flows that turn out to be the ends of one connection. */
void flow_absorb(struct tracker *tracker, struct flow *flow, struct flow *server_half)
{
	struct end *server = &flow->ends[SERVER], *theirs = &server_half->ends[SERVER];

	end_unplace(server);
	end_unplace(theirs);
	*server = *theirs;
	end_place(tracker, server, &theirs->path, theirs->netns);
	flow->translated = reversed(&server->path);
	flow->has_nat = true; /* though maybe to the same path */
	flow->id = flow->id ?: server_half->id;
	flow->arrived = server_half->arrived;
	flow->reception = server_half->reception;
	flow->drop_reason = flow->drop_reason ?: server_half->drop_reason;
	flow->limit_hit = flow->limit_hit ?: server_half->limit_hit;
	flow->conntrack_suspect = flow->conntrack_suspect ?: server_half->conntrack_suspect;
	flow_discard(tracker, server_half);
}
