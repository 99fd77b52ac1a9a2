import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import as_json, run
from support.tfds import library, write_folder

import nbfeed

GRIDS = [[[1, 2]], [[3], [4]]]


@pytest.mark.parametrize("encoding", ["tensor", "png", "sequence"])
def test_an_error_names_the_flag_that_stores_the_column(encoding):
    pq.write_table(pa.table({"x": pa.array(GRIDS, pa.list_(pa.list_(pa.uint8())))}), "a.parquet")
    assert "--tensor" in run("export", "a.parquet", "t", exits=1).output
    run("export", "a.parquet", "t", f"--{encoding}", "x")
    assert [row["x"] for row in as_json("head", "t")["records"]] == GRIDS
    run("convert", "t", "b.parquet")
    assert pq.read_table("b.parquet")["x"].to_pylist() == GRIDS


def test_one_column_takes_one_encoding():
    np.savez("a.npz", x=np.zeros((1, 8, 8), "u1"))
    assert "both name 'x'" in run("export", "a.npz", "t", "--png=x", "--jpeg=x", exits=2).output


@pytest.mark.parametrize(
    "flag",
    ["--infer", *(f"--read-raw=x=uint8:{shape}" for shape in ["height,width", "2x3", "(?, 3)"])],
)
def test_bytes_are_read_as_arrays(flag):
    nbfeed.write_tfrecord("t", {"x": [bytes(range(6))], "height": [2], "width": [3]})
    assert as_json("head", "t", flag)["records"][0]["x"] == [[0, 1, 2], [3, 4, 5]]
    assert "decode_raw" in run("code", "t", flag).output
    run("export", "t", "u", flag)
    assert nbfeed.open_tfrecord("u").schema["x"].dtype == "uint8"


@pytest.mark.parametrize(
    ("flag", "exits", "message"),
    [
        ("--read-raw=x", 2, "Write --read-raw image=uint8:28,28"),
        ("--read-raw=x=word:2", 2, "type of numbers"),
        ("--read-tensor=y", 2, "A --read flag names 'y'"),
        ("--read-raw=x=uint8:5", 1, "holds 6 bytes"),
    ],
)
def test_a_flag_that_does_not_fit_says_why(flag, exits, message):
    nbfeed.write_tfrecord("t", {"x": [bytes(6)]})
    assert message in run("check", "t", flag, exits=exits).output


def test_a_tfds_split(tmp_path):
    label = library().features.ClassLabel(names=["a", "b"])
    splits = {"train": [{"label": 0}, {"label": 1}], "test": [{"label": 1}]}
    folder = write_folder(tmp_path, {"label": label}, splits)
    assert "--read-split 'train'" in run("count", folder).output
    assert as_json("count", folder, "--read-split=train") == {"count": 2}
    run("export", folder.parent, "t", "--read-split=test")
    assert nbfeed.open_tfrecord("t").schema["label"].class_names == {0: "a", 1: "b"}
