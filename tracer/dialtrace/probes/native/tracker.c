#include "tracker.h"

#include <stdlib.h>

#define MAX_LOOKUPS 16384 /* waiting for an answer */
#define EXPIRY_INTERVAL_NS (50 * MILLISECOND_NS)
/* Spaces out the scans of a long queue, so that a SYN flood cannot keep the tracker scanning. */
#define EXPIRY_PAUSE_PER_FLOW_NS 10000

struct tracker *tracker_new(const uint8_t *ports, size_t max_flows)
{
	struct tracker *tracker = calloc(1, sizeof *tracker);

	if (!tracker)
		return NULL;
	memcpy(tracker->ports, ports, sizeof tracker->ports);
	tracker->max_flows = max_flows;
	TAILQ_INIT(&tracker->held);
	TAILQ_INIT(&tracker->loose);
	TAILQ_INIT(&tracker->spare);
	if ((tracker->rows = rows_new()) && (tracker->lookups = lookups_new(MAX_LOOKUPS, keep_lookup, tracker)))
		return tracker;
	tracker_free(tracker);
	return NULL;
}

static void free_flows(struct flow_queue *queue)
{
	for (struct flow *flow = TAILQ_FIRST(queue), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, by_age);
		flow_release(flow);
		free(flow);
	}
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	free_flows(&tracker->held);
	free_flows(&tracker->loose);
	free_flows(&tracker->spare);
	if (tracker->rows)
		rows_free(tracker->rows);
	lookups_free(tracker->lookups);
	hellos_release(&tracker->hellos);
	free(tracker);
}

static void on_clock(struct tracker *tracker, const struct clock_event *event)
{
	size_t waiting = 0;

	tracker->epoch_offset_ns = event->epoch_offset_ns;
	/* Ids count up from the start in microseconds, which a later run has always overtaken. */
	if (!tracker->next_id)
		tracker->next_id = (event->head.time_ns + event->epoch_offset_ns) / 1000;
	lookups_advance(tracker->lookups, epoch_us(tracker, event->head.time_ns));
	if (event->head.time_ns < tracker->next_expiry_ns)
		return;
	for (struct flow *flow = TAILQ_FIRST(&tracker->loose), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, by_age);
		if (flow->due_ns <= event->head.time_ns)
			flow_finish(tracker, flow);
		else
			waiting++;
	}
	tracker->next_expiry_ns = event->head.time_ns + EXPIRY_INTERVAL_NS + waiting * EXPIRY_PAUSE_PER_FLOW_NS;
}

static void on_reason(struct tracker *tracker, const struct reason_event *event)
{
	if (tracker->reason_count == MAX_REASONS)
		return;

	struct reason_event *kept = &tracker->reasons[tracker->reason_count++];
	*kept = *event;
	kept->name[sizeof kept->name - 1] = '\0';
}

/* Spans that one unanswered SYN could live through are joined. */
static void on_overflow(struct tracker *tracker, uint64_t time_ns)
{
	if (!tracker->blind_until_ns || tracker->now_ns > tracker->blind_until_ns + LONGEST_SYN_GAP_NS)
		tracker->blind_from_ns = tracker->now_ns;
	tracker->blind_until_ns = time_ns;
}

void tracker_handle(struct tracker *tracker, const union event *event)
{
	if (event->head.kind == EVENT_OVERFLOW)
		return on_overflow(tracker, event->head.time_ns);
	tracker->now_ns = later(tracker->now_ns, event->head.time_ns);
	tracker->events += event->head.kind < EVENT_KINDS_OF_PROBES && event->head.kind != EVENT_EXCHANGE;
	switch (event->head.kind) {
	case EVENT_DIAL:
		return on_dial(tracker, &event->owner);
	case EVENT_DIAL_FAILED:
		return on_dial_failed(tracker, &event->owner);
	case EVENT_LISTEN:
		return on_listen(tracker, &event->owner);
	case EVENT_UNLISTEN:
		return on_unlisten(tracker, &event->owner);
	case EVENT_CGROUP:
		return on_cgroup(tracker, &event->cgroup);
	case EVENT_SYN_SENT ... EVENT_CLOSED:
		return on_socket_event(tracker, &event->socket);
	case EVENT_SYN_HEARD ... EVENT_NAT:
	case EVENT_SYN_LEFT ... EVENT_SYN_ACK_STRAY:
		return on_packet_event(tracker, &event->packet);
	case EVENT_CONNECT_CALLED:
		return on_connect_called(tracker, &event->owner);
	case EVENT_ROUTE:
		return on_route(tracker, &event->route);
	case EVENT_SEGMENT:
		return on_segment(tracker, event);
	case EVENT_EXCHANGE:
		return on_exchange(tracker, &event->exchange);
	case EVENT_DNS:
	case EVENT_DNS_ERROR:
		return on_dns(tracker, event);
	case EVENT_VRRP:
		return vrrp_note(&tracker->vrrp, payload_of(event), !is_ipv4(&event->payload.path.source));
	case EVENT_NAME:
		return on_name(tracker, &event->name);
	case EVENT_PORT:
		return add_port(tracker->ports, event->port.port);
	case EVENT_READS_PAYLOAD:
		tracker->reads_payload = true;
		tracker->follows_every_proxy = event->head.state;
		return;
	case EVENT_CLOCK:
		return on_clock(tracker, &event->clock);
	case EVENT_REASON:
		return on_reason(tracker, &event->reason);
	case EVENT_ADDRESS:
		site_touch(tracker, ANY_NETNS, &event->packet.path.source, 0);
		return;
	case EVENT_OLD_NAT:
		return on_old_nat(tracker, &event->packet);
	case EVENT_FOUND:
		return on_found(tracker, &event->found);
	case EVENT_NETNS_SURVEYED:
		return on_netns_surveyed(tracker, &event->surveyed);
	case EVENT_SURVEY_DONE:
		return on_survey_done(tracker, event->head.time_ns);
	}
}

bool tracker_snapshot(struct tracker *tracker, struct rows *rows)
{
	struct flow *flow;

	TAILQ_FOREACH(flow, &tracker->held, by_age)
		if (!flow_append(tracker, flow, rows))
			return false;
	TAILQ_FOREACH(flow, &tracker->loose, by_age)
		if (!flow->undialled && !flow_append(tracker, flow, rows))
			return false;
	return true;
}

void tracker_finish(struct tracker *tracker)
{
	struct flow *flow;

	lookups_finish(tracker->lookups, epoch_us(tracker, tracker->now_ns));
	while ((flow = TAILQ_FIRST(&tracker->loose))) {
		if (flow->undialled && !flow->route_asked)
			flow_discard(tracker, flow); /* it was under way as the probes were detached */
		else
			flow_finish(tracker, flow);
	}
	while ((flow = TAILQ_FIRST(&tracker->held))) {
		/* There will be no second survey to confirm that a socket has gone. */
		for (enum side side = CLIENT; side <= SERVER; side++)
			flow->lost |= flow->ends[side].presence == OPEN && flow->ends[side].missed_surveys;
		flow_finish(tracker, flow);
	}
}
