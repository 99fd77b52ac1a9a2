import numpy as np
import pytest
from support.arrays import assert_same, random_array
from support.tools import needs

import nbfeed

NESTED = [[[1], [], [2, 3]], [], [[4, 5, 6]], [[7]]]


def from_file(x, encoding):
    nbfeed.write_tfrecord("t", {"x": x}, encodings={"x": encoding})
    return "t"


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    "x", [NESTED, [[["a"], ["b", "c"]], [["d"]]], [[[[1, 2]], []], [[[3, 4], [5, 6]]]]]
)
def test_lists_of_lists_are_padded_as_tensorflow_pads_them(tf, x, is_stored):
    ragged = tf.ragged.constant(x, ragged_rank=2)
    value = "" if ragged.dtype == tf.string else -1
    batch = (
        nbfeed.Feed(from_file(x, "sequence") if is_stored else {"x": x}).pad({"x": value}).batch(0)
    )
    expected = ragged.to_tensor(value).numpy().astype(str)
    np.testing.assert_array_equal(batch["x"].astype(str), expected, strict=False)
    assert batch["x_mask"].sum(1).tolist() == ragged.row_lengths().numpy().tolist()
    assert (
        batch["x_inner_mask"].sum(2).tolist() == ragged.row_lengths(2).to_tensor().numpy().tolist()
    )


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    "shapes", [[(2, 3, 2), (3, 1, 2)], [(2, 2, 3), (2, 2, 1)], [(1, 2, 3), (3, 2, 1)]]
)
def test_arrays_are_padded_in_every_axis_that_varies(shapes, is_stored):
    arrays = [random_array("int16", shape) | 1 for shape in shapes]
    feed = nbfeed.Feed(from_file(arrays, "tensor") if is_stored else {"x": arrays}).pad({"x": 0})
    batch, whole = feed.batch(0), np.max(shapes, 0)
    assert_same(batch["x"], [np.pad(a, [(0, n) for n in whole - a.shape]) for a in arrays])
    mask = batch["x_inner_mask"]
    np.testing.assert_array_equal(mask, (batch["x"] != 0).reshape(*mask.shape, -1).all(-1))


def test_lengths_apply_to_the_first_axis():
    batch = nbfeed.Feed({"x": NESTED[:2]}).pad({"x": 0}, 4, max_length=2).batch(0)
    assert batch["x"].tolist() == [[[1], [0], [0], [0]], [[0]] * 4]
    with pytest.raises(ValueError, match="cell of length 3"):
        nbfeed.Feed({"x": NESTED}).pad({"x": 0}, 2).batch(0)


@pytest.mark.parametrize("is_stored", [False, True])
def test_padded_batches_have_no_findings_and_can_be_exported(is_stored):
    source = from_file(NESTED, "sequence") if is_stored else {"x": NESTED}
    feed = nbfeed.Feed(source, batch_size=3).pad({"x": 0})
    assert [f for f in nbfeed.check(feed).findings if f.severity != "info"] == []
    nbfeed.write_tfrecord("padded", feed)
    assert_same(nbfeed.read_tfrecord("padded")["x"], [row for batch in feed for row in batch["x"]])


def test_what_a_map_makes_has_the_same_keys_in_every_batch():
    def squares(x):
        return {"x": [np.ones((n, n)) for n in x["n"]]}

    feed = nbfeed.Feed({"n": [1, 2, 3, 3]}, batch_size=2).map(squares).pad({"x": 0})
    assert [(list(b), b["x"].shape) for b in feed] == [(["x", "x_mask"], (2, n, n)) for n in (2, 3)]


@pytest.mark.parametrize("is_stored", [False, True])
def test_buckets_and_frameworks_take_them(tf, is_stored):
    source = from_file(NESTED, "sequence") if is_stored else {"x": NESTED}
    feed = nbfeed.Feed(source, batch_size=2, shuffle=True, seed=0)
    padded = feed.bucket("x").pad({"x": 0})
    dataset = padded.to_tf()
    assert dataset.element_spec["x"].shape.as_list() == [None] * 3
    assert sum(int(tf.reduce_sum(batch["x"])) for batch in dataset) == 28
    needs("torch")
    assert sum(int(batch["x"].sum()) for batch in padded.to_torch()) == 28


@pytest.mark.parametrize(
    ("x", "encoding"), [(NESTED, "sequence"), ([[[1, 2]], [[3], [4]]], "tensor")]
)
def test_tensorflow_refuses_them_unpadded(tf, x, encoding):
    with pytest.raises(nbfeed.DataError, match=r"feed.pad"):
        nbfeed.Feed(from_file(x, encoding), batch_size=1).to_tf()


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_model_is_checked_against_the_padded_batches(is_padded):
    torch = needs("torch")
    table = torch.nn.Embedding(7, 1)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = table

        def forward(self, x):
            return self.table(x["x"]).sum((1, 2, 3))

    feed = nbfeed.Feed(from_file(NESTED, "sequence"), np.float32([1, 2, 3, 5]), batch_size=3)
    report = nbfeed.check(feed.pad({"x": 0}) if is_padded else feed, model=Model(), loss="mse")
    assert ("index-range" in [finding.code for finding in report.findings]) == is_padded
    assert bool(report.left_out) != is_padded


@pytest.mark.parametrize("cell", [[[1, 2], [3, 4]], [[5], [6]]])
def test_a_batch_of_only_missing_cells_keeps_a_fixed_length(tf, cell):
    x = {"v": [np.array([[1, 2], [3, 4]]), np.array(cell), None]}
    nbfeed.write_tfrecord("t", x, encodings={"v": "tensor"}, ignore=["missing-values"])
    feed = nbfeed.Feed("t", batch_size=2).pad({"v": 0})
    assert feed.batch(1)["v_mask"].tolist() == [[False, False]]
    assert [batch["v"].shape[:2] for batch in feed.to_tf()] == [(2, 2), (1, 2)]
