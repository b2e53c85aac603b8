/*
 * What the first bytes of a connection say: its protocol, an HTTP CONNECT, and how TLS went.
 * Segments may come cut short, twice or out of order. Names and sizes are kept, never the bytes.
 */
#pragma once

#include "row.h"
#include "tls.h"

/* All zero to begin with. */
struct opening {
	struct tls tls;
	char *proxy_target; /* owned */
	uint32_t next[2];   /* just past each end's highest segment */
	uint32_t start;     /* of the client's own bytes, after any PROXY protocol header */
	uint16_t proxy_status;
	uint8_t protocol;
	uint8_t segments; /* those with new bytes, up to 255 */
};

/* `owner` is the connection's id, never 0. `hellos` is one zeroed pool for the whole tracker. */
void opening_segment(struct opening *opening, struct hellos *hellos, int64_t owner, int client,
		     const struct segment *segment);

/* A FIN or RST from `end`, after that segment's payload: an alert that follows is only a goodbye. */
static inline void opening_close(struct opening *opening, int end) { tls_close(&opening->tls, end); }

/* True once further segments are not worth copying out of the kernel. */
bool opening_is_over(const struct opening *opening);

/* Fills protocol, proxy_*, sni and tls*. The row borrows the opening's strings. */
void opening_describe(const struct opening *opening, int client, struct row *row);

void opening_release(struct opening *opening);
