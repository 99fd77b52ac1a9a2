"""`compare` finds windows that were split at random, and no others."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.tools import codes, the

import nbfeed

RANDOM = np.random.default_rng(0)
WALK = RANDOM.normal(size=(600, 3)).cumsum(0)
WINDOWS = {
    "one channel": sliding_window_view(WALK[:, 0], 24),
    "short": sliding_window_view(WALK[:, 0], 3),
    "strided": sliding_window_view(WALK[:, 0], 24)[::6],
    "latest first": sliding_window_view(WALK[:, 0], 24)[:, ::-1],
    "channels first": sliding_window_view(WALK, 24, 0),
    "channels last": sliding_window_view(WALK, 24, 0).swapaxes(1, 2),
    "counts": sliding_window_view(RANDOM.poisson(2, 600), 28),
}


def at_random(rows):
    is_training = np.random.default_rng(1).random(len(rows)) < 0.8
    return rows[is_training], rows[~is_training]


@pytest.mark.parametrize("name", WINDOWS)
def test_a_random_split_overlaps_and_one_by_time_does_not(name):
    rows = WINDOWS[name]
    train, test = at_random(rows)
    overlap = the("split-overlap", nbfeed.compare(train, test))
    assert overlap.count > 0.6 * len(test)
    assert "split the series by time" in overlap.help
    cut = len(rows) * 9 // 10
    assert "split-overlap" not in codes(nbfeed.compare(rows[:cut], rows[cut:]))


@pytest.mark.parametrize(
    "rows",
    [
        RANDOM.integers(0, 2, (3000, 20)),
        RANDOM.integers(0, 5, (300, 6)),
        np.eye(30)[RANDOM.integers(0, 30, 500)] + np.eye(30)[RANDOM.integers(0, 30, 500)],
        np.sort(RANDOM.integers(0, 30, (3000, 6))),
        RANDOM.normal(size=(300, 8, 8)),
    ],
    ids=["bits", "ratings", "two-hot", "sorted", "noise"],
)
def test_rows_that_are_no_windows_are_silent(rows):
    findings = nbfeed.compare(*at_random(rows)).findings
    assert not [finding for finding in findings if "windows" in finding.message]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shift", [0, 2])
def test_windows_split_by_time_have_shifted_only_if_their_series_has(seed, shift):
    a, y = np.random.default_rng(seed).normal(size=(2, 3000))
    a[2400:] += shift
    df = pd.DataFrame({"t": pd.date_range("2020", periods=3000, freq="h"), "a": a, "y": y})
    report = nbfeed.compare(*nbfeed.Feed(df, "y").window(24, time="t").split([0.8, 0.2]))
    warned = {key for f in report.findings if f.severity != "info" for key in f.keys}
    assert warned == ({"a"} if shift else set())
    assert sum("the split goes by time" in f.message for f in report.findings) == 1
