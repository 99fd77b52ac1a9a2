"""A folder of images gives the right rows, or a finding that names the file."""

import builtins
import os
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.judge import plain, rows
from support.photos import BOX, LABEL, TEXT, class_folders, coco, encoded, put, voc
from support.tools import alarms, codes, refusal, the

import nbfeed
from nbfeed import Feed, check, images

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

CAT = ("cat", 10, 15, 20, 30)


def batch(annotations, folder="photos"):
    return plain(Feed(images(folder, annotations=annotations)).batch(0))


def photos(*names):
    for seed, name in enumerate(names):
        put(f"photos/{name}", encoded(seed, kind="png" if name.endswith("png") else "jpeg"))


def test_subfolders_are_classes_in_sorted_order_without_hidden_files():
    photos("dog/b.jpg", "dog/a.JPG", "cat/deep/z.png", "dog/._a.jpg", ".cache/x.jpg")
    photos("__MACOSX/dog/a.jpg", "dog/.DS_Store", "dog/Thumbs.db")
    Path("photos/cow").mkdir()
    listed = images("photos")
    features, labels = Feed(listed).batch(0)
    order = ("cat/deep/z.png", "dog/a.JPG", "dog/b.jpg")
    assert features["image"].tolist() == [Path("photos", name).read_bytes() for name in order]
    assert (labels.tolist(), len(listed)) == ([0, 2, 2], 3)
    assert listed.class_names == {0: "cat", 1: "cow", 2: "dog"}
    assert listed.findings == ()


def test_a_folder_without_subfolders_has_no_target_and_takes_one():
    photos("a.jpg", "b.jpg")
    assert list(Feed(images("photos")).batch(0)) == ["image"]
    assert Feed(images("photos"), [5, 6]).batch(0)[1].tolist() == [5, 6]
    assert codes(check(images("photos"), [5, 6, 7]), "error") == ["length-mismatch"]


def test_what_is_left_out_is_named():
    photos("train/cat/a.jpg", "loose.jpg", "train/cat/no_ending")
    with pytest.warns(nbfeed.DataWarning) as caught:
        told = " ".join(found.message for found in check(images("photos")).findings)
    assert len(caught) == 2
    assert all(part in told for part in ("look like splits", "loose.jpg", "train/cat/no_ending"))


def test_splits_are_not_taken_for_classes():
    photos("train/cat/a.jpg", "val/cat/a.jpg")
    with pytest.raises(nbfeed.DataError, match=r"'train' and 'val' .* look like splits"):
        nbfeed.Feed(images("photos"))
    refusal("unnamed-split", nbfeed.Feed, "photos")
    assert images("photos/train").class_names == {0: "cat"}


def test_check_knows_the_same_names_of_splits_as_a_feed():
    photos("train2017/a.jpg", "val2017/b.jpg")
    assert codes(check("photos"), "error") == ["bad-annotation"]
    put("rigs/test1/a.jpg", encoded(1))
    put("rigs/test2/a.jpg", encoded(2))
    assert images("rigs").findings == ()


def test_links_are_followed_but_not_in_circles():
    photos("cat/a.jpg")
    put("elsewhere/b.jpg", encoded(9))
    os.symlink("../elsewhere", "photos/dog")
    os.symlink("..", "photos/cat/up")
    assert Feed("photos").batch(0)[1].tolist() == [0, 1]


@pytest.mark.parametrize("is_annotated", [False, True])
def test_only_the_images_of_a_batch_are_opened(monkeypatch, is_annotated):
    class_folders()
    annotations = coco([(f"cat/{n}.jpg", 0, 0) for n in range(6)], []) if is_annotated else None
    seen, real = set(), builtins.open
    monkeypatch.setattr(builtins, "open", lambda f, *a, **k: seen.add(str(f)) or real(f, *a, **k))
    feed = Feed(images("photos", annotations=annotations), batch_size=2)
    assert not [name for name in seen if name.endswith(".jpg")]
    feed.batch(1)
    assert sorted(Path(name).name for name in seen if name.endswith(".jpg")) == ["2.jpg", "3.jpg"]


def test_a_folder_is_records_then_parquet_then_images():
    class_folders(2)
    assert len(Feed("photos").rows(0)) == 4
    put("tables/_plot.png", encoded(kind="png"))
    pd.DataFrame({"a": [1]}).to_parquet("tables/000000_0")
    assert plain(Feed("tables").batch(0)) == {"a": [1]}
    nbfeed.write_tfrecord("photos/t.tfrecord", {"b": [2]})
    assert plain(Feed("photos").batch(0)) == {"b": [2]}


def test_coco_gives_the_keys_of_the_object_detection_api(tf):
    photos("b.jpg", "a.png")
    boxes = [(0, 7, [10, 15, 10, 15]), (0, 3, [2.5, 0, 5, 7.5])]
    listed = images("photos", annotations=coco([("b.jpg", 40, 30), ("a.png", 40, 30)], boxes))
    result = nbfeed.write_tfrecord("t", listed)
    empty, full = rows(tf, result.paths)
    assert full == {
        "image/encoded": [Path("photos/b.jpg").read_bytes()],
        "image/format": [b"jpeg"],
        "image/height": [30],
        "image/width": [40],
        "image/filename": [b"b.jpg"],
        "image/source_id": [b"10"],
        BOX + "xmin": [0.25, 0.0625],
        BOX + "ymin": [0.5, 0],
        BOX + "xmax": [0.5, 0.1875],
        BOX + "ymax": [1, 0.25],
        LABEL: [7, 3],
        TEXT: [b"dog", b"cat"],
    }
    assert (empty["image/format"], empty[BOX + "xmin"], empty[TEXT]) == ([b"png"], [], [])
    assert (listed.class_names, result.findings) == ({3: "cat", 7: "dog"}, ())
    assert check(listed).findings == ()


def test_voc_labels_count_from_one_and_parts_are_no_objects():
    photos("a.jpg", "b.jpg", "c.jpg")
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part><bndbox>"
    put("xml/a.xml", voc("a.jpg", (" dog ", "2.5", 0, 10, 15), CAT).replace("<bndbox>", part))
    put("xml/b.XML", voc("b.jpg"))
    got = batch("xml")
    assert (got[LABEL], got[BOX + "xmin"]) == ([[2, 1], [], []], [[0.0625, 0.25], [], []])
    assert images("photos", annotations="xml").class_names == {1: "cat", 2: "dog"}
    found = the("bad-annotation", check(images("photos", annotations="xml")))
    assert (found.severity, "c.jpg" in found.message) == ("info", True)


@pytest.mark.parametrize(
    "name",
    [
        "sub/Café.jpg",
        "SUB/CAFE\u0301.JPG",
        "sub/Café.png",
        "sub/Café",
        "Café.jpg",
        "./sub\\Café.jpg",
        "C:\\data\\sub\\Café.jpg",
        "/home/ann/sub/café.jpeg",
    ],
)
@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_a_file_is_found_under_the_names_that_tools_write(name, kind):
    photos("sub/Café.jpg")
    put("xml/0001.xml", voc(name, CAT))
    got = batch("xml" if kind == "voc" else coco([(name, 40, 30)], [(0, 3, [10, 15, 10, 15])]))
    assert (got["image/filename"], got[BOX + "xmin"]) == (["sub/Café.jpg"], [[0.25]])


@pytest.mark.parametrize("name", ["gone.jpg", "two/a.jpg", "a.png", "b.jpg", "../out.jpg", "ABS"])
def test_a_name_that_fits_no_one_file_of_the_folder_is_reported(name):
    photos("one/a.jpg", "x/b.jpg", "y/b.jpg")
    outside = put(Path("out.jpg").absolute(), encoded(99))
    name = outside if name == "ABS" else name
    annotations = coco([("one/a.jpg", 40, 30), (name, 40, 30)], [(1, 3, [1, 1, 2, 2])])
    with pytest.warns(nbfeed.DataWarning, match="not found"):
        listed = images("photos", annotations=annotations)
    assert name in the("bad-annotation", check(listed)).message
    assert "x/b.jpg" in the("unused-files", check(listed)).message
    assert batch(annotations)["image/filename"] == ["one/a.jpg"]


def test_an_xml_file_s_own_name_outranks_a_stale_filename():
    photos("a.jpg", "b.jpg", "c.jpg")
    put("photos/a.xml", voc("IMG_1.jpg", CAT))
    put("photos/b.xml", voc("a.jpg", CAT, CAT))
    put("photos/c.xml", voc("c.jpg"))
    assert batch("photos")[LABEL] == [[1], [1, 1], []]
    found = check(images("photos", annotations="photos")).findings
    assert [(one.severity, one.message.split(": ")[1]) for one in found] == [
        ("warning", "'a.jpg in b.xml'"),
        ("info", "'IMG_1.jpg in a.xml'"),
    ]


@pytest.mark.parametrize("size", [(0, 0), ("", "?"), (30, 40)])
def test_sizes_come_from_the_images(size):
    photos("a.jpg")
    put("xml/a.xml", voc("a.jpg", CAT, size=size))
    got = batch("xml")
    assert (got["image/width"], got["image/height"], got[BOX + "ymin"]) == ([40], [30], [[0.5]])


def test_a_replaced_image_is_measured_again():
    photos("a.jpg")
    feed = Feed(images("photos", annotations=coco([("a.jpg", 0, 0)], [])))
    assert feed.batch(0)["image/width"] == [40]
    put("photos/a.jpg", encoded(size=(8, 8)))
    assert pickle.loads(pickle.dumps(feed)).batch(0)["image/width"] == [8]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    "text",
    [
        "",
        voc("b.jpg", CAT)[:-9],
        voc("b.jpg", ("cat", "", 1, 2, 3)),
        voc("b.jpg", ("cat", "nan", 1, 2, 3)),
        voc("b.jpg", ("", 0, 1, 2, 3)),
        '<?xml version="1.0" encoding="no-such"?>' + voc("b.jpg"),
        '<!DOCTYPE a [<!ENTITY e SYSTEM "secret">]>' + voc("b.jpg", ("&e;", 0, 1, 2, 3)),
        '<!DOCTYPE a SYSTEM "secret">' + voc("b.jpg", ("x&e;", 0, 1, 2, 3)),
        f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>' + voc("b.jpg", ("&e9;", 0, 1, 2, 3)),
    ],
    ids=range(9),
)
def test_xml_that_cannot_be_used_is_named_and_its_image_left_out(text):
    photos("a.jpg", "b.jpg")
    put("secret", "hidden")
    put("xml/a.xml", voc("a.jpg", ("c&amp;t", 0, 1, 2, 3)))
    put("xml/b.xml", text)
    assert "'b.xml'" in the("bad-annotation", check(images("photos", annotations="xml"))).message
    assert batch("xml")[TEXT] == [["c&t"]]


@pytest.mark.parametrize("box", [(1, 3, [1, 2, 3]), (1, 3, [1, 2, 3, None]), (1, 4, [1, 2, 3, 4])])
def test_a_coco_box_that_cannot_be_used_takes_its_image_out(box):
    photos("a.jpg", "b.jpg")
    annotations = coco([("a.jpg", 40, 30), ("b.jpg", 40, 30)], [(1, 3, [1, 2, 3, 4]), box])
    report = check(images("photos", annotations=annotations))
    assert (alarms(report), "'b.jpg'" in report.findings[0].message) == (["bad-annotation"], True)
    assert batch(annotations)["image/filename"] == ["a.jpg"]


def test_annotations_of_another_folder_are_an_error():
    photos("a.jpg")
    listed = images("photos", annotations=coco([("z.jpg", 1, 1)], []))
    assert codes(check(listed), "error") == ["missing-file"]
    refusal("missing-file", nbfeed.write_tfrecord, "t", listed)
    refusal("missing-file", Feed, listed)


def test_wrong_arguments_say_what_to_pass():
    photos("a.jpg")
    nameless = '{"images": [], "categories": [{"id": 1, "name": null}]}'
    for text in ("[1]", "{", '{"images": [{"id": 1}]}', nameless, voc("a.jpg")):
        with pytest.raises(ValueError, match=r"'bad' cannot be read as COCO JSON"):
            images("photos", annotations=put("bad", text))
    with pytest.raises(FileNotFoundError, match="holds no XML files"):
        images("photos", annotations="photos")
    shutil.move("photos/a.jpg", "a.jpg")
    with pytest.raises(FileNotFoundError, match="holds no images"):
        nbfeed.Feed(images("photos"))
    with pytest.raises(NotADirectoryError, match="is no folder"):
        images("a.jpg")
