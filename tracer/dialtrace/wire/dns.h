/* Reads one DNS message (RFC 1035, 4), as far as it was captured. */
#pragma once

#include "bytes.h"

#define DNS_NAME_BYTES 256
#define DNS_ADDRESSES 16 /* of one answer; a resolver that gives more gives a sample anyway */

enum { DNS_NO_ERROR = 0, DNS_SERVFAIL = 2, DNS_NXDOMAIN = 3, DNS_REFUSED = 5 };
enum { DNS_A = 1, DNS_AAAA = 28 };

struct question {
	uint16_t type; /* 0 where the message was cut before it */
	uint8_t size;  /* of the name */
	bool cut;      /* only the name's start is known */
	char name[DNS_NAME_BYTES];
};

struct answer_set {
	uint16_t records;  /* as the header counts them */
	uint8_t count;     /* of addresses */
	bool only_aliases; /* every record was read, and each is a CNAME or its signature */
	uint8_t addresses[DNS_ADDRESSES][16];
};

struct dns_message {
	uint16_t id;
	uint8_t rcode;
	bool is_response, truncated;
	struct question question;
	struct answer_set answers;
};

/* False for anything but an ordinary query, or the response to one. */
bool dns_read(struct view bytes, struct dns_message *message);

/* Takes the next message from a TCP segment, where each follows its length (RFC 7766, 8). */
bool dns_next_in_segment(struct view *segment, struct view *message);

/* Whether the two can be one question, given how much is known of each. */
bool dns_same_question(const struct question *a, const struct question *b);

/* `spare` holds the name of a type that has no mnemonic here. */
const char *dns_type_name(uint16_t type, char spare[16]);
