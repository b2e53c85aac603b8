/* A TCP segment with payload, as either tracker hands it to the parsers. */
#pragma once

#include "bytes.h"

struct segment {
	int64_t time_us;
	struct view payload; /* its first bytes, and its full length */
	uint32_t offset;     /* of the payload in its sender's stream, from 0 */
	uint32_t acked;      /* how much of the other side's stream it acknowledges; 0 if unknown */
	uint8_t end;         /* 0 or 1: who sent it */
	bool from_start;     /* offsets count from the SYN, not from the first sight of an older connection */
};
