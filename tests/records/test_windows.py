import gzip
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nbfeed.storage.streams import Stream

DATA = np.random.default_rng(0).bytes(300_000)
PACKED = gzip.compress(DATA[:100_000]) + gzip.compress(DATA[100_000:])
LENGTHS = st.integers(0, 20) | st.integers(0, 200_000)


@given(st.lists(st.tuples(LENGTHS, LENGTHS), max_size=8))
def test_windows_that_move_forward_give_the_uncompressed_bytes(moves):
    Path("t").write_bytes(PACKED)
    with open("t", "rb") as file:
        stream, offset = Stream(file, "gzip"), 0
        for step, size in moves:
            offset += step
            assert stream.window(offset, size) == DATA[offset : offset + size]
