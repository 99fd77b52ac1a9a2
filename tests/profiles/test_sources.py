"""Profiles and comparisons are the same from memory, streams, files and Dask."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.customers import customers, planted, told
from support.photos import class_folders
from support.tools import needs, refusal, the

import nbfeed
from nbfeed.checks.duplicates import seen_rows
from nbfeed.sources import joined, streams

TRAIN = customers(3000).assign(
    tags=[["a", "b", "c"][: row % 4] for row in range(3000)], late=[None] * 2000 + ["x"] * 1000
)
TRAIN = TRAIN.astype({"late": object})


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    monkeypatch.setattr(joined, "_JOINED_ROWS", 1)


def on_dask(frame):
    """Its first partition is empty."""
    size = len(frame) // 5 + 1
    parts = [frame[:0], *(frame[at : at + size] for at in range(0, len(frame), size))]
    with needs("dask").config.set({"dataframe.convert-string": False}):
        return needs("dask.dataframe").from_map(lambda part: part, parts, meta=frame[:0])


def in_parquet(frame):
    frame.to_parquet(path := f"{len(frame)}.parquet", index=False, row_group_size=700)
    return path


def in_records(frame):
    exact = dict.fromkeys(frame.select_dtypes("float64"), "raw")
    name, quiet = f"{len(frame)}.tfrecord", ["missing-values", "non-finite"]
    nbfeed.write_tfrecord(name, frame, shards=3, encodings=exact, ignore=quiet, overwrite=True)
    return name


FORMS = {
    "stream": lambda frame: pa.Table.from_pandas(frame, preserve_index=False).to_reader(450),
    "dask": on_dask,
    "parquet": in_parquet,
    "records": in_records,
    "feed": lambda frame: nbfeed.Feed(frame, batch_size=100),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@each_form
def test_a_profile_does_not_depend_on_where_its_rows_are(form):
    assert nbfeed.profile(form(TRAIN)) == nbfeed.profile(TRAIN)
    assert nbfeed.profile(form(TRAIN)) != nbfeed.profile(TRAIN[1:])


@pytest.mark.parametrize("form", [FORMS["stream"], on_dask], ids=["stream", "dask"])
def test_a_profile_does_not_depend_on_row_order_once_values_share_buckets(form):
    frame = pd.DataFrame({"a": np.random.default_rng(0).lognormal(0, 3, 50_000)})
    assert nbfeed.profile(form(frame.sort_values("a"))) == nbfeed.profile(frame)


@each_form
def test_a_comparison_does_not_depend_on_where_its_rows_are(form):
    train, other = customers(3000), pd.concat([customers(900, 1), customers(3000)[40:140]])
    other = other.reset_index(drop=True)
    other[:900] = planted(planted(other[:900], "age", lambda _: -999), "city", lambda _: "Paris")
    report = nbfeed.compare(train, other)
    assert told(report) == [
        ("split-overlap",),
        ("sentinel-values", "age"),
        ("unseen-categories", "city"),
    ]
    assert nbfeed.compare(form(train), form(other)) == report
    saved = nbfeed.profile(train)
    assert nbfeed.compare(saved, form(other)) == nbfeed.compare(saved, other)


@pytest.mark.parametrize("form", [FORMS["stream"], on_dask], ids=["stream", "dask"])
@pytest.mark.parametrize("key", [None, "name"])
def test_overlap_stays_exact_once_hashes_go_to_disk(form, key, monkeypatch):
    monkeypatch.setattr(seen_rows, "MAX_ROWS_IN_MEMORY", 500)
    train = customers(3000)
    other = pd.concat([customers(900, 1), train[2900:], train[2990:]], ignore_index=True)
    finding = the("split-overlap", nbfeed.compare(form(train), form(other), id=key))
    assert (finding.count, finding.rows[:3]) == (110, (900, 901, 902))
    repeating = pd.DataFrame({"a": np.random.default_rng(0).integers(0, 2000, 4000)})
    assert nbfeed.compare(form(repeating[:3000]), form(repeating[3000:])).findings == ()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(seen_rows, "MAX_ROWS_IN_MEMORY", 500)
    monkeypatch.setattr("tempfile.TemporaryFile", partial(open, "/dev/full", "r+b"))
    with pytest.raises(OSError, match=r"hashes of the rows in the temporary folder .* TMPDIR"):
        nbfeed.compare(FORMS["stream"](customers(3000)), customers(900, 1))


def test_a_column_that_changes_its_type_between_partitions_is_refused():
    mixed = on_dask(pd.DataFrame({"a": [1] * 21 + ["x"] * 79}))
    assert refusal("mixed-types", nbfeed.profile, mixed).keys == ("a",)


def test_lists_that_dask_has_turned_to_text_are_reported():
    frame = needs("dask.dataframe").from_pandas(TRAIN[["tags"]], 2)
    with pytest.raises(nbfeed.DataError, match="misread-table"):
        nbfeed.profile(frame)
    assert ("misread-table", "tags") in told(nbfeed.compare(TRAIN[["tags"]], frame))


def test_profiles_and_comparisons_run_on_worker_processes():
    distributed = needs("distributed")
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    other = planted(customers(1000, 1), "score", lambda _: np.inf)
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        assert nbfeed.profile(on_dask(TRAIN), "member") == nbfeed.profile(TRAIN, "member")
        report = nbfeed.compare(on_dask(customers(3000)), on_dask(other))
    assert told(report) == [("non-finite", "score")]


def test_a_folder_of_images_keeps_its_class_names_and_no_file_name():
    nbfeed.profile(nbfeed.images(class_folders())).save("photos.json")
    assert nbfeed.compare("photos.json", class_folders(root="same", seed=500)).findings == ()
    renamed = class_folders(root="other", classes=("ant", "cat"))
    assert told(nbfeed.compare("photos.json", renamed)) == [("schema-skew", "label")]


def test_a_profile_of_an_endless_pipeline_says_what_it_lacks():
    endless = nbfeed.profile(lambda: iter(lambda: {"a": np.arange(4)}, None))
    endless.save("endless.json")
    (_, unread) = nbfeed.compare("endless.json", {"a": np.arange(4)}).left_out
    assert unread == "all after the first 1,000 batches of the training data"


def test_profiles_and_data_on_another_file_system():
    memory = needs("fsspec").filesystem("memory", skip_instance_cache=True)
    nbfeed.write_tfrecord("/profiles/train.tfrecord", {"a": np.arange(99)}, filesystem=memory)
    profile = nbfeed.profile("/profiles/train.tfrecord", filesystem=memory)
    profile.save("/profiles/train.json", filesystem=memory)
    report = nbfeed.compare("/profiles/train.json", {"a": np.arange(99) + 99}, filesystem=memory)
    memory.rm("/profiles", recursive=True)
    assert told(report) == [("distribution-shift", "a")]


def test_a_wide_matrix_has_the_same_faults_in_memory_and_in_batches():
    train, other = np.random.default_rng(0).standard_normal((2, 3000, 400), np.float32)
    other[:200, 3], other[100:300, 70], other[:90, 200] = -999, 40, np.nan
    other[:, 399] += 1
    in_memory = nbfeed.compare({"x": train}, {"x": other})
    assert {f.code: f.message.partition("]")[0] for f in in_memory.findings} == {
        "sentinel-values": "x[:, 3",
        "new-outliers": "x[:, 70",
        "missing-values": "x[:, 200",
        "distribution-shift": "x[:, 399",
    }
    feeds = (nbfeed.Feed({"x": side}, batch_size=1000).map(dict) for side in (train, other))
    assert nbfeed.compare(*feeds).findings == in_memory.findings


@pytest.mark.parametrize("is_export_first", [True, False])
def test_an_export_compares_as_the_float64_data_that_it_was_made_of(is_export_first):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"rate": random.choice([0.1, 0.2, 0.3], 2000), "fee": 0.7})
    frame["size"] = random.normal(size=2000)
    nbfeed.write_tfrecord("train", frame[:1000])

    def findings(other, side=lambda data: data):
        first, second = ("train", other) if is_export_first else (other, "train")
        return nbfeed.compare(side(first), second)

    assert findings(frame[1000:]).findings == ()
    assert findings(frame[1000:], nbfeed.profile).findings == ()
    assert the("split-overlap", findings(frame[700:1700])).count == 300
    assert the("distribution-shift", findings(frame[1000:].assign(rate=0.3))).keys == ("rate",)


def test_large_whole_floats_are_not_taken_for_rounded_ones():
    def days(*numbers):
        return {"day": np.resize(numbers, 100) + 20240100.0, "n": np.arange(100) * 0.1}

    assert "split-overlap" not in [f.code for f in nbfeed.compare(days(7), days(8)).findings]
