"""Real Keras runs, on the back end that the environment names, that record each step's rows."""

import keras
import numpy as np

from support.ranks import refusal_of
from support.row_feeds import numbered


def fit(dataset, stop=None, **options):
    seen = []

    class Recorder(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1)  # not built, so Keras may look at a batch first

        def call(self, x):
            return self.dense(keras.ops.cast(x["row"][:, None], "float32"))

        def train_step(self, data):
            seen.append(keras.ops.convert_to_numpy(data[0]["row"]).tolist())
            self.stop_training = len(seen) == stop
            return {}

    model = Recorder()
    model.compile(loss="mse", run_eagerly=True)
    model.fit(dataset, **{"epochs": 3, "verbose": 0} | options)
    return seen


def labelled(rows=30, **options):
    return numbered(rows, **options).map(lambda x: (x, np.zeros(len(x["row"]), "float32")))


class OneOfTwoProcesses(keras.distribution.DataParallel):
    """Keras' own sharding of a dataset, with no second process to wait for."""

    auto_shard_dataset, num_data_shards, data_shard_id = True, 2, 0

    def __init__(self, process):
        self.data_shard_id = process


def distributed(process, make):
    """The batches that Keras' epoch loop gives one process. Only JAX could train on them."""
    from keras.src.trainers.epoch_iterator import EpochIterator

    with OneOfTwoProcesses(process).scope():
        epochs = EpochIterator(make(), shuffle=True)
        return [data[0][0]["row"].tolist() for _ in range(3) for _, _, data in epochs]


def all_runs():
    feed, stopped = labelled(), labelled()
    drawing = labelled().map(lambda x, y: ({"row": np.random.randint(2**40, size=len(y))}, y))
    processes = {"workers": 2, "use_multiprocessing": True}
    return {
        "alone": fit(labelled().to_keras()),
        "threads": fit(labelled().to_keras(workers=2)),
        "processes": fit(labelled().to_keras(**processes)),
        "new adapters": [batch for _ in range(3) for batch in fit(feed.to_keras(), epochs=1)],
        "stopped": fit(stopped.to_keras(), stop=2) + fit(stopped.to_keras(), epochs=1),
        "limited threads": fit(labelled().to_keras(workers=2), steps_per_epoch=2),
        "draws": fit(drawing.to_keras(**processes)),
        "initial epoch": fit(labelled().to_keras(), initial_epoch=1),
        "one batch": fit(labelled(8).to_tf()),
        "to_tf": fit(labelled().to_tf()),
        "skipped to_tf": fit(labelled().epoch(0).skip(3).to_tf()),
        "distributed 1": [distributed(n, labelled(100).to_keras) for n in range(2)],
        "distributed 2": [
            distributed(n, lambda: labelled(100).to_keras(workers=2)) for n in (0, 1)
        ],
        "refusals": [
            refusal_of(lambda: distributed(0, labelled().replica(2, 0).to_keras)),
            refusal_of(lambda: fit(labelled(shuffle=False).skip(1).to_keras(), epochs=1)),
            refusal_of(lambda: distributed(0, labelled(seed=None).to_keras)),
        ],
    }
