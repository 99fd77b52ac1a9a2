"""The exact and streaming forms of each statistic agree with each other, and with pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbfeed.sources.memory import collect
from nbfeed.stats.bins import bin_indices, estimate_bin_counts
from nbfeed.stats.counts import CountsAccumulator, align_counts, count_values, factorize
from nbfeed.stats.hashes import row_hashes
from nbfeed.stats.histograms import HistogramAccumulator
from nbfeed.stats.quantiles import quantile

NUMBERS = st.one_of(
    st.lists(element, min_size=1, max_size=40).map(np.array)
    for element in (st.integers(-9, 9), st.integers(-(10**9), 10**9), st.floats(-1e9, 1e9))
)
WORDS = st.lists(st.none() | st.text("abé", max_size=2), max_size=30)


def histogram_of(values, max_buckets=1000):
    """The histogram from merging an accumulator for each third of the values."""
    total = HistogramAccumulator(max_buckets)
    for part in np.array_split(values, 3):
        accumulator = HistogramAccumulator(max_buckets)
        accumulator.add(part)
        total.merge(accumulator)
    return total.result(values.dtype)


def as_dict(counts):
    return dict(zip(counts.values.to_pylist(), counts.counts.tolist(), strict=True))


@given(NUMBERS, st.sampled_from([0, 0.01, 0.25, 0.5, 0.75, 0.99, 1]))
def test_quantiles(values, share):
    exact = quantile(np.sort(values), share)
    assert quantile(histogram_of(values), share) == exact
    assert float(exact) == pytest.approx(pd.Series(values).quantile(share), abs=1e-5)


@given(NUMBERS, st.lists(st.integers(-9, 9), min_size=2, unique=True))
def test_bin_counts(values, edges):
    edges = np.array(sorted(edges), values.dtype)
    expected = np.histogram(values.clip(edges[0], edges[-1]), edges)[0].tolist()
    assert np.bincount(bin_indices(values, edges), minlength=len(expected)).tolist() == expected
    counts, errors = estimate_bin_counts(histogram_of(values), edges)
    assert (counts.tolist(), errors.any()) == (expected, False)


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_estimates_stay_close_once_values_share_buckets(dtype):
    values = np.random.default_rng(0).uniform(1000, 9000, 20_000).astype(dtype)
    histogram, edges = histogram_of(values, 100), np.arange(1000, 9001, 1000, dtype)
    assert not histogram.is_exact
    for share in (0, 0.1, 0.5, 1):
        assert float(quantile(histogram, share)) == pytest.approx(np.quantile(values, share), abs=5)
    counts, errors = estimate_bin_counts(histogram, edges)
    actual_errors = np.abs(counts - np.histogram(values, edges)[0])
    assert (actual_errors <= np.minimum(errors, 25)).all()


@given(WORDS, WORDS)
def test_value_counts(first, second):
    expected = pd.Series(first + second, dtype=object).value_counts().to_dict()
    parts = [pa.array(words, pa.large_string()) for words in (first, second)]
    total, later = CountsAccumulator(None), CountsAccumulator(None)
    total.add(parts[0])
    later.add(parts[1])
    total.merge(later)
    whole = pa.concat_arrays(parts)
    for counts in (count_values(whole), factorize(whole)[0], total.result()):
        assert (as_dict(counts), counts.unlisted) == (expected, 0)
    values, *sides = align_counts(*map(count_values, parts))
    for words, counts in zip((first, second), sides, strict=True):
        assert counts.tolist() == [words.count(word) for word in values.to_pylist()]


@pytest.mark.parametrize(("distinct", "listed", "unlisted"), [(5, 5, 0), (6, 0, 12)])
def test_counts_past_their_limit_keep_only_the_total(distinct, listed, unlisted):
    accumulator = CountsAccumulator(5)
    for _ in range(2):
        accumulator.add(pa.array(range(distinct)))
    counts = accumulator.result()
    assert (len(counts.values), counts.unlisted) == (listed, unlisted)


@given(
    st.lists(
        st.tuples(st.sampled_from([0.0, -0.0, 1.5, np.nan]), st.text("ab", max_size=1)), min_size=2
    )
)
def test_row_hashes(rows):
    def hashes(frame):
        return row_hashes(collect(frame, None).data, slice(0, len(frame))).tolist()

    frame = pd.DataFrame(rows, columns=["number", "text"])
    assert pd.Index(hashes(frame)).duplicated().tolist() == frame.duplicated().tolist()
    assert hashes(frame[:1]) + hashes(frame[1:]) == hashes(frame)
