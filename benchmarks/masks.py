"""JPEGs of 500x375 with their PNG masks, against a parallel tf.data pipeline."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from images import BATCH, SIZE, jpegs
from PIL import Image, ImageDraw
from timing import best_of, scratch, show

import nbfeed

PAIRS = 1000


def fill(folder: Path) -> None:
    """Grey masks, since TensorFlow cannot read a palette's indices. Each has eight polygons."""
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number, photo in enumerate(jpegs(PAIRS, (500, 375))):
        (folder / f"images/{number}.jpg").write_bytes(photo)
        mask = Image.new("L", (500, 375))
        for label in range(1, 9):
            corners = rng.integers(0, 375, 2) + rng.integers(-120, 120, (6, 2))
            ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), label)
        mask.save(folder / f"masks/{number}.png")


def tf_data(path: Path) -> Any:
    import tensorflow as tf

    def decode(image: Any, mask: Any) -> Any:
        return (
            tf.image.resize(tf.io.decode_jpeg(image, 3), SIZE),
            tf.image.resize(tf.io.decode_png(mask, 1), SIZE, "nearest"),
        )

    def from_files(image: Any, mask: Any) -> Any:
        return decode(tf.io.read_file(image), tf.io.read_file(mask))

    def from_record(record: Any) -> Any:
        spec = dict.fromkeys(("image", "mask"), tf.io.FixedLenFeature([], tf.string))
        return decode(**tf.io.parse_single_example(record, spec))

    if path.is_dir():
        files = tuple(sorted(map(str, (path / part).iterdir())) for part in ("images", "masks"))
        rows, load = tf.data.Dataset.from_tensor_slices(files), from_files
    else:
        rows, load = tf.data.TFRecordDataset([str(path)]), from_record
    auto = tf.data.AUTOTUNE
    return rows.shuffle(1024).map(load, auto, deterministic=False).batch(BATCH).prefetch(auto)


def drain(batches: Any) -> None:
    assert sum(len(masks) for _, masks in batches) == PAIRS


def feed(path: Path) -> None:
    drain(nbfeed.Feed(path, batch_size=BATCH, shuffle=True).decode_images(SIZE))


def check(path: Path) -> None:
    nbfeed.check(path).raise_for_errors(strict=True)


def with_cpu_time(work: Callable[[], None], times: list[float]) -> None:
    start = process_time()
    work()
    times.append(process_time() - start)


def main(rounds: int, scales: list[int]) -> None:
    with scratch() as root:
        fill(folder := root / "roads")
        nbfeed.write_tfrecord(records := root / "roads.tfrecord", folder, progress=False)
        for what, path in (("a folder", folder), ("records", records)):
            rivals = {
                "tf.data": partial(drain, tf_data(path)),
                "decode_images": partial(feed, path),
                "check": partial(check, path),
            }
            cpu: dict[str, list[float]] = {name: [] for name in rivals}
            wall = best_of(
                rounds, {n: partial(with_cpu_time, r, cpu[n]) for n, r in rivals.items()}
            )
            print(f"tf.data on {what}: {PAIRS / wall['tf.data']:,.0f} pairs/s")
            for name, least in (("decode_images", 1), ("check", None)):
                rate = f"{PAIRS / wall[name]:,.0f} pairs/s"
                show(f"{what}: {name}", wall["tf.data"] / wall[name], "x", rate, least=least)
                show(f"{what}: {name}, by CPU time", min(cpu["tf.data"]) / min(cpu[name]), "x")
