"""A class has one number in every split, and the number that its name or the user gives it."""

import shutil
from pathlib import Path

import pytest
from support.judge import plain
from support.photos import LABEL, TEXT, class_folders, coco, encoded, put, voc
from support.tools import codes, refusal, the

import nbfeed
from nbfeed import Feed, images


def labels(*args, **options):
    return plain(Feed(images(*args, **options)).batch(0)[1])


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("Training", "val2017"), ("seg_train", "seg_test")]
)
def test_sibling_splits_share_their_numbers(train, test):
    class_folders(1, f"data/{train}", ("ant", "bee", "fly"))
    class_folders(1, f"data/{test}", ("bee", "fly", "gnat"))
    assert (labels(f"data/{train}"), labels(f"data/{test}")) == ([0, 1, 2], [1, 2, 3])
    assert images(f"data/{test}").class_names == {0: "ant", 1: "bee", 2: "fly", 3: "gnat"}


def test_other_folders_and_unlabelled_splits_add_no_classes():
    class_folders(1, "data/train", ("ant", "wasp"))
    class_folders(1, "data/test", ("unknown",))
    class_folders(1, "data/val", ("images",))
    class_folders(1, "data/eval", ("all",))
    put("data/train/__pycache__/loader.pyc", "code")
    class_folders(1, "data/bullet_train", ("bee",))
    assert images("data/train").class_names == {0: "ant", 1: "wasp"}
    assert images("data/bullet_train").class_names == {0: "bee"}


def test_whole_numbers_sort_as_numbers():
    class_folders(1, classes=[str(n) for n in range(12)])
    assert images("photos").class_names == {n: str(n) for n in range(12)}
    assert labels("photos") == [0, 1, 10, 11, *range(2, 10)]
    assert images("photos", classes=list("abcdefghijkl")).class_names[10] == "k"
    Path("photos/other").mkdir()
    assert images("photos").class_names[2] == "10"


def test_classes_sets_the_numbers():
    class_folders(1)
    assert labels("photos", classes=["dog", "cow", "cat"]) == [2, 0]
    assert labels("photos", classes={9: "cat", 4: "dog"}) == [9, 4]
    with pytest.raises(ValueError, match="'dog', which classes lacks"):
        images("photos", classes=["cat", "Dog"])
    with pytest.raises(ValueError, match="each class once"):
        images("photos", classes=["cat", "dog", "cat"])
    for mistake in ("cat", {"cat", "dog"}, {"cat": 0, "dog": 1}, 2):
        with pytest.raises(TypeError, match="classes"):
            images("photos", classes=mistake)


def test_voc_splits_share_their_numbers_and_take_classes():
    for split, name in (("train", "ant"), ("test", "bee")):
        put(f"{split}/images/a.jpg", encoded())
        put(f"{split}/boxes/a.xml", voc("a.jpg", (name, 1, 1, 9, 9)))
    for classes, label in ((None, 2), (["bee"], 1), ({7: "bee"}, 7)):
        batch = Feed(images("test/images", annotations="test/boxes", classes=classes)).batch(0)
        assert plain([batch[LABEL], batch[TEXT]]) == [[[label]], [["bee"]]]


def test_coco_labels_count_from_one():
    put("photos/a.jpg", encoded())

    def read(category, name):
        boxes = [(0, category, [1, 1, 5, 5])]
        shutil.move(coco([("a.jpg", 40, 30)], boxes, ((0, "cat"), (1, "dog"))), name)
        listed = images("photos", annotations=name)
        return listed.class_names, plain(Feed(listed).batch(0)[LABEL])

    assert read(1, "val.json") == ({1: "dog"}, [[1]])
    assert read(0, "train.json") == ({1: "cat", 2: "dog"}, [[1]])
    assert read(1, "val.json") == ({1: "cat", 2: "dog"}, [[2]])
    export = nbfeed.write_tfrecord("t.tfrecord", images("photos", annotations="train.json"))
    assert export.label_map().startswith('item {\n  id: 1\n  name: "cat"')


def test_a_folder_of_sound_is_named_with_a_call_that_exports_it():
    put("clips/dog/a.wav", b"RIFF\0\0\0\0WAVE")
    put("clips/README.md", "Barks")
    refused = refusal("unsupported-type", Feed, "clips")
    assert "1 WAV file" in refused.message
    exec(refused.help.partition("call ")[2], {"nbfeed": nbfeed, "Path": Path, "path": "t.tfrecord"})
    assert nbfeed.read_tfrecord("t.tfrecord")["audio"].tolist() == [b"RIFF\0\0\0\0WAVE"]


def test_copies_in_another_class_are_found_however_many_they_are():
    class_folders(6)
    assert "conflicting-labels" not in codes(nbfeed.check(images("photos")))
    for n in range(3):
        shutil.copy(f"photos/cat/{n}.jpg", f"photos/dog/copy{n}.jpg")
    assert the("conflicting-labels", nbfeed.check(images("photos"))).count == 6
    captioned = {"image": nbfeed.files([f"photos/cat/{n // 2}.jpg" for n in range(12)])}
    assert "conflicting-labels" not in codes(nbfeed.check(captioned, list(range(12))))
