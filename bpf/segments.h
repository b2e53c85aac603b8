/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * TCP segments with payload. Each updates its socket's exchange, which holds times and sizes. Only a
 * connection's first few are reported, with no more of their bytes than wire/opening.h needs.
 */

#define OPENING_SEGMENTS 24 /* a CONNECT, a hello, a long chain of certificates, and the first answer */
#define PEEK_BYTES 16
#define LINE_BYTES 288 /* "CONNECT ", the longest name, a port and the version */
#define STATUS_BYTES 12 /* "HTTP/1.1 403" */
#define METHOD_BYTES 8
#define SHORTEST_METHOD_BYTES 4
#define RECORD_HEADER_BYTES 5

/* Zeros where the payload is shorter. */
struct peek {
	__u8 bytes[PEEK_BYTES];
};

INLINE void peek_at(struct peek *peek, const struct packet *packet, __u64 at, __u32 length)
{
	__builtin_memset(peek, 0, sizeof(*peek));
	if (length)
		load_payload(packet, peek, index_below((length < PEEK_BYTES ? length : PEEK_BYTES) - 1, PEEK_BYTES) + 1, at);
}

#define FOUR(text) ((__u32)text[0] << 24 | text[1] << 16 | text[2] << 8 | text[3])

INLINE __u32 four_at(const struct peek *peek, int at)
{
	return (__u32)peek->bytes[at] << 24 | peek->bytes[at + 1] << 16 | peek->bytes[at + 2] << 8 | peek->bytes[at + 3];
}

/* NATS has a CONNECT too, followed by JSON with a password in it. */
INLINE int is_connect_request(const struct peek *peek)
{
	return four_at(peek, 0) == FOUR("CONN") && four_at(peek, 4) == FOUR("ECT ") && peek->bytes[8] != '{';
}

INLINE int is_tls_record(const struct peek *peek)
{
	return peek->bytes[0] >= 20 && peek->bytes[0] <= 23 && peek->bytes[1] == 3 && peek->bytes[2] <= 4;
}

INLINE int is_client_hello(const struct peek *peek)
{
	return is_tls_record(peek) && peek->bytes[0] == 22 && peek->bytes[5] == 1 && !peek->bytes[6];
}

INLINE __u32 line_bytes(const struct packet *packet, __u64 at)
{
	__u64 end = at;
	__u8 byte = 0;

#pragma nounroll
	for (int count = 0; count < LINE_BYTES && byte != '\n' && load_payload(packet, &byte, 1, end); count++) {
		end++;
		asm volatile("" : "+r"(end)); /* or the verifier would follow each length on its own */
	}
	return end - at;
}

/* Enough to tell an HTTP method, and none of the path that follows it. */
INLINE __u32 method_bytes(const struct peek *peek)
{
	__u32 count = 1, is_method = 1;

#pragma unroll
	for (int at = 0; at < METHOD_BYTES - 1; at++) {
		is_method &= (__u8)(peek->bytes[at] - 'A') < 26;
		count += is_method;
	}
	return count < SHORTEST_METHOD_BYTES ? SHORTEST_METHOD_BYTES : count;
}

/* How many of a segment's bytes may leave the kernel. */
INLINE __u32 bytes_to_copy(struct exchange_event *exchange, const struct payload_event *event,
			   const struct packet *packet, __u64 at)
{
	struct peek peek;
	__u32 skipped = 0;

	peek_at(&peek, packet, at, event->length);
	if (!(event->flags & PACKET_FROM_CLIENT)) {
		if (exchange->flags & EXCHANGE_PROXIED && four_at(&peek, 0) == FOUR("HTTP"))
			return STATUS_BYTES;
		return is_tls_record(&peek) ? PEEK_BYTES : 0;
	}
	if (event->offset < exchange->hello_end)
		return exchange->hello_end - event->offset;
	if (!event->offset) {
		int is_connect = is_connect_request(&peek);

		/* A balancer may send the PROXY protocol's header first: a line, or in version 2 a length. */
		if (is_connect || (four_at(&peek, 0) == FOUR("PROX") && peek.bytes[4] == 'Y'))
			skipped = line_bytes(packet, at);
		else if (four_at(&peek, 0) == FOUR("\r\n\r\n") && four_at(&peek, 8) == FOUR("UIT\n"))
			skipped = PEEK_BYTES + (four_at(&peek, 12) & 0xffff);
		if (is_connect) {
			exchange->flags |= EXCHANGE_PROXIED;
			return skipped;
		}
		if (skipped)
			peek_at(&peek, packet, at + skipped, bytes_between(skipped, event->length));
	}
	if (is_client_hello(&peek)) {
		exchange->hello_end = event->offset + skipped + RECORD_HEADER_BYTES + (peek.bytes[3] << 8 | peek.bytes[4]);
		return exchange->hello_end - event->offset;
	}
	if (is_tls_record(&peek))
		return skipped + PEEK_BYTES;
	return event->offset ? 0 : skipped + method_bytes(&peek);
}

INLINE struct exchange_event *exchange_of(const struct event_head *head, const struct tcp_path *path, __u64 sk)
{
	struct exchange_event *found = exchange_find(sk);

	if (found && found->path.source_port == path->source_port &&
	    found->path.destination_port == path->destination_port)
		return found;

	struct exchange_event fresh = {.head = *head, .path = *path, .socket = sk};
	__u64 acked = read_u64(sk + AT(tcp_sock, bytes_acked));

	fresh.head.size = sizeof(fresh);
	fresh.head.kind = EVENT_EXCHANGE;
	fresh.origin[SENT] = fresh.next_seq[SENT] = read_u32(sk + AT(tcp_sock, snd_una));
	fresh.origin[RECEIVED] = fresh.next_seq[RECEIVED] = read_u32(sk + AT(tcp_sock, rcv_nxt));
	/* Only a client's counter includes its SYN. */
	if (acked <= 1 && !read_u64(sk + AT(tcp_sock, bytes_received)))
		fresh.flags = EXCHANGE_FROM_START | (acked ? EXCHANGE_IS_CLIENT : 0);
	exchange_add(sk, &fresh);
	return exchange_find(sk);
}

/* `peer_is_there`: this segment is the peer's, or all that was sent before has been acknowledged. */
INLINE void note_new_payload(struct exchange_event *exchange, enum way way, __u32 length, int peer_is_there)
{
	__u64 now_ns = bpf_ktime_get_ns(), heard_ns = exchange->last_ns[!way];
	__u64 last_ns = exchange->last_ns[way] > heard_ns ? exchange->last_ns[way] : heard_ns;

	if (peer_is_there) {
		__u64 quiet_ns = exchange->quiet_until_ns - exchange->quiet_from_ns;

		if (exchange->quiet_from_ns && quiet_ns > exchange->longest_quiet_ns)
			exchange->longest_quiet_ns = quiet_ns;
		exchange->quiet_from_ns = last_ns < now_ns ? last_ns : now_ns;
		exchange->quiet_until_ns = now_ns;
	}
	int has_only_replied = exchange->turn_bytes <= REPLY_BYTES && last_ns - heard_ns <= REPLY_WITHIN_NS;
	if (!last_ns || exchange->speaker != way || (has_only_replied && now_ns - heard_ns > REPLY_WITHIN_NS)) {
		exchange->speaker = way;
		exchange->turn_ns = now_ns;
		exchange->turn_bytes = exchange->turn_writes = 0;
	}
	exchange->turn_bytes += length;
	exchange->turn_writes++;
	if (!exchange->first_ns[way])
		exchange->first_ns[way] = now_ns;
	exchange->head.time_ns = exchange->last_ns[way] = now_ns;
}

INLINE void note_late_segment(struct exchange_event *exchange, __u32 seq, __u64 sk)
{
	__u64 now_ns = bpf_ktime_get_ns();

	exchange->late_segments++;
	if ((int)(seq - read_u32(sk + AT(tcp_sock, rcv_nxt))) < 0)
		return; /* the first one came too, so nothing was lost on the way here */
	exchange->late_runs += seq != exchange->late_seq && now_ns - exchange->late_ns > RESEND_RUN_GAP_NS;
	exchange->late_seq = seq;
	exchange->late_ns = now_ns;
}

/* A proxy may be on any port. From its first CONNECT on, that port's sockets are reported too. */
INLINE int finds_proxy(struct probe_settings *wanted, const struct packet *packet, __u64 at, __u32 length, __u16 port)
{
	struct peek peek;

	peek_at(&peek, packet, at, length);
	if (!is_connect_request(&peek))
		return 0;
	wanted->ports[index_below(port / 8, sizeof(wanted->ports))] |= 1 << port % 8;
	return 1;
}

INLINE void report_dns_segment(void *ctx, struct payload_event *event, const struct packet *packet, __u64 at,
			       enum way way)
{
	event->head.kind = EVENT_DNS;
	event->flags = PACKET_TCP | (way == SENT ? PACKET_LEAVING : 0);
	if (way == SENT)
		read_sender(ctx, event, event->socket);
	emit_payload(ctx, event, packet, at, DNS_BYTES);
}

INLINE void on_segment(void *ctx, struct probe_settings *wanted, const struct packet *packet, __u64 tcp, enum way way)
{
	__u64 at = tcp + (read_u8(tcp + 12) >> 4) * 4;
	__u32 length = bytes_between(at, packet_end(packet->skb));

	if (!length || !wanted->reads_payload)
		return;

	__u64 sk = read_u64(packet->skb + AT(sk_buff, sk));
	struct socket_start start;

	read_socket_start(&start, sk);

	__u16 port = NET16(start.remote_port);
	int is_traced = port_is_traced(wanted, port) || port_is_traced(wanted, start.local_port);
	/* Of other sockets, only a client's first payload is looked at. */
	if (!is_traced && port != DNS_PORT && (way != SENT || read_u64(sk + AT(tcp_sock, bytes_acked)) != 1))
		return;

	struct payload_event event = {.socket = sk, .length = length};
	if (start.state == STATE_LISTEN || start.state > STATE_CLOSING ||
	    !locate(&event.head, &event.path, wanted, &start, sk))
		return;
	event.path.source_port = start.local_port;
	event.path.destination_port = port;
	if (port == DNS_PORT)
		return report_dns_segment(ctx, &event, packet, at, way);

	__u32 seq = NET32(read_u32(tcp + 4));
	int is_oldest = seq == read_u32(sk + AT(tcp_sock, snd_una));
	if (start.state == STATE_SYN_SENT || (!is_traced && !(is_oldest && finds_proxy(wanted, packet, at, length, port))))
		return;

	struct exchange_event *exchange = exchange_of(&event.head, &event.path, sk);
	if (!exchange)
		return;

	int fresh_bytes = seq + length - exchange->next_seq[way];
	if (fresh_bytes > 0) {
		note_new_payload(exchange, way, fresh_bytes, way == RECEIVED || is_oldest);
		exchange->next_seq[way] = seq + length;
	} else if (way == SENT) {
		return;
	} else if (length > 1) { /* a keep-alive may carry one old byte */
		note_late_segment(exchange, seq, sk);
	}
	if (!(exchange->flags & EXCHANGE_FROM_START) || exchange->reported >= OPENING_SEGMENTS)
		return;
	exchange->reported++;
	event.head.kind = EVENT_SEGMENT;
	event.offset = seq - exchange->origin[way];
	event.acked = NET32(read_u32(tcp + 8)) - exchange->origin[!way];
	event.flags = (way == SENT ? PACKET_LEAVING : 0) |
		      ((way == SENT) == !!(exchange->flags & EXCHANGE_IS_CLIENT) ? PACKET_FROM_CLIENT : 0);

	__u32 count = bytes_to_copy(exchange, &event, packet, at);
	if (exchange->flags & EXCHANGE_PROXIED && way == SENT && !event.offset)
		read_sender(ctx, &event, sk); /* its dial may not have been traced */
	emit_payload(ctx, &event, packet, at, count);
}

/* What matters of an exchange is how it stood at the first FIN or reset. */
INLINE void report_exchange(void *ctx, __u64 sk, int before, int after)
{
	if (!read_u32(sk + AT(tcp_sock, data_segs_out)) && !read_u32(sk + AT(tcp_sock, data_segs_in)))
		return;

	struct exchange_event *exchange = exchange_find(sk);
	if (!exchange)
		return;
	if (before == STATE_ESTABLISHED && output(ctx, exchange, sizeof(*exchange)))
		count_lost();
	if (after == STATE_CLOSE)
		exchange_remove(sk);
}
