/* Growing memory. Large results are mostly page faults, so they ask for huge pages, as NumPy does. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#ifdef __linux__
#include <stdatomic.h>
#include <sys/mman.h>
#endif

#include "kernel.h"

#ifdef MADV_HUGEPAGE
enum { HUGE_PAGE = 2 << 20, MIN_LARGE = HUGE_PAGE - HUGE_PAGE / 4, MAX_SPARE = 12 << 20, SPARES = 3 };

/* The last few large blocks that were freed, each with its capacity at its start. glibc would give
 * them back to the system, and every chunk of an epoch would then need fresh pages. */
static size_t *_Atomic spares[SPARES];

static void keep_spare(size_t *block) {
    for (int i = 0; block && i < SPARES; i++) block = atomic_exchange(&spares[i], block);
    free(block);
}

static void *large_block(size_t *capacity) {
    size_t covered = (*capacity + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE;
    for (int i = 0; i < SPARES; i++) {
        size_t *spare = atomic_exchange(&spares[i], NULL);
        if (spare && *spare >= *capacity && *spare <= *capacity + HUGE_PAGE) {
            *capacity = *spare;
            return spare;
        }
        if (spare) free(atomic_exchange(&spares[i], spare));
    }
    void *block;
    if (covered > *capacity) *capacity = covered;
    if (posix_memalign(&block, HUGE_PAGE, *capacity)) return NULL;
    madvise(block, covered, MADV_HUGEPAGE);
    return block;
}
#endif

void buffer_free(struct buffer *buffer) {
#ifdef MADV_HUGEPAGE
    if (buffer->data && buffer->capacity >= MIN_LARGE && buffer->capacity <= MAX_SPARE) {
        *(size_t *)buffer->data = buffer->capacity;
        keep_spare((size_t *)buffer->data);
        return;
    }
#endif
    free(buffer->data);
}

int buffer_resize(struct buffer *buffer, size_t capacity) {
    void *data = NULL;
#ifdef MADV_HUGEPAGE
    if (capacity > buffer->capacity && capacity >= MIN_LARGE) {
        if (!(data = large_block(&capacity))) return 0;
        if (buffer->size) memcpy(data, buffer->data, buffer->size);
        free(buffer->data);
    }
#endif
    if (!data && !(data = realloc(buffer->data, capacity))) return 0;
    buffer->data = data;
    buffer->capacity = capacity;
    return 1;
}
