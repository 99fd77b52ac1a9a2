import numpy as np
import pytest

from nbfeed import Feed, MatchDType, wrap_py_func

A = np.float32([1, 2])


def test_arguments_pass_through_untouched():
    token, seen = object(), []
    assert (
        wrap_py_func(lambda *a, **k: seen.extend([*a, k["k"]]), None, [A, token], {"k": token})
        is None
    )
    assert [id(value) for value in seen] == [id(A), id(token), id(token)]


def test_a_list_of_dtypes_gives_a_tuple():
    doubled, count = wrap_py_func(lambda a: (a * 2, len(a)), [MatchDType(0), np.int8], [A])
    assert (doubled.dtype, doubled.tolist(), type(count), count) == (np.float32, [2, 4], np.int8, 2)
    (only,) = wrap_py_func(lambda: [1, 2], [np.int16], [])
    assert (only.dtype, only.tolist()) == (np.int16, [1, 2])
    assert wrap_py_func(lambda n: [0.1, 2], MatchDType(0), [np.float32(1)]).dtype == np.float32


def test_tensorflow_s_dtypes_can_be_declared(tf):
    assert wrap_py_func(lambda: 3, tf.int32, []).dtype == np.int32
    assert wrap_py_func(lambda: ["a\0"], tf.string, []).tolist() == ["a\0"]


def test_the_dummy_return_is_int64_one():
    result = wrap_py_func(lambda: "ignored", [], [], use_dummy_return=True)
    assert (result, result.dtype) == (1, np.int64)


@pytest.mark.parametrize(
    ("result", "declared", "says"),
    [
        (np.float64([1]), np.float32, "is float64, but float32 was declared"),
        (np.float64(1), np.float32, "is float64"),
        ((A, A), np.float32, "declares 1 result, but <lambda> returned 2"),
        (A, [np.float32, np.float32], "declares 2 results"),
        (None, np.float32, "returned 0"),
        (A, None, "declares 0 results"),
        (300, np.uint8, "does not fit uint8"),
        (-1, np.uint64, "does not fit"),
        (1.5, np.int64, "does not fit"),
        (1e39, np.float32, "does not fit"),
        ([2**24 + 1], np.float32, "does not fit"),
        ("1", np.int64, "does not fit"),
        (1, MatchDType(0), "argument 0 is 7"),
        (1, MatchDType(1), "not there"),
    ],
    ids=range(14),
)
def test_a_broken_contract_is_a_value_error(result, declared, says):
    with pytest.raises(ValueError, match=says):
        wrap_py_func(lambda _: result, declared, [7])


def test_dtypes_and_the_dummy_return_exclude_each_other():
    with pytest.raises(ValueError, match="exclude each other"):
        wrap_py_func(lambda: 1, np.int64, [], use_dummy_return=True)


def test_a_map_that_widens_float32_is_caught_at_its_batch():
    feed = Feed(A).map(lambda a: wrap_py_func(lambda v: v / np.arange(1, 3), MatchDType(0), [a]))
    with pytest.raises(ValueError, match=r"(?s)is float64.*batch 0"):
        list(feed)
