/* Addresses as text, and the Community ID of a pair of them. */
#pragma once

#include <string.h>

#include "row.h"

#define ADDRESS_TEXT_MAX 40
#define COMMUNITY_ID_LENGTH 30

static inline struct address known_address(const void *bytes)
{
	struct address address = {.known = true};

	memcpy(address.bytes, bytes, sizeof(address.bytes));
	return address;
}

static inline bool address_is_ipv4(const struct address *address)
{
	return !memcmp(address->bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
}

/* Each writes no terminator and returns the length. */
size_t address_text(const struct address *address, char *out);
size_t mac_text(const struct mac *mac, char *out);

void community_id(const struct row *row, char out[COMMUNITY_ID_LENGTH + 1]);
