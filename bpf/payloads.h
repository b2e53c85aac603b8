/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Copying the first bytes of a payload out of the kernel. Nothing else does. */

#define SHORT_PAYLOAD_BYTES 256

/* Payload is often in pages, which have no address that a probe could read. */
enum payload_reader {
	READ_LINEAR,  /* only what follows the headers in memory */
	READ_CONTEXT, /* a cgroup hook's helper */
	READ_DYNPTR,  /* from a tracepoint, since Linux 6.12 */
};

struct packet {
	__u64 skb;
	void *handle; /* the same, as the verifier knows it */
	enum payload_reader reader; /* a constant, so that only one is compiled in */
};

#ifdef DIRECT_READS
struct bpf_dynptr {
	__u64 opaque[2];
};

struct __sk_buff {
	__u32 len;
};

extern int bpf_dynptr_from_skb(struct __sk_buff *skb, __u64 flags, struct bpf_dynptr *to)
	__attribute__((section(".ksyms"), weak));
static long (*const bpf_dynptr_read)(void *to, __u32 size, const struct bpf_dynptr *from, __u32 offset,
				     __u64 flags) = (void *)201;
#endif

/* Headers are addressed as if the whole packet lay in one piece. This is just past its end. */
INLINE __u64 packet_end(__u64 skb)
{
	return read_u64(skb + AT(sk_buff, data)) + read_u32(skb + AT(sk_buff, len));
}

INLINE __u32 bytes_between(__u64 at, __u64 end)
{
	return end > at ? end - at : 0;
}

/* False if the bytes are not all there. `size` is not 0. */
INLINE int load_payload(const struct packet *packet, void *to, __u64 size, __u64 at)
{
	if (packet->reader == READ_LINEAR)
		return at + size <= packet_end(packet->skb) - read_u32(packet->skb + AT(sk_buff, data_len)) &&
		       !bpf_probe_read_kernel(to, size, (void *)at);

	__u32 offset = at - read_u64(packet->skb + AT(sk_buff, data));
#ifdef DIRECT_READS
	struct bpf_dynptr whole;

	if (packet->reader == READ_DYNPTR)
		return !bpf_dynptr_from_skb(packet->handle, 0, &whole) && !bpf_dynptr_read(to, size, &whole, offset, 0);
#endif
	return !bpf_skb_load_bytes(packet->handle, offset, to, size);
}

INLINE void read_sender(void *ctx, struct payload_event *event, __u64 sk)
{
	struct cpu_notes *noted = the_notes();

	if (!noted || !may_be_current_tasks(sk))
		return;
	read_owner(&event->owner);
	event->cpu = bpf_get_smp_processor_id();
	report_cgroups(ctx, event->owner.pid, noted);
}

/* `room` is a constant power of two. */
INLINE void emit_payload_within(void *ctx, const struct payload_event *event, const struct packet *packet,
				__u64 at, __u32 count, __u32 room)
{
	struct payload_event *copy = reserve(sizeof(*copy) + room);

	if (!copy) {
		count_lost();
		return;
	}

	__u64 size = index_below(count - 1, room) + 1;
	*copy = *event;
	if (!count || !load_payload(packet, copy + 1, size, at))
		size = 0;
	copy->head.size = sizeof(*copy) + size;
	copy->head.time_ns = bpf_ktime_get_ns();
	if (submit(ctx, copy, sizeof(*copy) + size))
		count_lost();
}

/* Sends the event, whose kind and length are set, with at most `count` bytes from `at`. */
INLINE void emit_payload(void *ctx, const struct payload_event *event, const struct packet *packet, __u64 at,
			 __u32 count)
{
	if (count > event->length)
		count = event->length;
	if (count <= SHORT_PAYLOAD_BYTES)
		emit_payload_within(ctx, event, packet, at, count, SHORT_PAYLOAD_BYTES);
	else
		emit_payload_within(ctx, event, packet, at, count < PAYLOAD_BYTES ? count : PAYLOAD_BYTES,
				    PAYLOAD_BYTES);
}
