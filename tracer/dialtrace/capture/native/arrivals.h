/* Which connection a segment belongs to: a known one, a new leg of one, or a new one. */
#pragma once

#include "tracker.h"

/* Also says which `end` sent it. NULL if it belongs to none, or memory has run out. */
struct leg *arrivals_leg_for(struct tracker *tracker, const struct packet *packet, uint32_t hash, int *end);

/* A new connection with the packet's addresses, which `former`, if any, gives up. */
struct leg *arrivals_begin(struct tracker *tracker, struct leg *former, const struct packet *packet, int *end);
