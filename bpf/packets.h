/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a packet's headers can tell. */

#define PROTOCOL_ICMP 1
#define PROTOCOL_IPIP 4
#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_IPV6 41
#define PROTOCOL_GRE 47
#define PROTOCOL_ICMPV6 58
#define PROTOCOL_VRRP 112

#define UDP_HEADER_BYTES 8
#define TUNNEL_HEADER_BYTES 8 /* VXLAN's, and Geneve's without its options */
#define ETHERNET_HEADER_BYTES 14
#define LOOPBACK_INDEX 1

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

/* Returns the protocol, or 0, and moves `at` to its header. */
INLINE __u8 skip_ip_header(__u64 *at)
{
	union {
		__u8 bytes[12];
		__u16 halves[6];
		__u32 words[3];
	} header;

	read_words(&header, sizeof(header), *at);
	if (header.bytes[0] >> 4 == 6) {
		*at += 40;
		return header.bytes[6];
	}
	if (header.bytes[0] >> 4 != 4 || NET16(header.halves[3]) & 0x1fff) /* a later fragment */
		return 0;
	*at += (header.bytes[0] & 15) * 4;
	return header.bytes[9];
}

INLINE void read_ip_addresses(struct tcp_path *path, __u64 at)
{
	__u32 ipv4[2];

	if (read_u8(at) >> 4 == 6) {
		read_words(path, 2 * sizeof(struct ip_address), at + 8);
		return;
	}
	read_words(ipv4, sizeof(ipv4), at + 12);
	map_ipv4(&path->source, ipv4[0]);
	map_ipv4(&path->destination, ipv4[1]);
}

/* TCP's and UDP's alike. */
INLINE void read_ports(struct tcp_path *path, __u64 at)
{
	__u32 ports = NET32(read_u32(at));

	path->source_port = ports >> 16;
	path->destination_port = ports;
}

INLINE __u8 tcp_flags_at(__u64 at)
{
	return read_u8(at + 13);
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

/* Moves `at` from an ICMP header to the transport header that it quotes, and returns that protocol or 0. */
INLINE __u8 read_icmp_error(struct packet_event *event, __u8 protocol, __u64 ip, __u64 *at)
{
	struct {
		__u8 type, code;
		__u16 checksum;
		__u32 rest;
	} header;

	read_words(&header, sizeof(header), *at);
	if (protocol == PROTOCOL_ICMP ? header.type != 3 && header.type != 11 : header.type - 1U > 2)
		return 0; /* neither unreachable, too big nor out of hops */
	event->icmp_type = header.type;
	event->icmp_code = header.code;
	event->detail = NET32(header.rest);
	read_ip_addresses(&event->other, ip);
	*at += sizeof(header);
	read_ip_addresses(&event->path, *at);
	return skip_ip_header(at);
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

INLINE int has_nat(__u64 conntrack)
{
	__u64 entry = conntrack & ~CONNTRACK_STATE_MASK;

	return HAS(sk_buff, _nfct) && entry && read_u64(entry + AT(nf_conn, status)) & CONNTRACK_NAT_BITS;
}

/* It is the first packet of a connection with NAT, or a retry of it. */
INLINE int is_translated(__u64 conntrack)
{
	return (conntrack & CONNTRACK_STATE_MASK) == CONNTRACK_NEW && has_nat(conntrack);
}

/* Conntrack holds the path as dialled, and the path that the reply is expected on. */
INLINE void read_translation(struct tcp_path *before, struct tcp_path *after, __u64 conntrack)
{
	__u64 entry = conntrack & ~CONNTRACK_STATE_MASK;
	__u64 dialled = entry + AT(nf_conn, tuplehash[0].tuple);
	__u64 reply = entry + AT(nf_conn, tuplehash[1].tuple);
	__u32 source = AT(nf_conntrack_tuple, src.u3), source_port = AT(nf_conntrack_tuple, src.u);
	__u32 target = AT(nf_conntrack_tuple, dst.u3), target_port = AT(nf_conntrack_tuple, dst.u);
	int ipv4 = is_ipv4(&before->source);

	read_tuple_end(&before->source, &before->source_port, ipv4, dialled + source, dialled + source_port);
	read_tuple_end(&before->destination, &before->destination_port, ipv4, dialled + target,
		       dialled + target_port);
	read_tuple_end(&after->source, &after->source_port, ipv4, reply + target, reply + target_port);
	read_tuple_end(&after->destination, &after->destination_port, ipv4, reply + source,
		       reply + source_port);
}
