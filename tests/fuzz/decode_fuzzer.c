/* libFuzzer entry for the frame scanner, the decoder and the tensor parser. scripts/fuzz runs it. */
#include <assert.h>
#include <stdlib.h>

#include "kernel.h"

static void check_lists(const struct lists *lists, enum kind kind, size_t records) {
    size_t values = lists->values.size / (kind == KIND_FLOAT ? 4 : lists->is_wide ? 8 : 1);
    const int64_t *strings = (const int64_t *)lists->value_offsets.data;
    if (kind == KIND_BYTES) {
        values = strings ? lists->value_offsets.size / 8 - 1 : 0;
        assert(!strings || (size_t)strings[values] == lists->values.size);
    }
    assert(lists->records <= records);
    if (!lists->offsets.size) {
        assert(values == lists->records * lists->width);
        return;
    }
    const int64_t *rows = (const int64_t *)lists->rows.data;
    const int64_t *offsets = (const int64_t *)lists->offsets.data;
    assert(lists->rows.size == 8 * lists->records && lists->offsets.size == lists->rows.size + 8);
    assert(offsets[0] == 0 && (size_t)offsets[lists->records] == values);
    for (size_t i = 0; i < lists->records; i++)
        assert(offsets[i] <= offsets[i + 1] && (size_t)rows[i] < records && (!i || rows[i - 1] < rows[i]));
}

static void check_steps(const struct lists *lists, size_t records) {
    const int64_t *rows = (const int64_t *)lists->rows.data;
    const int64_t *steps = (const int64_t *)lists->steps.data;
    const int64_t *offsets = (const int64_t *)lists->offsets.data;
    if (!lists->records) return;
    assert(lists->rows.size == 8 * lists->records && lists->steps.size == lists->rows.size + 8);
    assert(steps[0] == 0 && lists->offsets.size == 8 * (size_t)steps[lists->records] + 8);
    for (size_t i = 0; i < lists->records; i++)
        assert(steps[i] <= steps[i + 1] && (size_t)rows[i] < records && (!i || rows[i - 1] < rows[i]));
    for (int64_t i = 0; i < steps[lists->records]; i++) assert(offsets[i] <= offsets[i + 1]);
}

static void check_tensor(const uint8_t *data, size_t size) {
    struct tensor tensor;
    if (read_tensor(data, 0, (int64_t)size, &tensor) != DECODED) return;
    assert(tensor.rank >= 0 && tensor.rank <= MOST_AXES && tensor.content_size >= 0);
    assert(tensor.content_start >= 0 && tensor.content_start + tensor.content_size == (int64_t)size);
    for (int64_t axis = 0; axis < tensor.rank; axis++) assert(tensor.shape[axis] >= 0);
}

static void scan_and_decode(const uint8_t *data, size_t size) {
    int64_t *edges = malloc((size / FRAME_SIZE + 1) * sizeof *edges);
    size_t records;
    scan_frames(data, size, UINT64_MAX, edges, &records);
    assert(find_header(data, size, 0) == 0 || !records);
    assert(find_header(data, size, 1) <= size);
    struct decoder decoder = {.max_keys = 80};
    if (decode_records(&decoder, data, edges, records) == DECODED)
        for (size_t i = 0; i < decoder.key_count * KIND_COUNT; i++) {
            const struct key *key = &decoder.keys[i / KIND_COUNT];
            check_lists(&key->kinds[i % KIND_COUNT], i % KIND_COUNT, records);
            if (key->sequences) check_steps(&key->sequences[i % KIND_COUNT], records);
        }
    decoder_free(&decoder);
    free(edges);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    crc32c_init();
    small_ints_init();
    return 0;
}

/* A fuzzer cannot guess checksums, so the input is also cut at each 0xFE 0xFE and framed. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_tensor(data, size);
    scan_and_decode(data, size);
    uint8_t *framed = malloc((size / 2 + 1) * FRAME_SIZE + size), *out = framed;
    for (size_t start = 0, end; start <= size; start = end + 2) {
        for (end = start; end < size; end++)
            if (end + 1 < size && data[end] == 0xFE && data[end + 1] == 0xFE) break;
        uint64_t length = end - start;
        memcpy(out, &length, 8);
        uint32_t crcs[2] = {masked_crc(out, 8), masked_crc(data + start, length)};
        memcpy(out + 8, &crcs[0], 4);
        memcpy(out + HEADER_SIZE, data + start, length);
        memcpy(out + HEADER_SIZE + length, &crcs[1], 4);
        out += FRAME_SIZE + length;
    }
    size_t framed_size = (size_t)(out - framed);
    framed = realloc(framed, framed_size); /* so that the sanitiser sees any read past the end */
    scan_and_decode(framed, framed_size);
    free(framed);
    return 0;
}
