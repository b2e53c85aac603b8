#include "hello.h"

#include <stdlib.h>

#include "assembly.h"

enum { RECORD_HEADER_SIZE = 5, RECORD_HANDSHAKE = 22, EXTENSION_SERVER_NAME = 0, HOST_NAME = 0 };

#define RANDOM_AT 6 /* after the message's type, its length and the version (RFC 8446, 4.1.2) */
#define SESSION_AT (RANDOM_AT + 32)

static uint32_t join_records(const uint8_t *data, uint32_t size, uint8_t *message)
{
	uint32_t joined = 0;

	while (size > RECORD_HEADER_SIZE && data[0] == RECORD_HANDSHAKE) {
		uint32_t part = MIN(be16(data + 3), size - RECORD_HEADER_SIZE);

		memcpy(message + joined, data + RECORD_HEADER_SIZE, part);
		joined += part;
		data += RECORD_HEADER_SIZE + part;
		size -= RECORD_HEADER_SIZE + part;
	}
	return joined;
}

static bool skip_vector(struct view *rest, uint32_t length_size)
{
	if (rest->captured < length_size)
		return false;
	return view_skip(rest, length_size + (length_size == 1 ? rest->data[0] : be16(rest->data)));
}

/* RFC 6066, 3. */
static void find_name(struct view rest, char *name)
{
	if (!view_skip(&rest, SESSION_AT) || !skip_vector(&rest, 1) || !skip_vector(&rest, 2) ||
	    !skip_vector(&rest, 1) || !view_skip(&rest, 2))
		return;
	while (rest.captured >= 9 && be16(rest.data) != EXTENSION_SERVER_NAME)
		if (!view_skip(&rest, 2) || !skip_vector(&rest, 2))
			return;
	if (rest.captured < 9 || rest.data[6] != HOST_NAME)
		return;

	uint32_t size = be16(rest.data + 7);

	if (size > 255 || 9 + size > rest.captured || 5 + size > be16(rest.data + 2))
		return;
	/* A NUL must not pass off "good.example\0.evil" as the name before it. */
	for (uint32_t index = 0; index < size; index++)
		name[index] = rest.data[9 + index] ? rest.data[9 + index] : '?';
	name[size] = '\0';
}

void hello_read(const uint8_t *data, uint32_t size, struct hello_facts *facts)
{
	uint8_t message[HELLO_BYTES];
	uint32_t joined = join_records(data, MIN(size, HELLO_BYTES), message);

	facts->name[0] = '\0';
	facts->has_random = joined >= RANDOM_AT + 8;
	facts->needs_more = true;
	if (!facts->has_random)
		return;
	facts->random = load64(message + RANDOM_AT, true);

	struct view rest = {message, joined, joined};

	view_set_length(&rest, 4 + (be32(message) & 0xffffff));
	find_name(rest, facts->name);
	facts->needs_more = !facts->name[0] && rest.captured < rest.length;
}

struct hello *hello_begin(struct hellos *hellos, int64_t owner, uint32_t seq)
{
	struct hello **slot = &hellos->buffers[hellos->turn++ % HELLO_BUFFERS];

	if (!*slot && !(*slot = malloc(sizeof(**slot)))) {
		hellos->out_of_memory = true;
		return NULL;
	}
	(*slot)->owner = owner;
	(*slot)->seq = seq;
	memset((*slot)->marks, 0, sizeof((*slot)->marks));
	return *slot;
}

uint32_t hello_add(struct hello *hello, uint32_t seq, struct view bytes)
{
	uint32_t offset = seq - hello->seq;

	if (offset < HELLO_BYTES) {
		uint32_t size = MIN(bytes.captured, HELLO_BYTES - offset);

		memcpy(hello->data + offset, bytes.data, size);
		marks_set(hello->marks, offset, offset + size);
	}
	return marks_prefix(hello->marks, COUNT_OF(hello->marks));
}

void hellos_release(struct hellos *hellos)
{
	for (size_t index = 0; index < HELLO_BUFFERS; index++)
		free(hellos->buffers[index]);
}
