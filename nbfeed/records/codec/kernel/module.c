/* The kernel's face to Python: checks every buffer's bounds, then works without the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#ifndef _WIN32
#include <errno.h>
#include <unistd.h>
#endif

#include "kernel.h"

/* Memory that the kernel filled, lent to NumPy without a copy. */
typedef struct {
    PyObject_HEAD
    struct buffer buffer;
} Owned;

static PyObject *owned_type;

static int owned_lend(PyObject *self, Py_buffer *view, int flags) {
    const struct buffer *buffer = &((Owned *)self)->buffer;
    return PyBuffer_FillInfo(view, self, buffer->data, (Py_ssize_t)buffer->size, 0, flags);
}

static void owned_free(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    buffer_free(&((Owned *)self)->buffer);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *hand_over(struct buffer *buffer) {
    if (!buffer->size) return PyBytes_FromString("");
    Owned *owned = PyObject_New(Owned, (PyTypeObject *)owned_type);
    if (!owned) return NULL;
    if (buffer->capacity > buffer->size + buffer->size / 3) buffer_resize(buffer, buffer->size);
    owned->buffer = *buffer;
    buffer->data = NULL;
    return (PyObject *)owned;
}

/* Whether `view` holds `count` + 1 int64s from 0 to `most`, each at least `gap` above the last. */
static int are_edges(const Py_buffer *view, int64_t count, int64_t most, int64_t gap) {
    const int64_t *edges = view->buf;
    if (count < 0 || view->len / 8 <= count || (uintptr_t)edges % 8) return 0;
    int good = edges[0] >= 0 && edges[0] <= most;
    for (int64_t i = 0; good && i < count; i++)
        good = edges[i + 1] <= most && edges[i + 1] >= edges[i] + gap;
    return good;
}

enum { PREFIX, VALUES, VALUE_OFFSETS, OFFSETS, PRESENT, STEPS, VIEWS };

static int read_column(PyObject *given, int64_t rows, struct source_column *column, Py_buffer *views) {
    int kind;
    Py_ssize_t item_size, width;
    if (!PyArg_ParseTuple(given, "y*iny*z*z*nz*z*", &views[PREFIX], &kind, &item_size, &views[VALUES],
                          &views[VALUE_OFFSETS], &views[OFFSETS], &width, &views[PRESENT],
                          &views[STEPS]))
        return 0;
    int good = (kind == KIND_BYTES && item_size == 1) || (kind == KIND_FLOAT && item_size == 4) ||
               (kind == KIND_INT64 && (item_size == 1 || item_size == 8));
    int64_t values = good ? views[VALUES].len / item_size : 0;
    if (kind == KIND_BYTES) {
        int64_t strings = views[VALUE_OFFSETS].len / 8 - 1;
        good = good && are_edges(&views[VALUE_OFFSETS], strings, values, 0);
        values = strings;
    }
    int64_t lists = rows;
    if (views[STEPS].buf) {
        good = good && are_edges(&views[STEPS], rows, INT32_MAX, 0);
        lists = good ? ((const int64_t *)views[STEPS].buf)[rows] : 0;
    }
    if (views[OFFSETS].buf) good = good && are_edges(&views[OFFSETS], lists, values, 0);
    else good = good && width >= 0 && (!lists || width <= values / lists);
    if (!good || (views[PRESENT].buf && views[PRESENT].len < rows)) {
        PyErr_SetString(PyExc_ValueError, "a column's buffers do not fit its rows");
        return 0;
    }
    *column = (struct source_column){
        .prefix = views[PREFIX].buf,
        .prefix_size = (size_t)views[PREFIX].len,
        .kind = (enum kind)kind,
        .item_size = (size_t)item_size,
        .values = views[VALUES].buf,
        .values_end = (const uint8_t *)views[VALUES].buf + views[VALUES].len,
        .value_offsets = views[VALUE_OFFSETS].buf,
        .offsets = views[OFFSETS].buf,
        .width = width,
        .steps = views[STEPS].buf,
        .present = views[PRESENT].buf,
    };
    return 1;
}

/* The records go into a buffer from `allocate(size)`. Returns it, and how much of it they fill. */
static PyObject *encode(PyObject *module, PyObject *args) {
    PyObject *given, *allocate, *result = NULL;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "O!nO", &PyTuple_Type, &given, &rows, &allocate)) return NULL;
    if (rows < 0 || rows > INT32_MAX) return PyErr_Format(PyExc_ValueError, "%zd rows", rows);
    size_t count = (size_t)PyTuple_Size(given), read = 0;
    struct source_column *columns = calloc(count + 1, sizeof *columns);
    Py_buffer *views = calloc(count * VIEWS + 1, sizeof *views);
    if (columns && views) {
        while (read < count && read_column(PyTuple_GetItem(given, (Py_ssize_t)read), rows,
                                           &columns[read], &views[read * VIEWS]))
            read++;
    } else {
        PyErr_NoMemory();
    }
    size_t bound = PyErr_Occurred() ? 0 : encoded_bound(columns, count, rows) + 1;
    PyObject *room = bound ? PyObject_CallFunction(allocate, "n", (Py_ssize_t)bound) : NULL;
    Py_buffer out;
    if (room && !PyObject_GetBuffer(room, &out, PyBUF_WRITABLE)) {
        if ((size_t)out.len >= bound) {
            size_t size;
            Py_BEGIN_ALLOW_THREADS
            size = encode_rows(columns, count, rows, out.buf);
            Py_END_ALLOW_THREADS
            result = Py_BuildValue("On", room, (Py_ssize_t)size);
        } else {
            PyErr_SetString(PyExc_ValueError, "the buffer is too small");
        }
        PyBuffer_Release(&out);
    }
    Py_XDECREF(room);
    for (size_t i = 0; views && i < count * VIEWS; i++) PyBuffer_Release(&views[i]);
    free(views);
    free(columns);
    return result;
}

struct range {
    int64_t start, stop, place;
};

/* Whether `view` holds ranges that lie within `size` bytes, and whose places lie within `room`. */
static int do_ranges_fit(const Py_buffer *view, int64_t size, int64_t room) {
    const struct range *range = view->buf, *end = range + (size_t)view->len / sizeof *range;
    if ((uintptr_t)range % 8) return 0;
    for (; range < end; range++)
        if (range->start < 0 || range->stop < range->start || range->stop > size || range->place < 0 ||
            range->stop - range->start > room - range->place)
            return 0;
    return 1;
}

static PyObject *copy_ranges(PyObject *module, PyObject *args) {
    Py_buffer data, given, into;
    if (!PyArg_ParseTuple(args, "y*y*w*", &data, &given, &into)) return NULL;
    const struct range *range = given.buf, *end = range + (size_t)given.len / sizeof *range;
    int good = do_ranges_fit(&given, data.len, into.len);
    for (; good && range < end; range++)
        memmove((char *)into.buf + range->place, (char *)data.buf + range->start, (size_t)(range->stop - range->start));
    PyBuffer_Release(&data);
    PyBuffer_Release(&given);
    PyBuffer_Release(&into);
    return good ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the ranges do not fit the buffers");
}

#ifndef _WIN32
/* Gives 1 if the file held them all, 0 if it ends too soon, and else the negated error number. */
static int read_all(int descriptor, const struct range *next, size_t count, uint8_t *into) {
    const int64_t longest_read = 1 << 30;
    for (const struct range *end = next + count; next < end;) {
        struct range run = *next++;
        while (next < end && next->start == run.stop && next->place - run.place == run.stop - run.start)
            run.stop = next++->stop;
        while (run.start < run.stop) {
            int64_t size = run.stop - run.start < longest_read ? run.stop - run.start : longest_read;
            ssize_t got = pread(descriptor, into + run.place, (size_t)size, (off_t)run.start);
            if (got < 0 && errno == EINTR) continue;
            if (got <= 0) return got ? -errno : 0;
            run.start += got;
            run.place += got;
        }
    }
    return 1;
}

static PyObject *read_ranges(PyObject *module, PyObject *args) {
    int descriptor, outcome = 0;
    Py_buffer given, into;
    if (!PyArg_ParseTuple(args, "iy*w*", &descriptor, &given, &into)) return NULL;
    const struct range *ranges = given.buf;
    size_t count = (size_t)given.len / sizeof *ranges;
    int good = do_ranges_fit(&given, INT64_MAX, into.len);
    Py_BEGIN_ALLOW_THREADS
    if (good) outcome = read_all(descriptor, ranges, count, into.buf);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&given);
    PyBuffer_Release(&into);
    if (!good) return PyErr_Format(PyExc_ValueError, "the ranges do not fit the buffer");
    if (outcome >= 0) return PyBool_FromLong(outcome);
    errno = -outcome;
    return PyErr_SetFromErrno(PyExc_OSError);
}

struct maps {
    size_t count;
    int has_read_records;
    struct mapped_file files[];
};

static void free_maps(PyObject *capsule) {
    struct maps *maps = PyCapsule_GetPointer(capsule, "maps");
    unmap_files(maps->files, maps->count);
    for (size_t i = 0; i < maps->count; i++) free(maps->files[i].path);
    free(maps);
}

/* From a path, size, inode and time for each file. None if one has changed or cannot be mapped. */
static PyObject *map_files(PyObject *module, PyObject *args) {
    PyObject *states;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &states)) return NULL;
    size_t count = (size_t)PyTuple_Size(states);
    struct maps *maps = calloc(1, sizeof *maps + count * sizeof *maps->files);
    PyObject *capsule = maps ? PyCapsule_New(maps, "maps", free_maps) : PyErr_NoMemory();
    if (!capsule) free(maps);
    for (size_t i = 0; capsule && i < count; i++) {
        const char *path;
        long long size;
        unsigned long long inode, modified;
        if (PyArg_ParseTuple(PyTuple_GetItem(states, (Py_ssize_t)i), "yLKK", &path, &size, &inode, &modified))
            maps->files[maps->count++] = (struct mapped_file){strdup(path), size, inode, modified, NULL};
        else Py_CLEAR(capsule);
    }
    if (!capsule) return NULL;
    int good = 1;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; good && i < count; i++) good = maps->files[i].path && map_file(&maps->files[i]);
    Py_END_ALLOW_THREADS
    if (good) return capsule;
    Py_DECREF(capsule);
    Py_RETURN_NONE;
}

/* Whether the ranges lie in their files and fill `size` bytes. It marks the files in `is_read`. */
static int are_ranges(const struct maps *maps, const struct file_range *ranges, size_t count, int64_t size,
                      uint8_t *is_read) {
    for (const struct file_range *range = ranges; range < ranges + count; range++) {
        if ((uint64_t)range->file >= maps->count || range->start < 0 || range->stop < range->start ||
            range->stop > maps->files[range->file].size || (size -= range->stop - range->start) < 0)
            return 0;
        is_read[range->file] = 1;
    }
    return !size;
}

/* Whether the ranges were copied, from files that had not changed by the end of the copy. */
static PyObject *read_maps(PyObject *module, PyObject *args) {
    PyObject *capsule, *result = NULL;
    Py_buffer ranges, into;
    int are_records;
    if (!PyArg_ParseTuple(args, "Oy*w*p", &capsule, &ranges, &into, &are_records)) return NULL;
    struct maps *maps = PyCapsule_GetPointer(capsule, "maps");
    uint8_t *is_read = maps ? calloc(maps->count + 1, 1) : NULL;
    size_t count = (size_t)ranges.len / sizeof(struct file_range);
    if (is_read && !((uintptr_t)ranges.buf % 8) && are_ranges(maps, ranges.buf, count, into.len, is_read)) {
        int good, are_first_records = are_records && !maps->has_read_records;
        maps->has_read_records |= are_records;
        begin_guard();
        Py_BEGIN_ALLOW_THREADS
        for (size_t i = 0; are_first_records && i < maps->count; i++) stop_reading_ahead(&maps->files[i]);
        good = copy_from_maps(maps->files, ranges.buf, count, are_records, into.buf);
        for (size_t i = 0; good && i < maps->count; i++) good = !is_read[i] || is_file_current(&maps->files[i]);
        Py_END_ALLOW_THREADS
        end_guard();
        result = PyBool_FromLong(good);
    } else if (is_read) {
        PyErr_SetString(PyExc_ValueError, "the ranges do not fit the files and the buffer");
    } else if (maps) {
        PyErr_NoMemory();
    }
    free(is_read);
    PyBuffer_Release(&ranges);
    PyBuffer_Release(&into);
    return result;
}
#endif

static PyObject *next_header(PyObject *module, PyObject *args) {
    Py_buffer data;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(args, "y*n", &data, &start)) return NULL;
    size_t size = (size_t)data.len, at = start < 0 ? size : find_header(data.buf, size, (size_t)start);
    PyBuffer_Release(&data);
    return at < size ? PyLong_FromSize_t(at) : Py_NewRef(Py_None);
}

static PyObject *scan(PyObject *module, PyObject *args) {
    Py_buffer data;
    unsigned long long limit;
    if (!PyArg_ParseTuple(args, "y*K", &data, &limit)) return NULL;
    struct buffer edges = {.data = malloc(((size_t)data.len / FRAME_SIZE + 1) * 8)};
    enum scan_stop stop = SCAN_NEEDS_MORE;
    size_t records = 0;
    Py_BEGIN_ALLOW_THREADS
    if (edges.data)
        stop = scan_frames(data.buf, (size_t)data.len, limit, (int64_t *)edges.data, &records);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    if (!edges.data) return PyErr_NoMemory();
    edges.size = (records + 1) * 8;
    PyObject *result = Py_BuildValue("Ni", hand_over(&edges), (int)stop);
    free(edges.data);
    return result;
}

static PyObject *list_columns(struct decoder *decoder) {
    PyObject *columns = PyList_New(0);
    for (size_t i = 0; columns && i < decoder->key_count * 2 * KIND_COUNT; i++) {
        struct key *key = &decoder->keys[i / (2 * KIND_COUNT)];
        struct lists *kinds = i / KIND_COUNT % 2 ? key->sequences : key->kinds;
        struct lists *lists = kinds ? &kinds[i % KIND_COUNT] : NULL;
        if (!lists || !lists->records) continue;
        PyObject *column = Py_BuildValue(
            "y#inniNNNNN", key->name, (Py_ssize_t)key->name_size, (int)(i % KIND_COUNT),
            (Py_ssize_t)lists->records, (Py_ssize_t)lists->width, lists->is_wide,
            hand_over(&lists->rows), hand_over(&lists->offsets), hand_over(&lists->values),
            hand_over(&lists->value_offsets), hand_over(&lists->steps));
        if (!column || PyList_Append(columns, column)) Py_CLEAR(columns);
        Py_XDECREF(column);
    }
    return columns;
}

static PyObject *decode(PyObject *module, PyObject *args) {
    Py_buffer data, edges;
    unsigned int max_keys;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "y*y*IK", &data, &edges, &max_keys, &seed)) return NULL;
    PyObject *result = NULL;
    int64_t records = edges.len / 8 - 1;
    if (are_edges(&edges, records, data.len, FRAME_SIZE)) {
        struct decoder decoder = {.max_keys = max_keys, .seed = seed};
        enum outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = decode_records(&decoder, data.buf, edges.buf, (size_t)records);
        Py_END_ALLOW_THREADS
        if (outcome == NO_MEMORY) PyErr_NoMemory();
        else result = Py_BuildValue("iN", (int)outcome,
                                    outcome == DECODED ? list_columns(&decoder) : PyList_New(0));
        decoder_free(&decoder);
    } else {
        PyErr_SetString(PyExc_ValueError, "the edges do not mark records in the data");
    }
    PyBuffer_Release(&data);
    PyBuffer_Release(&edges);
    return result;
}

/* For each tensor, its content's start and size and then its shape, as int64. None if it declines,
 * which it also does if the tensors differ in dtype or rank. */
static PyObject *read_tensors(PyObject *module, PyObject *args) {
    Py_buffer data, edges;
    if (!PyArg_ParseTuple(args, "y*y*", &data, &edges)) return NULL;
    const int64_t *edge = edges.buf, count = edges.len / 8 - 1;
    struct tensor first = {0}, tensor;
    struct buffer table = {0};
    enum outcome outcome = count > 0 && are_edges(&edges, count, data.len, 0) ? DECODED : DECLINED;
    Py_BEGIN_ALLOW_THREADS
    if (outcome == DECODED) outcome = read_tensor(data.buf, edge[0], edge[1], &first);
    size_t row = (size_t)(2 + first.rank) * 8;
    if (outcome == DECODED && !buffer_resize(&table, row * (size_t)count)) outcome = NO_MEMORY;
    for (int64_t i = 0; outcome == DECODED && i < count; i++, table.size += row) {
        outcome = read_tensor(data.buf, edge[i], edge[i + 1], &tensor);
        if (outcome != DECODED || tensor.dtype != first.dtype || tensor.rank != first.rank)
            outcome = DECLINED;
        else memcpy(table.data + table.size, (uint8_t *)&tensor + offsetof(struct tensor, content_start), row);
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    PyBuffer_Release(&edges);
    PyObject *result = outcome == DECODED     ? Py_BuildValue("LN", (long long)first.dtype, hand_over(&table))
                       : outcome == NO_MEMORY ? PyErr_NoMemory()
                                              : Py_NewRef(Py_None);
    free(table.data);
    return result;
}

static PyObject *portable_crc32c(PyObject *module, PyObject *args) {
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &data, &size)) return NULL;
    return PyLong_FromUnsignedLong(crc32c_portable((const uint8_t *)data, (size_t)size));
}

static PyMethodDef methods[] = {
    {"encode", encode, METH_VARARGS, NULL},
    {"copy_ranges", copy_ranges, METH_VARARGS, NULL},
#ifndef _WIN32
    {"read_ranges", read_ranges, METH_VARARGS, NULL},
    {"map_files", map_files, METH_VARARGS, NULL},
    {"read_maps", read_maps, METH_VARARGS, NULL},
#endif
    {"next_header", next_header, METH_VARARGS, NULL},
    {"scan", scan, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"read_tensors", read_tensors, METH_VARARGS, NULL},
    {"portable_crc32c", portable_crc32c, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

extern PyMethodDef loop_methods[]; /* loops.c */

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    PyType_Slot slots[] = {
        {Py_bf_getbuffer, (void *)owned_lend}, {Py_tp_dealloc, (void *)owned_free}, {0, NULL}};
    PyType_Spec spec = {"nbfeed.records._kernel.Owned", sizeof(Owned), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    crc32c_init();
    small_ints_init();
    owned_type = PyType_FromSpec(&spec);
    PyObject *module = owned_type ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddFunctions(module, loop_methods)) Py_CLEAR(module);
    return module;
}
