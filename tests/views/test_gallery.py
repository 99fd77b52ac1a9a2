"""Pictures, their boxes, and the columns that are derived from them."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from support.photos import (
    BOX,
    class_folders,
    coco,
    encoded,
    mask_file,
    picture,
    put,
    segmentation_folder,
)
from support.tools import wait_until
from support.views import ask, explore, export, shown, summary, viewer

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB"))


def looks_like(url, image):
    return np.abs(pixels(url).astype(int) - np.asarray(image)).mean() < 4


def bars(widget, key):
    return {bar["label"]: bar for bar in summary(widget, key)["bars"] if bar["count"]}


@pytest.fixture(params=["folder", "file", "viewer"])
def detection(request):
    """Three images, with a sound box, with a sound and an outside one, and with none."""
    for n, width in enumerate((40, 80, 40)):
        put(
            f"photos/{n}.{'png' if n == 2 else 'jpg'}",
            encoded(n, (width, 30), "png" if n == 2 else "jpeg"),
        )
    boxes = [(0, 3, [10, 3, 20, 12]), (1, 3, [0, 0, 40, 15]), (1, 7, [60, 0, 40, 15])]
    files = [("0.jpg", 40, 30), ("1.jpg", 80, 30), ("2.png", 40, 30)]
    data = nbfeed.images("photos", annotations=coco(files, boxes))
    if request.param == "folder":
        return nbfeed.inspect(data)
    (path,) = nbfeed.write_tfrecord("t.tfr", data).paths
    if request.param == "file":
        return nbfeed.inspect(path)
    return viewer(path)


def test_boxes_are_drawn_with_their_classes_and_a_bad_one_is_marked(detection):
    wait_until(lambda: ask(detection, "state")["working"] is None)
    first, second, third = ask(detection, "gallery", start=0)["tiles"]
    assert first["boxes"] == [{"corners": [0.25, 0.1, 0.75, 0.5], "name": "cat", "fault": None}]
    assert [(box["name"], box["fault"]) for box in second["boxes"]] == [
        ("dog", "outside"),
        ("cat", None),
    ]
    assert (third["boxes"], third["file"], third["width"]) == ([], "2.png", 40)
    assert looks_like(first["url"], Image.open("photos/0.jpg"))


def test_derived_columns_filter_and_sort_the_table_and_the_gallery(detection):
    wait_until(lambda: ask(detection, "state")["working"] is None)
    page = shown(ask(detection, "page"))
    assert [page[key] for key in ("width", "format", "boxes")] == [
        ["40", "80", "40"],
        ["jpeg", "jpeg", "png"],
        ["1", "2", "0"],
    ]
    jpeg = "bars", "format", [bars(detection, "format")["jpeg"]["key"]]
    query = explore(detection, jpeg, sort="boxes", is_descending=True)
    assert [tile["row"] for tile in ask(detection, "gallery", start=0, query=query)["tiles"]] == [
        1,
        0,
    ]
    (large,) = ask(detection, "gallery", start=1, is_large=True, query=query)["tiles"]
    assert large["row"] == 0


def test_rows_chosen_by_a_derived_column_are_batched_and_appear_in_the_code():
    photos = nbfeed.images(class_folders())
    widget = nbfeed.inspect(photos)
    assert [tile["label"] for tile in ask(widget, "gallery", start=5)["tiles"][:2]] == [
        "cat",
        "dog",
    ]
    query = explore(widget, ("bars", "width", [bars(widget, "width")["41"]["key"]]))
    ask(widget, "choose_rows", query=query, is_kept=True)
    exec(widget.code, scope := {"photos": photos})
    assert scope["feed"].rows(0).tolist() == widget.feed.rows(0).tolist() == [1, 7]
    assert list(widget.feed.batch(0)[0]) == ["image"]
    assert 'name: "dog"' in export(widget, "out.tfr")["label_map"].replace("'", '"')


def test_a_bad_image_has_its_reason_in_place_of_a_picture():
    cells = [encoded(), encoded(size=(200, 200))[:-900], b"<html>404</html>", None]
    tiles = ask(nbfeed.inspect({"photo": cells}), "gallery", start=0)["tiles"]
    assert [tile["description"] for tile in tiles if tile["url"] is None] == [
        "It is a JPEG that is cut short.",
        "It is an HTML page.",
        "It is missing.",
    ]


@pytest.mark.parametrize("kind", ["gif", "bmp", "webp"])
def test_other_formats_and_lists_of_images_show_as_pictures(kind):
    image = encoded(size=(31, 31), kind=kind, lossless=True)
    page = ask(nbfeed.inspect({"one": [image], "several": [[image] * 3]}), "page")
    item, several = (column["cells"][0] for column in page["columns"][:2])
    assert looks_like(item["image"], Image.open(io.BytesIO(image)).convert("RGB"))
    assert several["text"] == "3 images"
    np.testing.assert_array_equal(pixels(several["image"])[32:63, :31], pixels(item["image"]))


def test_a_flip_that_leaves_its_boxes_behind_can_be_seen_in_a_batch():
    corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), (0.1, 0.2, 0.3, 0.4), strict=True))
    x = {"image/encoded": np.asarray(picture())[None]} | {
        BOX + k: [[v]] for k, v in corners.items()
    }
    flipped = nbfeed.Feed(x).map(
        lambda x: x | {"image/encoded": x["image/encoded"][:, :, ::-1] / 255}
    )
    widget = nbfeed.inspect(flipped)
    before, after = (
        ask(widget, "batch_gallery", number=0, stage=n, start=0)["tiles"][0] for n in (0, 1)
    )
    assert looks_like(before["url"], picture())
    assert looks_like(after["url"], np.asarray(picture())[:, ::-1])
    assert before["boxes"] == after["boxes"] != []


def test_a_random_map_gives_the_same_picture_when_it_is_enlarged():
    random = np.random.default_rng(0)
    feed = nbfeed.Feed(np.zeros((2, 8, 8, 3))).map(lambda x: random.random(x.shape))
    widget, place = nbfeed.inspect(feed), {"number": 0, "stage": 1, "start": 1}
    small, large = (ask(widget, "batch_gallery", is_large=item, **place) for item in (False, True))
    assert small["tiles"][0]["url"] == large["tiles"][0]["url"]


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_mask_lies_over_its_image_with_each_class_s_share(is_exported):
    segmentation_folder(3)
    mask = np.zeros((30, 40), np.uint8)
    mask[:15], mask[15:, :8] = 1, 255
    put("data/masks/0.png", mask_file(mask))
    put("data/masks/1.png", b"<html>")
    data = nbfeed.images("data", classes=["ground", "<sky>"])
    widget = nbfeed.inspect(nbfeed.write_tfrecord("t.tfr", data).paths[0] if is_exported else data)
    first, second, _ = ask(widget, "gallery", start=0)["tiles"]
    legend = first["overlay"]["legend"]
    assert [(e["label"], e["name"], e["share"]) for e in legend] == [
        (1, "<sky>", 0.5),
        (0, "ground", 0.4),
        (255, "ignore", 0.1),
    ]
    colours = pixels(first["overlay"]["url"])
    for entry in legend:
        assert (colours[mask == entry["label"]] == list(bytes.fromhex(entry["colour"][1:]))).all()
    assert (first["label"], second["overlay"]["problem"]) == (None, "The mask is an HTML page.")


def test_255_beside_0_alone_is_not_called_ignore_and_a_heat_map_is_no_mask():
    segmentation_folder(1, classes=(0, 255))
    (tile,) = ask(nbfeed.inspect("data"), "gallery", start=0)["tiles"]
    assert [entry["name"] for entry in tile["overlay"]["legend"]] == [None, None]
    heat = np.random.default_rng(0).random((1, 30, 40))
    widget = nbfeed.inspect(np.array([picture()]), {"mask": heat})
    assert ask(widget, "gallery", start=0)["tiles"][0]["overlay"] is None


def test_the_grid_opens_on_the_photos_and_gives_their_shapes():
    columns = {
        "boxes": [np.ones((9 + n, 8), np.float32) for n in range(2)],
        "a_mask": [np.ones((20 + n, 30, 1), np.uint8) for n in range(2)],
        "frame": [np.ones((20 + n, 30, 3), np.uint8) for n in range(2)],
    }
    nbfeed.write_tfrecord("t.tfr", columns, encodings=dict.fromkeys(columns, "tensor"))
    view = viewer("t.tfr")
    assert ask(view, "gallery", start=0)["keys"] == ["frame", "boxes", "a_mask"]
    assert shown(ask(view, "page"))["shape"] == ["(20, 30, 3)", "(21, 30, 3)"]


def test_every_column_of_pictures_is_on_offer():
    widget = nbfeed.inspect({f"c{n}": np.zeros((2, 8, 8, 3)) for n in range(12)})
    assert len(ask(widget, "gallery", start=0)["keys"]) == 12


@pytest.mark.parametrize(("key", "is_text_broken"), [("attachment", False), ("image", True)])
def test_only_what_is_meant_as_an_image_is_drawn_as_broken(key, is_text_broken):
    cells = [encoded(), encoded()[:-40], b"a letter, and no picture"]
    tiles = ask(nbfeed.inspect({key: cells}), "gallery", start=0)["tiles"]
    assert [tile["is_broken"] for tile in tiles] == [False, True, is_text_broken]
