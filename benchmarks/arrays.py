"""Tensors and sequences, written and read beside TensorFlow."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from timing import best_of, free_pages, plain_write, scratch, show

import nbfeed


def tensor_loop(path: Path, cells: Any) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for cell in cells:
            value = tf.train.BytesList(value=[tf.io.serialize_tensor(cell).numpy()])
            features = tf.train.Features(feature={"x": tf.train.Feature(bytes_list=value)})
            writer.write(tf.train.Example(features=features).SerializeToString())


def sequence_loop(path: Path, cells: Any) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for cell in cells:
            steps = [
                tf.train.Feature(float_list=tf.train.FloatList(value=s)) for s in cell.tolist()
            ]
            lists = tf.train.FeatureLists(feature_list={"x": tf.train.FeatureList(feature=steps)})
            writer.write(tf.train.SequenceExample(feature_lists=lists).SerializeToString())


def parsed_tensors(path: Path) -> Any:
    """Examples are parsed in batches, but `parse_tensor` takes one tensor at a time."""
    spec = {"x": tf.io.FixedLenFeature([], tf.string)}
    batches = tf.data.TFRecordDataset(str(path)).batch(1024)
    cells = batches.map(lambda batch: tf.io.parse_example(batch, spec)["x"], tf.data.AUTOTUNE)
    return cells.unbatch().map(lambda one: tf.io.parse_tensor(one, tf.float32), tf.data.AUTOTUNE)


def parsed_sequences(path: Path) -> Any:
    spec = {"x": tf.io.FixedLenSequenceFeature([8], tf.float32)}

    def parse(batch: Any) -> Any:
        return tf.io.parse_sequence_example(batch, sequence_features=spec)[1]["x"]

    return tf.data.TFRecordDataset(str(path)).batch(1024).map(parse, tf.data.AUTOTUNE)


def drain(dataset: Any) -> None:
    dataset.prefetch(tf.data.AUTOTUNE).reduce(0, lambda count, _: count + 1).numpy()


def measure(
    name: str,
    cells: Any,
    encoding: str,
    loop: Callable[..., None],
    parsed: Any,
    rounds: int,
    *,
    is_disk_bound: bool = False,
) -> None:
    """Large cells are `is_disk_bound`: even a plain write is not 15 times as fast as the loop."""
    with scratch() as folder:
        ours, theirs, rows = folder / "ours", folder / "theirs", len(cells)
        write = partial(nbfeed.write_tfrecord, ours, {"x": cells}, encodings={"x": encoding})
        write()
        plain_write(folder / "plain", ours.read_bytes())  # so that both always replace a file
        rivals = {
            "loop": partial(loop, theirs, cells),
            "write": partial(write, overwrite=True),
            "plain": partial(plain_write, folder / "plain", ours.read_bytes()),
            "tf.data": partial(drain, parsed(ours)),
            "read": lambda: nbfeed.open_tfrecord(ours).to_arrow(),
            "read theirs": lambda: nbfeed.open_tfrecord(theirs, encodings="infer").to_arrow(),
        }
        times = best_of(rounds, rivals, partial(free_pages, folder, ours.read_bytes()))
        read = nbfeed.open_tfrecord(theirs, encodings="infer").to_arrays()[0]["x"]
        assert all(map(np.array_equal, read, cells))
        first = next(iter(parsed(ours))).numpy()
        assert np.array_equal(
            first if encoding == "tensor" else first[0, : len(cells[0])], cells[0]
        )
    targets = [
        ("write", "loop", None if is_disk_bound else 15 if encoding == "tensor" else 20),
        ("write", "plain", 0.7 if is_disk_bound else None),
        ("read", "tf.data", 2),
        ("read theirs", "tf.data", 2),
    ]
    for side, peer, least in targets:
        rates = f"{rows / times[side]:,.0f} against {rows / times[peer]:,.0f} rows/s"
        show(f"{name}: {side} against {peer}", times[peer] / times[side], "x", rates, least=least)


def main(rounds: int, scales: list[int]) -> None:
    random, rows = np.random.default_rng(0), 20_000 * min(scales[-1], 2)
    lengths = random.integers(4, 29, (rows, 2)).tolist()
    tensors = tensor_loop, parsed_tensors, rounds
    measure("tensors of 16 by 16", random.random((rows, 16, 16), np.float32), "tensor", *tensors)
    varied = [random.random(shape, np.float32) for shape in lengths]
    measure("tensors of 4 to 28 by 4 to 28", varied, "tensor", *tensors)
    large = random.random((rows // 10, 64, 64, 3), np.float32)
    measure("tensors of 64 by 64 by 3", large, "tensor", *tensors, is_disk_bound=True)
    steps = [random.random((a + b, 8), np.float32) for a, b in lengths]
    measure(
        "sequences of 8 to 56 steps", steps, "sequence", sequence_loop, parsed_sequences, rounds
    )
