/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading the kernel, filtering and emitting. Kernel addresses are plain numbers, never pointers. */

#define FAMILY_IPV4 2
#define FAMILY_IPV6 10

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NET16(value) __builtin_bswap16(value)
#define NET32(value) __builtin_bswap32(value)
#else
#define NET16(value) (value)
#define NET32(value) (value)
#endif

/* A read that faults gives zeros. */
INLINE long read_bytes(void *to, __u32 size, __u64 from)
{
	return bpf_probe_read_kernel(to, size, (void *)from);
}

INLINE __u64 read_u64(__u64 from)
{
	__u64 value;

	read_bytes(&value, sizeof(value), from);
	return value;
}

INLINE __u32 read_u32(__u64 from)
{
	__u32 value;

	read_bytes(&value, sizeof(value), from);
	return value;
}

INLINE __u16 read_u16(__u64 from)
{
	__u16 value;

	read_bytes(&value, sizeof(value), from);
	return value;
}

INLINE __u8 read_u8(__u64 from)
{
	__u8 value;

	read_bytes(&value, sizeof(value), from);
	return value;
}

INLINE void map_ipv4(struct ip_address *address, __u32 ipv4)
{
	address->words[0] = address->words[1] = 0;
	address->words[2] = NET32(0xffff);
	address->words[3] = ipv4;
}

INLINE int is_ipv4(const struct ip_address *address)
{
	return !address->words[0] && !address->words[1] && address->words[2] == NET32(0xffff);
}

/* `holder` is the address of a possible_net_t. */
INLINE __u32 netns_at(__u64 holder)
{
	return read_u32(read_u64(holder) + AT(net, ns.inum));
}

INLINE int port_is_traced(const struct probe_settings *wanted, __u16 port)
{
	return wanted->ports[port / 8] >> port % 8 & 1;
}

INLINE int path_is_traced(const struct probe_settings *wanted, const struct tcp_path *path)
{
	return port_is_traced(wanted, path->destination_port) || port_is_traced(wanted, path->source_port);
}

INLINE int netns_is_traced(const struct probe_settings *wanted, __u32 netns)
{
	return wanted->every_netns || netns_is_listed(netns);
}

/* False, and counted, when there is no room. */
INLINE int emit(void *ctx, struct event_head *head, __u8 kind, __u32 size)
{
	head->size = size;
	head->kind = kind;
	head->time_ns = bpf_ktime_get_ns();
	if (!output(ctx, head, size))
		return 1;

	__u64 *count = the_lost_count();
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}
