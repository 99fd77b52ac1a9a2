"""A row that no Example can hold is refused before it is copied."""

import sys

import pytest
from support.tools import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_row_of_2_gib_is_refused_where_there_is_no_room_for_a_copy():
    run_python(
        """
        import os, resource, numpy as np, pyarrow as pa, nbfeed

        SIZE = 2**31
        nbfeed.write_tfrecord("warm", {"a": pa.array([b"a"])})
        with open("/proc/self/statm") as file:  # what libraries reserve differs between machines
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 5 * SIZE // 4,) * 2)

        def spread(dtype, *shape):
            return np.broadcast_to(np.zeros((), dtype), shape)

        def arrow():
            buffers = [None, *map(pa.py_buffer, (np.array([0, SIZE]), np.zeros(SIZE, "u1")))]
            large = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
            return pa.chunked_array([pa.array([b"a"], large.type), large, large[:0]])

        def file():
            with open("sparse", "wb") as sparse:
                sparse.truncate(SIZE)
            return nbfeed.files([None, "sparse"])

        cases = {
            "zeros": (lambda: {"a": np.zeros((1, SIZE // 4), "f4")}, 0),
            "broadcast": (lambda: {"a": spread("u1", 1, 2 * SIZE)}, 0),
            "float16": (lambda: {"a": spread("f2", 1, SIZE // 4)}, 0),
            "columns": (lambda: {key: spread("f4", 1, SIZE // 8) for key in "abc"}, 0),
            "bytes": (lambda: {"a": [b"a", None, bytes(SIZE)]}, 2),
            "cells": (lambda: {"a": [np.zeros(1, "u1"), np.zeros(SIZE, "u1")]}, 1),
            "arrow": (lambda: {"a": arrow()}, 1),
            "file": (lambda: {"a": file()}, 1),
        }
        uses = {
            "export": lambda x: nbfeed.write_tfrecord("t", x),
            "feed": lambda x: nbfeed.write_tfrecord("t", nbfeed.Feed(x, shuffle=True)),
            "examples": lambda x: list(nbfeed.to_examples(x)),
        }

        def refused(use, x):
            try:
                use(x)
            except nbfeed.DataError as error:
                return [(found.code, found.rows) for found in error.findings]
            except MemoryError:
                return "out of memory"

        wrong = []
        for case, (make, row) in cases.items():
            for name, use in uses.items():
                found = refused(use, make())
                if found != [("over-limit", (row,))]:
                    wrong.append((case, name, found))
        assert not wrong, wrong

        raw = lambda x: nbfeed.write_tfrecord("t", x, encodings={"a": "raw"})
        assert refused(raw, {"a": spread("i8", 1, SIZE // 4)}) == [("over-limit", (0,))]
        os.remove("sparse")
        assert len(os.listdir()) == 2
        """
    )
