#include "netlink_events.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <string.h>

#include "flow.h"

#define TIMESTAMP_OPTION_BYTES 12

struct bytes {
	const char *data;
	size_t size;
};

static struct bytes attributes_of(const struct nlmsghdr *message, size_t header_size)
{
	size_t start = NLMSG_SPACE(header_size);

	if (message->nlmsg_len < start)
		return (struct bytes){0};
	return (struct bytes){(const char *)message + start, message->nlmsg_len - start};
}

static struct bytes attribute(struct bytes list, int type)
{
	struct nlattr header;

	for (size_t at = 0; at + NLA_HDRLEN <= list.size; at += NLA_ALIGN(header.nla_len)) {
		memcpy(&header, list.data + at, sizeof header);
		if (header.nla_len < NLA_HDRLEN || header.nla_len > list.size - at)
			break;
		if ((header.nla_type & NLA_TYPE_MASK) == type)
			return (struct bytes){list.data + at + NLA_HDRLEN, header.nla_len - NLA_HDRLEN};
	}
	return (struct bytes){0};
}

/* Kernels know more or fewer fields than we do. Those that are missing read as zero. */
static void copy_value(void *to, size_t size, struct bytes value)
{
	memset(to, 0, size);
	if (value.size)
		memcpy(to, value.data, value.size < size ? value.size : size);
}

static struct ip_address address_of(const void *bytes, bool ipv4)
{
	struct ip_address address = {{0, 0, htonl(0xffff), 0}};

	memcpy(ipv4 ? &address.words[3] : address.words, bytes, ipv4 ? 4 : 16);
	return address;
}

static void copy_counters(struct socket_event *socket, const struct inet_diag_msg *diag, struct bytes value)
{
	struct tcp_info info;
	uint8_t state = diag->idiag_state;

	copy_value(&info, sizeof info, value);
	socket->acked = info.tcpi_bytes_acked;
	socket->received = info.tcpi_bytes_received;
	socket->unsent = info.tcpi_notsent_bytes;
	socket->in_flight = diag->idiag_wqueue > socket->unsent ? diag->idiag_wqueue - socket->unsent : 0;
	socket->retransmits = info.tcpi_total_retrans;
	socket->sent_age_ms = info.tcpi_last_data_sent;
	socket->received_age_ms = info.tcpi_last_data_recv;
	socket->acked_age_ms = info.tcpi_last_ack_recv;
	socket->probes = socket->in_flight ? info.tcpi_retransmits : info.tcpi_probes;
	socket->segment_bytes = (info.tcpi_snd_mss < info.tcpi_advmss ? info.tcpi_snd_mss : info.tcpi_advmss) +
				(info.tcpi_options & TCPI_OPT_TIMESTAMPS ? TIMESTAMP_OPTION_BYTES : 0);
	socket->rtt_us = info.tcpi_rtt;
	socket->rtt_min_us = info.tcpi_min_rtt;
	socket->segments_sent = info.tcpi_data_segs_out;
	socket->segments_received = info.tcpi_data_segs_in;
	socket->flags = SOCKET_HAS_AGES | SOCKET_HAS_SENT;
	if (state == STATE_CLOSE_WAIT || state == STATE_LAST_ACK || state == STATE_CLOSING)
		socket->flags |= SOCKET_PEER_FIN;
}

bool event_of_socket(union event *event, const struct nlmsghdr *message)
{
	const struct inet_diag_msg *diag = NLMSG_DATA(message);
	struct bytes attributes = attributes_of(message, sizeof *diag);
	struct found_event *found = &event->found;
	__u32 memory[SK_MEMINFO_VARS];

	if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY || !attributes.data)
		return false;

	bool ipv4 = diag->idiag_family == AF_INET;
	struct bytes info = attribute(attributes, INET_DIAG_INFO);
	/* A closed socket waiting for the other end's FIN is listed in FIN_WAIT2, with no counters. */
	if (!info.size && diag->idiag_state != STATE_SYN_RECV)
		return false;
	event->head = (struct event_head){.size = sizeof *found, .kind = EVENT_FOUND, .state = diag->idiag_state};
	found->inode = diag->idiag_inode;
	found->socket.path = (struct tcp_path){
		address_of(diag->id.idiag_src, ipv4),
		address_of(diag->id.idiag_dst, ipv4),
		ntohs(diag->id.idiag_sport),
		ntohs(diag->id.idiag_dport),
	};
	if (diag->idiag_state == STATE_LISTEN) {
		copy_value(memory, sizeof memory, attribute(attributes, INET_DIAG_SKMEMINFO));
		found->listener_drops = memory[SK_MEMINFO_DROPS];
		found->listener_full = diag->idiag_rqueue > diag->idiag_wqueue;
	} else {
		copy_counters(&found->socket, diag, info);
	}
	return true;
}

static bool read_tuple(struct tcp_path *path, struct bytes tuple)
{
	struct bytes addresses = attribute(tuple, CTA_TUPLE_IP), ports = attribute(tuple, CTA_TUPLE_PROTO);
	bool ipv4 = attribute(addresses, CTA_IP_V4_SRC).size;
	struct ip_address source, destination;
	uint16_t source_port, destination_port;
	uint8_t protocol;

	copy_value(&protocol, sizeof protocol, attribute(ports, CTA_PROTO_NUM));
	copy_value(&source_port, sizeof source_port, attribute(ports, CTA_PROTO_SRC_PORT));
	copy_value(&destination_port, sizeof destination_port, attribute(ports, CTA_PROTO_DST_PORT));
	copy_value(&source, sizeof source, attribute(addresses, ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC));
	copy_value(&destination, sizeof destination, attribute(addresses, ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST));
	*path = (struct tcp_path){address_of(&source, ipv4), address_of(&destination, ipv4), ntohs(source_port),
				  ntohs(destination_port)};
	return protocol == IPPROTO_TCP;
}

bool event_of_conntrack_entry(union event *event, const struct nlmsghdr *message)
{
	struct bytes attributes = attributes_of(message, sizeof(struct nfgenmsg));
	struct packet_event *nat = &event->packet;
	struct tcp_path reply;

	if (NFNL_SUBSYS_ID(message->nlmsg_type) != NFNL_SUBSYS_CTNETLINK ||
	    !read_tuple(&nat->path, attribute(attributes, CTA_TUPLE_ORIG)) ||
	    !read_tuple(&reply, attribute(attributes, CTA_TUPLE_REPLY)))
		return false;
	event->head = (struct event_head){.size = sizeof *nat, .kind = EVENT_OLD_NAT};
	nat->other = reversed(&reply);
	return memcmp(&nat->path, &nat->other, sizeof reply);
}
