#include "address.h"

static const char HEX[] = "0123456789abcdef";

static size_t ipv4_text(const uint8_t *bytes, char *out)
{
	char *at = out;

	for (int i = 0; i < 4; i++) {
		if (i)
			*at++ = '.';
		if (bytes[i] >= 100)
			*at++ = '0' + bytes[i] / 100;
		if (bytes[i] >= 10)
			*at++ = '0' + bytes[i] / 10 % 10;
		*at++ = '0' + bytes[i] % 10;
	}
	return at - out;
}

/* RFC 5952, section 4. inet_ntop is slower, and writes some addresses with a dotted tail. */
static size_t ipv6_text(const uint8_t *bytes, char *out)
{
	unsigned groups[8];
	int gap = -1, gap_length = 1, run = 0;
	char *at = out;

	for (int i = 0; i < 8; i++) {
		groups[i] = bytes[2 * i] << 8 | bytes[2 * i + 1];
		run = groups[i] ? 0 : run + 1;
		if (run > gap_length) {
			gap_length = run;
			gap = i + 1 - run;
		}
	}
	for (int i = 0; i < 8; i++) {
		if (i == gap) {
			*at++ = ':';
			*at++ = ':';
			i += gap_length - 1;
			continue;
		}
		if (i && at[-1] != ':')
			*at++ = ':';
		for (int shift = 12; shift >= 0; shift -= 4)
			if (groups[i] >> shift || !shift)
				*at++ = HEX[groups[i] >> shift & 15];
	}
	return at - out;
}

size_t address_text(const struct address *address, char *out)
{
	return address_is_ipv4(address) ? ipv4_text(address->bytes + 12, out) : ipv6_text(address->bytes, out);
}

size_t mac_text(const struct mac *mac, char *out)
{
	char *at = out;

	for (int i = 0; i < 6; i++) {
		if (i)
			*at++ = ':';
		*at++ = HEX[mac->bytes[i] >> 4];
		*at++ = HEX[mac->bytes[i] & 15];
	}
	return at - out;
}
