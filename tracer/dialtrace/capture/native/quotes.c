#include "quotes.h"

#define ERROR_WITHIN_US (4 * SECOND_US) /* neighbour discovery gives up after three */

static const struct ip *destination_of(const struct quotable *sent) { return &sent->leg->ips[!sent->end]; }

static bool fits(const struct quotable *sent, const struct packet *error)
{
	if (sent->connection->first_frame != sent->owner || sent->flow_label != error->flow_label ||
	    sent->syn == (error->icmp_error == ICMP_TOO_BIG) || error->time_us - sent->time_us > ERROR_WITHIN_US)
		return false;
	if (sent->syn && (sent->connection->dialled->answer || sent->connection->underway))
		return false;
	return same_ip(&sent->leg->ips[sent->end], &error->source) &&
	       !memcmp(destination_of(sent), &error->destination, error->destination_bytes);
}

const struct quotable *quotes_find(const struct quotes *quotes, const struct packet *error)
{
	const struct quotable *found = NULL;
	bool ambiguous = false;

	for (uint32_t age = 1; age <= MIN(quotes->count, QUOTABLE); age++) {
		const struct quotable *sent = &quotes->recent[(quotes->count - age) % QUOTABLE];

		if (!fits(sent, error))
			continue;
		if (sent->flow_label || same_ip(destination_of(sent), &error->icmp_from))
			return sent;
		ambiguous |= found && !same_ip(destination_of(sent), destination_of(found));
		found = found ? found : sent;
	}
	return ambiguous ? NULL : found;
}
