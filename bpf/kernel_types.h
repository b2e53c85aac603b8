/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel fields that the probes read. Only names and kinds matter: libbpf finds the offsets. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	struct net *net;
} possible_net_t;

enum skb_drop_reason { SKB_DROP_REASON_NOT_SPECIFIED };

struct ns_common { unsigned int inum; };
struct net { struct ns_common ns; };

struct net_device {
	int ifindex;
	possible_net_t nd_net;
};

struct dst_entry { struct net_device *dev; };
struct in6_addr { __u8 bytes[16]; };
struct proto { char name[32]; };

struct sock_common {
	__u32 skc_daddr;
	struct proto *skc_prot;
	possible_net_t skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
	unsigned long skc_flags;
};

struct sock_cgroup_data { __u64 opaque; };

struct sock {
	int sk_err, sk_err_soft;
	struct sock_cgroup_data sk_cgrp_data;
};

struct socket { struct sock *sk; };

struct inet_sock {
	__u16 inet_sport;
	__u8 pmtudisc;
};

struct inet_connection_sock {
	__u32 icsk_rto, icsk_pmtu_cookie;
	__u8 icsk_retransmits, icsk_probes_out;
	struct { __u32 lrcvtime; } icsk_ack;
};

struct tcp_options_received { __u16 mss_clamp; };
struct minmax { __u64 opaque; };

struct tcp_sock {
	__u64 bytes_acked, bytes_received, bytes_retrans;
	__u32 snd_una, snd_nxt, write_seq, rcv_nxt;
	__u32 total_retrans, segs_out, packets_out, data_segs_out, data_segs_in;
	__u32 lsndtime, rcv_tstamp, srtt_us, mss_cache;
	struct tcp_options_received rx_opt;
	struct minmax rtt_min;
};

struct tcp_request_sock { __u32 rcv_isn; };

struct sk_buff {
	struct net_device *dev;
	struct sock *sk;
	char cb[48];
	unsigned long _skb_refdst, _nfct;
	unsigned int len, data_len;
	int skb_iif;
	__u16 inner_network_header, transport_header, network_header;
	unsigned char *head, *data;
};

union nf_inet_addr { __u32 all[4]; };
union nf_conntrack_man_proto { __u16 all; };

struct nf_conntrack_man {
	union nf_inet_addr u3;
	union nf_conntrack_man_proto u;
};

struct nf_conntrack_tuple {
	struct nf_conntrack_man src;
	struct {
		union nf_inet_addr u3;
		union { __u16 all; } u;
	} dst;
};

struct nf_conntrack_tuple_hash { struct nf_conntrack_tuple tuple; };

struct nf_conn {
	struct nf_conntrack_tuple_hash tuplehash[2];
	unsigned long status;
};

struct kernfs_node { const char *name; };
struct cgroup { struct kernfs_node *kn; };

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct css_set {
	struct cgroup_subsys_state *subsys[2];
	struct cgroup *dfl_cgrp;
};

struct file { void *private_data; };

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct { struct fdtable *fdt; };

struct task_struct {
	struct task_struct *group_leader;
	int tgid;
	char comm[16];
	struct files_struct *files;
	struct css_set *cgroups;
};

struct pt_regs {
	unsigned long orig_ax, di, si; /* x86-64 */
	__u64 regs[31], orig_x0;       /* arm64 */
	int syscallno;
};

#pragma clang attribute pop
