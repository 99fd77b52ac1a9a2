/* Growing memory. Large results are mostly page faults, so they ask for huge pages, as NumPy does. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "kernel.h"

int buffer_resize(struct buffer *buffer, size_t capacity) {
    void *data = NULL;
#ifdef MADV_HUGEPAGE
    const size_t huge = 2 << 20;
    if (capacity > buffer->capacity && capacity >= huge - huge / 4) {
        size_t covered = (capacity + huge / 4) / huge * huge;
        capacity = capacity > covered ? capacity : covered;
        if (posix_memalign(&data, huge, capacity)) return 0;
        madvise(data, covered, MADV_HUGEPAGE);
        if (buffer->size) memcpy(data, buffer->data, buffer->size);
        free(buffer->data);
    }
#endif
    if (!data && !(data = realloc(buffer->data, capacity))) return 0;
    buffer->data = data;
    buffer->capacity = capacity;
    return 1;
}
