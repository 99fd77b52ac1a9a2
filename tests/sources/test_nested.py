"""Columns inside columns, and cells that are more than values."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from support.judge import plain
from support.tools import codes, needs, the
from support.views import ask, shown

import nbfeed
from nbfeed import Feed, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error", "ignore:Deprecated in traitlets")  # by old widgets

USERS = [{"age": 31, "home": {"city": "Oslo"}}, None, {"age": 45, "home": {"city": None}}]


@pytest.mark.parametrize(
    "p",
    [np.array([(1, (0.5,)), (2, (1.5,))], [("u", "i2"), ("v", [("w", "f4")])]),
     {"u": [1, 2], "v": {"w": np.array([0.5, 1.5])}}],
)  # fmt: skip
def test_a_dict_of_dicts_or_a_structured_column_is_flattened(p):
    assert plain(Feed({"p": p}).batch(0)) == {"p/u": [1, 2], "p/v/w": [0.5, 1.5]}
    assert plain(Feed({"p": p}, "p/u").batch(0)) == [{"p/v/w": [0.5, 1.5]}, [1, 2]]
    assert codes(nbfeed.check({"p": p, "p/u": [3, 4]}), "error") == ["duplicate-key"]


@pytest.mark.parametrize("container", [list, pd.Series, pa.array])
def test_dict_cells_and_structs_stay_so_in_batches_and_are_flattened_elsewhere(container):
    x = {"user": container(USERS), "n": [1, 2, 3]}
    assert plain(Feed(x).batch(0))["user"] == plain(next(iter(Feed(x))))["user"] == USERS
    report = nbfeed.check(x)
    assert [(f.keys, f.rows) for f in report.findings] == [
        (("user/age",), (1,)),
        (("user/home/city",), (1, 2)),
    ]
    write_tfrecord("t", Feed(x).select([2, 0]), ignore="missing-values")
    assert nbfeed.open_tfrecord("t").to_arrow().to_pydict() == {
        "user/age": [45, 31],
        "user/home/city": [None, "Oslo"],
        "n": [3, 1],
    }
    widget = nbfeed.inspect(x, "user/age")
    assert shown(ask(widget, "page"))["user/age"] == ["31", "None", "45"]
    assert [actual["fixes"] for actual in ask(widget, "findings")["items"]] == [
        [],
        ["Drop the rows"],
    ]


def test_a_list_of_dicts_is_stored_as_a_table():
    write_tfrecord("t", [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}], "b")
    assert plain(Feed("t").batch(0)) == [{"a": [1, 2]}, ["x", "y"]]


def test_dicts_that_make_no_table_are_refused():
    loop = {"n": 1}
    loop["me"] = loop
    for cells in ([loop], [dict.fromkeys(range(2000), 1)], [{}]):
        assert codes(nbfeed.check({"d": cells})) == ["unsupported-type"]
    by_index = pd.DataFrame({"a": range(50)}).to_dict()
    assert "pd.DataFrame" in the("scalar-column", nbfeed.check(by_index)).help


def test_pillow_images_stay_images_in_batches_and_are_stored_without_loss():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 4, 3), np.uint8)
    images = [Image.fromarray(pixels[0]), None, Image.fromarray(pixels[1, :3, :, 0])]
    assert list(Feed({"image": images}).batch(0)["image"]) == images
    write_tfrecord("t", {"image": images}, ignore="missing-values")
    first, missing, last = read_tfrecord("t").image
    assert missing is None
    assert plain([np.asarray(Image.open(io.BytesIO(item))) for item in (first, last)]) == plain(
        [pixels[0], pixels[1, :3, :, 0]]
    )
    assert the("unsupported-type", nbfeed.check([images[0], Image.new("F", (2, 2))])).rows == (1,)


def test_a_permuted_tensor_has_its_logical_shape_and_bool8_is_bool():
    tensors = np.arange(48).reshape(2, 2, 3, 4).transpose(0, 3, 1, 2)
    # By Arrow's specification. pyarrow's own NumPy conversions do not agree with each other here.
    stored = pa.FixedSizeListArray.from_arrays(np.arange(48), 24)
    column = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[2, 0, 1]).wrap_array(stored)
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([2, 0], pa.int8()))
    x = {"t": column, "b": flags}
    write_tfrecord("t", x)
    for batch in (Feed(x).batch(0), Feed("t").batch(0)):
        assert plain(batch["t"]) == plain(tensors)
        assert (batch["b"].dtype, plain(batch["b"])) == (bool, [True, False])
    assert plain(Feed(column[1:]).batch(0)) == plain(tensors[1:])
    swapped = np.arange(12).reshape(2, 2, 3).transpose(0, 2, 1)
    assert plain(Feed(pa.FixedShapeTensorArray.from_numpy_ndarray(swapped)).batch(0)) == plain(
        swapped
    )


def test_hugging_face_formats_transforms_and_splits():
    datasets = needs("datasets")
    features = datasets.Features(
        {"grid": datasets.Array2D((1, 2), "int16"), "n": datasets.Value("int8")}
    )
    data = datasets.Dataset.from_dict({"grid": [[[1, 2]], [[3, 4]]], "n": [5, 6]}, features)
    batch = Feed(data.with_format("numpy")).batch(0)
    assert (batch["grid"].dtype, plain(batch)) == (
        "int16",
        {"grid": [[[1, 2]], [[3, 4]]], "n": [5, 6]},
    )
    assert plain(Feed(data.with_format("numpy", ["n"])).batch(0)) == {"n": [5, 6]}
    doubled = data.with_transform(lambda rows: {"m": [2 * n for n in rows["n"]]})
    assert plain(Feed(doubled).batch(0)) == {"m": [10, 12]}
    with pytest.raises(TypeError, match=r"x\['train'\]"):
        Feed(datasets.DatasetDict(train=data))


def test_a_signalling_nan_is_missing_and_masked_cells_can_be_shown():
    for cells in ([Decimal("sNaN"), Decimal(1)], [[Decimal("sNaN")], [Decimal(1)]]):
        assert the("missing-values", nbfeed.inspect({"d": cells}).report).rows == (0,)
    widget = nbfeed.inspect({"m": [np.ma.array([1, 2], mask=[0, 1]), np.ma.array([3])]})
    assert codes(widget.report) == ["unsupported-type"]
    assert shown(ask(widget, "page"))["m"] == ["[1, None]", "[3]"]
