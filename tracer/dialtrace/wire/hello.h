/* Finds the server name in a ClientHello, however it is split over segments and records. */
#pragma once

#include "bytes.h"

#define HELLO_BYTES 18432  /* the largest record, and room for the headers of smaller ones */
#define HELLO_BUFFERS TABLE_SIZE(1024) /* taken in turn: a hello's segments come close together */

struct hello {
	int64_t owner; /* a connection's first frame */
	uint32_t seq;  /* of data[0] */
	uint64_t marks[HELLO_BYTES / 64];
	uint8_t data[HELLO_BYTES];
};

struct hellos {
	struct hello *buffers[HELLO_BUFFERS];
	uint32_t turn;
	bool out_of_memory;
};

struct hello_facts {
	bool has_random;
	bool needs_more;
	uint64_t random;
	char name[256]; /* empty if none was found */
};

/* `data` starts at the hello's first record. */
void hello_read(const uint8_t *data, uint32_t size, struct hello_facts *facts);

struct hello *hello_begin(struct hellos *hellos, int64_t owner, uint32_t seq);

/* Returns how many bytes from the start are now there. */
uint32_t hello_add(struct hello *hello, uint32_t seq, struct view bytes);

void hellos_release(struct hellos *hellos);
