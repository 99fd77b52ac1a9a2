/* One pass over the rows. Most entries hold one short value, and start with bytes that are
 * worked out once for the column. */
#include "kernel.h"

enum { FIELD_1 = 0x0A, FIELD_2 = 0x12, LONGEST_VARINT = 10, LONGEST_SHORT_VALUE = 64 };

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

static void prepare_head(struct source_column *column) {
    size_t prefix = column->prefix_size;
    column->is_short = !column->steps && !column->offsets && column->width == 1 && prefix + 7 <= SHORT_HEAD_SIZE;
    if (!column->is_short) return;
    uint8_t *out = put_field(column->head, FIELD_1, prefix + 5);
    memcpy(out, column->prefix, prefix);
    out = put_field(put_varint(out + prefix, 4), (uint8_t)(column->kind << 3 | 2), 2);
    put_field(out, FIELD_1, 0);
}

/* Copies of a fixed size are a few instructions. What they write too much is written over. */
static inline uint8_t *put_short_head(const struct source_column *column, size_t size, uint8_t *out) {
    size_t prefix = column->prefix_size;
    memcpy(out, column->head, SHORT_HEAD_SIZE);
    out[1] = (uint8_t)(prefix + 5 + size);
    out += 2 + prefix;
    out[0] = (uint8_t)(size + 4);
    out[2] = (uint8_t)(size + 2);
    out[4] = (uint8_t)size;
    return out + 5;
}

static inline uint8_t *put_short_entry(const struct source_column *column, int64_t row, uint8_t *out) {
    const uint8_t *values = column->values;
    if (column->kind == KIND_FLOAT) {
        out = put_short_head(column, 4, out);
        memcpy(out, values + 4 * row, 4);
        return out + 4;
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
        bound += (size_t)rows * (column->prefix_size + 4 * field_header);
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

size_t encode_rows(struct source_column *columns, size_t count, int64_t rows, uint8_t *start) {
    uint8_t *out = start;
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
        uint32_t crc = masked_crc(header, 8);
        memcpy(header + 8, &crc, 4);
        crc = masked_crc(payload, (size_t)length);
        memcpy(out, &crc, 4);
        out += 4;
    }
    return (size_t)(out - start);
}
