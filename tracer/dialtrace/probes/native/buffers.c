#include "buffers.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From uapi/linux/bpf.h, which is older than ring buffers on some build machines. */
#define RECORD_BUSY (1U << 31)
#define RECORD_DISCARDED (1U << 30)
#define RECORD_HEADER 8

struct perf_buffer {
	int fd;
	struct perf_event_mmap_page *page;
	uint64_t head, tail;
	bool has_next;
	union event next;
};

struct buffers {
	size_t size, page_size;
	unsigned long *consumer, *producer; /* the ring's; its data follows the producer's page, twice */
	int perf_count;
	struct perf_buffer perf[];
};

static void *map(int fd, size_t size, int protection, size_t offset)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	return memory == MAP_FAILED ? NULL : memory;
}

static struct buffers *buffers_new(size_t size, int cpu_count)
{
	struct buffers *buffers = calloc(1, sizeof *buffers + cpu_count * sizeof *buffers->perf);

	if (buffers) {
		buffers->size = size;
		buffers->page_size = sysconf(_SC_PAGESIZE);
	}
	return buffers;
}

static struct buffers *failed(struct buffers *buffers)
{
	int error = errno;

	buffers_free(buffers);
	errno = error;
	return NULL;
}

struct buffers *buffers_of_ring(int map_fd, size_t size)
{
	struct buffers *buffers = buffers_new(size, 0);

	if (!buffers || !(buffers->consumer = map(map_fd, buffers->page_size, PROT_READ | PROT_WRITE, 0)) ||
	    !(buffers->producer = map(map_fd, buffers->page_size + 2 * size, PROT_READ, buffers->page_size)))
		return failed(buffers);
	return buffers;
}

struct buffers *buffers_of_perf_array(int map_fd, size_t size_each, int cpu_count)
{
	struct buffers *buffers = buffers_new(size_each, cpu_count);
	struct perf_event_attr wanted = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof wanted,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_type = PERF_SAMPLE_RAW,
		.sample_period = 1,
	};

	for (int cpu = 0; buffers && cpu < cpu_count; cpu++) {
		int fd = syscall(SYS_perf_event_open, &wanted, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
		if (fd < 0 && errno == ENODEV)
			continue; /* offline; if it comes back, its events are counted as lost */
		if (fd < 0)
			return failed(buffers);

		struct perf_buffer *perf = &buffers->perf[buffers->perf_count++];
		union bpf_attr update;
		memset(&update, 0, sizeof update);
		update.map_fd = map_fd;
		update.key = (uintptr_t)&cpu;
		update.value = (uintptr_t)&fd;
		perf->fd = fd;
		perf->page = map(fd, buffers->page_size + size_each, PROT_READ | PROT_WRITE, 0);
		if (!perf->page || syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof update))
			return failed(buffers);
	}
	return buffers;
}

void buffers_free(struct buffers *buffers)
{
	if (!buffers)
		return;
	if (buffers->consumer)
		munmap(buffers->consumer, buffers->page_size);
	if (buffers->producer)
		munmap(buffers->producer, buffers->page_size + 2 * buffers->size);
	for (int i = 0; i < buffers->perf_count; i++) {
		if (buffers->perf[i].page)
			munmap(buffers->perf[i].page, buffers->page_size + buffers->size);
		close(buffers->perf[i].fd);
	}
	free(buffers);
}

static double fullness(const struct buffers *buffers, uint64_t used)
{
	/* With less room than this, an event may not have fitted. */
	size_t full_bytes = buffers->size > 4 * sizeof(union event) ? 2 * sizeof(union event) : buffers->size / 8;

	return used + full_bytes > buffers->size ? 1 : (double)used / buffers->size;
}

static double drain_ring(struct buffers *buffers, event_handler *handle, void *context)
{
	const char *data = (char *)buffers->producer + buffers->page_size;
	unsigned long start = *buffers->consumer, at = start;
	unsigned long end = __atomic_load_n(buffers->producer, __ATOMIC_ACQUIRE);

	while (at != end) {
		const char *record = data + (at & (buffers->size - 1));
		uint32_t header = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		uint32_t size = header & ~(RECORD_BUSY | RECORD_DISCARDED);

		if (header & RECORD_BUSY)
			break;
		if (!(header & RECORD_DISCARDED))
			handle(context, record + RECORD_HEADER, size);
		at += (RECORD_HEADER + size + 7) & ~7UL;
	}
	/* Once, because each store would take the line from the CPUs that are producing. */
	__atomic_store_n(buffers->consumer, at, __ATOMIC_RELEASE);
	return fullness(buffers, __atomic_load_n(buffers->producer, __ATOMIC_ACQUIRE) - start);
}

static void perf_copy(const struct buffers *buffers, const struct perf_buffer *perf, void *to, size_t size)
{
	const char *data = (char *)perf->page + buffers->page_size;
	size_t at = perf->tail & (buffers->size - 1);
	size_t first = size < buffers->size - at ? size : buffers->size - at;

	memcpy(to, data + at, first);
	memcpy((char *)to + first, data, size - first);
}

static void perf_advance(const struct buffers *buffers, struct perf_buffer *perf)
{
	struct {
		struct perf_event_header header;
		uint32_t size;
		char event[sizeof(union event) + 8];
	} sample;

	for (perf->has_next = false; !perf->has_next && perf->tail != perf->head; perf->tail += sample.header.size) {
		perf_copy(buffers, perf, &sample.header, sizeof sample.header);
		if (sample.header.type != PERF_RECORD_SAMPLE || sample.header.size > sizeof sample)
			continue; /* the probes count their own losses */
		perf_copy(buffers, perf, &sample, sample.header.size);
		perf->has_next = event_read(&perf->next, sample.event, sample.size);
	}
}

/* Merges the CPUs by time. What came after the drain began waits: its cause may be on a CPU already read. */
static double drain_perf(struct buffers *buffers, event_handler *handle, void *context)
{
	struct perf_buffer *first = buffers->perf, *last = first + buffers->perf_count;
	struct timespec now;
	uint64_t fullest = 0;

	clock_gettime(CLOCK_MONOTONIC, &now);
	for (struct perf_buffer *perf = first; perf < last; perf++) {
		perf->head = __atomic_load_n(&perf->page->data_head, __ATOMIC_ACQUIRE);
		if (!perf->has_next)
			perf_advance(buffers, perf);
	}
	for (;;) {
		struct perf_buffer *oldest = NULL;
		uint64_t oldest_ns = now.tv_sec * 1000000000ULL + now.tv_nsec;

		for (struct perf_buffer *perf = first; perf < last; perf++)
			if (perf->has_next && perf->next.head.time_ns < oldest_ns) {
				oldest = perf;
				oldest_ns = perf->next.head.time_ns;
			}
		if (!oldest)
			break;
		handle(context, &oldest->next, oldest->next.head.size);
		perf_advance(buffers, oldest);
	}
	for (struct perf_buffer *perf = first; perf < last; perf++) {
		uint64_t used = __atomic_load_n(&perf->page->data_head, __ATOMIC_ACQUIRE) - perf->page->data_tail;

		fullest = used > fullest ? used : fullest;
		__atomic_store_n(&perf->page->data_tail, perf->tail, __ATOMIC_RELEASE);
	}
	return fullness(buffers, fullest);
}

double buffers_drain(struct buffers *buffers, event_handler *handle, void *context)
{
	return buffers->producer ? drain_ring(buffers, handle, context) : drain_perf(buffers, handle, context);
}
