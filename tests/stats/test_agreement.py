"""Profiles, the explorer, fixes and checks report the same statistics as pandas and NumPy."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.tools import the
from support.views import ask, fix, handle, statistics, summary

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")


def profile_median(data):
    return re.search(r"median (.*)", repr(nbfeed.profile(data)))[1]


def explorer_median(data):
    return statistics(nbfeed.inspect(data), "a")["median"]


each_median = pytest.mark.parametrize("median", [profile_median, explorer_median])


@each_median
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32", "float64", "Int64"])
@pytest.mark.parametrize(
    "values", [[1, 2, 3, 10], [1, 2, 10], [1, 2, 2, 10], [10, 1], [1, 1, 7, 7]]
)
def test_the_median_is_that_of_pandas(median, dtype, values):
    column = pd.Series(values, dtype=dtype)
    assert float(median(pd.DataFrame({"a": column}))) == column.median()


@each_median
def test_the_median_of_times_is_that_of_pandas(median):
    column = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-10"]))
    assert pd.Timestamp(median(pd.DataFrame({"a": column}))) == column.median()


@each_median
def test_the_median_of_large_integers_keeps_every_digit(median):
    assert median({"a": np.array([1, 2, 3, 10]) + 2**62}) == f"{2**62 + 2}.5"


def test_the_median_of_list_lengths_is_the_same_in_a_profile_and_the_explorer():
    data = {"a": [[7] * length for length in (1, 2, 3, 10)]}
    assert profile_median(data) == explorer_median(data) == "2.5"


def test_missing_values_are_filled_with_the_median_of_pandas():
    frame = pd.DataFrame({"a": [1, 2, 3, 10, np.nan]})
    widget = nbfeed.inspect(frame)
    fix(widget, "missing-values", "Fill")
    assert widget.feed.batch(0)["a"].tolist() == frame.a.fillna(frame.a.median()).tolist()


def test_a_profile_of_many_distinct_values_says_that_its_median_is_an_estimate():
    values = np.random.default_rng(0).lognormal(size=5000)
    word, number = profile_median({"a": values}).split()
    assert word == "about"
    assert float(number) == pytest.approx(np.median(values), abs=0.002)


def test_value_counts_are_those_of_pandas():
    cities = ["Oslo"] * 50 + [None] * 9 + ["Rome"] * 30 + ["oslo"] * 3
    frame = pd.DataFrame({"a": cities}).sample(frac=1, random_state=0, ignore_index=True)
    expected = frame.a.value_counts().to_dict()
    nbfeed.profile(frame).save("p.json")
    assert json.loads(Path("p.json").read_text())["columns"][0]["categories"]["counts"] == expected
    widget = nbfeed.inspect(frame)
    assert dict(ask(widget, "detail", column=handle(widget, "a"))["values"]) == expected
    finding = the("similar-values", nbfeed.check(frame))
    assert (finding.count, finding.rows) == (
        expected["oslo"],
        tuple(frame.index[frame.a == "oslo"]),
    )


def profile_bars(values):
    html = nbfeed.profile({"a": values})._repr_html_()
    bars = re.findall(r'title="([^"]*): ([\d.]+)% of rows"', html)
    return {label: round(float(percent) * len(values) / 100) for label, percent in bars}


def explorer_bars(values):
    bars = summary(nbfeed.inspect({"a": values}), "a")["bars"]
    return {bar["label"]: bar["count"] for bar in bars}


@pytest.mark.parametrize("bars_of", [profile_bars, explorer_bars])
@pytest.mark.parametrize("step", [1, 0.25])
def test_values_on_an_edge_fall_in_the_same_bin_as_in_numpy(bars_of, step):
    values = np.repeat(np.arange(41) * step, np.arange(41) % 7 + 1)
    bars = bars_of(values)
    edges = [float(label.split(" to ")[0]) for label in bars]
    assert len(edges) > 3
    assert set(edges) <= set(values)
    assert list(bars.values()) == np.histogram(values, [*edges, values.max()])[0].tolist()


@pytest.mark.parametrize(("value", "codes"), [(-0.0, []), (0.5, ["unseen-categories"])])
def test_negative_zero_is_the_category_zero(value, codes):
    train, other = (pd.DataFrame({"a": pd.Categorical([v, 1.5] * 100)}) for v in (0.0, value))
    report = nbfeed.compare(nbfeed.profile(train), other)
    assert [finding.code for finding in report.findings] == codes
