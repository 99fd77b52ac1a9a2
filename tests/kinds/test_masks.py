"""Masks keep their class numbers, and `bad-mask` finds those that have lost them."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from support.judge import run_parse_code
from support.photos import class_folders, encoded, mask_file, put, segmentation_folder, shapes
from support.tools import alarms, codes, needs, refusal, the

import nbfeed
from nbfeed import Feed, check, images

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

SIDE = 64
PHOTOS = np.random.default_rng(0).integers(0, 256, (6, SIDE, SIDE, 3), np.uint8)
FILES = {
    "palette.png": ((0, 6, 7), {}),
    "two-bits.png": ((0, 1, 3), {"bits": 2}),
    "transparent.png": ((0, 6, 255), {"transparency": 0}),
    "grey.png": ((0, 6, 255), {"mode": "L"}),
    "rgba.png": ((0, 6, 7), {"mode": "RGBA"}),
    "deep.png": ((0, 6, 1000), {"mode": None}),
    "palette.gif": ((0, 6, 7), {"kind": "gif"}),
    "palette.bmp": ((0, 6, 7), {"kind": "bmp"}),
    "grey.tif": ((0, 6, 7), {"kind": "tiff", "mode": "L"}),
}


def decoded(data, size=(30, 40), **options):
    return Feed(data).decode_images(size, **options).batch(0)[1]


def resized(classes, start, method=Image.Resampling.BILINEAR, dtype="float32"):
    masks = (shapes(n, (start, start), classes).astype(dtype) for n in range(len(PHOTOS)))
    return np.array([Image.fromarray(mask).resize((SIDE, SIDE), method) for mask in masks])


def files_of_every_format():
    expected = []
    for n, (name, (classes, options)) in enumerate(FILES.items()):
        expected.append(shapes(n, classes=classes))
        put(f"data/images/{n}{Path(name).stem}.jpg", encoded(n))
        put(f"data/masks/{n}{name}", mask_file(expected[-1], **options))
    return np.array(expected)


def test_every_format_keeps_its_class_numbers_also_after_an_export():
    expected = files_of_every_format()
    assert alarms(check("data")) == []
    assert alarms(nbfeed.write_tfrecord("t.tfrecord", "data")) == []
    nbfeed.write_tfrecord("copy.tfrecord", Feed("t.tfrecord"))
    assert "masks, target" in repr(nbfeed.open_tfrecord("copy.tfrecord").schema)
    for data in ("data", images("data/images", masks="data/masks"), "t.tfrecord", "copy.tfrecord"):
        masks = decoded(data)
        assert masks.dtype == np.int64
        np.testing.assert_array_equal(masks, expected)


def test_tensorflow_parses_and_resizes_to_the_same_class_numbers(tf):
    expected = files_of_every_format()
    code = nbfeed.write_tfrecord("t.tfrecord", "data").parse_code()
    np.testing.assert_array_equal([mask for _, mask in run_parse_code(code)], expected)
    hint = code.partition("before batching:\n")[2].replace("# ", "")
    for size in ((224, 224), (7, 13)):
        dataset = run_parse_code(code + hint.replace("(224, 224)", str(size)))
        np.testing.assert_array_equal([mask for _, mask in dataset], decoded("data", size))


def test_a_shuffled_and_mapped_feed_exports_masks_as_masks():
    masks = segmentation_folder()
    feed = Feed("data", shuffle=True, seed=1).map(lambda x, y: (x, y))
    order = feed.rows(0)
    assert "decode_mask" in nbfeed.write_tfrecord("t.tfrecord", feed).parse_code()
    np.testing.assert_array_equal(decoded("t.tfrecord"), masks[order])
    np.testing.assert_array_equal(decoded(feed), masks[order])


def test_a_crop_takes_the_same_part_of_image_and_mask():
    masks = segmentation_folder()
    np.testing.assert_array_equal(decoded("data", (30, 30), fit="crop"), masks[:, :, 5:35])


@pytest.mark.parametrize("form", ["bytes", "pillow", "array", "channel"])
def test_a_column_named_mask_is_treated_alike(form):
    data = mask_file(values := shapes())
    cell = {
        "bytes": data,
        "pillow": Image.open(io.BytesIO(data)),
        "array": values,
        "channel": values[:, :, None],
    }[form]
    feed = Feed({"image": [encoded()], "mask": [cell]})
    for step in (feed, feed.map(lambda x: x)):
        batch = step.decode_images((60, 80)).batch(0)
        np.testing.assert_array_equal(batch["mask"], [values.repeat(2, 0).repeat(2, 1)])
        assert batch["image"].shape == (1, 60, 80, 3)
    assert feed.decode_images((2, 2), keys="image").batch(0)["mask"].shape[1:] != (2, 2)


def test_masks_of_hugging_face_are_exported_as_masks(tf):
    datasets = needs("datasets")
    features = datasets.Features({"image": datasets.Image(), "mask": datasets.Image()})
    cells = {"image": [encoded()], "mask": [mask_file(shapes())]}
    result = nbfeed.write_tfrecord("t.tfrecord", datasets.Dataset.from_dict(cells, features))
    (example,) = run_parse_code(result.parse_code())
    np.testing.assert_array_equal(example["mask"], shapes())


@pytest.mark.parametrize(
    ("image", "mask", "masks"),
    [
        ("a/x/1.jpg", "b/x/1.png", "b"),
        ("a/1.jpg", "b/1_mask.png", "b"),
        ("a/1.jpg", "a/truth/1.png", "a/truth"),
        ("a/1.jpg", "a/1_mask.png", "a"),
    ],
)
def test_files_are_paired_by_stem(image, mask, masks):
    put(image, encoded())
    put(mask, mask_file(shapes()))
    listed = images("a", masks=masks)
    assert listed.findings == ()
    np.testing.assert_array_equal(decoded(listed), [shapes()])


def test_a_folder_with_a_choice_is_refused_with_a_call_that_reads_it():
    masks = segmentation_folder(root="data/train")
    segmentation_folder(root="data/extra")
    advice = refusal("bad-annotation", Feed, "data").help
    np.testing.assert_array_equal(decoded(eval(advice.partition("pass ")[2])), masks)
    for split in ("train", "val"):
        put(f"nested/images/{split}/1.jpg", encoded())
        put(f"nested/masks/{split}/1.png", mask_file(shapes()))
    advice = refusal("unnamed-split", Feed, "nested").help
    assert len(eval(advice.partition("pass ")[2])) == 1


@pytest.mark.parametrize("classes", [("mask", "no_mask"), ("face", "mask"), ("label", "train")])
def test_classes_may_be_named_mask(classes):
    assert tuple(images(class_folders(2, classes=classes)).class_names.values()) == classes


def test_files_without_a_partner_are_named_and_left_out():
    masks = segmentation_folder()
    Path("data/masks/1.png").rename("data/masks/9.png")
    first, second = (f.message for f in check("data").findings if f.code == "bad-mask")
    assert first.endswith("without a mask, and so left out: '1.jpg'")
    assert second.endswith("without an image, and so left out: '9.png'")
    np.testing.assert_array_equal(decoded("data"), masks[[0, 2]])


def blurred_file(size=(40, 30)):
    image = Image.fromarray(shapes(1, (100, 70))).resize(size, Image.Resampling.BILINEAR)
    return mask_file(np.asarray(image), mode="L")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (mask_file(shapes(size=(30, 40))), "is 30x40, but its image is 40x30"),
        (mask_file(shapes(), "jpeg", "L"), "is a JPEG"),
        (blurred_file(), "blurred by resizing"),
        (mask_file(shapes(classes=(0, 6, 9))), "has 9, which classes lacks"),
        (mask_file(shapes())[:-30], "cut short"),
        (encoded(kind="png"), "is in colour"),
    ],
    ids=["size", "jpeg", "resized", "unknown", "cut", "colour"],
)
def test_a_bad_mask_is_named_with_its_file(data, problem):
    segmentation_folder()
    assert alarms(check(images("data", classes=list("abcdefgh")))) == []
    put("data/masks/1.png", data)
    report = check(listed := images("data", classes=list("abcdefgh")))
    assert alarms(report) == ["bad-mask"]
    finding = the("bad-mask", report)
    assert finding.rows == (1,)
    assert "masks/1.png" in finding.message
    assert problem in finding.message
    assert problem in the("bad-mask", check(Feed(listed).decode_images((30, 40)))).message


def test_a_mask_that_cannot_be_read_raises_or_is_skipped():
    masks = segmentation_folder()
    put("data/masks/1.png", encoded(kind="png"))
    assert "masks/1.png" in refusal("bad-mask", decoded, "data").message
    np.testing.assert_array_equal(decoded("data", on_error="skip"), masks[[0, 2]])
    assert "in colour" in the("bad-mask", nbfeed.write_tfrecord("t.tfrecord", "data")).message


def test_many_empty_masks_are_no_classes_of_rows():
    segmentation_folder(120)
    for n in range(117):
        put(f"data/masks/{n}.png", mask_file(shapes(classes=(0,))))
    named = {key: nbfeed.files(sorted(Path(f"data/{key}s").iterdir())) for key in ("image", "mask")}
    assert codes(check("data")) == codes(check(named, "mask")) == []
    assert alarms(check(Feed("data").decode_images((16, 16)))) == []


@pytest.mark.parametrize(
    ("classes", "meaning"), [((0, 255), "is the foreground"), ((0, 3, 255), 'stands for "ignore"')]
)
def test_255_as_foreground_and_as_ignore_are_told_apart(classes, meaning):
    segmentation_folder(classes=classes)
    for report in (check("data"), check(Feed("data").decode_images((24, 24)))):
        assert meaning in the("mask-values", report).message
        assert alarms(report) == []


@pytest.mark.parametrize("start", [40, 150])
@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        ((0, 1), "float32"),
        ((0, 1, 2), "float32"),
        ((0, 6, 7), "uint8"),
        ((0, 255), "uint8"),
        ((0, 3, 255), "uint8"),
    ],
)
def test_a_bilinear_resize_is_found_and_nearest_neighbour_is_not(classes, dtype, start):
    blurred = resized(classes, start, dtype=dtype)
    assert "blurred by resizing" in the("bad-mask", check(PHOTOS, blurred)).message
    assert alarms(check(PHOTOS, resized(classes, start, Image.Resampling.NEAREST, dtype))) == []


def test_jpeg_is_found_after_decoding():
    files = (mask_file(mask, "jpeg", "L") for mask in resized((0, 255), SIDE, dtype="uint8"))
    masks = np.array([Image.open(io.BytesIO(data)) for data in files])
    for target in (masks, masks / 255):
        assert "blurred by JPEG" in the("bad-mask", check(PHOTOS, target)).message


def soft_target(name, seed):
    rows, columns = np.mgrid[:SIDE, :SIDE]
    distance = np.hypot(rows - 28 - seed, columns - 30)
    disc = Image.fromarray((distance < 18).astype(np.uint8) * 255)
    return {
        "heat map": np.exp(-(distance**2) / 50),
        "narrow heat map": np.exp(-(distance**2) / 2) * (distance < 4),
        "depth": np.where(distance < 15, 2 + distance / 20, 10.0),
        "depth in steps": (rows // 3 + 40 * (distance > 15)).astype(np.uint8),
        "distances": np.clip(15 - distance, 0, 5),
        "matte": np.clip((20 - distance) / 4, 0, 1),
        "matte of 8 bits": np.asarray(disc.filter(ImageFilter.GaussianBlur(1.5))),
        "trimap": np.digitize(distance, [15, 16]).choose([255, 128, 0]).astype(np.uint8),
        "thin layers": np.clip(rows - 20 - seed - columns // 9, 0, 6),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("heat map", "narrow heat map", "depth", "depth in steps", "distances", "matte"),
        *("matte of 8 bits", "trimap", "thin layers"),
    ],
)
def test_soft_targets_and_thin_classes_are_sound(name):
    target = np.array([soft_target(name, seed) for seed in range(len(PHOTOS))])
    for y in (target, {"mask": target}):
        assert not {"bad-mask", "mask-values"} & set(codes(check(PHOTOS, y)))


def test_the_target_of_an_autoencoder_is_no_mask():
    target = resized((0, 1), 150)
    assert "bad-mask" not in codes(check(target + PHOTOS[..., 0] / 2550, target))


def test_the_map_that_blurs_is_named():
    segmentation_folder(size=(100, 100))

    def shrink(x, y):
        small = [Image.fromarray(mask.astype("float32")).resize((SIDE, SIDE), 2) for mask in y]
        return x["image"][:, :SIDE, :SIDE], np.array(small)

    feed = Feed("data").decode_images((100, 100)).map(shrink)
    assert "map(shrink) brought this in" in the("bad-mask", check(feed)).message


@pytest.mark.parametrize(("method", "expected"), [("bilinear", ["bad-mask"]), ("nearest", [])])
def test_a_data_loader(method, expected):
    torch = needs("torch")
    masks = torch.tensor(resized((0, 1, 2), 150, Image.Resampling.NEAREST))[:, None]
    masks = torch.nn.functional.interpolate(masks, (45, 45), mode=method)
    photos = torch.tensor(PHOTOS[:, :45, :45]).permute(0, 3, 1, 2) / 255
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(photos, masks), 2)
    assert alarms(check(loader)) == expected


@pytest.mark.parametrize(("method", "expected"), [("bilinear", ["bad-mask"]), ("nearest", [])])
def test_a_tf_data_pipeline(tf, method, expected):
    masks = np.array([shapes(n, (250, 250), (1, 2, 3)) for n in range(len(PHOTOS))])[..., None]
    dataset = tf.data.Dataset.from_tensor_slices((PHOTOS, masks))
    dataset = dataset.map(lambda x, y: (x, tf.image.resize(y, (SIDE, SIDE), method)))
    assert alarms(check(dataset.batch(2))) == expected


COLOURS = {"void": (0, 0, 0), "road": (128, 64, 128), "sky": (128, 128, 128)}


def colour_folder(mode="RGB"):
    expected = np.array([shapes(n, classes=(0, 1, 2)) for n in range(3)])
    for n, mask in enumerate(expected):
        put(f"data/images/{n}.jpg", encoded(n))
        Path("data/masks").mkdir(exist_ok=True)
        image = Image.fromarray(np.array(list(COLOURS.values()), np.uint8)[mask])
        (image.quantize() if mode == "P" else image.convert(mode)).save(f"data/masks/{n}.png")
    return expected


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_classes_turns_colours_into_class_numbers_also_in_a_pickle_and_an_export(mode):
    expected = colour_folder(mode)
    listed = images("data", classes=COLOURS)
    assert (listed.class_names, alarms(check(listed))) == (dict(enumerate(COLOURS)), [])
    assert alarms(nbfeed.write_tfrecord("t.tfrecord", listed)) == []
    for data in (listed, pickle.loads(pickle.dumps(Feed(listed))), "t.tfrecord"):
        np.testing.assert_array_equal(decoded(data), expected)


@pytest.mark.parametrize("name", COLOURS)
def test_an_unlisted_colour_is_named_even_if_it_is_grey(name):
    colour_folder()
    listed = images("data", classes={key: COLOURS[key] for key in COLOURS if key != name})
    for problem in (the("bad-mask", check(listed)), refusal("bad-mask", decoded, listed)):
        assert (
            f"0.png' (row 0) is in colour, and classes lacks its {COLOURS[name]}" in problem.message
        )
    assert "classes={" in the("bad-mask", check("data")).help


@pytest.mark.parametrize("colour", [(0, 0), (0.5, 0, 0), (256, 0, 0), "red", (0, 0, 0)])
def test_a_bad_or_repeated_colour_is_refused(colour):
    with pytest.raises(ValueError, match="the colour"):
        images("data", classes={"void": (0, 0, 0), "road": colour})


def test_the_summary_gives_the_classes_and_counts_blank_masks():
    segmentation_folder()
    assert check("data").summary["mask"]["note"] == "classes 0 to 7"
    put("data/masks/1.png", mask_file(0 * shapes()))
    assert check("data").summary["mask"]["note"] == "classes 0 to 7, 1 mask all 0"


def folder_with_masks(mask_of, count=40):
    for n in range(count):
        put(f"data/images/{n:02}.jpg", encoded(n))
        put(f"data/masks/{n:02}.png", mask_file(mask_of(n)))


@pytest.mark.parametrize("copies", [10, 40])
def test_one_mask_for_many_images_is_found(copies):
    folder_with_masks(lambda n: shapes(min(n, 40 - copies)))
    for data in ("data", Feed("data", shuffle=True).decode_images((8, 8))):
        finding = the("bad-mask", check(data))
        assert (finding.severity, finding.count) == ("warning", copies)
        assert f"the same mask for {copies} different images" in finding.message
    assert f"{40 - copies:02}.png' (row {40 - copies})" in the("bad-mask", check("data")).message


@pytest.mark.parametrize(
    "mask_of",
    [
        shapes,
        lambda n: shapes(n // 10),
        lambda n: shapes(n) * (n % 4 == 0),
        lambda n: 0 * shapes() + n % 2,
    ],
    ids=["distinct", "augmented copies", "mostly background", "tiles of one class"],
)
def test_masks_that_repeat_for_a_reason_are_sound(mask_of):
    folder_with_masks(mask_of)
    assert "bad-mask" not in codes(check("data"))


def test_copies_of_an_image_may_share_its_mask():
    folder_with_masks(lambda n: shapes(min(n, 30)))
    for n in range(30, 40):
        put(f"data/images/{n}.jpg", encoded(30))
    assert codes(check("data")) == ["duplicate-rows"]


def test_the_limit_on_compared_masks_is_said(monkeypatch):
    monkeypatch.setattr("nbfeed.kinds.masks.folders._MAX_MASKS", 30)
    folder_with_masks(lambda n: shapes(n) * (n >= 2))
    report = check("data")
    assert "2 of the first 30 images" in the("bad-mask", report).message
    assert "the first 30 compared" in report.summary["mask"]["note"]


@pytest.mark.parametrize(("blank", "severity"), [(3, "info"), (40, "warning")])
def test_blank_masks_are_named_if_they_are_few_or_all(blank, severity):
    folder_with_masks(lambda n: shapes(n) * (n >= blank))
    finding = the("bad-mask", check("data"))
    assert (finding.severity, finding.count, finding.rows[:3]) == (severity, blank, (0, 1, 2))
    assert f"is all 0 for {blank} of 40 images" in finding.message
