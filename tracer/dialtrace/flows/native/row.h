/* The rows of the flow and lookups tables, and the builder that turns them into Arrow buffers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NULL_INT INT64_MIN
#define NULL_SMALL INT32_MIN
#define NULL_FLAG (-1)

/* IPv4 is held v4-mapped (::ffff:a.b.c.d) and written as IPv4. */
struct address {
	uint8_t bytes[16];
	bool known;
};

struct mac {
	uint8_t bytes[6];
	bool known;
};

typedef int64_t row_INT; /* times too: microseconds since the epoch */
typedef int32_t row_SMALL;
typedef int8_t row_FLAG;
typedef const char *row_TEXT; /* copied by rows_append, which escapes bytes that are not UTF-8 */
typedef struct address row_ADDRESS;
typedef struct mac row_MAC;

/* Named as in flows/connects.py, which says what each means; `error` is its `errno`. */
#define ROW_COLUMNS(X) \
	X(ADDRESS, client_ip) X(SMALL, client_port) X(ADDRESS, server_ip) X(SMALL, server_port) \
	X(ADDRESS, backend_ip) X(SMALL, backend_port) X(ADDRESS, snat_ip) X(SMALL, snat_port) \
	X(INT, start_time) X(INT, end_time) X(TEXT, handshake) X(TEXT, end_reason) X(TEXT, error) \
	X(INT, connect_us) X(SMALL, syn_retries) X(INT, retransmits) X(INT, packets) \
	X(INT, client_bytes) X(INT, server_bytes) X(TEXT, sni) \
	X(SMALL, pid) X(TEXT, comm) X(TEXT, namespace) X(TEXT, pod) X(TEXT, drop_reason) \
	X(TEXT, community_id) X(INT, id) X(INT, isn) X(INT, first_frame) X(INT, last_frame) \
	X(INT, last_activity) X(INT, client_data_time) X(INT, server_data_time) \
	X(FLAG, handshake_acked) X(FLAG, one_way) X(TEXT, direction) \
	X(TEXT, icmp_error) X(ADDRESS, icmp_from) X(SMALL, icmp_mtu) X(SMALL, mss) \
	X(MAC, server_mac) X(SMALL, server_ttl) X(MAC, second_mac) X(MAC, rival_mac) \
	X(TEXT, stall_side) X(INT, stall_time) X(INT, stall_us) X(SMALL, stall_retries) \
	X(SMALL, stall_bytes) X(FLAG, stall_df) X(SMALL, stall_acked_bytes) X(INT, stall_heard_time) \
	X(TEXT, hole_side) X(INT, hole_bytes) \
	X(TEXT, tls) X(INT, tls_hello_time) X(INT, tls_random) X(TEXT, tls_alert) X(TEXT, tls_alert_side) \
	X(INT, netns) X(SMALL, server_pid) X(TEXT, server_comm) X(TEXT, limit_hit) \
	X(TEXT, server_name) X(TEXT, protocol) X(TEXT, proxy_target) X(SMALL, proxy_status) \
	X(INT, first_byte_us) \
	X(INT, unanswered_time) X(INT, unanswered_us) X(INT, unanswered_bytes) X(SMALL, unanswered_writes) \
	X(FLAG, server_closed) X(INT, rtt_us) X(INT, rtt_min_us) X(TEXT, rtt_side) X(INT, rtt_samples) \
	X(INT, client_segments) X(INT, server_segments) X(INT, client_retransmits) X(INT, server_retransmits) \
	X(INT, resend_runs) X(INT, resend_time) X(INT, idle_us) X(INT, survived_idle_us) \
	X(ADDRESS, reply_ip) X(ADDRESS, left_as) X(MAC, next_hop_mac) \
	X(TEXT, tunnel) X(ADDRESS, tunnel_from) X(ADDRESS, tunnel_to)

/* Named as in flows/lookups.py. */
#define LOOKUP_COLUMNS(X) \
	X(ADDRESS, client_ip) X(SMALL, client_port) X(ADDRESS, resolver_ip) X(SMALL, resolver_port) \
	X(ADDRESS, backend_ip) X(TEXT, transport) X(TEXT, name) X(TEXT, type) X(INT, start_time) X(INT, end_time) \
	X(TEXT, result) X(SMALL, rcode) X(TEXT, answers) X(SMALL, answer_count) X(TEXT, icmp_error) \
	X(INT, latency_us) X(SMALL, retries) X(SMALL, pid) X(TEXT, comm) X(TEXT, namespace) X(TEXT, pod) \
	X(INT, id) X(INT, first_frame) X(INT, last_frame)

#define X(kind, name) row_##kind name;
struct row {
	ROW_COLUMNS(X)
};

struct lookup_row {
	LOOKUP_COLUMNS(X)
};
#undef X

/* Every column null: start each row as a copy of this. */
extern const struct row ROW_EMPTY;
extern const struct lookup_row LOOKUP_ROW_EMPTY;

struct rows;

struct rows *rows_new(void);
struct rows *lookup_rows_new(void);
void rows_free(struct rows *rows);
size_t rows_count(const struct rows *rows);
void rows_clear(struct rows *rows);

/* Adds the row and works out its community_id. False when out of memory; the builder stays usable. */
bool rows_append(struct rows *rows, const struct row *row);
bool lookup_rows_append(struct rows *rows, const struct lookup_row *row);

struct span {
	const void *data;
	size_t size;
};

/* One column in Arrow's layout, valid until the builder next changes. */
struct column_view {
	const char *name;
	size_t known; /* values that are not null */
	struct span validity, values, text;
};

/* False past the last column. */
bool rows_column(struct rows *rows, size_t index, struct column_view *view);
