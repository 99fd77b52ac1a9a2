import numpy as np
import pytest
from support import judge
from support.arrays import NUMBERS, assert_same, random_array, write_examples

import nbfeed
from nbfeed import Raw
from nbfeed.records.encodings import lists


def opened(raw, path="t", **options):
    return nbfeed.open_tfrecord(path, encodings={"x": raw}, **options)


def assert_reads(records, arrays):
    assert_same(records.to_arrays()[0]["x"], arrays)
    assert_same([row["x"] for row in judge.run_parse_code(records.parse_code())], arrays)


def pixel_rows(shapes):
    arrays = [random_array("uint8", shape, seed) for seed, shape in enumerate(shapes)]
    return arrays, [{"x": a.tobytes(), "height": len(a), "width": a.shape[1]} for a in arrays]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", NUMBERS)
def test_any_dtype_in_either_byte_order(tf, dtype, order):
    arrays, stored = (
        [random_array(dtype, (2, n)) for n in (3, 0, 1)],
        np.dtype(dtype).newbyteorder(order),
    )
    write_examples(tf, "t", [{"x": array.astype(stored).tobytes()} for array in arrays])
    assert_reads(opened(Raw(stored, (2, None))), arrays)


@pytest.mark.parametrize(
    ("shapes", "shape"),
    [
        ([(2, 3, 3), (4, 1, 3)], (None, None, 3)),
        ([(2, 3, 3)] * 2, (2, 3, 3)),
        ([(2, 3), (1, 3)], (None, 3)),
    ],
)
def test_axes_from_other_keys_are_fixed_where_all_records_agree(tf, shapes, shape):
    arrays, rows = pixel_rows(shapes)
    write_examples(tf, "t", rows)
    raw = Raw("uint8", ("height", "width", *shape[2:]))
    for records in (
        opened(raw),
        opened(raw, columns=["x"]),
        nbfeed.open_tfrecord("t", encodings="infer"),
    ):
        assert records.schema["x"].shape == shape
        assert_reads(records, arrays)
        assert_same(nbfeed.Feed(records).select([1, 0]).batch(0)["x"], arrays[::-1])


@pytest.mark.parametrize(
    "row",
    [
        {"x": bytes(24), "height": 2, "width": 3},  # RGBA, or one float a pixel
        {"x": b"a word", "height": 2, "width": 3},
        {"x": bytes(7), "height": 2, "width": 3},
        {"x": b"\x08 starts like a tensor"},
    ],
)
def test_what_is_not_certain_is_not_inferred(tf, row):
    write_examples(tf, "t", [row])
    assert nbfeed.open_tfrecord("t", encodings="infer").schema["x"].shape == ()


def test_a_copy_is_byte_for_byte_and_reads_back_as_arrays(tf):
    arrays, rows = pixel_rows([(2, 3), (4, 1), (1, 1)])
    write_examples(tf, "t", rows)
    records = opened(Raw("uint8", ("height", "width")))
    nbfeed.write_tfrecord("copy", records)
    assert judge.records(tf, ["copy"]) == judge.records(tf, ["t"])
    assert_reads(nbfeed.open_tfrecord("copy"), arrays)
    flips = iter([False, True])
    some = nbfeed.Feed(records, batch_size=2).map(
        lambda x: {**x, "x": ~x["x"]} if next(flips) else x
    )
    nbfeed.write_tfrecord("mapped", some)
    assert_reads(nbfeed.open_tfrecord("mapped"), [*arrays[:2], ~arrays[2]])


def test_bytes_in_an_export_keep_the_rest_of_its_schema():
    nbfeed.write_tfrecord("t", {"x": [b"\1\0\2\0"], "n": np.int8([3])}, [True])
    x, y = opened(Raw("int16", 2)).to_arrays()
    assert (x["x"].tolist(), x["n"].dtype, y.tolist()) == ([[1, 2]], np.int8, [True])


def test_a_feature_list_of_frames(tf):
    arrays = [random_array("uint8", (n, 4)) for n in (3, 1)]
    frames = [[frame.tobytes() for frame in array] for array in arrays]
    nbfeed.write_tfrecord("t", {"x": frames}, encodings={"x": "sequence"})
    assert_reads(opened(Raw("uint8", (4,))), arrays)


@pytest.mark.parametrize(
    ("shape", "row", "message"),
    [
        ((2, 3), {"x": bytes(10)}, r"holds 10 bytes, but uint16 of shape \(2, 3\) takes 12"),
        (
            (None, 3),
            {"x": bytes(10)},
            r"10 bytes, but uint16 of shape \(\?, 3\) takes a multiple of 6",
        ),
        (("h", 3), {"x": bytes(12), "h": 3}, "holds 12 bytes, but .* takes 18"),
        (("h", 3), {"x": bytes(12)}, "from 'h', which holds 0 integers"),
        (("h", 3), {"x": bytes(12), "h": -2}, r"has the shape \(-2, 3\)"),
        (("h", 3), {"x": bytes(12), "h": 2**62}, "past the limit of 1.07 GB"),
    ],
)
def test_bytes_that_do_not_fit_are_named_with_both_sizes(tf, shape, row, message):
    write_examples(tf, "t", [{"x": bytes(12), "h": 2}, row])
    with pytest.raises(nbfeed.DataError, match=f"'x' .*{message}.*, in record 1 of"):
        opened(Raw("uint16", shape)).to_pandas()


def test_a_declared_shape_past_the_limit_is_refused(tf):
    write_examples(tf, "t", [{"x": bytes(12)}])
    with pytest.raises(nbfeed.DataError, match="raise max_record_bytes"):
        opened(Raw("uint8", (10**30, 2))).to_pandas()


@pytest.mark.parametrize(
    "arguments",
    [
        ("text", 1),
        (object, 1),
        (None, 1),
        ("u1", (None, None)),
        ("u1", (-2,)),
        ("u1", "h"),
        ("u1", (1.5,)),
    ],
)
def test_raw_refuses_what_it_cannot_read(arguments):
    with pytest.raises((TypeError, ValueError), match=r"^Raw"):
        Raw(*arguments)


def test_raw_is_a_value_that_prints_as_its_call(tf):
    raw = Raw(tf.float32, [-1, "h", np.int64(3)])
    assert repr(raw) == "nbfeed.Raw('float32', (None, 'h', 3))"
    assert eval(repr(raw)) == raw


@pytest.mark.parametrize("encodings", [None, "infer", {"x": Raw("uint8", (2,))}], ids=str)
@pytest.mark.parametrize("columns", [None, ["n", "x"]], ids=str)
def test_the_plain_columns_of_an_export_are_restored_once(encodings, columns, monkeypatch):
    nbfeed.write_tfrecord("t", {"x": [b"\0\1", b"\2\3"], "n": np.int8([5, 6])})
    read, restored = lists.read, []

    def counting(field, stored):
        chunk = read(field, stored)
        restored.extend([field.name] * chunk.rows)
        return chunk

    monkeypatch.setattr(lists, "read", counting)
    frame = nbfeed.read_tfrecord("t", encodings=encodings, columns=columns)
    assert (frame.n.tolist(), frame.n.dtype) == ([5, 6], np.int8)
    assert [list(cell) for cell in frame.x] == [[0, 1], [2, 3]]
    assert restored.count("n") == 2
