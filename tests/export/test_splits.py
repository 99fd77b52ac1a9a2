"""A new split leaves no part of an earlier one beside it, and removes only what is known as one."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.cli import run
from support.views import export, files, refused

import nbfeed
from nbfeed import read_tfrecord, write_tfrecord

THREE = ["--split=train=0.6", "--split=validation=0.2", "--split=test=0.2"]
TWO = ["--split=train=0.8", "--split=test=0.2"]


@pytest.fixture(autouse=True)
def table(own_folder):
    pd.DataFrame({"n": range(50)}).to_csv("t.csv", index=False)


def assert_refused(*arguments, naming):
    before = files()
    assert naming in run("export", *arguments, exits=2).stderr
    assert files() == before


@pytest.mark.parametrize("earlier", [THREE, ["--split=a=0.5", "--split=b=0.5"]])
@pytest.mark.parametrize(
    ("before", "after"), [([], []), (["--shards=2"], []), (["--shards=3"], ["--shards=2"])]
)
def test_overwriting_a_split_leaves_only_the_new_parts(earlier, before, after):
    run("export", "t.csv", "d.tfr", *TWO, *after)
    expected = files()
    for name in set(expected) - {"t.csv"}:
        os.remove(name)
    run("export", "t.csv", "d.tfr", *earlier, *before)
    assert_refused("t.csv", "d.tfr", *TWO, *after, naming="--overwrite")
    run("export", "t.csv", "d.tfr", *TWO, *after, "--overwrite")
    assert files() == expected
    assert set(os.listdir()) == set(expected)


def test_the_same_holds_in_a_store(bucket):
    run("export", "t.csv", bucket / "d.tfr", *THREE)
    run("export", "t.csv", bucket / "d.tfr", *TWO, "--overwrite")
    run("export", "t.csv", "d.tfr", *TWO)
    os.remove("t.csv")
    assert bucket.objects() == files()


def test_the_widget_lists_the_part_that_goes_and_then_removes_it():
    widget = nbfeed.inspect({"n": np.arange(50)})
    export(widget, "d.tfr", split="60/20/20")
    assert "d-validation.tfr" in export(widget, "d.tfr", split="80/20")["files"]
    assert export(widget, "d.tfr", split="80/20", overwrite=True)["phase"] == "done"
    assert sorted(map(str, Path().glob("d-*"))) == ["d-test.tfr", "d-train.tfr"]


@pytest.mark.parametrize("has_schema", [True, False])
def test_a_split_with_no_record_of_its_parts_is_never_removed(has_schema):
    for name in ("train", "validation", "test"):
        write_tfrecord(f"d-{name}.tfr", {"n": [1, 2]}, shards=2)
        if not has_schema:
            os.remove(f"_d-{name}_tfr.nbfeed.json")
    assert_refused("t.csv", "d.tfr", *TWO, "--overwrite", naming="Remove 'd-validation.tfr'")
    form = {"shards": "1", "compression": "infer", "in_batch_order": False, "overwrite": True}
    widget = nbfeed.inspect({"n": np.arange(50)})
    assert "d-validation.tfr" in str(refused(widget, "export", path="d.tfr", split="80/20", **form))
    run("export", "t.csv", "d.tfr", *THREE, "--overwrite")
    assert len(read_tfrecord("d-validation.tfr")) == 10


def test_unrecorded_parts_with_other_names_are_known_by_their_columns():
    for name in "ab":
        write_tfrecord(f"d-{name}.tfr", {"n": [1, 2]})
    assert_refused("t.csv", "d.tfr", *TWO, "--overwrite", naming="'d-a.tfr' and 'd-b.tfr'")


def test_exports_that_are_only_named_alike_stay():
    for name in ("d-2023.tfr", "d-2024.tfr", "d-holdout.tfr", "e-validation.tfr"):
        write_tfrecord(name, {"n": [1]})
    theirs = files()
    run("export", "t.csv", "d.tfr", *THREE)
    run("export", "t.csv", "d.tfr", *TWO, "--overwrite")
    assert theirs.items() <= files().items()


@pytest.mark.parametrize("part", ["validation", "b"])
def test_a_part_that_has_lost_its_schema_file_stops_the_overwrite(part):
    run("export", "t.csv", "d.tfr", "--split=train=0.8", f"--split={part}=0.2")
    os.remove(f"_d-{part}_tfr.nbfeed.json")
    assert_refused("t.csv", "d.tfr", *TWO, "--overwrite", naming=f"Remove 'd-{part}.tfr'")
    os.rename(f"d-{part}.tfr", "d-2024.tfr")
    run("export", "t.csv", "d.tfr", *TWO, "--overwrite")
    assert Path("d-2024.tfr").exists()


def test_a_part_that_has_changed_since_is_not_removed():
    run("export", "t.csv", "d.tfr", *THREE)
    Path("d-validation.tfr").write_bytes(b"precious")
    assert_refused("t.csv", "d.tfr", *TWO, "--overwrite", naming="'d-validation.tfr'")
    os.remove("d-validation.tfr")
    run("export", "t.csv", "d.tfr", *TWO, "--overwrite")
    assert not list(Path().glob("*validation*"))


@pytest.mark.parametrize(
    ("first", "second", "naming"),
    [
        (["d.tfr", *TWO], ["d.tfr"], "'d-test.tfr' and 'd-train.tfr'"),
        (["d.tfr", "--shards=2"], ["d.tfr", *TWO], "Remove 'd.tfr'"),
        (["d.tfr", *THREE], ["d.tfr.gz", *TWO], "'d-validation.tfr'"),
        (["d.tfr.gz", *TWO], ["d.tfr", *TWO], "'d-train.tfr.gz'"),
    ],
)
def test_one_name_is_not_split_in_two_ways(first, second, naming):
    run("export", "t.csv", *first)
    assert_refused("t.csv", *second, "--overwrite", naming=naming)


def test_splitting_one_part_again_does_not_remove_the_others():
    run("export", "t.csv", "d.tfr", *THREE)
    parts = ["--split=a=0.5", "--split=b=0.5", "--overwrite"]
    assert_refused("d-train.tfr", "d.tfr", *parts, naming="both an input and a part")


def test_a_failure_at_any_rename_puts_all_parts_back(monkeypatch):
    run("export", "t.csv", "d.tfr", *THREE)
    before, rename = files(), os.replace
    for failing in range(6):  # two files go, and four are replaced
        calls = iter(range(99))

        def replace(*paths, failing=failing, calls=calls):
            if next(calls) == failing:
                raise PermissionError(13, "Access is denied")
            rename(*paths)

        monkeypatch.setattr(os, "replace", replace)
        assert_refused("t.csv", "d.tfr", *TWO, "--overwrite", naming="No file has changed")
        assert set(os.listdir()) == set(before)
