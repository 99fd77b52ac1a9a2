/* The inner loops of checks and profiles: hashing cells, numbering values, summing numbers and
 * filling buckets. reference_loops.py gives the same results with NumPy and Arrow. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "kernel.h"

static const uint64_t GOLDEN = 0x9E3779B97F4A7C15u; /* also the hash of a missing cell */

/* The last step of SplitMix64, as in pandas' hash_array. */
static inline uint64_t mixed(uint64_t word) {
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9u;
    word = (word ^ word >> 27) * 0x94D049BB133111EBu;
    return word ^ word >> 31;
}

static inline uint64_t scrambled(uint64_t word) {
    word = (word ^ word >> 32) * GOLDEN;
    return word ^ word >> 29;
}

static inline uint64_t word_at(const uint8_t *data) {
    uint64_t word;
    memcpy(&word, data, 8);
    return word;
}

/* Up to 8 bytes as a word, padded with zeros. Nothing is read from `end` on. */
static inline uint64_t short_word(const uint8_t *data, int64_t size, const uint8_t *end) {
    uint64_t word = 0;
    if (size && end - data >= 8) return word_at(data) & ~(uint64_t)0 >> (64 - 8 * size);
    if (size) memcpy(&word, data, (size_t)size);
    return word;
}

static inline uint64_t float_bits(double value) {
    value += 0.0; /* which turns -0.0 into 0.0 */
    const uint64_t bits = word_at((const uint8_t *)&value), infinity = (uint64_t)0x7FF << 52;
    return bits << 1 > infinity << 1 ? GOLDEN : bits; /* a test for NaN that compilers vectorise */
}

static int holds_words(const Py_buffer *view, int64_t count) {
    return view->len / 8 >= count && (!count || (uintptr_t)view->buf % 8 == 0);
}

/* The size of the longest range between the edges, or -1 if one lies outside `size` bytes. */
static int64_t longest_range(const Py_buffer *view, int64_t size) {
    const int64_t *edges = view->buf;
    if (!holds_words(view, 1) || edges[0] < 0 || edges[0] > size) return -1;
    int64_t longest = 0;
    for (int64_t i = 1; i < view->len / 8; i++) {
        if (edges[i] < edges[i - 1] || edges[i] > size) return -1;
        if (edges[i] - edges[i - 1] > longest) longest = edges[i] - edges[i - 1];
    }
    return longest;
}

static PyObject *size_error(void) { return PyErr_Format(PyExc_ValueError, "the buffers do not fit"); }

/* Some loops are compiled twice on x86, since AVX-512 multiplies eight words at once. */
#if defined(__GNUC__) && defined(__x86_64__)
#define LOOP __attribute__((always_inline)) static inline
#define WIDE __attribute__((target("avx512f,avx512dq,avx512vl")))
#define HAS_WIDE (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#else
#define LOOP static inline
#define WIDE
#define HAS_WIDE 0
#endif

/* `format` is 'f' for float32, 'd' for float64 and 'Q' for uint64. */
LOOP void mix_values(uint64_t *hashes, const uint8_t *values, int64_t count, int format) {
    for (int64_t i = 0; format == 'f' && i < count; i++) {
        float value;
        memcpy(&value, values + 4 * i, 4);
        hashes[i] = mixed(hashes[i] ^ float_bits(value));
    }
    for (int64_t i = 0; format == 'd' && i < count; i++) {
        double value;
        memcpy(&value, values + 8 * i, 8);
        hashes[i] = mixed(hashes[i] ^ float_bits(value));
    }
    for (int64_t i = 0; format == 'Q' && i < count; i++) hashes[i] = mixed(hashes[i] ^ word_at(values + 8 * i));
}

WIDE static void mix_values_wide(uint64_t *hashes, const uint8_t *values, int64_t count, int format) {
    mix_values(hashes, values, count, format);
}

LOOP uint64_t weighted_sum(const uint8_t *data, int64_t words, const uint64_t *weights) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < words; i++) sum += scrambled(word_at(data + 8 * i)) * weights[i];
    return sum;
}

WIDE static uint64_t weighted_sum_wide(const uint8_t *data, int64_t words, const uint64_t *weights) {
    return weighted_sum(data, words, weights);
}

static PyObject *mix_into(PyObject *module, PyObject *args) {
    Py_buffer out, in;
    int format;
    if (!PyArg_ParseTuple(args, "w*y*C", &out, &in, &format)) return NULL;
    const int64_t count = out.len / 8;
    const int fits = holds_words(&out, count) && in.len == count * (format == 'f' ? 4 : 8);
    Py_BEGIN_ALLOW_THREADS
    if (fits && HAS_WIDE) mix_values_wide(out.buf, in.buf, count, format);
    else if (fits) mix_values(out.buf, in.buf, count, format);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&out);
    PyBuffer_Release(&in);
    return fits ? Py_NewRef(Py_None) : size_error();
}

static PyObject *weighted_sums(PyObject *module, PyObject *args) {
    Py_buffer ranges, bytes, factors, out;
    if (!PyArg_ParseTuple(args, "y*y*y*w*", &ranges, &bytes, &factors, &out)) return NULL;
    const int64_t *edges = ranges.buf, count = ranges.len / 8 - 1;
    const int64_t longest = longest_range(&ranges, bytes.len);
    const int fits = longest >= 0 && holds_words(&factors, (longest + 7) / 8) && holds_words(&out, count);
    const uint8_t *data = bytes.buf;
    const uint64_t *weights = factors.buf;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t i = 0; fits && i < count; i++) {
        const uint8_t *start = data + edges[i];
        const int64_t size = edges[i + 1] - edges[i], words = size / 8;
        uint64_t sum = words >= 16 && HAS_WIDE ? weighted_sum_wide(start, words, weights)
                                               : weighted_sum(start, words, weights);
        if (size % 8)
            sum += scrambled(short_word(start + 8 * words, size % 8, data + bytes.len)) * weights[words];
        ((uint64_t *)out.buf)[i] = sum;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&ranges);
    PyBuffer_Release(&bytes);
    PyBuffer_Release(&factors);
    PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : size_error();
}

/* A slot of the hash table. `key` is a short string itself, or the hash of a longer one. */
struct slot {
    uint64_t key;
    uint32_t size;   /* 9 for any longer string */
    uint32_t number; /* the string's code plus 1, or 0 if the slot is free */
};

struct strings {
    const int64_t *edges;
    const uint8_t *data, *end;
    int64_t count, *codes, *firsts, *counts;
    uint64_t seed;
};

static inline size_t first_slot(uint64_t key, uint64_t seed, int bits) {
    return (size_t)(scrambled(key ^ seed) * GOLDEN >> (64 - bits));
}

/* The same entries in a table of twice the size. The old table is freed. */
static struct slot *doubled(struct slot *slots, int bits, uint64_t seed) {
    const size_t size = (size_t)1 << bits;
    struct slot *larger = calloc(2 * size, sizeof *larger);
    for (size_t i = 0; larger && i < size; i++) {
        if (!slots[i].number) continue;
        size_t at = first_slot(slots[i].key, seed, bits + 1);
        while (larger[at].number) at = (at + 1) & (2 * size - 1);
        larger[at] = slots[i];
    }
    free(slots);
    return larger;
}

/* Returns the number of distinct strings, or -1 if memory runs out. */
static int64_t number_strings(const struct strings in) {
    int bits = 8;
    int64_t distinct = 0;
    struct slot *slots = calloc((size_t)1 << bits, sizeof *slots);
    for (int64_t i = 0; slots && i < in.count; i++) {
        const uint8_t *text = in.data + in.edges[i];
        const int64_t size = in.edges[i + 1] - in.edges[i];
        struct slot wanted = {in.seed + (uint64_t)size, size > 8 ? 9 : (uint32_t)size, 0};
        if (size <= 8) {
            wanted.key = short_word(text, size, in.end);
        } else {
            for (int64_t j = 0; j < size - 8; j += 8) wanted.key = scrambled(wanted.key ^ word_at(text + j));
            wanted.key ^= word_at(text + size - 8);
        }
        size_t at = first_slot(wanted.key, in.seed, bits);
        for (; slots[at].number; at = (at + 1) & (((size_t)1 << bits) - 1)) {
            if (slots[at].key != wanted.key || slots[at].size != wanted.size) continue;
            if (size <= 8) break;
            const int64_t *first = in.edges + in.firsts[slots[at].number - 1];
            if (first[1] - first[0] == size && !memcmp(in.data + first[0], text, (size_t)size)) break;
        }
        if (slots[at].number) {
            in.counts[in.codes[i] = slots[at].number - 1]++;
            continue;
        }
        in.codes[i] = distinct;
        in.firsts[distinct] = i;
        in.counts[distinct] = 1;
        wanted.number = (uint32_t)++distinct;
        slots[at] = wanted;
        /* A small table is kept sparse, since each collision is a branch that is hard to predict. */
        if (distinct << (bits < 15 ? 4 : 1) > (int64_t)1 << bits) slots = doubled(slots, bits++, in.seed);
    }
    if (!slots) return -1;
    free(slots);
    return distinct;
}

/* Fills three arrays of int64: each string's code, and each code's first string and count. */
static PyObject *factorize(PyObject *module, PyObject *args) {
    Py_buffer edges, data, codes, firsts, counts;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "y*y*w*w*w*K", &edges, &data, &codes, &firsts, &counts, &seed)) return NULL;
    int64_t count = edges.len / 8 - 1, distinct = 0;
    int fits;
    Py_BEGIN_ALLOW_THREADS
    fits = longest_range(&edges, data.len) >= 0 && count <= INT32_MAX && holds_words(&codes, count) &&
           holds_words(&firsts, count) && holds_words(&counts, count);
    if (fits && count)
        distinct = number_strings((struct strings){edges.buf, data.buf, (uint8_t *)data.buf + data.len,
                                                   count, codes.buf, firsts.buf, counts.buf, seed});
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&edges);
    PyBuffer_Release(&data);
    PyBuffer_Release(&codes);
    PyBuffer_Release(&firsts);
    PyBuffer_Release(&counts);
    return !fits ? size_error() : distinct < 0 ? PyErr_NoMemory() : PyLong_FromLongLong(distinct);
}

enum { MAX_LABELS = 4096 };

/* As `factorize`, for int64 below MAX_LABELS. Returns -1 at any other value, such as a negative. */
static PyObject *factorize_labels(PyObject *module, PyObject *args) {
    Py_buffer in, codes, firsts, counts;
    if (!PyArg_ParseTuple(args, "y*w*w*w*", &in, &codes, &firsts, &counts)) return NULL;
    const int64_t count = in.len / 8, room = count < MAX_LABELS ? count : MAX_LABELS;
    const int fits = holds_words(&codes, count) && holds_words(&firsts, room) && holds_words(&counts, room);
    int64_t distinct = 0, *const code = codes.buf, *const first = firsts.buf, *const size = counts.buf;
    uint16_t numbers[MAX_LABELS] = {0}; /* each label's code plus 1 */
    const uint8_t *labels = in.buf;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t i = 0; fits && i < count; i++) {
        const uint64_t label = word_at(labels + 8 * i);
        if (label >= MAX_LABELS) {
            distinct = -1;
            break;
        }
        if (!numbers[label]) {
            first[distinct] = i;
            size[distinct] = 0;
            numbers[label] = (uint16_t)++distinct;
        }
        size[code[i] = numbers[label] - 1]++;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&in);
    PyBuffer_Release(&codes);
    PyBuffer_Release(&firsts);
    PyBuffer_Release(&counts);
    return fits ? PyLong_FromLongLong(distinct) : size_error();
}

enum { LANES = 32 };

/* Value i goes to lane i % LANES, so the lanes can be summed side by side in a fixed order. */
struct lanes {
    double low[LANES], high[LANES], total[LANES], squares[LANES];
};

LOOP int64_t format_size(int format) { return format == 'B' ? 1 : format == 'f' || format == 'i' ? 4 : 8; }

LOOP double number_at(const void *values, int64_t i, int format) {
    if (format == 'f') return ((const float *)values)[i];
    if (format == 'q') return (double)((const int64_t *)values)[i];
    if (format == 'i') return ((const int32_t *)values)[i];
    if (format == 'B') return ((const uint8_t *)values)[i];
    return ((const double *)values)[i];
}

LOOP void add_to_lane(struct lanes *lanes, int lane, double value, double centre) {
    const double deviation = value - centre, square = deviation * deviation;
    lanes->low[lane] = lanes->low[lane] < value ? lanes->low[lane] : value;
    lanes->high[lane] = lanes->high[lane] > value ? lanes->high[lane] : value;
    lanes->total[lane] += deviation;
    lanes->squares[lane] += square;
}

LOOP void sum_as(struct lanes *out, const void *values, int64_t count, int format, double centre) {
    struct lanes lanes;
    for (int lane = 0; lane < LANES; lane++) {
        lanes.low[lane] = lanes.high[lane] = number_at(values, 0, format);
        lanes.total[lane] = lanes.squares[lane] = 0;
    }
    int64_t i = 0;
    for (; count - i >= LANES; i += LANES) {
        const uint8_t *row = (const uint8_t *)values + i * format_size(format);
        for (int lane = 0; lane < LANES; lane++) add_to_lane(&lanes, lane, number_at(row, lane, format), centre);
    }
    for (int lane = 0; i + lane < count; lane++) add_to_lane(&lanes, lane, number_at(values, i + lane, format), centre);
    memcpy(out, &lanes, sizeof lanes);
}

/* Each call has a constant format, so that each gets a separate loop. */
LOOP void sum_lanes(struct lanes *out, const void *values, int64_t count, int format, double centre) {
    if (format == 'f') sum_as(out, values, count, 'f', centre);
    else if (format == 'q') sum_as(out, values, count, 'q', centre);
    else if (format == 'i') sum_as(out, values, count, 'i', centre);
    else if (format == 'B') sum_as(out, values, count, 'B', centre);
    else sum_as(out, values, count, 'd', centre);
}

WIDE static void sum_lanes_wide(struct lanes *out, const void *values, int64_t count, int format, double centre) {
    sum_lanes(out, values, count, format, centre);
}

/* `format` is that of the `struct` module: 'f', 'd', 'q', 'i' or 'B'. */
static PyObject *lane_sums(PyObject *module, PyObject *args) {
    Py_buffer in, out;
    int format;
    double centre;
    if (!PyArg_ParseTuple(args, "y*Cdw*", &in, &format, &centre, &out)) return NULL;
    const int64_t size = format_size(format), count = in.len / size;
    const int fits = count > 0 && (uintptr_t)in.buf % size == 0 && holds_words(&out, 4 * LANES);
    Py_BEGIN_ALLOW_THREADS
    if (fits && HAS_WIDE) sum_lanes_wide(out.buf, in.buf, count, format, centre);
    else if (fits) sum_lanes(out.buf, in.buf, count, format, centre);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&in);
    PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : size_error();
}

enum { STRIP = 256 };

/* The indices at which buckets start in sorted floats, each with the bits that change there. */
struct cuts {
    int64_t *indices, count;
    uint64_t *changes;
    int dropped;
};

static void drop_bit(struct cuts *cuts) {
    const int dropped = ++cuts->dropped;
    int64_t kept = 0;
    for (int64_t i = 0, count = cuts->count; i < count; i++) {
        const uint64_t change = cuts->changes[i];
        cuts->indices[kept] = cuts->indices[i];
        cuts->changes[kept] = change;
        kept += change >> dropped != 0;
    }
    cuts->count = kept;
}

static inline uint64_t bits_at(const void *values, int64_t i, int is_double) {
    const double value = (is_double ? ((const double *)values)[i] : ((const float *)values)[i]) + 0.0;
    return word_at((const uint8_t *)&value);
}

/* Leaves fewer than `limit` cuts, by dropping more bits. There is room for 2 * limit + STRIP. */
static inline void find_cuts(struct cuts *cuts, const void *values, int64_t size, int is_double, int64_t limit) {
    int64_t *const indices = cuts->indices;
    uint64_t *const changes = cuts->changes, previous = bits_at(values, 0, is_double);
    cuts->count = 0;
    for (int64_t i = 1; i < size;) {
        const int64_t stop = size - i < STRIP ? size : i + STRIP;
        const uint64_t least = (uint64_t)1 << cuts->dropped;
        int64_t count = cuts->count;
        for (; i < stop; i++) {
            const uint64_t bits = bits_at(values, i, is_double), change = bits ^ previous;
            indices[count] = i;
            changes[count] = change;
            count += change >= least;
            previous = bits;
        }
        cuts->count = count;
        while (cuts->count >= (i < size ? 2 * limit : limit) && cuts->dropped < 63) drop_bit(cuts);
        if (cuts->count >= 2 * limit) return; /* the values are not sorted */
    }
}

/* For each row of sorted floats, fills a row of bucket starts and one of `state`: the bits that are
 * dropped, which it only raises, and the number of buckets. */
static PyObject *bucket_starts(PyObject *module, PyObject *args) {
    Py_buffer grid, state, out;
    int is_double;
    Py_ssize_t size, limit;
    if (!PyArg_ParseTuple(args, "y*pnnw*w*", &grid, &is_double, &size, &limit, &state, &out)) return NULL;
    const int64_t rows = state.len / 16, item_size = is_double ? 8 : 4;
    int fits = rows > 0 && size > 0 && limit > 0 && limit <= size && (uintptr_t)grid.buf % item_size == 0 &&
               grid.len / item_size / rows >= size && holds_words(&state, 1) && holds_words(&out, rows * limit);
    int64_t *const room = fits ? malloc((size_t)(2 * limit + STRIP) * 16) : NULL;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t row = 0, guess = 0; room && fits && row < rows; row++) {
        int64_t *result = (int64_t *)state.buf + 2 * row, *starts = (int64_t *)out.buf + row * limit;
        const void *values = (const uint8_t *)grid.buf + row * size * item_size;
        struct cuts cuts = {room, 0, (uint64_t *)room + 2 * limit + STRIP, 0};
        if (!(fits = result[0] >= 0 && result[0] < 64)) break;
        /* Rows tend to be alike. A guess was not too high if more bits then had to be dropped. */
        for (int64_t first = guess > result[0] ? guess : result[0];; first = result[0]) {
            cuts.dropped = (int)first;
            if (is_double) find_cuts(&cuts, values, size, 1, limit);
            else find_cuts(&cuts, values, size, 0, limit);
            if (cuts.dropped > first || first == result[0]) break;
        }
        if (!(fits = cuts.count < limit)) break;
        starts[0] = 0;
        memcpy(starts + 1, cuts.indices, (size_t)cuts.count * 8);
        result[0] = cuts.dropped;
        result[1] = cuts.count + 1;
        guess = cuts.dropped - 2;
    }
    Py_END_ALLOW_THREADS
    const int has_room = room != NULL;
    free(room);
    PyBuffer_Release(&grid);
    PyBuffer_Release(&state);
    PyBuffer_Release(&out);
    return !fits ? size_error() : has_room ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

PyMethodDef loop_methods[] = {
    {"bucket_starts", bucket_starts, METH_VARARGS, NULL},
    {"mix_into", mix_into, METH_VARARGS, NULL},
    {"weighted_sums", weighted_sums, METH_VARARGS, NULL},
    {"factorize", factorize, METH_VARARGS, NULL},
    {"factorize_labels", factorize_labels, METH_VARARGS, NULL},
    {"lane_sums", lane_sums, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
