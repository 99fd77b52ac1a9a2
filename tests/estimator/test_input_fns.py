import numpy as np
import pandas as pd
import pytest
from support.judge import plain

from nbfeed import Feed, numpy_input_fn, pandas_input_fn

A = np.arange(4)


def frame():
    return pd.DataFrame({"a": A, "b": A * 0.5}, index=[7, 5, 3, 1])


@pytest.mark.parametrize("error", [TypeError, ValueError])
@pytest.mark.parametrize("options", [{}, {"shuffle": 1}, {"shuffle": "True"}])
def test_shuffle_must_be_a_bool_at_once(error, options):
    for make, x in ((numpy_input_fn, A), (pandas_input_fn, frame())):
        with pytest.raises(error, match="shuffle must be given as True or False"):
            make(x, **options)


@pytest.mark.parametrize(
    ("x", "y", "error", "says"),
    [
        ([1, 2], None, TypeError, "dict or a NumPy array"),
        ({}, None, ValueError, "x has no columns"),
        ({"a": A}, {}, ValueError, "pass None"),
        (
            {"a": A, "b": A},
            {"a": A, "b": A, "c": A},
            ValueError,
            "2 keys are in both x and y: 'a' and 'b'",
        ),
        (
            {"a": A, "b": np.ones((3, 2))},
            A,
            ValueError,
            r"x: 'a' \(4,\), 'b' \(3, 2\); shapes in y: 'target' \(4,\)",
        ),
    ],
)
def test_numpy_data_is_refused_when_the_function_is_called(x, y, error, says):
    input_fn = numpy_input_fn(x, y, shuffle=False)
    with pytest.raises(error, match=says):
        input_fn()


def test_numpy_keys_are_sorted_and_the_queue_options_change_nothing():
    feed = numpy_input_fn({"b": A, "a": -A}, {"z": A, "y": A}, 3, 2, False, 1, 8)()
    assert isinstance(feed, Feed)
    assert [list(side) for side in feed.batch(0)] == [["a", "b"], ["y", "z"]]
    assert [plain(x["b"]) for x, _ in feed] == [[0, 1, 2], [3, 0, 1], [2, 3]]


@pytest.mark.parametrize("y", [-A, pd.Series(-A, name="a")])
def test_a_bare_target_clashes_with_no_feature(y):
    batch = numpy_input_fn({"a": A, "target": A}, y, shuffle=False)().batch(0)
    assert plain(batch) == plain(({"a": A, "target": A}, -A))


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"y": pd.Series(A)}, ValueError, "index-mismatch"),
        ({"y": A, "target_column": "a"}, ValueError, "'a' is already a column"),
        ({"target_column": ["a"]}, TypeError, "must be a string"),
    ],
)
def test_pandas_data_is_refused_at_once(options, error, says):
    with pytest.raises(error, match=says):
        pandas_input_fn(frame(), shuffle=False, **options)


def test_a_numpy_target_goes_by_position_and_the_index_is_no_feature():
    batch = pandas_input_fn(frame(), -A, shuffle=False)().batch(0)
    assert plain(batch) == plain(({"a": A, "b": A * 0.5}, -A))
    assert list(pandas_input_fn(frame(), shuffle=False, target_column="a")().batch(0)) == ["a", "b"]


def test_a_frame_of_targets_is_a_dict_even_where_names_overlap():
    _, target = pandas_input_fn(frame(), -frame(), shuffle=False)().batch(0)
    assert plain(target) == plain({"a": -A, "b": A * -0.5})


def test_later_edits_do_not_reach_a_pandas_feed():
    x, y = frame().assign(cells=[np.zeros(2) for _ in A]), A.copy()
    input_fn = pandas_input_fn(x, y, shuffle=True, seed=3)
    before = plain(input_fn().batch(0))
    x.iloc[0, 0], y[:], x.cells.iloc[0][:] = 99, 99, 99
    assert plain(input_fn().batch(0)) == before
