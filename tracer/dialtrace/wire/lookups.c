#include "lookups.h"

#include <stdlib.h>

#include "lookup.h"
#include "resolved.h"

#define BUCKETS TABLE_SIZE(16384)
#define MOST_COMPARED 256 /* the newest; a flood that repeats one id must not cost its square */
#define LINGER_US SECOND_US                       /* for the copies of an answer */
#define CROSSING_A_HOST_US (100 * MILLISECOND_US) /* no resolver retries as soon */
#define AWAITING_ARP_US (3500 * MILLISECOND_US)

struct lookup_queue {
	struct lookup *oldest, *newest;
};

struct lookups {
	struct lookup_queue waiting, settled; /* each in the order in which they fall due */
	size_t count, limit;
	int64_t last_id;
	uint64_t evicted;
	bool out_of_memory;
	lookup_filter *keep;
	void *context;
	struct rows *final;
	struct lookup *buckets[BUCKETS];
	struct resolved resolved;
};

static struct lookup_queue *queue_of(struct lookups *lookups, const struct lookup *lookup)
{
	return lookup->delivered ? &lookups->settled : &lookups->waiting;
}

static void enqueue(struct lookups *lookups, struct lookup *lookup, int64_t time_us)
{
	struct lookup_queue *queue = queue_of(lookups, lookup);

	lookup->due_us = time_us + (lookup->delivered ? LINGER_US : LOOKUP_PATIENCE_US);
	lookup->older = queue->newest;
	lookup->newer = NULL;
	*(queue->newest ? &queue->newest->newer : &queue->oldest) = lookup;
	queue->newest = lookup;
}

static void dequeue(struct lookups *lookups, struct lookup *lookup)
{
	struct lookup_queue *queue = queue_of(lookups, lookup);

	*(lookup->older ? &lookup->older->newer : &queue->oldest) = lookup->newer;
	*(lookup->newer ? &lookup->newer->older : &queue->newest) = lookup->older;
}

static void forget(struct lookups *lookups, struct lookup *lookup)
{
	dequeue(lookups, lookup);
	if ((*lookup->link = lookup->next))
		lookup->next->link = lookup->link;
	lookups->count--;
	free(lookup);
}

/* True if its row was wanted. */
static bool make_final(struct lookups *lookups, struct lookup *lookup, int64_t clock_us)
{
	struct lookup_text text;
	struct lookup_row row;

	lookup_describe(lookup, clock_us, &text, &row);

	bool wanted = !lookups->keep || lookups->keep(lookups->context, &row, &lookup->asker);

	lookups->out_of_memory |= wanted && !lookup_rows_append(lookups->final, &row);
	forget(lookups, lookup);
	return wanted;
}

static struct lookup *first_due(const struct lookups *lookups)
{
	struct lookup *waiting = lookups->waiting.oldest, *settled = lookups->settled.oldest;

	return !waiting || (settled && settled->due_us <= waiting->due_us) ? settled : waiting;
}

void lookups_advance(struct lookups *lookups, int64_t clock_us)
{
	for (struct lookup *lookup; (lookup = first_due(lookups)) && lookup->due_us < clock_us;)
		make_final(lookups, lookup, clock_us);
}

void lookups_finish(struct lookups *lookups, int64_t clock_us)
{
	for (struct lookup *lookup; (lookup = first_due(lookups));)
		make_final(lookups, lookup, clock_us);
}

static struct lookup *begin(struct lookups *lookups, const struct dns_packet *packet, const struct dns_message *query)
{
	struct lookup *lookup, **bucket = &lookups->buckets[query->id % BUCKETS];

	if (lookups->count >= lookups->limit && lookups->settled.oldest)
		make_final(lookups, lookups->settled.oldest, packet->time_us);
	else if (lookups->count >= lookups->limit && lookups->waiting.oldest)
		lookups->evicted += make_final(lookups, lookups->waiting.oldest, packet->time_us);
	if (!(lookup = calloc(1, sizeof(*lookup)))) {
		lookups->out_of_memory = true;
		return NULL;
	}
	lookup->asked = lookup->seen = (struct lookup_ends){packet->source, packet->destination};
	lookup->id = lookups->last_id = MAX(lookups->last_id + 1, packet->frame);
	lookup->first_frame = lookup->last_frame = packet->frame;
	lookup->start_us = lookup->last_query_us = packet->time_us;
	lookup->place = packet->place;
	lookup->mark = packet->mark;
	lookup->dns_id = query->id;
	lookup->tcp = packet->tcp;
	lookup->asker = packet->asker;
	lookup->asker.comm[sizeof(lookup->asker.comm) - 1] = '\0';
	lookup->question = query->question;
	lookup->link = bucket;
	if ((lookup->next = *bucket))
		lookup->next->link = &lookup->next;
	*bucket = lookup;
	lookups->count++;
	enqueue(lookups, lookup, packet->time_us);
	return lookup;
}

static bool same_socket(const struct socket_address *a, const struct socket_address *b)
{
	return a->port == b->port && !memcmp(a->ip, b->ip, sizeof(a->ip));
}

static bool same_ends(const struct lookup_ends *a, const struct lookup_ends *b)
{
	return same_socket(&a->client, &b->client) && same_socket(&a->resolver, &b->resolver);
}

/* The same query after NAT. musl's queries to all its resolvers at once differ in their marks. */
static bool is_translated(const struct lookup *lookup, const struct dns_packet *packet)
{
	int64_t since_us = packet->time_us - lookup->last_query_us;

	if (lookup->answered || packet->mark != lookup->mark)
		return false;
	if (packet->mark)
		return since_us < AWAITING_ARP_US;
	return packet->place != lookup->place && since_us < CROSSING_A_HOST_US;
}

/* The lookup that has these ends; else, for a query, one that it is a translation of. */
static struct lookup *find(struct lookups *lookups, const struct dns_packet *packet, const struct dns_message *message,
			   const struct lookup_ends *ends)
{
	struct lookup *lookup = lookups->buckets[message->id % BUCKETS], *translated = NULL;

	for (int compared = 0; lookup && compared < MOST_COMPARED; lookup = lookup->next, compared++) {
		if (lookup->dns_id != message->id || lookup->tcp != packet->tcp ||
		    !dns_same_question(&lookup->question, &message->question))
			continue;
		if (same_ends(&lookup->asked, ends) || same_ends(&lookup->seen, ends))
			return lookup;
		if (!translated && !message->is_response && is_translated(lookup, packet))
			translated = lookup;
	}
	return translated;
}

static void note_packet(struct lookup *lookup, const struct dns_packet *packet, const struct question *question)
{
	lookup->last_frame = packet->frame;
	/* A tunnel's headers leave less of it within the snap length. */
	if (!lookup->question.type && (question->type || question->size > lookup->question.size))
		lookup->question = *question;
}

static void on_query(struct lookups *lookups, const struct dns_packet *packet, const struct dns_message *query)
{
	struct lookup_ends ends = {packet->source, packet->destination};
	struct lookup *lookup = find(lookups, packet, query, &ends);
	bool as_asked = lookup && same_ends(&lookup->asked, &ends);
	bool again = as_asked && packet->place == lookup->place &&
		     packet->time_us - lookup->last_query_us > CROSSING_A_HOST_US;

	if (!lookup || (again && lookup->delivered)) {
		begin(lookups, packet, query);
		return;
	}
	note_packet(lookup, packet, &query->question);
	if (!as_asked)
		lookup->seen = ends;
	if (again) { /* whatever came back did not satisfy the client, or did not reach it */
		dequeue(lookups, lookup);
		lookup->answered = false;
		lookup->retries += lookup->retries < INT32_MAX;
		lookup->last_query_us = packet->time_us;
		lookup->mark = packet->mark;
		enqueue(lookups, lookup, packet->time_us);
	}
}

static void on_response(struct lookups *lookups, const struct dns_packet *packet, const struct dns_message *response)
{
	struct lookup_ends ends = {packet->destination, packet->source};
	struct lookup *lookup = find(lookups, packet, response, &ends);
	char name[DNS_NAME_BYTES];

	if (!lookup)
		return;
	note_packet(lookup, packet, &response->question);
	if (lookup->retries && !same_ends(&lookup->asked, &ends))
		return; /* earlier answers got this far too, for all that is known, and no further */
	dequeue(lookups, lookup);
	if (!lookup->answered) {
		lookup->end_us = packet->time_us;
		lookup->rcode = response->rcode;
		lookup->truncated = response->truncated;
	}
	if (!lookup->answered || response->answers.count > lookup->answers.count)
		lookup->answers = response->answers;
	lookup->answered = true;
	lookup->delivered |= same_ends(&lookup->asked, &ends);
	enqueue(lookups, lookup, packet->time_us);
	lookup_name(lookup, name);
	for (size_t index = 0; index < lookup->answers.count; index++)
		resolved_note(&lookups->resolved, lookup->asker.host, lookup->asked.client.ip,
			      lookup->answers.addresses[index], name, packet->time_us);
}

static void on_message(struct lookups *lookups, const struct dns_packet *packet, struct view bytes)
{
	struct dns_message message;

	if (dns_read(bytes, &message))
		(message.is_response ? on_response : on_query)(lookups, packet, &message);
}

void lookups_packet(struct lookups *lookups, const struct dns_packet *packet)
{
	struct view rest = packet->payload, bytes;

	lookups_advance(lookups, packet->time_us);
	if (!packet->tcp)
		on_message(lookups, packet, rest);
	while (packet->tcp && dns_next_in_segment(&rest, &bytes))
		on_message(lookups, packet, bytes);
}

/* An error need not quote more than the ports. */
static struct lookup *find_by_ends(struct lookups *lookups, const struct lookup_ends *ends)
{
	struct lookup *lookup = lookups->waiting.newest;

	for (int compared = 0; lookup && compared < MOST_COMPARED; lookup = lookup->older, compared++)
		if (!lookup->icmp_error && (same_ends(&lookup->asked, ends) || same_ends(&lookup->seen, ends)))
			return lookup;
	return NULL;
}

void lookups_error(struct lookups *lookups, const struct dns_packet *quoted, const char *icmp_error)
{
	struct lookup_ends ends = {quoted->source, quoted->destination};
	struct dns_message query;
	struct lookup *lookup;

	lookups_advance(lookups, quoted->time_us);
	if (quoted->tcp || !dns_read(quoted->payload, &query))
		lookup = find_by_ends(lookups, &ends);
	else if (query.is_response)
		return; /* the client had left */
	else if (!(lookup = find(lookups, quoted, &query, &ends)))
		lookup = begin(lookups, quoted, &query); /* the host's own firewall stopped it before any interface */
	if (!lookup || lookup->answered)
		return;
	lookup->icmp_error = icmp_error;
	lookup->end_us = quoted->time_us;
	lookup->last_frame = quoted->frame;
}

struct lookups *lookups_new(size_t limit, lookup_filter *keep, void *context)
{
	struct lookups *lookups = calloc(1, sizeof(*lookups));

	if (!lookups || !(lookups->final = lookup_rows_new())) {
		free(lookups);
		return NULL;
	}
	lookups->limit = limit;
	lookups->keep = keep;
	lookups->context = context;
	return lookups;
}

void lookups_free(struct lookups *lookups)
{
	if (!lookups)
		return;
	for (struct lookup *lookup; (lookup = first_due(lookups));)
		forget(lookups, lookup);
	rows_free(lookups->final);
	free(lookups);
}

const char *lookups_name_of(const struct lookups *lookups, uint64_t host, const uint8_t client[16],
			    const uint8_t server[16], int64_t time_us)
{
	return resolved_find(&lookups->resolved, host, client, server, time_us);
}

struct rows *lookups_rows(struct lookups *lookups) { return lookups->final; }
uint64_t lookups_evicted(const struct lookups *lookups) { return lookups->evicted; }
bool lookups_out_of_memory(const struct lookups *lookups) { return lookups->out_of_memory; }
