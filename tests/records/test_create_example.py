import pickle

import numpy as np
import pandas as pd
import pytest
from support.judge import feature_values

import nbfeed


@pytest.mark.parametrize(
    ("value", "kind", "values"),
    [
        (3, "int64_list", [3]),
        (True, "int64_list", [1]),
        (-(2**63), "int64_list", [-(2**63)]),
        (np.uint64(2**63 - 1), "int64_list", [2**63 - 1]),
        (np.array(7), "int64_list", [7]),
        (range(3), "int64_list", [0, 1, 2]),
        (np.array([[1, 2], [3, 4]], np.uint8).T, "int64_list", [1, 3, 2, 4]),
        (np.zeros(0, int), "int64_list", []),
        (pd.Series([4, 5]), "int64_list", [4, 5]),
        (0.5, "float_list", [0.5]),
        ((1, 2.5), "float_list", [1.0, 2.5]),
        (float("inf"), "float_list", [float("inf")]),
        ([], "float_list", []),
        ("é", "bytes_list", ["é".encode()]),
        ([b"a\0", b""], "bytes_list", [b"a\0", b""]),
        (np.array([["a"], ["b"]]), "bytes_list", [b"a", b"b"]),
        (np.zeros(0, "U1"), "bytes_list", []),
        ([1, 2.5, "a"], "bytes_list", [b"1", b"2.5", b"a"]),
        (["a", b"\xff"], "bytes_list", [b"a", b"\xff"]),
        (["a", float("nan")], "bytes_list", [b"a", b"nan"]),
    ],
    ids=repr,
)
def test_a_value_becomes_the_list_that_tensorflow_expects(tf, value, kind, values):
    ours = nbfeed.create_example(f=value)
    feature = tf.train.Example.FromString(ours.SerializeToString()).features.feature["f"]
    assert (feature.WhichOneof("kind"), feature_values(feature)) == (kind, values)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1j, "complex128"),
        ({"a": 1}, "object"),
        (None, "object"),
        ([1, None], "object"),
        ([1.5, None], "object"),
        ([[1], [2, 3]], "object"),
        (2**63, "uint64"),
        ([-1, 2**64], "object"),
        (1e39, "float64"),
        (np.datetime64("2024-01-01"), "datetime64"),
        ("\ud800", "str"),
    ],
    ids=ascii,
)
def test_what_has_no_example_type_is_refused_by_name(value, dtype):
    with pytest.raises(ValueError, match=f"'size', of dtype {dtype}"):
        nbfeed.create_example(size=value)


def test_an_example_is_a_real_message():
    assert nbfeed.create_example() == nbfeed.Example()
    example = nbfeed.create_example(features=float("nan"), self=1)
    assert isinstance(example, nbfeed.Example)
    assert np.isnan(example.features.feature["features"].float_list.value[0])
    assert pickle.loads(pickle.dumps(nbfeed.create_example(a=1))) == nbfeed.create_example(a=1)


@pytest.mark.parametrize("value", [1700000001.5, -1700000001.5, 1e-50, 1e-44, [1e-50, 1e-50]])
def test_a_single_value_that_float32_spoils_is_refused(value):
    with pytest.raises(ValueError, match="which float32 would spoil"):
        nbfeed.create_example(t=value)
    nbfeed.create_example(t=np.float32(value))


@pytest.mark.parametrize("value", [0.0, 0.1, 12345.678, 1234567.89, 1e-30, 1.7e9, 6.02e23])
def test_ordinary_rounding_of_a_single_value_is_accepted(value):
    (stored,) = nbfeed.create_example(t=value).features.feature["t"].float_list.value
    assert stored == np.float32(value)
