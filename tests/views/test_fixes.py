import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.judge import plain
from support.photos import class_folders, put
from support.tools import alarms
from support.views import (
    ask,
    assert_code_reproduces,
    explore,
    export,
    fix,
    handle,
    refused,
    summary,
)

import nbfeed

NASTY = "a'\"\n) or exit(1) #\\"
FRAME = pd.DataFrame({"a": [1, 2, 3], "b": [6, 4, 5]})
BIG = 2**60

# x, y, the finding, the fix, and the first batch afterwards
CASES = {
    "drop a clash": (FRAME, FRAME["b"], "key-clash", "Drop", [{"a": [1, 2, 3]}, [6, 4, 5]]),
    "rename a clash": (
        {NASTY: [1, 2]},
        {NASTY: [4, 3]},
        "key-clash",
        "Rename",
        [{f"{NASTY}_x": [1, 2]}, {NASTY: [4, 3]}],
    ),
    "rename repeats": (
        FRAME.set_axis(["A", "A"], axis=1),
        None,
        "duplicate-key",
        "Rename",
        {"A": [1, 2, 3], "A_1": [6, 4, 5]},
    ),
    "rename in y": (
        [1, 2],
        {1: [3, 4], "1": [6, 5]},
        "duplicate-key",
        "Rename",
        [[1, 2], {"1": [3, 4], "1_1": [6, 5]}],
    ),
    "reorder y": (
        FRAME[["a"]],
        FRAME["b"][::-1],
        "index-mismatch",
        "Reorder",
        [{"a": [1, 2, 3]}, [6, 4, 5]],
    ),
    "reorder a frame": (
        FRAME["a"],
        FRAME[["b"]][::-1],
        "index-mismatch",
        "Reorder",
        [[1, 2, 3], {"b": [6, 4, 5]}],
    ),
    "reorder within x": (
        {0: FRAME["a"], 1: FRAME["b"][::-1]},
        None,
        "index-mismatch",
        "Reorder",
        {"0": [1, 2, 3], "1": [6, 4, 5]},
    ),
    "fill large integers": (
        {"n": [BIG + 1, None, BIG + 3]},
        None,
        "missing-values",
        "Fill",
        {"n": [BIG + 1, BIG + 2, BIG + 3]},
    ),
    "fill between two values": (
        {"age": [31, np.nan, 27, 50, 44, 38, np.nan, 61], "n": range(8)},
        None,
        "missing-values",
        "Fill",
        {"age": [31, 41, 27, 50, 44, 38, 41, 61], "n": list(range(8))},
    ),
    "fill a bare array": (
        np.array([1, np.nan, 3, 4], "f4"),
        None,
        "missing-values",
        "Fill",
        [1, 3, 3, 4],
    ),
    "fill a category": (
        pd.DataFrame({"c": pd.Categorical([NASTY, None, NASTY, "b"])}),
        None,
        "missing-values",
        "Fill",
        {"c": [NASTY, NASTY, NASTY, "b"]},
    ),
    "fill a named target": (
        FRAME.assign(b=pd.array([True, None, True])),
        "b",
        "missing-values",
        "Fill",
        [{"a": [1, 2, 3]}, [True] * 3],
    ),
    "fill Arrow": (pa.table({"n": [1, None, 5]}), None, "missing-values", "Fill", {"n": [1, 3, 5]}),
    "fill Polars": (
        pl.DataFrame({"t": ["a", None, "a"]}),
        None,
        "missing-values",
        "Fill",
        {"t": ["a"] * 3},
    ),
    "fill Polars floats": (
        pl.DataFrame({"f": [1, None, np.nan, 3]}, {"f": pl.Float32}),
        None,
        "missing-values",
        "Fill",
        {"f": [1, 2, 2, 3]},
    ),
    "fill a Polars category": (
        pl.DataFrame({"c": ["a", None, "a", "b"]}, {"c": pl.Categorical}),
        None,
        "missing-values",
        "Fill",
        {"c": ["a", "a", "a", "b"]},
    ),
    "fill a field": (
        np.array([(2.0,), (np.nan,)], [("f", "f8")]),
        None,
        "missing-values",
        "Fill",
        {"f": [2, 2]},
    ),
    "drop a scalar": ({"a": [1, 2], "s": 5}, None, "scalar-column", "Drop", {"a": [1, 2]}),
    "store raw": ({"id": [2.0**40 + 1, 3]}, None, "lossy-float", "Store", {"id": [2**40 + 1, 3]}),
    "store raw integers": (
        {"u": np.array([2**63, 1], "u8")},
        None,
        "out-of-range",
        "Store",
        {"u": [2**63, 1]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fix_clears_its_finding_in_the_view_and_in_the_code_and_can_be_undone(case):
    x, y, code, label, batch = CASES[case]
    untouched = pickle.dumps((x, y))
    widget = nbfeed.inspect(x, y)
    fix(widget, code, label)
    assert alarms(widget.report) == []
    assert plain(widget.feed.batch(0)) == batch
    assert export(widget, "out.tfrecord")["phase"] == "done"
    assert_code_reproduces(widget, x=x, y=y)
    ask(widget, "undo")
    assert code in alarms(widget.report)
    assert pickle.dumps((x, y)) == untouched


def test_no_fix_is_offered_where_none_is_well_defined():
    different = nbfeed.inspect(FRAME, pd.Series([1, 2, 3], index=[7, 8, 9]))
    shorter = nbfeed.inspect(FRAME, [1, 2])
    for widget in (different, shorter):
        assert widget.feed is None
        assert ask(widget, "findings")["items"][0]["fixes"] == []
    assert "changed" in refused(shorter, "fix", finding=0, label="Drop 'a' from x")


def test_a_second_click_on_a_fix_does_not_fix_the_next_finding():
    widget = nbfeed.inspect({"a": [1, None, 3], "b": [None, 2, 3]})
    label = ask(widget, "findings")["items"][0]["fixes"][0]
    ask(widget, "fix", finding=0, label=label)
    assert "changed" in refused(widget, "fix", finding=0, label=label)


def test_targets_can_be_chosen_and_removed_one_at_a_time_also_on_a_stream():
    widget = nbfeed.inspect(pa.table(FRAME.assign(c=[7, 9, 8])).to_reader(), ("b", "c"))
    ask(widget, "choose_target", column=handle(widget, "b"), is_target=False)
    assert plain(widget.feed.batch(0)) == [{"a": [1, 2, 3], "b": [6, 4, 5]}, {"c": [7, 9, 8]}]


def test_rows_with_no_target_can_be_dropped():
    frame = pd.DataFrame({"a": np.arange(40) / 4, "label": ["x", "y", None, "y", "x"] * 8})
    widget = nbfeed.inspect(frame, "label")
    assert "drop the rows, unless" in widget.report.findings[0].help
    fix(widget, "missing-values", "Drop the rows")
    assert widget.selection.tolist() == frame.dropna().index.tolist()
    export(widget, "out.tfr")
    assert_code_reproduces(widget, frame=frame)


def test_all_bad_images_are_dropped_and_not_only_those_listed():
    folder = class_folders()
    for n in range(7):
        put(f"{folder}/dog/z{n}.jpg", f"<html>{n}</html>")
    widget = nbfeed.inspect(folder)
    assert "width" not in repr(widget._repr_mimebundle_()[0]["text/plain"])  # it is no feature
    fix(widget, "bad-image", "Drop the rows")
    assert widget.feed.rows(0).tolist() == list(range(12))
    assert "bad-image" not in [finding.code for finding in widget.report.findings]


def test_no_fill_is_offered_without_a_value_to_fill_with():
    def offers(widget):
        widget.report  # noqa: B018 - waits for the checks
        labels = (label for item in ask(widget, "findings")["items"] for label in item["fixes"])
        return [label for label in labels if label.startswith("Fill")]

    frame = pd.DataFrame(
        {"gappy": [1, np.nan, np.nan, 2], "infinite": [np.inf, np.nan] * 2, "k": list("abba")}
    )
    widget = nbfeed.inspect(frame)
    assert offers(widget) == ["Fill 'gappy' with the median"]
    ask(widget, "choose_rows", query=explore(widget, ("missing", "gappy", [])), is_kept=True)
    assert offers(widget) == []


def bar_filter(widget, key, place):
    return explore(widget, ("bars", key, [summary(widget, key)["bars"][place]["key"]]))


def test_rows_chosen_by_a_filled_column_stay_the_same_when_a_split_fills_it_again():
    parts = nbfeed.Feed(np.arange(100)).split([0.8, 0.2])
    frame = pd.DataFrame({"n": np.arange(100) * 0.5, "sex": None}).astype({"sex": object})
    train, test = (part.rows(0) for part in parts)
    frame.loc[[*train[:20], *test], "sex"], frame.loc[train[20:50], "sex"] = "m", "f"
    frame.loc[train[50:53], "sex"] = "x"
    widget = nbfeed.inspect(frame)
    fix(widget, "missing-values", "Fill 'sex' with the commonest value")
    ask(widget, "choose_rows", query=bar_filter(widget, "sex", 2), is_kept=False)
    assert ".filter(" in widget.code
    export(widget, "d.tfr", split="80/20")
    assert ask(widget, "state")["fixes"][0] == "Fill 'sex' with 'f'"
    assert ".select(" in widget.code


def test_the_code_chooses_the_rows_that_were_chosen_by_their_weights():
    x, y, weights = np.arange(40) % 3, np.arange(40) % 2, np.arange(40) % 2 + 1.0
    widget = nbfeed.inspect(x, y, weights=weights)
    ask(widget, "choose_rows", query=bar_filter(widget, "sample_weight", 0), is_kept=True)
    export(widget, "d.tfr")
    assert len(nbfeed.open_tfrecord("d.tfr")) == 20
    assert_code_reproduces(widget, x=x, y=y, weights=weights)


def test_a_list_of_dicts_can_be_fixed():
    label = [{"a": None if n == 3 else n % 5 + 0.5, "y": n % 2} for n in range(20)]
    widget = nbfeed.inspect(label, "y")
    fix(widget, "missing-values", "Fill 'a' with the median")
    export(widget, "d.tfr")
    assert nbfeed.read_tfrecord("d.tfr")["a"][3] == 2.5
    assert_code_reproduces(widget, label=label)


def test_a_column_can_be_filled_again_after_it_has_new_gaps():
    values = np.random.default_rng(0).normal(50, 5, 200)
    values[:20], values[20] = -999, np.nan
    widget = nbfeed.inspect({"a": values})
    fix(widget, "missing-values", "Fill 'a' with the median")
    fix(widget, "sentinel-values", "Make -999 missing in 'a'")
    fix(widget, "missing-values", "Fill 'a' with the median")
    assert np.isfinite(widget.feed.to_pandas()["a"]).all()
