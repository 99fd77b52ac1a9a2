from pathlib import Path

import pandas as pd
import pytest
from support.judge import plain, run_parse_code
from support.stored import ENCODED, EXPORTS, GRIDS, TABLE

import nbfeed

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"


def dtypes(side):
    return (
        {key: array.dtype for key, array in side.items()} if isinstance(side, dict) else side.dtype
    )


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_of_format_version_1_opens_whole(codec, name):
    records = nbfeed.open_tfrecord(VERSION_1 / name)
    assert records.verify().findings == ()
    read, source = records.to_arrays(), nbfeed.Feed(*EXPORTS[name][0]).batch(0)
    assert plain(read) == plain(source)
    assert list(map(dtypes, read)) == list(map(dtypes, source))


def test_a_frame_of_format_version_1_comes_back_with_its_pandas_types():
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord(VERSION_1 / "table.tfrecord"), TABLE)


def test_exports_of_format_version_2_open_with_their_class_names(codec, tf):
    folder = VERSION_1.with_name("version-2")
    classes = nbfeed.open_tfrecord(folder / "classes.tfrecord")
    boxes = nbfeed.open_tfrecord(folder / "boxes.tfrecord.gz")
    assert classes.verify().findings == boxes.verify().findings == ()
    assert classes.schema["label"].class_names == {0: "black", 1: "écru"}
    assert boxes.schema["image/object/class/label"].class_names == {3: "cat", 7: "dog"}
    pixels = [plain((x["image"], y)) for x, y in run_parse_code(classes.parse_code())]
    assert pixels == [[[[[0, 0, 0]] * 2], 0], [[[[194, 178, 128]] * 2], 1]]
    stacked = [plain(x["image/object/bbox"]) for x in run_parse_code(boxes.parse_code())]
    assert stacked == [[[0, 0.5, 1, 1]], []]


def test_weights_of_version_2_are_a_third_part():
    path = VERSION_1.with_name("version-2") / "weights.tfrecord"
    features, target, weights = nbfeed.open_tfrecord(path).to_arrays()
    assert (features["a"].tolist(), target.tolist()) == ([1, 2, 3], [0, 0, 1])
    assert weights.tolist() == [0.75, 0.75, 1.5]


def test_each_encoding_of_version_2_opens_whole(codec, tf):
    records = nbfeed.open_tfrecord(VERSION_1.with_name("version-2") / "encodings.tfrecord")
    assert records.verify().findings == ()
    x, _ = records.to_arrays()
    assert {key: plain(x[key]) for key in ENCODED} == {k: plain(v) for k, (v, _) in ENCODED.items()}
    assert [x[key][0].dtype for key in ("tensor", "png", "steps")] == [complex, "uint8", "int16"]
    assert [plain(row["jpeg"]) for row in run_parse_code(records.parse_code())] == [[[[128]]]] * 2


def test_packed_arrays_of_version_2_open_whole(codec):
    x, _ = nbfeed.open_tfrecord(VERSION_1.with_name("version-2") / "packed.tfrecord").to_arrays()
    assert plain(x["raw"]) == plain(GRIDS)
    x, _ = nbfeed.open_tfrecord(VERSION_1.with_name("version-2") / "tfds.tfrecord").to_arrays()
    assert list(x) == ["lists", "zlib"]
    assert (plain(x["zlib"]), plain(x["lists"])) == (plain(GRIDS), ENCODED["lists"][0])
