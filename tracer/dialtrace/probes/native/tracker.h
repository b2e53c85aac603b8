/* Turns events into flow rows. It does no I/O and reads no clock, and all its state is bounded. */
#pragma once

#include "flow.h"
#include "lookups.h"
#include "row.h"
#include "vrrp.h"

#define FLOW_BUCKETS (1 << 16)
#define MEMORY_SLOTS (1 << 16)
#define SITE_SETS 4096
#define SITE_WAYS 4
#define UNCLAIMED_SLOTS 1024
#define ERROR_SLOTS 4096
#define LISTENERS_A_PORT 4
#define CPU_SLOTS 1024
#define MAX_REASONS 512
#define MAX_NAMES 64
#define POD_SLOTS 1024

#define ANY_NETNS 0

/* Linux waits at most 64 s between SYNs by default, and its timers run up to an eighth late. */
#define LONGEST_SYN_GAP_NS (75 * SECOND_NS)

/* A listener (netns, address, port), an address of this node, or a namespace. */
struct site {
	struct ip_address address;
	uint32_t netns;
	uint16_t port;
	bool closed; /* its last listener was seen to close */
	bool full; /* a listener's accept queue, or a namespace's conntrack table */
	/* With SO_REUSEPORT there are several, oldest first. A survey does not tell `socket`. */
	struct listener {
		uint64_t socket;
		struct socket_owner owner;
	} listeners[LISTENERS_A_PORT];
	uint8_t listener_count;
	uint32_t drops, earlier_drops; /* at the last two surveys */
	uint32_t overflows, earlier_overflows; /* those of a namespace's drops that met a full accept queue */
	uint64_t touched_ns, surveyed_ns;
};

TAILQ_HEAD(flow_queue, flow);

struct tracker {
	uint8_t ports[65536 / 8];
	uint8_t proxy_ports[65536 / 8]; /* where some connections are followed, and others are not */
	bool reads_payload, follows_every_proxy;
	size_t max_flows, flow_count, unasked_routes;
	struct rows *rows;
	uint64_t now_ns, next_expiry_ns;
	uint64_t blind_from_ns, blind_until_ns; /* around the latest events to be lost */
	int64_t epoch_offset_ns, next_id;
	uint64_t events, evicted, out_of_memory;
	bool has_surveyed;

	struct flow_queue held, loose, spare;
	LIST_HEAD(, end) by_path[FLOW_BUCKETS];
	LIST_HEAD(, flow) by_isn[FLOW_BUCKETS]; /* flows whose client is here */

	/* What is remembered of finished flows, so that late news of one does not start another. */
	struct finished_syn {
		uint32_t key;
		uint16_t ports[2]; /* the client's, before and after NAT */
	} finished[MEMORY_SLOTS];
	uint64_t closed_ns[MEMORY_SLOTS]; /* by path */
	struct {
		uint64_t socket;
		uint32_t isn;
		uint16_t error;
	} unreturned[ERROR_SLOTS]; /* errors that connect() may yet return */

	/* News of SYNs with no flow yet: on their way to a pod here, or from a dial not yet identified. */
	struct unclaimed {
		struct packet_event nat, drop, icmp, left;
	} unclaimed[UNCLAIMED_SLOTS];
	struct site sites[SITE_SETS][SITE_WAYS];
	struct {
		uint32_t pid;
		char pod_uid[POD_UID_SIZE];
	} last_dialler[CPU_SLOTS];
	struct reason_event reasons[MAX_REASONS];
	size_t reason_count;

	struct hellos hellos;
	struct lookups *lookups;
	struct lookup_policy {
		char names[MAX_NAMES][sizeof(((struct name_event *)0)->name)];
		size_t name_count;
		bool keeps_others;
		int64_t second; /* in which `others` were kept */
		uint32_t others;
		uint64_t left_out;
		char pod_uids[POD_SLOTS][POD_UID_SIZE]; /* by the tag of their askers */
	} lookup_policy;
	struct vrrp vrrp;
};

/* tracker.c */
struct tracker *tracker_new(const uint8_t *ports, size_t max_flows);
void tracker_free(struct tracker *tracker);
void tracker_handle(struct tracker *tracker, const union event *event);
bool tracker_snapshot(struct tracker *tracker, struct rows *rows);
void tracker_finish(struct tracker *tracker);

static inline bool has_port(const uint8_t *ports, uint16_t port)
{
	return ports[port / 8] >> port % 8 & 1;
}

static inline void add_port(uint8_t *ports, uint16_t port)
{
	ports[port / 8] |= 1 << port % 8;
}

static inline bool port_is_traced(const struct tracker *tracker, uint16_t port)
{
	return has_port(tracker->ports, port);
}

static inline int64_t flow_id(struct tracker *tracker, struct flow *flow)
{
	return flow->id = flow->id ?: ++tracker->next_id;
}

static inline int64_t epoch_us(const struct tracker *tracker, uint64_t time_ns)
{
	return time_ns ? (int64_t)((time_ns + tracker->epoch_offset_ns) / 1000) : NULL_INT;
}

/* The bytes that came with a payload event. */
static inline struct view payload_of(const union event *event)
{
	uint32_t captured = event->head.size > sizeof event->payload ? event->head.size - sizeof event->payload : 0;

	return (struct view){event->payload_bytes, MIN(captured, event->payload.length), event->payload.length};
}

/* flow_table.c */
uint32_t path_hash(const struct tcp_path *path);
struct flow *flow_new(struct tracker *tracker, const struct tcp_path *dialled, uint64_t time_ns);
void flow_release(struct flow *flow);
void flow_discard(struct tracker *tracker, struct flow *flow);
void flow_finish(struct tracker *tracker, struct flow *flow);
void flow_settle(struct tracker *tracker, struct flow *flow);
void flow_set_isn(struct tracker *tracker, struct flow *flow, uint32_t isn);
void flow_absorb(struct tracker *tracker, struct flow *flow, struct flow *server_half);
struct flow *flow_of_syn(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, uint32_t isn);
bool syn_is_finished(const struct tracker *tracker, const struct tcp_path *path, uint32_t isn);
void end_place(struct tracker *tracker, struct end *end, const struct tcp_path *path, uint32_t netns);
void end_unplace(struct end *end);
void end_close(struct tracker *tracker, struct end *end, uint64_t time_ns);
void end_lose(struct tracker *tracker, struct end *end);
struct end *end_find(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, int presences);
struct end *end_near(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, int presences);
struct end *dial_find(struct tracker *tracker, const struct tcp_path *path, uint32_t netns, uint64_t socket,
		      int presences);

/* sites.c */
struct site *site_find(struct tracker *tracker, uint32_t netns, const struct ip_address *address,
		       uint16_t port);
struct site *site_touch(struct tracker *tracker, uint32_t netns, const struct ip_address *address,
			uint16_t port);
struct site *listener_of(struct tracker *tracker, const struct tcp_path *server_path, uint32_t netns);
bool address_is_ours(struct tracker *tracker, const struct ip_address *address);
void listener_add(struct site *site, uint64_t socket, const struct socket_owner *owner);
void on_listen(struct tracker *tracker, const struct owner_event *event);
void on_unlisten(struct tracker *tracker, const struct owner_event *event);
void note_server_owner(struct tracker *tracker, struct end *server);

/* dial_events.c */
void on_cgroup(struct tracker *tracker, const struct cgroup_event *event);
const char *pod_uid_of(const struct tracker *tracker, uint16_t cpu, uint32_t pid);
void on_connect_called(struct tracker *tracker, const struct owner_event *event);
void on_route(struct tracker *tracker, const struct route_event *event);
void on_dial(struct tracker *tracker, const struct owner_event *event);
void on_dial_failed(struct tracker *tracker, const struct owner_event *event);
void dial_closed(struct tracker *tracker, struct end *client, const struct socket_event *event);
void dial_error(struct tracker *tracker, struct end *client, uint16_t error);

/* socket_events.c */
void on_socket_event(struct tracker *tracker, const struct socket_event *event);
struct end *end_discover(struct tracker *tracker, const struct socket_event *event);

/* segment_events.c */
void on_segment(struct tracker *tracker, const union event *event);
void on_exchange(struct tracker *tracker, const struct exchange_event *event);

/* lookup_events.c */
bool keep_lookup(void *tracker, struct lookup_row *row, const struct asker *asker);
void on_name(struct tracker *tracker, const struct name_event *event);
void on_dns(struct tracker *tracker, const union event *event);
void note_server_name(struct tracker *tracker, struct flow *flow);

/* conversation_row.c */
void fill_conversation(struct row *row, const struct tracker *tracker, const struct flow *flow);

/* progress.c */
void note_progress(struct end *end, const struct socket_event *event);

/* packet_events.c */
void on_packet_event(struct tracker *tracker, const struct packet_event *event);
const char *icmp_error_of(const struct ip_address *family, uint8_t type, uint8_t code); /* NULL: too big */
void claim_packet_events(struct tracker *tracker, struct flow *flow);
struct flow *inbound_flow_new(struct tracker *tracker, const struct tcp_path *path, uint32_t netns,
			      uint32_t isn, uint64_t time_ns);

/* survey_events.c */
void on_found(struct tracker *tracker, const struct found_event *event);
void on_old_nat(struct tracker *tracker, const struct packet_event *event);
void on_netns_surveyed(struct tracker *tracker, const struct surveyed_event *event);
void on_survey_done(struct tracker *tracker, uint64_t start_ns);
/* Tells `want` each namespace with something to survey, maybe many times, and whether it is urgent. */
void tracker_wants(struct tracker *tracker, void (*want)(void *, uint32_t netns, bool urgent), void *context);

/* flow_row.c */
bool flow_append(struct tracker *tracker, struct flow *flow, struct rows *rows);
