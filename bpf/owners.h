/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Who the current task is. Only inside connect(), listen() and close() is that the socket's owner. */

/* A pod's cgroup is one above its container's. Runtimes and init systems add a few below. */
#define CGROUP_DEPTH 5
/* Sent again this often, in case the pid and the address now mean another process. */
#define CGROUPS_FRESH_NS 100000000

INLINE int emit_cgroup_path(void *ctx, struct cgroup_event *event, __u64 css)
{
#pragma unroll
	for (int depth = 0; depth < CGROUP_DEPTH; depth++) {
		__u64 parent = read_u64(css + AT(cgroup_subsys_state, parent));
		if (!parent && !event->first)
			break;

		__u64 cgroup = read_u64(css + AT(cgroup_subsys_state, cgroup));
		__u64 name = read_u64(read_u64(cgroup + AT(cgroup, kn)) + AT(kernfs_node, name));
		bpf_probe_read_kernel_str(event->name, sizeof(event->name), (void *)name);
		if (!emit(ctx, &event->head, EVENT_CGROUP, sizeof(*event)))
			return 0;
		event->first = 0;
		css = parent;
	}
	return 1;
}

/* Names are read here because the process, and its cgroup, may be gone before user space looks. */
INLINE void report_cgroups(void *ctx, __u32 pid, struct cpu_notes *noted)
{
	__u64 cgroups = read_u64(bpf_get_current_task() + AT(task_struct, cgroups));
	__u64 now_ns = bpf_ktime_get_ns();

	if (noted->cgroups == cgroups && noted->cgroups_pid == pid && now_ns - noted->cgroups_time_ns < CGROUPS_FRESH_NS)
		return;

	struct cgroup_event event = {.cpu = bpf_get_smp_processor_id(), .pid = pid, .first = 1};
	/* A cgroup starts with its own css. Under v1 any controller will do: the second is the CPU's. */
	__u64 unified = read_u64(cgroups + AT(css_set, dfl_cgrp));
	__u64 legacy = read_u64(cgroups + AT(css_set, subsys) + sizeof(__u64));
	int sent = emit_cgroup_path(ctx, &event, unified) && emit_cgroup_path(ctx, &event, legacy);

	noted->cgroups = sent ? cgroups : 0;
	noted->cgroups_pid = pid;
	noted->cgroups_time_ns = now_ns;
}

INLINE void read_owner(struct socket_owner *owner)
{
	/* Threads may have names of their own. */
	__u64 leader = read_u64(bpf_get_current_task() + AT(task_struct, group_leader));

	read_words(owner->comm, sizeof(owner->comm), leader + AT(task_struct, comm));
	owner->pid = read_u32(leader + AT(task_struct, tgid));
}

/* A packet that has waited for a neighbour is sent from an interrupt, in the time of any task. */
INLINE int may_be_current_tasks(__u64 sk)
{
	__u64 cgroups = read_u64(bpf_get_current_task() + AT(task_struct, cgroups));
	__u64 cgroup = read_u64(sk + AT(sock, sk_cgrp_data));

	/* Before Linux 5.15 the low bits are flags, and the first says that this is no cgroup. */
	return cgroup & 1 || (cgroup & ~3ULL) == read_u64(cgroups + AT(css_set, dfl_cgrp));
}

INLINE void emit_with_owner(void *ctx, struct owner_event *event, __u8 kind, struct cpu_notes *noted)
{
	read_owner(&event->owner);
	event->cpu = bpf_get_smp_processor_id();
	if (kind != EVENT_LISTEN && kind != EVENT_UNLISTEN)
		report_cgroups(ctx, event->owner.pid, noted);
	emit(ctx, &event->head, kind, sizeof(*event));
}

INLINE __u64 socket_of_descriptor(__u32 descriptor)
{
	__u64 files = read_u64(bpf_get_current_task() + AT(task_struct, files));
	__u64 table = read_u64(files + AT(files_struct, fdt));

	if (descriptor >= read_u32(table + AT(fdtable, max_fds)))
		return 0;

	__u64 file = read_u64(read_u64(table + AT(fdtable, fd)) + descriptor * sizeof(__u64));
	return read_u64(read_u64(file + AT(file, private_data)) + AT(socket, sk));
}

/* `address` is the caller's struct sockaddr. */
INLINE int read_dialled(struct tcp_path *path, __u64 address)
{
	struct {
		__u16 family, port;
		__u32 ipv4;
	} start;

	if (bpf_probe_read_user(&start, sizeof(start), (void *)address))
		return 0;
	path->destination_port = NET16(start.port);
	map_ipv4(&path->destination, start.ipv4);
	if (start.family == FAMILY_IPV6)
		return !bpf_probe_read_user(&path->destination, 16, (void *)(address + sizeof(start)));
	return start.family == FAMILY_IPV4;
}
