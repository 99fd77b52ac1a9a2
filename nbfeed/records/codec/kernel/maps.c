/* Copying from memory-mapped files, which spares a system call for each record.
 *
 * Touching a page that a file no longer has raises SIGBUS, which would end the process. So the maps
 * are touched only in copy_from_maps, under a handler that turns the signal into a failed copy. */
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include "kernel.h"

#ifndef _WIN32
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { CACHE_LINE = 64, PREFETCHED_BYTES = 4096, LONG_RANGE = 1 << 18, MIN_BYTES_FOR_HELPER = 1 << 25 };
/* How many ranges ahead a page is looked up, and how many ahead a short range is fetched. */
enum { PAGES_AHEAD = 24, SHORT_RANGES_AHEAD = 4, SHORT_RANGE = 1024 };

static int is_unchanged(const struct mapped_file *file, const struct stat *status) {
    uint64_t modified = (uint64_t)status->st_mtim.tv_sec * 1000000000u + (uint64_t)status->st_mtim.tv_nsec;
    return status->st_size == file->size && status->st_ino == file->inode && modified == file->modified;
}

int map_file(struct mapped_file *file) {
    struct stat status;
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return 0;
    int good = !fstat(descriptor, &status) && is_unchanged(file, &status);
    if (good && file->size) {
        void *data = mmap(NULL, (size_t)file->size, PROT_READ, MAP_SHARED, descriptor, 0);
        good = data != MAP_FAILED;
        if (good) file->data = data;
    }
    close(descriptor);
    return good;
}

/* Or else, where memory is short, each record would bring its neighbours from the disk. */
void stop_reading_ahead(const struct mapped_file *file) {
    if (file->data) posix_madvise(file->data, (size_t)file->size, POSIX_MADV_RANDOM);
}

struct share {
    const struct mapped_file *files;
    size_t count;
    int half;
};

static void *drop_pages(void *argument) {
    const struct share *share = argument;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (const struct mapped_file *file = share->files; file < share->files + share->count; file++) {
        size_t size = (size_t)file->size, middle = size / 2 / page * page;
        if (file->data) madvise(file->data + share->half * middle, share->half ? size - middle : middle, MADV_DONTNEED);
    }
    return NULL;
}

/* Dropping the pages takes a tenth of an epoch, so a second thread does half of it. */
void unmap_files(const struct mapped_file *files, size_t count) {
    int64_t total = 0;
    pthread_t helper;
    for (size_t i = 0; i < count; i++) total += files[i].size;
    struct share lower = {files, count, 0}, upper = {files, count, 1};
    if (total >= MIN_BYTES_FOR_HELPER && !pthread_create(&helper, NULL, drop_pages, &upper)) {
        drop_pages(&lower);
        pthread_join(helper, NULL);
    }
    for (size_t i = 0; i < count; i++)
        if (files[i].data) munmap(files[i].data, (size_t)files[i].size);
}

int is_file_current(const struct mapped_file *file) {
    struct stat status;
    return !stat(file->path, &status) && is_unchanged(file, &status);
}

static _Thread_local sigjmp_buf *volatile way_out;
static struct sigaction earlier_handler;
static size_t guards;

static void on_bus_error(int number, siginfo_t *details, void *context) {
    int code = details->si_code;
    if ((code == BUS_ADRERR || code == BUS_OBJERR || code == BUS_ADRALN) && way_out) siglongjmp(*way_out, 1);
    /* Any other goes where it would have gone. */
    if (earlier_handler.sa_handler == SIG_DFL || earlier_handler.sa_handler == SIG_IGN) {
        sigaction(number, &earlier_handler, NULL);
        raise(number);
    } else if (earlier_handler.sa_flags & SA_SIGINFO) {
        earlier_handler.sa_sigaction(number, details, context);
    } else {
        earlier_handler.sa_handler(number);
    }
}

/* The handler is set anew for each copy, since faulthandler and torch's workers set their own. */
void begin_guard(void) {
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK}, current;
    sigemptyset(&ours.sa_mask);
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction != on_bus_error) {
        earlier_handler = current;
        sigaction(SIGBUS, &ours, NULL);
    }
    guards++;
}

void end_guard(void) {
    struct sigaction current;
    if (--guards) return;
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction == on_bus_error) sigaction(SIGBUS, &earlier_handler, NULL);
}

static inline void prefetch(const struct mapped_file *files, const struct file_range *range) {
    int64_t stop = range->stop < range->start + PREFETCHED_BYTES ? range->stop : range->start + PREFETCHED_BYTES;
    for (int64_t at = range->start / CACHE_LINE * CACHE_LINE; at < stop; at += CACHE_LINE)
        __builtin_prefetch(files[range->file].data + at);
}

/* A record's checksums are worked out on its copy, while the next records come from memory. */
__attribute__((noinline)) static int copy_ranges(const struct mapped_file *files, const struct file_range *ranges,
                                                 size_t count, int are_records, uint8_t *into) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    for (const struct file_range *range = ranges, *end = ranges + count; range < end; range++) {
        size_t size = (size_t)(range->stop - range->start);
        if (end - range > PAGES_AHEAD) {
            __builtin_prefetch(files[range[PAGES_AHEAD].file].data + range[PAGES_AHEAD].start);
            prefetch(files, range + (size < SHORT_RANGE ? SHORT_RANGES_AHEAD : 1));
        }
        if (size >= LONG_RANGE) { /* a disk should get one large request, and not one for each fault */
            int64_t start = range->start / page * page;
            posix_madvise(files[range->file].data + start, (size_t)(range->stop - start), POSIX_MADV_WILLNEED);
        }
        if (size) memcpy(into, files[range->file].data + range->start, size);
        size_t record_size;
        if (are_records && (scan_frame(into, size, UINT64_MAX, &record_size) != SCAN_INTACT || record_size != size))
            return 0;
        into += size;
    }
    return 1;
}

int copy_from_maps(const struct mapped_file *files, const struct file_range *ranges, size_t count,
                   int are_records, uint8_t *into) {
    sigjmp_buf here;
    sigset_t bus_error, mask;
    volatile int is_copied = 0;
    sigemptyset(&bus_error);
    sigaddset(&bus_error, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus_error, &mask);
    if (!sigsetjmp(here, 0)) {
        way_out = &here;
        is_copied = copy_ranges(files, ranges, count, are_records, into);
    }
    way_out = NULL;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return is_copied;
}
#endif
