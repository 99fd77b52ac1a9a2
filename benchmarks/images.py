"""JPEGs of 500x375 against a tuned tf.data pipeline, and a folder of 100,000 files."""

import io
import json
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image
from timing import best_of, extra_memory_mb, scratch, show

import nbfeed
from nbfeed.kinds.images import pixels

PHOTOS, FILES, SIZE, BATCH = 2000, 100_000, (224, 224), 32


def jpegs(count: int, size: tuple[int, int]) -> list[bytes]:
    """Parts of the two photos that come with scikit-learn, each unlike the others."""
    from sklearn.datasets import load_sample_images

    photos, rng, made = load_sample_images().images, np.random.default_rng(0), []
    for number in range(count):
        top, left = rng.integers(0, 427 - size[1]), rng.integers(0, 640 - size[0])
        part = photos[number % 2][top : top + size[1], left : left + size[0]]
        Image.fromarray(part).save(buffer := io.BytesIO(), "jpeg", quality=90, comment=str(number))
        made.append(buffer.getvalue())
    return made


def fill(folder: Path, cells: list[bytes], count: int) -> list[str]:
    """Ten classes. Past the given cells, the files are links, to spare the disk."""
    names = [f"{number % 10}/{number}.jpg" for number in range(count)]
    for label in range(10):
        (folder / str(label)).mkdir(parents=True)
    for number, name in enumerate(names):
        if number < len(cells):
            (folder / name).write_bytes(cells[number])
        else:
            os.link(folder / names[number % len(cells)], folder / name)
    return names


def tf_data(paths: list[str], are_records: bool) -> Any:
    import tensorflow as tf

    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def load(element: Any) -> Any:
        data = (
            tf.io.parse_single_example(element, spec)["image"]
            if are_records
            else tf.io.read_file(element)
        )
        return tf.image.resize(tf.io.decode_jpeg(data, 3), SIZE)

    rows = (
        tf.data.TFRecordDataset(paths) if are_records else tf.data.Dataset.from_tensor_slices(paths)
    )
    auto = tf.data.AUTOTUNE
    return rows.shuffle(1024).map(load, auto, deterministic=False).batch(BATCH).prefetch(auto)


def drain(batches: Any) -> None:
    assert sum(len(batch) for batch in batches) == PHOTOS


def feed(path: Path) -> None:
    batches = nbfeed.Feed(path, batch_size=BATCH, shuffle=True).decode_images(SIZE)
    drain(features["image"] for features, _ in batches)


def check(path: Path) -> None:
    assert not [found for found in nbfeed.check(path).findings if found.severity != "info"]


def with_pillow_alone(work: Callable[[], None]) -> None:
    with mock.patch.object(pixels, "accelerator", return_value=None):
        work()


def speed(rounds: int) -> None:
    assert all(map(pixels.accelerator, ("cv2", "simplejpeg"))), "install the images extra"
    with scratch() as root:
        folder, records = root / "photos", root / "photos.tfrecord"
        names = fill(folder, jpegs(PHOTOS, (500, 375)), PHOTOS)
        nbfeed.write_tfrecord(records, folder, progress=False)
        peers = {
            folder: tf_data([str(folder / name) for name in names], False),
            records: tf_data([str(records)], True),
        }
        for (path, peer), what in zip(peers.items(), ("a folder", "records"), strict=True):
            rivals = {"tf.data": partial(drain, peer)}
            for name, work in (("decode_images", feed), ("check", check)):
                rivals[name] = partial(work, path)
                rivals[f"{name}, Pillow alone"] = partial(with_pillow_alone, rivals[name])
            times = best_of(rounds, rivals)
            print(f"tf.data on {what}: {PHOTOS / (theirs := times.pop('tf.data')):,.0f} images/s")
            for name, seconds in times.items():
                least = {"decode_images": 1, "check": 1.5}.get(name)
                rate = f"{PHOTOS / seconds:,.0f} images/s"
                show(f"{what}: {name}", theirs / seconds, "x", rate, least=least)


def large_folder(count: int) -> None:
    opened: set[str] = set()

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        """The checks run on a thread of their own, and go on to read every file."""
        if event == "open" and threading.current_thread() is threading.main_thread():
            opened.update(name for name in arguments[:1] if str(name).endswith(".jpg"))

    sys.addaudithook(watch)
    with scratch(in_memory=False) as root:
        folder, coco = root / "photos", root / "coco.json"
        names = fill(folder, jpegs(1000, (160, 120)), count)
        document = {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
            "annotations": [
                {"image_id": n // 2, "category_id": 1, "bbox": [n % 50, 5, 60, 70]}
                for n in range(2 * count)
            ],
            "categories": [{"id": 1, "name": "thing"}],
        }
        coco.write_text(json.dumps(document))
        for what, annotations in (("class folders", None), ("COCO", str(coco))):
            label = f"{count:,} files, {what}"
            opened.clear()
            start = perf_counter()
            widget = nbfeed.inspect(nbfeed.images(folder, annotations=annotations))
            widget._repr_mimebundle_()
            took = f"in {perf_counter() - start:.1f} s"
            show(f"{label}: opened for the first paint", len(opened), "", took, most=count // 100)
            widget.close()
            start = perf_counter()
            listed = f"nbfeed.images({str(folder)!r}, annotations={annotations!r})"
            work = f"write({str(root / 'out')!r}, {listed}, overwrite=True, progress=False)"
            extra = extra_memory_mb("write = nbfeed.write_tfrecord", work)
            written = (
                f"{(root / 'out').stat().st_size / 1e6:,.0f} MB in {perf_counter() - start:.0f} s"
            )
            show(f"{label}: export", extra, " MB", written, most=256)


def main(rounds: int, scales: list[int]) -> None:
    speed(rounds)
    large_folder(FILES * scales[-1] // 10)
