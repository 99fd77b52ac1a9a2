"""The kernel's inner loops for checks and profiles, against NumPy, Arrow and plain Python."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbfeed.columns.chunk import string_parts
from nbfeed.records.codec import reference_loops

compiled_loops = pytest.importorskip("nbfeed.records.codec.compiled_loops")

# Few letters give many repeats, and strings that differ only in their trailing zeros.
STRINGS = st.lists(st.lists(st.sampled_from([0, 97]), max_size=20).map(bytes) | st.binary())


def parts_of(strings):
    """The buffers of a slice, whose offsets do not start at 0."""
    return string_parts(pa.array([b"abc", *strings], pa.large_binary())[1:])


@given(STRINGS)
def test_strings_are_numbered_in_order_of_appearance(strings):
    distinct = list(dict.fromkeys(strings))
    for loops in (compiled_loops, reference_loops):
        codes, firsts, counts = loops.factorize(*parts_of(strings))
        assert codes.tolist() == list(map(distinct.index, strings))
        assert firsts.tolist() == list(map(strings.index, distinct))
        assert counts.tolist() == list(map(strings.count, distinct))


def test_many_distinct_strings_keep_their_codes_as_the_table_grows():
    strings = [str(n).encode() * (1 + n % 3) for n in range(100_000, 140_000)] * 2
    codes, _, counts = compiled_loops.factorize(*parts_of(strings))
    assert codes.tolist() == [*range(40_000)] * 2
    assert set(counts.tolist()) == {2}


@given(STRINGS)
def test_both_give_the_same_sums_of_words(strings):
    words = (max(map(len, strings), default=0) + 7) // 8
    arguments = *parts_of(strings), np.arange(3, 3 + 2 * words, 2, dtype=np.uint64)
    expected = reference_loops.weighted_sums(*arguments)
    assert compiled_loops.weighted_sums(*arguments).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u8", "bool", "M8[s]"])
def test_both_mix_numbers_alike(dtype):
    special = [-0.0, np.nan, -np.nan, np.inf, 1e-40] if dtype[0] == "f" else []
    values = np.array([0, 1, -3, 100, *special]).astype(dtype).repeat(2)[::2]
    ours, theirs = np.full((2, len(values)), 7, np.uint64)
    compiled_loops.mix_into(ours, values)
    reference_loops.mix_into(theirs, values)
    assert ours.tolist() == theirs.tolist()
    if special:
        assert ours[0] == ours[4] != ours[5] == ours[6]


@pytest.mark.parametrize("edges", [[0, 9], [-1, 2], [3, 2], [9]])
def test_ranges_beyond_the_data_are_refused(edges):
    edges, data = np.array(edges), np.zeros(8, np.uint8)
    with pytest.raises(ValueError, match="do not fit"):
        compiled_loops.factorize(edges, data)
    with pytest.raises(ValueError, match="do not fit"):
        compiled_loops.weighted_sums(edges, data, np.ones(2, np.uint64))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("max_buckets", [2, 7, 300, 5000])
def test_both_cut_sorted_rows_into_the_same_buckets(dtype, max_buckets):
    noise = np.random.default_rng(0).standard_normal(3000)
    # Wide rows come before narrow ones, for which the kernel's first guess is too high.
    rows = [noise, 100 + noise / 50, np.exp(9 * noise), noise.round(), noise * 0, noise * 1e-40]
    grid = np.sort(np.array([*rows, noise], dtype))
    arguments = grid, [0, 0, 0, 0, 0, 0, 55], max_buckets
    ours, theirs = (
        [(bits, starts.tolist()) for bits, starts in loops.bucket_starts(*arguments)]
        for loops in (compiled_loops, reference_loops)
    )
    assert ours == theirs
    assert all(len(starts) <= max_buckets for _, starts in ours)
    assert ours[4] == (0, [0])


@pytest.mark.parametrize("count", [1, 31, 32, 1000, 40_003])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i2", "i4", "i8", "u8", ">f4"])
def test_both_give_the_same_sums_to_the_last_bit(dtype, count):
    values = (np.random.default_rng(0).random(2 * count) * 200).astype(dtype)
    for view in (values[:count], values[::2]):
        ours, theirs = (loops.lane_sums(view, 0.1) for loops in (compiled_loops, reference_loops))
        assert ours[2:].tolist() == theirs[2:].tolist()
        for lows, highs, totals, squares in (ours, theirs):
            assert (lows.min(), highs.max()) == (view.min(), view.max())
            assert totals.sum() == pytest.approx((view.astype(float) - 0.1).sum())
            assert squares.sum() == pytest.approx(((view.astype(float) - 0.1) ** 2).sum())


@given(st.lists(st.integers(0, 5) | st.integers(4094, 4095)), st.sampled_from(["i2", "i8", "u8"]))
def test_labels_are_numbered_in_order_of_appearance(labels, dtype):
    distinct = list(dict.fromkeys(labels))
    for loops in (compiled_loops, reference_loops):
        codes, firsts, counts = loops.factorize_labels(np.array(labels, dtype))
        assert codes.tolist() == list(map(distinct.index, labels))
        assert firsts.tolist() == list(map(labels.index, distinct))
        assert counts.tolist() == list(map(labels.count, distinct))


@pytest.mark.parametrize("label", [-1, 4096, 2**64 - 1])
def test_other_integers_are_no_labels(label):
    labels = np.array([1, label], np.int64 if label < 0 else np.uint64)
    assert compiled_loops.factorize_labels(labels) is None
    assert reference_loops.factorize_labels(labels) is None


def test_both_hash_long_runs_alike():
    """These are long enough for the kernel's vector loops."""
    values = np.resize([0.5, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-40], 203)
    for dtype in ("f4", "f8"):
        ours, theirs = np.tile(np.arange(203, dtype=np.uint64), (2, 1))
        compiled_loops.mix_into(ours, values.astype(dtype))
        reference_loops.mix_into(theirs, values.astype(dtype))
        assert ours.tolist() == theirs.tolist()
    arguments = np.array([1, 134, 1600]), values.view(np.uint8), ours[:184]
    expected = reference_loops.weighted_sums(*arguments)
    assert compiled_loops.weighted_sums(*arguments).tolist() == expected.tolist()
