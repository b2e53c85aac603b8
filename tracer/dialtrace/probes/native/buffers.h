/* The memory that the kernel writes events to: one BPF ring buffer, or a perf buffer for each CPU. */
#pragma once

#include "inputs.h"

struct buffers;

typedef void event_handler(void *context, const void *bytes, size_t size);

/* Both return NULL and set errno on failure. `size` is a power of two, and at least a page. */
struct buffers *buffers_of_ring(int map_fd, size_t size);
struct buffers *buffers_of_perf_array(int map_fd, size_t size_each, int cpu_count);
void buffers_free(struct buffers *buffers);

/* Hands over what is there now, oldest first. Returns how full the buffers were, from 0 to 1.
 * It is 1 only if an event may have been lost. */
double buffers_drain(struct buffers *buffers, event_handler *handle, void *context);
