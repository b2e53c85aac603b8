/* The start of an HTTP/1 request or response. Nothing after the first line is looked at. */
#pragma once

#include "bytes.h"

#define HTTP_TARGET_BYTES 264 /* the longest name, a port, and the mark of a cut */

/* A snap length may have left only a few letters of the method, which is enough for a stream's first bytes. */
bool http_starts_request(struct view bytes, bool expected);

/* The host and port of a CONNECT. One that the snap length cut ends in `*`. */
bool http_connect_target(struct view bytes, char target[HTTP_TARGET_BYTES]);

/* 0 if this is no status line. */
uint16_t http_status(struct view bytes);
