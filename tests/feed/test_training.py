"""Real Keras, torch and tf.data on splits, weights, replicas and resumed runs."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support.tools import needs, run_python

import nbfeed
from nbfeed import Feed
from nbfeed.records.reading.scan import Options
from nbfeed.sources.reader import Records


def numbers(x=None, **options):
    x = np.arange(22) if x is None else x
    y = None if isinstance(x, Records | str) else np.zeros(len(x))
    return Feed(x, y, batch_size=4, shuffle=True, seed=1, **options)


def unbroken(feed, epochs):
    return [x.tolist() for n in range(epochs) for x, _ in feed.epoch(n)]


RESUMED_IN_KERAS = """
    import json, os
    os.environ["KERAS_BACKEND"] = {backend!r}
    import keras, numpy as np, nbfeed

    feed = nbfeed.Feed(np.arange(22), np.zeros(22), batch_size=4, shuffle=True, seed=1)
    seen = []

    class Watcher(keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            seen.append(keras.ops.convert_to_numpy(data[0]).tolist())
            self.stop_training = len(seen) == {stop}
            return {{}}

    def fit(dataset, **options):
        model = Watcher()
        model.compile(loss="mse", run_eagerly=True)
        model.fit(dataset, verbose=0, **options)

    fit(feed.to_keras(), epochs=4)
    epoch, step = divmod(len(seen), len(feed))
    fit(feed.skip(step).to_keras(initial_epoch=epoch), initial_epoch=epoch, epochs=epoch + 1)
    fit(feed.to_keras(initial_epoch=epoch + 1), initial_epoch=epoch + 1, epochs=4)
    print(json.dumps(seen))
"""


@pytest.mark.parametrize(("backend", "stop"), [("tensorflow", 8), ("torch", 11)])
@pytest.mark.framework
def test_a_keras_run_that_is_stopped_and_resumed_sees_the_batches_of_an_unbroken_one(backend, stop):
    needs(backend)
    printed = run_python(RESUMED_IN_KERAS.format(backend=backend, stop=stop)).stdout
    assert json.loads(printed.splitlines()[-1]) == unbroken(numbers(), 4)


def linear(tf):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile(tf.keras.optimizers.SGD(0.2), "mse")
    return model


def test_a_skipped_feed_refuses_a_second_keras_epoch(tf):
    dataset = numbers(np.zeros((22, 1))).skip(2).to_keras(initial_epoch=3)
    with pytest.raises(ValueError, match=r"to_keras\(initial_epoch=4\)"):
        linear(tf).fit(dataset, epochs=2, verbose=0)


@pytest.mark.parametrize("adapt", [lambda feed: feed.to_keras(workers=2), Feed.to_tf])
def test_keras_learns_the_weighted_mean(tf, adapt):
    feed = Feed(np.zeros((8, 1)), [0.0, 1.0] * 4, weights=[0.5, 1.5] * 4)
    (model := linear(tf)).fit(adapt(feed), epochs=25, verbose=0)
    assert model(np.zeros((1, 1))).numpy().item() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("adapt", [Feed.to_keras, Feed.to_tf])
def test_keras_on_tensorflow_takes_text(tf, adapt):
    layers, given = tf.keras.layers, tf.keras.Input((), dtype="string", name="word")
    one_hot = layers.StringLookup(vocabulary=["ja", "nö"], output_mode="one_hot")(given)
    model = tf.keras.Model({"word": given}, layers.Dense(1)(one_hot))
    model.compile(tf.keras.optimizers.SGD(0.3), "mse", jit_compile=False)
    feed = Feed({"word": ["ja", "nö", "nö"] * 3}, [1.0, -1.0, -1.0] * 3, batch_size=4)
    assert model.fit(adapt(feed), epochs=15, verbose=0).history["loss"][-1] < 0.01


def test_to_tf_has_the_right_specs_and_values(tf):
    x = {
        "v": np.arange(10.0).reshape(5, 2),
        "blob": [b"a\0", b"", b"c", b"d", b"e"],
        "ids": [[], [], [1, 2], [3], []],
        "words": [["a"], [], [], [], ["b", "é"]],
        "wide": [[1], [2], [3, 4], [5], [6]],
    }
    dataset = Feed(x, np.arange(5, dtype="i1"), batch_size=2).pad({"wide": 0}).to_tf()
    assert dataset.element_spec == (
        {
            "v": tf.TensorSpec((None, 2), tf.float32),
            "blob": tf.TensorSpec((None,), tf.string),
            "ids": tf.RaggedTensorSpec((None, None), tf.int64),
            "words": tf.RaggedTensorSpec((None, None), tf.string),
            "wide": tf.TensorSpec((None, None), tf.int64),
            "wide_mask": tf.TensorSpec((None, None), tf.bool),
        },
        tf.TensorSpec((None,), tf.int8),
    )
    batches = [features for features, _ in dataset]
    assert len(dataset) == len(batches) == 3
    assert [row for batch in batches for row in batch["ids"].to_list()] == x["ids"]
    assert batches[2]["words"].to_list() == [[b"b", "é".encode()]]
    assert batches[0]["blob"].numpy().tolist() == [b"a\0", b""]
    full = Feed(x["v"], batch_size=2, drop_remainder=True).to_tf()
    assert full.element_spec == tf.TensorSpec((2, 2), tf.float32)
    with pytest.raises(nbfeed.DataError, match="'t' holds text with missing values"):
        Feed({"t": ["a", None]}).to_tf()


def test_to_tf_skips_in_its_first_epoch_only(tf):
    dataset = numbers().skip(4).to_tf()
    assert [x.numpy().tolist() for _ in range(2) for x, _ in dataset] == unbroken(numbers(), 2)[4:]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [3, 8])
def test_a_resumed_torch_run_sees_the_batches_of_an_unbroken_one(workers, stop):
    torch = needs("torch")
    nbfeed.write_tfrecord("t.tfr", np.arange(22), np.zeros(22), shards=2)
    dataset = numbers("t.tfr").skip(stop).to_torch()
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers)
    assert [x.tolist() for _ in range(3) for x, _ in loader] == unbroken(numbers(), 3)[stop:]


def test_keras_streams_compressed_files_and_says_when_it_cannot(tf):
    nbfeed.write_tfrecord("t.tfr.gz", np.arange(200), np.zeros(200), shards=2)
    feed = numbers(Records("t.tfr.gz", Options(max_held_bytes=10), None), shuffle_buffer=9)
    dataset = feed.to_keras()
    assert [dataset[k][0].tolist() for k in range(len(dataset))] == unbroken(feed, 1)
    with pytest.raises(ValueError, match="cache="):
        [dataset[k] for k in range(49, 0, -1)]


RANK = """
import json, sys, warnings
import numpy as np, torch, torch.distributed as dist, nbfeed

rank, meeting = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
x = np.arange(129.0)[:, None]
with warnings.catch_warnings(action="ignore"):
    feed = nbfeed.Feed(x, 2 * x, batch_size=64, shuffle=True, seed=0).replica(2, rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer, seen = torch.optim.SGD(model.parameters(), 1e-5), []
loader = torch.utils.data.DataLoader(feed.to_torch(), batch_size=None)
for epoch in range(2):
    for features, target in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(features), target).backward()
        optimizer.step()
        seen.append(features.flatten().int().tolist())
print(json.dumps([seen, model.module.weight.item()]))
dist.destroy_process_group()
"""


def test_two_torch_ranks_train_on_129_rows_in_step(monkeypatch, tmp_path):
    needs("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    commands = [[sys.executable, "-c", RANK, rank, str(tmp_path / "meeting")] for rank in "01"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        printed = [rank.communicate(timeout=240)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    (first, weight), (second, its_weight) = (json.loads(item.splitlines()[-1]) for item in printed)
    whole = Feed(np.arange(129), batch_size=64, shuffle=True, seed=0)
    expected = [whole.epoch(n).rows(k).tolist() for n in range(2) for k in range(2)]
    assert [ours + theirs for ours, theirs in zip(first, second, strict=True)] == expected
    assert weight == its_weight


def test_a_replica_of_one_batch_may_change_its_width(tf):
    feed = Feed({"t": [[1] * n for n in range(10)]}, shuffle=True, seed=0).replica(5, 0)
    dataset = feed.pad({"t": 0}).to_tf()
    assert len({batch["t"].shape[1] for _ in range(6) for batch in dataset}) > 1


@pytest.mark.parametrize("texts", [["a b", "", "c", "d", "", ""], ["c", "d", "a b", "", "", ""]])
@pytest.mark.parametrize("token", [str, ord])
def test_lists_that_a_map_makes_are_ragged_for_tf_and_named_for_keras(tf, texts, token):
    def tokenise(texts):
        return [list(map(token, text.split())) for text in texts]

    feed = Feed(texts, batch_size=2).map(lambda x: {"t": tokenise(x)})
    given = [cell for batch in feed.to_tf() for cell in batch["t"].to_list()]
    assert given == [[t.encode() if token is str else t for t in cell] for cell in tokenise(texts)]
    with pytest.raises(nbfeed.DataError, match=r"feed\.pad"):
        list(feed.to_keras())


def test_to_tf_says_why_lists_are_no_ragged_tensor(tf):
    images = [np.ones(shape) for shape in [(2, 3), (1, 3), (2, 4), (3, 4)]]
    with pytest.raises(nbfeed.DataError, match="vary beyond their first axis"):
        Feed({"image": images}, batch_size=2).to_tf()
    decoded = Feed({"image": [image.astype("uint8") for image in images]}).decode_images((2, 2))
    assert decoded.to_tf().element_spec["image"].shape.as_list() == [None, 2, 2, 3]
    with pytest.raises(nbfeed.DataError, match="lists with missing cells"):
        Feed({"t": [[1], None, [2, 3]]}).to_tf()
