"""Every kind of pipeline, and rows by index, are taken wherever data is."""

import random

import numpy as np
import pytest
from support.tools import codes, needs, refusal, the
from support.views import ask

import nbfeed
from nbfeed import Feed, check, compare, write_tfrecord

X = np.random.default_rng(0).random((100, 3), np.float32)
Y = np.random.default_rng(1).integers(0, 3, 100)
X[41, 1] = np.inf
BATCHES = [(X[start : start + 16], Y[start : start + 16]) for start in range(0, 100, 16)]


class Indexed:
    def __init__(self, row=lambda index: (X[index], int(Y[index]))):
        self.row, self.reads = row, []

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        self.reads.append(index)
        return self.row(index)


class Iterated:
    def __iter__(self):
        return iter(BATCHES)


def torch_dataset():
    torch = needs("torch")
    return torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))


def py_dataset():
    class Batches(needs("keras").utils.PyDataset):
        def __len__(self):
            return len(BATCHES)

        def __getitem__(self, index):
            return BATCHES[index]

    return Batches()


def of_framework(make):
    return pytest.param(make, marks=pytest.mark.framework)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (batch for batch in BATCHES),
        lambda: zip(X, Y, strict=True),
        lambda: BATCHES,
        lambda: list(zip(X, Y, strict=True)),
        lambda: nbfeed.watch(Iterated()),
        Iterated,
        Indexed,
        of_framework(torch_dataset),
        of_framework(lambda: needs("torch.utils.data").DataLoader(torch_dataset(), 16)),
        of_framework(lambda: needs("tensorflow").data.Dataset.from_tensor_slices((X, Y)).batch(16)),
        of_framework(py_dataset),
    ],
)
def test_it_is_checked_inspected_profiled_compared_and_exported(make):
    for report in (check(make()), (widget := nbfeed.inspect(make())).report):
        assert [(f.code, f.rows) for f in report.findings] == [("non-finite", (41,))]
    assert ask(widget, "batch", number=0)["stages"][0]["rows"] in (16, 100)
    assert codes(compare(nbfeed.profile(make()), (X, Y))) == []
    assert the("split-overlap", compare(make(), make())).count == 100
    with pytest.warns(nbfeed.DataWarning, match="non-finite"):
        assert write_tfrecord("a.tfrecord", make(), shards=2).rows == 100
    x, y = Feed("a-*.tfrecord", batch_size=100).batch(0)
    np.testing.assert_array_equal(x, X, strict=True)
    np.testing.assert_array_equal(y, Y, strict=True)


def test_tensorflow_reads_a_loader_s_export(tf, torch, data):
    rows = [{"ids": torch.arange(n % 5 + 1), "name": f"row {n}", "label": n % 2} for n in range(30)]
    result = write_tfrecord("a.tfrecord", data.DataLoader(rows, None), "label")
    examples = [
        tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(result.paths)
    ]
    features = [example.features.feature for example in examples]
    assert [list(f["ids"].int64_list.value) for f in features] == [r["ids"].tolist() for r in rows]
    assert features[7]["name"].bytes_list.value == [b"row 7"]
    assert Feed("a.tfrecord", batch_size=4).batch(0)[1].tolist() == [0, 1, 0, 1]


def test_a_third_part_is_exported_as_weights_and_anything_else_is_refused():
    x, weights = np.float32(np.arange(8) / 4), np.float32(np.arange(8) % 3 + 1)
    write_tfrecord("a.tfrecord", iter([(x, Y[:8], weights)]))
    np.testing.assert_array_equal(Feed("a.tfrecord").batch(0)[2], weights)
    with pytest.raises(ValueError, match="third part as weights"):
        write_tfrecord("b.tfrecord", iter([(x, Y[:8], X[:8])]))
    refusal(
        "scalar-column", write_tfrecord, "b.tfrecord", iter([{"a": x, "b": x, "mode": "train"}])
    )
    uneven = iter([(x, Y[:8]), (x, Y[:7])])
    refusal("length-mismatch", write_tfrecord, "b.tfrecord", uneven)


def test_large_floats_of_a_generator_are_exported_exactly():
    times = 1.7e9 + np.arange(64.0)
    write_tfrecord("a.tfrecord", ({"time": part} for part in np.split(times, 4)))
    np.testing.assert_array_equal(nbfeed.read_tfrecord("a.tfrecord")["time"], times)


def test_an_export_that_fails_or_cannot_end_leaves_no_file(tf, tmp_path):
    def broken():
        yield BATCHES[0]
        raise KeyError("label")

    with pytest.raises(KeyError):
        write_tfrecord("a.tfrecord", broken())
    endless = tf.data.Dataset.range(8).repeat().filter(lambda n: n > 1).batch(4)
    with pytest.raises(ValueError, match="endless pipeline cannot be exported"):
        write_tfrecord("a.tfrecord", endless)
    assert not list(tmp_path.glob("*a.tfrecord*"))


def test_an_export_warns_of_workers_that_repeat_rows(data, sets):
    with pytest.warns(nbfeed.DataWarning, match="worker-duplicates"):
        write_tfrecord("a.tfrecord", data.DataLoader(sets.Stream(shards=False), 20, num_workers=2))


def test_a_feed_reads_rows_by_index_only_as_needed():
    feed = Feed(rows := Indexed(), batch_size=4, shuffle=True, seed=0)
    rows.reads.clear()
    x, y = feed.batch(3)
    assert rows.reads == feed.rows(3).tolist()
    np.testing.assert_array_equal(x, X[feed.rows(3)], strict=True)
    assert y.tolist() == Y[feed.rows(3)].tolist()
    named = Feed(Indexed(lambda n: {"x": X[n], "ids": [n] * (n % 3), "y": Y[n]}), "y", batch_size=3)
    assert [ids.tolist() for ids in named.batch(0)[0]["ids"]] == [[], [1], [2, 2]]
    assert ask(nbfeed.inspect(Indexed(), batch_size=7), "batch", number=0)["count"] == 15


def test_a_list_of_dicts_is_a_table():
    rows = [{"size": 0.5, "city": "Oslo", "y": 1}, {"city": "Rome", "size": 1.5, "y": 0}, {"y": 1}]
    features, target = Feed(rows, "y", batch_size=2).batch(0)
    assert (features["size"].tolist(), target.tolist()) == ([0.5, 1.5], [1, 0])
    assert Feed(rows).batch(0)["city"].tolist() == ["Oslo", "Rome", None]


def test_what_a_pipeline_cannot_do_is_refused(data):
    assert "write_tfrecord" in refusal("unsupported-type", Feed, data.DataLoader(X)).help
    with pytest.raises(TypeError, match="cannot be paired with those of y"):
        check(data.DataLoader(X, 10, shuffle=True), Y)
    assert codes(check(data.DataLoader(X, 10), np.sort(Y))) == ["non-finite", "sorted-target"]
    with pytest.raises(TypeError, match="already hold their targets"):
        Feed(Indexed(), "y")


def test_single_rows_are_told_from_batches_by_structure(tf, torch, data):
    class Vectors(data.IterableDataset):
        def __iter__(self):
            return zip(x, x[::-1], strict=True)

    x = X[50:]
    for number, rows in enumerate(
        [
            data.DataLoader(data.TensorDataset(torch.tensor(x), torch.tensor(x)), None),
            tf.data.Dataset.from_tensor_slices((x, x)).shuffle(9).map(lambda a, b: (a, b)),
            tf.data.Dataset.from_tensor_slices(x).batch(7).unbatch(),
            Vectors(),
        ]
    ):
        assert write_tfrecord(f"{number}.tfrecord", rows).rows == 50


def test_rows_that_share_one_buffer_keep_their_values():
    def rows():
        buffer = np.zeros(3, np.float32)
        for x, y in zip(X[50:], Y[50:], strict=True):
            buffer[:] = x
            yield buffer, y

    write_tfrecord("a.tfrecord", rows())
    np.testing.assert_array_equal(Feed("a.tfrecord").batch(0)[0], X[50:])


@pytest.mark.parametrize("is_reseeded", [False, True])
def test_an_order_that_repeats_only_by_chance_is_no_fault(is_reseeded):
    class Shards:
        seeds = iter([0, 0, 0, *range(1, 20)])  # the first epochs happen to agree

        def __iter__(self):
            shards = [0, 1]
            random.Random(0 if is_reseeded else next(self.seeds)).shuffle(shards)
            for shard in shards:
                yield {"a": np.arange(16.0) + 16 * shard}

    assert ("same-order" in codes(check(Shards()))) == is_reseeded
