from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.records import record_files_in
from support.tools import codes
from support.views import (
    ask,
    assert_code_reproduces,
    export,
    handle,
    handles,
    refused,
    shown,
    viewer,
)

import nbfeed


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_large_file_shows_its_head_at_once_and_says_what_its_statistics_cover(compression):
    x = {"n": np.arange(30_000), "pad": [bytes(1000)] * 30_000}
    nbfeed.write_tfrecord(
        "big",
        x | {"noise": np.random.default_rng(0).random((30_000, 40))},
        compression=compression,
        ignore=["lossy-float"],
    )
    widget = nbfeed.inspect("big")
    assert "the first 20 records" in repr(widget)
    assert widget.report.ok
    assert shown(ask(widget, "page", start=29_998))["n"] == ["29998", "29999"]
    assert ask(widget, "summaries", columns=handles(widget))[0]["coverage"].endswith(
        "of 30,000 rows"
    )


def test_examples_among_other_records_keep_their_places(tf):
    with tf.io.TFRecordWriter("mixed") as writer:
        for record in (1, b"\xff", 2):
            writer.write(
                record if record == b"\xff" else nbfeed.create_example(n=record).SerializeToString()
            )
    assert shown(ask(nbfeed.inspect("mixed"), "page")) == {
        "n": ["1", "None", "2"],
        "record": ["None", r"b'\xff'", "None"],
    }


def test_every_corpus_file_opens(corpus):
    paths = record_files_in(corpus)
    assert paths
    for path in paths:
        widget = nbfeed.inspect(path)
        assert set(codes(widget.report, "error")) <= {"not-example", "empty-input"}
        assert codes(widget.report) == codes(nbfeed.check(path))
        assert ask(widget, "state")["rows"] == len(nbfeed.open_tfrecord(path))
        assert all(
            ask(widget, "detail", column=s["handle"])
            for s in ask(widget, "summaries", columns=handles(widget))
        )
        if not ask(widget, "state")["rows"]:
            continue
        view = ask(widget, "example", row=0)
        assert (
            sum(span["size"] for line in view["lines"] for span in line["spans"]) == view["bytes"]
        )


@pytest.mark.slow
def test_a_file_too_large_for_memory_is_batched_from_disk():
    nbfeed.write_tfrecord(
        "t", nbfeed.Feed({"pad": [bytes(1_000_000)] * 10}, range(10), num_epochs=56)
    )
    assert Path("t").stat().st_size > 512 << 20
    widget = nbfeed.inspect("t", batch_size=4, shuffle=True, seed=0)
    assert widget.report.ok
    page = ask(widget, "batch", number=139)["stages"][0]["page"]
    assert shown(page)["target"] == [str(row % 10) for row in widget.feed.rows(139)]
    assert "each mix from a sample of its batch" in ask(widget, "feed_map")["notes"]
    assert ask(widget, "estimate", in_batch_order=False)["plain"] == "560 MB"


def test_the_options_that_records_were_opened_with_still_apply(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "t"
    nbfeed.write_tfrecord(path, {"a": [1, 2, 3], "b": [4, 5, 6]})
    path.write_bytes(path.read_bytes()[:-3])
    assert "truncated-record" in refused(nbfeed.inspect(path), "batch", number=0)
    assert nbfeed.inspect(path).feed is None
    widget = nbfeed.inspect(nbfeed.open_tfrecord(path, on_error="skip", columns=["b"]))
    assert codes(widget.report, "warning") == ["truncated-record"]
    assert shown(ask(widget, "page")) == {"b": ["4", "5"]}
    assert export(widget, "out")["phase"] == "done"
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        assert_code_reproduces(widget)


def test_a_file_s_target_is_chosen_in_the_widget_and_its_raw_columns_can_become_lists(
    tmp_path_factory,
):
    path = tmp_path_factory.mktemp("in") / "t"
    nbfeed.write_tfrecord(
        path, {"a": np.arange(40) / 2, "b": np.arange(40) // 20}, encodings={"a": "raw"}
    )
    with pytest.raises(ValueError, match="which is not in x"):
        nbfeed.inspect(path, "c")
    widget = nbfeed.inspect(path)
    ask(widget, "choose_target", column=handle(widget, "b"))
    assert codes(widget.report) == ["sorted-target"]
    assert ask(widget, "set_encoding", column=handle(widget, "a"), encoding=None)["fixes"] == [
        "Store 'a' as a list"
    ]
    export(widget, "out")
    assert [(f.raw, f.target) for f in nbfeed.open_tfrecord("out").schema.values()] == [
        (False, False),
        (False, True),
    ]
    assert_code_reproduces(widget)


def test_a_table_file_that_cannot_be_read_opens_on_the_reason():
    Path("t.csv").write_text("a;b\n1,5;2\n2,5;3\n")
    widget = nbfeed.inspect("t.csv")
    assert (codes(widget.report), widget.feed) == (["misread-table"], None)


def test_a_file_is_exported_again_as_it_was_stored():
    x = {
        "exact": [0.1, 0.2],
        "absent": [0.5, None],
        "when": pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
    }
    nbfeed.write_tfrecord("a", x, encodings={"exact": "raw"}, ignore=["missing-values"])
    export(nbfeed.inspect(nbfeed.open_tfrecord("a")), "b")
    assert Path("b").read_bytes() == Path("a").read_bytes()
    assert str(nbfeed.read_tfrecord("b")["when"].dt.tz) == "Asia/Tokyo"


def test_parse_code_for_a_damaged_file_warns_and_runs(tf):
    (path,) = nbfeed.write_tfrecord("cut.tfr", {"a": np.arange(5)}).paths
    assert "Warning" not in ask(viewer(path), "parse_code")
    path.write_bytes(path.read_bytes()[:-3])
    exec(code := ask(viewer(path), "parse_code"), scope := {})
    assert code.startswith("# Warning")
    assert [int(x["a"]) for x in scope["dataset"]] == [0, 1, 2, 3]
