#include "lookup.h"

#include "address.h"

#define OVERDUE_US (2 * SECOND_US) /* a lone query younger than this, when the trace ends, may yet be answered */

void lookup_name(const struct lookup *lookup, char name[DNS_NAME_BYTES])
{
	const struct question *question = &lookup->question;
	size_t size = question->size;

	memcpy(name, question->name, size);
	if (question->cut || !size)
		name[size++] = question->cut ? CUT_MARK : '.';
	name[size] = '\0';
}

static const char *result_of(const struct lookup *lookup, int64_t clock_us)
{
	uint16_t type = lookup->question.type;
	bool wants_address = type == DNS_A || type == DNS_AAAA;

	if (!lookup->answered && lookup->icmp_error)
		return "error";
	if (!lookup->answered)
		return lookup->retries || clock_us - lookup->start_us >= OVERDUE_US ? "unanswered" : "pending";
	switch (lookup->rcode) {
	case DNS_NO_ERROR:
		if (!lookup->answers.records || (wants_address && lookup->answers.only_aliases))
			return lookup->truncated ? "truncated" : "no_data";
		return "answered";
	case DNS_NXDOMAIN:
		return "nxdomain";
	case DNS_SERVFAIL:
		return "servfail";
	case DNS_REFUSED:
		return "refused";
	default:
		return "error";
	}
}

static const char *answers_text(const struct answer_set *answers, char *text)
{
	char *at = text;

	for (size_t index = 0; index < answers->count; index++) {
		struct address address = known_address(answers->addresses[index]);

		at += address_text(&address, at);
		*at++ = index + 1 < answers->count ? ',' : '\0';
	}
	return answers->count ? text : NULL;
}

void lookup_describe(const struct lookup *lookup, int64_t clock_us, struct lookup_text *text, struct lookup_row *row)
{
	const struct lookup_ends *asked = &lookup->asked;

	*row = LOOKUP_ROW_EMPTY;
	row->id = lookup->id;
	row->client_ip = known_address(asked->client.ip);
	row->client_port = asked->client.port;
	row->resolver_ip = known_address(asked->resolver.ip);
	row->resolver_port = asked->resolver.port;
	if (memcmp(lookup->seen.resolver.ip, asked->resolver.ip, 16))
		row->backend_ip = known_address(lookup->seen.resolver.ip);
	row->transport = lookup->tcp ? "tcp" : "udp";
	lookup_name(lookup, text->name);
	row->name = text->name;
	row->type = dns_type_name(lookup->question.type, text->type);
	row->start_time = lookup->start_us;
	row->end_time = MAX(lookup->answered || lookup->icmp_error ? lookup->end_us : lookup->last_query_us,
			    lookup->start_us);
	row->result = result_of(lookup, clock_us);
	row->retries = lookup->retries;
	row->icmp_error = lookup->icmp_error;
	if (lookup->answered) {
		row->rcode = lookup->rcode;
		row->answer_count = lookup->answers.records;
		row->answers = answers_text(&lookup->answers, text->answers);
		row->latency_us = row->end_time - row->start_time;
	}
	if (lookup->asker.pid) {
		row->pid = lookup->asker.pid;
		row->comm = lookup->asker.comm;
	}
	if (lookup->first_frame) {
		row->first_frame = lookup->first_frame;
		row->last_frame = lookup->last_frame;
	}
}
