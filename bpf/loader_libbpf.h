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
static long (*const bpf_map_update_elem)(void *map, const void *key, const void *value, __u64 flags) = (void *)2;
static long (*const bpf_map_delete_elem)(void *map, const void *key) = (void *)3;
static __u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static __u32 (*const bpf_get_smp_processor_id)(void) = (void *)8;
static long (*const bpf_skb_load_bytes)(const void *skb, __u32 offset, void *to, __u32 size) = (void *)26;
static __u64 (*const bpf_get_current_task)(void) = (void *)35;
static long (*const bpf_probe_read_user)(void *to, __u32 size, const void *from) = (void *)112;
static long (*const bpf_probe_read_kernel)(void *to, __u32 size, const void *from) = (void *)113;
static long (*const bpf_probe_read_kernel_str)(void *to, __u32 size, const void *from) = (void *)115;
static __u64 (*const bpf_jiffies64)(void) = (void *)118;
static long (*const bpf_ringbuf_output)(void *ring, void *data, __u64 size, __u64 flags) = (void *)130;
static void *(*const bpf_ringbuf_reserve)(void *ring, __u64 size, __u64 flags) = (void *)131;
static void (*const bpf_ringbuf_submit)(void *data, __u64 flags) = (void *)132;

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERCPU_ARRAY = 6, MAP_LRU_HASH = 9, MAP_RINGBUF = 27 };

#define MAP(name, kind, key_type, value_type, count) \
	struct { \
		int (*type)[kind]; \
		int (*max_entries)[count]; \
		key_type *key; \
		value_type *value; \
	} name SECTION(".maps")

MAP(settings, MAP_ARRAY, __u32, struct probe_settings, 1);
MAP(namespaces, MAP_HASH, __u32, __u32, 1024);
MAP(notes, MAP_PERCPU_ARRAY, __u32, struct cpu_notes, 1);
MAP(lost, MAP_ARRAY, __u32, __u64, 1);
MAP(exchanges, MAP_LRU_HASH, __u64, struct exchange_event, MAX_EXCHANGES);

struct {
	int (*type)[MAP_RINGBUF];
	int (*max_entries)[65536]; /* the loader sets it */
} events SECTION(".maps");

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

INLINE struct exchange_event *exchange_find(__u64 sk)
{
	return bpf_map_lookup_elem(&exchanges, &sk);
}

INLINE void exchange_add(__u64 sk, struct exchange_event *exchange)
{
	bpf_map_update_elem(&exchanges, &sk, exchange, 0);
}

INLINE void exchange_remove(__u64 sk)
{
	bpf_map_delete_elem(&exchanges, &sk);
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

/* Room for an event too large for the stack. `size` is a constant. */
INLINE void *reserve(__u32 size)
{
	return bpf_ringbuf_reserve(&events, size, 0);
}

INLINE long submit(void *ctx, void *event, __u32 size)
{
	bpf_ringbuf_submit(event, NO_WAKEUP);
	return 0;
}
