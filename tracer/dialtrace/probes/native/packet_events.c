/* What is known only from packets: arrivals, drops, ICMP errors and NAT. */
#include <errno.h>
#include <netinet/in.h>

#include "tracker.h"

/* No stack resends a SYN this soon, so the two reports are of one packet. */
#define SAME_SYN_NS (100 * MILLISECOND_NS)

static bool is_bare_syn(const struct packet_event *event)
{
	return (event->tcp_flags & (SEGMENT_SYN | SEGMENT_ACK | SEGMENT_RST)) == SEGMENT_SYN;
}

static const char *reason_name(const struct tracker *tracker, uint32_t code)
{
	for (size_t i = 0; i < tracker->reason_count; i++)
		if (tracker->reasons[i].code == code)
			return tracker->reasons[i].name;
	return "UNKNOWN";
}

/* A flow for a SYN from elsewhere, given as it looked on arrival. */
struct flow *inbound_flow_new(struct tracker *tracker, const struct tcp_path *path, uint32_t netns,
			      uint32_t isn, uint64_t time_ns)
{
	const struct packet_event *nat = &tracker->unclaimed[isn % UNCLAIMED_SLOTS].nat;
	bool has_nat = nat->seq == isn && !memcmp(&nat->other, path, sizeof *path);
	struct flow *flow = flow_new(tracker, has_nat ? &nat->path : path, time_ns);
	struct tcp_path back = reversed(path);

	if (!flow)
		return NULL;
	flow->start_seen = true;
	flow->has_nat = has_nat;
	flow->translated = *path;
	flow_set_isn(tracker, flow, isn);
	end_place(tracker, &flow->ends[CLIENT], &flow->dialled, netns);
	end_place(tracker, &flow->ends[SERVER], &back, netns);
	return flow;
}

static void note_nat(struct tracker *tracker, const struct packet_event *event)
{
	struct flow *flow = flow_of_syn(tracker, &event->path, event->head.netns, event->seq);

	if (flow) {
		flow->has_nat = true;
		flow->translated = event->other;
	} else {
		tracker->unclaimed[event->seq % UNCLAIMED_SLOTS].nat = *event;
	}
}

/* Conntrack need not know of a translation: Open vSwitch does it in a zone that the packet has left behind. */
static void note_leaving(struct flow *flow, const struct packet_event *event)
{
	flow_seen_as(flow, &event->path);
	flow->has_left = true;
	flow->left_as = event->path.destination;
}

static void note_tunnel(struct flow *flow, const struct packet_event *event)
{
	if (event->flags & PACKET_IN_UDP)
		flow->tunnel = event->other.destination_port == GENEVE_PORT ? "geneve" : "vxlan";
	else
		flow->tunnel = event->detail == IPPROTO_GRE ? "gre" : "ipip";
	flow->tunnel_from = event->other.source;
	flow->tunnel_to = event->other.destination;
}

static void on_syn_leaving(struct tracker *tracker, const struct packet_event *event)
{
	struct flow *flow = flow_of_syn(tracker, &event->path, event->head.netns, event->seq);

	if (!flow && event->head.kind == EVENT_SYN_LEFT)
		tracker->unclaimed[event->seq % UNCLAIMED_SLOTS].left = *event;
	if (!flow || !is_here(flow, CLIENT))
		return;
	if (event->head.kind == EVENT_SYN_LEFT)
		note_leaving(flow, event);
	else
		note_tunnel(flow, event);
}

/* It has the client's own address, port and sequence number, and the wrong sender. */
static void note_stray_answer(struct flow *flow, const struct packet_event *event)
{
	const struct tcp_path *path = &event->path, *dialled = &flow->dialled;
	const struct tcp_path *sent = flow->has_nat ? &flow->translated : dialled;
	bool is_expected = same_address(&path->source, &sent->destination) && same_address(&path->destination, &sent->source);

	/* Behind NAT the backend's own address is expected, unless it comes all the way to TCP. */
	if (!is_here(flow, CLIENT) || same_address(&path->source, &dialled->destination) ||
	    (is_expected && event->head.kind != EVENT_SYN_ACK_STRAY))
		return;
	flow->has_reply_from = true;
	flow->reply_from = path->source;
}

static void note_drop(struct tracker *tracker, struct flow *flow, const struct packet_event *event)
{
	flow->has_left &= !is_bare_syn(event);
	if (event->flags & PACKET_IN_UDP)
		note_tunnel(flow, event);
	flow->drop_reason = reason_name(tracker, event->detail);
	if (!strcmp(flow->drop_reason, "TCP_LISTEN_OVERFLOW"))
		flow->limit_hit = "listen_queue";
	/* A full table shows as a netfilter drop like any other. A survey tells them apart. */
	if (is_bare_syn(event) && event->flags & PACKET_UNTRACKED && !flow->limit_hit &&
	    !strcmp(flow->drop_reason, "NETFILTER_DROP"))
		flow->conntrack_suspect = event->head.netns;
}

static struct flow *flow_of_arrival(struct tracker *tracker, const struct packet_event *event,
				    const struct tcp_path *path)
{
	struct flow *flow = flow_of_syn(tracker, &event->path, event->head.netns, event->seq);

	if (flow || syn_is_finished(tracker, &event->path, event->seq))
		return flow;
	if (!port_is_traced(tracker, event->path.destination_port) &&
	    !port_is_traced(tracker, path->destination_port))
		return NULL;
	if (event->head.kind == EVENT_DROPPED && !(event->flags & PACKET_RECEIVED)) {
		tracker->unclaimed[event->seq % UNCLAIMED_SLOTS].drop = *event;
		return NULL; /* our own, and its socket will make the row */
	}
	return inbound_flow_new(tracker, path, event->head.netns, event->seq, event->head.time_ns);
}

static void note_listener(struct tracker *tracker, struct flow *flow, const struct packet_event *event,
			  const struct tcp_path *path)
{
	struct end *server = &flow->ends[SERVER];
	struct tcp_path back = reversed(path);

	if (server->presence != ABSENT)
		return;
	end_place(tracker, server, &back, event->head.netns);
	note_server_owner(tracker, server);
	server->known_ns = event->head.time_ns;
	if (event->head.kind == EVENT_SYN_ACK_RESENT) {
		flow->syn_acks_resent++;
		flow->reception = RECEPTION_ANSWERED;
	} else if (flow->reception != RECEPTION_ANSWERED) {
		flow->reception = RECEPTION_HEARD;
		flow->syns_heard++;
	}
}

static void claim_icmp_error(struct tracker *tracker, struct flow *flow);

/* Linux 5.17, and 5.15 with its backport, give IPv4's refusals a reason and IPv6's none. */
static bool is_refusal(struct tracker *tracker, const struct flow *flow, const struct packet_event *event,
		       const struct tcp_path *path)
{
	struct tcp_path back = reversed(path);
	const struct site *site = event->flags & PACKET_DISCARDED ? listener_of(tracker, &back, event->head.netns) : NULL;

	return event->flags & PACKET_DISCARDED && !flow->syns_heard && (!site || site->closed);
}

static void on_syn(struct tracker *tracker, const struct packet_event *event)
{
	const struct tcp_path *path = event->flags & PACKET_NAT ? &event->other : &event->path;
	struct flow *flow = flow_of_arrival(tracker, event, path);
	uint64_t time_ns = event->head.time_ns;

	if (!flow)
		return;

	flow_seen_as(flow, path);

	bool client_is_here = flow->ends[CLIENT].presence != ABSENT;
	if (event->head.kind != EVENT_SYN_ACK_RESENT && !client_is_here &&
	    (!flow->syns_arrived || time_ns > flow->last_syn_ns + SAME_SYN_NS)) {
		flow->syns_arrived++;
		flow->last_syn_ns = time_ns;
	}
	if (flow->ends[CLIENT].presence != CLOSED)
		flow->last_ns = later(flow->last_ns, time_ns);
	switch (is_refusal(tracker, flow, event, path) ? EVENT_SYN_REFUSED : event->head.kind) {
	case EVENT_DROPPED:
		note_drop(tracker, flow, event);
		if (!client_is_here)
			claim_icmp_error(tracker, flow); /* a firewall rejects a SYN and then drops it */
		flow->arrived |= event->flags & PACKET_RECEIVED && address_is_ours(tracker, &path->destination);
		break;
	case EVENT_SYN_REFUSED:
		flow->arrived = true;
		if (!client_is_here && flow->ends[SERVER].presence == ABSENT) {
			flow->answer = ANSWER_RESET;
			flow->reception = RECEPTION_OVER;
			flow_ends(flow, "server_reset", time_ns);
		}
		break;
	default:
		flow->arrived = true;
		note_listener(tracker, flow, event, path);
	}
	flow_settle(tracker, flow);
}

/* The flow of a packet that is not its SYN. */
static struct flow *flow_of_segment(struct tracker *tracker, const struct packet_event *event)
{
	struct tcp_path back = reversed(&event->path);
	int any = ABSENT | OPEN | CLOSED;

	if (event->tcp_flags & SEGMENT_SYN && event->head.kind != EVENT_ICMP)
		return flow_of_syn(tracker, &back, event->head.netns, event->ack - 1);

	struct end *end = end_near(tracker, &event->path, event->head.netns, any) ?:
				  end_near(tracker, &back, event->head.netns, any);
	return end ? flow_of(end) : NULL;
}

static bool is_too_big(const struct packet_event *event)
{
	return is_ipv4(&event->path.source) ? event->icmp_type == 3 && event->icmp_code == 4 :
					      event->icmp_type == 2;
}

struct icmp_meaning {
	const char *name;
	uint16_t error; /* what Linux makes of it */
};

/* RFC 792 and RFC 1812, 5.2.7.1; RFC 4443, 3.1. */
static struct icmp_meaning meaning_of(const struct packet_event *event)
{
	static const struct icmp_meaning ipv4[16] = {
		[0] = {"net_unreachable", ENETUNREACH},   [1] = {"host_unreachable", EHOSTUNREACH},
		[2] = {"other_unreachable", ENOPROTOOPT}, [3] = {"port_unreachable", ECONNREFUSED},
		[6] = {"net_unreachable", ENETUNREACH},   [7] = {"host_unreachable", EHOSTDOWN},
		[9] = {"prohibited", ENETUNREACH},        [10] = {"prohibited", EHOSTUNREACH},
		[11] = {"net_unreachable", ENETUNREACH},  [12] = {"host_unreachable", EHOSTUNREACH},
		[13] = {"prohibited", EHOSTUNREACH},
	}, ipv6[16] = {
		[0] = {"net_unreachable", ENETUNREACH},   [1] = {"prohibited", EACCES},
		[3] = {"host_unreachable", EHOSTUNREACH}, [4] = {"port_unreachable", ECONNREFUSED},
		[5] = {"prohibited", EACCES},             [6] = {"prohibited", EACCES},
	};
	bool is_v4 = is_ipv4(&event->path.source);
	const struct icmp_meaning *meaning = &(is_v4 ? ipv4 : ipv6)[event->icmp_code % 16];

	if (event->icmp_type == (is_v4 ? 3 : 1) && event->icmp_code < 16 && meaning->name)
		return *meaning;
	return (struct icmp_meaning){"other_unreachable", EHOSTUNREACH};
}

const char *icmp_error_of(const struct ip_address *family, uint8_t type, uint8_t code)
{
	struct packet_event error = {.path.source = *family, .icmp_type = type, .icmp_code = code};

	return is_too_big(&error) ? NULL : meaning_of(&error).name;
}

static void on_icmp(struct tracker *tracker, const struct packet_event *event)
{
	/* An ICMP error need quote no more of the TCP header than the ports and sequence number. */
	struct flow *flow = flow_of_syn(tracker, &event->path, event->head.netns, event->seq);

	/* This node made the error, so the SYN went no further. Not every kernel reports that drop. */
	if (flow && (event->flags & (PACKET_LEAVING | PACKET_RECEIVED)) == PACKET_LEAVING && !is_too_big(event))
		flow->has_left = false;
	/* A client on this node tells for itself whether the error reached it. */
	if (event->flags & PACKET_LEAVING && (is_too_big(event) || (flow && flow->ends[CLIENT].presence != ABSENT)))
		return;
	if (is_too_big(event)) {
		if (flow || (flow = flow_of_segment(tracker, event)))
			flow->icmp_mtu = is_ipv4(&event->path.source) ? event->detail & 0xffff : event->detail;
		return;
	}
	if (!flow)
		tracker->unclaimed[event->seq % UNCLAIMED_SLOTS].icmp = *event;
	if (!flow || flow->answer == ANSWER_SYN_ACK)
		return;

	struct icmp_meaning meaning = meaning_of(event);
	flow->icmp_error = meaning.name;
	flow->soft_error = meaning.error;
	flow->icmp_from = event->other.source;
	flow->answer = ANSWER_UNREACHABLE;
	if (flow->end_reason)
		flow->end_reason = "error";
}

void on_packet_event(struct tracker *tracker, const struct packet_event *event)
{
	if (event->head.kind == EVENT_ICMP)
		return on_icmp(tracker, event);
	if (event->head.kind == EVENT_SYN_LEFT || event->head.kind == EVENT_SYN_TUNNELLED)
		return on_syn_leaving(tracker, event);
	if (event->flags & PACKET_NAT && is_bare_syn(event))
		note_nat(tracker, event);
	if (event->head.kind == EVENT_NAT)
		return;
	if (is_bare_syn(event))
		return on_syn(tracker, event);

	/* Firewalls drop stray resets all day, and no connection is the worse for it. */
	struct flow *flow = event->tcp_flags & SEGMENT_RST ? NULL : flow_of_segment(tracker, event);
	if (flow && event->tcp_flags & SEGMENT_SYN && event->flags & PACKET_RECEIVED)
		note_stray_answer(flow, event);
	if (flow && event->head.kind == EVENT_DROPPED)
		note_drop(tracker, flow, event);
}

static bool is_about(const struct flow *flow, const struct packet_event *event)
{
	return event->head.kind && event->seq == flow->isn && event->path.source_port == flow->dialled.source_port;
}

static void claim_icmp_error(struct tracker *tracker, struct flow *flow)
{
	const struct packet_event *earlier = &tracker->unclaimed[flow->isn % UNCLAIMED_SLOTS].icmp;

	if (is_about(flow, earlier))
		on_icmp(tracker, earlier);
}

/* A dial has just shown its sequence number. Its SYN may have been translated, dropped or rejected before. */
void claim_packet_events(struct tracker *tracker, struct flow *flow)
{
	const struct unclaimed *earlier = &tracker->unclaimed[flow->isn % UNCLAIMED_SLOTS];

	if (is_about(flow, &earlier->nat))
		flow_seen_as(flow, &earlier->nat.other);
	if (is_about(flow, &earlier->left))
		note_leaving(flow, &earlier->left);
	if (is_about(flow, &earlier->drop))
		note_drop(tracker, flow, &earlier->drop);
	claim_icmp_error(tracker, flow);
}
