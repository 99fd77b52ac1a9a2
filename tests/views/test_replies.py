import base64
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.tools import codes
from support.views import ask, export, refused, shown

import nbfeed

ODD = {
    "nothing": ({}, None),
    "no rows": (pd.DataFrame({"a": [], "t": pd.array([], "string")}), "t"),
    "scalars": ({"a": 1, "b": None}, 3),
    "lengths": ({"a": [1, 2, 3], "e": []}, [1]),
    "mixed": ({"m": [1, "a", {}], "c": np.ones(3, complex)}, [1, "a", None]),
    "gaps": ({"n": [None] * 3, "f": [np.nan] * 3, "i": [np.inf, -np.inf, 1e308]}, [None] * 3),
    "extremes": (
        {"f": [-1.7e308, 1.7e308, *range(30)], "i": [-(2**63), 2**63 - 1, *range(30)]},
        None,
    ),
    "shapes": (
        {
            "r": [[1], [], None],
            "z": np.ones((3, 0)),
            "t": [["a", "b"]] * 3,
            "g": [np.ones((2, 2)), None, np.ones((2, 2))],
        },
        np.eye(3),
    ),
    "ragged target": ({"a": [1, 2]}, [[1], [1, 2]]),
    "times": (
        {
            "z": pd.date_range("2020", periods=30, tz="CET"),
            "d": np.arange(30).astype("m8[s]"),
            "x": [Decimal("1.5")] * 30,
        },
        np.arange(30).astype("M8[D]"),
    ),
    "text": (
        {"\udcff\x1b": ["", " ", "\x00"], "": [b"\x89PNG\r\n\x1a\n", b"", b"\xff\xd8\xff"]},
        ["a", None, "a"],
    ),
    "half": (
        {
            "h": np.arange(40).astype("f2"),
            "p": np.full((40, 8, 8), np.nan),
            "b": np.ones((40, 9), bool),
        },
        np.arange(40) / 7,
    ),
}


def pixels(cell):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(cell["image"].split(",")[1]))))


@pytest.mark.parametrize("case", ODD)
def test_every_tab_answers_for_odd_data_or_names_a_finding(case):
    widget = nbfeed.inspect(*ODD[case])
    columns = [column["id"] for column in ask(widget, "page")["columns"]]
    assert len(ask(widget, "summaries", columns=columns)) == len(columns)
    for column in columns:
        assert ask(widget, "detail", column=column)["statistics"]
    assert ask(widget, "findings")["total"] == len(widget.report.findings)
    requests = [("batch", {"number": 0}), ("feed_map", {}), ("estimate", {"as_fed": True})]
    for method, params in requests + [("example", {"row": 0})] * bool(ask(widget, "state")["rows"]):
        reply = widget._session.answer(method, params)
        assert "result" in reply or (reply["error"].startswith("error[") and not widget.report.ok)
        json.dumps(reply, allow_nan=False, ensure_ascii=False).encode()


@given(st.integers(1, 40), st.integers(1, 25), st.integers(1, 3), st.booleans(), st.booleans())
def test_the_batch_on_screen_is_the_batch_that_iteration_yields(rows, size, epochs, shuffle, drop):
    x = {"id": np.arange(rows) + 2**60}
    widget = nbfeed.inspect(
        x, x["id"] % 3, batch_size=size, num_epochs=epochs, shuffle=shuffle, drop_remainder=drop
    )
    batches, drawn = list(widget.feed), ask(widget, "feed_map")
    assert len(drawn["batches"]) == len(batches) == ask(widget, "batch", number=0)["count"]
    for number, (features, target) in enumerate(batches):
        pages = [
            ask(widget, "batch", number=number, start=at)["stages"][0]["page"]
            for at in range(0, len(target), 10)
        ]
        assert [text for page in pages for text in shown(page)["id"]] == list(
            map(str, features["id"])
        )
        assert [int(row) for page in pages for row in page["labels"]] == list(
            features["id"] - 2**60
        )
        assert pages[0]["columns"][0]["type"] == f"int64 {target.shape}"
        assert drawn["batches"][number]["counts"] == [
            (target == int(c)).sum() for c in drawn["classes"]
        ]


def test_the_map_shows_sorted_classes_epochs_and_the_short_last_batch():
    one_hot = np.eye(2)[[0] * 5 + [1] * 5]
    drawn = ask(nbfeed.inspect(np.arange(10), one_hot, batch_size=8, num_epochs=2), "feed_map")
    assert [batch["counts"] for batch in drawn["batches"]] == [[5, 3], [5, 3], [0, 4]]
    assert drawn["epochs"] == [10 / 24]


def test_labels_of_shape_n_by_1_are_shown_as_such():
    page = ask(nbfeed.inspect({"a": [1, 2]}, np.array([[0], [1]])), "batch", number=0)["stages"][0][
        "page"
    ]
    assert (page["columns"][0]["type"], shown(page)["target"]) == ("int64 (2, 1)", ["[0]", "[1]"])


def test_a_mapped_feed_shows_before_and_after_and_a_failing_map_is_told():
    feed = nbfeed.Feed({"a": np.array([2, 4], "f4")})
    before, after = ask(
        nbfeed.inspect(feed.map(lambda x: {"a": x["a"] / np.ones(2)})), "batch", number=0
    )["stages"]
    assert [stage["page"]["columns"][0]["type"] for stage in (before, after)] == [
        "float32 (2,)",
        "float64 (2,)",
    ]
    told = refused(nbfeed.inspect(feed.map(lambda x: x["b"])), "batch", number=0)
    assert told.startswith("KeyError: 'b'\nIn map(<lambda>), on batch 0")


def test_a_generator_s_batches_are_shown_for_each_host():
    def input_fn(params):
        while True:
            yield (
                {"host": np.full(2, params["context"].current_host + params["base"])},
                np.arange(2),
            )

    widget = nbfeed.inspect(input_fn, params={"base": 10}, batch_size=4, num_hosts=2, steps=5)
    ask(widget, "choose_host", host=1)
    batch = ask(widget, "batch", number=99)
    assert (batch["number"], shown(batch["stages"][0]["page"])["host"]) == (4, ["11", "11"])
    assert [one["counts"] for one in ask(widget, "feed_map")["batches"]] == [[1, 1]] * 5
    assert widget.feed is None
    assert "Only a Feed" in refused(widget, "estimate", as_fed=False)
    failing = nbfeed.inspect(lambda: 1 / 0)
    assert codes(failing.report) == ["input-fn-failed"]
    assert ask(failing, "feed_map")["batches"] == []


def test_statistics_equal_pandas_s():
    frame = pd.DataFrame(
        {"v": [4.0, np.nan, 1, 9, 2, 7], "k": list("aabbab")}, index=list("uvwxyz")
    )
    widget = nbfeed.inspect(frame, "k")
    detail = ask(widget, "detail", column=0)
    told, known = dict(detail["statistics"]), frame["v"].describe()
    for name in ("min", "25%", "75%", "max", "mean", "std"):
        assert float(told[name]) == pytest.approx(known[name], 1e-3)
    assert [float(g["mean"]) for g in detail["groups"]] == pytest.approx(
        list(frame.groupby("k")["v"].mean()), 1e-3
    )
    assert detail["summary"]["missing"] == "16.7%"
    assert ask(widget, "page")["labels"] == list("uvwxyz")


def test_thumbnails_keep_colours_in_any_channel_order_and_encoding():
    image = np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8)
    png = io.BytesIO()
    Image.fromarray(image).save(png, "png")
    x = {"last": image[None], "first": np.moveaxis(image, 2, 0)[None], "png": [png.getvalue()]}
    for column in ask(nbfeed.inspect(x), "page")["columns"]:
        assert np.array_equal(pixels(column["cells"][0]), image)


def test_the_estimate_is_near_the_size_of_the_export_and_offers_gzip():
    random = np.random.default_rng(0)
    widget = nbfeed.inspect({f"column_{n}": random.integers(0, 9, 8000) for n in range(40)})
    estimate = ask(widget, "estimate", as_fed=False)
    assert estimate["is_worth_compressing"]
    for name, kind, unit in (("a.tfr", "plain", 1e6), ("a.tfr.gz", "compressed", 1e6)):
        export(widget, name)
        with open(name, "rb") as file:
            assert float(estimate[kind].split()[0]) * unit == pytest.approx(len(file.read()), 0.1)


@pytest.mark.parametrize(
    "make",
    [
        lambda r: pd.DataFrame(r.random((50, 2000))).mask(lambda f: f < 0.1),
        lambda r: {"cell": ["é" * 10_000_000, "b"], "bytes": [bytes(10_000_000), b""]},
        lambda r: {f"i{n}": r.integers(0, 256, (10, 64, 64, 4), np.uint8) for n in range(12)},
        lambda r: {
            f"{n}" + "\U0001f600" * 5000: ["\U0001f600" * 500, None] * 10 for n in range(45)
        },
    ],
    ids=["wide", "huge cell", "images", "long names"],
)
def test_what_a_notebook_saves_stays_under_300_kb(make):
    widget = nbfeed.inspect(make(np.random.default_rng(0)))
    saved = json.dumps([widget.get_state(), widget._repr_mimebundle_()], ensure_ascii=False)
    assert len(saved.encode()) < 300_000
    assert len(json.dumps(ask(widget, "example", row=0))) < 1_000_000


def test_the_static_forms_tell_the_verdict_and_keep_markup_as_text():
    data, _ = nbfeed.inspect({"<b>k": ["<script>", "b"]}, [1])._repr_mimebundle_()
    assert "&lt;script&gt;" in data["text/html"]
    assert "<b>k" not in data["text/html"]
    assert "length-mismatch" in data["text/html"]
    assert "error[length-mismatch]" in data["text/plain"]


def test_inspect_takes_ignore_and_names_an_unknown_option():
    assert codes(nbfeed.inspect({"a": [1, None, 2]}, ignore=["missing-values"]).report) == []
    with pytest.raises(TypeError, match=r"'epochs'.*num_epochs"):
        nbfeed.inspect({"a": [1]}, epochs=2)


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
