"""The timeline of a split of windows, and the plots of a batch's windows."""

import numpy as np
import pandas as pd
import pytest
from support.views import ask, shown

import nbfeed


def windows(sales):
    frame = pd.DataFrame({"shop": "a", "day": pd.date_range("2024", periods=20), "sales": sales})
    feed = nbfeed.Feed(frame.assign(price=2), "sales", batch_size=3)
    return feed.window(4, horizon=2, time="day", by="shop")


def test_the_timeline_has_each_part_s_inputs_and_targets():
    _, test = windows(np.arange(20)).split([2 / 3, 1 / 3])
    timeline = ask(nbfeed.inspect(test), "timeline")
    first, second = timeline["parts"]
    assert (timeline["start"], timeline["left_out"]) == ("2024-01-01", 1)
    assert (first["windows"], first["period"]) == (9, "2024-01-05 to 2024-01-14")
    assert (first["is_current"], second["is_current"]) == (False, True)
    spans = [first["inputs"], first["targets"], second["inputs"], second["targets"]]
    np.testing.assert_allclose(np.ravel(spans) * 20, [0, 12, 4, 14, 10, 18, 14, 20])


def test_a_plot_has_the_window_s_past_and_its_horizon():
    widget = nbfeed.inspect(windows(np.where(np.arange(20) == 5, np.nan, np.arange(20))))
    page = ask(widget, "window_plots", number=1, start=0, line=0)
    plot = page["plots"][0]
    assert (page["lines"], plot["row"], plot["extent"]) == (["sales", "price"], 3, "3 to 8")
    assert [height for _, height in plot["past"] + plot["future"]] == [0, 20, None, 60, 80, 100]
    assert (plot["series"], plot["period"]) == ("a", "2024-01-04 to 2024-01-09")
    assert ask(widget, "window_plots", number=1, start=0, line=1)["plots"][0]["future"] == []


@pytest.mark.parametrize("by", [None, "shop"])
def test_series_with_no_times_or_target_are_shown(by):
    feed = nbfeed.Feed({"shop": np.arange(20) // 10, "x": np.ones((20, 2))}).window(3, by=by)
    widget = nbfeed.inspect(feed)
    assert ask(widget, "timeline")["end"] == ("90%" if by else "step 19")
    assert "x[1]" in ask(widget, "window_plots", number=0, start=0, line=0)["lines"]


def test_windows_are_not_offered_the_encoding_of_a_plain_table():
    widget = nbfeed.inspect(nbfeed.Feed(np.array(list("abcabcabc"))).window(3))
    assert not ask(widget, "state")["offers_preprocessing"]


def test_other_rows_have_neither():
    widget = nbfeed.inspect(np.ones((5, 3)))
    assert ask(widget, "timeline") is None
    assert ask(widget, "window_plots", number=0, start=0, line=0) is None


def test_the_header_counts_the_windows_of_the_part_and_of_the_whole():
    train, _ = (whole := windows(np.arange(20))).split([2 / 3, 1 / 3])
    facts = [ask(nbfeed.inspect(feed), "state")["facts"][0] for feed in (whole, train)]
    assert facts == ["15 windows", "9 windows in this part of a split, from 15 in all"]


def test_the_floats_in_a_window_have_six_digits():
    page = ask(nbfeed.inspect(windows(1000 + np.arange(1, 21) / 7)), "page")
    assert shown(page)["past_sales"][0] == "[1000.14, 1000.29, 1000.43, 1000.57]"
