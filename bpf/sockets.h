/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a TCP socket can tell. */

#define FLAG_SOCK_DONE (1 << 1) /* set by tcp_fin() */
#define IPV4_AND_TCP_HEADERS 40
#define IPV6_AND_TCP_HEADERS 60

/* How struct sock_common starts. The socket lookup compares these as words, so they never move. */
struct socket_start {
	__u32 remote, local, hash;
	__u16 remote_port, local_port;
	__u16 family;
	__u8 state;
};

INLINE void read_socket_start(struct socket_start *start, __u64 sk)
{
	read_words(start, sizeof(*start), sk + AT(sock_common, skc_daddr));
}

/* MPTCP, SCTP and DCCP share the tracepoints. sk_protocol would tell, but was once a bit field. */
INLINE int is_tcp(__u64 sk)
{
	__u32 name = read_u32(read_u64(sk + AT(sock_common, skc_prot)) + AT(proto, name));

	return NET32(name) >> 8 == ('T' << 16 | 'C' << 8 | 'P');
}

INLINE void read_addresses(struct tcp_path *path, const struct socket_start *start, __u64 sk)
{
	if (start->family == FAMILY_IPV6 && HAS(sock_common, skc_v6_daddr)) {
		read_words(&path->destination, 16, sk + AT(sock_common, skc_v6_daddr));
		read_words(&path->source, 16, sk + AT(sock_common, skc_v6_rcv_saddr));
		/* While a v4-mapped socket is dialling, only its IPv4 fields are filled. */
		if (!is_ipv4(&path->destination))
			return;
	}
	map_ipv4(&path->source, start->local);
	map_ipv4(&path->destination, start->remote);
}

/* False if it is no TCP socket of a traced namespace. `start` has been read. */
INLINE int locate(struct event_head *head, struct tcp_path *path, const struct probe_settings *wanted,
		  const struct socket_start *start, __u64 sk)
{
	head->netns = netns_at(sk + AT(sock_common, skc_net));
	if (!netns_is_traced(wanted, head->netns) || !is_tcp(sk))
		return 0;
	head->state = start->state;
	read_addresses(path, start, sk);
	return 1;
}

/* False if the socket is not traced. */
INLINE int identify(struct event_head *head, struct tcp_path *path, const struct probe_settings *wanted,
		    __u64 sk)
{
	struct socket_start start;

	read_socket_start(&start, sk);
	path->destination_port = NET16(start.remote_port);
	path->source_port = start.local_port;
	if (!start.local_port) /* already given back, when closing */
		path->source_port = NET16(read_u16(sk + AT(inet_sock, inet_sport)));
	return path_is_traced(wanted, path) && locate(head, path, wanted, &start, sk);
}

/* Each counter starts at the initial sequence number and moves with its sequence number. */
INLINE void read_sequence(struct socket_event *event, __u64 sk)
{
	__u32 unacked = read_u32(sk + AT(tcp_sock, snd_una));
	__u32 next = read_u32(sk + AT(tcp_sock, snd_nxt));

	event->acked = read_u64(sk + AT(tcp_sock, bytes_acked));
	event->received = read_u64(sk + AT(tcp_sock, bytes_received));
	event->in_flight = next - unacked;
	event->isn_sent = unacked - event->acked;
	event->isn_received = read_u32(sk + AT(tcp_sock, rcv_nxt)) - event->received - 1;
	event->retransmits = read_u32(sk + AT(tcp_sock, total_retrans));
}

INLINE void read_handshake(struct socket_event *event, __u64 sk)
{
	__u16 theirs = read_u16(sk + AT(tcp_sock, rx_opt.mss_clamp));
	__u32 ours = read_u32(sk + AT(inet_connection_sock, icsk_pmtu_cookie)) -
		     (is_ipv4(&event->path.source) ? IPV4_AND_TCP_HEADERS : IPV6_AND_TCP_HEADERS);

	if (event->head.state == STATE_SYN_RECV)
		event->wait_us = read_u32(sk + AT(tcp_sock, srtt_us)) / 8;
	event->segment_bytes = ours < theirs ? ours : theirs;
}

INLINE __u32 age_ms(const struct probe_settings *wanted, __u32 now, __u64 stamp)
{
	int jiffies = now - read_u32(stamp);

	return jiffies > 0 ? (__u64)jiffies * wanted->jiffy_us / 1000 : 0;
}

INLINE void read_progress(struct socket_event *event, const struct probe_settings *wanted, __u64 sk)
{
	__u64 now = jiffies_or_zero();

	if (read_u64(sk + AT(sock_common, skc_flags)) & FLAG_SOCK_DONE)
		event->flags |= SOCKET_PEER_FIN;
	event->error = read_u32(sk + AT(sock, sk_err));
	if (event->head.state == STATE_SYN_SENT) {
		event->soft_error = read_u32(sk + AT(sock, sk_err_soft));
		if (read_u32(sk + AT(tcp_sock, segs_out)))
			event->flags |= SOCKET_HAS_SENT;
		if (read_u8(sk + AT(inet_connection_sock, icsk_retransmits)))
			event->flags |= SOCKET_HAS_WAITED;
		return;
	}
	event->unsent = read_u32(sk + AT(tcp_sock, write_seq)) -
			(event->isn_sent + (__u32)event->acked + event->in_flight);
	event->rtt_us = read_u32(sk + AT(tcp_sock, srtt_us)) / 8;
	event->rtt_min_us = read_u32(sk + AT(tcp_sock, rtt_min) + sizeof(__u32)); /* after its time */
	event->segments_sent = read_u32(sk + AT(tcp_sock, data_segs_out));
	event->segments_received = read_u32(sk + AT(tcp_sock, data_segs_in));
	if (HAS(tcp_sock, bytes_retrans) && !read_u64(sk + AT(tcp_sock, bytes_retrans)))
		event->flags |= SOCKET_RESENT_NO_PAYLOAD;
	if (event->error)
		event->probes = read_u8(sk + AT(inet_connection_sock, icsk_probes_out));
	if (!now)
		return;
	event->flags |= SOCKET_HAS_AGES;
	event->sent_age_ms = age_ms(wanted, now, sk + AT(tcp_sock, lsndtime));
	event->received_age_ms = age_ms(wanted, now, sk + AT(inet_connection_sock, icsk_ack.lrcvtime));
	event->acked_age_ms = age_ms(wanted, now, sk + AT(tcp_sock, rcv_tstamp));
}

/*
 * No tracepoint marks the moment when a connect gets its port and sequence number. So EVENT_DIAL
 * leaves a note, and the next packet that this CPU sends or drops, as a rule the SYN, picks it up.
 * If that is missed, the socket's next event brings the same facts.
 */
INLINE void report_first_syn(void *ctx, const struct probe_settings *wanted, struct cpu_notes *noted)
{
	struct socket_event event = {};
	__u64 sk = noted->dialling;

	if (!identify(&event.head, &event.path, wanted, sk) || event.head.state != STATE_SYN_SENT) {
		noted->dialling = 0;
		return;
	}
	if (!read_u32(sk + AT(tcp_sock, packets_out)))
		return;
	noted->dialling = 0;
	event.socket = sk;
	noted->last_isn = event.isn_sent = read_u32(sk + AT(tcp_sock, snd_una));
	emit(ctx, &event.head, EVENT_SYN_SENT, SOCKET_EVENT_BRIEF);
}
