/* Each row is measured and then written, since every message is preceded by its length. */
#include "kernel.h"

enum { FIELD_1 = 0x0A, LONGEST_VARINT = 10 };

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

static inline int64_t first_value(const struct source_column *column, int64_t row) {
    return column->offsets ? column->offsets[row] : row * column->width;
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

/* Numbers are one packed field, which an empty list leaves out. Strings are a field each. */
static inline size_t list_size(const struct source_column *column) {
    return column->kind == KIND_BYTES || !column->body_size ? column->body_size
                                                            : field_size(column->body_size);
}

static inline uint8_t *put_body(const struct source_column *column, int64_t from, int64_t to,
                                uint8_t *out) {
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
    out = put_field(out, FIELD_1, column->body_size);
    if (column->kind == KIND_FLOAT) {
        if (to - from == 1) memcpy(out, values + 4 * from, 4); /* inlined, unlike the next */
        else memcpy(out, values + 4 * from, column->body_size);
        return out + column->body_size;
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

/* It holds for any values, so a thread that changes the user's array cannot cause an overrun. */
size_t encoded_bound(const struct source_column *columns, size_t count, int64_t rows) {
    const size_t field_header = 1 + LONGEST_VARINT;
    size_t bound = (size_t)rows * (FRAME_SIZE + field_header);
    for (const struct source_column *column = columns; column < columns + count; column++) {
        int64_t from = first_value(column, 0), to = first_value(column, rows);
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

size_t encode_rows(struct source_column *columns, size_t count, int64_t rows, uint8_t *start) {
    uint8_t *out = start;
    for (int64_t row = 0; row < rows; row++) {
        size_t features_size = 0;
        for (struct source_column *column = columns; column < columns + count; column++) {
            if (column->present && !column->present[row]) continue;
            column->body_size =
                body_size(column, first_value(column, row), first_value(column, row + 1));
            size_t feature = field_size(list_size(column));
            features_size += field_size(column->prefix_size + varint_size(feature) + feature);
        }

        uint8_t *header = out, *payload = out + HEADER_SIZE;
        out = put_field(payload, FIELD_1, features_size);
        for (const struct source_column *column = columns; column < columns + count; column++) {
            if (column->present && !column->present[row]) continue;
            size_t list = list_size(column), feature = field_size(list);
            out = put_field(out, FIELD_1, column->prefix_size + varint_size(feature) + feature);
            memcpy(out, column->prefix, column->prefix_size);
            out = put_varint(out + column->prefix_size, feature);
            out = put_field(out, (uint8_t)(column->kind << 3 | 2), list);
            out = put_body(column, first_value(column, row), first_value(column, row + 1), out);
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
