/* Packed varints below 256, such as pixels, to bytes. Each is one byte, or a byte with its top bit
 * set and then a 1. So the first byte is the value, and only the 1s have to be dropped. */
#include "kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <tmmintrin.h>
#define HAS_SHUFFLE

/* For each set of bytes to drop from eight: the places of the others, and their number. */
static uint8_t kept_places[256][8], kept_count[256];
static int can_shuffle;

/* Takes eight bytes at a time while there are as many, and moves both pointers on. */
__attribute__((target("ssse3"))) static unsigned drop_by_shuffle(const uint8_t **from, const uint8_t *end,
                                                                 uint8_t **to) {
    const uint8_t *at = *from;
    uint8_t *out = *to;
    unsigned carried = 0;
    for (; end - at >= 8; at += 8) {
        __m128i bytes = _mm_loadl_epi64((const __m128i *)at);
        unsigned top_bits = (unsigned)_mm_movemask_epi8(bytes), dropped = (top_bits << 1 | carried) & 0xFF;
        __m128i places = _mm_loadl_epi64((const __m128i *)kept_places[dropped]);
        _mm_storel_epi64((__m128i *)out, _mm_shuffle_epi8(bytes, places));
        out += kept_count[dropped];
        carried = top_bits >> 7;
    }
    *from = at;
    *to = out;
    return carried;
}
#endif

void small_ints_init(void) {
#ifdef HAS_SHUFFLE
    for (int dropped = 0; dropped < 256; dropped++) {
        uint8_t count = 0;
        for (uint8_t place = 0; place < 8; place++)
            if (!(dropped >> place & 1)) kept_places[dropped][count++] = place;
        kept_count[dropped] = count;
    }
    can_shuffle = __builtin_cpu_supports("ssse3");
#endif
}

uint8_t *unpack_small_ints(const uint8_t *at, const uint8_t *end, uint8_t *out) {
    size_t starts_value = 1;
#ifdef HAS_SHUFFLE
    if (can_shuffle) starts_value = !drop_by_shuffle(&at, end, &out);
#endif
    /* There is no branch, since in pixels short and long varints alternate at random. */
    for (; at < end; at++) {
        uint8_t byte = *at;
        *out = byte;
        out += starts_value;
        starts_value = byte < 0x80;
    }
    return out;
}
