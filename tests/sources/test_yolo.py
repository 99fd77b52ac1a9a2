"""YOLO folders, as Ultralytics, Roboflow and labelImg write them."""

from pathlib import Path

import numpy as np
import pytest
from support.judge import plain, run_parse_code
from support.photos import BOX, LABEL, TEXT, encoded, put, voc
from support.tools import alarms, refusal, the

import nbfeed
from nbfeed import Feed, check, images

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

LINE = "1 0.5 0.25 0.5 0.25\n"
CORNERS = [0.25, 0.125, 0.75, 0.375]
NAMES = {1: "cone", 2: "cube"}


def pair(folder, stem, lines=LINE):
    """`folder` has `{}` for `images` or `labels`."""
    put(f"{folder.format('images')}/{stem}.jpg", encoded(sum(map(ord, stem))))
    if lines is not None:
        put(f"{folder.format('labels')}/{stem}.txt", lines)


def roboflow(*splits):
    for split in splits:
        pair(f"set/{split}/{{}}", split)
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    return put("set/data.yaml", paths + "nc: 2\nnames: ['cone', 'cube']\n")


def boxes(listed):
    """Each file's name, with the label and corners of each of its boxes."""
    batch = plain(Feed(listed).batch(0))
    columns = [batch[LABEL], *(batch[BOX + side] for side in ("xmin", "ymin", "xmax", "ymax"))]
    return {
        Path(name).name: [list(box) for box in zip(*row, strict=True)]
        for name, *row in zip(batch["image/filename"], *columns, strict=True)
    }


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("set/valid", {}),
        ("set", {"split": "validation"}),
        ("set/valid", {"annotations": "set/data.yaml"}),
        ("set/valid/images", {"annotations": "set/data.yaml"}),
        ("set/valid/images", {"annotations": "set/valid/labels"}),
    ],
)
def test_every_way_to_name_a_split_gives_its_boxes(folder, options):
    roboflow("train", "valid")
    listed = images(folder, **options)
    assert (boxes(listed), listed.class_names) == ({"valid.jpg": [[2, *CORNERS]]}, NAMES)
    assert listed.findings == ()


def test_several_splits_are_refused_with_the_way_to_pick_one():
    roboflow("valid")
    assert list(boxes("set")) == ["valid.jpg"]
    yaml = roboflow("train")
    assert "split='train'" in refusal("unnamed-split", Feed, images("set", annotations=yaml)).help
    with pytest.raises(ValueError, match="has 'train' and 'val'"):
        images("set", split="test")
    Path(yaml).unlink()
    advice = refusal("bad-annotation", Feed, images("set")).help
    assert list(boxes(eval(advice.partition("pass ")[2]))) == ["train.jpg"]


@pytest.mark.parametrize(
    "paths",
    [
        "path: ../datasets/set\ntrain: images/train\nval: images/val\ntest:\n",
        "train: /content/drive/set/images/train\nval: C:\\set\\images\\val\n",
        "train: [./images/train/]\nval: val.txt\n",
    ],
)
def test_the_splits_of_ultralytics(paths):
    pair("set/{}/train", "a")
    pair("set/{}/val", "b")
    put("set/val.txt", "./images/val/b.jpg\n")
    put("set/plot.png", encoded(kind="png"))
    put("set/cones.yaml", paths + "names:\n  0: cone\n  1: cube\n")
    assert boxes(listed := images("set", split="val")) == {"b.jpg": [[2, *CORNERS]]}
    assert "plot.png" in the("unused-files", listed).message
    refusal("unnamed-split", Feed, "set")
    mixed = images("set/images", annotations="set/labels")
    advice = refusal("unnamed-split", Feed, mixed).help
    assert eval(advice.partition("pass ")[2]).class_names == NAMES


@pytest.mark.parametrize("text", ["nc:\rnames: [cone, cube]", '{"names": ["cone", "cube"]}'])
def test_a_data_yaml_is_found_in_any_style(text):
    pair("set/{}", "a")
    put("set/data.yaml", text)
    assert images("set/images", annotations="set/labels").class_names == NAMES


def test_outlines_keypoints_and_images_without_objects():
    pair("{}", "empty", "")
    pair("{}", "none", None)
    pair("{}", "outline", "\ufeff0.0\t0.25 0.125 0.75 0.25 0.5 0.375 \r\n\r\n")
    put("labels/classes.txt", "cone\r\ncube\r\n\r\n")
    listed = images("images", annotations="labels")
    assert boxes(listed) == {"empty.jpg": [], "none.jpg": [], "outline.jpg": [[1, *CORNERS]]}
    assert (listed.class_names, alarms(listed)) == (NAMES, [])
    put("labels/outline.txt", LINE.strip() + " 0.1 0.1 0.9 0.9")
    yaml = put("pose.yaml", "kpt_shape: [2, 2]\nnames: [cone, cube]")
    assert boxes(images("images", annotations=yaml))["outline.jpg"] == [[2, *CORNERS]]


@pytest.mark.parametrize("folder", ["set", "set/obj_train_data"])
def test_labels_among_their_images_are_no_captions_beside_class_names(folder):
    pair(folder, "a")
    assert LABEL not in str(Feed("set").batch(0))
    put("set/obj.names", "cone\ncube\n")
    assert boxes("set") == {"a.jpg": [[2, *CORNERS]]}


def test_a_folder_in_a_bucket(bucket):
    roboflow("train", "valid")
    bucket.upload()
    for listed in (images(bucket / "set", split="val"), images(bucket / "set/valid")):
        assert (boxes(listed), listed.class_names) == ({"valid.jpg": [[2, *CORNERS]]}, NAMES)


def test_classes_name_the_numbers_or_renumber_the_names():
    pair("set/{}", "a")
    assert images("set").class_names == {2: "1"}
    assert plain(Feed(images("set", classes=["cone", "cube"])).batch(0)[TEXT]) == [["cube"]]
    put("set/classes.txt", "cone\ncube")
    assert boxes(images("set", classes=["cube", "cone"])) == {"a.jpg": [[1, *CORNERS]]}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("0 0.5 0.5 0.1", "has 4 values"),
        ("0 0.5 0.5 0.1 0.1 0.93", "has 6 values"),
        ("0 0,5 0,5 0,1 0,1", "has '0,5' as a coordinate"),
        ("0 nan 0.5 0.1 0.1", "has 'nan' as a coordinate"),
        ("cone 0.5 0.5 0.1 0.1", "has 'cone' as its class"),
        ("-1 0.5 0.5 0.1 0.1", "has '-1' as its class"),
        ("2 0.5 0.5 0.1 0.1", "has the class 2"),
    ],
)
def test_a_bad_line_is_named_and_the_other_images_are_read(line, problem):
    roboflow("valid")
    pair("set/valid/{}", "bad", f"{LINE}\n{line}\n")
    assert f"line 3 of 'bad.txt' {problem}" in the("bad-annotation", check("set")).message
    assert list(boxes("set")) == ["valid.jpg"]


def test_a_box_outside_and_a_label_without_an_image_are_named():
    roboflow("valid")
    assert alarms(check("set")) == []
    pair("set/valid/{}", "far", "0 1.3 0.5 0.1 0.1")
    put("set/valid/labels/lost.txt", LINE)
    for report in (check("set"), check("set/valid")):
        assert "far.jpg" in the("bad-box", report).message
        assert "lost.txt" in the("bad-annotation", report).message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("names: [cone", "line 1"),
        ("names: [yes, no]", "quote it"),
        ("nc: 3\nnames: [cone, cube]", "'nc' is 3"),
        ("- cone", "needs 'names'"),
        ("names: !!python/name:os.getcwd", "constructor"),
    ],
)
def test_a_bad_data_yaml_is_refused_with_its_cause(text, cause):
    pair("{}", "a")
    with pytest.raises(ValueError, match=f"data.yaml.*{cause}"):
        images("images", annotations=put("data.yaml", text))


def test_tensorflow_parses_an_export(tf):
    roboflow("valid")
    result = nbfeed.write_tfrecord("t.tfrecord", "set")
    (example,) = run_parse_code(result.parse_code())
    assert plain(example["image/object/bbox"]) == [np.take(CORNERS, [1, 0, 3, 2]).tolist()]
    assert plain([example[LABEL], example["image/width"]]) == [[2], 40]


def test_voc_is_read_in_the_encoding_that_it_declares():
    put("set/images/a.jpg", encoded())
    xml = '<?xml version="1.0" encoding="GB2312"?>' + voc("a.jpg", ("猫", 1, 1, 9, 9))
    put("set/Annotations/a.xml", xml.encode("gb2312"))
    assert images("set").class_names == {1: "猫"}


@pytest.mark.parametrize("folder", ["set/valid", "set/valid/images"])
def test_labels_that_were_corrected_are_read_again(folder):
    roboflow("train", "valid")
    listed = images(folder, annotations="set/data.yaml")
    put("set/valid/labels/valid.txt", "0 0.5 0.25 0.5 0.250\n")
    assert boxes(listed) == {"valid.jpg": [[1, *CORNERS]]}


def test_listed_images_that_are_missing_are_named():
    pair("set/{}", "a")
    put("set/data.yaml", "train: train.txt\nnames: ['cone', 'cube']\n")
    put("set/train.txt", "./images/a.jpg\n")
    assert alarms(check(images("set"))) == []
    put("set/train.txt", "./images/a.jpg\n./images/gone.jpg\n")
    assert "'gone.jpg'" in the("bad-annotation", check(images("set", split="train"))).message
