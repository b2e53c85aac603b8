#include "exchange.h"

/* HTTP/2 answers data with window updates and ping acks of 31 to 48 bytes, which draw nothing themselves. */
#define REPLY_BYTES 96
#define REPLY_WITHIN_US SECOND_US

static void note_silence(struct exchange *exchange, int end, const struct packet *packet)
{
	int64_t silence_us = packet->time_us - exchange->payload_us;

	exchange->payload_us = MAX(exchange->payload_us, packet->time_us);
	if (exchange->untested)
		return;
	exchange->untested = true;
	exchange->untested_us = MAX(silence_us, 0);
	exchange->breaker = end;
	exchange->break_seq = packet->seq;
}

static void note_request(struct exchange *exchange, const struct stream *server, const struct packet *packet)
{
	uint32_t end = packet->seq + packet->payload.length;
	bool prompt = server->has_data && packet->time_us - server->data_us <= REPLY_WITHIN_US;

	if (!exchange->writes || (exchange->only_replies && !prompt)) {
		exchange->writes = 0;
		exchange->unanswered_since_us = packet->time_us;
		exchange->unanswered_from = packet->seq;
	}
	exchange->writes += exchange->writes < INT32_MAX;
	exchange->unanswered_to = end;
	exchange->only_replies = prompt && end - exchange->unanswered_from <= REPLY_BYTES;
}

void exchange_payload(struct exchange *exchange, const struct stream streams[2], int end, bool from_client,
		      bool expects_answer, const struct packet *packet)
{
	note_silence(exchange, end, packet);
	if (from_client) {
		if (!exchange->first_request_us && !streams[!end].bytes)
			exchange->first_request_us = packet->time_us;
		if (expects_answer)
			note_request(exchange, &streams[!end], packet);
	} else {
		if (exchange->first_request_us && !exchange->first_answer_us)
			exchange->first_answer_us = MAX(packet->time_us, exchange->first_request_us);
		exchange->writes = 0;
	}
}

void exchange_missed_payload(struct exchange *exchange, bool from_client, int64_t time_us)
{
	exchange->payload_us = MAX(exchange->payload_us, time_us);
	if (!from_client)
		exchange->writes = 0;
}

void exchange_describe_wait(const struct exchange *exchange, const struct stream *client, int64_t until_us,
			    struct row *row)
{
	uint32_t acked = seq_before(client->acked, exchange->unanswered_to) ? client->acked : exchange->unanswered_to;

	if (!exchange->writes || !client->has_acks || !seq_after(acked, exchange->unanswered_from))
		return;
	row->unanswered_time = exchange->unanswered_since_us;
	row->unanswered_us = MAX(until_us - exchange->unanswered_since_us, 0);
	row->unanswered_bytes = acked - exchange->unanswered_from;
	row->unanswered_writes = exchange->writes;
}
