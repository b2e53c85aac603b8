/* Zeroed memory for the tables that are read at random, where huge pages save a TLB miss a packet. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define CACHE_LINE_BYTES 64

/* Released with free(). */
static inline void *pages_allocate(size_t size)
{
	void *pages;

	if (size < HUGE_PAGE_BYTES / 2)
		return calloc(1, size);
	size = (size + HUGE_PAGE_BYTES - 1) & ~(HUGE_PAGE_BYTES - 1);
	if (posix_memalign(&pages, HUGE_PAGE_BYTES, size))
		return NULL;
#ifdef MADV_HUGEPAGE
	madvise(pages, size, MADV_HUGEPAGE);
#endif
	return memset(pages, 0, size);
}

static inline void prefetch_all(const void *start, size_t size)
{
	for (size_t offset = 0; offset < size; offset += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)start + offset);
}
