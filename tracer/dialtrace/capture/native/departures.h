/* How connections leave the tracker as rows. tracker.h's snapshot, flush and finish are here too. */
#pragma once

#include "tracker.h"

/* Lets the least recently used connections go until every queue is within its limit. */
void departures_make_room(struct tracker *tracker);

/* Whether this is a last packet of a connection that has closed and left. */
bool departures_is_straggler(struct tracker *tracker, const struct packet *packet);

/* Frees a connection without making its row. */
void departures_forget(struct tracker *tracker, struct connection *connection);
