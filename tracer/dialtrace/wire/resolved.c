#include "resolved.h"

#define REMEMBERED_US (300 * SECOND_US) /* Go and glibc ask again for each dial; others keep an answer a while */
#define GUESSED_US (10 * SECOND_US)
#define ANY_CLIENT 0

static uint64_t hash_of(const uint8_t ip[16]) { return mix(load64(ip, false), load64(ip + 8, false)); }
static uint64_t client_of(uint64_t host, const uint8_t ip[16]) { return host ? host : hash_of(ip) | 1; }
static size_t index_of(uint64_t client, const uint8_t ip[16]) { return mix(client, hash_of(ip)) % RESOLVED_SLOTS; }
static bool is_ipv4(const uint8_t ip[16]) { return !load64(ip, true) && be32(ip + 8) == 0xffff; }

static bool is_loopback(const uint8_t ip[16])
{
	return is_ipv4(ip) ? ip[12] == 127 : !load64(ip, true) && load64(ip + 8, true) == 1;
}

void resolved_note(struct resolved *resolved, uint64_t host, const uint8_t client[16], const uint8_t address[16],
		   const char *name, int64_t time_us)
{
	/* Whoever asks a stub on its own host, or over the other family, will dial from another address. */
	bool anonymous = !host && (is_loopback(client) || is_ipv4(client) != is_ipv4(address));
	uint64_t key = anonymous ? ANY_CLIENT : client_of(host, client);
	struct resolved_name *slot = &resolved->slots[index_of(key, address)];

	resolved->any = true;
	slot->client = key;
	slot->time_us = time_us;
	memcpy(slot->address, address, 16);
	strcpy(slot->name, name);
}

static const char *name_for(const struct resolved *resolved, uint64_t key, const uint8_t address[16], int64_t since_us)
{
	const struct resolved_name *slot = &resolved->slots[index_of(key, address)];
	bool fits = slot->client == key && slot->time_us >= since_us && !memcmp(slot->address, address, 16);

	return fits && slot->name[0] ? slot->name : NULL;
}

const char *resolved_find(const struct resolved *resolved, uint64_t host, const uint8_t client[16],
			  const uint8_t address[16], int64_t time_us)
{
	if (!resolved->any)
		return NULL;

	const char *name = name_for(resolved, client_of(host, client), address, time_us - REMEMBERED_US);

	return name ? name : name_for(resolved, ANY_CLIENT, address, time_us - GUESSED_US);
}
