/* Turns what is known of a connection into its row. */
#pragma once

#include "connection.h"
#include "neighbours.h"
#include "row.h"

/* The row borrows the connection's strings. Returns whether the connection may yet go on. */
bool describe(const struct connection *connection, const struct neighbours *neighbours, int64_t clock_us,
	      struct row *row);
