/*
 * How far a TLS handshake got, from what is sent in the clear and from the sizes of the rest. A snap
 * length of 96 leaves as little as four bytes of a segment (IPv6 under Linux cooked v2), so the start
 * of a record header must do.
 */
#pragma once

#include "hello.h"
#include "row.h"
#include "segment.h"

/* TLS_FINISHED: the client has sent its last flight, and the server may still reject it. */
enum tls_stage { TLS_NONE, TLS_CLIENT_HELLO, TLS_SERVER_HELLO, TLS_FINISHED, TLS_ESTABLISHED };

struct tls {
	uint8_t stage;              /* enum tls_stage */
	uint8_t client, alert_from; /* ends of the connection */
	bool has_random, wants_name;
	bool may_have_closed; /* the client's latest segment ends out of sight, perhaps in a close_notify */
	uint16_t alert; /* 0, which is close_notify, for none */
	uint32_t hello_offset;
	uint32_t reply_offset; /* where the server's reply to the client's latest flight starts */
	uint32_t alert_end;    /* in its sender's stream */
	int64_t hello_us, finished_us;
	uint64_t random;
	char *name;          /* owned */
	struct hello *hello; /* ours only while its owner says so */
};

bool tls_starts_record(struct view bytes);

/* `next` is just past each end's highest segment so far. `first`: nothing of the client's own comes before it. */
void tls_segment(struct tls *tls, struct hellos *hellos, int64_t owner, const struct segment *segment,
		 const uint32_t next[2], bool first);

void tls_close(struct tls *tls, int end);
void tls_describe(const struct tls *tls, int client, struct row *row);
