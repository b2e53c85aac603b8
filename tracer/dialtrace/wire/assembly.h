/* Which bytes of a buffer have arrived, when they come in any order. */
#pragma once

#include "bytes.h"

static inline void marks_set(uint64_t *marks, uint32_t from, uint32_t to)
{
	while (from < to) {
		uint32_t count = MIN(64 - from % 64, to - from);

		marks[from / 64] |= (~UINT64_C(0) >> (64 - count)) << from % 64;
		from += count;
	}
}

/* How many have arrived without a gap from the start. */
static inline uint32_t marks_prefix(const uint64_t *marks, size_t words)
{
	for (size_t word = 0; word < words; word++)
		if (~marks[word])
			return word * 64 + __builtin_ctzll(~marks[word]);
	return words * 64;
}
