"""A schema file applies only to the data that it was written for."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import wire
from support.tools import codes, refusal
from support.wire import example, ints

import nbfeed
from nbfeed import open_tfrecord, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error")


def test_a_missing_shard_is_named():
    os.remove(write_tfrecord("t", {"n": range(6)}, shards=3).paths[1])
    with pytest.warns(nbfeed.DataWarning, match="missing-shard.*t-00001-of-00003"):
        assert read_tfrecord("t").n.tolist() == [0, 1, 4, 5]


@pytest.mark.parametrize("name", ["t", "."])
def test_a_feed_or_an_export_takes_some_of_the_shards_only_by_a_glob(name):
    os.remove(write_tfrecord("t", {"n": range(6)}, shards=3).paths[1])
    for call in (nbfeed.Feed, lambda x: write_tfrecord("copy", x)):
        with pytest.raises(nbfeed.DataError, match=r"missing-shard.*t-00001-of-00003"):
            call(name)
    with pytest.warns(nbfeed.DataWarning, match="missing-shard"):
        assert nbfeed.Feed("t-*").batch(0)["n"].tolist() == [0, 1, 4, 5]
    assert nbfeed.Feed("t-00002-of-00003").batch(0)["n"].tolist() == [4, 5]


def test_data_that_another_tool_replaced_is_read_without_the_schema_file():
    write_tfrecord("t", {"a": np.array([True, False])})
    wire.write("t", example(a=ints(1)), example(a=ints(1)))
    for nrows in (None, 1):
        with pytest.warns(nbfeed.DataWarning, match="stale-schema"):
            assert read_tfrecord("t", nrows=nrows).a.dtype == np.int64


@pytest.mark.parametrize("read", [len, lambda r: r.to_arrow(), lambda r: next(r.batches(1))])
def test_a_shard_that_differs_in_one_late_value_is_detected(read):
    values = np.zeros(20_000, np.int8)
    write_tfrecord("t", {"n": values}, shards=2)
    values[-9] = 1
    shutil.copy(write_tfrecord("other", {"n": values}, shards=2).paths[1], "t-00001-of-00002")
    refusal("mixed-export", read, open_tfrecord("t"))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [3]},
        {"shape": [-1]},
        {"shape": "x"},
        {"dtype": "int8"},
        {"dtype": "text"},
        {"dtype": "object"},
        {"dtype": "no such"},
        {"key": "b"},
        {"key": None},
        {"encoding": "raw"},
        {"encoding": "png"},
        {"categories": [1]},
        {"container": "arrow:AAAA"},
        {"zone": "Mars/Base"},
        {"target": True},
    ],
    ids=str,
)
def test_a_schema_file_that_does_not_fit_is_not_applied(change):
    write_tfrecord("t", np.array([300, 1], np.int16))
    described = json.loads(Path("_t.nbfeed.json").read_text())
    described["columns"][0] |= change
    Path("_t.nbfeed.json").write_text(json.dumps(described))
    with pytest.warns(nbfeed.DataWarning, match="stale-schema"):
        frame = read_tfrecord("t")
    assert (frame.features.tolist(), frame.features.dtype) == ([300, 1], np.int64)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 2}', "[" * 100_000], ids=range(5))
def test_an_unreadable_schema_file_does_not_stand_in_the_way(text):
    write_tfrecord("t", {"a": [1]})
    Path("_t.nbfeed.json").write_text(text)
    assert codes(open_tfrecord("t").verify()) == ["stale-schema"]
    write_tfrecord("t", {"a": [1]}, overwrite=True)
    assert open_tfrecord("t").verify().findings == ()


@pytest.mark.parametrize("encodings", [None, {"a": "tensor"}])
def test_every_export_has_the_newest_format_version(encodings):
    write_tfrecord("t", {"a": [1]}, encodings=encodings)
    assert json.loads(Path("_t.nbfeed.json").read_text())["version"] == 2


def test_a_schema_file_saved_by_an_editor_still_applies():
    write_tfrecord("t", {"a": [True]})
    text = Path("_t.nbfeed.json").read_text()
    Path("_t.nbfeed.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_tfrecord("t").a.dtype == bool


def test_exports_with_the_same_columns_are_read_together():
    write_tfrecord("train", {"c": pd.Categorical(["a"])})
    write_tfrecord("test", {"c": pd.Categorical(["b"])})
    assert read_tfrecord(["train", "test"]).c.cat.categories.tolist() == ["a", "b"]
    write_tfrecord("other", {"d": [1]})
    with pytest.warns(nbfeed.DataWarning, match="do not all have the same columns"):
        assert read_tfrecord(["train", "other"]).shape == (2, 2)
