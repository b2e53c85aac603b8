/* Rows in, Arrow columns out. A null costs nothing, since most columns of most rows are null. */
#include <stdlib.h>

#include "address.h"

#define FIRST_CAPACITY 256
#define TEXT_MAX 1024 /* far past any valid name; keeps 32-bit offsets safe */
#define ESCAPED_WIDTH 4

enum kind { KIND_INT, KIND_SMALL, KIND_FLAG, KIND_TEXT, KIND_ADDRESS = KIND_TEXT, KIND_MAC = KIND_TEXT };

struct layout {
	const char *name;
	enum kind kind;
};

#define X(kind, name) {#name, KIND_##kind},
static const struct layout ROW_LAYOUT[] = {ROW_COLUMNS(X)}, LOOKUP_LAYOUT[] = {LOOKUP_COLUMNS(X)};
#undef X

#define EMPTY_INT NULL_INT
#define EMPTY_SMALL NULL_SMALL
#define EMPTY_FLAG NULL_FLAG
#define EMPTY_TEXT NULL
#define EMPTY_ADDRESS {{0}, false}
#define EMPTY_MAC {{0}, false}

#define X(kind, name) .name = EMPTY_##kind,
const struct row ROW_EMPTY = {ROW_COLUMNS(X)};
const struct lookup_row LOOKUP_ROW_EMPTY = {LOOKUP_COLUMNS(X)};
#undef X

struct column {
	uint64_t recent; /* the validity of the rows since the last multiple of 64, which is not in the bitmap yet */
	uint8_t *validity;
	void *values; /* for text, each row's end offset after a leading 0; 0 too for a null */
	char *text;
	size_t known, text_size, text_capacity;
};

struct rows {
	const struct layout *layout;
	size_t width, count, capacity;
	struct column columns[];
};

static size_t bitmap_size(size_t count)
{
	return (count + 63) / 64 * 8;
}

static size_t values_size(enum kind kind, size_t count)
{
	if (kind == KIND_FLAG)
		return bitmap_size(count);
	return kind == KIND_INT ? count * 8 : (count + (kind == KIND_TEXT)) * 4;
}

static struct rows *laid_out(const struct layout *layout, size_t width)
{
	struct rows *rows = calloc(1, sizeof(*rows) + width * sizeof(struct column));

	if (rows) {
		rows->layout = layout;
		rows->width = width;
	}
	return rows;
}

struct rows *rows_new(void)
{
	return laid_out(ROW_LAYOUT, sizeof(ROW_LAYOUT) / sizeof(struct layout));
}

struct rows *lookup_rows_new(void)
{
	return laid_out(LOOKUP_LAYOUT, sizeof(LOOKUP_LAYOUT) / sizeof(struct layout));
}

void rows_free(struct rows *rows)
{
	for (size_t i = 0; rows && i < rows->width; i++) {
		free(rows->columns[i].validity);
		free(rows->columns[i].values);
		free(rows->columns[i].text);
	}
	free(rows);
}

size_t rows_count(const struct rows *rows)
{
	return rows->count;
}

void rows_clear(struct rows *rows)
{
	for (size_t i = 0; i < rows->width; i++) {
		struct column *column = &rows->columns[i];

		if (!column->known && !column->recent)
			continue;
		memset(column->validity, 0, bitmap_size(rows->count));
		memset(column->values, 0, values_size(rows->layout[i].kind, rows->count));
		column->recent = column->known = column->text_size = 0;
	}
	rows->count = 0;
}

/* calloc, so that the pages of a column that stays null are never touched. */
static void *regrown(void *old, size_t used, size_t size)
{
	void *grown = calloc(1, size);

	if (grown) {
		if (used)
			memcpy(grown, old, used);
		free(old);
	}
	return grown;
}

static bool grow(struct rows *rows)
{
	size_t capacity = rows->capacity ? rows->capacity * 2 : FIRST_CAPACITY;

	for (size_t i = 0; i < rows->width; i++) {
		struct column *column = &rows->columns[i];
		enum kind kind = rows->layout[i].kind;
		void *grown = regrown(column->validity, column->known ? bitmap_size(rows->count) : 0,
				      bitmap_size(capacity));

		if (!grown)
			return false;
		column->validity = grown;
		grown = regrown(column->values, column->known ? values_size(kind, rows->count) : 0,
				values_size(kind, capacity));
		if (!grown)
			return false;
		column->values = grown;
	}
	rows->capacity = capacity;
	return true;
}

static bool grow_text(struct column *column)
{
	size_t capacity = column->text_capacity ? column->text_capacity * 2 : 2 * TEXT_MAX * ESCAPED_WIDTH;
	char *grown = capacity <= INT32_MAX ? realloc(column->text, capacity) : NULL;

	if (!grown)
		return false;
	column->text = grown;
	column->text_capacity = capacity;
	return true;
}

static inline bool has_room(struct column *column)
{
	return column->text_capacity - column->text_size >= TEXT_MAX * ESCAPED_WIDTH || grow_text(column);
}

#define RESERVE_INT(column, value) true
#define RESERVE_SMALL(column, value) true
#define RESERVE_FLAG(column, value) true
#define RESERVE_TEXT(column, value) (!(value) || has_room(column))
#define RESERVE_ADDRESS(column, value) (!(value).known || has_room(column))
#define RESERVE_MAC RESERVE_ADDRESS

static inline void mark_known(struct column *column, size_t at)
{
	column->recent |= UINT64_C(1) << at % 64;
}

/* Safe to repeat as more rows come. A store for each value would cost a cache miss for each. */
static void store_validity(struct rows *rows)
{
	for (size_t i = 0; rows->count && i < rows->width; i++) {
		struct column *column = &rows->columns[i];
		uint8_t *bytes = column->validity + (rows->count - 1) / 64 * 8;

		if (!column->recent)
			continue;
		for (int byte = 0; byte < 8; byte++)
			bytes[byte] |= column->recent >> 8 * byte;
		column->known += __builtin_popcountll(column->recent);
		column->recent = 0;
	}
}

static inline void put_INT(struct column *column, size_t at, const row_INT *value)
{
	if (*value == NULL_INT)
		return;
	((int64_t *)column->values)[at] = *value;
	mark_known(column, at);
}

static inline void put_SMALL(struct column *column, size_t at, const row_SMALL *value)
{
	if (*value == NULL_SMALL)
		return;
	((int32_t *)column->values)[at] = *value;
	mark_known(column, at);
}

static inline void put_FLAG(struct column *column, size_t at, const row_FLAG *value)
{
	if (*value == NULL_FLAG)
		return;
	((uint8_t *)column->values)[at / 8] |= !!*value << at % 8;
	mark_known(column, at);
}

static inline void end_text(struct column *column, size_t at, size_t length)
{
	column->text_size += length;
	((int32_t *)column->values)[at + 1] = column->text_size;
	mark_known(column, at);
}

/* The length of the well-formed multi-byte sequence at `text` (RFC 3629, section 4), or 0. */
static size_t sequence_length(const uint8_t *text)
{
	uint8_t lead = text[0];
	uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;

	if (lead < 0xc2 || lead > 0xf4 || text[1] < low || text[1] > high)
		return 0;
	for (size_t i = 2; i < length; i++)
		if ((text[i] & 0xc0) != 0x80)
			return 0;
	return length;
}

static size_t copy_as_utf8(const uint8_t *text, char *out)
{
	char *at = out;

	for (size_t i = 0, length; text[i] && i < TEXT_MAX;) {
		if (text[i] < 0x80) {
			*at++ = text[i++];
		} else if ((length = sequence_length(text + i))) {
			memcpy(at, text + i, length);
			at += length;
			i += length;
		} else {
			*at++ = '\\';
			*at++ = 'x';
			*at++ = "0123456789abcdef"[text[i] >> 4];
			*at++ = "0123456789abcdef"[text[i++] & 15];
		}
	}
	return at - out;
}

static inline void put_TEXT(struct column *column, size_t at, const row_TEXT *value)
{
	if (*value)
		end_text(column, at, copy_as_utf8((const uint8_t *)*value, column->text + column->text_size));
}

static inline void put_ADDRESS(struct column *column, size_t at, const row_ADDRESS *value)
{
	if (value->known)
		end_text(column, at, address_text(value, column->text + column->text_size));
}

static inline void put_MAC(struct column *column, size_t at, const row_MAC *value)
{
	if (value->known)
		end_text(column, at, mac_text(value, column->text + column->text_size));
}

#define RESERVE(kind, name) \
	if (!RESERVE_##kind(column, row->name)) \
		return false; \
	column++;
#define PUT(kind, name) put_##kind(column++, at, &row->name);

/* Room is made in every column first, so that no row is half added. */
#define APPEND(COLUMNS) \
	struct column *column = rows->columns; \
	size_t at = rows->count; \
	if (at == rows->capacity && !grow(rows)) \
		return false; \
	COLUMNS(RESERVE) \
	column = rows->columns; \
	COLUMNS(PUT) \
	if (++rows->count % 64 == 0) \
		store_validity(rows); \
	return true

bool rows_append(struct rows *rows, const struct row *given)
{
	struct row identified = *given, *row = &identified;
	char id[COMMUNITY_ID_LENGTH + 1];

	if (row->client_ip.known && row->server_ip.known) {
		community_id(row, id);
		row->community_id = id;
	}
	APPEND(ROW_COLUMNS);
}

bool lookup_rows_append(struct rows *rows, const struct lookup_row *row)
{
	APPEND(LOOKUP_COLUMNS);
}

bool rows_column(struct rows *rows, size_t index, struct column_view *view)
{
	if (index >= rows->width)
		return false;
	if (rows->columns[index].recent)
		store_validity(rows);

	const struct column *column = &rows->columns[index];
	enum kind kind = rows->layout[index].kind;

	*view = (struct column_view){
		/* C reserves the name `errno`. */
		.name = strcmp(rows->layout[index].name, "error") ? rows->layout[index].name : "errno",
		.known = column->known,
	};
	if (!column->known)
		return true;
	view->validity = (struct span){column->validity, bitmap_size(rows->count)};
	view->values = (struct span){column->values, values_size(kind, rows->count)};
	if (kind == KIND_TEXT) {
		int32_t *offsets = column->values;

		for (size_t i = 1; column->known < rows->count && i <= rows->count; i++)
			if (!offsets[i])
				offsets[i] = offsets[i - 1];
		view->text = (struct span){column->text, column->text_size};
	}
	return true;
}
