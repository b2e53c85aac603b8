#include "opening.h"

#include <stdlib.h>

#include "http.h"

enum { SPEAKS_UNKNOWN, SPEAKS_TLS, SPEAKS_HTTP, SPEAKS_OTHER };

#define MOST_SEGMENTS 32 /* a CONNECT that is asked for credentials, then a handshake with long chains */

/* A balancer may send the PROXY protocol's header first. */
static uint32_t proxy_header_size(struct view bytes)
{
	if (bytes.captured < 16)
		return 0;
	if (!memcmp(bytes.data, "\r\n\r\n\0\r\nQUIT\n", 12))
		return 16 + be16(bytes.data + 14);
	if (memcmp(bytes.data, "PROXY ", 6))
		return 0;

	const uint8_t *newline = memchr(bytes.data, '\n', bytes.captured);

	return newline ? newline + 1 - bytes.data : 0;
}

/* The middle of an older connection can show what it is, but not what it is not. */
static uint8_t protocol_of(struct view bytes, bool first)
{
	if (tls_starts_record(bytes))
		return SPEAKS_TLS;
	if (http_starts_request(bytes, first))
		return SPEAKS_HTTP;
	return first && (bytes.captured >= 4 || bytes.captured == bytes.length) ? SPEAKS_OTHER : SPEAKS_UNKNOWN;
}

static bool is_tunnelling(const struct opening *opening) { return opening->proxy_status / 100 == 2; }

/* A proxy that wants credentials is asked again on the same connection: the last answer counts. */
static void read_connect(struct opening *opening, struct hellos *hellos, bool from_client, struct view bytes)
{
	char target[HTTP_TARGET_BYTES];
	uint16_t status;

	if (opening->proxy_target) {
		if (!from_client && (status = http_status(bytes)))
			opening->proxy_status = status;
	} else if (from_client && http_connect_target(bytes, target) && !(opening->proxy_target = strdup(target))) {
		hellos->out_of_memory = true;
	}
}

void opening_segment(struct opening *opening, struct hellos *hellos, int64_t owner, int client,
		     const struct segment *given)
{
	struct segment segment = *given;
	uint32_t end = segment.offset + segment.payload.length;
	bool from_client = segment.end == client, is_new = seq_after(end, opening->next[segment.end]);
	uint32_t skipped = from_client && segment.from_start && !segment.offset ? proxy_header_size(segment.payload) : 0;

	if (skipped && view_skip(&segment.payload, skipped))
		opening->start = segment.offset = skipped;

	bool first = segment.from_start && segment.offset == (from_client ? opening->start : 0);

	if (segment.payload.length) {
		if (!opening->protocol && (segment.from_start ? first && from_client : opening->segments < MOST_SEGMENTS))
			opening->protocol = protocol_of(segment.payload, first);
		if (opening->protocol == SPEAKS_HTTP && is_new && !is_tunnelling(opening))
			read_connect(opening, hellos, from_client, segment.payload);
		if (opening->tls.stage != TLS_ESTABLISHED)
			tls_segment(&opening->tls, hellos, owner, &segment, opening->next, first);
	}
	if (is_new) {
		opening->next[segment.end] = end;
		opening->segments += opening->segments < UINT8_MAX;
	}
}

bool opening_is_over(const struct opening *opening)
{
	if (opening->tls.stage == TLS_ESTABLISHED || opening->segments >= MOST_SEGMENTS)
		return true;
	return opening->protocol > SPEAKS_TLS && !opening->tls.stage && !opening->tls.hello && !opening->proxy_target;
}

void opening_describe(const struct opening *opening, int client, struct row *row)
{
	static const char *const names[] = {NULL, "tls", "http", "other"};
	/* A hello may come in pieces too small to tell it by. */
	bool opens_with_hello = opening->tls.stage && opening->tls.hello_offset == opening->start;

	row->protocol = names[opens_with_hello ? SPEAKS_TLS : opening->protocol];
	row->proxy_target = opening->proxy_target;
	if (opening->proxy_status)
		row->proxy_status = opening->proxy_status;
	tls_describe(&opening->tls, client, row);
}

void opening_release(struct opening *opening)
{
	free(opening->tls.name);
	free(opening->proxy_target);
}
