import pytest
from support.cli import as_json, codes_of, run
from support.photos import class_folders, coco, put, segmentation_folder

import nbfeed


def test_a_folder_is_checked_and_exported():
    class_folders()
    assert codes_of("check", "photos", "--strict") == ["sorted-target"]
    put("photos/dog/0.jpg", b"")
    assert (
        "'photos/dog/0.jpg' (row 6) is empty" in run("check", "photos/", "--strict", exits=1).stdout
    )
    told = as_json("export", "photos", "t", "--shuffle", "--shards", 2)
    assert (told["rows"], told["findings"][0]["rows"]) == (12, [6])
    assert nbfeed.open_tfrecord("t").schema["label"].class_names == {0: "cat", 1: "dog"}


def test_annotations_are_read_and_their_faults_told_once():
    class_folders(1)
    coco([("cat/0.jpg", 40, 30), ("dog/0.jpg", 40, 30), ("x.jpg", 1, 1)], [(0, 3, [30, 0, 20, 9])])
    flags = ("--annotations", "coco.json")
    assert codes_of("check", "photos", *flags) == ["bad-annotation", "bad-box"]
    assert run("export", "photos", "t", *flags).stderr.count("'x.jpg'") == 1
    assert run("code", "t", "--label-map").stdout.startswith('item {\n  id: 3\n  name: "cat"\n}')


def test_masks_and_classes_are_flags():
    for root in ("data/a", "data/b"):
        segmentation_folder(root=root)
    assert "'data/a/images' --masks 'data/a/masks'" in run("check", "data", exits=1).stdout
    flags = ("--masks", "data/a/masks", "--classes", "ground", "--classes", "road")
    assert codes_of("check", "data/a/images", *flags) == ["bad-mask"]
    run("export", "data/a/images", "t", *flags)
    assert nbfeed.open_tfrecord("t").schema["mask"].class_names == {0: "ground", 1: "road"}
    both = ("data/a/images", "data/b/images", *flags, "--masks", "data/b/masks")
    assert codes_of("compare", *both) == ["split-overlap"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["photos/cat", "photos/dog"], "from one folder"),
        (["photos", "--sep", ";"], "do not apply"),
        (["photos", "--annotations", "no.json"], "does not exist"),
        (["photos/cat/0.jpg", "--annotations", "photos"], "is no folder"),
    ],
)
def test_a_wrong_call_says_why(arguments, told):
    class_folders(1)
    assert told in run("check", *arguments, exits=2).stderr
