import tracemalloc

import numpy as np
import pytest
from support.judge import plain

from nbfeed import Feed

TOKENS = {"t": [np.array(cell, np.uint8) for cell in ([1, 2, 3], [4], [], [])]}


def test_padding_goes_to_each_batch_s_longest_and_keeps_the_dtype():
    first, second = Feed(TOKENS, batch_size=2).pad({"t": 9})
    assert plain(first) == {"t": [[1, 2, 3], [4, 9, 9]], "t_mask": [[1, 1, 1], [1, 0, 0]]}
    assert (second["t"].shape, second["t"].dtype, second["t_mask"].dtype) == (
        (2, 0),
        np.uint8,
        bool,
    )


def test_text_steps_missing_values_and_targets_are_padded_to_a_given_length():
    x = {"words": [["a"], None], "steps": [[[1.0, 2.0]], []]}
    feed = Feed(x, [[1, 2], [3]]).pad({"words": "", "steps": 0, "target": -1}, length=2)
    features, target = feed.batch(0)
    assert plain(features["words"]) == [["a", ""], ["", ""]]
    assert plain(features["steps"]) == [[[1, 2], [0, 0]], [[0, 0], [0, 0]]]
    assert plain((target, features["target_mask"])) == [[[1, 2], [3, -1]], [[1, 1], [1, 0]]]


def test_a_column_made_by_a_map_can_be_padded():
    feed = (
        Feed({"s": ["a b", "c"]}).map(lambda f: {"w": [s.split() for s in f["s"]]}).pad({"w": "_"})
    )
    assert plain(feed.batch(0)["w"]) == [["a", "b"], ["c", "_"]]


@pytest.mark.parametrize(
    ("values", "length", "says"),
    [
        ({"t": -1}, None, "cannot fill 't' with -1: its cells hold uint8"),
        ({"t": 0.5}, None, "cannot fill"),
        ({"t": "a"}, None, "cannot fill"),
        ({"half": 1e9}, None, "cannot fill 'half' with 1000000000.0: its cells hold float16"),
        ({"u": 0}, None, "names 'u'"),
        ({"n": 0}, None, "holds single values"),
        ({"t": 0}, 2, "cell of length 3"),
    ],
)
def test_padding_never_changes_or_cuts_a_value(values, length, says):
    with pytest.raises(ValueError, match=says):
        Feed(TOKENS | {"n": range(4), "half": np.ones((4, 1), "f2")}).pad(values, length).batch(0)


def test_max_length_cuts_longer_cells_and_pads_no_further_than_needed():
    feed = Feed({"t": [[1, 2, 3, 4], [5], [6], [7]]}, batch_size=2).pad({"t": 0}, max_length=3)
    assert [batch["t"].tolist() for batch in feed] == [[[1, 2, 3], [5, 0, 0]], [[6], [7]]]


@pytest.mark.parametrize("is_bucketed", [False, True])
def test_one_very_long_row_is_refused_before_its_batch_is_made(is_bucketed):
    cells = [np.ones(5, np.int64)] * 512
    cells[300] = np.ones(2_000_000, np.int64)
    feed = Feed({"t": cells}).bucket("t") if is_bucketed else Feed({"t": cells})
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"'t' to the shape \(128, 2000000\).*max_length"):
            list(feed.pad({"t": 0}))
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
    assert max(batch["t"].shape[1] for batch in feed.pad({"t": 0}, max_length=50)) == 50


def test_one_row_that_is_long_in_two_axes_is_refused_too():
    cells = [[[1, 2], [3]]] * 127 + [[[1] * 3000] + [[1]] * 3000]
    with pytest.raises(ValueError, match=r"shape \(128, 3001, 3000\)"):
        Feed({"t": cells}).pad({"t": 0}).batch(0)
