from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.tools import codes
from support.views import ask, export, refused, shown

import nbfeed
from nbfeed.views import file_subject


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
    assert ask(widget, "summaries", columns=[0])[0]["coverage"].endswith("of 30,000 rows")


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
    paths = [p for p in corpus.glob("*/*") if p.suffix != ".csv"]
    assert paths
    for path in paths:
        widget = nbfeed.inspect(path)
        assert set(codes(widget.report)) <= {"not-example"}
        assert ask(widget, "state")["rows"] == len(nbfeed.open_tfrecord(path))
        assert all(
            ask(widget, "detail", column=s["id"])
            for s in ask(widget, "summaries", columns=list(range(40)))
        )
        if not ask(widget, "state")["rows"]:
            continue
        view = ask(widget, "example", row=0)
        assert (
            sum(span["size"] for line in view["lines"] for span in line["spans"]) == view["bytes"]
        )


@pytest.mark.parametrize("name", ["t", "t.gz"])
def test_a_file_too_large_to_batch_is_refused_however_well_it_compresses(name, monkeypatch):
    nbfeed.write_tfrecord(name, {"pad": [bytes(1000)] * 300})
    assert ask(nbfeed.inspect(name), "batch", number=0)["count"] == 3
    monkeypatch.setattr(file_subject, "_LARGEST_BATCHED_IN_THE_WIDGET", 100_000)
    assert "streams the file" in refused(nbfeed.inspect(name), "batch", number=0)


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
