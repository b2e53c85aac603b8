/*
 * A small coverage-guided fuzzer, so that `make fuzz` needs only gcc, which has no libFuzzer.
 *
 *   driver SECONDS RANDOM_SEED CRASH_FILE SEED_FILE...
 */
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bytes.h"

#define EDGES 16384
#define MAX_INPUT_BYTES 8192
#define MAX_CORPUS 20000
#define HANG_S 20

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct input {
	size_t size;
	uint8_t data[MAX_INPUT_BYTES];
} *corpus[MAX_CORPUS], current;

static size_t corpus_size, edges_found;
static uint8_t hits[EDGES], magnitudes_seen[EDGES];
static uintptr_t previous_block;
static const char *crash_file;

void __sanitizer_cov_trace_pc(void)
{
	uintptr_t block = ((uintptr_t)__builtin_return_address(0) - (uintptr_t)LLVMFuzzerTestOneInput) * 40503 >> 3;

	hits[(block ^ previous_block) % EDGES]++;
	previous_block = block >> 1;
}

static void save_crash(void)
{
	FILE *file = fopen(crash_file, "wb");

	fwrite(current.data, 1, current.size, file);
	fclose(file);
	fprintf(stderr, "the input is in %s\n", crash_file);
}

static void on_signal(int number)
{
	save_crash();
	_exit(128 + number);
}

/* Keeps the input if it took an edge for the first time, or a new power of two times. */
static void run(void)
{
	uint8_t *exact = memcpy(malloc(current.size), current.data, current.size);
	bool novel = false;

	memset(hits, 0, sizeof(hits));
	alarm(HANG_S);
	LLVMFuzzerTestOneInput(exact, current.size);
	free(exact);
	for (size_t edge = 0; edge < EDGES; edge++) {
		uint8_t magnitude = hits[edge] ? 1 << (31 - __builtin_clz(hits[edge])) : 0;

		edges_found += magnitude && !magnitudes_seen[edge];
		novel |= magnitude & ~magnitudes_seen[edge];
		magnitudes_seen[edge] |= magnitude;
	}
	if (novel && corpus_size < MAX_CORPUS)
		corpus[corpus_size++] = memcpy(malloc(sizeof(current)), &current, sizeof(current));
}

static size_t below(size_t limit) { return limit ? random() % limit : 0; }

static void mutate(void)
{
	static const uint8_t telling[] = {0,	1,    2,    3,	  4,	6,    8,    0x10, 0x11,
					  0x12, 0x14, 0x16, 0x2c, 0x45, 0x60, 0x7f, 0x80, 0xff};
	const struct input *other = below(2) ? &current : corpus[below(corpus_size)];
	size_t at = below(current.size), from = below(other->size);
	size_t length = below(MIN(other->size - from, MAX_INPUT_BYTES - at) + 1);

	switch (below(10)) {
	case 0:
	case 1:
		current.data[at] ^= 1 << below(8);
		break;
	case 2:
	case 3:
		current.data[at] = telling[below(sizeof(telling))];
		break;
	case 4:
		current.data[at] = random();
		break;
	case 5:
		current.data[at] += below(17) - 8;
		break;
	case 6:
		memset(current.data + at, below(2) * 0xff, MIN(2u << below(2), MAX_INPUT_BYTES - at));
		break;
	case 7: /* a field from elsewhere, such as a sequence number */
		memmove(current.data + at, other->data + from, MIN(length, 4));
		break;
	case 8:
		memmove(current.data + at, other->data + from, length);
		current.size = MAX(current.size, at + length);
		break;
	default: /* after the file's header, the records of another file */
		if (other->size > 24 && current.size + other->size <= MAX_INPUT_BYTES) {
			memmove(current.data + current.size, other->data + 24, other->size - 24);
			current.size += other->size - 24;
		}
	}
}

int main(int count, char **arguments)
{
	time_t end = time(NULL) + atoi(arguments[1]);
	size_t runs = 0;

	srandom(atoi(arguments[2]));
	crash_file = arguments[3];
	__sanitizer_set_death_callback(save_crash);
	signal(SIGABRT, on_signal);
	signal(SIGALRM, on_signal);
	for (int index = 4; index < count; index++, runs++) {
		FILE *file = fopen(arguments[index], "rb");

		current.size = fread(current.data, 1, MAX_INPUT_BYTES, file);
		fclose(file);
		run();
	}
	for (; time(NULL) < end; runs++) {
		current = *corpus[below(corpus_size)];
		for (size_t changes = 1u << below(5); changes; changes--)
			mutate();
		run();
	}
	printf("%zu runs, %zu edges, %zu inputs kept, no failure\n", runs, edges_found, corpus_size);
	return 0;
}
