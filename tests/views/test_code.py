import numpy as np
import pandas as pd
import pytest
from support.judge import plain
from support.views import ask, assert_code_reproduces, export, fix, handle

import nbfeed

FRAME = pd.DataFrame({"a": [1, 2, 3], "b": [6, 4, 5]})


@pytest.mark.parametrize("in_batch_order", [False, True])
@pytest.mark.parametrize(
    "kind", ["data", "plain feed", "feed", "file", "function", "unseeded function"]
)
def test_code_reproduces_the_controls_and_the_export(kind, in_batch_order, tmp_path_factory):
    table = {"a": np.arange(10) / 2, "b": np.arange(10) % 3}
    path = tmp_path_factory.mktemp("in") / "it's.tfrecord"
    nbfeed.write_tfrecord(path, table, "b")
    feed = nbfeed.Feed(table, "b", batch_size=3, shuffle=True).shard(2, 1)
    inspected = {
        "data": table,
        "feed": feed.map(lambda x, y: ({"a": x["a"] - x["a"].min()}, y)),
        "plain feed": feed,
        "unseeded function": lambda: nbfeed.Feed(table, "b", shuffle=True).shard(2, 1),
        "file": path,
        "function": lambda: feed,
    }[kind]
    widget = nbfeed.inspect(inspected)
    if kind == "data":
        ask(widget, "choose_target", column=handle(widget, "b"))
    if "function" not in kind:
        ask(
            widget, "set_options", batch_size="4", num_epochs="3", shuffle=True, drop_remainder=True
        )
    ask(
        widget,
        "set_encoding",
        column=ask(widget, "estimate", in_batch_order=False)["columns"][0]["handle"],
        encoding="raw",
    )
    assert (
        export(widget, "it's.tfr", shards="2", compression="zlib", in_batch_order=in_batch_order)[
            "phase"
        ]
        == "done"
    )
    once = 10 if kind in ("data", "file") else 5
    fed = sum(len(y) for _, y in widget.feed.epoch(0)) if "function" in kind else once * 3 // 4 * 4
    assert len(nbfeed.open_tfrecord("it's.tfr")) == (fed if in_batch_order else once)
    assert_code_reproduces(widget, inspected=inspected, table=table, feed=feed)


@pytest.mark.filterwarnings("error", "ignore:Deprecated in traitlets")  # by old widgets
@pytest.mark.parametrize("replicas", [1, 2, 150])
def test_weights_leave_a_feed_s_other_options_as_they_are(replicas):
    values, weights = np.arange(1281), np.arange(1281) / 2
    options = {"batch_size": 427, "num_epochs": 2, "shuffle": True, "seed": 3}
    feed = nbfeed.Feed(values, values % 2, **options).replica(replicas, 0)
    widget = nbfeed.inspect(feed, weights=weights)
    assert plain(list(widget.feed)) == plain([(x, y, x / 2) for x, y in feed])
    export(widget, "out", in_batch_order=True)
    assert_code_reproduces(widget, feed=feed, weights=weights)


def test_code_uses_the_caller_s_names_and_rebinds_none_of_them():
    fixed_x = FRAME
    widget = nbfeed.inspect(fixed_x, FRAME["b"])
    fix(widget, "key-clash", "Drop")
    scope = {"FRAME": FRAME, "fixed_x": FRAME, "y": "the user's own"}
    exec(widget.code, scope)
    assert scope["feed"].batch(0)[1].tolist() == FRAME["b"].tolist()
    assert scope["y"] == "the user's own"
    assert scope["fixed_x"] is scope["FRAME"] is FRAME


def test_code_holds_an_export_only_while_it_would_write_the_same():
    result = pd.DataFrame({"a": [1, None, 3], "b": [None, 2, 3]})
    widget = nbfeed.inspect(result)
    export(widget, "out")
    ask(widget, "set_options", batch_size="2")
    assert "result_1 = nbfeed.write_tfrecord('out', result)" in widget.code
    fix(widget, "missing-values", "Fill")
    assert "write_tfrecord" not in widget.code
    assert export(widget, "out")["phase"] == "exists"
    assert "write_tfrecord" not in widget.code


@pytest.mark.parametrize("index", [None, np.arange(60) % 7])
def test_code_picks_the_same_rows_as_a_sample_did(index):
    df = pd.DataFrame({"a": np.arange(60), "b": np.arange(60) / 4}, index)
    for widget in (
        nbfeed.inspect(df.sample(20)),
        nbfeed.inspect(df.dropna().sample(20, replace=True)[["b"]]),
        nbfeed.inspect(df.sample(frac=1).reset_index(drop=True), "a"),
        nbfeed.inspect(df.iloc[np.random.permutation(60)]["b"]),
    ):
        exec(widget.code, scope := {"df": df})
        assert plain(list(scope["feed"])) == plain(list(widget.feed))


def test_code_repeats_an_argument_only_if_it_would_give_the_same_data():
    df, rng = FRAME, np.random.default_rng(0)
    seeded = nbfeed.inspect(df.sample(2, random_state=0))
    assert "= df.sample(2, random_state=0)" in seeded.code
    seeded = nbfeed.inspect(np.random.default_rng(1).normal(size=3))
    assert "normal(size=3)" in seeded.code
    for widget in (
        nbfeed.inspect(df.sample(2) * 10),
        nbfeed.inspect(rng.normal(size=3)),
        nbfeed.inspect(np.random.normal(size=3)),
    ):
        assert "inspected_x =" not in widget.code
        assert "drawn at random" in widget.code


def test_only_the_call_of_inspect_is_parsed(tmp_path):
    source = "é = 'é'; widget = nbfeed.inspect(\n    df[['a']],  # é\n)\n"
    (path := tmp_path / "script.py").write_text(source + "not Python (", encoding="utf-8")
    exec(compile(source, path, "exec"), scope := {"nbfeed": nbfeed, "df": FRAME})
    assert "inspected_x = df[['a']]" in scope["widget"].code


def test_the_code_does_not_pop_a_column_again():
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1]})
    code = nbfeed.inspect(frame, frame.pop("y")).code
    assert "pop" not in code
    assert "# Set inspected_y to what was passed" in code
