/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The probes, for both loaders. They filter and report; the tracker in user space remembers.
 *
 * All are raw tracepoints, which need no tracefs and do not depend on the layout of trace records.
 * Each is named on_<tracepoint>, and probes/features.py says what is lost without it.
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

/* Runs for every packet sent, and for nearly all of them ends after a few reads. */
SECTION("raw_tp/net_dev_queue")
int on_net_dev_queue(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 skb = ctx->args[0];
	struct probe_settings *wanted = the_settings();
	struct cpu_notes *noted = the_notes();

	if (!wanted || !noted)
		return 0;
	if (noted->dialling)
		report_first_syn(ctx, wanted, noted);

	__u64 conntrack = conntrack_of(skb), at = network_header_of(skb);
	if (!is_translated(conntrack) && !may_be_icmp(at))
		return 0;

	struct packet_event event = {.flags = PACKET_LEAVING};
	__u8 protocol = read_ip_header(&event.path, &at);
	if (is_icmp(protocol) && read_icmp_error(&event, protocol, at))
		emit_packet(ctx, &event, EVENT_ICMP, wanted, skb);
	if (protocol != PROTOCOL_TCP || !is_translated(conntrack))
		return 0;
	read_tcp_header(&event, at);
	if (!is_bare_syn(event.tcp_flags))
		return 0;
	read_translation(&event, conntrack);
	/* A traced pod's SYN is translated by its host, which need not be traced itself. */
	if (noted->last_isn && noted->last_isn == event.seq)
		emit(ctx, &event.head, EVENT_NAT, sizeof(event));
	else
		emit_packet(ctx, &event, EVENT_NAT, wanted, skb);
	return 0;
}

/* A listener consumes each SYN, even one that it has no room for. ICMP errors end here too. */
SECTION("raw_tp/consume_skb")
int on_consume_skb(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 skb = ctx->args[0], at = network_header_of(skb);
	struct packet_event event = {};
	struct probe_settings *wanted = the_settings();
	__u8 protocol = read_ip_header(&event.path, &at);

	if (!wanted)
		return 0;
	if (protocol == PROTOCOL_TCP) {
		read_tcp_header(&event, at);
		if (is_bare_syn(event.tcp_flags) && reached_tcp(&event, skb))
			emit_packet(ctx, &event, EVENT_SYN_HEARD, wanted, skb);
	} else if (is_icmp(protocol)) {
		if (read_icmp_error(&event, protocol, at))
			emit_packet(ctx, &event, EVENT_ICMP, wanted, skb);
	}
	return 0;
}

SECTION("raw_tp/kfree_skb")
int on_kfree_skb(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 skb = ctx->args[0], at = network_header_of(skb);
	__u32 reason = HAS_DROP_REASONS ? ctx->args[2] : 0;
	struct packet_event event = {};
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

	__u8 kind = EVENT_DROPPED, protocol = read_ip_header(&event.path, &at);
	/* Older kernels free an ICMPv6 error that they have acted on as if they had dropped it. */
	if (protocol == PROTOCOL_ICMPV6 && verdict == REASON_UNSPECIFIED) {
		if (read_icmp_error(&event, protocol, at))
			emit_packet(ctx, &event, EVENT_ICMP, wanted, skb);
		return 0;
	}
	if (protocol != PROTOCOL_TCP)
		return 0;
	read_tcp_header(&event, at);

	__u64 conntrack = conntrack_of(skb);
	if (verdict != REASON_FAULT) {
		if (!is_bare_syn(event.tcp_flags))
			return 0;
		if (verdict == REASON_NO_SOCKET)
			kind = EVENT_SYN_REFUSED;
		else if (HAS_DROP_REASONS && reached_tcp(&event, skb))
			kind = EVENT_SYN_HEARD; /* one that repeats a SYN already answered is freed without a reason */
		else if (is_translated(conntrack))
			kind = EVENT_NAT; /* it may never have reached a device, which would show its backend */
		else
			return 0;
	}
	if (!conntrack)
		event.flags |= PACKET_UNTRACKED;
	else if (is_translated(conntrack))
		read_translation(&event, conntrack);
	if (read_u32(skb + AT(sk_buff, skb_iif)))
		event.flags |= PACKET_RECEIVED;
	event.detail = reason;
	emit_packet(ctx, &event, kind, wanted, skb);
	return 0;
}

#if defined(MACHINE_x86_64) || defined(MACHINE_aarch64)

/* These say that a connect is under way, or that there was no socket to make one with. */
INLINE int is_no_failure(long error)
{
	return error == 2 /* ENOENT */ || error == 4 /* EINTR */ || error == 9 /* EBADF */ ||
	       error == 11 /* EAGAIN */ || error == 88 /* ENOTSOCK */ || error == 106 /* EISCONN */ ||
	       error == 114 /* EALREADY */ || error == 115 /* EINPROGRESS */ || error >= 512 /* restart */;
}

/* With no route, or a cgroup's veto, connect() fails and the socket never changes state. */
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
