/* Unaligned loads, and the bounds-checked view through which every packet is read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#ifdef FUZZING /* small tables make a run cheap, and make collisions common */
#define TABLE_SIZE(entries) 8
#else
#define TABLE_SIZE(entries) (entries)
#endif
#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)

static inline uint16_t be16(const uint8_t *at) { return at[0] << 8 | at[1]; }
static inline uint32_t be32(const uint8_t *at) { return (uint32_t)be16(at) << 16 | be16(at + 2); }
static inline uint16_t le16(const uint8_t *at) { return at[1] << 8 | at[0]; }
static inline uint32_t le32(const uint8_t *at) { return (uint32_t)le16(at + 2) << 16 | le16(at); }
static inline uint16_t load16(const uint8_t *at, bool big) { return big ? be16(at) : le16(at); }
static inline uint32_t load32(const uint8_t *at, bool big) { return big ? be32(at) : le32(at); }

static inline uint64_t load64(const uint8_t *at, bool big)
{
	return (uint64_t)load32(at + (big ? 0 : 4), big) << 32 | load32(at + (big ? 4 : 0), big);
}

/* The rest of a packet. The snap length may have kept fewer bytes than were sent. */
struct view {
	const uint8_t *data;
	uint32_t captured; /* readable at `data`; never more than `length` */
	uint32_t length;   /* on the wire */
};

/* Steps over a header, captured or not. False if the packet itself is too short for it. */
static inline bool view_skip(struct view *view, uint32_t size)
{
	uint32_t present = MIN(size, view->captured);

	if (size > view->length)
		return false;
	view->data += present;
	view->captured -= present;
	view->length -= size;
	return true;
}

/* Takes a header's word for the length, which drops padding and trailers. */
static inline void view_set_length(struct view *view, uint32_t length)
{
	view->length = length;
	view->captured = MIN(view->captured, length);
}

/* Sequence numbers and TCP timestamps wrap (RFC 1982). */
static inline bool seq_before(uint32_t a, uint32_t b) { return (int32_t)(a - b) < 0; }
static inline bool seq_after(uint32_t a, uint32_t b) { return seq_before(b, a); }

static inline uint64_t mix(uint64_t a, uint64_t b)
{
	__uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd6e8feb86659fd93);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* For names, whatever the locale. */
static inline char lower_case(uint8_t letter) { return letter >= 'A' && letter <= 'Z' ? letter + 32 : letter; }

#define CUT_MARK '*' /* ends a name of which the snap length kept only the start */
