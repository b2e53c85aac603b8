/*
 * How far a TLS handshake got, from what is sent in the clear. A snap length of 96 leaves as little as
 * four bytes of a segment (IPv6 under Linux cooked v2), so the start of a record header must do.
 */
#pragma once

#include "hello.h"
#include "stream.h"

enum tls_stage { TLS_NONE, TLS_CLIENT_HELLO, TLS_SERVER_HELLO, TLS_ESTABLISHED };

#define ALERT_NOT_CAPTURED 256

struct tls {
	int64_t hello_us;
	uint64_t random;
	char *name;          /* owned */
	struct hello *hello; /* ours only while its owner says so */
	uint32_t hello_seq, hello_ack;
	uint16_t alert; /* 0, which is close_notify, for none */
	uint8_t stage;  /* enum tls_stage */
	uint8_t client, alert_from; /* ends of the connection */
	bool has_random, wants_name;
};

/* A segment with payload from `end`, before `stream` has taken it in. */
void tls_segment(struct tls *tls, struct hellos *hellos, int64_t owner, int end, const struct stream *stream,
		 const struct packet *packet);

const char *tls_stage_name(enum tls_stage stage);
const char *tls_alert_name(uint16_t alert);
