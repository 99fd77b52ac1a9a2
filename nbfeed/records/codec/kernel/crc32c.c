/* CRC-32C, by the processor's own instruction where it has one. */
#include "kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <nmmintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define STEP8(crc, word) (uint32_t)_mm_crc32_u64(crc, word)
#define STEP1(crc, byte) _mm_crc32_u8(crc, byte)
int crc32c_has_hardware(void) { return __builtin_cpu_supports("sse4.2") != 0; }

#elif defined(_M_X64)
#include <intrin.h>
/* clang for Windows passes for MSVC, but still needs to be told of the instruction. */
#ifdef __clang__
#include <crc32intrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#else
#define HARDWARE
#endif
#define STEP8(crc, word) (uint32_t)_mm_crc32_u64(crc, word)
#define STEP1(crc, byte) _mm_crc32_u8(crc, byte)
int crc32c_has_hardware(void) {
    int registers[4];
    __cpuid(registers, 1);
    return (registers[2] >> 20) & 1;
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#ifdef __clang__
#define HARDWARE __attribute__((target("crc")))
#define STEP8(crc, word) __builtin_arm_crc32cd(crc, word)
#define STEP1(crc, byte) __builtin_arm_crc32cb(crc, byte)
#else
#define HARDWARE __attribute__((target("+crc")))
#define STEP8(crc, word) __builtin_aarch64_crc32cx(crc, word)
#define STEP1(crc, byte) __builtin_aarch64_crc32cb(crc, byte)
#endif
#ifdef __APPLE__
int crc32c_has_hardware(void) { return 1; }
#else
#include <sys/auxv.h>
int crc32c_has_hardware(void) { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
#endif

#else
int crc32c_has_hardware(void) { return 0; }
#endif

/* table[n][b] is the CRC of byte b followed by n zero bytes. */
static uint32_t table[8][256];
static uint32_t (*chosen)(const uint8_t *, size_t) = crc32c_portable;

uint32_t crc32c_portable(const uint8_t *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        word ^= crc;
        crc = 0;
        for (int byte = 0; byte < 8; byte++) crc ^= table[7 - byte][(word >> (8 * byte)) & 0xFF];
    }
    while (size--) crc = table[0][(crc ^ *data++) & 0xFF] ^ (crc >> 8);
    return ~crc;
}

#ifdef HARDWARE
enum { LANE = 128 };

/* past_lane[n][b] is what byte b, as byte n of a CRC, has become after LANE zero bytes. */
static uint32_t past_lane[4][256];

static inline uint32_t skip_lane(uint32_t crc) {
    return past_lane[0][crc & 0xFF] ^ past_lane[1][(crc >> 8) & 0xFF] ^
           past_lane[2][(crc >> 16) & 0xFF] ^ past_lane[3][crc >> 24];
}

HARDWARE static uint32_t crc32c_hardware(const uint8_t *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    /* The instruction takes three cycles but can start in each, so three lanes run as fast as one. */
    for (; size >= 3 * LANE; data += 3 * LANE, size -= 3 * LANE) {
        uint32_t lanes[3] = {0, 0, 0};
        for (int at = 0; at < LANE; at += 8) {
            for (int lane = 0; lane < 3; lane++) {
                uint64_t word;
                memcpy(&word, data + lane * LANE + at, 8);
                lanes[lane] = STEP8(lanes[lane], word);
            }
        }
        crc = skip_lane(skip_lane(skip_lane(crc) ^ lanes[0]) ^ lanes[1]) ^ lanes[2];
    }
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        crc = STEP8(crc, word);
    }
    while (size--) crc = STEP1(crc, *data++);
    return ~crc;
}
#endif

void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
            table[zeros][byte] = crc;
        }
    }
#ifdef HARDWARE
    for (uint32_t entry = 0; entry < 4 * 256; entry++) {
        uint32_t crc = entry % 256 << 8 * (entry / 256);
        for (int zeros = 0; zeros < LANE; zeros++) crc = table[0][crc & 0xFF] ^ (crc >> 8);
        past_lane[entry / 256][entry % 256] = crc;
    }
    if (crc32c_has_hardware()) chosen = crc32c_hardware;
#endif
}

uint32_t masked_crc(const uint8_t *data, size_t size) {
    uint32_t crc = chosen(data, size);
    return ((crc >> 15) | (crc << 17)) + 0xA282EAD8u;
}
