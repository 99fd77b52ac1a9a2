/* Reads the forms that writers use: any key order, and packed, unpacked or split lists.
 * Unknown fields, repeated keys or kinds, and malformed bytes make it decline. */
#include <stdlib.h>

#include "wire.h"

size_t find_header(const uint8_t *data, size_t size, size_t start) {
    for (size_t at = start; at + HEADER_SIZE <= size; at++) {
        uint32_t words[3]; /* the length's lower and upper half, and its checksum */
        memcpy(words, data + at, HEADER_SIZE);
        if (!words[1] && words[2] && words[2] == masked_crc(data + at, 8)) return at;
    }
    return size;
}

enum scan_stop scan_frames(const uint8_t *data, size_t size, uint64_t limit, int64_t *edges,
                           size_t *records) {
    enum scan_stop stop;
    size_t at = 0, record_size;
    *records = 0;
    edges[0] = 0;
    while ((stop = scan_frame(data + at, size - at, limit, &record_size)) == SCAN_INTACT)
        edges[++*records] = (int64_t)(at += record_size);
    return stop;
}

static enum outcome grow(struct decoder *decoder, struct buffer *buffer, size_t extra) {
    size_t needed = buffer->size + extra, capacity = 2 * needed;
    /* The rows so far foretell the rest, which saves most copies. */
    size_t foretold = needed / (size_t)(decoder->row + 1) * (size_t)decoder->rows + needed + 64;
    if (foretold <= decoder->credit) {
        capacity = foretold > needed + needed / 4 ? foretold : needed + needed / 4;
        decoder->credit -= foretold;
    }
    return buffer_resize(buffer, capacity) ? DECODED : NO_MEMORY;
}

static inline enum outcome reserve(struct decoder *decoder, struct buffer *buffer,
                                   size_t extra) {
    return buffer->capacity - buffer->size >= extra ? DECODED : grow(decoder, buffer, extra);
}

static inline enum outcome append(struct decoder *decoder, struct buffer *buffer,
                                  const void *bytes, size_t size) {
    if (!size) return DECODED;
    TRY(reserve(decoder, buffer, size));
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return DECODED;
}

static inline enum outcome append_int64(struct decoder *decoder, struct buffer *buffer,
                                        uint64_t value) {
    return append(decoder, buffer, &value, 8);
}

/* Whether every varint is below 256: one byte, or a byte with its top bit set and then a 1. */
static inline int are_bytes(struct span run) {
    uint8_t others = run.end[-1] >> 7;
    for (const uint8_t *at = run.at; at + 1 < run.end; at++) others |= (at[0] >> 7) & (at[1] != 1);
    return !others;
}

static enum outcome widen(struct decoder *decoder, struct lists *lists) {
    size_t count = lists->values.size;
    TRY(reserve(decoder, &lists->values, 7 * count));
    for (size_t i = count; i--;) {
        uint64_t value = lists->values.data[i];
        memcpy(lists->values.data + 8 * i, &value, 8);
    }
    lists->values.size = 8 * count;
    lists->is_wide = 1;
    return DECODED;
}

static inline enum outcome read_ints(struct decoder *decoder, struct lists *lists, struct span run) {
    struct buffer *values = &lists->values;
    if (run.at == run.end) return DECODED;
    if (!lists->is_wide && are_bytes(run)) {
        TRY(reserve(decoder, values, (size_t)(run.end - run.at)));
        uint8_t *out = unpack_small_ints(run.at, run.end, values->data + values->size);
        values->size = (size_t)(out - values->data);
        return DECODED;
    }
    if (!lists->is_wide) TRY(widen(decoder, lists));
    while (run.at < run.end) {
        uint64_t value;
        TRY(take_varint(&run, 10, &value));
        TRY(append_int64(decoder, values, value));
    }
    return DECODED;
}

/* One length-delimited field of a list: a string, or a packed run of numbers. */
static inline enum outcome read_run(struct decoder *decoder, struct lists *lists, enum kind kind,
                                    struct span run) {
    size_t size = (size_t)(run.end - run.at);
    if (kind == KIND_INT64) return read_ints(decoder, lists, run);
    if (kind == KIND_FLOAT && size == 4) return append(decoder, &lists->values, run.at, 4);
    if (kind == KIND_FLOAT && size % 4) return DECLINED;
    TRY(append(decoder, &lists->values, run.at, size));
    if (kind == KIND_FLOAT) return DECODED;
    if (!lists->value_offsets.size) TRY(append_int64(decoder, &lists->value_offsets, 0));
    return append_int64(decoder, &lists->value_offsets, lists->values.size);
}

static enum outcome read_list(struct decoder *decoder, struct lists *lists, enum kind kind,
                              struct span list) {
    while (list.at < list.end) {
        uint8_t tag = *list.at++;
        struct span run = list;
        uint64_t unused;
        if (tag == FIELD_1) {
            TRY(take_contents(&list, &run));
        } else if (tag == ONE_VARINT && kind == KIND_INT64) {
            TRY(take_varint(&list, 10, &unused));
            run.end = list.at;
        } else if (tag == ONE_FLOAT && kind == KIND_FLOAT && list.end - list.at >= 4) {
            run.end = list.at += 4;
        } else {
            return DECLINED;
        }
        TRY(read_run(decoder, lists, kind, run));
    }
    return DECODED;
}

static enum outcome note_irregular(struct decoder *decoder, struct lists *lists, size_t total) {
    if (!lists->offsets.size) {
        for (size_t row = 0; row <= lists->records; row++) {
            if (row < lists->records) TRY(append_int64(decoder, &lists->rows, row));
            TRY(append_int64(decoder, &lists->offsets, row * lists->width));
        }
    }
    lists->records++;
    TRY(append_int64(decoder, &lists->rows, (uint64_t)decoder->row));
    return append_int64(decoder, &lists->offsets, total);
}

static inline size_t value_count(const struct lists *lists, enum kind kind) {
    if (kind == KIND_BYTES) return lists->value_offsets.size ? lists->value_offsets.size / 8 - 1 : 0;
    return lists->values.size >> (kind == KIND_FLOAT ? 2 : lists->is_wide ? 3 : 0);
}

/* Note that this record's list has been read. */
static inline enum outcome end_list(struct decoder *decoder, struct lists *lists, enum kind kind) {
    size_t total = value_count(lists, kind);
    if (!lists->records) lists->width = total;
    if (lists->offsets.size || lists->records != (size_t)decoder->row ||
        total != (lists->records + 1) * lists->width)
        return note_irregular(decoder, lists, total);
    lists->records++;
    return DECODED;
}

static inline enum outcome kind_of(struct span feature, enum kind *kind) {
    *kind = KIND_NONE;
    if (feature.at == feature.end) return DECODED;
    uint8_t tag = *feature.at;
    if ((tag & 7) != 2 || tag >> 3 < KIND_BYTES || tag >> 3 > KIND_INT64) return DECLINED;
    *kind = (enum kind)(tag >> 3);
    return DECODED;
}

/* The values of a Feature that has a list of this kind. */
static inline enum outcome read_values(struct decoder *decoder, struct lists *lists, enum kind kind,
                                       struct span feature) {
    const uint8_t *at = ++feature.at;
    ptrdiff_t size = feature.end - at;
    if (size >= 3 && size <= 0x80 && at[0] == size - 1 && at[1] == FIELD_1 && at[2] == size - 3)
        return read_run(decoder, lists, kind, (struct span){at + 3, feature.end}); /* one short run */
    struct span list;
    TRY(take_contents(&feature, &list));
    return feature.at < feature.end ? DECLINED : read_list(decoder, lists, kind, list);
}

static inline enum outcome read_feature(struct decoder *decoder, struct key *key,
                                        struct span feature) {
    enum kind kind;
    TRY(kind_of(feature, &kind));
    if (kind) TRY(read_values(decoder, &key->kinds[kind], kind, feature));
    TRY(end_list(decoder, &key->kinds[kind], kind));
    int is_single = !key->kinds[kind].offsets.size && key->kinds[kind].width == 1;
    key->single_kind = is_single ? kind : KIND_NONE;
    key->single_tags = FIELD_2 | 4 << 8 | (uint64_t)(kind << 3 | 2) << 16 | 2 << 24 | (uint64_t)FIELD_1 << 32;
    return DECODED;
}

static inline enum outcome take_step(struct span *steps, struct span *feature, enum kind *kind) {
    if (*steps->at++ != FIELD_1) return DECLINED;
    TRY(take_contents(steps, feature));
    return kind_of(*feature, kind);
}

/* A FeatureList whose steps have one kind of list, or none. */
static enum outcome read_steps(struct decoder *decoder, struct key *key, struct span steps) {
    struct span feature;
    enum kind kind = KIND_NONE, its_kind;
    for (struct span ahead = steps; !kind && ahead.at < ahead.end;)
        TRY(take_step(&ahead, &feature, &kind));
    if (!key->sequences && !(key->sequences = calloc(KIND_COUNT, sizeof *key->sequences)))
        return NO_MEMORY;
    struct lists *lists = &key->sequences[kind];
    if (!lists->records) {
        TRY(append_int64(decoder, &lists->offsets, 0));
        TRY(append_int64(decoder, &lists->steps, 0));
    }
    while (steps.at < steps.end) {
        TRY(take_step(&steps, &feature, &its_kind));
        if (its_kind && its_kind != kind) return DECLINED;
        if (its_kind) TRY(read_values(decoder, lists, kind, feature));
        TRY(append_int64(decoder, &lists->offsets, value_count(lists, kind)));
    }
    lists->records++;
    TRY(append_int64(decoder, &lists->rows, (uint64_t)decoder->row));
    return append_int64(decoder, &lists->steps, lists->offsets.size / 8 - 1);
}

static inline int is_named(const struct key *key, struct span name) {
    size_t size = (size_t)(name.end - name.at);
    if (key->name_size != size) return 0;
    /* Two overlapping comparisons of a fixed size cover most keys, with no call. */
    const uint8_t *ours = key->name;
    if (size >= 4 && size <= 8) return !memcmp(ours, name.at, 4) && !memcmp(ours + size - 4, name.end - 4, 4);
    if (size > 8 && size <= 16) return !memcmp(ours, name.at, 8) && !memcmp(ours + size - 8, name.end - 8, 8);
    return !memcmp(ours, name.at, size);
}

static uint32_t *slot_of(const struct decoder *decoder, struct span name) {
    uint64_t hash = decoder->seed;
    for (const uint8_t *at = name.at; at < name.end; at++) {
        hash = (hash ^ *at) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    for (size_t mask = 2 * decoder->key_capacity - 1;; hash++) {
        uint32_t *slot = &decoder->slots[hash & mask];
        if (!*slot || is_named(&decoder->keys[*slot - 1], name)) return slot;
    }
}

static enum outcome grow_keys(struct decoder *decoder) {
    size_t capacity = decoder->key_capacity ? 2 * decoder->key_capacity : 32;
    struct key *keys = realloc(decoder->keys, capacity * sizeof *keys);
    if (!keys) return NO_MEMORY;
    decoder->keys = keys;
    free(decoder->slots);
    decoder->slots = calloc(2 * capacity, sizeof *decoder->slots);
    if (!decoder->slots) return NO_MEMORY;
    decoder->key_capacity = capacity;
    for (uint32_t i = 0; i < decoder->key_count; i++)
        *slot_of(decoder, (struct span){keys[i].name, keys[i].name + keys[i].name_size}) = i + 1;
    return DECODED;
}

static enum outcome find_key(struct decoder *decoder, struct span name, uint32_t *found) {
    if (decoder->key_count == decoder->key_capacity) TRY(grow_keys(decoder));
    uint32_t *slot = slot_of(decoder, name);
    if (!*slot) {
        if (decoder->key_count >= decoder->max_keys) return TOO_MANY_KEYS;
        decoder->keys[decoder->key_count++] =
            (struct key){.name = name.at, .name_size = (size_t)(name.end - name.at),
                         .last_row = -1, .last_sequence_row = -1};
        *slot = (uint32_t)decoder->key_count;
    }
    *found = *slot - 1;
    return DECODED;
}

static inline enum outcome split_entry(struct span entry, struct span *name, struct span *feature) {
    const uint8_t *at = entry.at;
    ptrdiff_t size = entry.end - at;
    if (size >= 4 && size <= 0x80 && at[0] == FIELD_1 && at[1] <= size - 4 &&
        at[2 + at[1]] == FIELD_2 && at[3 + at[1]] == size - 4 - at[1]) { /* short, and key first */
        *name = (struct span){at + 2, at + 2 + at[1]};
        *feature = (struct span){name->end + 2, entry.end};
        return DECODED;
    }
    int has_name = 0, has_feature = 0;
    *name = *feature = (struct span){entry.at, entry.at};
    while (entry.at < entry.end) {
        uint8_t tag = *entry.at++;
        if (tag == FIELD_1 && !has_name++) TRY(take_contents(&entry, name));
        else if (tag == FIELD_2 && !has_feature++) TRY(take_contents(&entry, feature));
        else return DECLINED;
    }
    return DECODED;
}

static inline int has_room(const struct buffer *buffer, size_t size) {
    return buffer->capacity - buffer->size >= size;
}

static inline void put(struct buffer *buffer, const void *bytes, size_t copied, size_t size) {
    memcpy(buffer->data + buffer->size, bytes, copied);
    buffer->size += size;
}

/* One varint of `size` bytes, which has at least eight bytes before its end. */
static inline int put_single_int(struct lists *lists, const uint8_t *end, size_t size) {
    uint64_t value;
    if (size - 1 > 7) return 0;
    memcpy(&value, end - 8, 8);
    value >>= 64 - 8 * size;
    if ((value & 0x8080808080808080u) != UINT64_C(0x0080808080808080) >> (64 - 8 * size)) return 0;
    /* Join the 7-bit groups with no branch, since lengths vary at random. */
    value = (value & 0x007F007F007F007F) | (value & 0x7F007F007F007F00) >> 1;
    value = (value & 0x00003FFF00003FFF) | (value & 0x3FFF00003FFF0000) >> 2;
    value = (value & 0x000000000FFFFFFF) | (value & 0x0FFFFFFF00000000) >> 4;
    if (!lists->is_wide && (value > 0xFF || size != 1 + (value >> 7))) return 0;
    put(&lists->values, &value, 8, lists->is_wide ? 8 : 1);
    return 1;
}

/* The short way for most entries of a table: one short value, under a key that has had one in each
 * record so far. It gives the entry's end. For any other entry it changes nothing, and gives NULL. */
static inline const uint8_t *read_single(struct key *key, const uint8_t *at, const uint8_t *end,
                                         const uint8_t *end_of_data) {
    const size_t name_size = key->name_size;
    const enum kind kind = key->single_kind;
    if (!kind || (size_t)(end - at) < name_size + 10) return NULL;
    const uint8_t *value = at + name_size + 10;
    const uint64_t size = value[-1], entry_size = name_size + size + 8;
    /* The entry's tag and size and the name's, then the Feature's, the list's and the value's. */
    uint32_t before_name;
    uint64_t after_name;
    memcpy(&before_name, at, 4);
    memcpy(&after_name, value - 8, 8);
    if (entry_size >= 0x80 || size > (size_t)(end - value) ||
        before_name != (FIELD_1 | entry_size << 8 | FIELD_1 << 16 | name_size << 24) ||
        after_name >> 16 != key->single_tags + size * 0x010001000100u ||
        !is_named(key, (struct span){at + 4, at + 4 + name_size}))
        return NULL;
    if (kind == KIND_FLOAT) {
        struct lists *lists = &key->kinds[KIND_FLOAT];
        if (size != 4 || !has_room(&lists->values, 4)) return NULL;
        put(&lists->values, value, 4, 4);
        lists->records++;
        return value + 4;
    }
    if (kind == KIND_INT64) {
        struct lists *lists = &key->kinds[KIND_INT64];
        if (!has_room(&lists->values, 8) || !put_single_int(lists, value + size, size)) return NULL;
        lists->records++;
        return value + size;
    }
    struct lists *lists = &key->kinds[KIND_BYTES];
    if (!has_room(&lists->values, size + 16) || !has_room(&lists->value_offsets, 8)) return NULL;
    if (size <= 16 && end_of_data - value >= 16) put(&lists->values, value, 16, size);
    else put(&lists->values, value, size, size);
    put(&lists->value_offsets, &(uint64_t){lists->values.size}, 8, 8);
    lists->records++;
    return value + size;
}

/* Takes entries for as long as they come in the last record's order, and the short way reads them. */
static void read_singles(const struct decoder *decoder, struct span *features, uint32_t *previous) {
    struct key *const keys = decoder->keys;
    const uint8_t *at = features->at, *const end = features->end, *const end_of_data = decoder->end, *next;
    const int64_t row = decoder->row;
    uint32_t last = *previous, place = last == UINT32_MAX ? decoder->first_key : keys[last].follower;
    if (!decoder->key_count) return;
    while (keys[place].last_row == row - 1 && (next = read_single(&keys[place], at, end, end_of_data))) {
        keys[place].last_row = row;
        at = next;
        place = keys[last = place].follower;
    }
    features->at = at;
    *previous = last;
}

static enum outcome read_example(struct decoder *decoder, struct span example) {
    uint32_t previous = UINT32_MAX;
    while (example.at < example.end) {
        struct span features, entry, name, feature;
        uint8_t tag = *example.at++;
        if (tag != FIELD_1 && tag != FIELD_2) return DECLINED;
        TRY(take_contents(&example, &features));
        while (features.at < features.end) {
            if (tag == FIELD_1) read_singles(decoder, &features, &previous);
            if (features.at == features.end) break;
            if (*features.at++ != FIELD_1) return DECLINED;
            TRY(take_contents(&features, &entry));
            TRY(split_entry(entry, &name, &feature));

            /* Most files keep one order of keys, so the last record's order is tried first. */
            int is_first = previous == UINT32_MAX;
            uint32_t found = is_first ? decoder->first_key : decoder->keys[previous].follower;
            if (found >= decoder->key_count || !is_named(&decoder->keys[found], name)) {
                TRY(find_key(decoder, name, &found));
                *(is_first ? &decoder->first_key : &decoder->keys[previous].follower) = found;
            }
            previous = found;

            struct key *key = &decoder->keys[found];
            int64_t *last_row = tag == FIELD_1 ? &key->last_row : &key->last_sequence_row;
            if (*last_row == decoder->row) return DECLINED;
            *last_row = decoder->row;
            TRY(tag == FIELD_1 ? read_feature(decoder, key, feature) : read_steps(decoder, key, feature));
        }
    }
    return DECODED;
}

enum outcome decode_records(struct decoder *decoder, const uint8_t *data, const int64_t *edges,
                            size_t records) {
    decoder->rows = (int64_t)records;
    decoder->end = data + edges[records];
    decoder->credit = 8 * (size_t)(edges[records] - edges[0]);
    for (decoder->row = 0; decoder->row < decoder->rows; decoder->row++) {
        const int64_t *edge = edges + decoder->row;
        TRY(read_example(decoder, (struct span){data + edge[0] + HEADER_SIZE, data + edge[1] - 4}));
    }
    return DECODED;
}

static void free_kinds(struct lists *kinds) {
    for (struct lists *lists = kinds; kinds && lists < kinds + KIND_COUNT; lists++) {
        free(lists->rows.data);
        free(lists->offsets.data);
        free(lists->values.data);
        free(lists->value_offsets.data);
        free(lists->steps.data);
    }
}

void decoder_free(struct decoder *decoder) {
    for (size_t i = 0; i < decoder->key_count; i++) {
        free_kinds(decoder->keys[i].kinds);
        free_kinds(decoder->keys[i].sequences);
        free(decoder->keys[i].sequences);
    }
    free(decoder->keys);
    free(decoder->slots);
}
