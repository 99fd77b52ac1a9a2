"""Bad and odd images and boxes are found, with their files, and sound ones pass."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.photos import BOX, LABEL, class_folders, coco, encoded, picture, put, voc
from support.tools import alarms, codes, needs, the

import nbfeed
from nbfeed import Feed, check, compare, images, write_tfrecord
from nbfeed.checks.rows import rows_of
from nbfeed.sources.inputs import as_source

pytestmark = [
    pytest.mark.usefixtures("decoder"),
    pytest.mark.filterwarnings("ignore::nbfeed.DataWarning"),
]

JPEG, PNG = encoded(size=(160, 120)), encoded(kind="png")
HOLED = JPEG[: len(JPEG) // 2] + b"\xff\xd9"  # whose header and end are both in order


def sound(count=8, **options):
    return [encoded(n, **options) for n in range(count)]


def with_boxes(*rows, prefix=BOX):
    names = enumerate(("xmin", "ymin", "xmax", "ymax"))
    return {prefix + name: [[box[at] for box in row] for row in rows] for at, name in names}


def test_each_fault_in_a_folder_is_named_by_its_file():
    class_folders()
    put("photos/cat/cut.jpg", JPEG[: len(JPEG) // 2])
    put("photos/cat/page.jpg", "<!DOCTYPE html><title>404</title>")
    put("photos/dog/cmyk.jpg", encoded(mode="CMYK"))
    put("photos/dog/webp.jpg", encoded(kind="webp"))
    for findings in (check("photos"), write_tfrecord("t", "photos").findings):
        assert alarms(findings) == ["bad-image", "odd-image"]
        assert the("bad-image", findings).message == (
            "'image' cannot be decoded in 2 rows: 'photos/cat/cut.jpg' (row 6) is a JPEG that is "
            "cut short and 'photos/cat/page.jpg' (row 7) is an HTML page"
        )
        assert the("odd-image", findings).message == (
            "'image' has an odd image in 2 rows: 'photos/dog/webp.jpg' (row 15) is WEBP, despite "
            "its name; 'photos/dog/cmyk.jpg' (row 14) is CMYK"
        )
    assert the("bad-image", check("t")).rows == (6, 7)
    assert "cut.jpg" in the("bad-image", check(Feed("photos").map(lambda x, y: (x, y)))).message


@pytest.mark.parametrize("kind", ["jpeg", "png", "gif", "bmp", "webp"])
def test_a_file_that_is_cut_anywhere_is_found(kind):
    whole = encoded(kind=kind)
    cuts = [whole[:stop] for stop in [*range(0, len(whole) - 4, 37), len(whole) - 4]]
    for findings in (check({"a": [whole, *cuts]}), write_tfrecord("t", {"a": [whole, *cuts]})):
        found = the("bad-image", findings)
        assert (found.count, found.rows[0]) == (len(cuts), 1)


def test_what_passes_tensorflow_decodes_and_what_it_refuses_is_found(tf):
    cells = [JPEG + b"trailer", PNG + b"\0", JPEG[:-2], PNG[:-12], PNG[:-14] + b"xx" + PNG[-12:]]
    cells += [JPEG[:900].ljust(len(JPEG), b"\0"), encoded(kind="bmp", mode="1")]
    cells += [encoded(kind=kind) for kind in ("gif", "bmp", "tiff", "ppm")]
    cells += [encoded(kind="webp", mode="RGBA")]
    cells += [encoded(progressive=True), encoded(restart_marker_blocks=1), encoded(kind="gif")[:-1]]
    for number, cell in enumerate(cells):
        try:
            tf.io.decode_image(cell, 3)
            is_refused = False
        except tf.errors.InvalidArgumentError:
            is_refused = True
        assert bool(alarms(check({"a": [cell]}))) == is_refused, number


def test_only_an_export_of_a_folder_decodes_every_image():
    class_folders()
    path = put("photos/cat/holed.jpg", HOLED)
    assert alarms(write_tfrecord("a", Feed("photos", batch_size=5).map(lambda x, y: (x, y)))) == [
        "bad-image"
    ]
    assert codes(write_tfrecord("b", {"a": nbfeed.files([path])})) == []
    assert alarms(write_tfrecord("c", "a")) == []
    assert alarms(check("b")) == ["bad-image"]


def test_files_lists_and_pillow_images_are_checked_too():
    listed = [put("._a.jpg", b"\0\5\26\7" * 9), put("a.jpg", JPEG), put("empty.jpg", b""), "gone"]
    report = check({"file": nbfeed.files([*listed, None])})
    assert (the("bad-image", report).rows, the("missing-file", report).rows) == ((0, 2), (3,))
    frames = {"frames": [[JPEG, JPEG], [JPEG], [JPEG, HOLED, b""], None]}
    assert the("bad-image", check(frames)).rows == (2,)
    assert the("bad-image", check(Feed(frames).pad({"frames": b""}))).rows == (2,)
    cells = [picture(n) for n in range(8)] + [picture(mode="L")]
    assert the("odd-image", check({"a": cells})).rows == (8,)
    cut = Image.open(put("cut.jpg", JPEG[:900]))
    assert "cut.jpg" in the("bad-image", check({"a": [picture(), cut]})).message


@pytest.mark.slow
def test_bytes_with_no_image_among_them_are_left_alone():
    rng = np.random.default_rng(0)
    noise = [rng.bytes(32) for _ in range(200_000)] + [b"", b"BMW 320i Touring 2004", b"P1 2 big"]
    assert check({"a": noise}).findings == ()
    assert check({"a": nbfeed.files([put("a.wav", b"RIFF0000WAVE"), put("b", b"")])}).findings == ()


def test_rows_before_the_first_image_count_and_partitions_merge():
    frame = pd.DataFrame({"a": [b"no", b"", *sound(), encoded(size=(9, 9)), HOLED]})
    dask = needs("dask")
    with dask.config.set({"dataframe.convert-string": False}):
        parted = needs("dask.dataframe").from_pandas(frame, npartitions=6)
        assert check(parted).findings == check(frame).findings
    assert (the("bad-image", check(frame)).rows, the("odd-image", check(frame)).rows) == (
        (0, 1, 11),
        (10,),
    )


def test_a_huge_image_is_a_finding_and_no_allocation():
    head = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    huge = PNG[:12] + head + struct.pack(">I", zlib.crc32(head)) + PNG[33:]
    assert (
        "60000x60000 pixels, and the limit is 80,000,000"
        in check({"a": [huge]}).findings[0].message
    )


@pytest.mark.parametrize(
    ("odd", "told"),
    [
        ({"size": (41, 30)}, "is 41x30 (where 8 are 40x30)"),
        ({"mode": "L"}, "has 1 channel (where 8 have 3 channels)"),
        ({"kind": "png"}, "is PNG (where 8 are JPEG)"),
        ({"kind": "tiff"}, "is TIFF, which TensorFlow cannot decode"),
    ],
)
def test_one_image_unlike_all_others_is_odd_but_a_mixture_is_not(odd, told):
    found = the("odd-image", check({"a": [*sound(), encoded(**odd)]}))
    assert found.message == f"'a' has an odd image in 1 row: row 8 {told}"
    assert (alarms(check({"a": sound() + sound(4, **odd)})) == []) == ("tiff" not in odd.values())


@pytest.mark.parametrize(("orientation", "expected"), [(1, []), (6, ["odd-image"])])
def test_an_exif_rotation_is_odd_even_after_decoding(orientation, expected):
    exif = Image.Exif()
    exif[0x0112] = orientation
    feed = Feed({"a": [*sound(), encoded(9, exif=exif)]})
    assert alarms(check(feed)) == alarms(check(feed.decode_images((8, 8)))) == expected


def test_declared_formats_and_sizes_are_compared_with_the_images():
    x = {
        "image/encoded": [encoded(0), encoded(1), PNG, encoded(3)],
        "image/format": [b"jpg", b"JPEG", b"jpg", b"image/jpeg"],
        "image/width": [40, 40, 40, 0],
        "image/filename": ["a.png", "b", "c", "d"],
        "height": [180, 175, 160, 190],
    }
    assert the("odd-image", check(x)).message == (
        "'image/encoded' has an odd image in 2 rows: 'd' (row 3) is 40x30, but is declared as "
        "0x30; 'c' (row 2) is PNG, but is declared as 'jpg'"
    )


def test_a_stated_size_that_is_not_the_image_s_is_odd_but_zero_is_not():
    class_folders(2)
    listed = images("photos", annotations=coco([("cat/0.jpg", 0, 0), ("dog/0.jpg", 80, 60)], []))
    for findings in (
        check(listed),
        write_tfrecord("t", listed),
        check(Feed(listed).decode_images((4, 4))),
    ):
        assert "'photos/dog/0.jpg' (row 1) is 40x30, but is declared as 80x60" in (
            the("odd-image", findings).message
        )
    assert alarms(check("t")) == []


def test_a_feed_that_decodes_reports_all_bad_images_as_one_error():
    class_folders()
    for name in ("cat/0", "dog/5"):
        put(f"photos/{name}.jpg", HOLED)
    put("photos/cat/1.jpg", encoded(50, mode="L"))
    report = check(Feed("photos", batch_size=3, shuffle=True, seed=0).decode_images((8, 8)))
    assert alarms(report) == codes(report, "error") == ["bad-image"]
    assert (report.findings[0].rows, "with a bad image" in report.left_out[0]) == ((0, 11), True)


GOOD = (0, 0.25, 1, 0.5)


def test_each_kind_of_bad_box_is_reported_and_all_its_rows_are_known():
    bad = [[GOOD, (0.6, 0, 0.4, 1)], [(0, 0.5, 1, 0.5)], [(0, 0, 1, 1.2)], [(-0.1, 0, 1, 1)] * 2]
    x = with_boxes([GOOD], [], [(0, 0, 1.00001, 1)], *bad, *bad)
    found = the("bad-box", check(x))
    assert rows_of(found, as_source(x).scan()).tolist() == list(range(3, 11))
    assert found.count == the("bad-box", write_tfrecord("t", x)).count == 8
    for told in ("3 has xmin 0.6 above xmax 0.4", "4 has ymin and ymax both", "5 has ymax 1.2, "):
        assert f"row {told}" in found.message


def test_three_boxes_and_two_labels_are_unpaired_however_few_the_rows():
    x = with_boxes([GOOD] * 3, [GOOD]) | {LABEL: [[1, 2], [1]]}
    x |= {"image/encoded": sound(2), "image/filename": ["a.jpg", "b.jpg"]}
    assert alarms(check(x)) == ["unpaired-lists"]
    assert "'a.jpg' (row 0)" in the("unpaired-lists", check(x)).message


def test_padding_is_no_box_and_a_map_that_spoils_boxes_is_named():
    x = with_boxes([GOOD], [GOOD, GOOD], []) | {LABEL: [[1], [2, 1], []]}
    padded = Feed(x).pad(dict.fromkeys(x, 0))
    unmasked = padded.map(lambda batch: {key: batch[key] for key in x})
    assert alarms(check(padded)) == alarms(check(unmasked)) == []

    def flip(batch):
        return batch | {BOX + side: 1 - batch[BOX + side] for side in ("xmin", "xmax")}

    assert "map(flip) brought this in" in the("bad-box", check(padded.map(flip))).message


def test_boxes_in_pixels_go_by_the_image_s_size_and_need_an_image():
    table = {"xmin": [0, 5, 5], "ymin": [0, 5, 5], "xmax": [40, 41, 9], "ymax": [30, 9, 9]}
    assert the("bad-box", check(table | {"photo": sound(3)})).rows == (1,)
    assert alarms(check(table | {"xmax": [0, 1, 2]})) == []


def test_the_same_image_under_two_names_is_a_repeat_and_an_overlap():
    class_folders()
    class_folders(root="test", seed=500)
    assert alarms(compare("photos", "test")) == []
    put("photos/cat/copy.jpg", data := Path("photos/cat/2.jpg").read_bytes())
    put("test/dog/other.jpg", data)
    for folder in ("photos", "test"):
        for n, path in enumerate(sorted(Path(folder).rglob("*.jpg"))):
            put(path.with_suffix(".xml"), voc(path.name, ("a", 1, 1, 5 + n, 9), size=(0, 0)))
    annotated = [images(folder, annotations=folder) for folder in ("photos", "test")]
    write_tfrecord("t", annotated[0])
    for train, test in [("photos", "test"), annotated, ("t", annotated[1])]:
        repeat, overlap = the("duplicate-rows", check(train)), compare(train, test)
        assert "cat/copy.jpg' (row 6) equals " in repeat.message
        assert rows_of(repeat, as_source(train).scan()).tolist() == [2, 6]
        assert alarms(overlap) == ["split-overlap"]
        assert "'test/dog/other.jpg' (row 12) equals " in the("split-overlap", overlap).message


def test_classes_that_are_numbered_otherwise_are_a_skew():
    train = class_folders(2, "train", ("cat", "cow", "dog"))
    found = the("schema-skew", compare(train, class_folders(2, "other", seed=500)))
    assert found.message == "1 in 'label' is 'cow' in the training data, but 'dog' in the other"


def test_real_detection_files(corpus):
    assert alarms(check(corpus / "raccoon/test.record")) == []
    report = check(corpus / "pizza/test.record")
    assert (alarms(report), the("bad-box", report).rows) == (["bad-box"], (36,))


@pytest.mark.parametrize("kind", ["jpeg", "png", "gif", "bmp", "webp"])
def test_check_finds_just_the_damaged_images_on_which_decode_images_raises(kind):
    rng, cells = np.random.default_rng(0), [encoded(kind=kind)]
    for _ in range(60):
        damaged = bytearray(cells[0])
        damaged[rng.integers(rng.choice([16, len(damaged)]))] = rng.integers(256)
        cells.append(bytes(damaged))
    feed = Feed({"a": cells})
    found, raised = (the("bad-image", check(f)) for f in (feed, feed.decode_images((4, 4))))
    assert (found.count, found.rows) == (raised.count, raised.rows)


def test_missing_images_are_no_overlap():
    other = {"image": [None, encoded(1)]}
    assert the("split-overlap", compare({"image": [encoded(1), None]}, other)).rows == (1,)
