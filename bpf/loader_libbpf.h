/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Offsets, maps and output for libbpf: CO-RE and a ring buffer. loader_bcc.h has the same names. */
typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;

#include "events.h"
#include "kernel_types.h"

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))

#define AT(type, field) __builtin_preserve_field_info(((struct type *)0)->field, 0)
#define HAS(type, field) __builtin_preserve_field_info(((struct type *)0)->field, 2)
#define HAS_DROP_REASONS __builtin_preserve_type_info(*(enum skb_drop_reason *)0, 0)

struct bpf_raw_tracepoint_args {
	__u64 args[0];
};

/* Helper numbers and map types are ABI (uapi/linux/bpf.h). */
static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static __u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static __u32 (*const bpf_get_smp_processor_id)(void) = (void *)8;
static __u64 (*const bpf_get_current_pid_tgid)(void) = (void *)14;
static __u64 (*const bpf_get_current_task)(void) = (void *)35;
static long (*const bpf_probe_read_user)(void *to, __u32 size, const void *from) = (void *)112;
static long (*const bpf_probe_read_kernel)(void *to, __u32 size, const void *from) = (void *)113;
static long (*const bpf_probe_read_kernel_str)(void *to, __u32 size, const void *from) = (void *)115;
static __u64 (*const bpf_jiffies64)(void) = (void *)118;
static long (*const bpf_ringbuf_output)(void *ring, void *data, __u64 size, __u64 flags) = (void *)130;

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERCPU_ARRAY = 6, MAP_RINGBUF = 27 };

#define MAP(name, kind, value_type, count) \
	struct { \
		int (*type)[kind]; \
		int (*max_entries)[count]; \
		__u32 *key; \
		value_type *value; \
	} name SECTION(".maps")

MAP(settings, MAP_ARRAY, struct probe_settings, 1);
MAP(namespaces, MAP_HASH, __u32, 1024);
MAP(notes, MAP_PERCPU_ARRAY, struct cpu_notes, 1);
MAP(lost, MAP_ARRAY, __u64, 1);

struct {
	int (*type)[MAP_RINGBUF];
} events SECTION(".maps"); /* the loader sets its size */

char licence[] SECTION("license") = "Dual BSD/GPL";

INLINE struct probe_settings *the_settings(void)
{
	return bpf_map_lookup_elem(&settings, &(__u32){0});
}

INLINE struct cpu_notes *the_notes(void)
{
	return bpf_map_lookup_elem(&notes, &(__u32){0});
}

INLINE __u64 *the_lost_count(void)
{
	return bpf_map_lookup_elem(&lost, &(__u32){0});
}

INLINE int netns_is_listed(__u32 netns)
{
	return bpf_map_lookup_elem(&namespaces, &netns) != 0;
}

INLINE __u64 jiffies_or_zero(void)
{
	return bpf_jiffies64();
}

/* Waking the reader costs more than all the rest. It drains on a timer instead. */
#define NO_WAKEUP 1

INLINE long output(void *ctx, void *event, __u32 size)
{
	return bpf_ringbuf_output(&events, event, size, NO_WAKEUP);
}
