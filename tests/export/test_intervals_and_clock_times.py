import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nbfeed

CLOCK = [dt.time(0), None, dt.time(23, 59, 59, 999_999)]
DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo")


@pytest.mark.parametrize(
    "column",
    [
        pd.cut([5, 99, 30], [0, 18, 65]),
        pd.cut([0.1, np.nan, 7], [-np.inf, 1 / 3, 1e20, np.inf], right=False, precision=17),
        pd.qcut([0.1, 0.2, 0.7], 2),
        pd.cut(DAYS, DAYS),
        pd.cut(DAYS - DAYS[0], 2),
        pd.arrays.IntervalArray.from_tuples([(0, 1.5), None, (2, 3)], "both"),
        CLOCK,
        pd.Categorical(CLOCK),
        pd.array(CLOCK, pd.ArrowDtype(pa.time64("ns"))),
        pd.array([dt.time(8, 30), None, dt.time(0)], pd.ArrowDtype(pa.time32("s"))),
    ],
)
def test_they_read_back_as_they_were(tmp_path, column):
    frame = pd.DataFrame({"a": column, "n": [1, 2, 3]})
    nbfeed.write_tfrecord(tmp_path / "t", frame, shards=2, ignore=["missing-values"])
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord(tmp_path / "t"), frame, check_exact=True)


def test_an_example_holds_the_label_and_the_microseconds_since_midnight():
    frame = pd.DataFrame({"band": pd.cut([5], [0, 18]), "clock": [dt.time(0, 1, 2)]})
    features = next(iter(nbfeed.to_examples(frame))).features.feature
    assert features["band"].bytes_list.value == [b"(0, 18]"]
    assert features["clock"].int64_list.value == [62_000_000]


@pytest.mark.parametrize("cell", [dt.time(1, tzinfo=dt.UTC), [dt.time(1)]])
def test_clock_times_that_would_not_read_back_are_refused(tmp_path, cell):
    with pytest.raises(nbfeed.DataError, match="clock times"):
        nbfeed.write_tfrecord(tmp_path / "t", {"a": [cell]})
