import gc
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import judge
from support.arrays import NUMBERS, assert_same, cells, random_array, write_examples

import nbfeed

SHAPES = {
    "scalars": [(), (), ()],
    "fixed": [(2, 3)] * 3,
    "empty": [(0, 2)] * 3,
    "first axis": [(2, 3), (0, 3), (200, 3)],
    "any axis": [(2, 3, 1), (2, 0, 4), (1, 130, 2)],
}
AS_TENSOR = {"x": "tensor"}


def serialised(tf, array):
    return tf.io.serialize_tensor(array).numpy()


def column(path, **options):
    return nbfeed.open_tfrecord(path, **options).to_arrays()[0]["x"]


def parsed(source):
    return [row["x"] for row in judge.run_parse_code(source.parse_code())]


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("dtype", NUMBERS)
def test_tensors_are_tensorflows_both_ways(tf, dtype, shapes):
    arrays = [random_array(dtype, shape, seed) for seed, shape in enumerate(shapes)]
    x = np.stack(arrays) if len(set(shapes)) == 1 else arrays
    result = nbfeed.write_tfrecord("ours", {"x": x}, encodings=AS_TENSOR)
    theirs = [serialised(tf, array) for array in arrays]
    assert [row["x"] for row in judge.rows(tf, result.paths)] == [[item] for item in theirs]
    assert_same(parsed(result), arrays)
    assert_same(column("ours"), arrays)
    write_examples(tf, "theirs", [{"x": item} for item in theirs])
    assert_same(column("theirs", encodings=AS_TENSOR), arrays)
    assert_same(column("theirs", encodings="infer"), arrays)
    assert column("theirs").tolist() == theirs


@pytest.mark.parametrize("dtype", NUMBERS)
def test_tensors_with_lists_of_numbers_are_read_as_tensorflow_reads_them(tf, codec, dtype):
    item = random_array(dtype, ())
    protos = [
        tf.make_tensor_proto(item, shape=(2, 2)),
        tf.make_tensor_proto(random_array(dtype, (1, 3))),
    ]
    stored = [proto.SerializeToString() for proto in protos]
    write_examples(tf, "t", [{"x": value} for value in stored])
    expected = [tf.io.parse_tensor(value, dtype).numpy() for value in stored]
    assert_same(column("t", encodings=AS_TENSOR), expected)


@pytest.mark.parametrize("word", ["é", b"\xff\0"])
def test_strings_keep_their_shapes(tf, word):
    arrays = [np.full(shape, None, object) for shape in [(1, 2), (2, 1), (0, 3)]]
    for array in arrays:
        array.fill(word)
    result = nbfeed.write_tfrecord(
        "ours", {"x": [a.tolist() for a in arrays[:2]]}, encodings=AS_TENSOR
    )
    theirs = [serialised(tf, tf.constant(array, tf.string)) for array in arrays]
    assert [row["x"][0] for row in judge.rows(tf, result.paths)] == theirs[:2]
    assert [tuple(item.shape) for item in parsed(result)] == [(1, 2), (2, 1)]
    assert_same(column("ours"), arrays[:2])
    write_examples(tf, "theirs", [{"x": item} for item in theirs])
    assert_same(column("theirs", encodings="infer"), arrays)


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@pytest.mark.parametrize("encoding", ["tensor", "png"])
@pytest.mark.parametrize("last", [(2, 2), (3, 1)])
def test_missing_cells_stay_missing(tf, codec, encoding, last):
    arrays = [random_array("uint8", (2, 2)), None, random_array("uint8", last)]
    result = nbfeed.write_tfrecord("t", {"x": cells(arrays)}, encodings={"x": encoding})
    assert_same(column("t"), arrays)
    rows = list(judge.run_parse_code(result.parse_code()))
    assert [bool(row["x_present"]) for row in rows] == [True, False, True]
    assert_same([rows[0]["x"], rows[2]["x"]], arrays[::2])


def test_times_keep_their_unit():
    times = [np.array([["2020-01-01", "2021-01-01"]], "M8[s]"), np.array([["1900"]], "M8[s]")]
    nbfeed.write_tfrecord("t", {"x": times}, encodings=AS_TENSOR)
    assert_same(column("t"), times)


def test_parts_of_a_stream_may_each_have_a_shape_of_their_own():
    parts = [[[[1, 2]]], [[[3], [4]]], [None]]
    schema = pa.schema({"x": pa.list_(pa.list_(pa.int16()))})
    batches = (pa.record_batch({"x": part}, schema) for part in parts)
    stream = pa.RecordBatchReader.from_batches(schema, batches)
    nbfeed.write_tfrecord("t", stream, encodings=AS_TENSOR, ignore=["missing-values"])
    assert nbfeed.open_tfrecord("t").to_arrow()["x"].to_pylist() == [part[0] for part in parts]


def test_a_copy_and_a_map_keep_the_encoding(tf):
    arrays = [random_array("uint8", (n + 1, 3 - n)) for n in range(3)]
    nbfeed.write_tfrecord("a", {"x": arrays}, encodings={"x": "png"})
    nbfeed.write_tfrecord("b", nbfeed.Feed("a", shuffle=True, seed=1))
    assert nbfeed.open_tfrecord("b").schema["x"].encoding == "png"
    halved = nbfeed.Feed("a", batch_size=2).map(lambda x: {"x": x["x"] / 2})
    assert nbfeed.check(halved).ok
    nbfeed.write_tfrecord("c", halved)
    assert_same(column("c"), [array / 2 for array in arrays])


@pytest.mark.parametrize(
    ("x", "code", "named"),
    [
        ([np.zeros((2, 3)), np.zeros((3, 2))], "shape-mismatch", "'tensor'"),
        ([[[1], [2, 3]], [[4]]], "shape-mismatch", "'sequence'"),
        (np.array([1j, 2]), "unsupported-type", "'tensor'"),
        ([np.array([1j]), np.array([2j, 3])], "unsupported-type", "'tensor'"),
    ],
)
def test_an_error_names_the_encoding_that_cures_it(x, code, named):
    with pytest.raises(nbfeed.DataError, match=named) as caught:
        nbfeed.write_tfrecord("t", {"x": x})
    assert caught.value.findings[0].code == code
    nbfeed.write_tfrecord("t", {"x": x}, encodings={"x": named.strip("'")})
    assert nbfeed.check("t").ok


def test_cells_of_different_ranks_are_refused():
    with pytest.raises(nbfeed.DataError, match="same number of axes"):
        nbfeed.write_tfrecord("t", {"x": [np.zeros((2, 2)), np.zeros(2)]}, encodings=AS_TENSOR)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda tf, good: good[:-9] + b"\x04" + good[-8:-4],
            "holds 4 bytes, but float32 of shape \\(2,\\) takes 8",
        ),
        (lambda tf, good: b"plain", "5 bytes that are no serialised tensor"),
        (lambda tf, good: serialised(tf, np.zeros(2)), "tensor of float64"),
        (lambda tf, good: serialised(tf, np.zeros((1, 2), "f4")), "shape \\(1, 2\\)"),
        (lambda tf, good: serialised(tf, tf.zeros(2, tf.bfloat16)), "bfloat16"),
        (lambda tf, good: [good, good], "2 values, not one"),
    ],
)
def test_a_cell_that_does_not_fit_is_named_with_its_record(tf, codec, spoil, message):
    good = serialised(tf, np.ones(2, "f4"))
    write_examples(tf, "t", [{"x": good}, {"x": good}, {"x": spoil(tf, good)}])
    with pytest.raises(nbfeed.DataError, match=f"'x' .*{message}.*record 2 of"):
        column("t", encodings=AS_TENSOR)
    finding = nbfeed.check(nbfeed.open_tfrecord("t", encodings=AS_TENSOR)).findings[0]
    assert (finding.code, finding.keys, finding.rows) == ("bad-encoding", ("x",), (2,))
    assert nbfeed.open_tfrecord("t", encodings="infer").schema["x"].dtype == "bytes"


@pytest.mark.parametrize("shape", [(2**40,), (2**32, 2**32), (0, 2**50)])
def test_a_shape_past_the_limit_is_refused_before_any_room_is_made(tf, codec, shape):
    proto = tf.make_tensor_proto(1.0)
    for length in shape:
        proto.tensor_shape.dim.add(size=length)
    write_examples(tf, "t", [{"x": proto.SerializeToString()}])
    tracemalloc.start()
    with pytest.raises(nbfeed.DataError, match=r"over-limit.*max_record_bytes|past the limit"):
        column("t", encodings=AS_TENSOR)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_types_come_from_all_files(tf):
    arrays = [np.ones((2, 2), "i2"), np.ones((2, 5), "i2")]
    for name, row in zip(
        "abc", [*({"x": serialised(tf, a)} for a in arrays), {"y": 1}], strict=True
    ):
        write_examples(tf, name, [row])
    records = nbfeed.open_tfrecord(list("abc"), encodings="infer")
    assert (records.schema["x"].shape, records.schema["x"].gaps) == ((2, None), True)
    assert_same(records.to_arrays()[0]["x"], [*arrays, None])
    assert_same(nbfeed.Feed(records, batch_size=3).select([2, 1]).batch(0)["x"], [None, arrays[1]])
    write_examples(tf, "c", [{"x": serialised(tf, np.ones((2, 2), "i4"))}])
    with pytest.raises(nbfeed.DataError, match=r"int32.*earlier records hold int16.*record 2"):
        column(list("abc"), encodings=AS_TENSOR)


def test_equal_elements_in_other_shapes_are_no_duplicates():
    arrays = [np.zeros((2, 3)), np.zeros((3, 2)), np.zeros((2, 3))]
    nbfeed.write_tfrecord("t", {"x": arrays}, encodings=AS_TENSOR)
    (finding,) = [f for f in nbfeed.check("t").findings if f.code == "duplicate-rows"]
    assert finding.rows == (2,)


def test_complex_numbers_reach_every_entry_point():
    x = {"x": np.array([1j, np.nan, 2, 2]), "v": np.ones((4, 2), "c8")}
    with pytest.warns(nbfeed.DataWarning, match="missing in 1 of 4"):
        nbfeed.write_tfrecord("t", x, encodings=dict.fromkeys(x, "tensor"))
    pd.testing.assert_series_equal(nbfeed.read_tfrecord("t")["x"], pd.Series(x["x"], name="x"))
    assert {f.code for f in nbfeed.check("t").findings} >= {"missing-values", "duplicate-rows"}
    assert nbfeed.compare("t", "t").ok
    assert nbfeed.open_tfrecord("t").to_arrow()["x"][0].as_py() == {"real": 0, "imag": 1}


@pytest.mark.parametrize(
    ("encodings", "error", "message"),
    [
        ("tensor", TypeError, "'infer' or a dict"),
        ({"x": "png"}, ValueError, "'tensor' or nbfeed.Raw"),
        ({"y": "tensor"}, ValueError, "names 'y', but the records hold 'x'"),
        ({"x": "tensor"}, nbfeed.DataError, "int64_list"),
    ],
)
def test_wrong_encodings_for_reading_are_refused(encodings, error, message):
    nbfeed.write_tfrecord("t", {"x": [1]})
    with pytest.raises(error, match=message):
        nbfeed.read_tfrecord("t", encodings=encodings)


def test_a_few_bytes_of_repeated_numbers_cannot_fill_the_memory(tf):
    cell = tf.make_tensor_proto(1.5, shape=[20_000_000]).SerializeToString()
    nbfeed.write_tfrecord("t", {"v": [cell] * 100})
    assert nbfeed.open_tfrecord("t", encodings="infer").schema["v"].dtype == "bytes"
    with pytest.raises(nbfeed.DataError, match=r"'v' repeats numbers .* 256 MB, in record 3"):
        nbfeed.read_tfrecord("t", encodings={"v": "tensor"})


def test_the_advice_for_arrays_of_any_shapes_names_an_encoding_that_takes_them():
    x = {"v": [np.full((1, 2), 2**63 + 1, np.uint64), np.ones((2, 1), np.uint64)]}
    with pytest.raises(nbfeed.DataError, match=r"exactly with encodings={'v': 'tensor'}"):
        nbfeed.write_tfrecord("t", x, encodings={"v": "sequence"})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1j, 2, 0.5], np.array([1j, 2, 0.5])),
        ([np.complex64(1j), None], np.complex64([1j, complex(np.nan, np.nan)])),
        ([np.array(1j, np.complex64)] * 2, np.complex64([1j, 1j])),
        ([[[1j, 0]], [[2j], [3]]], [np.array([[1j, 0]]), np.array([[2j], [3]])]),
    ],
)
def test_complex_numbers_need_not_be_in_arrays(given, expected):
    x = {"x": cells(given)}
    nbfeed.write_tfrecord("t", x, encodings=AS_TENSOR, ignore=["missing-values"])
    records = nbfeed.open_tfrecord("t")
    assert_same(records.to_arrays()[0]["x"], expected)
    assert records.to_arrow()["x"].null_count == sum(cell is None for cell in given)


@pytest.mark.parametrize("encoding", ["tensor", "png", "sequence"])
def test_exports_of_different_shapes_are_read_together(encoding):
    arrays = [random_array("uint8", shape) for shape in ((1, 2), (2, 3))]
    for name, array in zip("ab", arrays, strict=True):
        nbfeed.write_tfrecord(name, {"x": [array]}, encodings={"x": encoding})
    records = nbfeed.open_tfrecord(["a", "b"])
    assert (records.schema["x"].dtype, records.schema["x"].shape) == ("uint8", (None, None))
    assert judge.plain(records.to_arrays()[0]["x"]) == judge.plain(arrays)


def test_inferring_lets_go_of_each_block():
    nbfeed.write_tfrecord("t", {"x": ["plain text" * 100] * 100_000})
    gc.disable()
    tracemalloc.start()
    try:
        assert nbfeed.open_tfrecord("t", encodings="infer").schema["x"].dtype == "text"
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 20e6


def without_values(tf, dtype, length):
    proto = tf.make_tensor_proto([], dtype)
    proto.tensor_shape.dim[0].size = length
    return proto


@pytest.mark.parametrize("dtype", NUMBERS)
def test_a_tensor_with_no_values_holds_zeros(tf, codec, dtype):
    stored = without_values(tf, dtype, 3).SerializeToString()
    write_examples(tf, "t", [{"x": stored}])
    assert_same(column("t", encodings=AS_TENSOR), [tf.io.parse_tensor(stored, dtype).numpy()])


def test_a_short_list_of_strings_is_filled_as_tensorflow_fills_it(tf):
    protos = [
        tf.make_tensor_proto("ab", shape=[3]),
        tf.make_tensor_proto([b"a", b"\xff"], shape=[4]),
        without_values(tf, tf.string, 2),
        tf.make_tensor_proto(["c", "d"]),
    ]
    stored = [proto.SerializeToString() for proto in protos]
    write_examples(tf, "t", [{"x": value} for value in stored])
    expected = [tf.io.parse_tensor(value, tf.string).numpy() for value in stored]
    assert_same(column("t", encodings=AS_TENSOR), expected)


def test_repeated_strings_and_absent_values_cannot_fill_the_memory(tf):
    for proto in (
        tf.make_tensor_proto("a" * 1000, shape=[1_000_000]),
        without_values(tf, tf.string, 100_000_000),
        without_values(tf, tf.float32, 100_000_000),
    ):
        nbfeed.write_tfrecord("t", {"x": [proto.SerializeToString()]}, overwrite=True)
        with pytest.raises(nbfeed.DataError, match=r"'x' repeats .* 256 MB, in record 0"):
            column("t", encodings=AS_TENSOR)
