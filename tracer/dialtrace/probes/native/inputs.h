/*
 * Everything the tracker is told. What user space learns (the clock, sock_diag, the names of drop
 * reasons) is an event like those of the probes, so one stream can be recorded and replayed.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#include "events.h"

enum user_event_kind {
	EVENT_CLOCK = 64,    /* struct clock_event */
	EVENT_REASON,        /* struct reason_event */
	EVENT_ADDRESS,       /* struct packet_event: its source belongs to a traced namespace */
	EVENT_OLD_NAT,       /* struct packet_event: from the conntrack table, so with no sequence number */
	EVENT_FOUND,         /* struct found_event: a socket in a survey, stamped with the survey's start */
	EVENT_NETNS_SURVEYED, /* struct surveyed_event */
	EVENT_SURVEY_DONE,   /* struct event_head, stamped with the survey's start */
	EVENT_OVERFLOW,      /* struct event_head: the buffer was full, from the last event until this time */
	EVENT_PORT,          /* struct port_event: trace this one too */
	EVENT_NAME,          /* struct name_event: keep the lookups of this name and of those that start with it */
	EVENT_ROUTE,         /* struct route_event: what the routing table says of an address */
	EVENT_READS_PAYLOAD, /* struct event_head: the probes do. With a `state`, follow every CONNECT */
};

_Static_assert((int)EVENT_KINDS_OF_PROBES <= (int)EVENT_CLOCK, "the two ranges of kinds overlap");
_Static_assert(offsetof(struct socket_event, acked) == SOCKET_EVENT_BRIEF, "brief events end elsewhere");

struct clock_event {
	struct event_head head;
	__s64 epoch_offset_ns;
};

struct reason_event {
	struct event_head head;
	__u32 code;
	char name[60];
};

struct port_event {
	struct event_head head;
	__u32 port, unused;
};

struct name_event {
	struct event_head head;
	char name[256]; /* empty for every name */
};

struct route_event {
	struct event_head head;
	struct ip_address address;
	__u32 error, unused;
};

#define POD_UID_SIZE 40

struct found_event {
	struct socket_event socket; /* `probes` also counts the timeouts of unacknowledged data */
	struct socket_owner owner;
	char pod_uid[POD_UID_SIZE];
	__u32 listener_drops;
	__u32 listener_full;
	__u32 inode;
};

struct surveyed_event {
	struct event_head head;
	__u32 conntrack_full;
	__u32 listen_overflows;
	__u32 listen_drops; /* for any reason */
};

union event {
	struct event_head head;
	struct owner_event owner;
	struct cgroup_event cgroup;
	struct socket_event socket;
	struct packet_event packet;
	struct clock_event clock;
	struct reason_event reason;
	struct found_event found;
	struct surveyed_event surveyed;
	struct port_event port;
	struct name_event name;
	struct route_event route;
	struct exchange_event exchange;
	struct {
		struct payload_event payload;
		__u8 payload_bytes[PAYLOAD_BYTES];
	};
};

/* Events end to end. */
struct event_log {
	char *bytes;
	size_t size, capacity;
};

/* False when out of memory. */
bool event_log_add(struct event_log *log, const void *event, size_t size);
void event_log_free(struct event_log *log);

/* Copies out the event at `bytes`, padded with zeros. Returns its size, or 0 if it is malformed. */
size_t event_read(union event *event, const void *bytes, size_t available);

/* Finds a pod's UID in a cgroup's name or path. Leaves `uid` alone and returns false if none. */
bool pod_uid_in(const char *cgroup, size_t size, char uid[POD_UID_SIZE]);
