#include "tls.h"

enum record { CHANGE_CIPHER_SPEC = 20, ALERT = 21, HANDSHAKE = 22, APPLICATION_DATA = 23 };
enum { CLIENT_HELLO = 1, SERVER_HELLO = 2, FATAL = 2 };
enum { CLOSE_NOTIFY = 0, ALERT_NOT_CAPTURED = 256, ALERT_ENCRYPTED };

#define HEADER_SIZE 5
#define CLEAR_ALERT_SIZE (HEADER_SIZE + 2)
#define ENCRYPTED_ALERT_SIZE (HEADER_SIZE + 19) /* TLS 1.3: the alert, its true type, and the AEAD tag */
#define CHANGE_CIPHER_SPEC_SIZE (HEADER_SIZE + 1)
#define REJECTED_WITHIN_US (2 * SECOND_US) /* a later alert is a server closing a connection that was never used */

bool tls_starts_record(struct view bytes)
{
	return bytes.captured >= 3 && bytes.data[0] >= CHANGE_CIPHER_SPEC && bytes.data[0] <= APPLICATION_DATA &&
	       bytes.data[1] == 3 && bytes.data[2] <= 4;
}

/* With the message's type cut off, only a stream's first bytes can be taken for a hello. */
static bool starts_hello(struct view bytes, uint8_t type, bool expected)
{
	if (!tls_starts_record(bytes) || bytes.data[0] != HANDSHAKE)
		return false;
	if (bytes.captured <= HEADER_SIZE)
		return expected;
	/* No hello is 64 KiB long, which tells it from an encrypted record that starts alike. */
	return bytes.data[HEADER_SIZE] == type && (bytes.captured == HEADER_SIZE + 1 || !bytes.data[HEADER_SIZE + 1]);
}

static uint32_t record_size(struct view bytes)
{
	return bytes.captured >= HEADER_SIZE ? HEADER_SIZE + (uint32_t)be16(bytes.data + 3) : bytes.length;
}

/* Nothing follows a fatal alert, so it ends its segment, whose length tells it where the header is cut off. */
static bool is_encrypted_alert(struct view bytes)
{
	return bytes.length == ENCRYPTED_ALERT_SIZE && record_size(bytes) == ENCRYPTED_ALERT_SIZE &&
	       (!bytes.captured || bytes.data[0] == APPLICATION_DATA);
}

static uint32_t end_of(const struct segment *segment) { return segment->offset + segment->payload.length; }

static struct hello *own_buffer(const struct tls *tls, int64_t owner)
{
	return tls->hello && tls->hello->owner == owner ? tls->hello : NULL;
}

static void read_hello(struct tls *tls, struct hellos *hellos, const uint8_t *data, uint32_t size)
{
	struct hello_facts facts;

	hello_read(data, size, &facts);
	if (facts.has_random) {
		tls->has_random = true;
		tls->random = facts.random;
	}
	if (facts.name[0] && !(tls->name = strdup(facts.name)))
		hellos->out_of_memory = true;
	tls->wants_name = facts.needs_more;
}

static void collect_hello(struct tls *tls, struct hellos *hellos, int64_t owner, const struct segment *segment)
{
	struct hello *hello = own_buffer(tls, owner);
	struct view bytes = segment->payload;
	uint32_t offset = segment->offset;

	if (offset == tls->hello_offset) {
		read_hello(tls, hellos, bytes.data, bytes.captured);
		if (!tls->wants_name || bytes.captured < bytes.length)
			return;
		if (!hello || hello->seq != offset)
			hello = tls->hello = hello_begin(hellos, owner, offset);
	}
	if (hello && hello->seq == tls->hello_offset && offset - hello->seq < HELLO_BYTES)
		read_hello(tls, hellos, hello->data, hello_add(hello, offset, bytes));
}

static void await_reply(struct tls *tls, const struct segment *segment, const uint32_t next[2])
{
	uint32_t seen = next[!segment->end];

	tls->reply_offset = seq_after(segment->acked, seen) ? segment->acked : seen;
}

static void begin_hello(struct tls *tls, uint32_t offset, const struct segment *segment, const uint32_t next[2])
{
	tls->stage = TLS_CLIENT_HELLO;
	tls->client = segment->end;
	tls->hello_us = segment->time_us;
	tls->hello_offset = offset;
	tls->wants_name = true;
	await_reply(tls, segment, next);
}

/* A hello's end may overtake its start, or its start be too short to tell. Such early bytes are kept. */
static void keep_if_early(struct tls *tls, struct hellos *hellos, int64_t owner, const struct segment *segment,
			  const uint32_t next[2])
{
	struct view bytes = segment->payload;
	bool too_short = bytes.length <= HEADER_SIZE && bytes.captured && bytes.data[0] == HANDSHAKE;

	if (segment->offset >= HELLO_BYTES)
		return;

	struct hello *hello = own_buffer(tls, owner);

	if (!hello && (seq_after(segment->offset, next[segment->end]) || too_short))
		hello = tls->hello = hello_begin(hellos, owner, next[segment->end]);
	if (!hello)
		return;

	uint32_t size = hello_add(hello, segment->offset, bytes);

	if (size <= HEADER_SIZE + 1)
		return;
	if (starts_hello((struct view){hello->data, size, size}, CLIENT_HELLO, false)) {
		begin_hello(tls, hello->seq, segment, next);
		read_hello(tls, hellos, hello->data, size);
	} else {
		tls->hello = NULL;
	}
}

static void note_alert(struct tls *tls, const struct segment *segment, uint16_t alert)
{
	if (tls->alert)
		return;
	tls->alert = alert;
	tls->alert_from = segment->end;
	tls->alert_end = end_of(segment);
}

static void note_clear_alert(struct tls *tls, const struct segment *segment, struct view bytes)
{
	if (bytes.captured <= HEADER_SIZE || bytes.data[HEADER_SIZE] == FATAL)
		note_alert(tls, segment,
			   bytes.captured >= CLEAR_ALERT_SIZE ? bytes.data[HEADER_SIZE + 1] : ALERT_NOT_CAPTURED);
}

static void reach(struct tls *tls, enum tls_stage stage)
{
	if (stage <= tls->stage)
		return;
	tls->stage = stage;
	if (tls->alert >= ALERT_NOT_CAPTURED)
		tls->alert = CLOSE_NOTIFY; /* the handshake went on, so it was nothing fatal */
}

/* The client's first encrypted record: its Finished, or an alert in place of that. */
static void on_last_flight(struct tls *tls, const struct segment *segment, struct view bytes, const uint32_t next[2])
{
	reach(tls, TLS_SERVER_HELLO);
	if (is_encrypted_alert(bytes)) {
		note_alert(tls, segment, ALERT_ENCRYPTED);
		return;
	}
	reach(tls, TLS_FINISHED);
	tls->finished_us = segment->time_us;
	await_reply(tls, segment, next);
}

static void read_records(struct tls *tls, const struct segment *segment, const uint32_t next[2])
{
	struct view bytes = segment->payload;
	bool from_client = segment->end == tls->client;
	/* Where the capture lacks the ServerHello, the client's ACK shows that an answer came. */
	bool answered = tls->stage == TLS_SERVER_HELLO || seq_after(segment->acked, tls->reply_offset);

	while (tls_starts_record(bytes)) {
		uint32_t size = record_size(bytes);
		enum record type = bytes.data[0];
		bool encrypted = type == APPLICATION_DATA || (type == ALERT && size > CLEAR_ALERT_SIZE);

		if (type == CHANGE_CIPHER_SPEC && from_client) {
			/* What follows is encrypted, unless the server asked for a second hello. */
			if (!view_skip(&bytes, CHANGE_CIPHER_SPEC_SIZE) || !bytes.length)
				return;
			if (starts_hello(bytes, CLIENT_HELLO, false) || bytes.length == CLEAR_ALERT_SIZE)
				continue;
			encrypted = true;
		}
		if (from_client && encrypted) {
			if (answered)
				on_last_flight(tls, segment, bytes, next);
			return;
		}
		if (type == ALERT && size == CLEAR_ALERT_SIZE)
			note_clear_alert(tls, segment, bytes);
		else if (!from_client && starts_hello(bytes, SERVER_HELLO, true))
			reach(tls, TLS_SERVER_HELLO);
		if (!view_skip(&bytes, size))
			return;
	}
}

enum last_record { LAST_IS_DATA, LAST_IS_ALERT, LAST_UNSEEN };

static enum last_record last_record_of(struct view bytes)
{
	while (!is_encrypted_alert(bytes)) {
		if (bytes.length < ENCRYPTED_ALERT_SIZE)
			return LAST_IS_DATA;
		if (bytes.captured < HEADER_SIZE || !tls_starts_record(bytes))
			return LAST_UNSEEN;
		if (!view_skip(&bytes, record_size(bytes)))
			return LAST_IS_DATA;
	}
	return LAST_IS_ALERT;
}

/*
 * A server returns a close_notify, which has a rejection's size. A proxy may pass on the client's last flight
 * and its close_notify in one segment, whose end is beyond the snap length. Nothing follows a close_notify,
 * so only more bytes from the client rule that out.
 */
static void read_goodbye(struct tls *tls, const struct segment *segment, const uint32_t next[2])
{
	if (!seq_after(end_of(segment), next[segment->end]))
		return;

	enum last_record last = tls->alert ? LAST_IS_DATA : last_record_of(segment->payload);

	tls->may_have_closed = last == LAST_UNSEEN;
	if (last == LAST_IS_ALERT && segment->payload.captured)
		reach(tls, TLS_ESTABLISHED);
}

/* A server that rejects the client's certificate says so at once, and says nothing else. */
static void read_verdict(struct tls *tls, const struct segment *segment)
{
	struct view bytes = segment->payload;

	if (!seq_after(end_of(segment), tls->reply_offset))
		return;
	if (tls_starts_record(bytes) && bytes.data[0] == ALERT && record_size(bytes) == CLEAR_ALERT_SIZE)
		note_clear_alert(tls, segment, bytes);
	else if (segment->offset == tls->reply_offset && is_encrypted_alert(bytes) &&
		 segment->time_us - tls->finished_us <= REJECTED_WITHIN_US)
		note_alert(tls, segment, ALERT_ENCRYPTED);
	else
		reach(tls, TLS_ESTABLISHED);
}

void tls_segment(struct tls *tls, struct hellos *hellos, int64_t owner, const struct segment *segment,
		 const uint32_t next[2], bool first)
{
	if (tls->stage == TLS_NONE) {
		if (!starts_hello(segment->payload, CLIENT_HELLO, first)) {
			keep_if_early(tls, hellos, owner, segment, next);
			return;
		}
		begin_hello(tls, segment->offset, segment, next);
	}
	if (tls->wants_name && segment->end == tls->client)
		collect_hello(tls, hellos, owner, segment);
	if (tls->alert == ALERT_ENCRYPTED && segment->end == tls->alert_from &&
	    !seq_after(end_of(segment), tls->alert_end))
		return;
	if (tls->stage < TLS_FINISHED) {
		read_records(tls, segment, next);
		if (tls->stage < TLS_FINISHED)
			return;
	}
	if (segment->end == tls->client)
		read_goodbye(tls, segment, next);
	else
		read_verdict(tls, segment);
}

void tls_close(struct tls *tls, int end)
{
	if (tls->stage == TLS_FINISHED && end == tls->client && !tls->alert)
		reach(tls, TLS_ESTABLISHED);
}

/* RFC 8446, 6, and RFC 5246, 7.2. */
static const char *alert_name(const struct tls *tls)
{
	static const char *const names[] = {
		[10] = "unexpected_message",
		[20] = "bad_record_mac",
		[21] = "decryption_failed",
		[22] = "record_overflow",
		[30] = "decompression_failure",
		[40] = "handshake_failure",
		[41] = "no_certificate",
		[42] = "bad_certificate",
		[43] = "unsupported_certificate",
		[44] = "certificate_revoked",
		[45] = "certificate_expired",
		[46] = "certificate_unknown",
		[47] = "illegal_parameter",
		[48] = "unknown_ca",
		[49] = "access_denied",
		[50] = "decode_error",
		[51] = "decrypt_error",
		[60] = "export_restriction",
		[70] = "protocol_version",
		[71] = "insufficient_security",
		[80] = "internal_error",
		[86] = "inappropriate_fallback",
		[90] = "user_canceled",
		[100] = "no_renegotiation",
		[109] = "missing_extension",
		[110] = "unsupported_extension",
		[112] = "unrecognized_name",
		[113] = "bad_certificate_status_response",
		[115] = "unknown_psk_identity",
		[116] = "certificate_required",
		[120] = "no_application_protocol",
	};

	if (tls->alert == ALERT_ENCRYPTED)
		return tls->may_have_closed ? "encrypted_or_close" : "encrypted";
	return tls->alert < COUNT_OF(names) && names[tls->alert] ? names[tls->alert] : "unknown";
}

void tls_describe(const struct tls *tls, int client, struct row *row)
{
	static const char *const names[] = {NULL, "client_hello", "server_hello", "established", "established"};

	if (!tls->stage)
		return;
	row->tls = names[tls->stage == TLS_FINISHED && tls->alert ? TLS_SERVER_HELLO : tls->stage];
	row->tls_hello_time = tls->hello_us;
	row->sni = tls->name;
	if (tls->has_random)
		row->tls_random = (int64_t)tls->random;
	if (tls->alert) {
		row->tls_alert = alert_name(tls);
		row->tls_alert_side = tls->alert_from == client ? "client" : "server";
	}
}
