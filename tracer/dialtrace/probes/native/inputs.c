#include "inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_FIXED_SIZE sizeof(struct name_event) /* payload has its own count */
_Static_assert(sizeof(struct found_event) <= LARGEST_FIXED_SIZE && sizeof(struct exchange_event) <= LARGEST_FIXED_SIZE,
	       "an event would not be padded");

#define UID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32 /* a hash of the manifest, with no dashes */

bool event_log_add(struct event_log *log, const void *event, size_t size)
{
	if (log->size + size > log->capacity) {
		size_t capacity = 2 * (log->size + size);
		char *bytes = realloc(log->bytes, capacity);

		if (!bytes)
			return false;
		log->bytes = bytes;
		log->capacity = capacity;
	}
	memcpy(log->bytes + log->size, event, size);
	log->size += size;
	return true;
}

void event_log_free(struct event_log *log)
{
	free(log->bytes);
	*log = (struct event_log){0};
}

size_t event_read(union event *event, const void *bytes, size_t available)
{
	__u16 size;

	if (available < sizeof(struct event_head))
		return 0;
	memcpy(&size, bytes, sizeof size);
	if (size < sizeof(struct event_head) || size > sizeof *event || size > available)
		return 0;
	memset(event, 0, LARGEST_FIXED_SIZE);
	memcpy(event, bytes, size);
	return size;
}

/* The kubelet writes `pod<uid>`; under systemd, `kubepods-<class>-pod<uid with underscores>.slice`. */
bool pod_uid_in(const char *cgroup, size_t size, char uid[POD_UID_SIZE])
{
	bool found = false;

	/* The last one wins: a cluster may run inside another's pod. */
	for (size_t at = 0; at + 3 + STATIC_POD_UID_LENGTH <= size; at++) {
		if (memcmp(cgroup + at, "pod", 3))
			continue;

		const char *start = cgroup + at + 3;
		size_t length = 0;
		while (at + 3 + length < size &&
		       (isxdigit((unsigned char)start[length]) || start[length] == '-' || start[length] == '_'))
			length++;
		if (length != UID_LENGTH && length != STATIC_POD_UID_LENGTH)
			continue;
		memset(uid, 0, POD_UID_SIZE);
		for (size_t i = 0; i < length; i++)
			uid[i] = start[i] == '_' ? '-' : start[i];
		found = true;
	}
	return found;
}
