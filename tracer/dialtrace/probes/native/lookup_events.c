/* DNS messages, which go to wire/lookups.c. */
#include <stdlib.h>

#include "tracker.h"

#define OTHER_LOOKUPS_A_SECOND 200
#define PASSING_THROUGH UINT64_MAX /* the tag of a query that was seen only after NAT */


void on_name(struct tracker *tracker, const struct name_event *event)
{
	struct lookup_policy *policy = &tracker->lookup_policy;

	if (!event->name[0])
		policy->keeps_others = true;
	else if (policy->name_count < MAX_NAMES)
		memcpy(policy->names[policy->name_count++], event->name, sizeof event->name - 1);
}

/* A resolver's search list adds its domains to a name. */
static bool is_listed(const struct lookup_policy *policy, const char *name)
{
	for (size_t index = 0; index < policy->name_count; index++) {
		size_t size = strlen(policy->names[index]);

		if (!strncmp(name, policy->names[index], size) && (!name[size] || name[size] == '.'))
			return true;
	}
	return false;
}

static bool has_room_for_another(struct lookup_policy *policy, int64_t second)
{
	if (second != policy->second)
		policy->others = 0;
	policy->second = second;
	policy->left_out += policy->others >= OTHER_LOOKUPS_A_SECOND;
	return policy->others++ < OTHER_LOOKUPS_A_SECOND;
}

static uint64_t tag_of(const char *pod_uid)
{
	uint64_t words[POD_UID_SIZE / 8], tag = 0;

	memcpy(words, pod_uid, sizeof words);
	for (size_t index = 0; index < COUNT_OF(words); index++)
		tag = mix(tag, words[index]);
	return pod_uid[0] ? tag : 0;
}

bool keep_lookup(void *context, struct lookup_row *row, const struct asker *asker)
{
	struct tracker *tracker = context;
	struct lookup_policy *policy = &tracker->lookup_policy;
	const char *pod_uid = policy->pod_uids[asker->tag % POD_SLOTS];

	if (asker->tag == PASSING_THROUGH)
		return false;
	if (asker->tag && tag_of(pod_uid) == asker->tag)
		row->pod = pod_uid; /* probes/pods.py puts the name in its place */
	return is_listed(policy, row->name) ||
	       (policy->keeps_others && has_room_for_another(policy, tracker->now_ns / SECOND_NS));
}

static struct asker asker_of(struct tracker *tracker, const struct payload_event *event)
{
	const char *pod_uid = pod_uid_of(tracker, event->cpu, event->owner.pid);
	struct asker asker = {.pid = event->owner.pid, .host = event->head.netns, .tag = tag_of(pod_uid)};

	memcpy(asker.comm, event->owner.comm, sizeof asker.comm);
	if (asker.tag)
		memcpy(tracker->lookup_policy.pod_uids[asker.tag % POD_SLOTS], pod_uid, POD_UID_SIZE);
	return asker;
}

static void address_packet(struct dns_packet *packet, const struct tcp_path *path)
{
	memcpy(packet->source.ip, &path->source, sizeof packet->source.ip);
	memcpy(packet->destination.ip, &path->destination, sizeof packet->destination.ip);
	packet->source.port = path->source_port;
	packet->destination.port = path->destination_port;
}

void on_dns(struct tracker *tracker, const union event *whole)
{
	const struct payload_event *event = &whole->payload;
	struct dns_packet packet = {
		.time_us = epoch_us(tracker, later(event->head.time_ns, 1)),
		.payload = payload_of(whole),
		.tcp = event->flags & PACKET_TCP,
		.asker = asker_of(tracker, event),
	};
	struct tcp_path path = packet.tcp && !(event->flags & PACKET_LEAVING) ? reversed(&event->path) : event->path;

	address_packet(&packet, &path);
	if (event->head.kind == EVENT_DNS_ERROR) {
		const char *error = icmp_error_of(&path.source, event->icmp_type, event->icmp_code);

		packet.asker.tag = PASSING_THROUGH; /* this node's own queries are seen even when it drops them */
		if (error)
			lookups_error(tracker->lookups, &packet, error);
		return;
	}
	if (!(event->flags & PACKET_RECEIVED))
		lookups_packet(tracker->lookups, &packet);
	if (event->flags & PACKET_NAT) {
		address_packet(&packet, &event->other);
		packet.place = 1;
		packet.asker.tag = PASSING_THROUGH;
		lookups_packet(tracker->lookups, &packet);
	}
}

void note_server_name(struct tracker *tracker, struct flow *flow)
{
	const char *name = lookups_name_of(tracker->lookups, flow->ends[CLIENT].netns,
					   (const uint8_t *)&flow->dialled.source,
					   (const uint8_t *)&flow->dialled.destination, epoch_us(tracker, flow->start_ns));

	if (name && !(flow->server_name = strdup(name)))
		tracker->out_of_memory++;
}
