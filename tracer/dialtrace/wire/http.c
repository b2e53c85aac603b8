#include "http.h"

#define CONNECT "CONNECT "
#define STATUS_AT 9 /* "HTTP/1.1 " */

bool http_starts_request(struct view bytes, bool expected)
{
	static const char methods[][9] = {"GET ",    "POST ",    "PUT ",  "HEAD ", "PATCH ",
					  "DELETE ", "OPTIONS ", CONNECT, "TRACE "};

	if (bytes.captured < 4 || bytes.data[0] < 'C' || bytes.data[0] > 'T')
		return false;
	for (size_t index = 0; index < COUNT_OF(methods); index++) {
		size_t size = strlen(methods[index]);

		if ((expected || size <= bytes.captured) && !memcmp(bytes.data, methods[index], MIN(size, bytes.captured)))
			return true;
	}
	return false;
}

static bool is_digit(uint8_t letter) { return letter >= '0' && letter <= '9'; }

static bool is_of_a_host(uint8_t letter)
{
	return is_digit(letter) || (lower_case(letter) >= 'a' && lower_case(letter) <= 'z') ||
	       (letter && strchr(".-_:[]", letter));
}

/* What a cut leaves after a colon may be the start of a password, unless it is inside an IPv6 address. */
static size_t before_any_secret(const char *target, size_t size)
{
	const char *colon = size && target[0] != '[' ? memchr(target, ':', size) : NULL;

	return colon ? (size_t)(colon + 1 - target) : size;
}

/* RFC 9112, 3.2.3. A target has no user name or password, but a client may still send them. */
bool http_connect_target(struct view bytes, char target[HTTP_TARGET_BYTES])
{
	size_t size = 0, at = strlen(CONNECT);
	bool sound = true;

	if (bytes.captured <= at || memcmp(bytes.data, CONNECT, at))
		return false;
	for (; at < bytes.captured && bytes.data[at] > ' '; at++) {
		if (bytes.data[at] == '@') {
			size = 0;
			sound = true;
		} else if (is_of_a_host(bytes.data[at]) && size < HTTP_TARGET_BYTES - 2) {
			target[size++] = lower_case(bytes.data[at]);
		} else {
			sound = false;
		}
	}
	if (at == bytes.captured) {
		size = before_any_secret(target, size);
		target[size++] = CUT_MARK;
	}
	target[size] = '\0';
	return sound && size;
}

uint16_t http_status(struct view bytes)
{
	const uint8_t *at = bytes.data;

	if (bytes.captured < STATUS_AT + 3 || memcmp(at, "HTTP/1.", 7))
		return 0;
	at += STATUS_AT;
	if (!is_digit(at[0]) || !is_digit(at[1]) || !is_digit(at[2]))
		return 0;
	return (at[0] - '0') * 100 + (at[1] - '0') * 10 + at[2] - '0';
}
