/*
 * DNS messages in, rows of the lookups table out.
 *
 * A lookup is one question to one resolver, with its retries, its copies before and after NAT, and
 * its answer. It is final a second after the answer, or LOOKUP_PATIENCE_US after its last query.
 */
#pragma once

#include "bytes.h"
#include "row.h"

#define LOOKUP_PATIENCE_US (10 * SECOND_US) /* twice what the usual stub resolvers wait */

struct socket_address {
	uint8_t ip[16]; /* IPv4 is v4-mapped */
	uint16_t port;
};

/* Who sent a query, where the source knows. */
struct asker {
	int32_t pid; /* 0 if unknown */
	char comm[16];
	uint64_t host; /* its network namespace; 0 leaves the client's address to stand for it */
	uint64_t tag;  /* the source's own, handed back to `keep` */
};

/* A UDP datagram, or a TCP segment with payload, for which is_dns() holds. */
struct dns_packet {
	int64_t time_us;
	int64_t frame; /* 0 outside a capture */
	struct socket_address source, destination;
	struct view payload; /* its first bytes, and its full length */
	bool tcp;
	uint32_t place; /* differs between the sightings of one packet on its way through a host */
	uint32_t mark;  /* what NAT keeps: the IP id or the flow label; 0 if unknown */
	struct asker asker;
};

/* OpenShift's DNS pods listen on 5353. Multicast DNS, which has that port at both ends, is no lookup. */
static inline bool is_dns(uint16_t source_port, uint16_t destination_port)
{
	return source_port == 53 || destination_port == 53 || (source_port == 5353) != (destination_port == 5353);
}

/* Sees each row before it is added. It may fill in more columns, and returns false to leave the row out. */
typedef bool lookup_filter(void *context, struct lookup_row *row, const struct asker *asker);

struct lookups;

/* Holds at most `limit` lookups, of about 700 bytes each. `keep` may be NULL. NULL when out of memory. */
struct lookups *lookups_new(size_t limit, lookup_filter *keep, void *context);
void lookups_free(struct lookups *lookups);

void lookups_packet(struct lookups *lookups, const struct dns_packet *packet);

/* An ICMP error, named as in the column `icmp_error` by a string that lasts, and the query that it quotes. */
void lookups_error(struct lookups *lookups, const struct dns_packet *quoted, const char *icmp_error);

/* Makes final those whose time is up. */
void lookups_advance(struct lookups *lookups, int64_t clock_us);

/* The trace is over: makes all final. */
void lookups_finish(struct lookups *lookups, int64_t clock_us);

/* The final rows, for rows_take(). */
struct rows *lookups_rows(struct lookups *lookups);

/* The name that lately gave this client `server`, or NULL. Valid until the next packet: copy it. */
const char *lookups_name_of(const struct lookups *lookups, uint64_t host, const uint8_t client[16],
			    const uint8_t server[16], int64_t time_us);

/* How many rows were made final early, unanswered, because the table was full. */
uint64_t lookups_evicted(const struct lookups *lookups);
bool lookups_out_of_memory(const struct lookups *lookups);
