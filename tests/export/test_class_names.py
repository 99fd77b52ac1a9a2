"""Class names reach the schema file, the label map and the parse code."""

import json
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format
from support.judge import plain, run_parse_code
from support.photos import LABEL, class_folders, coco, encoded, put
from support.tools import codes

import nbfeed
from nbfeed import Feed, images, open_tfrecord, write_tfrecord


def described(name):
    return json.loads(Path(f"_{name}.nbfeed.json").read_text())


def test_names_follow_the_labels_until_a_map_changes_those():
    feed = Feed(images(class_folders()), shuffle=True, batch_size=5).select([0, 1, 7, 8, 9, 10])
    write_tfrecord("kept", feed.map(lambda x, y: ({"n": y * 2}, y)))
    write_tfrecord("copy", "kept")
    assert open_tfrecord("copy").schema["label"].class_names == {0: "cat", 1: "dog"}
    result = write_tfrecord("changed", feed.map(lambda x, y: ({"n": y * 2}, 1 - y)))
    assert open_tfrecord("changed").schema["label"].class_names is None
    with pytest.raises(ValueError, match="no class names"):
        result.label_map()


def test_exports_whose_labels_mean_other_classes_are_not_read_as_one():
    write_tfrecord("a", class_folders(1, "three", ("cat", "cow", "dog")))
    write_tfrecord("b", class_folders(1, "two", ("cat", "cow")))
    write_tfrecord("c", class_folders(1, "other", ("cat", "dog")))
    assert open_tfrecord(["b", "a"]).schema["label"].class_names == {0: "cat", 1: "cow", 2: "dog"}
    assert codes(open_tfrecord(["a", "c"]).verify(), "error") == ["mixed-export"]


def test_protobuf_reads_the_label_map_whatever_the_names():
    put("photos/a.jpg", encoded())
    names = {1: 'a "b" \\', 2: "chat noir \N{CAT}", 90: "x\n} item {"}
    result = write_tfrecord(
        "t", images("photos", annotations=coco([("a.jpg", 0, 0)], [], names.items()))
    )
    assert result.label_map() == open_tfrecord("t").label_map(LABEL)
    # An enum's descriptor has the same shape as a label map.
    text = result.label_map().replace("item {\n  id:", "value {\n  number:")
    parsed = text_format.Parse(text, descriptor_pb2.EnumDescriptorProto())
    assert {item.number: item.name for item in parsed.value} == names


def test_the_parse_code_decodes_images_and_its_hint_batches_them(tf):
    class_folders(2)
    put("photos/dog/grey.png", encoded(kind="png", mode="L"))
    put("photos/dog/one.gif", encoded(kind="gif"))
    code = write_tfrecord("t", "photos", ignore="odd-image").parse_code()
    assert code == open_tfrecord("t").parse_code().replace(f"{Path.cwd()}/", "")
    shapes = [(tuple(x["image"].shape), int(y)) for x, y in run_parse_code(code)]
    assert (
        shapes
        == [((30, 40, 3), 0), ((30, 41, 3), 0), ((30, 40, 3), 1), ((30, 41, 3), 1)]
        + [((30, 40, 3), 1)] * 2
    )
    code, hint = code.split("before batching:")
    batched = run_parse_code(code + hint.replace("\n# ", "\n")).batch(6)
    assert next(iter(batched))[0]["image"].shape == (6, 224, 224, 3)


def test_the_parse_code_stacks_boxes_as_tensorflow_takes_them(tf):
    put("photos/a.png", data := encoded(kind="png"))
    put("photos/b.jpg", encoded(1))
    annotations = coco([("a.png", 40, 30), ("b.jpg", 40, 30)], [(0, 3, [10, 15, 20, 15])])
    code = write_tfrecord("t", images("photos", annotations=annotations)).parse_code()
    first, second = run_parse_code(code)
    assert plain(first["image/object/bbox"]) == [[0.5, 0.25, 1, 0.75]]
    assert second["image/object/bbox"].shape == (0, 4)
    np.testing.assert_array_equal(first["image/encoded"], tf.io.decode_png(data))


def test_other_bytes_stay_bytes_in_the_parse_code(tf):
    code = write_tfrecord("t", {"image": [encoded()]}).parse_code()
    assert [plain(row) for row in run_parse_code(code)] == [{"image": encoded()}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": True}, "do not fit"),
        ({"encoding": "webp"}, "upgrade"),
        ({"encoding": "tensor"}, "not a bytes_list"),
        ({"encoding": "png"}, "no valid type"),
        ({"encoding": "packed"}, "cannot be read"),
        ({"class_names": ["cat"]}, "cannot be read"),
        ({"class_names": {"x": "cat"}}, "cannot be read"),
        ({"class_names": {"0": 1}}, "no valid type"),
        ({"content": "image"}, "no valid type"),
    ],
    ids=str,
)
def test_a_version_2_file_that_would_be_misread_is_not_applied(change, message):
    write_tfrecord("t", class_folders(1))
    (data := described("t"))["columns"][1] |= change
    put("_t.nbfeed.json", json.dumps(data))
    with pytest.warns(nbfeed.DataWarning, match=f"stale-schema.*{message}"):
        assert nbfeed.read_tfrecord("t").label.tolist() == [0, 1]
