"""The numbers and texts that the Data tab shows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.views import ask, handle, handles, shown, statistics, summary

import nbfeed

NUMBERS = st.one_of(
    st.lists(st.floats(-1e12, 1e12) | st.sampled_from([np.nan, np.inf, -np.inf]), min_size=2),
    st.lists(st.integers(-(10**9), 10**9), min_size=2),
    st.lists(st.integers(0, 5), min_size=2),
)


@given(NUMBERS)
def test_every_statistic_is_that_of_pandas(values):
    column = pd.Series(values)
    finite = column[np.isfinite(column)]
    reported = statistics(nbfeed.inspect({"c": column}), "c")
    counts = {"rows": len(column), "missing": column.isna().sum(), "distinct": column.nunique()}
    assert {name: int(reported[name]) for name in counts} == counts
    assert int(reported.get("infinite", 0)) == np.isinf(column).sum()
    scale = max(finite.abs(), default=0)
    for name, value in finite.describe().drop("count").dropna().items():
        precision = 1e-5 if name in ("mean", "std") else 1e-12
        expected = pytest.approx(value, rel=precision, abs=max(scale * 1e-12, 1e-150))
        assert float(reported[name.replace("50%", "median")]) == expected


def test_the_median_lies_between_its_neighbours():
    reported = statistics(nbfeed.inspect({"age": [31, np.nan, 27, 50, 44, 38, np.nan, 61]}), "age")
    assert [reported[name] for name in ("25%", "median", "75%")] == ["32.75", "41", "48.5"]


def test_durations_read_as_days_and_hours():
    widget = nbfeed.inspect({"wait": pd.to_timedelta(["3 days 04:00:00", "90s", "5 days"])})
    assert shown(ask(widget, "page"))["wait"] == ["3 days 04:00", "00:01:30", "5 days 00:00"]
    assert statistics(widget, "wait")["median"] == "3 days 04:00"


def test_close_values_get_the_digits_that_tell_them_apart():
    widget = nbfeed.inspect({"lon": [-122.4194, -122.4101, -122.4312]})
    assert summary(widget, "lon")["caption"] == "-122.4312 to -122.4101"
    labels = [item["label"] for item in summary(widget, "lon")["bars"]]
    assert len(set(labels)) == len(labels) > 5


def test_an_outlier_stands_far_from_the_rest():
    bars = summary(nbfeed.inspect({"n": [1, 2, 3, 2, 1_000_000]}), "n")["bars"]
    assert [item["count"] for item in bars] == [4, *[0] * (len(bars) - 2), 1]
    assert len(bars) > 10


def test_long_names_and_labels_that_differ_at_the_end_stay_distinct():
    first, second = ("measurement_" * 30 + end for end in ("left", "right"))
    widget = nbfeed.inspect({first: [first, second], second: [1, 2]})
    assert len(shown(ask(widget, "page"))) == 2
    labels = [
        item["label"] for item in ask(widget, "summaries", columns=handles(widget))[0]["bars"]
    ]
    assert [label[-4:] for label in labels] == ["left", "ight"]


def cell(widget, key, row=0, start=0):
    return ask(widget, "cell", row=row, column=handle(widget, key), start=start)


def test_all_of_a_long_text_can_be_read():
    text = "".join(map(str, range(60_000)))
    widget, pages = nbfeed.inspect({"t": [text, "b"]}), []
    while (start := sum(map(len, pages))) < len(text):
        pages.append(cell(widget, "t", start=start)["text"])
    assert "".join(pages) == text


def test_an_array_opens_as_a_grid_with_its_heat():
    value = cell(nbfeed.inspect({"m": np.arange(1, 25).reshape(2, 3, 4)}), "m", row=1)
    assert [line["values"] for line in value["lines"]] == [
        [str(n) for n in range(first, first + 4)] for first in (13, 17, 21)
    ]
    assert (value["lines"][0]["heat"][0], value["lines"][-1]["heat"][-1]) == (0, 100)


def test_padding_is_distinguished_from_zeros_that_are_data():
    feed = nbfeed.Feed({"tok": [[5, 0], list(range(1, 13))]}).pad({"tok": 0})
    value = ask(nbfeed.inspect(feed), "batch_cell", number=0, stage=1, row=0, column=0)
    assert "padded from a length of 2" in value["description"]
    assert [line["padding"] for line in value["lines"]] == [8, 2]


def test_a_table_rounds_floats_and_a_whole_value_does_not():
    values = [3.2e-07, 1 / 3e7, 1234567.123456789, 2.0, 1e20 / 3, np.inf]
    widget = nbfeed.inspect(
        {"a": values, "b": np.full(6, 0.1, np.float32), "c": np.full((6, 1, 1), 1 / 3)}
    )
    assert shown(ask(widget, "page")) == {
        "a": ["3.2e-07", "3.33333e-08", "1234567.123457", "2.0", "3.33333e+19", "inf"],
        "b": ["0.1"] * 6,
        "c": ["[[0.333333]]"] * 6,
    }
    assert ask(widget, "cell", row=1, column=handle(widget, "a"))["text"] == repr(1 / 3e7)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "-03:00"])
def test_times_are_shown_in_their_own_zone(zone):
    times = pd.to_datetime(["2024-01-15 12:00", "2024-07-15 12:00"]).tz_localize(zone)
    widget = nbfeed.inspect(nbfeed.Feed(pd.DataFrame({"at": times})).map(lambda x: x))
    pages = [ask(widget, "page"), *(s["page"] for s in ask(widget, "batch", number=0)["stages"])]
    assert [shown(page)["at"] for page in pages] == [[time.isoformat() for time in times]] * 3


def test_a_search_for_a_column_finds_the_target():
    widget = nbfeed.inspect({"a": [1, 2], "label": [0, 1]}, "label")
    assert [ask(widget, "page", search=text)["matched"] for text in ("lab", "zz")] == [1, 0]
