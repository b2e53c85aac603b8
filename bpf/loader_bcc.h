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
BPF_PERF_OUTPUT(events);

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
