/* One lookup, and its row. */
#pragma once

#include "dns.h"
#include "lookups.h"

struct lookup_ends {
	struct socket_address client, resolver;
};

struct lookup {
	struct lookup *older, *newer;   /* in its queue */
	struct lookup *next, **link;    /* among those whose ids share a bucket */
	struct lookup_ends asked, seen; /* as the client sent it, and after the last NAT that was seen */
	int64_t id, first_frame, last_frame;
	int64_t start_us, last_query_us, end_us;
	int64_t due_us; /* when it becomes final */
	uint32_t place, mark;
	int32_t retries;
	uint16_t dns_id;
	uint8_t rcode;
	bool tcp, answered, truncated;
	bool delivered; /* the answer was seen addressed as the client asked, and not only before NAT was undone */
	const char *icmp_error;
	struct asker asker;
	struct question question;
	struct answer_set answers;
};

/* What a row's strings point into. */
struct lookup_text {
	char name[DNS_NAME_BYTES], type[16], answers[DNS_ADDRESSES * 40];
};

/* With its mark, if it was cut. */
void lookup_name(const struct lookup *lookup, char name[DNS_NAME_BYTES]);

void lookup_describe(const struct lookup *lookup, int64_t clock_us, struct lookup_text *text, struct lookup_row *row);
