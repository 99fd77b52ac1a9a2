import numpy as np
import pytest

from nbfeed import Feed

WORKERS = {
    "alone": {},
    "threads": {"workers": 2},
    "processes": {"workers": 2, "use_multiprocessing": True},
}


def seen_in_fit(tf, dataset, pick=lambda x: x, **options):
    seen = []

    class Watcher(tf.keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            seen.append(pick(data[0]).numpy().tolist())
            return {}

    model = Watcher()
    model.compile(run_eagerly=True)
    model.fit(dataset, shuffle=False, verbose=0, **options)
    return seen


def numbers(rows, **options):
    return Feed(np.arange(rows), np.zeros(rows), batch_size=4, shuffle=True, seed=1, **options)


def epochs_of(feed, count, pick=lambda x: x):
    return [pick(x).tolist() for n in range(count) for x, _ in feed.epoch(n)]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("rows", [7, 14])
def test_the_order_is_the_feed_s_with_any_workers_and_across_fits(tf, workers, rows):
    dataset = numbers(rows).to_keras(**WORKERS[workers])
    seen = seen_in_fit(tf, dataset, epochs=2) + seen_in_fit(tf, dataset, epochs=1)
    assert seen == epochs_of(numbers(rows), 3)


def test_an_endless_feed_gives_one_epoch_a_pass_and_float32_for_float64(tf):
    feed = Feed(np.arange(12.0), np.zeros(12), batch_size=4, shuffle=True, seed=1, num_epochs=None)
    seen = seen_in_fit(tf, feed.to_keras(), lambda x: tf.convert_to_tensor(x, tf.float32), epochs=3)
    assert seen == epochs_of(feed, 3)


def test_an_epoch_that_fit_splits_is_still_whole(tf):
    seen = seen_in_fit(tf, numbers(16).to_keras(), epochs=4, steps_per_epoch=2)
    assert seen == epochs_of(numbers(16), 2)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(("steps", "options"), [(20, {"steps_per_epoch": 20}), (20, {}), (3, {})])
def test_steps_per_epoch_runs_on_across_the_feed_s_epochs(tf, workers, steps, options):
    feed = numbers(15, num_epochs=None)
    seen = seen_in_fit(
        tf, feed.to_keras(steps_per_epoch=steps, **WORKERS[workers]), epochs=2, **options
    )
    assert seen == [feed.batch(k)[0].tolist() for k in range(2 * steps)]


@pytest.mark.parametrize("steps", [0, -1, 2.5, "3"])
def test_steps_per_epoch_is_a_positive_whole_number(steps):
    with pytest.raises((TypeError, ValueError), match="steps_per_epoch"):
        numbers(8).to_keras(steps_per_epoch=steps)


def test_an_empty_feed_has_no_steps(tf):
    assert len(numbers(8).select([]).to_keras(steps_per_epoch=3)) == 0


def tokens(lengths, **options):
    x = {"t": [[1] * n for n in lengths], "size": np.ones((len(lengths), 3))}
    return Feed(x, np.zeros(len(lengths)), batch_size=2, **options)


def padded_by_hand(x, y):
    width = max(map(len, x["t"]))
    return {"t": np.array([[*cell, *[0] * (width - len(cell))] for cell in x["t"]])}, y


LATE = [2] * 40 + [5, 1]
WIDTHS = {
    "pad": tokens(LATE).pad({"t": 0}),
    "map, pad": tokens(LATE).map(lambda x, y: ({"t": list(x["t"])}, y)).pad({"t": 0}),
    "pad, map": tokens(LATE).pad({"t": 0}).map(lambda x, y: ({"t": x["t"][..., None]}, y)),
    "pad, cut": tokens([4] * 4 + [1, 1]).pad({"t": 0}).map(lambda x, y: ({"t": x["t"][:, :3]}, y)),
    "map": tokens([2] * 6 + [5, 1]).map(padded_by_hand),
    "one batch": tokens([1, 2, 3], shuffle=True, seed=0, drop_remainder=True).pad({"t": 0}),
}


@pytest.mark.parametrize("case", WIDTHS)
def test_batches_of_any_width_reach_keras_as_they_are(tf, case):
    epochs = 8 if case == "one batch" else 1
    expected = epochs_of(WIDTHS[case], epochs, lambda x: x["t"])
    assert len({len(batch[0]) for batch in expected}) > 1
    assert seen_in_fit(tf, WIDTHS[case].to_keras(), lambda x: x["t"], epochs=epochs) == expected


def test_a_model_is_built_on_the_fixed_axes_and_trains_on_the_varying_one(tf):
    feed = tokens(LATE).pad({"t": 0}).map(lambda x, y: (x["t"][..., None] * np.ones(3), y + 1))
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Dense(1), layers.GlobalAveragePooling1D()])
    model.compile("sgd", "mse")
    history = model.fit(feed.to_keras(), validation_data=feed.to_keras(), epochs=2, verbose=0)
    assert history.history["loss"][1] < history.history["loss"][0]
    assert model.predict(feed.map(lambda x, y: x).to_keras(), verbose=0).shape == (42, 1)


@pytest.mark.parametrize(("lengths", "length"), [([3] * 6, None), ([1, 2, 3] * 2, 3)])
def test_a_padded_width_that_cannot_vary_stays_known(tf, lengths, length):
    feed = tokens(lengths).pad({"t": 0}, length).map(lambda x, y: (x["t"] * 1.0, y))
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(feed.to_keras(), verbose=0)
    assert model.weights[0].shape == (3, 1)
