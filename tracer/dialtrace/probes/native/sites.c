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

/* A connection is established in an interrupt, on nobody's behalf. Its listener has an owner. */
void note_server_owner(struct tracker *tracker, struct end *server)
{
	struct site *listener = server->owner.pid ? NULL : listener_of(tracker, &server->path, server->netns);

	if (listener)
		server->owner = listener->owner;
}
