#include "tls.h"

enum record { CHANGE_CIPHER_SPEC = 20, ALERT = 21, HANDSHAKE = 22, APPLICATION_DATA = 23 };
enum { CLIENT_HELLO = 1, SERVER_HELLO = 2, FATAL = 2, CLOSE_NOTIFY = 0 };

#define HEADER_SIZE 5
#define CLEAR_ALERT_SIZE (HEADER_SIZE + 2)
#define CHANGE_CIPHER_SPEC_SIZE (HEADER_SIZE + 1)

static bool starts_record(struct view bytes)
{
	return bytes.captured >= 3 && bytes.data[0] >= CHANGE_CIPHER_SPEC && bytes.data[0] <= APPLICATION_DATA &&
	       bytes.data[1] == 3 && bytes.data[2] <= 4;
}

/* With the message's type cut off, only a stream's first bytes can be taken for a hello. */
static bool starts_hello(struct view bytes, uint8_t type, bool expected)
{
	if (!starts_record(bytes) || bytes.data[0] != HANDSHAKE)
		return false;
	if (bytes.captured <= HEADER_SIZE)
		return expected;
	/* No hello is 64 KiB long, which tells it from an encrypted record that starts alike. */
	return bytes.data[HEADER_SIZE] == type && (bytes.captured == HEADER_SIZE + 1 || !bytes.data[HEADER_SIZE + 1]);
}

/* A balancer may put the PROXY protocol's header in the same segment. */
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

static void collect_hello(struct tls *tls, struct hellos *hellos, int64_t owner, uint32_t seq, struct view bytes)
{
	struct hello *hello = own_buffer(tls, owner);

	if (seq == tls->hello_seq) {
		read_hello(tls, hellos, bytes.data, bytes.captured);
		if (!tls->wants_name || bytes.captured < bytes.length)
			return;
		if (!hello || hello->seq != seq)
			hello = tls->hello = hello_begin(hellos, owner, seq);
	}
	if (hello && hello->seq == tls->hello_seq && seq - hello->seq < HELLO_BYTES)
		read_hello(tls, hellos, hello->data, hello_add(hello, seq, bytes));
}

static void begin_hello(struct tls *tls, int end, uint32_t seq, const struct packet *packet)
{
	tls->stage = TLS_CLIENT_HELLO;
	tls->client = end;
	tls->hello_us = packet->time_us;
	tls->hello_seq = seq;
	tls->hello_ack = packet->ack;
	tls->wants_name = true;
}

/* A hello's end may overtake its start, or its start be too short to tell. Such early bytes are kept. */
static void keep_if_early(struct tls *tls, struct hellos *hellos, int64_t owner, int end, const struct stream *stream,
			  const struct packet *packet)
{
	struct hello *hello = own_buffer(tls, owner);
	struct view bytes = packet->payload;
	bool too_short = bytes.length <= HEADER_SIZE && bytes.captured && bytes.data[0] == HANDSHAKE;

	if (!stream->started || packet->seq - stream->origin >= HELLO_BYTES)
		return;
	if (!hello && (after(packet->seq, stream->edge) || too_short))
		hello = tls->hello = hello_begin(hellos, owner, stream->edge);
	if (!hello)
		return;

	uint32_t size = hello_add(hello, packet->seq, bytes);

	if (size <= HEADER_SIZE + 1)
		return;
	if (starts_hello((struct view){hello->data, size, size}, CLIENT_HELLO, false)) {
		begin_hello(tls, end, hello->seq, packet);
		read_hello(tls, hellos, hello->data, size);
	} else {
		tls->hello = NULL;
	}
}

static void note_alert(struct tls *tls, int end, struct view bytes)
{
	if (tls->alert || (bytes.captured > HEADER_SIZE && bytes.data[HEADER_SIZE] != FATAL))
		return;
	tls->alert = bytes.captured >= CLEAR_ALERT_SIZE ? bytes.data[HEADER_SIZE + 1] : ALERT_NOT_CAPTURED;
	tls->alert_from = end;
}

static void reach(struct tls *tls, enum tls_stage stage)
{
	if (stage <= tls->stage)
		return;
	tls->stage = stage;
	if (tls->alert == ALERT_NOT_CAPTURED)
		tls->alert = CLOSE_NOTIFY; /* the handshake went on, so it was only a warning */
}

static void read_records(struct tls *tls, int end, const struct packet *packet)
{
	struct view bytes = packet->payload;
	bool from_client = end == tls->client;
	/* Where the capture lacks the ServerHello, the client's ACK shows that an answer came. */
	bool answered = tls->stage == TLS_SERVER_HELLO || after(packet->ack, tls->hello_ack);

	while (starts_record(bytes)) {
		uint32_t size =
			bytes.captured >= HEADER_SIZE ? HEADER_SIZE + (uint32_t)be16(bytes.data + 3) : bytes.length;
		enum record type = bytes.data[0];
		bool encrypted = type == APPLICATION_DATA || (type == ALERT && size > CLEAR_ALERT_SIZE);

		if (type == CHANGE_CIPHER_SPEC) {
			/* What follows is encrypted, unless the server asked for a second hello. */
			struct view next = bytes;

			encrypted = view_skip(&next, CHANGE_CIPHER_SPEC_SIZE) && next.length &&
				    !starts_hello(next, CLIENT_HELLO, false);
		}
		if (type == ALERT && size == CLEAR_ALERT_SIZE)
			note_alert(tls, end, bytes);
		else if (from_client && encrypted && answered)
			reach(tls, TLS_ESTABLISHED);
		else if (!from_client && starts_hello(bytes, SERVER_HELLO, true))
			reach(tls, TLS_SERVER_HELLO);
		if (!view_skip(&bytes, size))
			return;
	}
}

void tls_segment(struct tls *tls, struct hellos *hellos, int64_t owner, int end, const struct stream *stream,
		 const struct packet *packet)
{
	struct view bytes = packet->payload;
	uint32_t seq = packet->seq + !!(packet->flags & TCP_SYN);

	if (tls->stage == TLS_NONE) {
		bool first = packet->flags & TCP_SYN || (stream->syn_seen && seq == stream->origin);
		uint32_t skipped = first ? proxy_header_size(bytes) : 0;

		if (!view_skip(&bytes, skipped) || !starts_hello(bytes, CLIENT_HELLO, first)) {
			keep_if_early(tls, hellos, owner, end, stream, packet);
			return;
		}
		seq += skipped;
		begin_hello(tls, end, seq, packet);
	}
	if (tls->wants_name && end == tls->client)
		collect_hello(tls, hellos, owner, seq, bytes);
	read_records(tls, end, packet);
}

const char *tls_stage_name(enum tls_stage stage)
{
	static const char *const names[] = {NULL, "client_hello", "server_hello", "established"};

	return names[stage];
}

/* RFC 8446, 6, and RFC 5246, 7.2. */
const char *tls_alert_name(uint16_t alert)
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

	return alert < COUNT_OF(names) && names[alert] ? names[alert] : "unknown";
}
