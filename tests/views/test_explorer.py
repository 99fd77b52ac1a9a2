"""Sorting, filtering and choosing rows, with pandas as the judge."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.judge import plain
from support.tools import wait_until
from support.views import (
    ask,
    assert_code_reproduces,
    explore,
    export,
    finding_filter,
    fix,
    handle,
    refused,
    shown,
    summary,
)

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning", "ignore:The inplace")

NASTY = "a'\"\n) or exit(1) #\\"


def column_of(values, dtype):
    cells = st.lists(st.one_of(st.none(), values, values), min_size=1, max_size=40)
    return cells.map(lambda listed: pd.Series(listed, dtype=dtype))


COLUMNS = st.one_of(
    column_of(st.floats(allow_nan=False), "float64"),
    column_of(st.floats(allow_nan=False, width=32), "float32"),
    column_of(st.integers(-20, 20).map(lambda n: n / 10), "float32"),
    column_of(st.integers(-(2**63), 2**63 - 1), "Int64"),
    column_of(st.integers(0, 255), "UInt8"),
    column_of(st.booleans(), "boolean"),
    column_of(st.text("abcXé '", max_size=2), object),
    column_of(st.sampled_from("zam"), pd.CategoricalDtype(list("zam"))),
    column_of(st.integers(0, 10**10).map(lambda n: pd.Timestamp(n, unit="s")), "datetime64[s]"),
    column_of(st.integers(-(10**9), 10**9).map(lambda n: pd.Timedelta(n, "ms")), "m8[ms]"),
).filter(lambda column: column.notna().any())


def messy(rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows).astype("f4"),
            "town": rng.choice(["Oslo", "Lima", NASTY], rows),
            "n": rng.permutation(rows),
            "label": rng.integers(0, 2, rows),
        }
    )
    frame.loc[::7, "age"] = np.nan
    return frame


@pytest.fixture(params=["frame", "feed", "plain file", "gzip shards"])
def widget(request):
    if request.param in ("frame", "feed"):
        data = messy() if request.param == "frame" else nbfeed.Feed(messy(), "label")
        return nbfeed.inspect(data, "label" if request.param == "frame" else None)
    name, shards = ("in.tfr", None) if request.param == "plain file" else ("in.tfr.gz", 3)
    nbfeed.write_tfrecord(name, messy(), "label", shards=shards)
    return nbfeed.inspect(name)


def bar(widget, key, label):
    return next(item["key"] for item in summary(widget, key)["bars"] if item["label"] == label)


@pytest.mark.slow
@given(COLUMNS, st.booleans())
def test_a_sort_gives_the_order_of_pandas(column, is_descending):
    widget = nbfeed.inspect(pd.DataFrame({"c": column}))
    explore(widget, sort="c", is_descending=is_descending)
    expected = column.sort_values(ascending=not is_descending, kind="stable").index
    assert widget.selection.tolist() == expected.tolist()


@pytest.mark.slow
@given(COLUMNS, st.data())
def test_bars_filter_the_rows_that_they_count_and_the_code_finds_the_same(column, data):
    frame = pd.DataFrame({"c": column, "n": range(len(column))})
    widget = nbfeed.inspect(frame)
    bars = summary(widget, "c")["bars"]
    assert sum(item["count"] for item in bars) == column.replace([np.inf, -np.inf], None).count()
    if not bars:
        return
    picked = data.draw(st.lists(st.sampled_from(bars), min_size=1, unique_by=lambda b: b["key"]))
    query = explore(widget, ("bars", "c", [item["key"] for item in picked]))
    rows = widget.selection.tolist()
    assert len(rows) == sum(item["count"] for item in picked)
    assert [item["selected"] for item in summary(widget, "c", query)["bars"]] == [
        item["count"] if item in picked else 0 for item in bars
    ]
    if 0 < len(rows) < len(frame):
        ask(widget, "choose_rows", query=query, is_kept=True)
        assert "feed.filter(" in widget.code
        exec(widget.code, scope := {"frame": frame})
        assert scope["feed"].rows(0).tolist() == rows


def test_filters_combine_and_every_other_distribution_follows(widget):
    frame = messy()
    query = explore(
        widget,
        ("bars", "town", [bar(widget, "town", "Lima")]),
        ("bars", "age", [bar(widget, "age", f"{n} to {n + 4}") for n in (20, 25, 30, 60)]),
        sort="n",
        is_descending=True,
    )
    left = frame[(frame.town == "Lima") & (frame.age.between(20, 34) | frame.age.between(60, 64))]
    left = left.sort_values("n", ascending=False)
    assert widget.selection.tolist() == left.index.tolist()
    explored = ask(widget, "explore", query=query)
    assert explored["labels"] == ["town: Lima", "age: 20 to 34, 60 to 64"]
    assert (explored["shown"], explored["total"]) == (len(left), 300)
    page = ask(widget, "page", start=3, count=5, query=query)
    assert shown(page)["n"] == [str(n) for n in left.n[3:8]]
    assert ask(widget, "locate", row=int(left.index[6]), query=query) == 6
    bars = summary(widget, "label", query)["bars"]
    assert [item["selected"] for item in bars] == np.bincount(left.label).tolist()
    assert [item["count"] for item in bars] == np.bincount(frame.label).tolist()


def test_a_search_is_for_plain_text_in_any_case(widget):
    explore(widget, ("text", None, [") OR exit("]))
    assert widget.selection.tolist() == np.flatnonzero(messy().town == NASTY).tolist()
    explore(widget, ("text", None, [".*"]))
    assert widget.selection.tolist() == []


@pytest.mark.parametrize("is_kept", [True, False])
def test_chosen_rows_apply_to_the_feed_the_export_and_the_code_until_undone(widget, is_kept):
    frame, before = messy(), widget.report
    query = explore(widget, ("missing", "age", []), ("text", None, [NASTY]))
    ask(widget, "choose_rows", query=query, is_kept=is_kept)
    left = frame[(frame.age.isna() & (frame.town == NASTY)) == is_kept]
    assert widget.selection.tolist() == left.index.tolist()
    assert np.concatenate([x["n"] for x, _ in widget.feed]).tolist() == left.n.tolist()
    assert export(widget, "out.tfr")["phase"] == "done"
    assert nbfeed.read_tfrecord("out.tfr")["n"].tolist() == left.n.tolist()

    is_feed = widget._session.model.checks.is_of_feed
    code = widget.code.replace("'out.tfr'", "'again.tfr'")
    exec(code, scope := {"data": nbfeed.Feed(frame, "label") if is_feed else frame})
    assert plain([y for _, y in scope["feed"]]) == plain([y for _, y in widget.feed])
    assert nbfeed.read_tfrecord("again.tfr")["n"].tolist() == left.n.tolist()
    ask(widget, "undo")
    assert (len(widget.selection), widget.report) == (300, before)


def test_rows_chosen_by_a_value_that_is_then_filled_stay_the_same_rows():
    frame = messy()
    widget = nbfeed.inspect(frame, "label")
    query = explore(widget, ("bars", "age", [bar(widget, "age", "50 to 54")]))
    ask(widget, "choose_rows", query=query, is_kept=False)
    fix(widget, "missing-values", "Fill")
    left = frame[~frame.age.between(50, 54)]
    assert (
        widget.feed.batch(0)[0]["age"].tolist() == left.age.fillna(left.age.median())[:128].tolist()
    )
    export(widget, "out.tfr")
    assert_code_reproduces(widget, frame=frame)


FAULTS = {
    "missing-values": ({"f": [np.nan, 0.5] * 177}, range(0, 354, 2)),
    "non-finite": ({"f": [0.5, np.inf, -np.inf] * 9}, [n for n in range(27) if n % 3]),
    "out-of-range": ({"u": np.array([1, 2**63] * 9, "u8")}, range(1, 18, 2)),
    "mixed-types": ({"m": [1, 2, 3, "x"] * 9}, range(3, 36, 4)),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_finding_is_a_filter_for_all_of_its_rows(code):
    data, rows = FAULTS[code]
    widget = nbfeed.inspect(data)
    explore(widget, finding_filter(widget, code))
    assert widget.selection.tolist() == list(rows)
    finding = next(f for f in ask(widget, "findings")["items"] if f["code"] == code)
    assert finding["columns"] == [handle(widget, *data)]


def test_duplicates_are_shown_beside_their_originals_and_can_be_dropped():
    frame = messy().iloc[[*range(300), 200, 5, 200]].reset_index(drop=True)
    widget = nbfeed.inspect(frame, "label")
    explore(widget, finding_filter(widget, "duplicate-rows"))
    assert widget.selection.tolist() == [5, 301, 200, 300, 302]
    fix(widget, "duplicate-rows", "Drop the repeats")
    assert widget.selection.tolist() == frame.drop_duplicates().index.tolist()
    export(widget, "out.tfr")
    assert_code_reproduces(widget, frame=frame)


def test_dropping_a_column_removes_its_filter_with_a_note():
    widget = nbfeed.inspect(messy(), "label")
    query = explore(widget, ("missing", "age", []), sort="age")
    fix(widget, "missing-values", "Drop")
    explored = ask(widget, "explore", query=query)
    assert (explored["shown"], explored["query"]["sort"]) == (300, None)
    assert explored["note"] == "Removed 1 filter that no longer applied."


CHANGES = {
    "a value": lambda frame: frame.__setitem__("n", frame.n.mask(frame.index == 250, -1)),
    "a cell": lambda frame: frame.iloc.__setitem__((299, 1), "Rome"),
    "a column": lambda frame: frame.pop("town"),
    "the target": lambda frame: frame.pop("label"),
    "rows": lambda frame: frame.dropna(inplace=True),
    "the order": lambda frame: frame.sort_values("n", inplace=True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_place_is_reported_and_a_refresh_follows_it(change):
    widget = nbfeed.inspect(frame := messy(), "label")
    CHANGES[change](frame)
    assert "The data has changed" in refused(widget, "page", start=10)
    assert ask(widget, "state")["has_changed"]
    if change == "the target":
        assert "'label'" in refused(widget, "refresh")
        return
    assert ask(widget, "refresh")["rows"] == len(frame)
    assert shown(ask(widget, "page", start=245))["n"] == [str(n) for n in frame.n[245:255]]


def test_a_search_is_removed_once_a_fix_has_dropped_the_only_text_column():
    widget = nbfeed.inspect({"n": np.arange(200), "unit": ["kg"] * 200})
    query = explore(widget, ("text", None, ["kg"]))
    fix(widget, "constant-column", "Drop")
    wait_until(lambda: ask(widget, "explore", query=query)["shown"] is not None)
    explored = ask(widget, "explore", query=query)
    assert (explored["shown"], explored["query"]["filters"]) == (200, [])
