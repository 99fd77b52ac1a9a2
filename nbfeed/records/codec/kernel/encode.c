/* One pass over the rows. Most entries hold one short value, and start with bytes that are
 * worked out once for the column. */
#include "kernel.h"

enum { FIELD_1 = 0x0A, FIELD_2 = 0x12, LONGEST_VARINT = 10, LONGEST_SHORT_VALUE = 64, SEALING_DISTANCE = 8192 };

static inline size_t varint_size(uint64_t value) {
#ifdef __GNUC__
    return (size_t)((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64;
#else
    size_t size = 1;
    while (value >>= 7) size++;
    return size;
#endif
}

static inline uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint8_t *put_field(uint8_t *out, uint8_t tag, size_t size) {
    *out++ = tag;
    return put_varint(out, size);
}

static inline size_t field_size(size_t size) { return 1 + varint_size(size) + size; }

static inline int64_t first_value(const struct source_column *column, int64_t list) {
    return column->offsets ? column->offsets[list] : list * column->width;
}

static inline uint64_t int64_at(const uint8_t *values, int64_t position) {
    uint64_t value;
    memcpy(&value, values + 8 * position, 8);
    return value;
}

static inline size_t body_size(const struct source_column *column, int64_t from, int64_t to) {
    size_t size = 0;
    if (column->kind == KIND_FLOAT) return 4 * (size_t)(to - from);
    if (column->kind == KIND_BYTES) {
        const int64_t *edges = column->value_offsets;
        for (int64_t i = from; i < to; i++) size += field_size((size_t)(edges[i + 1] - edges[i]));
    } else if (column->item_size == 1) {
        for (int64_t i = from; i < to; i++) size += 1 + (column->values[i] >> 7);
    } else {
        for (int64_t i = from; i < to; i++) size += varint_size(int64_at(column->values, i));
    }
    return size;
}

static inline uint8_t *put_body(const struct source_column *column, int64_t from, int64_t to,
                                size_t body, uint8_t *out) {
    const uint8_t *values = column->values;
    if (column->kind == KIND_BYTES) {
        for (int64_t i = from; i < to; i++) {
            size_t size = (size_t)(column->value_offsets[i + 1] - column->value_offsets[i]);
            out = put_field(out, FIELD_1, size);
            memcpy(out, values + column->value_offsets[i], size);
            out += size;
        }
        return out;
    }
    if (from == to) return out;
    out = put_field(out, FIELD_1, body);
    if (column->kind == KIND_FLOAT) {
        memcpy(out, values + 4 * from, body);
        return out + body;
    }
    if (column->item_size == 1) {
        /* From 128 on, a byte is its own first varint byte, and the second is always 1. */
        for (int64_t i = from; i < to; i++) {
            uint8_t value = values[i];
            out[0] = value;
            out[1] = 1;
            out += 1 + (value >> 7);
        }
        return out;
    }
    for (int64_t i = from; i < to; i++) out = put_varint(out, int64_at(values, i));
    return out;
}

/* Numbers are one packed field, which an empty list leaves out. Strings are a field each. */
static inline size_t list_size(const struct source_column *column, size_t body) {
    return column->kind == KIND_BYTES || !body ? body : field_size(body);
}

/* A map's entry up to its value, which has this size. */
static inline uint8_t *put_key(const struct source_column *column, size_t value, uint8_t *out) {
    out = put_field(out, FIELD_1, column->prefix_size + varint_size(value) + value);
    memcpy(out, column->prefix, column->prefix_size);
    return put_varint(out + column->prefix_size, value);
}

static uint8_t *put_entry(const struct source_column *column, int64_t row, uint8_t *out) {
    int64_t from = first_value(column, row), to = first_value(column, row + 1);
    size_t body = body_size(column, from, to), list = list_size(column, body);
    out = put_key(column, field_size(list), out);
    out = put_field(out, (uint8_t)(column->kind << 3 | 2), list);
    return put_body(column, from, to, body, out);
}

static uint8_t *put_steps(const struct source_column *column, int64_t row, uint8_t *out) {
    size_t size = 0;
    for (int64_t step = column->steps[row]; step < column->steps[row + 1]; step++) {
        size_t body = body_size(column, first_value(column, step), first_value(column, step + 1));
        size += field_size(field_size(list_size(column, body)));
    }
    out = put_key(column, size, out);
    for (int64_t step = column->steps[row]; step < column->steps[row + 1]; step++) {
        int64_t from = first_value(column, step), to = first_value(column, step + 1);
        size_t body = body_size(column, from, to), list = list_size(column, body);
        out = put_field(out, FIELD_1, field_size(list));
        out = put_field(out, (uint8_t)(column->kind << 3 | 2), list);
        out = put_body(column, from, to, body, out);
    }
    return out;
}

static inline int is_short(const struct source_column *column) {
    return !column->steps && !column->offsets && column->width == 1 && column->prefix_size + 7 <= SHORT_HEAD_SIZE;
}

static void prepare_head(struct source_column *column) {
    size_t prefix = column->prefix_size, size = column->kind == KIND_FLOAT ? 4 : 0;
    if (!(column->is_short = is_short(column))) return;
    uint8_t *out = put_field(column->head, FIELD_1, prefix + 5 + size);
    memcpy(out, column->prefix, prefix);
    out = put_field(put_varint(out + prefix, 4 + size), (uint8_t)(column->kind << 3 | 2), 2 + size);
    put_field(out, FIELD_1, size);
}

/* Copies of a fixed size are a few instructions. What they write too much is written over. */
static inline void copy_head(const struct source_column *column, size_t prefix, uint8_t *out) {
    if (prefix + 7 <= 32) memcpy(out, column->head, 32);
    else memcpy(out, column->head, SHORT_HEAD_SIZE);
}

static inline uint8_t *put_short_head(const struct source_column *column, size_t size, uint8_t *out) {
    size_t prefix = column->prefix_size;
    uint64_t after_key;
    memcpy(&after_key, column->head + 2 + prefix, 8);
    after_key += size * UINT64_C(0x0100010001); /* the sizes of the Feature, the list and the value */
    copy_head(column, prefix, out);
    out[1] = (uint8_t)(prefix + 5 + size);
    memcpy(out + 2 + prefix, &after_key, 8);
    return out + prefix + 7;
}

static inline uint8_t *put_short_entry(const struct source_column *column, int64_t row, uint8_t *out) {
    const uint8_t *values = column->values;
    if (column->kind == KIND_FLOAT) {
        size_t prefix = column->prefix_size;
        copy_head(column, prefix, out);
        memcpy(out + prefix + 7, values + 4 * row, 4);
        return out + prefix + 11;
    }
    if (column->kind == KIND_BYTES) {
        const uint8_t *string = values + column->value_offsets[row];
        size_t size = (size_t)(column->value_offsets[row + 1] - column->value_offsets[row]);
        if (size > LONGEST_SHORT_VALUE) return put_entry(column, row, out);
        int has_slack = size <= 16 && column->values_end - string >= 16;
        out = put_short_head(column, size, out);
        if (has_slack) memcpy(out, string, 16);
        else memcpy(out, string, size);
        return out + size;
    }
    uint64_t value = column->item_size == 1 ? values[row] : int64_at(values, row);
    size_t size = varint_size(value);
    out = put_short_head(column, size, out);
    if (size > 8) return put_varint(out, value);
    /* Spread the 7-bit groups over bytes with no branch, since lengths vary at random. */
    value = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
    value = (value & 0x00003FFF00003FFF) | (value & 0x0FFFC0000FFFC000) << 2;
    value = (value & 0x007F007F007F007F) | (value & 0x3F803F803F803F80) << 1;
    value |= UINT64_C(0x0080808080808080) >> (64 - 8 * size);
    memcpy(out, &value, 8);
    return out + size;
}

/* It holds for any values, so a thread that changes the user's array cannot cause an overrun. */
size_t encoded_bound(const struct source_column *columns, size_t count, int64_t rows) {
    const size_t field_header = 1 + LONGEST_VARINT;
    size_t bound = (size_t)rows * (FRAME_SIZE + 2 * field_header) + 2 * SHORT_HEAD_SIZE;
    for (const struct source_column *column = columns; column < columns + count; column++) {
        int64_t first = column->steps ? column->steps[0] : 0;
        int64_t last = column->steps ? column->steps[rows] : rows;
        int64_t from = first_value(column, first), to = first_value(column, last);
        if (column->steps) bound += (size_t)(last - first) * 3 * field_header;
        size_t values = (size_t)(to - from);
        int has_short_fields = is_short(column) && column->kind != KIND_BYTES;
        bound += (size_t)rows * (column->prefix_size + (has_short_fields ? 7 : 4 * field_header));
        if (column->kind == KIND_BYTES)
            bound += values * field_header +
                     (size_t)(column->value_offsets[to] - column->value_offsets[from]);
        else if (column->kind == KIND_FLOAT) bound += values * 4;
        else bound += values * (column->item_size == 1 ? 2 : LONGEST_VARINT);
    }
    return bound;
}

/* Puts a field's tag and length at `start`, where `gap` bytes were left before its contents. */
static inline uint8_t *close_field(uint8_t *start, uint8_t *end, uint8_t tag, size_t *gap) {
    size_t size = (size_t)(end - start) - *gap, needed = 1 + varint_size(size);
    if (needed != *gap) memmove(start + needed, start + *gap, size);
    *gap = needed;
    return put_field(start, tag, size) + size;
}

/* Adds the checksums of the records from `header` to `end`. */
static inline uint8_t *seal(uint8_t *header, uint8_t *end) {
    while (header < end) {
        uint64_t length;
        memcpy(&length, header, 8);
        uint32_t of_length = masked_crc(header, 8), of_payload = masked_crc(header + HEADER_SIZE, (size_t)length);
        memcpy(header + 8, &of_length, 4);
        memcpy(header + HEADER_SIZE + length, &of_payload, 4);
        header += FRAME_SIZE + length;
    }
    return end;
}

size_t encode_rows(struct source_column *columns, size_t count, int64_t rows, uint8_t *start) {
    uint8_t *out = start, *unsealed = start;
    size_t gap = 2, lists_gap = 2; /* guesses, from the row before */
    int has_steps = 0;
    for (size_t i = 0; i < count; i++) {
        prepare_head(&columns[i]);
        has_steps |= columns[i].steps != NULL;
    }
    for (int64_t row = 0; row < rows; row++) {
        uint8_t *header = out, *payload = out + HEADER_SIZE;
        out = payload + gap;
        for (const struct source_column *column = columns; column < columns + count; column++) {
            if (column->present && !column->present[row]) continue;
            if (column->is_short) out = put_short_entry(column, row, out);
            else if (!column->steps) out = put_entry(column, row, out);
        }
        out = close_field(payload, out, FIELD_1, &gap);
        if (has_steps) {
            uint8_t *end = out + lists_gap;
            for (const struct source_column *column = columns; column < columns + count; column++)
                if (column->steps && (!column->present || column->present[row]))
                    end = put_steps(column, row, end);
            if (end > out + lists_gap) out = close_field(out, end, FIELD_2, &lists_gap);
        }

        uint64_t length = (uint64_t)(out - payload);
        memcpy(header, &length, 8);
        out += 4;
        /* Reading bytes that were only just stored would stall, so the checksums follow behind. */
        if (out - unsealed > SEALING_DISTANCE) unsealed = seal(unsealed, header);
    }
    seal(unsealed, out);
    return (size_t)(out - start);
}
