/*
 * The rhythm of a connection's payload: requests that wait for an answer, and silences.
 * Keep-alives and resends are no payload. All stays as it was at the first FIN or RST.
 */
#pragma once

#include "row.h"
#include "stream.h"

struct exchange {
	int64_t payload_us; /* the latest, or when the connection was first seen */
	int64_t first_request_us, first_answer_us;

	/* What the client has written since the server last did. */
	int64_t unanswered_since_us;
	uint32_t unanswered_from, unanswered_to;
	int32_t writes;
	bool only_replies; /* so far, all of it may be acknowledgements of the server's data */

	/* A silence is survived once the write that broke it is acknowledged. */
	bool untested;
	uint8_t breaker;
	uint32_t break_seq;
	int64_t untested_us, survived_us;
};

/* New payload, which `streams[end]` has taken in. `expects_answer` is false for the end of a TLS handshake. */
void exchange_payload(struct exchange *exchange, const struct stream streams[2], int end, bool from_client,
		      bool expects_answer, const struct packet *packet);

/* An ACK showed payload that the capture lacks. */
void exchange_missed_payload(struct exchange *exchange, bool from_client, int64_t time_us);

static inline void exchange_survive(struct exchange *exchange)
{
	exchange->survived_us = MAX(exchange->survived_us, exchange->untested_us);
	exchange->untested = false;
}

static inline void exchange_acknowledge(struct exchange *exchange, int end, uint32_t ack)
{
	if (exchange->untested && end != exchange->breaker && seq_after(ack, exchange->break_seq))
		exchange_survive(exchange);
}

/* Fills the columns unanswered_*. */
void exchange_describe_wait(const struct exchange *exchange, const struct stream *client, int64_t until_us,
			    struct row *row);
