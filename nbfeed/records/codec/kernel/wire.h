/* Taking protobuf's varints and fields from a span of bytes. */
#ifndef NBFEED_WIRE_H
#define NBFEED_WIRE_H

#include "kernel.h"

enum { FIELD_1 = 0x0A, FIELD_2 = 0x12, FIELD_4 = 0x22, ONE_VARINT = 0x08, ONE_FLOAT = 0x0D };

struct span {
    const uint8_t *at, *end;
};

#define TRY(step)                             \
    do {                                      \
        enum outcome outcome = (step);        \
        if (outcome != DECODED) return outcome; \
    } while (0)

static inline enum outcome take_varint(struct span *span, int most_bytes, uint64_t *value) {
    *value = 0;
    for (int taken = 0; taken < most_bytes && span->at < span->end; taken++) {
        uint8_t byte = *span->at++;
        *value |= (uint64_t)(byte & 0x7F) << (7 * taken);
        if (byte < 0x80) return taken == 9 && byte > 1 ? DECLINED : DECODED;
    }
    return DECLINED;
}

/* The contents of a length-delimited field whose tag has been taken. */
static inline enum outcome take_contents(struct span *span, struct span *contents) {
    uint64_t size;
    if (span->at < span->end && *span->at < 0x80) size = *span->at++;
    else TRY(take_varint(span, 5, &size));
    if (size > (uint64_t)(span->end - span->at)) return DECLINED;
    *contents = (struct span){span->at, span->at + size};
    span->at += size;
    return DECODED;
}

#endif
