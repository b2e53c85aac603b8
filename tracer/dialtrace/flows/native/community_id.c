/* Community ID version 1 with seed 0: "1:" and the base64 SHA-1 of the ordered endpoints. */
#include "address.h"

#define PROTOCOL_TCP 6

static inline uint32_t rotate(uint32_t word, int bits)
{
	return word << bits | word >> (32 - bits);
}

/* FIPS 180-4. The message is at most 40 bytes, so one block holds it and no crypto library is needed. */
static void sha1_of_short(uint8_t block[64], size_t length, uint8_t digest[20])
{
	static const uint32_t start[5] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
	uint32_t w[16], a = start[0], b = start[1], c = start[2], d = start[3], e = start[4];

	block[length] = 0x80;
	block[62] = length * 8 >> 8;
	block[63] = length * 8 & 0xff;
	for (int t = 0; t < 16; t++)
		w[t] = (uint32_t)block[4 * t] << 24 | block[4 * t + 1] << 16 | block[4 * t + 2] << 8 | block[4 * t + 3];
#pragma GCC unroll 80
	for (int t = 0; t < 80; t++) {
		if (t >= 16)
			w[t & 15] = rotate(w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15] ^ w[t & 15], 1);
		uint32_t mixed = t < 20   ? (d ^ (b & (c ^ d))) + 0x5a827999
				 : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
				 : t < 60 ? ((b & c) | (d & (b | c))) + 0x8f1bbcdc
					  : (b ^ c ^ d) + 0xca62c1d6;
		uint32_t next = rotate(a, 5) + mixed + e + w[t & 15];

		e = d, d = c, c = rotate(b, 30), b = a, a = next;
	}
	uint32_t sums[5] = {start[0] + a, start[1] + b, start[2] + c, start[3] + d, start[4] + e};

	for (int i = 0; i < 20; i++)
		digest[i] = sums[i / 4] >> (24 - i % 4 * 8) & 0xff;
}

void community_id(const struct row *row, char out[COMMUNITY_ID_LENGTH + 1])
{
	static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	const struct address *addresses[2] = {&row->client_ip, &row->server_ip};
	int32_t ports[2] = {row->client_port, row->server_port};
	int order = memcmp(addresses[0]->bytes, addresses[1]->bytes, 16);
	int first = order > 0 || (order == 0 && ports[0] > ports[1]);
	size_t size = address_is_ipv4(addresses[0]) && address_is_ipv4(addresses[1]) ? 4 : 16;
	uint8_t block[64] = {0}, digest[21] = {0}, *at = block + 2;

	for (int i = 0; i < 2; i++, at += size)
		memcpy(at, addresses[first ^ i]->bytes + 16 - size, size);
	*at = PROTOCOL_TCP;
	at += 2;
	for (int i = 0; i < 2; i++) {
		*at++ = ports[first ^ i] >> 8 & 0xff;
		*at++ = ports[first ^ i] & 0xff;
	}
	sha1_of_short(block, at - block, digest);

	*out++ = '1';
	*out++ = ':';
	for (int i = 0; i < 21; i += 3) {
		uint32_t bits = digest[i] << 16 | digest[i + 1] << 8 | digest[i + 2];

		for (int shift = 18; shift >= 0; shift -= 6)
			*out++ = BASE64[bits >> shift & 63];
	}
	out[-1] = '=';
	*out = '\0';
}
