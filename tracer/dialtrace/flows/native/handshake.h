/* The facts that a source reports about a connect, and the one function that judges them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum answer {
	ANSWER_NONE,
	ANSWER_SYN_ACK,     /* seen, or proved by what the client sent next */
	ANSWER_RESET,
	ANSWER_UNREACHABLE, /* an ICMP error, no route or no neighbour */
	ANSWER_LOCAL_ERROR, /* any other failure before a packet was sent */
};

enum waiting {
	WAITING_UNKNOWN, /* packets only: giving up sends nothing */
	WAITING_STILL,   /* the socket is still connecting, or its end was lost */
	WAITING_STOPPED, /* the socket was closed, at `now_us` */
};

struct connect_facts {
	bool start_seen;
	enum answer answer;
	enum waiting waiting;
	int32_t syn_retries;
	int64_t first_syn_us, last_syn_us;
	int64_t now_us; /* when the client stopped, else the source's clock */
};

enum handshake {
	HANDSHAKE_CONNECTED,
	HANDSHAKE_REFUSED,
	HANDSHAKE_UNREACHABLE,
	HANDSHAKE_TIMEOUT,
	HANDSHAKE_ABANDONED,
	HANDSHAKE_LOCAL_ERROR,
	HANDSHAKE_PENDING,
	HANDSHAKE_UNSEEN,
};

enum handshake handshake_of(const struct connect_facts *facts);
const char *handshake_name(enum handshake handshake);
