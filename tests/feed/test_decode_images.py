"""`decode_images` gives TensorFlow's pixels, with Pillow alone and with the `images` extra."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image
from support.photos import BOX, class_folders, coco, encoded, picture, put
from support.tools import needs, refusal

import nbfeed
from nbfeed import Feed

pytestmark = pytest.mark.usefixtures("decoder")

KINDS = [
    ("jpeg", "RGB", {}),
    ("jpeg", "RGB", {"progressive": True}),
    ("jpeg", "L", {}),
    *[("png", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
    ("gif", "RGB", {}),
    ("bmp", "RGB", {}),
]


def decoded(cells, size=(16, 24), **options):
    return Feed({"image": cells}).decode_images(size, **options).batch(0)["image"]


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).max()


@pytest.mark.parametrize("size", [(30, 40), (11, 17), (64, 50)])
def test_the_pixels_are_tensorflow_s_within_rounding(tf, size):
    cells = [encoded(n, kind=kind, mode=mode, **more) for n, (kind, mode, more) in enumerate(KINDS)]
    got = decoded(cells, size)
    assert (got.dtype, got.shape) == (np.uint8, (len(cells), *size, 3))
    for cell, pixels, (kind, _, _) in zip(cells, got, KINDS, strict=True):
        if kind == "jpeg":
            whole = tf.io.decode_jpeg(cell, 3, dct_method="INTEGER_ACCURATE")
        else:
            whole = tf.io.decode_image(cell, 3, expand_animations=False)
        assert distance(pixels, tf.image.resize(whole, size)) < 1.01


def test_grey_alpha_and_sixteen_bits_are_tensorflow_s_too(tf):
    deep = io.BytesIO()
    Image.fromarray(np.arange(1200, dtype=np.uint16).reshape(30, 40) * 50).save(deep, "png")
    rgba = encoded(kind="png", mode="RGBA")
    for cell, channels in [(deep.getvalue(), 1), (deep.getvalue(), 3), (rgba, 4)]:
        wanted = tf.image.resize(tf.io.decode_png(cell, channels), (16, 24))
        assert distance(decoded([cell], channels=channels)[0], wanted) < 1.01
    grey = tf.io.decode_jpeg(encoded(), 1, dct_method="INTEGER_ACCURATE")
    assert distance(decoded([encoded()], (30, 40), channels=1)[0], grey) == 0
    assert (decoded([encoded()], channels=4)[..., 3] == 255).all()


def test_exif_rotation_is_ignored():
    exif = Image.Exif()
    exif[0x0112] = 6
    turned, plain = decoded([encoded(exif=exif), encoded()])
    assert distance(turned, plain) == 0


def test_arrays_pillow_images_and_hugging_face_cells_decode_as_their_files_do():
    given = [picture(0), picture(1, (9, 50), "L"), picture(2, (33, 7), "RGBA")]
    files = [
        encoded(0, kind="png"),
        encoded(1, (9, 50), "png", "L"),
        encoded(2, (33, 7), "png", "RGBA"),
    ]
    wanted = decoded(files)
    for cells in (given, list(map(np.asarray, given)), [{"bytes": f, "path": None} for f in files]):
        assert distance(decoded(cells), wanted) == 0
    assert (
        distance(Feed(np.asarray(given[0])[None]).decode_images((16, 24)).batch(0), wanted[:1]) == 0
    )


def test_a_crop_keeps_the_middle_and_is_refused_beside_boxes():
    wide = np.arange(4 * 8, dtype=np.uint8).reshape(1, 4, 8, 1)
    assert distance(decoded(wide, (4, 4), fit="crop", channels=1), wide[:, :, 2:6]) == 0
    feed = Feed({"image": [encoded()], BOX + "xmin": [[0.5]]})
    with pytest.raises(ValueError, match="leave the boxes in 'image/object/bbox/xmin' behind"):
        feed.decode_images((4, 4), fit="crop")
    with pytest.raises(ValueError, match="leave the boxes"):
        feed.map(dict).decode_images((4, 4), fit="crop").batch(0)
    feed.map(lambda x: x["image"]).decode_images((4, 4), fit="crop").batch(0)


def test_only_images_are_decoded_unless_keys_say_otherwise():
    depth = np.ones((1, 30, 40, 1), np.uint8)
    feed = Feed(
        {"id": [b"BM" * 9], "a": [encoded()], "b": [encoded()], "depth": depth}, [encoded()]
    )
    for one in (feed, feed.map(lambda x, y: (x, y))):
        x, y = one.decode_images((2, 2)).batch(0)
        assert [part.ndim for part in (*x.values(), y)] == [1, 4, 4, 4, 1]
        assert x["depth"].shape == depth.shape
    x, y = feed.decode_images((2, 2), keys=["b", "target"]).batch(0)
    assert (x["a"].ndim, x["b"].ndim, y.ndim) == (1, 4, 4)


def test_lists_of_images_keep_their_lengths():
    cell = encoded()
    assert decoded([[cell] * 2] * 3).shape == (3, 2, 16, 24, 3)
    feed = Feed({"image": [[cell], [], [cell, cell]]}).decode_images((4, 5))
    assert [one.shape[0] for one in feed.batch(0)["image"]] == [1, 0, 2]
    assert feed.pad({"image": 0}).batch(0)["image"].shape == (3, 2, 4, 5, 3)


@pytest.mark.parametrize(
    "data", [b"", b"<html>", encoded()[:-30], encoded()[:-30] + b"\xff\xd9"], ids=range(4)
)
def test_a_bad_image_raises_with_its_file_and_row(data):
    class_folders()
    put("photos/dog/1.jpg", data)
    feed = Feed("photos", shuffle=True, seed=0).decode_images((8, 8))
    found = refusal("bad-image", feed.batch, 0)
    assert (found.rows, "'photos/dog/1.jpg' (row 7)" in found.message) == ((7,), True)


@pytest.mark.parametrize(
    "cell", [None, np.full((3, 3, 3), 0.5), np.full((3, 3), 256)], ids=range(3)
)
def test_no_value_is_made_up_or_clipped(cell):
    assert refusal("bad-image", decoded, [np.zeros((2, 2, 3), np.uint8), cell]).rows == (1,)


@pytest.mark.parametrize(
    ("size", "options", "told"),
    [
        (224, {}, "height, width"),
        ((0, 2), {}, "at least 1"),
        ((10**5, 10**5), {}, "at most"),
        ((2, 2), {"channels": 2}, "1, 3 or 4"),
        ((2, 2), {"fit": "pad"}, "'stretch' or 'crop'"),
        ((2, 2), {"keys": "imag"}, "keys names 'imag'"),
        ((2, 2), {}, "for paths, use nbfeed.files"),
    ],
)
def test_a_mistake_shows_at_the_call(size, options, told):
    with pytest.raises((TypeError, ValueError), match=told):
        Feed({"image": ["a.jpg"]}).decode_images(size, **options)


def test_a_folder_and_its_export_give_the_same_batches_and_can_be_exported_decoded():
    class_folders()
    listed = nbfeed.images(
        "photos", annotations=coco([(f"cat/{n}.jpg", 0, 0) for n in range(6)], [])
    )
    nbfeed.write_tfrecord("t", listed)
    feeds = [
        Feed(x, batch_size=4, shuffle=True, seed=1).decode_images((6, 7)) for x in (listed, "t")
    ]
    feeds[0] = pickle.loads(pickle.dumps(feeds[0]))
    ours, theirs = (np.concatenate([x["image/encoded"] for x in feed]) for feed in feeds)
    assert distance(ours, theirs) == 0
    nbfeed.write_tfrecord("pixels", feeds[0], encodings={"image/encoded": "raw"})
    records = nbfeed.open_tfrecord("pixels")
    assert distance(records.to_arrays()[0]["image/encoded"], ours) == 0
    assert "decode_image" not in records.parse_code()


def test_keras_learns_dark_from_light(tf):
    keras = needs("keras")
    for n in range(16):
        put(f"photos/{'dark' if n % 2 else 'light'}/{n}.png", b"")
        Image.new("L", (9 + n, 9), n if n % 2 else 255 - n).save(
            f"photos/{'dark' if n % 2 else 'light'}/{n}.png"
        )
    feed = Feed("photos", batch_size=8, shuffle=True, seed=0).decode_images((4, 4))
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((4, 4, 3), name="image"),
            layers.Rescaling(1 / 128, -1),
            layers.Flatten(),
            layers.Dense(2),
        ]
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    assert nbfeed.check(feed, model=model).ok
    assert model.fit(feed.to_keras(), epochs=15, verbose=0).history["accuracy"][-1] == 1


def _with_bad_files():
    folder = class_folders()
    put(f"{folder}/cat/1.jpg", "<html>404</html>")
    put(f"{folder}/dog/4.jpg", encoded()[:-200])
    return nbfeed.images(folder)


def test_skipping_leaves_out_the_rows_of_bad_images_and_names_them():
    feed = nbfeed.Feed(_with_bad_files(), batch_size=5, shuffle=True, seed=0, weights="balanced")
    with pytest.warns(nbfeed.DataWarning, match=r"2 of 11 rows: .*cat/1.jpg.*dog/4.jpg"):
        good = feed.select(slice(1, None)).decode_images((8, 8), on_error="skip")
    assert sorted([*good.rows(0), *good.rows(1)]) == [2, 3, 4, 5, 6, 7, 8, 9, 11]
    features, labels, weights = zip(*good, strict=True)
    assert [x["image"].shape for x in features] == [(5, 8, 8, 3), (4, 8, 8, 3)]
    labels, weights = np.concatenate(labels), np.concatenate(weights)
    assert np.bincount(labels, weights) == pytest.approx([4.5, 4.5])


def test_skipping_looks_at_every_column_and_every_image_of_a_list():
    fine = encoded()
    x = {"a": [fine, b"", fine, fine] * 40, "b": [[fine], [fine], [fine, b"no"], []] * 40}
    with pytest.warns(nbfeed.DataWarning, match="80 of 160 rows"):
        good = nbfeed.Feed(x).decode_images((4, 4), on_error="skip")
    assert good.rows(0).tolist() == [row for row in range(160) if row % 4 in (0, 3)]


@pytest.mark.filterwarnings("error")
def test_skipping_is_silent_on_sound_images_and_refuses_what_it_cannot_do():
    feed = nbfeed.Feed({"image": [encoded()] * 3, "other": [b"text"] * 3})
    assert len(feed.decode_images((4, 4), on_error="skip").rows(0)) == 3
    with pytest.raises(nbfeed.DataError, match="none of 3 rows"):
        feed.decode_images((4, 4), keys="other", on_error="skip")
    with pytest.raises(ValueError, match="before any map"):
        feed.map(dict).decode_images((4, 4), on_error="skip")
    with pytest.raises(ValueError, match="'raise' or 'skip'"):
        feed.decode_images((4, 4), on_error="ignore")
