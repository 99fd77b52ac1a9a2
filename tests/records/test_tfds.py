import io
import json
import shutil
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image
from support import judge
from support.arrays import assert_same, random_array, write_examples
from support.tfds import library, write_folder
from support.tools import needs

import nbfeed

ROWS = range(3)


def arrays(dtype, shape_of):
    return [random_array(dtype, shape_of(row), row) for row in ROWS]


def kinds(f):
    """Each key's feature, and its values in three rows."""

    def tensor(dtype, shape, encoding="none"):
        return f.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding=encoding)

    return {
        "int8": (f.Scalar(np.int8), arrays("int8", lambda n: ())),
        "bool": (tensor("bool", (2,)), arrays("bool", lambda n: (2,))),
        "wrapped": (tensor("uint64", (4,)), arrays("uint64", lambda n: (4,))),
        "first_open": (tensor("float32", (None, 2)), arrays("float32", lambda n: (n, 2))),
        "last_open": (tensor("int32", (2, None)), arrays("int32", lambda n: (2, n + 1))),
        "bytes": (tensor("float64", (2, 2), "bytes"), arrays("float64", lambda n: (2, 2))),
        "zlib": (tensor("uint16", (None, 3), "zlib"), arrays("uint16", lambda n: (n + 1, 3))),
        "all_open": (
            tensor("int16", (None, None), "zlib"),
            arrays("int16", lambda n: (n + 1, 3 - n)),
        ),
        "steps": (f.Sequence(tensor("float32", (2,))), arrays("float32", lambda n: (n, 2))),
        "two_steps": (f.Sequence(np.int64, length=2), arrays("int64", lambda n: (2,))),
        "byte_steps": (
            f.Sequence(tensor("float64", (2,), "zlib")),
            arrays("float64", lambda n: (n, 2)),
        ),
        "depth": (
            f.Image(shape=(None, None, 1), dtype=np.float32),
            arrays("float32", lambda n: (n + 1, 2, 1)),
        ),
        "depth16": (
            f.Image(shape=(2, 2, 1), dtype=np.uint16),
            arrays("uint16", lambda n: (2, 2, 1)),
        ),
        "depths": (
            f.Sequence(f.Image(shape=(2, 2, 1), dtype=np.float32)),
            arrays("float32", lambda n: (n, 2, 2, 1)),
        ),
        "audio": (f.Audio(), [np.arange(n + 1) for n in ROWS]),
    }


NESTED = [[[1, 2], [], [3]], [], [[4]]]
PIXELS = arrays("uint8", lambda n: (n + 2, 3, 3))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    f = library().features
    features = {key: feature for key, (feature, _) in kinds(f).items()} | {
        "user": {"name": f.Text(), "score": np.float64, "blob": np.str_},
        "label": f.ClassLabel(names=["cat", "dog é", "eel"]),
        "image": f.Image(),
        "box": f.BBoxFeature(),
        "maybe": f.Tensor(shape=(), dtype=np.int64, optional=True),
        "episode": f.Dataset(
            {
                "move": f.ClassLabel(names=["left", "right"]),
                "ids": f.Sequence(np.int32),
                "seen": f.Tensor(shape=(None,), dtype=np.int32, encoding="bytes"),
                "frame": f.Image(),
            }
        ),
        "said": f.Translation(["de", "en"]),
    }
    rows = [
        {key: values[n] for key, (_, values) in kinds(f).items()}
        | {
            "user": {"name": f"a\x08{n}", "score": 0.1, "blob": b"\xff"},
            "label": n,
            "image": PIXELS[n],
            "box": f.BBox(0.0, 0.25, 0.5, 0.75),
            "maybe": n or None,
            "episode": [
                {"move": 1, "ids": ids, "seen": np.int32(ids), "frame": PIXELS[0]}
                for ids in NESTED[n]
            ],
            "said": {"de": "ja", "en": "yes"},
        }
        for n in ROWS
    ]
    return write_folder(
        tmp_path_factory.mktemp("tfds"), features, {"train": rows, "test": rows[:1]}
    )


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "toy" / "1.0.0")


def edit(path, change):
    message = json.loads(path.read_text())
    change(message)
    path.write_text(json.dumps(message))


def test_arrays_have_their_dtypes_and_shapes(written, codec):
    records = nbfeed.open_tfrecord(written, split="train")
    x, parsed = records.to_arrays()[0], list(judge.run_parse_code(records.parse_code()))
    backwards = nbfeed.Feed(records).select([2, 1, 0]).batch(0)
    for key, (_, values) in kinds(library().features).items():
        assert_same(x[key], values)
        assert_same(backwards[key], values[::-1])
        assert_same([row[key] for row in parsed], values)


def test_dicts_labels_images_and_lists_of_lists(written):
    records = nbfeed.open_tfrecord(written, split="train")
    x, parsed = records.to_arrays()[0], list(judge.run_parse_code(records.parse_code()))
    assert x["user/name"].tolist() == ["a\x080", "a\x081", "a\x082"]
    assert (x["user/blob"][0], x["said/de"][0]) == (b"\xff", "ja")
    assert_same(x["user/score"], [np.float64(np.float32(0.1))] * 3)
    assert x["maybe"].tolist() == [None, 1, 2]
    assert x["box"].tolist() == [[0, 0.25, 0.5, 0.75]] * 3
    assert records.schema["label"].class_names == {0: "cat", 1: "dog é", 2: "eel"}
    assert records.schema["episode/move"].class_names == {0: "left", 1: "right"}
    assert_same((Image.open(io.BytesIO(cell)) for cell in x["image"]), PIXELS)
    assert_same([row["image"] for row in parsed], PIXELS)
    assert [len(frames) for frames in x["episode/frame"]] == [3, 0, 1]
    for key in "episode/ids", "episode/seen":
        assert x[key].tolist() == NESTED == [row[key].to_list() for row in parsed]
    assert not [key for key in x if key.endswith(("/shape", "/value", "_0", "_values"))]


def test_a_split_has_no_findings_and_can_be_copied_or_mapped(tf, written):
    records = nbfeed.open_tfrecord(written, split="train")
    assert [f.code for f in nbfeed.check(records).findings if f.severity != "info"] == [
        "missing-values"
    ]
    for name, source in ("copy", records), ("mapped", nbfeed.Feed(records, batch_size=2).map(dict)):
        nbfeed.write_tfrecord(name, source, ignore=["missing-values"])
        again = nbfeed.open_tfrecord(name)
        assert again.to_arrow().to_pydict() == records.to_arrow().to_pydict()
        assert again.schema["label"].class_names == records.schema["label"].class_names
    assert judge.records(tf, ["copy"]) == judge.records(tf, sorted(written.glob("*-train.*")))


def test_a_split_is_read_from_a_store(folder, bucket):
    bucket.upload()
    local = nbfeed.open_tfrecord(folder, split="train").to_arrow().to_pydict()
    for name in ("toy", "toy/1.0.0"):
        assert nbfeed.open_tfrecord(bucket / name, split="train").to_arrow().to_pydict() == local


def test_it_needs_neither_library(written):
    code = (
        "import sys, nbfeed; sys.modules.update(tensorflow=None, tensorflow_datasets=None);"
        f"print(nbfeed.read_tfrecord({str(written.parent)!r}, split='test')['all_open'][0].shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(1, 3)\n"


def test_without_a_split_all_is_read_as_stored_with_a_warning(written):
    with pytest.warns(nbfeed.DataWarning, match="(?s)splits 'train' and 'test'.*split='train'"):
        frame = nbfeed.read_tfrecord(written)
    assert len(frame) == 4
    assert isinstance(frame["all_open/value"][0], bytes)


def test_an_unknown_kind_stays_as_stored_with_a_note(folder):
    unknown = {"pythonClassName": "their.Mesh", "jsonFeature": {"json": "{}"}}
    edit(
        folder / "features.json",
        lambda message: message["featuresDict"]["features"].update(zlib=unknown),
    )
    with pytest.warns(nbfeed.DataWarning, match="'zlib' is a feature of the kind 'Mesh'"):
        frame = nbfeed.read_tfrecord(folder, split="test")
    assert isinstance(frame["zlib"][0], bytes)
    assert frame["bytes"][0].shape == (2, 2)


def test_three_levels_stay_as_stored(tmp_path):
    f = library().features
    folder = write_folder(
        tmp_path, {"x": f.Sequence(f.Sequence(f.Sequence(np.int64)))}, {"a": [{"x": [[[1]]]}]}
    )
    with pytest.warns(nbfeed.DataWarning, match="'x' varies in more ways"):
        assert "x/ragged_row_lengths_1" in nbfeed.read_tfrecord(folder, split="a")


@pytest.mark.parametrize(
    ("spoil", "split", "message"),
    [
        (lambda f: None, "valid", "no split 'valid'. It has 'train' and 'test'"),
        (lambda f: (f / "dataset_info.json").unlink(), "test", "has no dataset_info.json"),
        (lambda f: (f / "features.json").write_text("{"), "test", "features.json' is not as"),
        (lambda f: (f / "dataset_info.json").write_text("[]"), "test", "info.json' is not as"),
        (lambda f: next(f.glob("*-test.*")).unlink(), "test", "no file of the split 'test'"),
        (lambda f: shutil.copytree(f, f.with_name("2.0.0")), "test", "several data sets"),
        (
            lambda f: shutil.copy(*sorted(f.glob("*-t*.tf*"))),
            "train",
            "holds 1 record, where .* lists 3",
        ),
        (
            lambda f: edit(f / "dataset_info.json", lambda t: t.update(fileFormat="array_record")),
            "test",
            "not TFRecord",
        ),
        (
            lambda f: edit(f / "dataset_info.json", lambda t: t.update(name="../1.0.0/toy")),
            "test",
            "no file of",
        ),
    ],
)
def test_a_folder_that_does_not_fit_says_why(folder, spoil, split, message):
    spoil(folder)
    with pytest.raises((ValueError, OSError), match=message):
        nbfeed.read_tfrecord(folder.parent, split=split)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"zlib": zlib.compress(bytes(60_000_000))}, "'zlib' inflates past the limit of 1 MB"),
        ({"zlib": zlib.compress(bytes(6))[:-2]}, "'zlib' holds .* no whole zlib stream"),
        ({"bytes": bytes(8)}, r"'bytes' holds 8 bytes, but float64 of shape \(2, 2\) takes 32"),
        ({"bool": [1]}, r"'bool' holds 1 value, which do not have the shape \(2,\)"),
        ({"all_open/value": b"", "all_open/shape": [2**40, 2**40]}, "past the limit"),
        (
            {
                "episode/ids/ragged_flat_values": [1],
                "episode/ids/ragged_row_lengths_0": [2**63 - 1, 2**63 - 1, 3],
            },
            "do not add up",
        ),
        ({"depth": b"\x89PNG"}, "'depth' is"),
    ],
)
def test_a_record_that_does_not_fit_is_named_in_little_memory(tf, folder, row, message):
    write_examples(tf, str(next(folder.glob("*-test.*"))), [row])
    tracemalloc.start()
    with pytest.raises(nbfeed.DataError, match=f"{message}.*in record 0 of"):
        nbfeed.read_tfrecord(folder, split="test", max_record_bytes=1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_a_split_as_a_dask_frame(written):
    needs("dask.dataframe")
    records = nbfeed.open_tfrecord(written, split="train", columns=["all_open", "episode/ids"])
    frame = records.to_dask(partition_bytes=1000).compute(scheduler="sync")
    assert_same(frame["all_open"], records.to_pandas()["all_open"])
    assert frame["episode/ids"].tolist() == NESTED


def older(kind, module, content):
    return {"type": f"tensorflow_datasets.core.features.{module}.{kind}", "content": content}


@pytest.mark.parametrize("layout", ["plain", "proto", "proto as text"])
def test_older_layouts_of_the_features_read_the_same(tmp_path, layout):
    f = library().features
    features = {
        "label": f.ClassLabel(names=["cat", "dog"]),
        "image": f.Image(),
        "steps": f.Sequence({"v": f.Tensor(shape=(2,), dtype=np.int8), "box": f.BBoxFeature()}),
        "sound": f.Audio(),
        "text": f.Text(),
        "said": f.TranslationVariableLanguages(["de"]),
    }
    step = {"v": np.int8([1, -2]), "box": f.BBox(0.0, 0.25, 0.5, 0.75)}
    row = {"label": 1, "image": PIXELS[0], "steps": [step], "sound": [3], "text": "a"}
    folder = write_folder(tmp_path, features, {"a": [row | {"said": {"de": "ja"}}]})
    expected = nbfeed.open_tfrecord(folder, split="a").to_arrow()
    schema = nbfeed.open_tfrecord(folder, split="a").schema

    image = {"shape": [None, None, 3], "dtype": "uint8", "encoding_format": "png"}
    sound = {"shape": [None], "dtype": "int64", "file_format": None, "sample_rate": None}
    step = {
        "v": older("Tensor", "feature", {"shape": [2], "dtype": "int8"}),
        "box": older("BBoxFeature", "bounding_boxes", {}),
    }
    steps = {"feature": older("FeaturesDict", "features_dict", step), "length": None}
    content = {
        "label": older("ClassLabel", "class_label_feature", {"num_classes": 2}),
        "image": older("Image", "image_feature", image),
        "steps": older("Sequence", "sequence_feature", steps),
        "sound": older("Audio", "audio_feature", sound),
        "text": older("Text", "text_feature", {}),
        "said": older("TranslationVariableLanguages", "translation_feature", {"languages": ["de"]}),
    }
    message = older("FeaturesDict", "features_dict", content)
    if layout != "plain":
        content = json.loads((folder / "features.json").read_text())["featuresDict"]
        message["content"] = content if layout == "proto" else json.dumps(content)
        message["proto_cls"] = "tensorflow_datasets.FeaturesDict"
    (folder / "features.json").write_text(json.dumps(message))

    assert set(f.FeatureConnector.from_config(str(folder))) == set(features)
    records = nbfeed.open_tfrecord(folder, split="a")
    assert records.schema == schema
    assert records.schema["label"].class_names == {0: "cat", 1: "dog"}
    assert records.to_arrow() == expected


def test_sound_that_is_decoded_lazily_stays_bytes(tmp_path):
    folder = write_folder(tmp_path, {"v": np.str_}, {"a": [{"v": b"RIFF\xff"}]})
    sound = {"shape": {"dimensions": ["-1"]}, "dtype": "int16", "lazyDecode": True}
    edit(
        folder / "features.json",
        lambda message: message["featuresDict"]["features"].update(v={"audio": sound}),
    )
    assert nbfeed.read_tfrecord(folder, split="a")["v"][0] == b"RIFF\xff"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (b"name\ncat\ndog\neel\n", "gives 'label' 3 classes, but 'label.labels.txt' names 4"),
        (b"", "names 0"),
        (b"cat\ndog \xe9\neel\n", "in 'label.labels.txt', are not UTF-8"),
    ],
)
def test_class_names_that_would_be_wrong_are_refused(folder, labels, message):
    (folder / "label.labels.txt").write_bytes(labels)
    with pytest.raises(ValueError, match=message):
        nbfeed.open_tfrecord(folder, split="test")


def test_class_names_take_any_line_ends(folder):
    (folder / "label.labels.txt").write_bytes(b"\xef\xbb\xbfcat\rdog\r\neel")
    names = nbfeed.open_tfrecord(folder, split="test").schema["label"].class_names
    assert names == {0: "cat", 1: "dog", 2: "eel"}


def test_a_folder_above_with_no_split_names_the_splits(written):
    with pytest.raises(FileNotFoundError, match=r"with 'train' and 'test'.*split='train'"):
        nbfeed.open_tfrecord(written.parent)


@pytest.mark.parametrize("names", [["", "cat", "dog"], ["cat", "", "dog"], ["cat", "dog", ""]])
def test_a_blank_class_name_keeps_its_number(tmp_path, names):
    features = {"label": library().features.ClassLabel(names=names)}
    folder = write_folder(tmp_path, features, {"train": [{"label": "dog"}]})
    records = nbfeed.open_tfrecord(folder, split="train")
    assert records.schema["label"].class_names == dict(enumerate(names))
    assert records.to_pandas()["label"].tolist() == [names.index("dog")]


def test_blank_lines_that_the_count_does_not_need_are_no_classes(folder):
    (folder / "label.labels.txt").write_bytes(b"cat\n\ndog\neel\n\n")
    names = nbfeed.open_tfrecord(folder, split="test").schema["label"].class_names
    assert names == {0: "cat", 1: "dog", 2: "eel"}
