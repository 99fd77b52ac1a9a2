"""Ruling out the columns of a wide matrix changes nothing in its report."""

import numpy as np
import pytest

import nbfeed
from nbfeed.profiles.columns import matrix_buckets
from nbfeed.profiles.comparing import compare, wide
from nbfeed.profiles.measures import SENTINELS
from nbfeed.profiles.shortening import COARSE, shorten_histogram
from nbfeed.profiles.suspects import fences_of
from nbfeed.stats.histograms import HistogramAccumulator

pytestmark = pytest.mark.filterwarnings("error")

WIDTH = 200
DISTRIBUTIONS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "offset": lambda random, shape: random.normal(1000, size=shape),
    "negative": lambda random, shape: random.normal(-5, size=shape),
    "positive": lambda random, shape: random.lognormal(size=shape),
    "many scales": lambda random, shape: np.exp(random.normal(0, 12, shape)),
    "heavy tails": lambda random, shape: random.standard_t(3, shape),
    "rounded": lambda random, shape: random.normal(size=shape).round(1) + 0.05,
    "two clusters": lambda random, shape: random.random(shape) + random.choice([-50, 50], shape),
}


def with_faults(train, other):
    other[:40, 3], other[100:130, 70], other[:2, 11], other[:9, 150] = -999, 40, 9999, np.nan
    other[:3, 20], other[:, 21], train[:, 22], other[:30, 23] = np.inf, np.nan, 0.5, 0
    train[:40, 24], train[0, 25], other[:4, 26] = 30, np.inf, 1e6
    other[:, [30, 31]] = other[:, [31, 30]]
    other[:, 199] += 1
    other[:, 100:110] += np.linspace(0.1, 0.5, 10)
    for count in range(1, 16):  # on both sides of the number of rows that is beyond chance
        other[:count, 40 + count] = 6
    return train, other


CASES = {
    "sound": lambda train, other: (train, other),
    "faulty": with_faults,
    "few other rows": lambda train, other: with_faults(train, other[:150]),
    "few training rows": lambda train, other: with_faults(train[:60], other),
    "one row": lambda train, other: (train[:1], other[:1]),
    "same rows": lambda train, other: (train, train.copy()),
    "all shifted": lambda train, other: (train, other + 1),
    "correlated": lambda train, other: (train[:, :1] + train / 99, other[:, :1] + other / 99),
    "by columns": lambda train, other: (np.asfortranarray(train, "f8"), other.astype("f8")),
}


def assert_same_report(monkeypatch, train, other):
    calls, original = [], wide._needed_columns
    monkeypatch.setattr(wide, "_needed_columns", lambda *s: calls.append(s) or original(*s))
    quick = nbfeed.compare({"x": train}, {"x": other})
    monkeypatch.setattr(compare, "is_wide", lambda *_: False)
    full = nbfeed.compare({"x": train}, {"x": other})
    assert len(calls) == 1
    assert quick.findings == full.findings
    assert quick._repr_html_().split("<div") == full._repr_html_().split("<div")


@pytest.mark.parametrize("case", CASES)
def test_the_report_is_that_of_measuring_every_column(monkeypatch, case):
    sides = np.random.default_rng(0).standard_normal((2, 6000, WIDTH), np.float32)
    assert_same_report(monkeypatch, *CASES[case](*sides))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("rows", [30, 4000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_inner_range_lies_within_every_fence(name, rows, dtype):
    lines = np.sort(DISTRIBUTIONS[name](np.random.default_rng(0), (10, rows)).astype(dtype))
    max_buckets = matrix_buckets(4096)
    for line, low, high in zip(lines, *wide._inner_range(lines, max_buckets), strict=True):
        (accumulator := HistogramAccumulator(max_buckets, SENTINELS)).add(line)
        fences = fences_of(shorten_histogram(accumulator.result(line.dtype), COARSE))
        assert all(fence.low <= low and high <= fence.high for fence in fences)


def test_most_columns_of_a_sound_matrix_get_no_histogram():
    sides = np.random.default_rng(0).standard_normal((2, 4000, 400), np.float32)
    assert 0 < len(list(wide._Screen(*sides, min_shift=0.03).columns())) < 100
