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
#ifndef DIRECT_READS
#define READ(type, from) \
	({ \
		type value; \
		bpf_probe_read_kernel(&value, sizeof(value), (void *)(from)); \
		value; \
	})

INLINE void read_words(void *to, __u32 size, __u64 from)
{
	bpf_probe_read_kernel(to, size, (void *)from);
}
#else
/*
 * Since Linux 6.2 an address can be cast to a kernel type and read with a plain load, which the
 * kernel guards. That is a fraction of a helper's cost. Any struct that starts with 64 bits will do.
 */
struct __kernel_timespec {
	long long tv_sec;
};

extern void *bpf_rdonly_cast(const void *address, __u32 type_id) __attribute__((section(".ksyms")));

#define READ(type, from) \
	(*(volatile type *)bpf_rdonly_cast((void *)(from), __builtin_btf_type_id(*(struct __kernel_timespec *)0, 1)))

INLINE void read_words(void *to, __u32 size, __u64 from)
{
#pragma unroll
	for (__u32 at = 0; at < size; at += sizeof(__u32)) {
		__u32 word = READ(__u32, from + at);

		__builtin_memcpy(__builtin_assume_aligned((char *)to + at, sizeof(word)), &word, sizeof(word));
	}
	/* Or clang holds an address's words back, and spills them to a stack that has no room. */
	if (size >= sizeof(struct ip_address) && size % sizeof(struct ip_address) == 0)
		asm volatile("" : : "r"(to) : "memory");
}
#endif

INLINE __u64 read_u64(__u64 from)
{
	return READ(__u64, from);
}

INLINE __u32 read_u32(__u64 from)
{
	return READ(__u32, from);
}

INLINE __u16 read_u16(__u64 from)
{
	return READ(__u16, from);
}

INLINE __u8 read_u8(__u64 from)
{
	return READ(__u8, from);
}

/* The verifier forgets that a register held a pointer once it has been negated. */
INLINE __u64 address_of(const void *pointer)
{
	__u64 address = (__u64)pointer;

	asm volatile("%0 = -%0; %0 = -%0" : "+r"(address));
	return address;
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

/* Older verifiers lose a number's range in a byte swap, and clang drops a mask that it knows is idle. */
INLINE __u64 index_below(__u64 index, __u64 power_of_two)
{
	asm volatile("" : "+r"(index));
	return index & (power_of_two - 1);
}

INLINE int port_is_traced(const struct probe_settings *wanted, __u16 port)
{
	return wanted->ports[index_below(port / 8, sizeof(wanted->ports))] >> port % 8 & 1;
}

INLINE int path_is_traced(const struct probe_settings *wanted, const struct tcp_path *path)
{
	return port_is_traced(wanted, path->destination_port) || port_is_traced(wanted, path->source_port);
}

INLINE int netns_is_traced(const struct probe_settings *wanted, __u32 netns)
{
	return wanted->every_netns || (netns && netns == wanted->first_netns) || netns_is_listed(netns);
}

INLINE void count_lost(void)
{
	__u64 *count = the_lost_count();

	if (count)
		__atomic_fetch_add(count, 1, __ATOMIC_RELAXED); /* any stronger order needs Linux 5.12 */
}

/* False, and counted, when there is no room. */
INLINE int emit(void *ctx, struct event_head *head, __u8 kind, __u32 size)
{
	head->size = size;
	head->kind = kind;
	head->time_ns = bpf_ktime_get_ns();
	if (!output(ctx, head, size))
		return 1;
	count_lost();
	return 0;
}
