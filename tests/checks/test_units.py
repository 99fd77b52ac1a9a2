"""`mixed-units` finds kilograms among grams, and leaves wide and two-peaked columns alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import codes, the

import nbfeed
from nbfeed.checks.rows import rows_of
from nbfeed.feed.feed import spec_of

RANDOM = np.random.default_rng(0)
GRAMS = RANDOM.uniform(3000, 6000, 2000)
IS_LATE = np.arange(2000) >= 1500


@pytest.mark.parametrize("rows_per_chunk", [2000, 300])
@pytest.mark.parametrize(("factor", "advice"), [(0.001, "multiply"), (100, "divide")])
def test_rows_in_another_unit_are_named(factor, advice, rows_per_chunk):
    mass = pd.Series(np.where(IS_LATE, GRAMS * factor, GRAMS)).mask(lambda s: s.index == 1501)
    stream = pa.table({"mass": mass}).to_reader(rows_per_chunk)
    mixed = the("mixed-units", nbfeed.check(stream))
    assert (mixed.count, mixed.rows[:2], advice in mixed.help) == (499, (1500, 1502), True)


@pytest.mark.parametrize(
    "values",
    [
        GRAMS,
        RANDOM.lognormal(0, 3, 2000),
        np.where(IS_LATE, GRAMS / 300, GRAMS),
        np.where(IS_LATE, 1, 1000),
        np.where(IS_LATE, 0, GRAMS),
        GRAMS / 1000 ** RANDOM.integers(0, 3, 2000),
    ],
)
def test_other_columns_are_silent(values):
    assert "mixed-units" not in codes(nbfeed.check({"a": values}))


def test_all_the_rows_of_the_finding_can_be_listed():
    feed = nbfeed.Feed({"mass": np.where(IS_LATE, GRAMS / 1000, GRAMS)})
    rows = rows_of(the("mixed-units", nbfeed.check(feed)), spec_of(feed).tables())
    np.testing.assert_array_equal(rows, np.flatnonzero(IS_LATE))
