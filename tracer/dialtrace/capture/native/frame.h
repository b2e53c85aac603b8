/* One record of a capture file. */
#pragma once

#include "bytes.h"

#define LAST_TIME_US INT64_C(253402300799000000) /* the year 9999, where Python's dates end */

enum heading { HEADING_UNKNOWN, HEADING_IN, HEADING_OUT, HEADING_LOOPBACK };

struct frame {
	struct view bytes;
	int64_t number; /* from 1, as Wireshark counts */
	int64_t time_us;
	uint32_t interface;
	uint16_t link_type;
	enum heading heading;
	bool opens_file; /* it follows a file's header, as one may in files joined with `cat` */
	bool transient;  /* its bytes are gone once it has been delivered, not when its chunk is */
	bool big_endian; /* the capturing host, which some link headers follow */
};
