/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The probes, for both loaders. They filter and report; the tracker in user space remembers.
 *
 * Raw tracepoints need no tracefs and do not depend on the layout of trace records. The cgroup hooks
 * always allow. probes/hooks.py says where each program goes, and what is lost without it.
 */
#ifdef LOADER_BCC
#include "loader_bcc.h"
#else
#include "loader_libbpf.h"
#endif

#include "reading.h"
#include "sockets.h"
#include "owners.h"
#include "packets.h"
#include "payloads.h"
#include "datagrams.h"
#include "segments.h"

#define ALLOW 1

INLINE void report_owned(void *ctx, const struct probe_settings *wanted, __u64 sk, __u8 kind)
{
	struct owner_event event = {.socket = sk};
	struct cpu_notes *noted = the_notes();

	if (!noted || !identify(&event.head, &event.path, wanted, sk))
		return;
	emit_with_owner(ctx, &event, kind, noted);
	if (kind == EVENT_DIAL)
		noted->dialling = sk;
}

SECTION("raw_tp/inet_sock_set_state")
int on_inet_sock_set_state(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 sk = ctx->args[0];
	int before = ctx->args[1], after = ctx->args[2];
	int is_first_fin = after == STATE_FIN_WAIT1 || after == STATE_CLOSE_WAIT;
	struct probe_settings *wanted = the_settings();

	/* An accepted socket starts as a copy of its listener. */
	if (!wanted || before == after || (before == STATE_LISTEN && after != STATE_CLOSE))
		return 0;
	if (after == STATE_SYN_SENT || after == STATE_LISTEN || before == STATE_LISTEN) {
		report_owned(ctx, wanted, sk,
			     after == STATE_SYN_SENT ? EVENT_DIAL : after == STATE_LISTEN ? EVENT_LISTEN : EVENT_UNLISTEN);
		return 0;
	}
	if (after != STATE_ESTABLISHED && after != STATE_CLOSE && !is_first_fin)
		return 0;

	struct socket_event event = {.socket = sk};
	if (!identify(&event.head, &event.path, wanted, sk))
		return 0;
	event.head.state = before;
	if (after != STATE_ESTABLISHED && wanted->reads_payload)
		report_exchange(ctx, sk, before, after);
	if (is_first_fin) {
		emit(ctx, &event.head, after == STATE_FIN_WAIT1 ? EVENT_FIN_SENT : EVENT_FIN_RECEIVED,
		     SOCKET_EVENT_BRIEF);
		return 0;
	}
	read_sequence(&event, sk);
	if (after == STATE_ESTABLISHED)
		read_handshake(&event, sk);
	else
		read_progress(&event, wanted, sk);
	emit(ctx, &event.head, after == STATE_CLOSE ? EVENT_CLOSED : EVENT_OPENED, sizeof(event));
	return 0;
}

/* An ICMP error wakes the caller, who may take the errno before the socket closes. */
SECTION("raw_tp/inet_sk_error_report")
int on_inet_sk_error_report(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 sk = ctx->args[0];
	struct socket_event event = {.socket = sk};
	struct probe_settings *wanted = the_settings();

	event.error = read_u32(sk + AT(sock, sk_err));
	if (wanted && event.error && identify(&event.head, &event.path, wanted, sk))
		emit(ctx, &event.head, EVENT_ERROR, sizeof(event));
	return 0;
}

SECTION("raw_tp/tcp_retransmit_skb")
int on_tcp_retransmit_skb(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 sk = ctx->args[0], skb = ctx->args[1];
	struct socket_event event = {.socket = sk};
	struct probe_settings *wanted = the_settings();

	if (!wanted || !identify(&event.head, &event.path, wanted, sk))
		return 0;
	/* Only the oldest segment can be a stall. The socket itself counts the others. */
	if (read_u32(skb + AT(sk_buff, cb)) != read_u32(sk + AT(tcp_sock, snd_una)))
		return 0;
	read_sequence(&event, sk);
	read_progress(&event, wanted, sk);

	__u32 payload = read_u32(skb + AT(sk_buff, len)), mss = read_u32(sk + AT(tcp_sock, mss_cache));
	event.segment_bytes = payload < mss ? payload : mss;
	event.wait_us = read_u32(sk + AT(inet_connection_sock, icsk_rto)) * wanted->jiffy_us;
	if (is_ipv4(&event.path.source) && !read_u8(sk + AT(inet_sock, pmtudisc)))
		event.flags |= SOCKET_MAY_FRAGMENT;
	emit(ctx, &event.head, EVENT_RESENT, sizeof(event));
	return 0;
}

SECTION("raw_tp/tcp_retransmit_synack")
int on_tcp_retransmit_synack(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 request = ctx->args[1];
	struct packet_event event = {.tcp_flags = SEGMENT_SYN};
	struct probe_settings *wanted = the_settings();
	struct socket_start start;

	read_socket_start(&start, request);
	event.head.netns = netns_at(request + AT(sock_common, skc_net));
	if (!wanted || !port_is_traced(wanted, start.local_port) || !netns_is_traced(wanted, event.head.netns))
		return 0;
	read_addresses(&event.other, &start, request);
	event.path.source = event.other.destination;
	event.path.source_port = NET16(start.remote_port);
	event.path.destination = event.other.source;
	event.path.destination_port = start.local_port;
	event.seq = read_u32(request + AT(tcp_request_sock, rcv_isn));
	emit(ctx, &event.head, EVENT_SYN_ACK_RESENT, sizeof(event));
	return 0;
}

INLINE void report_icmp_error(void *ctx, const struct probe_settings *wanted, __u64 skb, __u8 protocol,
			      __u64 ip, __u64 at, __u8 flags)
{
	struct packet_event event = {.flags = flags};
	__u8 quoted = read_icmp_error(&event, protocol, ip, &at);

	read_tcp_header(&event, at);
	if (quoted == PROTOCOL_TCP)
		emit_packet(ctx, &event, EVENT_ICMP, wanted, skb);
	else if (quoted == PROTOCOL_UDP && !(flags & PACKET_LEAVING))
		report_query_error(ctx, wanted, &event, skb, at);
}

INLINE void report_syn_leaving(void *ctx, const struct probe_settings *wanted, const struct cpu_notes *noted,
			       __u64 skb, __u64 ip, __u64 at)
{
	__u64 conntrack = conntrack_of(skb);
	int is_looped = read_u32(read_u64(skb + AT(sk_buff, dev)) + AT(net_device, ifindex)) == LOOPBACK_INDEX;

	if (is_looped && !is_translated(conntrack))
		return;

	struct packet_event event = {.flags = PACKET_LEAVING};
	read_ip_addresses(&event.path, ip);
	read_tcp_header(&event, at);

	/* NAT may have given it a port that is not traced, on a host that is not traced itself. */
	int is_ours = noted->last_isn && noted->last_isn == event.seq;
	event.head.netns = netns_of_packet(skb);
	int is_traced = netns_is_traced(wanted, event.head.netns);
	struct tcp_path on_wire = event.path;

	if (is_translated(conntrack)) {
		read_translation(&event.path, &event.other, conntrack);
		event.flags |= PACKET_NAT;
		if (is_ours || (is_traced && (path_is_traced(wanted, &event.path) || path_is_traced(wanted, &on_wire))))
			emit(ctx, &event.head, EVENT_NAT, sizeof(event));
		event.flags = PACKET_LEAVING;
		event.path = on_wire;
	}
	if (!is_looped && is_traced && (is_ours || path_is_traced(wanted, &on_wire)))
		emit(ctx, &event.head, EVENT_SYN_LEFT, sizeof(event));
}

INLINE void report_tunnelled_syn(void *ctx, const struct probe_settings *wanted, __u64 skb, __u8 protocol,
				 __u64 outer_ip, __u64 outer)
{
	__u64 ip = read_u64(skb + AT(sk_buff, head)) + read_u16(skb + AT(sk_buff, inner_network_header)), at = ip;

	if (ip < outer || skip_ip_header(&at) != PROTOCOL_TCP || !is_bare_syn(tcp_flags_at(at)))
		return;

	struct packet_event event = {.detail = protocol, .flags = protocol == PROTOCOL_UDP ? PACKET_IN_UDP : 0};
	read_ip_addresses(&event.other, outer_ip);
	read_ports(&event.other, outer);
	read_ip_addresses(&event.path, ip);
	read_tcp_header(&event, at);
	emit_packet(ctx, &event, EVENT_SYN_TUNNELLED, wanted, skb);
}

/* Runs for every packet sent, and for nearly all of them ends after a few reads. */
INLINE void on_packet_sent(void *ctx, const struct packet *packet)
{
	__u64 skb = packet->skb, ip = network_header_of(skb), at = ip;
	struct probe_settings *wanted = the_settings();
	struct cpu_notes *noted = the_notes();

	if (!wanted || !noted)
		return;
	if (noted->dialling)
		report_first_syn(ctx, wanted, noted);

	__u8 protocol = skip_ip_header(&at);
	if (protocol == PROTOCOL_TCP) {
		if (is_bare_syn(tcp_flags_at(at)))
			report_syn_leaving(ctx, wanted, noted, skb, ip, at);
		else if (packet->reader != READ_LINEAR && !read_u32(skb + AT(sk_buff, skb_iif)))
			on_segment(ctx, wanted, packet, at, SENT);
	} else if (is_icmp(protocol)) {
		report_icmp_error(ctx, wanted, skb, protocol, ip, at,
				  PACKET_LEAVING | (read_u32(skb + AT(sk_buff, skb_iif)) ? PACKET_RECEIVED : 0));
	} else if (protocol == PROTOCOL_VRRP) {
		report_vrrp(ctx, wanted, skb, ip, at);
	} else if (protocol == PROTOCOL_UDP && is_query(at)) {
		report_query(ctx, wanted, noted, skb, ip, at);
	} else if (protocol == PROTOCOL_UDP || protocol == PROTOCOL_IPIP || protocol == PROTOCOL_IPV6 ||
		   protocol == PROTOCOL_GRE) {
		report_tunnelled_syn(ctx, wanted, skb, protocol, ip, at);
	}
}

SECTION("raw_tp/net_dev_queue")
int on_net_dev_queue(struct bpf_raw_tracepoint_args *ctx)
{
	struct packet packet = {.skb = ctx->args[0], .reader = READ_LINEAR};

	on_packet_sent(ctx, &packet);
	return 0;
}

#ifdef DIRECT_READS
/* Takes the place of the one above and of on_egress, for one call instead of two. */
SECTION("tp_btf/net_dev_queue")
int on_net_dev_queue_with_payload(struct bpf_raw_tracepoint_args *ctx)
{
	void *skb = (void *)ctx->args[0];
	struct packet packet = {.skb = address_of(skb), .handle = skb, .reader = READ_DYNPTR};

	on_packet_sent(ctx, &packet);
	return 0;
}
#endif

SECTION("cgroup_skb/egress")
int on_egress(void *ctx)
{
	struct packet packet = {.skb = address_of(ctx), .handle = ctx, .reader = READ_CONTEXT};
	struct probe_settings *wanted = the_settings();
	__u64 at = network_header_of(packet.skb);

	if (wanted && skip_ip_header(&at) == PROTOCOL_TCP)
		on_segment(ctx, wanted, &packet, at, SENT);
	return ALLOW;
}

SECTION("cgroup_skb/ingress")
int on_ingress(void *ctx)
{
	struct packet packet = {.skb = address_of(ctx), .handle = ctx, .reader = READ_CONTEXT};
	struct probe_settings *wanted = the_settings();
	__u64 at = read_u64(packet.skb + AT(sk_buff, head)) + read_u16(packet.skb + AT(sk_buff, transport_header));
	__u32 ports = NET32(read_u32(at));

	if (!wanted)
		return ALLOW;

	int is_dns = is_resolvers(ports >> 16, ports);
	if (!is_dns && !port_is_traced(wanted, ports >> 16) && !port_is_traced(wanted, ports))
		return ALLOW;
	if (is_tcp(read_u64(packet.skb + AT(sk_buff, sk))))
		on_segment(ctx, wanted, &packet, at, RECEIVED);
	else if (is_dns)
		report_answer(ctx, wanted, &packet, network_header_of(packet.skb), at);
	return ALLOW;
}

/* A listener consumes each SYN, even one that it has no room for. ICMP errors and VRRP end here too. */
SECTION("raw_tp/consume_skb")
int on_consume_skb(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 skb = ctx->args[0], ip = network_header_of(skb), at = ip;
	struct probe_settings *wanted = the_settings();
	__u8 protocol = skip_ip_header(&at);

	if (!wanted)
		return 0;
	if (protocol == PROTOCOL_TCP && is_bare_syn(tcp_flags_at(at))) {
		struct packet_event event = {};

		read_ip_addresses(&event.path, ip);
		read_tcp_header(&event, at);
		if (reached_tcp(&event, skb))
			emit_packet(ctx, &event, EVENT_SYN_HEARD, wanted, skb);
	} else if (is_icmp(protocol)) {
		report_icmp_error(ctx, wanted, skb, protocol, ip, at, 0);
	} else if (protocol == PROTOCOL_VRRP) {
		report_vrrp(ctx, wanted, skb, ip, at);
	}
	return 0;
}

INLINE void report_dropped_segment(void *ctx, const struct probe_settings *wanted, __u64 skb, __u64 ip, __u64 at,
				   __u32 reason, __u8 verdict)
{
	__u8 kind = EVENT_DROPPED, tcp_flags = tcp_flags_at(at);

	if (verdict != REASON_FAULT && !(tcp_flags & SEGMENT_SYN))
		return;

	struct packet_event event = {.detail = reason};
	__u64 conntrack = conntrack_of(skb);

	read_ip_addresses(&event.path, ip);
	read_tcp_header(&event, at);
	if (verdict != REASON_FAULT) {
		int met_tcp = verdict == REASON_NO_SOCKET || reached_tcp(&event, skb);

		if (!is_bare_syn(tcp_flags) && !met_tcp)
			return;
		if (!is_bare_syn(tcp_flags)) {
			kind = EVENT_SYN_ACK_STRAY;
		} else if (verdict == REASON_NO_SOCKET) {
			kind = EVENT_SYN_REFUSED;
		} else if (HAS_DROP_REASONS && met_tcp) {
			kind = EVENT_SYN_HEARD; /* as a rule it repeats one that was already answered */
			event.flags |= PACKET_DISCARDED;
		} else if (is_translated(conntrack)) {
			kind = EVENT_NAT; /* it may never have reached a device, which would show its backend */
		} else {
			return;
		}
	}
	if (!conntrack) {
		event.flags |= PACKET_UNTRACKED;
	} else if (is_translated(conntrack)) {
		read_translation(&event.path, &event.other, conntrack);
		event.flags |= PACKET_NAT;
	}
	if (read_u32(skb + AT(sk_buff, skb_iif)))
		event.flags |= PACKET_RECEIVED;
	emit_packet(ctx, &event, kind, wanted, skb);
}

/* A firewall that shuts out an overlay drops the tunnel's packet, before anything has looked inside. */
INLINE void report_dropped_in_tunnel(void *ctx, const struct probe_settings *wanted, __u64 skb, __u64 outer_ip,
				     __u64 udp, __u32 reason)
{
	__u16 port = NET32(read_u32(udp));
	__u64 ip = udp + UDP_HEADER_BYTES + TUNNEL_HEADER_BYTES + ETHERNET_HEADER_BYTES;

	if (port == GENEVE_PORT)
		ip += (read_u8(udp + UDP_HEADER_BYTES) & 63) * 4;
	else if (port != VXLAN_PORT && port != LINUX_VXLAN_PORT)
		return;

	__u64 at = ip, linear_end = packet_end(skb) - read_u32(skb + AT(sk_buff, data_len));
	if (skip_ip_header(&at) != PROTOCOL_TCP || at >= linear_end || !is_bare_syn(tcp_flags_at(at)))
		return;

	struct packet_event event = {.detail = reason, .flags = PACKET_IN_UDP};
	read_ip_addresses(&event.other, outer_ip);
	read_ports(&event.other, udp);
	read_ip_addresses(&event.path, ip);
	read_tcp_header(&event, at);
	if (read_u32(skb + AT(sk_buff, skb_iif)))
		event.flags |= PACKET_RECEIVED;
	emit_packet(ctx, &event, EVENT_DROPPED, wanted, skb);
}

SECTION("raw_tp/kfree_skb")
int on_kfree_skb(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 skb = ctx->args[0], ip = network_header_of(skb), at = ip;
	__u32 reason = HAS_DROP_REASONS ? ctx->args[2] : 0;
	struct probe_settings *wanted = the_settings();
	struct cpu_notes *noted = the_notes();

	if (!wanted || !noted)
		return 0;
	if (noted->dialling)
		report_first_syn(ctx, wanted, noted);

	__u8 verdict = reason < REASON_COUNT ? wanted->reasons[index_below(reason, REASON_COUNT)] : REASON_FAULT;
	if (!HAS_DROP_REASONS)
		verdict = REASON_UNSPECIFIED;
	if (verdict == REASON_BENIGN)
		return 0;

	__u8 protocol = skip_ip_header(&at);
	if (protocol == PROTOCOL_TCP) {
		report_dropped_segment(ctx, wanted, skb, ip, at, reason, verdict);
	} else if (protocol == PROTOCOL_ICMPV6 && verdict == REASON_UNSPECIFIED) {
		/* Older kernels free an ICMPv6 error that they have acted on as if they had dropped it. */
		report_icmp_error(ctx, wanted, skb, protocol, ip, at, 0);
	} else if (protocol == PROTOCOL_UDP) {
		report_dropped_datagram(ctx, wanted, noted, skb, ip, at);
		if (verdict == REASON_FAULT)
			report_dropped_in_tunnel(ctx, wanted, skb, ip, at, reason);
	}
	return 0;
}

/* How struct bpf_sock_addr is laid out, which is ABI. */
struct connect_call {
	__u32 user_family, ipv4, ipv6[4], port;
	__u32 family, type, protocol;
	__u32 message_source[6];
	void *sk;
};

/* With no route, connect() fails and the socket never changes state. This is all that shows of it. */
INLINE void report_connect_call(struct connect_call *call, int family)
{
	struct probe_settings *wanted = the_settings();
	struct cpu_notes *noted = the_notes();
	__u16 port = NET16((__u16)call->port);

	if (!wanted || !noted || call->protocol != PROTOCOL_TCP || !port_is_traced(wanted, port))
		return;

	struct owner_event event = {.socket = address_of(call->sk)};
	struct socket_start start;

	read_socket_start(&start, event.socket);
	if (!locate(&event.head, &event.path, wanted, &start, event.socket))
		return;
	if (family == FAMILY_IPV4) {
		map_ipv4(&event.path.destination, call->ipv4);
	} else {
#pragma unroll
		for (int word = 0; word < 4; word++)
			event.path.destination.words[word] = ((volatile __u32 *)call->ipv6)[word];
	}
	if (is_ipv4(&event.path.destination))
		map_ipv4(&event.path.source, start.local);
	event.path.source_port = start.local_port;
	event.path.destination_port = port;
	emit_with_owner(call, &event, EVENT_CONNECT_CALLED, noted);
}

SECTION("cgroup/connect4")
int on_connect4(struct connect_call *ctx)
{
	report_connect_call(ctx, FAMILY_IPV4);
	return ALLOW;
}

SECTION("cgroup/connect6")
int on_connect6(struct connect_call *ctx)
{
	report_connect_call(ctx, FAMILY_IPV6);
	return ALLOW;
}

#if defined(MACHINE_x86_64) || defined(MACHINE_aarch64)

/* These say that a connect is under way, or that there was no socket to make one with. */
INLINE int is_no_failure(long error)
{
	return error == 2 /* ENOENT */ || error == 4 /* EINTR */ || error == 9 /* EBADF */ ||
	       error == 11 /* EAGAIN */ || error == 88 /* ENOTSOCK */ || error == 106 /* EISCONN */ ||
	       error == 114 /* EALREADY */ || error == 115 /* EINPROGRESS */ || error >= 512 /* restart */;
}

/* The same connects, with their errno. The price is that every system call takes the slow path. */
SECTION("raw_tp/sys_exit")
int on_sys_exit(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 registers = ctx->args[0];
	long error = -ctx->args[1];

	if (error <= 0 || is_no_failure(error))
		return 0;
#ifdef MACHINE_x86_64
	if (read_u64(registers + AT(pt_regs, orig_ax)) != 42)
		return 0;
	__u64 sk = socket_of_descriptor(read_u64(registers + AT(pt_regs, di)));
	__u64 address = read_u64(registers + AT(pt_regs, si));
#else
	if (read_u32(registers + AT(pt_regs, syscallno)) != 203)
		return 0;
	__u64 sk = socket_of_descriptor(read_u64(registers + AT(pt_regs, orig_x0)));
	__u64 address = read_u64(registers + AT(pt_regs, regs[1]));
#endif
	struct owner_event event = {.socket = sk, .error = error};
	struct probe_settings *wanted = the_settings();
	struct cpu_notes *noted = the_notes();
	struct socket_start start;

	if (!wanted || !noted || !is_tcp(sk))
		return 0;
	read_socket_start(&start, sk);
	read_addresses(&event.path, &start, sk);
	if (start.state != STATE_CLOSE || !read_dialled(&event.path, address))
		return 0;
	event.head.netns = netns_at(sk + AT(sock_common, skc_net));
	if (!port_is_traced(wanted, event.path.destination_port) || !netns_is_traced(wanted, event.head.netns))
		return 0;
	if (is_ipv4(&event.path.destination))
		map_ipv4(&event.path.source, start.local);
	event.path.source_port = start.local_port;
	event.next_seq = read_u32(sk + AT(tcp_sock, write_seq));
	emit_with_owner(ctx, &event, EVENT_DIAL_FAILED, noted);
	return 0;
}

#endif
