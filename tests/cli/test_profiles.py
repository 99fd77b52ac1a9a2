from pathlib import Path

import numpy as np
import pytest
from support.cli import as_json, codes_of, run
from support.customers import customers, planted
from support.photos import class_folders, coco, encoded, put

import nbfeed


@pytest.fixture(autouse=True)
def files(own_folder):
    customers(2000).to_csv("train.csv", index=False)
    (good := customers(1000, 1)).to_csv("good.csv", index=False)
    planted(good, "age", lambda _: -999).to_csv("bad.csv", index=False)
    run("profile", "train.csv", "train.json", "--target", "member")


@pytest.mark.parametrize("train", ["train.csv", "train.json"])
def test_compare_gates_a_build(train):
    assert "No problems found" in run("compare", train, "good.csv", "--strict").stdout
    assert codes_of("compare", train, "bad.csv") == ["sentinel-values"]
    assert as_json("compare", train, "bad.csv", "--strict", exits=1)["ok"] is False
    run("compare", train, "bad.csv", "--strict", "--ignore", "sentinel-values:age")
    customers(99, 1).drop(columns="city").to_csv("narrow.csv", index=False)
    assert codes_of("compare", train, "narrow.csv", exits=1) == ["schema-skew"]
    customers(99, 1).drop(columns="member").to_csv("unlabelled.csv", index=False)
    assert codes_of("compare", train, "unlabelled.csv", "--target", "member") == []
    customers(0).to_csv("empty.csv", index=False)
    assert codes_of("compare", train, "empty.csv", "--strict", exits=1) == ["no-rows"]


def test_the_profile_is_the_one_that_python_saves_and_is_not_replaced_unasked():
    nbfeed.profile("train.csv", "member").save("python.json")
    assert Path("python.json").read_bytes() == Path("train.json").read_bytes()
    assert "pass --overwrite" in run("profile", "good.csv", "train.json", exits=2).stderr
    assert as_json("profile", "good.csv", "train.json", "--overwrite")["rows"] == 1000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("profile train.csv good.csv --overwrite", "End the name in .json"),
        ("profile train.json again.json", "looks like a profile"),
        ("compare good.csv train.json", "looks like a profile"),
        ("compare gone.json good.csv", "'gone.json' does not exist"),
        ("compare train.json gone.csv", "'gone.csv' does not exist"),
        ("compare train.json good.csv --target age", "the profile has 'member'"),
        ("compare train.csv good.csv --id key", "--id names 'key'"),
        ("compare train.json good.csv --ignore shift", "--ignore holds 'shift'"),
        ("compare train.json good.csv --html bad.csv", "End the name in .html"),
        ("check good.csv --html gone/report.html", "there is no folder 'gone'"),
    ],
)
def test_a_wrong_call(call, cause):
    assert cause in run(*call.split(), exits=2).stderr


def test_a_damaged_profile_is_a_wrong_call():
    Path("train.json").write_text("{")
    assert "not valid JSON" in as_json("compare", "train.json", "good.csv", exits=2)["error"]


def test_a_page_is_written_whatever_the_verdict():
    run("compare", "train.json", "bad.csv", "--strict", "--html", "report.html", exits=1)
    assert "share of rows" in Path("report.html").read_text("utf-8")
    run("check", "bad.csv", "--html", "report.html")
    assert "<code>sentinel-values</code>" in Path("report.html").read_text("utf-8")
    Path("cut.parquet").write_bytes(b"PAR1")
    run("compare", "train.json", "cut.parquet", "--html", "report.html", exits=1)
    assert "<code>misread-table</code>" in Path("report.html").read_text("utf-8")


def test_flags_go_to_the_side_that_they_fit():
    customers(999, 1).drop(columns="joined").to_csv("de.csv", sep=";", decimal=",", index=False)
    train = customers(999).drop(columns="joined").astype({"score": float})
    train.to_parquet("train.parquet")
    assert codes_of("compare", "train.parquet", "de.csv", "--decimal", ",") == []
    assert "do not apply" in run("compare", *["train.parquet"] * 2, "--sep", ";", exits=2).stderr


def test_folders_of_images():
    assert codes_of("compare", class_folders(), class_folders(root="b")) == ["split-overlap"]
    put("boxes/a.jpg", encoded())
    notes = ["--annotations", coco([("a.jpg", 40, 30)], [(0, 3, [1, 1, 5, 5])])]
    run("profile", "boxes", "boxes.json", *notes)
    assert codes_of("compare", "boxes.json", "boxes", *notes) == []
    assert codes_of("compare", "boxes", "boxes", *notes, *notes) == ["split-overlap"]
    assert "once for each folder" in run("compare", "boxes", "boxes", *notes, exits=2).stderr


@pytest.mark.parametrize("flag", ["--infer", "--read-raw=x=uint8:height,width"])
def test_flags_for_records_pass_over_a_table_on_the_other_side(flag):
    sizes = {"height": [2], "width": [3]}
    np.savez("train.npz", x=np.arange(6, dtype="uint8").reshape(1, 2, 3), **sizes)
    nbfeed.write_tfrecord("other", {"x": [bytes(range(1, 7))], **sizes})
    assert codes_of("compare", "train.npz", "other", exits=1) == ["schema-skew"]
    assert codes_of("compare", "train.npz", "other", flag) == []
    assert "TFRecord files only" in run("compare", *["train.npz"] * 2, flag, exits=2).stderr


def test_a_profile_never_replaces_its_own_data():
    Path("rows.json").write_text(rows := '[{"a": 1}, {"a": 2}]')
    result = run("profile", "rows.json", "rows.json", "--overwrite", exits=2)
    assert "the input itself" in result.stderr
    assert Path("rows.json").read_text() == rows
