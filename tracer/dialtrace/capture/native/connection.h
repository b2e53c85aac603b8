/*
 * One connect attempt and all that follows it.
 *
 * It has a leg for each form that NAT gives its addresses, from the one that the client dialled
 * inwards. Its ends are numbered as they were first met, and `client` says which is which, because a
 * SYN that comes late can correct the guess.
 */
#pragma once

#include "exchange.h"
#include "handshake.h"
#include "opening.h"

#define MAX_LEGS 8

struct leg {
	struct connection *connection;
	struct ip ips[2];
	uint16_t ports[2];
	uint32_t hash;
	struct leg *inner;
	int64_t first_us, answer_us;
	enum answer answer; /* to the SYN, as seen on this leg */
	uint8_t syn_headings, answer_headings; /* a bit for each heading with which they were seen */
	bool answer_rejected;                  /* the client reset it */
	bool listed;        /* false once a newer connection has taken its addresses */
};

/* Which of the tracker's queues it is in. */
enum phase { PHASE_WAITING, PHASE_OPEN, PHASE_CLOSED, PHASE_COUNT };

/* Who answered as the server's address. */
struct responder {
	const struct leg *leg;
	mac_bits mac, second_mac;
	struct capture_point point;
};

struct connection {
	struct leg first_leg;
	struct leg *dialled;
	int64_t first_frame, last_frame, packets;
	int64_t start_us, last_us;
	uint8_t client;
	uint8_t phase; /* enum phase */
	bool start_seen;
	bool underway; /* packets after the handshake prove that it succeeded */
	bool handshake_acked, was_reset, superseded, watched;
	bool tunnelled;
	struct opening opening;
	struct exchange exchange;
	struct stream streams[2];

	struct connection *older, *newer;
	int64_t queued_frame;

	int64_t last_syn_us, end_us;
	int32_t syn_retries;
	uint32_t other_server_isn; /* from a second responder, or a second SYN cookie */
	bool has_other_server_isn, syn_ack_resent;
	bool ended, ended_by_reset;
	bool server_reset;
	uint8_t ended_by;
	uint8_t first_heading, headings; /* of the SYN; the second has a bit for each */
	uint8_t icmp_error;              /* enum icmp_error */
	bool unreachable;
	uint16_t mss;
	uint32_t icmp_mtu;
	struct ip icmp_from;
	struct responder responder;
	mac_bits next_hop_mac;
	char *server_name;     /* owned */
	struct tunnel *tunnel; /* owned; from the side of end 0 */
};

static inline int server_of(const struct connection *connection) { return !connection->client; }

/* Whether a SYN or SYN-ACK from `end` belongs here. If not, the ports have been used again. */
bool connection_owns_syn(const struct connection *connection, int end, const struct packet *packet);

void connection_segment(struct connection *connection, struct leg *leg, int end, const struct packet *packet,
			struct hellos *hellos);

/* Begins with a SYN that never reached the wire, known only from the error that quotes it. */
void connection_unsent_syn(struct connection *connection, const struct packet *error);
void connection_icmp_error(struct connection *connection, int end, const struct packet *packet);

enum phase connection_phase(const struct connection *connection);

/* The leg of a SYN-ACK that came to the client from another address than it dialled, or NULL. */
const struct leg *connection_stray_answer(const struct connection *connection);

/* The leg whose answer reached the client, or NULL. */
const struct leg *connection_answer(const struct connection *connection);
