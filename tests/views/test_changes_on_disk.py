"""A view says that it is out of date once the files behind it have changed."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.photos import class_folders, encoded, put, voc
from support.views import ask, export, fix

import nbfeed
from nbfeed.server import Files


def drop_reply(widget, code):
    """The reply to a click on Drop, as a function, since the button was drawn before the change."""
    widget.report  # noqa: B018 - waits for the checks
    finding = next(f for f in ask(widget, "findings")["items"] if f["code"] == code)
    params = {"finding": finding["position"], "label": "Drop the rows"}
    return lambda: widget._session.answer("fix", params)


def voc_folder():
    for n in range(4):
        put(f"data/images/{n}.jpg", encoded(n))
        put(f"data/annotations/{n}.xml", voc(f"{n}.jpg", ("cat", 30 if n == 2 else 5, 5, 20, 20)))
    return "data"


@pytest.mark.parametrize("max_files", [0, 500])
@pytest.mark.parametrize(
    "opened",
    [str, nbfeed.images, lambda root: {"image": nbfeed.files(sorted(Path(root).glob("*/*.jpg")))}],
)
def test_a_repaired_photo_is_not_dropped(opened, max_files, monkeypatch):
    monkeypatch.setattr("nbfeed.views.inputs.data._MAX_FILES_COMPARED_EACH_REQUEST", max_files)
    root, whole = class_folders(3), encoded(7)
    put("photos/cat/1.jpg", bytes(len(whole)))
    os.utime("photos/cat/1.jpg", (0, 0))
    click_drop = drop_reply(widget := nbfeed.inspect(opened(root)), "bad-image")
    put("photos/cat/1.jpg", whole)
    assert click_drop()["has_changed"]
    ask(widget, "refresh")
    assert "bad-image" not in [finding.code for finding in widget.report.findings]
    assert len(widget.selection) == 6


@pytest.mark.parametrize(
    "opened",
    [
        str,
        nbfeed.images,
        lambda root: nbfeed.images(f"{root}/images", annotations=f"{root}/annotations"),
    ],
)
def test_a_repaired_annotation_is_not_dropped(opened):
    click_drop = drop_reply(widget := nbfeed.inspect(opened(voc_folder())), "bad-box")
    put("data/annotations/2.xml", voc("2.jpg", ("cat", 5, 5, 20, 20)))
    assert click_drop()["has_changed"]
    ask(widget, "refresh")
    assert "bad-box" not in [finding.code for finding in widget.report.findings]


def test_a_bad_box_can_be_dropped_and_an_export_into_the_folder_is_no_change():
    fix(widget := nbfeed.inspect(voc_folder()), "bad-box", "Drop the rows")
    assert widget.selection.tolist() == [0, 1, 3]
    assert export(widget, "data/out.tfrecord")["phase"] == "done"
    assert not ask(widget, "state")["has_changed"]


def test_a_table_file_that_is_written_again_is_noticed():
    widget = nbfeed.inspect(put("t.csv", "a,b\n1,2\n3,4\n"))
    assert not ask(widget, "state")["has_changed"]
    put("t.csv", "a,b\n1,2\n3,4\n5,6\n")
    assert ask(widget, "state")["has_changed"]
    assert ask(widget, "refresh")["rows"] == 3


@pytest.mark.parametrize(
    ("name", "describes_records"),
    [
        ("dataset_info.json", True),
        ("features.json", True),
        ("label.labels.txt", True),
        ("_t_tfrecord.nbfeed.json", True),
        ("notes.json", False),
    ],
)
def test_records_change_with_the_files_that_describe_them(name, describes_records):
    (path,) = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2]}).paths
    put("dataset_info.json", "{}")
    widget, version = nbfeed.inspect(path), Files.now([path]).version
    put(name, "{ }")
    assert (Files.now([path]).version != version) == describes_records
    assert ask(widget, "state")["has_changed"] == describes_records


@pytest.mark.parametrize("is_file", [False, True])
def test_weighted_data_that_changes_is_read_again(is_file):
    frame = pd.DataFrame({"x": np.arange(10) * 0.5, "y": np.arange(10) % 2})
    frame.to_csv("t.csv", index=False)
    widget = nbfeed.inspect("t.csv" if is_file else frame, "y", weights="balanced")
    widget.report  # noqa: B018 - waits for the checks
    assert not ask(widget, "state")["has_changed"]
    frame.loc[10] = 9.5, 1
    frame.to_csv("t.csv", index=False)
    assert ask(widget, "state")["has_changed"]
    assert ask(widget, "refresh")["facts"][0] == "11 rows"


def test_a_change_to_the_labels_of_an_array_is_noticed():
    labels = ["a", "b"] * 5
    widget = nbfeed.inspect(np.arange(10.0), labels)
    widget.report  # noqa: B018 - waits for the checks
    assert not ask(widget, "state")["has_changed"]
    labels[0] = "c"
    assert ask(widget, "state")["has_changed"]
