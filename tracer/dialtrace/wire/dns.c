#include "dns.h"

#include <stdio.h>

enum { RESPONSE = 0x8000, OPCODE = 0x7800, TRUNCATED = 0x0200, RCODE = 0x000f };
enum { CNAME = 5, DNAME = 39, RRSIG = 46 };

#define HEADER_SIZE 12
#define RECORD_FIELDS_SIZE 10 /* type, class, TTL and length */
#define LONGEST_LABEL 63
#define LONGEST_NAME 253
#define POINTER 0xc0

/* A dot inside a label must not pass for the end of one, nor a star for a cut. */
static char shown(uint8_t letter)
{
	return letter <= ' ' || letter > '~' || letter == '.' || letter == CUT_MARK ? '?' : lower_case(letter);
}

/* The first name of a message has nothing before it to point at. */
static bool read_question(struct view *rest, struct question *question)
{
	uint32_t size = 0;

	while (rest->captured && rest->data[0]) {
		uint32_t label = rest->data[0];

		if (label > LONGEST_LABEL || size + !!size + label > LONGEST_NAME)
			return false;
		if (size)
			question->name[size++] = '.';
		for (uint32_t index = 1; index <= label && index < rest->captured; index++)
			question->name[size++] = shown(rest->data[index]);
		if (!view_skip(rest, 1 + label))
			return false;
	}
	question->name[size] = '\0';
	question->size = size;
	question->cut = !rest->captured;
	question->type = rest->captured >= 3 ? be16(rest->data + 1) : 0;
	return view_skip(rest, 5);
}

static bool skip_name(struct view *rest)
{
	while (rest->captured && rest->data[0] && rest->data[0] < POINTER)
		if (!view_skip(rest, 1 + rest->data[0]))
			return false;
	return rest->captured && view_skip(rest, rest->data[0] ? 2 : 1);
}

/* Kept in order and each once, so that a resolver's rotation does not make one answer look like many. */
static void add_address(struct answer_set *answers, const uint8_t *bytes, size_t size)
{
	uint8_t address[16] = {[10] = 0xff, 0xff};
	size_t at = 0;
	int order = 1;

	memcpy(address + 16 - size, bytes, size);
	while (at < answers->count && (order = memcmp(address, answers->addresses[at], 16)) > 0)
		at++;
	if (!order || at == DNS_ADDRESSES)
		return;
	answers->count += answers->count < DNS_ADDRESSES;
	memmove(answers->addresses + at + 1, answers->addresses + at, (answers->count - at - 1) * 16);
	memcpy(answers->addresses[at], address, 16);
}

static void read_answers(struct view rest, struct answer_set *answers)
{
	uint32_t aliases = 0;

	for (uint32_t index = 0; index < answers->records; index++) {
		if (!skip_name(&rest) || rest.captured < RECORD_FIELDS_SIZE)
			return;

		uint32_t type = be16(rest.data), size = be16(rest.data + 8);

		view_skip(&rest, RECORD_FIELDS_SIZE);
		aliases += type == CNAME || type == DNAME || type == RRSIG;
		if (size <= rest.captured && ((type == DNS_A && size == 4) || (type == DNS_AAAA && size == 16)))
			add_address(answers, rest.data, size);
		if (!view_skip(&rest, size))
			return;
	}
	answers->only_aliases = aliases == answers->records;
}

bool dns_read(struct view bytes, struct dns_message *message)
{
	if (bytes.captured < 8 || bytes.length < HEADER_SIZE)
		return false;

	uint16_t flags = be16(bytes.data + 2), questions = be16(bytes.data + 4);

	message->id = be16(bytes.data);
	message->rcode = flags & RCODE;
	message->is_response = flags & RESPONSE;
	message->truncated = flags & TRUNCATED;
	message->answers.records = be16(bytes.data + 6);
	message->answers.count = 0;
	message->answers.only_aliases = false;
	view_skip(&bytes, HEADER_SIZE);
	if (flags & OPCODE || (!message->is_response && message->answers.records))
		return false;
	if (!questions && message->is_response) { /* a refusal need not repeat the question */
		message->question = (struct question){.cut = true};
		return true;
	}
	if (questions != 1 || !read_question(&bytes, &message->question))
		return false;
	read_answers(bytes, &message->answers);
	return true;
}

bool dns_next_in_segment(struct view *segment, struct view *message)
{
	if (segment->captured < 8)
		return false;
	/* Some clients send the length by itself. Then the count of questions, 1, is where the flags would be. */
	uint32_t size = segment->length;

	if (be16(segment->data + 4) != 1) {
		size = be16(segment->data);
		view_skip(segment, 2);
	}
	*message = *segment;
	view_set_length(message, size);
	view_skip(segment, MIN(size, segment->length));
	return true;
}

bool dns_same_question(const struct question *a, const struct question *b)
{
	if ((a->type && b->type && a->type != b->type) || (!a->cut && a->size < b->size) ||
	    (!b->cut && b->size < a->size))
		return false;
	return !memcmp(a->name, b->name, MIN(a->size, b->size));
}

const char *dns_type_name(uint16_t type, char spare[16])
{
	static const char *const names[] = {
		[DNS_A] = "A", [2] = "NS",          [CNAME] = "CNAME", [6] = "SOA",    [12] = "PTR",   [15] = "MX",
		[16] = "TXT",  [DNS_AAAA] = "AAAA", [33] = "SRV",      [35] = "NAPTR", [43] = "DS",    [48] = "DNSKEY",
		[64] = "SVCB", [65] = "HTTPS",      [251] = "IXFR",    [252] = "AXFR", [255] = "ANY",
	};

	if (!type || (type < COUNT_OF(names) && names[type]))
		return names[type];
	snprintf(spare, 16, "TYPE%u", type); /* RFC 3597, 5 */
	return spare;
}
