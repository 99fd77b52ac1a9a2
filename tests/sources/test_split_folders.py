"""A folder of several splits is not fed or exported as one, and the advice picks one."""

import ast
import glob
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from PIL import Image
from support.cli import run
from support.tfds import write_folder
from support.tools import codes, refusal
from support.views import refused

import nbfeed
from nbfeed import Feed, open_tfrecord, write_tfrecord


def make(*names):
    """Two rows in each file under `d`."""
    for number, name in enumerate(names):
        (path := Path("d", name)).parent.mkdir(parents=True, exist_ok=True)
        rows = pd.DataFrame({"n": [2 * number, 2 * number + 1]})
        if name.endswith(".parquet"):
            rows.to_parquet(path)
        elif name.endswith(".png"):
            Image.fromarray(np.full((4, 4), number, np.uint8)).save(path)
        else:
            write_tfrecord("one", rows, overwrite=True).paths[0].replace(path)


def rows(x):
    return write_tfrecord("rows", Feed(x), overwrite=True).rows


def assert_refused(folder):
    """Returns the advice."""
    finding = refusal("unnamed-split", Feed, folder)
    assert refusal("unnamed-split", write_tfrecord, "out", folder) == finding
    assert "holds the splits" in run("export", folder, "out", exits=1).stderr
    form = {"shards": "1", "compression": "infer", "in_batch_order": False, "overwrite": False}
    assert "holds the splits" in str(refused(nbfeed.inspect(folder), "export", path="out", **form))
    assert not os.path.exists("out")
    return finding.help


def picked(advice):
    return ast.literal_eval(advice.partition("pass the path ")[2])


@pytest.mark.parametrize(
    ("names", "train_rows"),
    [
        (["train.tfrecord", "test.tfrecord"], 2),
        (["train.tfrecord", "train_extra.tfrecord", "val.tfrecord"], 4),
        (["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"], 4),
        (["coco_train2017-0.tfr", "coco_train2017-1.tfr", "coco_val2017-0.tfr"], 4),
        (["train-00000-of-00001.parquet", "test-00000-of-00001.parquet"], 2),
        (["data/train.parquet", "data/test.parquet"], 2),
        (["train/0.parquet", "train/1.parquet", "test/0.parquet"], 4),
        (["split=train/0.parquet", "split=test/0.parquet"], 2),
        (["train/cat/a.png", "train/dog/a.png", "test/cat/a.png"], 2),
    ],
)
def test_a_folder_of_splits_is_refused_with_a_path_that_works(names, train_rows):
    make(*names)
    assert rows(picked(assert_refused("d"))) == train_rows


def test_parquet_shards_of_one_split_are_picked_by_the_call_that_is_shown():
    make("train-0.parquet", "train-1.parquet", "test-0.parquet")
    call = re.search(r"or pass (.*)", assert_refused("d"))[1]
    assert rows(eval(call, {"pyarrow": pyarrow, "glob": glob})) == 4
    assert "pyarrow" not in run("export", "d", "out", exits=1).stderr


def test_our_own_splits_are_known_whatever_their_names(bucket):
    pd.DataFrame({"n": range(10)}).to_csv("t.csv", index=False)
    run("export", "t.csv", bucket / "d/x.tfr", "--split=fit=0.8", "--split=score=0.2", "--shards=2")
    assert "'fit' and 'score'" in refusal("unnamed-split", Feed, bucket / "d").message
    assert rows(picked(assert_refused(bucket / "d"))) == 8


def test_a_tensorflow_datasets_folder_needs_a_split_if_it_has_several(tmp_path):
    splits = {"train": [{"n": 0}, {"n": 1}], "unsupervised": [{"n": 2}]}
    folder = write_folder(tmp_path, {"n": np.int64}, splits)
    assert assert_refused(folder) == "pass split='train' to open_tfrecord"
    assert rows(open_tfrecord(folder, split="train")) == 2
    assert codes(open_tfrecord(folder).verify()) == ["unnamed-split"]


def test_records_opened_on_the_folder_are_refused_and_reading_them_warns():
    make("train.tfrecord", "test.tfrecord")
    refusal("unnamed-split", Feed, open_tfrecord("d"))
    assert "unnamed-split" in codes(nbfeed.check("d"), "warning")
    with pytest.warns(nbfeed.DataWarning, match="'test' and 'train'"):
        assert len(nbfeed.read_tfrecord("d")) == 4


@pytest.mark.filterwarnings("error::nbfeed.DataWarning")
def test_a_list_or_a_glob_is_the_user_s_choice():
    make("train.tfrecord", "test.tfrecord")
    assert rows("d/*") == rows(open_tfrecord(["d/train.tfrecord", "d/test.tfrecord"])) == 4
    run("export", "d/train.tfrecord", "d/test.tfrecord", "out")


@pytest.mark.filterwarnings("error::nbfeed.DataWarning")
@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["part-00000-of-00002", "part-00001-of-00002"], 4),
        (["train.tfrecord", "train_extra.tfrecord"], 4),
        (["latest.tfrecord", "contest.tfrecord", "train.tfrecord"], 6),
        (["train.tfrecord", "test/0.tfrecord"], 2),
        (["train-0.parquet", "train_extra-0.parquet"], 4),
        (["train-00000-of-00002.parquet", "train-00001-of-00002.parquet"], 4),
        (["env=test/0.parquet", "env=dev/0.parquet"], 4),
        (["bus/a.png", "train/a.png", "test_tube/test.png"], 3),
    ],
)
def test_other_folders_are_read_whole(names, count):
    make(*names)
    assert rows("d") == count
