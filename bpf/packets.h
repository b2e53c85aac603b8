/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a packet can tell. Only headers are read, never payload. */

#define PROTOCOL_ICMP 1
#define PROTOCOL_TCP 6
#define PROTOCOL_ICMPV6 58

#define CONNTRACK_STATE_MASK 7ULL
#define CONNTRACK_NEW 2
#define CONNTRACK_NAT_BITS 0x30 /* IPS_SRC_NAT | IPS_DST_NAT */

/* How struct tcp_skb_cb starts. TCP fills it in once a packet has reached it. */
struct tcp_control {
	__u32 seq, end_seq;
};

INLINE int is_bare_syn(__u8 tcp_flags)
{
	return (tcp_flags & (SEGMENT_SYN | SEGMENT_ACK | SEGMENT_RST)) == SEGMENT_SYN;
}

INLINE __u64 network_header_of(__u64 skb)
{
	return read_u64(skb + AT(sk_buff, head)) + read_u16(skb + AT(sk_buff, network_header));
}

INLINE int is_icmp(__u8 protocol)
{
	return protocol == PROTOCOL_ICMP || protocol == PROTOCOL_ICMPV6;
}

/* One read has the protocol of either IP version, without telling which it is. */
INLINE int may_be_icmp(__u64 at)
{
	__u32 bytes_6_to_9 = NET32(read_u32(at + 6));

	return bytes_6_to_9 >> 24 == PROTOCOL_ICMPV6 || (bytes_6_to_9 & 0xff) == PROTOCOL_ICMP;
}

/* Returns the protocol, or 0, and moves `at` to its header. */
INLINE __u8 read_ip_header(struct tcp_path *path, __u64 *at)
{
	union {
		__u8 bytes[20];
		__u16 halves[10];
		__u32 words[5];
	} header;

	read_words(&header, sizeof(header), *at);
	if (header.bytes[0] >> 4 == 6) {
		read_words(&path->source, 16, *at + 8);
		read_words(&path->destination, 16, *at + 24);
		*at += 40;
		return header.bytes[6];
	}
	if (header.bytes[0] >> 4 != 4 || NET16(header.halves[3]) & 0x1fff) /* a later fragment */
		return 0;
	map_ipv4(&path->source, header.words[3]);
	map_ipv4(&path->destination, header.words[4]);
	*at += (header.bytes[0] & 15) * 4;
	return header.bytes[9];
}

INLINE void read_tcp_header(struct packet_event *event, __u64 at)
{
	struct {
		__u16 source_port, destination_port;
		__u32 seq, ack;
		__u8 length, flags;
	} header;

	read_words(&header, sizeof(header), at);
	event->path.source_port = NET16(header.source_port);
	event->path.destination_port = NET16(header.destination_port);
	event->seq = NET32(header.seq);
	event->ack = NET32(header.ack);
	event->tcp_flags = header.flags;
}

/* A packet on its way out has no device yet, and TCP clears the device of one that comes in. */
INLINE __u32 netns_of_packet(__u64 skb)
{
	__u64 device = read_u64(skb + AT(sk_buff, dev));

	if (!device) {
		__u64 sk = read_u64(skb + AT(sk_buff, sk));
		if (sk)
			return netns_at(sk + AT(sock_common, skc_net));

		__u64 route = read_u64(skb + AT(sk_buff, _skb_refdst)) & ~1ULL;
		device = read_u64(route + AT(dst_entry, dev));
	}
	return netns_at(device + AT(net_device, nd_net));
}

INLINE void emit_packet(void *ctx, struct packet_event *event, __u8 kind,
			const struct probe_settings *wanted, __u64 skb)
{
	if (!path_is_traced(wanted, &event->path) &&
	    !(event->flags & PACKET_NAT && path_is_traced(wanted, &event->other)))
		return;
	event->head.netns = netns_of_packet(skb);
	if (netns_is_traced(wanted, event->head.netns))
		emit(ctx, &event->head, kind, sizeof(*event));
}

INLINE int reached_tcp(const struct packet_event *event, __u64 skb)
{
	struct tcp_control control;

	read_words(&control, sizeof(control), skb + AT(sk_buff, cb));
	return control.seq == event->seq && control.end_seq - control.seq - 1 < 65536;
}

/* `at` is the ICMP header, and `event->path` still that of the packet around it. */
INLINE int read_icmp_error(struct packet_event *event, __u8 protocol, __u64 at)
{
	struct {
		__u8 type, code;
		__u16 checksum;
		__u32 rest;
	} header;

	read_words(&header, sizeof(header), at);
	if (protocol == PROTOCOL_ICMP ? header.type != 3 && header.type != 11 : header.type - 1U > 2)
		return 0; /* neither unreachable, too big nor out of hops */
	event->icmp_type = header.type;
	event->icmp_code = header.code;
	event->detail = NET32(header.rest);
	event->other.source = event->path.source;
	at += sizeof(header);
	if (read_ip_header(&event->path, &at) != PROTOCOL_TCP)
		return 0;
	read_tcp_header(event, at);
	return 1;
}

INLINE __u64 conntrack_of(__u64 skb)
{
	return HAS(sk_buff, _nfct) ? read_u64(skb + AT(sk_buff, _nfct)) : 0;
}

INLINE void read_tuple_end(struct ip_address *address, __u16 *port, int ipv4, __u64 address_at, __u64 port_at)
{
	read_words(address, sizeof(*address), address_at);
	if (ipv4)
		map_ipv4(address, address->words[0]);
	*port = NET16(read_u16(port_at));
}

INLINE int is_translated(__u64 conntrack)
{
	if (!HAS(sk_buff, _nfct) || (conntrack & CONNTRACK_STATE_MASK) != CONNTRACK_NEW)
		return 0;
	return read_u64((conntrack & ~CONNTRACK_STATE_MASK) + AT(nf_conn, status)) & CONNTRACK_NAT_BITS;
}

/* Conntrack holds the path as dialled, and the path that the reply is expected on. */
INLINE void read_translation(struct packet_event *event, __u64 conntrack)
{
	__u64 entry = conntrack & ~CONNTRACK_STATE_MASK;
	__u64 dialled = entry + AT(nf_conn, tuplehash[0].tuple);
	__u64 reply = entry + AT(nf_conn, tuplehash[1].tuple);
	__u32 source = AT(nf_conntrack_tuple, src.u3), source_port = AT(nf_conntrack_tuple, src.u);
	__u32 target = AT(nf_conntrack_tuple, dst.u3), target_port = AT(nf_conntrack_tuple, dst.u);
	struct tcp_path *before = &event->path, *after = &event->other;
	int ipv4 = is_ipv4(&before->source);

	read_tuple_end(&before->source, &before->source_port, ipv4, dialled + source, dialled + source_port);
	read_tuple_end(&before->destination, &before->destination_port, ipv4, dialled + target,
		       dialled + target_port);
	read_tuple_end(&after->source, &after->source_port, ipv4, reply + target, reply + target_port);
	read_tuple_end(&after->destination, &after->destination_port, ipv4, reply + source,
		       reply + source_port);
	event->flags |= PACKET_NAT;
}
