/* Listeners, addresses and namespaces, in a cache that forgets the least recently seen. */
#include "tracker.h"

/* Addresses are read twice in this time. One that is not renewed, such as a VIP, has moved. */
#define ADDRESS_LIFE_NS (75 * SECOND_NS)

static struct site *set_of(struct tracker *tracker, uint32_t netns, const struct ip_address *address,
			   uint16_t port)
{
	struct tcp_path key = {*address, {{netns}}, port, 0};

	return tracker->sites[path_hash(&key) % SITE_SETS];
}

struct site *site_find(struct tracker *tracker, uint32_t netns, const struct ip_address *address,
		       uint16_t port)
{
	struct site *set = set_of(tracker, netns, address, port);

	for (struct site *site = set; site < set + SITE_WAYS; site++)
		if (site->touched_ns && site->netns == netns && site->port == port &&
		    same_address(&site->address, address))
			return site;
	return NULL;
}

struct site *site_touch(struct tracker *tracker, uint32_t netns, const struct ip_address *address,
			uint16_t port)
{
	struct site *site = site_find(tracker, netns, address, port);

	if (!site) {
		struct site *set = site = set_of(tracker, netns, address, port);

		for (struct site *other = set + 1; other < set + SITE_WAYS; other++)
			if (other->touched_ns < site->touched_ns)
				site = other;
		*site = (struct site){.address = *address, .netns = netns, .port = port};
	}
	site->touched_ns = later(tracker->now_ns, 1);
	return site;
}

struct site *listener_of(struct tracker *tracker, const struct tcp_path *server_path, uint32_t netns)
{
	struct ip_address any_ipv6 = {0}, any_ipv4 = server_path->source;
	uint16_t port = server_path->source_port;
	struct site *site = site_find(tracker, netns, &server_path->source, port);

	any_ipv4.words[3] = 0;
	if (!site && is_ipv4(&any_ipv4))
		site = site_find(tracker, netns, &any_ipv4, port);
	return site ?: site_find(tracker, netns, &any_ipv6, port);
}

bool address_is_ours(struct tracker *tracker, const struct ip_address *address)
{
	struct site *site = site_find(tracker, ANY_NETNS, address, 0);

	return is_loopback(address) || (site && tracker->now_ns - site->touched_ns < ADDRESS_LIFE_NS);
}

static void listener_remove(struct site *site, int place)
{
	site->closed = !--site->listener_count;
	for (; place < site->listener_count; place++)
		site->listeners[place] = site->listeners[place + 1];
}

void listener_add(struct site *site, uint64_t socket, const struct socket_owner *owner)
{
	for (int place = 0; place < site->listener_count; place++)
		if (!socket && site->listeners[place].owner.pid == owner->pid)
			return; /* surveyed again */
	if (site->listener_count == LISTENERS_A_PORT)
		listener_remove(site, 0);
	site->closed = false;
	site->listeners[site->listener_count++] = (struct listener){socket, *owner};
}

void on_listen(struct tracker *tracker, const struct owner_event *event)
{
	const struct tcp_path *path = &event->path;

	if (path->source_port)
		listener_add(site_touch(tracker, event->head.netns, &path->source, path->source_port), event->socket,
			     &event->owner);
}

/* Of those older than the trace, it is the closing process's. Failing that, one that it inherited. */
void on_unlisten(struct tracker *tracker, const struct owner_event *event)
{
	struct site *site = site_find(tracker, event->head.netns, &event->path.source, event->path.source_port);
	int older = -1;

	for (int place = 0; site && place < site->listener_count; place++) {
		const struct listener *listener = &site->listeners[place];

		if (listener->socket == event->socket)
			return listener_remove(site, place);
		if (!listener->socket && (older < 0 || listener->owner.pid == event->owner.pid))
			older = place;
	}
	if (older >= 0)
		listener_remove(site, older);
	else if (site)
		site->closed = !site->listener_count; /* its owner was never found */
}

/* A connection is established in an interrupt, on nobody's behalf. It gets what its listeners agree on. */
void note_server_owner(struct tracker *tracker, struct end *server)
{
	struct site *site = server->owner.comm[0] ? NULL : listener_of(tracker, &server->path, server->netns);

	if (!site || !site->listener_count)
		return;
	server->owner = site->listeners[0].owner;
	for (int place = 1; place < site->listener_count; place++) {
		const struct socket_owner *other = &site->listeners[place].owner;

		if (other->pid != server->owner.pid)
			server->owner.pid = 0;
		if (strncmp(other->comm, server->owner.comm, sizeof other->comm))
			server->owner.comm[0] = '\0';
	}
}
