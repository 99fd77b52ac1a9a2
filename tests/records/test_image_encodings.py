import numpy as np
import pytest
from PIL import Image
from support import judge
from support.arrays import assert_same, random_array

import nbfeed
from nbfeed.sources.records import RecordSource


@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [
        ("uint8", [(4, 5), (2, 7)]),
        *(("uint8", [(4, 5, n), (2, 7, n)]) for n in (1, 2, 3, 4)),
        ("uint8", [(4, 5, 1), (4, 5, 3)]),
        ("uint8", [(4, 5, 3)] * 2),
        ("uint16", [(4, 5), (2, 7)]),
        ("uint16", [(4, 5, 1)] * 2),
    ],
)
def test_png_keeps_every_pixel(tf, dtype, shapes):
    arrays = [random_array(dtype, shape, seed) for seed, shape in enumerate(shapes)]
    result = nbfeed.write_tfrecord("t", {"x": arrays}, encodings={"x": "png"})
    assert judge.rows(tf, result.paths)[0]["x"][0].startswith(b"\x89PNG")
    assert_same([row["x"] for row in judge.run_parse_code(result.parse_code())], arrays)
    assert_same(nbfeed.read_tfrecord("t")["x"], arrays)


@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_jpeg_is_close_and_reads_back_as_bytes(tf, channels):
    slopes = [np.add.outer(np.arange(n), np.arange(24)).astype("u1") * 4 for n in (16, 32)]
    arrays = [np.dstack([item] * channels[0]) if channels else item for item in slopes]
    result = nbfeed.write_tfrecord("t", {"x": arrays}, [0, 1], encodings={"x": "jpeg"})
    for (row, _), array in zip(judge.run_parse_code(result.parse_code()), arrays, strict=True):
        np.testing.assert_allclose(row["x"], np.atleast_3d(array), atol=3)
    assert all(cell.startswith(b"\xff\xd8") for cell in nbfeed.read_tfrecord("t")["x"])
    assert nbfeed.Feed("t").decode_images((8, 8)).batch(0)[0]["x"].shape == (2, 8, 8, 3)
    nbfeed.write_tfrecord("copy", "t", encodings={"x": "jpeg"})
    assert judge.records(tf, ["copy"]) == judge.records(tf, ["t"])


@pytest.mark.parametrize(
    ("encoding", "arrays"),
    [
        ("png", [np.zeros((4, 4), "f4")]),
        ("png", [np.zeros((4, 4), "i8")]),
        ("png", [np.zeros((4, 4, 3), "u2")]),
        ("png", [np.zeros((4, 4, 3), "u1"), np.zeros((4, 4, 5), "u1")]),
        ("png", [np.zeros((4, 4), "u1"), np.zeros((0, 4), "u1")]),
        ("jpeg", [np.zeros((4, 4, 4), "u1")]),
        ("jpeg", [np.zeros((1, 70_000), "u1")]),
    ],
)
def test_what_the_format_would_change_is_refused(tmp_path, encoding, arrays):
    with pytest.raises(ValueError, match=f"(?s)'x' .*'{encoding}' is for.*'tensor'"):
        nbfeed.write_tfrecord("t", {"x": arrays}, encodings={"x": encoding})
    assert not list(tmp_path.iterdir())


def test_a_png_that_unfolds_past_the_limit_is_not_decoded():
    nbfeed.write_tfrecord("t", {"x": np.zeros((1, 999, 999), "u1")}, encodings={"x": "png"})
    with pytest.warns(nbfeed.DataWarning, match="past the limit of 100 kB"):
        assert isinstance(nbfeed.read_tfrecord("t", max_record_bytes=100_000)["x"][0], bytes)


@pytest.mark.parametrize("encoding", ["png", "tensor"])
def test_pillow_images_are_stored_as_their_pixels(encoding):
    pixels = [random_array("uint8", (2, 3, 3)), None, random_array("uint8", (4, 1, 3))]
    x = {"v": [None if item is None else Image.fromarray(item) for item in pixels]}
    nbfeed.write_tfrecord("t", x, encodings={"v": encoding}, ignore=["missing-values"])
    assert_same(nbfeed.read_tfrecord("t")["v"], pixels)


def test_pillow_images_become_jpegs_unless_they_have_a_palette():
    image = Image.new("RGB", (8, 8), (200, 100, 0))
    nbfeed.write_tfrecord("t", {"v": [image]}, encodings={"v": "jpeg"})
    assert nbfeed.read_tfrecord("t")["v"][0].startswith(b"\xff\xd8")
    with pytest.raises(nbfeed.DataError, match=r"would lose, such as one of mode P.* row 1"):
        nbfeed.write_tfrecord("u", {"v": [image, image.convert("P")]}, encodings={"v": "jpeg"})


@pytest.mark.slow
def test_masks_that_compress_well_are_unfolded_a_few_at_a_time():
    nbfeed.write_tfrecord("t", {"v": [np.eye(256, dtype=np.uint8)] * 3000}, encodings={"v": "png"})
    source = RecordSource(nbfeed.open_tfrecord("t")._data)
    sizes = [table.nbytes for table in source.scan()]
    assert max(sizes) < sum(sizes) / 4
    assert source.rows_within(10 * 256 * 256) == 10
