"""Writing and reading, beside TensorFlow and beside a plain write of the same bytes."""

import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from timing import best_of, free_pages, plain_write, scratch, show
from workloads import WORKLOADS

import nbfeed

WRITE_TARGETS = {"table": 100, "images": 30, "vectors": 15}
READ_TARGETS = {"table": 5, "images": 4, "vectors": 3.5}
MAX_LOOP_ROWS = 50_000  # the loop's time for more rows is scaled up from these


def example_loop(path: Path, columns: dict[str, Any], rows: int) -> None:
    def feature(kind: str, values: list[Any]) -> Any:
        if kind == "f":
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        if kind == "O":
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[values[0].encode()]))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    flat = [(key, array.dtype.kind, array.reshape(rows, -1)) for key, array in columns.items()]
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in range(rows):
            features = {key: feature(kind, array[row].tolist()) for key, kind, array in flat}
            example = tf.train.Example(features=tf.train.Features(feature=features))
            writer.write(example.SerializeToString())


def parse_spec(columns: dict[str, Any]) -> dict[str, Any]:
    dtypes = {"f": tf.float32, "O": tf.string}
    return {
        key: tf.io.FixedLenFeature(array.shape[1:], dtypes.get(array.dtype.kind, tf.int64))
        for key, array in columns.items()
    }


def tf_data(path: Path, columns: dict[str, Any]) -> Any:
    spec = parse_spec(columns)
    batches = tf.data.TFRecordDataset(str(path)).batch(4096)
    parsed = batches.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE)


def check_output(ours: Path, theirs: Path, columns: dict[str, Any]) -> None:
    """Each side reads the other's file, and must get the source."""
    parsed = list(tf_data(ours, columns).as_numpy_iterator())
    read = nbfeed.open_tfrecord(theirs).to_arrays()[0]
    for key, array in columns.items():
        expected = array.astype("S").astype(object) if array.dtype.kind == "O" else array
        assert np.array_equal(np.concatenate([batch[key] for batch in parsed]), expected), key
        first = array[:MAX_LOOP_ROWS]
        assert np.array_equal(read[key].reshape(first.shape), first), key


def measure(name: str, rows: int, rounds: int, folder: Path) -> dict[str, float]:
    x = WORKLOADS[name][0](rows)
    columns = {key: np.asarray(x[key]) for key in x}
    ours, theirs, packed = (folder / file for file in ("ours", "theirs", "ours.gz"))
    nbfeed.write_tfrecord(ours, x, overwrite=True)
    plain_write(folder / "plain", data := ours.read_bytes())  # so that both always replace a file
    loop_rows = min(rows, MAX_LOOP_ROWS)
    first = {key: array[:loop_rows] for key, array in columns.items()}
    writers = {
        "loop": lambda: example_loop(theirs, first, loop_rows),
        "write": lambda: nbfeed.write_tfrecord(ours, x, overwrite=True),
        "plain": lambda: plain_write(folder / "plain", data),
    }
    if name == "table":
        writers["gzip"] = lambda: nbfeed.write_tfrecord(packed, x, overwrite=True)

    warm_up = partial(free_pages, folder, data)
    times = best_of(rounds, writers, warm_up)
    times["loop"] *= rows / loop_rows
    dataset = tf_data(ours, columns)
    readers = {
        "tf.data": lambda: sum(1 for _ in dataset),
        "read": lambda: nbfeed.open_tfrecord(ours).to_arrow(),
    }
    times |= best_of(rounds, readers, warm_up)
    check_output(ours, theirs, columns)

    def compare(side: str, peer: str, least: float | None = None) -> None:
        rates = f"{rows / times[side]:,.0f} against {rows / times[peer]:,.0f} rows/s"
        label = f"{name}, {rows:,} rows: {side} against {peer}"
        show(label, times[peer] / times[side], "x", rates, least=least)

    compare("write", "loop", WRITE_TARGETS[name])
    compare("write", "plain", 0.6 if name == "table" else None)
    compare("read", "tf.data", READ_TARGETS[name])
    if name == "table":
        assert zlib.decompress(packed.read_bytes(), 31) == data
        compare("gzip", "loop", 60)
        ratio = packed.stat().st_size / len(zlib.compress(data, 6))
        show(f"{name}, {rows:,} rows: gzip size against zlib level 6", ratio, "x", most=1.25)
    return times


def main(rounds: int, scales: list[int]) -> None:
    for name, (_, rows) in WORKLOADS.items():
        with scratch() as folder:
            times = [measure(name, rows * scale, rounds, folder) for scale in scales]
        for side in ("write", "read") if scales == [1, 10] else ():
            growth = times[1][side] / times[0][side]
            show(f"{name}: {side} time for ten times the rows", growth, "x", most=12)
