"""A feed is judged as it comes out, and a pipeline by how well it mixes."""

import numpy as np
import pandas as pd
import pytest
from support.tools import alarms, codes, needs, the

from nbfeed import Feed, check, check_input_fn, open_tfrecord, write_tfrecord
from nbfeed.sources import blocks

RANDOM = np.random.default_rng(0)
SIZE, WEIGHT = RANDOM.random((2, 1000), np.float32) + 1
SIZE[[7, 900]], WEIGHT[5] = -1, np.nan
LABELS = RANDOM.integers(0, 3, 1000)


def feed(**options):
    return Feed({"size": SIZE, "weight": WEIGHT}, LABELS, **{"batch_size": 32, **options})


def log(x, y):
    with np.errstate(invalid="ignore"):
        return x | {"size": np.log(x["size"])}, y


def fill(x, y):
    return x | {"weight": np.nan_to_num(x["weight"], nan=1.5)}, y


def stack(x, y):
    return np.column_stack(list(x.values())), y


@pytest.mark.parametrize("block_bytes", [2000, blocks.BLOCK_BYTES])
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"num_epochs": None, "drop_remainder": True}]
)
def test_a_fault_is_told_in_source_rows_with_its_step(options, block_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    (found,) = check(feed(**options).map(fill).map(log).map(stack)).findings
    assert (found.code, sorted(found.rows), found.count) == ("missing-values", [7, 900], 2)
    assert found.message.endswith("in features[:, 0]; map(log) brought this in")


def test_a_fault_of_the_source_names_no_step_and_a_fixed_one_is_gone():
    assert "map" not in the("missing-values", check(feed().map(stack))).message
    assert check(feed().map(fill)).findings == ()


def test_only_the_rows_of_the_shard_and_the_selection_count():
    assert the("missing-values", check(feed().shard(2, 0).map(log))).rows == (900,)
    assert check(feed().select(slice(10, 800)).map(log)).findings == ()


def test_a_feed_of_files(tmp_path):
    write_tfrecord(tmp_path / "a.tfrecord", {"size": SIZE}, LABELS)
    found = the("missing-values", check(Feed(open_tfrecord(tmp_path / "a.tfrecord")).map(log)))
    assert (found.rows, "map(log)" in found.message) == ((7, 900), True)


def test_a_map_that_fills_one_buffer_or_works_in_place():
    buffer = np.zeros(25, np.float32)

    def refill(x, y):
        buffer[:] = x["weight"]
        return buffer, y

    def spoil(x):
        x["city"][x["n"] == 41] = "OSLO"
        return x

    assert the("missing-values", check(feed(batch_size=25).map(refill))).rows == (5,)
    frame = pd.DataFrame({"city": ["Oslo", "Rome"] * 50, "n": np.arange(100)})
    assert the("similar-values", check(Feed(frame, batch_size=8).map(spoil))).rows == (41,)


@pytest.mark.parametrize("pick", [lambda y: slice(1, None), np.argsort])
def test_after_rows_are_dropped_or_reordered_batches_are_named(pick):
    def picked(x, y):
        return {key: array[pick(y)] for key, array in x.items()}, y[pick(y)]

    (found,) = check(feed().map(fill).map(log).map(picked)).findings
    assert found.rows == ()
    assert "rows of batches 0 and 28); map(log) brought this in" in found.message


def test_swapping_two_classes_of_one_size_is_no_reordering():
    swapped = Feed(WEIGHT, np.arange(1000) % 2).map(lambda x, y: (x, 1 - y))
    assert the("missing-values", check(swapped)).rows == (5,)


def test_a_map_that_raises_is_a_finding_and_the_other_batches_are_checked():
    def strict(x, y):
        assert not np.isnan(x["weight"]).any()
        return log(x, y)

    report = check(feed().map(strict))
    assert "map(strict) raised AssertionError" in the("input-fn-failed", report).message
    assert the("missing-values", report).rows == (900,)
    assert report.left_out == ("the 1 batch on which a step raised",)


def test_a_target_that_was_not_filtered_too():
    halved = feed().map(fill).map(lambda x, y: ({k: a[::2] for k, a in x.items()}, y))
    assert alarms(check(halved)) == ["length-mismatch"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda x, y: ({"x": x, "mode": "train"}, y), "'mode', which is no array of rows"),
        (lambda x, y: [x, y], "of type list"),
        (lambda x, y: (x.swapaxes(0, 1), y), "its rows on the second axis"),
    ],
)
def test_output_that_is_not_understood_is_left_out_and_no_model_is_blamed(change, says):
    changed = Feed(RANDOM.random((1000, 8, 3), "f4"), LABELS, batch_size=32).map(change)
    report = check(changed, model=lambda x: x["mode"], loss="mse")
    assert alarms(report) == []
    assert says in report.left_out[0]
    assert report.left_out[-1].startswith("the model, as")


def test_check_input_fn_judges_values():
    report = check_input_fn(lambda: iter(feed().map(fill).map(log)))
    assert (codes(report), report.findings[0].rows) == (["missing-values"], (7, 900))


X, SORTED = RANDOM.random((2000, 2), np.float32), np.arange(2000) // 200


@pytest.mark.parametrize(
    ("build", "is_weak"),
    [
        (lambda rows: rows.shuffle(10, 0).batch(32), True),
        (lambda rows: rows.shuffle(300, 0).batch(32), True),
        (lambda rows: rows.batch(32).shuffle(2000, 0), True),
        (lambda rows: rows.shuffle(2000, 0).batch(32), False),
        (lambda rows: rows.batch(32), False),
    ],
)
def test_weak_shuffle_of_a_dataset(build, is_weak):
    dataset = build(needs("tensorflow").data.Dataset.from_tensor_slices((X, SORTED)))
    report = check(dataset)
    assert alarms(report) == ["weak-shuffle"] * is_weak
    assert ("weak-shuffle" in codes(check_input_fn(lambda: dataset.repeat()))) == is_weak
    assert not is_weak or ".shuffle(2000)" in the("weak-shuffle", report).help


def test_weak_shuffle_of_a_data_loader():
    data = needs("torch.utils.data")

    class Buffered(data.IterableDataset):
        def __iter__(self):
            order = np.argsort(np.arange(2000) + RANDOM.integers(0, 20, 2000))
            return zip(X[order], SORTED[order], strict=True)

    rows = list(zip(X, SORTED, strict=True))
    assert alarms(check(data.DataLoader(Buffered(), 32))) == ["weak-shuffle"]
    assert codes(check(data.DataLoader(rows, 32, shuffle=True))) == []
    assert codes(check(data.DataLoader(rows, 32))) == ["sorted-target"]


def shard_of_a_feed(count, index):
    return Feed(X, batch_size=25).shard(count, index)


def shard_of_a_dataset(count, index):
    return needs("tensorflow").data.Dataset.from_tensor_slices(X).shard(count, index).batch(25)


def shard_of_a_loader(count, index):
    data = needs("torch.utils.data")
    return data.DataLoader(X, 25, sampler=data.DistributedSampler(X, count, index))


@pytest.mark.parametrize("shard", [shard_of_a_feed, shard_of_a_dataset, shard_of_a_loader])
def test_more_shards_than_hosts(shard):
    def report(count):
        return check_input_fn(
            lambda params: shard(count, params["context"].current_host), num_hosts=4
        )

    (found,) = report(8).findings
    assert found.code == "unread-rows"
    assert found.message.endswith("shards 4, 5, 6 and 7, about 50% of the rows")
    assert report(4).findings == ()


def test_rows_that_every_host_leaves_out_on_purpose_are_not_unread():
    def input_fn(params):
        kept = Feed(X, batch_size=25).select(slice(1600)).shard(2, 0)
        return kept.shard(4, params["context"].current_host)

    assert check_input_fn(input_fn, num_hosts=4).findings == ()


@pytest.mark.parametrize("width", [1, 400])
def test_a_map_that_fills_one_array_again_is_judged_by_each_batch(width):
    values = np.random.default_rng(0).random((1024, width), np.float32)
    values[700] = np.inf
    reused = np.empty((32, width), np.float32)
    mapped = Feed({"x": values}, batch_size=32).map(lambda x: {"x": np.negative(x["x"], reused)})
    assert [(f.code, f.rows) for f in check(mapped).findings] == [("non-finite", (700,))]


def test_text_that_a_map_changes_only_in_a_late_batch_keeps_its_earlier_values():
    cities = np.array(["Oslo", "Rome"] * 512, object)
    cities[[200, 201]] = "rome"

    def shout(x):
        if x["at"][0] == 800:
            x["city"][0] = "OSLO"
        return x

    rows = Feed({"city": cities, "at": np.arange(1024)}, batch_size=32)
    assert the("similar-values", check(rows.map(shout))).rows == (200, 201, 800)
    assert the("similar-values", check(rows.map(dict))).rows == (200, 201)
