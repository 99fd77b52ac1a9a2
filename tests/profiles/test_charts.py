import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from support.customers import customers, planted

import nbfeed

TRAIN, OTHER = customers(2000), customers(1000, seed=1)


def shares(html, side):
    """Each bar's label and percentage, from its tooltip."""
    bars = re.findall(rf'title="([^"]*): ≈?([\d.]+)% of {side} rows"', html)
    return {unescape(label): float(share) for label, share in bars}


def test_bars_hold_the_shares_that_pandas_counts():
    html = nbfeed.compare(TRAIN[["age"]], OTHER[["age"]]).to_html()
    assert "<i>value</i>" in html
    assert "<i>share of rows</i>" in html
    for side, frame in (("training", TRAIN), ("other", OTHER)):
        bars = shares(html, side)
        assert sum(bars.values()) == pytest.approx(100, abs=0.5)
        for label, share in bars.items():
            low, high = map(int, label.split(" to "))
            assert share == pytest.approx(100 * frame["age"].between(low, high).mean(), abs=0.051)


def test_missing_values_and_each_infinity_have_their_own_bars():
    other = np.concatenate([OTHER["income"][:940], [np.nan] * 30, [np.inf] * 20, [-np.inf] * 10])
    html = nbfeed.compare(TRAIN["income"].to_numpy(), other).to_html()
    assert shares(html, "other").items() >= {"missing": 3, "inf": 2, "-inf": 1}.items()


def test_a_tiny_share_is_one_pixel_wide_and_no_share_has_no_width():
    html = nbfeed.compare(np.ones(1000), np.append(np.ones(999), np.nan)).to_html()
    assert re.findall(r'title="missing: .*?width:(\w+)px', html) == ["0", "1"]


def test_far_values_do_not_squeeze_the_rest_into_one_bar():
    other = OTHER[["age"]].mask(OTHER[["age"]] > 82, -999)
    bars = shares(nbfeed.compare(TRAIN[["age"]], other).to_html(), "training")
    assert max(bars.values()) < 50
    assert next(iter(bars.items()))[0].startswith("-999 to ")
    assert next(iter(bars.values())) == 0


def test_every_column_is_drawn_under_its_whole_name_in_order_of_shift():
    names = [f"a column whose name goes on for rather a long time, number {n}" for n in range(40)]
    train = pd.DataFrame(dict.fromkeys(names, np.arange(100)))
    html = nbfeed.compare(train, train + np.arange(40) * 2)._repr_html_()
    offsets = [html.rindex(f"{name}<" if f"{name}<" in html else f"{name} <") for name in names]
    assert offsets == sorted(offsets, reverse=True)


def test_only_a_profile_s_side_is_marked_as_an_estimate():
    assert "≈" not in nbfeed.compare(TRAIN, OTHER).to_html()
    html = nbfeed.compare(nbfeed.profile(TRAIN), OTHER).to_html()
    assert set(re.findall(r"≈[\d.]+% of (\w+)", html)) == {"training"}


def test_a_page_has_no_script_and_no_link_and_users_text_stays_text():
    text = '<script src="//x"></script>'
    train, other = (frame.rename(columns={"city": text}) for frame in (TRAIN, OTHER))
    other = planted(other, text, lambda _: text)
    pages = nbfeed.compare(train, other), nbfeed.check({text: [np.inf, 1]})
    for html in (*(page.to_html() for page in pages), nbfeed.profile(other)._repr_html_()):
        assert text in unescape(html)
        tags = set(re.findall(r"<(\w+)", html))
        assert tags.isdisjoint({"script", "a", "link", "img", "iframe"})
        assert "url(" not in html


def test_a_page_lists_all_findings():
    report = nbfeed.check({f"column {n}": [1, float("inf"), n] for n in range(60)})
    assert report.to_html().count("is infinite in row 1") == 60
