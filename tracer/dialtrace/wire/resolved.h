/* Which name lately gave a client an address, so that its connects can carry the name. */
#pragma once

#include "dns.h"

#define RESOLVED_SLOTS TABLE_SIZE(4096) /* a newer answer takes an older one's slot */

struct resolved_name {
	uint64_t client;
	int64_t time_us;
	uint8_t address[16];
	char name[DNS_NAME_BYTES];
};

struct resolved {
	bool any;
	struct resolved_name slots[RESOLVED_SLOTS];
};

void resolved_note(struct resolved *resolved, uint64_t host, const uint8_t client[16], const uint8_t address[16],
		   const char *name, int64_t time_us);
const char *resolved_find(const struct resolved *resolved, uint64_t host, const uint8_t client[16],
			  const uint8_t address[16], int64_t time_us);
