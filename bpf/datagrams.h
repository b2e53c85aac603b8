/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The DNS queries of this node's sockets with their answers, and VRRP advertisements. */

#define DNS_PORT 53
#define DNS_POD_PORT 5353 /* OpenShift's. Multicast DNS has it at both ends */
#define DNS_BYTES 512
#define VRRP_HEADER_BYTES 8

INLINE int is_resolvers(__u16 port, __u16 other_port)
{
	return port == DNS_PORT || (port == DNS_POD_PORT && other_port != DNS_POD_PORT);
}

INLINE int is_query(__u64 udp)
{
	__u32 ports = NET32(read_u32(udp));

	return is_resolvers(ports, ports >> 16);
}

/* False if its namespace is not traced. */
INLINE int read_datagram(struct payload_event *event, const struct probe_settings *wanted, __u64 skb, __u64 ip,
			 __u64 udp)
{
	event->head.netns = netns_of_packet(skb);
	read_ip_addresses(&event->path, ip);
	read_ports(&event->path, udp);
	event->length = bytes_between(udp + UDP_HEADER_BYTES, packet_end(skb));
	return netns_is_traced(wanted, event->head.netns);
}

/* Of a query that is only passing through, the answer would not be seen. */
INLINE void report_query(void *ctx, const struct probe_settings *wanted, struct cpu_notes *noted, __u64 skb,
			 __u64 ip, __u64 udp)
{
	if (!wanted->reads_payload)
		return;

	struct payload_event event = {.head.kind = EVENT_DNS, .flags = PACKET_LEAVING};
	struct packet packet = {.skb = skb, .reader = READ_LINEAR};
	__u64 sk = read_u64(skb + AT(sk_buff, sk)), conntrack = conntrack_of(skb);
	__u32 start = read_u32(udp + UDP_HEADER_BYTES);
	int is_traced = read_datagram(&event, wanted, skb, ip, udp);

	if (read_u32(skb + AT(sk_buff, skb_iif))) {
		/* A pod's query is translated by its host, straight after it was sent. */
		if (start != noted->last_query || !is_translated(conntrack))
			return;
		event.flags |= PACKET_RECEIVED;
	} else if (sk && is_traced) {
		noted->last_query = start;
		read_sender(ctx, &event, sk);
	} else {
		return;
	}
	if (has_nat(conntrack)) {
		read_translation(&event.path, &event.other, conntrack);
		event.flags |= PACKET_NAT;
	}
	emit_payload(ctx, &event, &packet, udp + UDP_HEADER_BYTES, DNS_BYTES);
}

INLINE void report_answer(void *ctx, const struct probe_settings *wanted, const struct packet *packet, __u64 ip,
			  __u64 udp)
{
	struct payload_event event = {.head.kind = EVENT_DNS};
	__u64 at = ip;

	if (skip_ip_header(&at) == PROTOCOL_UDP && read_datagram(&event, wanted, packet->skb, ip, udp))
		emit_payload(ctx, &event, packet, udp + UDP_HEADER_BYTES, DNS_BYTES);
}

/* A query may never reach a device. An answer may come when its client has what it wanted, and has gone. */
INLINE void report_dropped_datagram(void *ctx, const struct probe_settings *wanted, struct cpu_notes *noted,
				    __u64 skb, __u64 ip, __u64 udp)
{
	struct packet packet = {.skb = skb, .reader = READ_LINEAR};
	__u32 ports = NET32(read_u32(udp));

	if (!wanted->reads_payload)
		return;
	if (is_resolvers(ports, ports >> 16))
		report_query(ctx, wanted, noted, skb, ip, udp);
	else if (is_resolvers(ports >> 16, ports) && read_u64(skb + AT(sk_buff, data)) >= udp)
		report_answer(ctx, wanted, &packet, ip, udp);
}

INLINE void report_query_error(void *ctx, const struct probe_settings *wanted, const struct packet_event *error,
			       __u64 skb, __u64 udp)
{
	if (!wanted->reads_payload || !is_query(udp))
		return;

	struct payload_event event = {.head.kind = EVENT_DNS_ERROR, .path = error->path};
	struct packet packet = {.skb = skb, .reader = READ_LINEAR};

	event.other.source = error->other.source;
	event.icmp_type = error->icmp_type;
	event.icmp_code = error->icmp_code;
	event.head.netns = netns_of_packet(skb);
	event.length = bytes_between(udp + UDP_HEADER_BYTES, packet_end(skb));
	if (netns_is_traced(wanted, event.head.netns))
		emit_payload(ctx, &event, &packet, udp + UDP_HEADER_BYTES, DNS_BYTES);
}

/* RFC 5798, 5.1. Version 2 ends with a password, which stays behind. */
INLINE void report_vrrp(void *ctx, const struct probe_settings *wanted, __u64 skb, __u64 ip, __u64 at)
{
	struct payload_event event = {.head.kind = EVENT_VRRP};
	struct packet packet = {.skb = skb, .reader = READ_LINEAR};

	event.head.netns = netns_of_packet(skb);
	if (!wanted->reads_payload || !netns_is_traced(wanted, event.head.netns))
		return;
	read_ip_addresses(&event.path, ip);
	event.length = bytes_between(at, packet_end(skb));

	__u32 count = VRRP_HEADER_BYTES + read_u8(at + 3) * (is_ipv4(&event.path.source) ? 4 : 16);
	emit_payload(ctx, &event, &packet, at, count);
}
