/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Offsets, maps and output for bcc: kernel headers and perf buffers, as kernels without BTF mostly
 * lack ring buffers too. bcc cannot see map calls inside macros, so these are functions.
 */
#include "events.h"

#define SECTION(name)
#define INLINE static inline __attribute__((always_inline))

/* Where the kernel has BTF, probes/bcc_loader.py has already replaced each use with its value. */
#ifndef OFFSETS_FROM_BTF
#include <linux/cgroup.h>
#include <linux/fdtable.h>
#include <linux/sched.h>
#include <linux/tcp.h>
#include <net/netfilter/nf_conntrack.h>
#define AT(type, field) __builtin_offsetof(struct type, field)
#define HAS(type, field) 1
#endif

BPF_ARRAY(settings, struct probe_settings, 1);
BPF_HASH(namespaces, __u32, __u32, 1024);
BPF_PERCPU_ARRAY(notes, struct cpu_notes, 1);
BPF_ARRAY(lost, __u64, 1);
BPF_TABLE("lru_hash", __u64, struct exchange_event, exchanges, MAX_EXCHANGES);
BPF_PERF_OUTPUT(events);

struct spare_room {
	__u64 event[(sizeof(struct payload_event) + PAYLOAD_BYTES) / 8];
	__u64 taken;
};

BPF_PERCPU_ARRAY(spare_rooms, struct spare_room, 1);

INLINE struct probe_settings *the_settings(void)
{
	int zero = 0;

	return settings.lookup(&zero);
}

INLINE struct cpu_notes *the_notes(void)
{
	int zero = 0;

	return notes.lookup(&zero);
}

INLINE __u64 *the_lost_count(void)
{
	int zero = 0;

	return lost.lookup(&zero);
}

INLINE int netns_is_listed(__u32 netns)
{
	return namespaces.lookup(&netns) != 0;
}

INLINE struct exchange_event *exchange_find(__u64 sk)
{
	return exchanges.lookup(&sk);
}

INLINE void exchange_add(__u64 sk, struct exchange_event *exchange)
{
	exchanges.update(&sk, exchange);
}

INLINE void exchange_remove(__u64 sk)
{
	exchanges.delete(&sk);
}

INLINE __u64 jiffies_or_zero(void)
{
#ifdef HAS_JIFFIES_HELPER
	return bpf_jiffies64();
#else
	return 0;
#endif
}

INLINE long output(void *ctx, void *event, __u32 size)
{
	return events.perf_submit(ctx, event, size);
}

/* Room for an event too large for the stack. A probe that interrupts its user gets none. */
INLINE void *reserve(__u32 size)
{
	int zero = 0;
	struct spare_room *room = spare_rooms.lookup(&zero);

	if (!room || room->taken)
		return 0;
	room->taken = 1;
	return room;
}

INLINE long submit(void *ctx, void *event, __u32 size)
{
	long error = output(ctx, event, size);

	((struct spare_room *)event)->taken = 0;
	return error;
}
