import os

import numpy as np
import pytest
from support.arrays import random_array
from support.tfds import library, write_folder
from support.views import (
    ask,
    assert_code_reproduces,
    explore,
    export,
    fix,
    handle,
    refused,
    shown,
    viewer,
)

import nbfeed

PIXELS = [random_array("uint8", (10, 12, 3), seed) for seed in range(3)]


@pytest.fixture
def foreign_file(tmp_path):
    """Tensors, pixels beside their size, and floats that nothing explains."""
    examples = nbfeed.to_examples(
        {"t": np.int8([[1, 2], [3, 4], [5, 6]])}, encodings={"t": "tensor"}
    )
    columns = {
        "t": [item.features.feature["t"].bytes_list.value[0] for item in examples],
        "image_raw": [item.tobytes() for item in PIXELS],
        "height": [10] * 3,
        "width": [12] * 3,
        "blob": [np.full(16, n + 0.1, "f4").tobytes() for n in range(3)],
    }
    nbfeed.write_tfrecord("theirs", columns)
    os.remove("_theirs.nbfeed.json")
    return tmp_path / "theirs"


def cells(view, key):
    return next(c["cells"] for c in ask(view, "page")["columns"] if c["key"] == key)


def read_by(line):
    return eval(line, {"nbfeed": nbfeed}).to_arrays()[0]


@pytest.mark.parametrize("opened", [nbfeed.inspect, viewer])
def test_recognised_arrays_are_shown_with_the_line_that_reads_them(foreign_file, opened):
    view = opened(foreign_file)
    assert shown(ask(view, "page"))["t"] == ["[1, 2]", "[3, 4]", "[5, 6]"]
    assert all("image" in cell for cell in cells(view, "image_raw"))
    x = read_by(ask(view, "state")["reading"]["line"])
    np.testing.assert_array_equal(x["image_raw"], PIXELS)
    assert (x["t"].dtype, type(x["blob"][0])) == (np.int8, bytes)


def test_the_widget_feeds_bytes_until_arrays_are_chosen(foreign_file):
    widget = nbfeed.inspect(foreign_file)
    assert isinstance(widget.feed.batch(0)["t"][0], bytes)
    assert ask(widget, "read_arrays")["reading"] is None
    assert "already" in refused(widget, "read_arrays")
    ask(widget, "read_arrays", column=handle(widget, "blob"), dtype="float32", shape="4, 4")
    assert [widget.feed.batch(0)[key].shape for key in ("t", "blob")] == [(3, 2), (3, 4, 4)]
    scope = {}
    exec(widget.code, scope)
    assert scope["feed"].batch(0)["blob"].shape == (3, 4, 4)
    for _ in range(2):
        ask(widget, "undo")
    assert isinstance(widget.feed.batch(0)["t"][0], bytes)


@pytest.mark.parametrize("opened", [nbfeed.inspect, viewer])
def test_a_raw_is_previewed_with_shapes_that_fit(foreign_file, opened):
    view = opened(foreign_file)
    place = {"row": 2, "column": handle(view, "blob")}
    assert ask(view, "cell", **place)["may_be_raw"]

    def preview(dtype, shape):
        return ask(view, "preview_raw", **place, dtype=dtype, shape=shape)

    assert preview("float32", "")["shapes"][0] == "4, 4"
    for shape in preview("uint16", "")["shapes"]:
        assert preview("uint16", shape)["problem"] is None
    good = preview("float32", "4x4")
    assert good["value"]["lines"][0]["values"] == ["2.1"] * 4
    assert read_by(good["line"])["blob"].shape == (3, 4, 4)
    assert (
        "holds 64 bytes, but float32 of shape (5,) takes 20" in preview("float32", "5")["problem"]
    )
    assert "'nothing'" in preview("float32", "nothing, 2")["problem"]


def test_a_raw_that_only_some_records_fit_becomes_a_finding():
    nbfeed.write_tfrecord("t", {"x": [bytes(4), bytes(5)]})
    widget = nbfeed.inspect("t")
    ask(widget, "read_arrays", column=handle(widget, "x"), dtype="uint8", shape="4")
    assert (widget.report.findings[0].code, widget.report.findings[0].rows) == (
        "bad-encoding",
        (1,),
    )


def test_a_tfds_shard_is_shown_with_its_features_and_class_names(tmp_path):
    f = library().features
    features = {
        "label": f.ClassLabel(names=["cat", "<b>"]),
        "v": f.Tensor(shape=(1,), dtype=np.int8, encoding="zlib"),
    }
    folder = write_folder(tmp_path, features, {"train": [{"label": 1, "v": np.int8([7])}]})
    view = viewer(*folder.glob("*.tfrecord-*"))
    assert (cells(view, "label")[0]["class_name"], cells(view, "v")[0]["text"]) == (
        "<b>",
        "[7]",
    )
    assert ask(view, "state")["reading"]["line"] == "nbfeed.open_tfrecord('.', split='train')"
    widget = nbfeed.inspect(nbfeed.open_tfrecord(folder, split="train"))
    assert "nbfeed.open_tfrecord('toy/1.0.0', split='train')" in widget.code


@pytest.mark.parametrize(
    ("cells", "code", "label", "note"),
    [
        (
            [PIXELS[0], PIXELS[1][:, :9]],
            "shape-mismatch",
            "as PNG",
            "a PNG file: uint8 (10, 12, 3)",
        ),
        ([np.ones((1, 2)), np.ones((2, 1))], "shape-mismatch", "as tensors", "float64 (1, 2)"),
        ([[[1], [2, 3]], [[4]]], "shape-mismatch", "as a sequence", "each of its 2 steps"),
        (np.array([1j, 2j]), "unsupported-type", "as tensors", "a serialised tensor"),
    ],
)
def test_an_encoding_is_offered_as_a_fix(cells, code, label, note):
    data = {"x": cells, "n": [5, 3]}
    widget = nbfeed.inspect(data)
    fix(widget, code, f"Store 'x' {label}")
    assert widget.report.ok
    assert note in str([line.get("change") for line in ask(widget, "example", row=0)["lines"]])
    assert ask(widget, "estimate", in_batch_order=False)["columns"][0]["encoding"] != "list"
    assert export(widget, "t")["phase"] == "done"
    assert_code_reproduces(widget, data=data)
    again = nbfeed.inspect("t")
    column = handle(again, "x")
    for method, params in (
        ("detail", {"column": column}),
        ("summaries", {"columns": [column]}),
        ("batch", {"number": 0}),
        ("feed_map", {}),
    ):
        assert ask(again, method, **params)


def test_the_export_tab_offers_what_fits_each_column():
    widget = nbfeed.inspect({"image": np.stack(PIXELS), "n": [1, 2, 3], "word": list("abc")})
    listed = [c["encodings"] for c in ask(widget, "estimate", in_batch_order=False)["columns"]]
    assert listed == [
        ["list", "raw", "tensor", "png", "jpeg", "sequence"],
        ["list", "raw"],
        ["list"],
    ]
    ask(widget, "set_encoding", column=handle(widget, "image"), encoding="jpeg")
    assert "encodings={'image': 'jpeg'}" in (export(widget, "t") and widget.code)
    assert "'png' is for" in refused(
        widget, "set_encoding", column=handle(widget, "n"), encoding="png"
    )


def test_chosen_rows_survive_reading_a_column_as_arrays():
    blobs = [np.full(4, n, "u1").tobytes() for n in range(50)]
    nbfeed.write_tfrecord("t", {"blob": blobs, "half": ["early"] * 30 + ["late"] * 20})
    widget = nbfeed.inspect("t")
    ask(widget, "choose_rows", query=explore(widget, ("text", None, ["late"])), is_kept=True)
    ask(widget, "read_arrays", column=handle(widget, "blob"), dtype="uint8", shape="4")
    assert widget.feed.batch(0)["blob"].tolist() == [[n] * 4 for n in range(30, 50)]
    assert ask(widget, "page")["rows"] == list(range(30, 40))
