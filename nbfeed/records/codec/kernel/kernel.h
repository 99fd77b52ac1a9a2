/* Columns to framed Examples or SequenceExamples, and back. Nothing here knows Python or decides
 * policy: what the decoder is not sure of, it declines, and protobuf reads instead. */
#ifndef NBFEED_KERNEL_H
#define NBFEED_KERNEL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel copies little-endian values as they lie in memory."
#endif

enum { HEADER_SIZE = 12, FRAME_SIZE = 16, SHORT_HEAD_SIZE = 48, MOST_AXES = 31 };

/* The field numbers of Feature's lists. */
enum kind { KIND_NONE, KIND_BYTES, KIND_FLOAT, KIND_INT64, KIND_COUNT };

/* crc32c.c */
void crc32c_init(void);
int crc32c_has_hardware(void);
uint32_t crc32c_portable(const uint8_t *data, size_t size);
uint32_t masked_crc(const uint8_t *data, size_t size);

/* buffer.c */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

int buffer_resize(struct buffer *buffer, size_t capacity);
void buffer_free(struct buffer *buffer);

/* small_ints.c */
void small_ints_init(void);
/* `out` has room for as many bytes as are read. Gives the end of what it wrote. */
uint8_t *unpack_small_ints(const uint8_t *at, const uint8_t *end, uint8_t *out);

/* encode.c */
struct source_column {
    const uint8_t *prefix; /* the entry's key field, and the tag of its value field */
    size_t prefix_size;
    enum kind kind;
    size_t item_size; /* an int64 list comes as 8-byte or as unsigned 1-byte integers */
    const uint8_t *values;
    const int64_t *value_offsets; /* of each string in `values` */
    const int64_t *offsets;       /* of each list's values; NULL if every list has `width` */
    int64_t width;
    const int64_t *steps;   /* of each row's lists, in a feature list; or else a row is one list */
    const uint8_t *present; /* NULL if no row is missing */
    const uint8_t *values_end;
    int is_short;                 /* set by encode_rows: one value a row, under a short key */
    /* and then its entry's bytes up to the value, for a float or an empty value, and some slack */
    uint8_t head[SHORT_HEAD_SIZE + 8];
};

size_t encoded_bound(const struct source_column *columns, size_t count, int64_t rows);
size_t encode_rows(struct source_column *columns, size_t count, int64_t rows, uint8_t *out);

/* decode.c */
enum scan_stop { SCAN_NEEDS_MORE, SCAN_BAD_HEADER, SCAN_BAD_PAYLOAD, SCAN_TOO_LARGE, SCAN_INTACT };

/* Verifies the record at the start of `data`. If it is intact, `record_size` includes its frame. */
static inline enum scan_stop scan_frame(const uint8_t *data, size_t size, uint64_t limit, size_t *record_size) {
    uint64_t length;
    uint32_t crc;
    if (size < HEADER_SIZE) return SCAN_NEEDS_MORE;
    memcpy(&length, data, 8);
    memcpy(&crc, data + 8, 4);
    if (crc != masked_crc(data, 8)) return SCAN_BAD_HEADER;
    if (length > limit) return SCAN_TOO_LARGE;
    if (size < FRAME_SIZE || length > size - FRAME_SIZE) return SCAN_NEEDS_MORE;
    memcpy(&crc, data + HEADER_SIZE + length, 4);
    *record_size = FRAME_SIZE + (size_t)length;
    return crc == masked_crc(data + HEADER_SIZE, (size_t)length) ? SCAN_INTACT : SCAN_BAD_PAYLOAD;
}

/* The first offset from `start` on that holds the intact header of a record under 4 GiB, or `size`. */
size_t find_header(const uint8_t *data, size_t size, size_t start);

/* `edges` has room for size / FRAME_SIZE + 1 entries. */
enum scan_stop scan_frames(const uint8_t *data, size_t size, uint64_t limit, int64_t *edges,
                           size_t *records);

/* The records that hold one key with one kind of list. `rows` and `offsets` stay empty as long as
 * these are the first `records` records, each with `width` values. They and `value_offsets` hold
 * int64. Integers are kept as single bytes until one does not fit, which sets `is_wide`.
 * A feature list always has `rows`, an entry in `offsets` for each step, and `steps`. */
struct lists {
    struct buffer rows, offsets, values, value_offsets, steps;
    size_t records, width;
    int is_wide;
};

struct key {
    const uint8_t *name; /* points into the input */
    size_t name_size;
    int64_t last_row, last_sequence_row;
    uint32_t follower; /* the key that came next the last time */
    enum kind single_kind; /* the kind of which each record so far has one value, if there is one */
    uint64_t single_tags;  /* and the six bytes between the name and the value, for an empty value */
    struct lists kinds[KIND_COUNT];
    struct lists *sequences; /* one for each kind, once the key has had a feature list */
};

struct decoder {
    struct key *keys;
    uint32_t *slots; /* open addressing; a key's position plus one, or 0 */
    size_t key_count, key_capacity, max_keys;
    uint64_t seed;
    uint32_t first_key;
    int64_t row, rows;
    const uint8_t *end; /* of the last record */
    size_t credit; /* bytes that may still be reserved on a guess */
};

enum outcome { DECODED, DECLINED, TOO_MANY_KEYS, NO_MEMORY };

enum outcome decode_records(struct decoder *decoder, const uint8_t *data, const int64_t *edges,
                            size_t records);
void decoder_free(struct decoder *decoder);

/* maps.c, which Windows lacks */
struct mapped_file {
    char *path;
    int64_t size;
    uint64_t inode, modified; /* as when the file was first seen; the time is in nanoseconds */
    uint8_t *data;
};

struct file_range {
    int64_t file, start, stop;
};

int map_file(struct mapped_file *file);
void stop_reading_ahead(const struct mapped_file *file);
void unmap_files(const struct mapped_file *files, size_t count);
int is_file_current(const struct mapped_file *file);
/* Each copy_from_maps goes between these two, and one thread at a time may call them. */
void begin_guard(void);
void end_guard(void);
/* Lays the ranges end to end in `into`. Gives 0 if a file has lost a page that they need or, with
 * `are_records`, if a range is not one intact record. */
int copy_from_maps(const struct mapped_file *files, const struct file_range *ranges, size_t count,
                   int are_records, uint8_t *into);

/* tensor.c */
struct tensor {
    int64_t dtype, rank, content_start, content_size, shape[MOST_AXES];
};

/* The TensorProto from `start` to `stop` in `data`. Whether its parts agree is not tested. */
enum outcome read_tensor(const uint8_t *data, int64_t start, int64_t stop, struct tensor *tensor);

#endif
