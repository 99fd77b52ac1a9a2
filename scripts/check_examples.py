"""A failing and a fixed example for each finding code.

Each ends in an expression for a report.
A check's file has the examples of its codes. This file adds those of the shared codes.
"""

import nbfeed.checks  # noqa: F401 - it defines the checks' codes
from nbfeed.findings import CATALOGUE

PRELUDE = """\
from pathlib import Path
import numpy as np
import pandas as pd
from PIL import Image
from nbfeed import Feed, Raw, check, check_input_fn, compare, files, images
from nbfeed import create_example, open_tfrecord, rule, write_tfrecord

rows = {"n": np.arange(400)}"""

_VERIFY = 'open_tfrecord("a.tfr").verify()'
_WRITE = 'write_tfrecord("a.tfr", rows, overwrite=True)'
_SHARDS = 'write_tfrecord("a.tfr", rows, shards=2, overwrite=True)'
_REWRITTEN = f"{_WRITE}\n{_VERIFY}"
_SHARDED_FN = """def input_fn(params):
    return Feed(rows, batch_size=100).shard(HOSTS, params["context"].current_host)

check_input_fn(input_fn, num_hosts=HOSTS)"""

_TFDS = """import json

def describe(feature):
    features = {"featuresDict": {"features": {"n": feature}}}
    Path("toy/features.json").write_text(json.dumps(features))

Path("toy").mkdir()
write_tfrecord("toy/toy-train.tfrecord-00000-of-00001", rows)
splits = [{"name": "train", "shardLengths": [400]}]
Path("toy/dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}))
describe({"classLabel": {}})"""

_KERAS = """import keras

x, y = np.random.default_rng(0).random((400, 4), "float32"), rows["n"] % 10
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(10, "softmax", name="out")])
model.compile(loss="sparse_categorical_crossentropy")
"""


_TORCH = """import torch
from torch.utils.data import DataLoader, IterableDataset, Subset, get_worker_info

x = np.random.default_rng(0).random((400, 4), "float32")
"""

_TF = """import tensorflow as tf

x = np.random.default_rng(0).random((400, 4), "float32")
data = tf.data.Dataset.from_tensor_slices(x)
"""

_STREAM = """class Rows(IterableDataset):
    def __iter__(self):
        return iter(ROWS)

check(DataLoader(Rows(), 20, num_workers=WORKERS))"""

_DATASET = """class Rows(torch.utils.data.Dataset):
    rng = np.random.default_rng(0)

    def __init__(self):
        self.x = x.copy()

    def __len__(self):
        return len(x)

    def __getitem__(self, index):
        BODY

"""
_NOISY = _DATASET.replace("BODY", "return x[index] + self.rng.normal(0, 0.01)")


def _with_file(content: str) -> str:
    path = 'Path("a.tfr")'
    return f"{_WRITE}\ndata = {path}.read_bytes()\n{path}.write_bytes({content})\n{_VERIFY}"


_PHOTOS = """for name in ("cat", "dog"):
    Path("photos", name).mkdir(parents=True)
    Image.effect_noise((40, 30), 50).save(f"photos/{name}/1.jpg")
"""

EXAMPLES = {name: code.example for name, code in CATALOGUE.items() if code.example} | {
    "worker-duplicates": (
        _TORCH + "\n" + _STREAM.replace("ROWS", "x").replace("WORKERS", "2"),
        _STREAM.replace("ROWS", "x[get_worker_info().id :: 2]").replace("WORKERS", "2"),
    ),
    "empty-epoch": (
        f"{_TORCH}opened = iter(x)\n\n" + _STREAM.replace("ROWS", "opened").replace("WORKERS", "0"),
        _STREAM.replace("ROWS", "x").replace("WORKERS", "0"),
    ),
    "repeated-randomness": (
        f"{_TORCH}\n{_NOISY}check(DataLoader(Rows(), 20, num_workers=2))",
        "Rows.rng = np.random\ncheck(DataLoader(Rows(), 20, num_workers=2))",
    ),
    "random-validation": (
        f"{_TORCH}\n{_NOISY}train = Subset(Rows(), range(300))\n"
        "compare(train, Subset(train.dataset, range(300, 400)))",
        "compare(train, Subset(x, range(300, 400)))",
    ),
    "changed-in-place": (
        _TORCH
        + "\n"
        + _DATASET.replace("BODY", "self.x[index] /= 2\n        return self.x[index]")
        + "check(DataLoader(Rows(), 20))",
        "Rows.__getitem__ = lambda self, index: self.x[index] / 2\ncheck(DataLoader(Rows(), 20))",
    ),
    "transposed-batch": (
        f'{_TORCH}check(DataLoader([{{"x": row.tolist()}} for row in x], 20))',
        'check(DataLoader([{"x": row} for row in x], 20))',
    ),
    "same-order": (
        f"{_TF}check(data.shuffle(400).cache().batch(20))",
        "check(data.cache().shuffle(400).batch(20))",
    ),
    "endless-cache": (
        f"{_TF}check(data.repeat().cache().batch(20), steps=10)",
        "check(data.cache().repeat().batch(20), steps=10)",
    ),
    "unstable-split": (
        f"{_TF}check(data.shuffle(400).skip(100).batch(20))",
        "check(data.shuffle(400, reshuffle_each_iteration=False).skip(100).batch(20))",
    ),
    "unpaired-labels": (
        f'{_TF}labels = tf.data.Dataset.from_tensor_slices(rows["n"] % 3)\n'
        "check(tf.data.Dataset.zip(data.shuffle(400), labels).batch(20))",
        "check(tf.data.Dataset.zip(data, labels).shuffle(400).batch(20))",
    ),
    "slow-input": (
        "import time\n\ndef batches(seconds):\n    time.sleep(seconds)\n    yield rows\n\n"
        "check(batches(3600), timeout=0.5)",
        "check(batches(0))",
    ),
    "bad-image": (
        f'{_PHOTOS}Path("photos/dog/2.jpg").write_text("<html>Not found</html>")\ncheck("photos")',
        'Path("photos/dog/2.jpg").unlink()\ncheck("photos")',
    ),
    "bad-mask": (
        'image, mask = np.zeros((1, 32, 32, 3), "uint8"), Image.new("F", (50, 50))\n'
        "mask.paste(7, (11, 11, 36, 36))\n"
        "check(image, np.array([mask.resize((32, 32), Image.Resampling.BILINEAR)]))",
        "check(image, np.array([mask.resize((32, 32), Image.Resampling.NEAREST)]))",
    ),
    "bad-annotation": (
        f'{_PHOTOS}Path("photos/cat/1.xml").write_text("<annotation>")\n'
        'Path("photos/dog/1.xml").write_text("<annotation/>")\n'
        'check(images("photos", annotations="photos"))',
        'Path("photos/cat/1.xml").write_text("<annotation/>")\n'
        'check(images("photos", annotations="photos"))',
    ),
    "unused-files": (
        f'{_PHOTOS}Image.effect_noise((40, 30), 50).save("photos/dog/2", "jpeg")\ncheck("photos")',
        'Path("photos/dog/2").rename("photos/dog/2.jpg")\ncheck("photos")',
    ),
    "scalar-column": ('check({"a": [1, 2], "b": 5})', 'check({"a": [1, 2], "b": [5, 6]})'),
    "length-mismatch": ('check({"a": [1, 2, 3]}, [0, 1])', 'check({"a": [1, 2, 3]}, [0, 1, 0])'),
    "shape-mismatch": (
        'check({"image": [np.ones((8, 8)), np.zeros((8, 9))]})',
        'check({"image": [np.ones((8, 8)), np.zeros((8, 8))]})',
    ),
    "mixed-types": ('check({"age": [31, "45", 27]})', 'check({"age": [31, 45, 27]})'),
    "unsupported-type": (
        'z = np.array([1j, 2])\ncheck({"z": z})',
        'check({"re": z.real, "im": z.imag})',
    ),
    "out-of-range": ('check({"id": [2**64, 1]})', 'check({"id": [str(2**64), "1"]})'),
    "missing-file": (
        'check({"image": files(["cat.png"])})',
        'Path("cat.png").write_bytes(b"...")\ncheck({"image": files(["cat.png"])})',
    ),
    "numbers-as-text": (
        'x = pd.Series(["1.5", "2", "12 "], name="size")\ncheck(x)',
        "check(pd.to_numeric(x))",
    ),
    "misread-table": (
        'Path("t.csv").write_text("a;b\\n1;2\\n3;4\\n")\ncheck(pd.read_csv("t.csv"))',
        'check(pd.read_csv("t.csv", sep=";"))',
    ),
    "weak-shuffle": (
        "import tensorflow as tf\n\n"
        'dataset = tf.data.Dataset.from_tensor_slices((rows, rows["n"] // 200))\n'
        "check(dataset.shuffle(10, seed=0).batch(8), steps=10)",
        "check(dataset.shuffle(400, seed=0).batch(8))",
    ),
    "model-input": (
        f"{_KERAS}check(x[:, :3], y, model=model)",
        "check(x, y, model=model)",
    ),
    "model-target": (
        f"{_KERAS}check(x, np.eye(10)[y], model=model)",
        "check(x, y, model=model)",
    ),
    "index-range": (f"{_KERAS}check(x, y + 1, model=model)", "check(x, y, model=model)"),
    "model-loss": (
        f"{_KERAS}on_logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)\n"
        "check(x, y, model=model, loss=on_logits)",
        "check(x, y, model=model)",
    ),
    "unscaled-input": (f"{_KERAS}check(x * 50_000, y, model=model)", "check(x, y, model=model)"),
    "single-row-batch": (
        f"{_KERAS}norm = keras.layers.BatchNormalization(name='norm')\n"
        "normalised = keras.Sequential([keras.Input((4,)), norm, model])\n"
        "check(Feed(x, batch_size=133), model=normalised)",
        "check(Feed(x, batch_size=133, drop_remainder=True), model=normalised)",
    ),
    "dropped-rows": (
        'shops = Feed({"shop": rows["n"] // 395, "sales": rows["n"] % 7})\n'
        'check(shops.window(8, by="shop"))',
        'check(shops.window(4, by="shop"))',
    ),
    "batch-size-ignored": (
        "check_input_fn(lambda params: Feed(rows, batch_size=32), batch_size=8)",
        'check_input_fn(lambda params: Feed(rows, batch_size=params["batch_size"]), batch_size=8)',
    ),
    "batch-drift": (
        'check_input_fn(lambda: ({"a": np.array(a)} for a in ([1, 2], [3, 4.5])))',
        'check_input_fn(lambda: ({"a": np.array(a, "float32")} for a in ([1, 2], [3, 4.5])))',
    ),
    "host-overlap": (
        "check_input_fn(lambda: Feed(rows), num_hosts=2)",
        _SHARDED_FN.replace("HOSTS", "2"),
    ),
    "input-fn-failed": ("check_input_fn(lambda: rows)", "check_input_fn(lambda: Feed(rows))"),
    "rule-failed": (
        'check(rows, rules=[rule("negative")(lambda features: features["n"].min() < 0)])',
        'check(rows, rules=[rule("negative")(lambda features: features["n"] < 0)])',
    ),
    "model-fn-failed": (
        'check_input_fn(lambda: Feed(rows), model_fn=lambda features: features["m"])',
        'check_input_fn(lambda: Feed(rows), model_fn=lambda features: features["n"])',
    ),
    "schema-skew": (
        'compare({"a": [1, 2]}, {"a": ["3", "4"]})',
        'compare({"a": [1, 2]}, {"a": [3, 4]})',
    ),
    "host-imbalance": (
        _SHARDED_FN.replace("HOSTS", "3").replace("100", "133"),
        'rows = {"n": np.arange(399)}\ncheck_input_fn(input_fn, num_hosts=3)',
    ),
    "unread-rows": (
        _SHARDED_FN.replace("shard(HOSTS", "shard(8").replace("HOSTS", "4"),
        "check_input_fn(input_fn, num_hosts=8)",
    ),
    "unseen-categories": (
        'train = pd.DataFrame({"sex": ["f", "m"] * 200})\n'
        'other = pd.DataFrame({"sex": ["f", "m"] * 90 + ["M"] * 15})\n'
        "compare(train, other)",
        'compare(train, other.assign(sex=other["sex"].str.lower()))',
    ),
    "distribution-shift": (
        'n = rows["n"]\ncompare({"n": n[:300]}, {"n": n[300:]})',
        'n = np.random.default_rng(0).permutation(n)\ncompare({"n": n[:300]}, {"n": n[300:]})',
    ),
    "new-outliers": (
        "price = np.random.default_rng(0).uniform(5, 50, 2000)\n"
        "cents = np.where(np.arange(1000) % 30, 1, 100)\n"
        'compare({"price": price[:1000]}, {"price": price[1000:] * cents})',
        'compare({"price": price[:1000]}, {"price": price[1000:]})',
    ),
    "split-overlap": (
        "df = pd.DataFrame(rows)\ntest = df.sample(100, random_state=0)\ncompare(df, test)",
        "compare(df.drop(test.index), test)",
    ),
    "not-tfrecord": (
        f'Path("a.tfr").write_text("a,b\\n1,2\\n3,4\\n5,6\\n")\n{_VERIFY}',
        _REWRITTEN,
    ),
    "not-example": (
        "import tensorflow as tf\n\n"
        'with tf.io.TFRecordWriter("a.tfr") as writer:\n'
        "    writer.write(create_example(n=1).SerializeToString())\n"
        '    writer.write(b"plain text")\n'
        f"{_VERIFY}",
        _REWRITTEN,
    ),
    "truncated-record": (_with_file("data[:-5]"), _REWRITTEN),
    "bad-checksum": (_with_file('data[:50] + b"?" + data[51:]'), _REWRITTEN),
    "kind-conflict": (
        'write_tfrecord("a.tfr", rows)\n'
        'write_tfrecord("b.tfr", {"n": [0.5]})\n'
        'open_tfrecord("*.tfr").verify()',
        'write_tfrecord("b.tfr", {"n": [5]}, overwrite=True)\nopen_tfrecord("*.tfr").verify()',
    ),
    "bad-encoding": (
        'write_tfrecord("a.tfr", {"pixels": [bytes(12), bytes(10)]})\n'
        'open_tfrecord("a.tfr", encodings={"pixels": Raw("uint8", (2, 6))}).verify()',
        'open_tfrecord("a.tfr", encodings={"pixels": Raw("uint8", (None, 2))}).verify()',
    ),
    "mixed-export": (
        f"first, _ = {_SHARDS}.paths\n"
        'write_tfrecord("b.tfr", {"n": [7]}).paths[0].replace(first)\n'
        f"{_VERIFY}",
        f"{_SHARDS}\n{_VERIFY}",
    ),
    "over-limit": (
        f'{_WRITE}\nopen_tfrecord("a.tfr", max_record_bytes=10).verify()',
        'open_tfrecord("a.tfr", max_record_bytes=100).verify()',
    ),
    "empty-gzip-member": (
        "import gzip\n\n"
        'part = write_tfrecord("b.tfr.gz", rows).paths[0].read_bytes()\n'
        f'Path("a.tfr").write_bytes(gzip.compress(b"") + part)\n{_VERIFY}',
        _REWRITTEN,
    ),
    "missing-shard": (f"{_SHARDS}.paths[1].unlink()\n{_VERIFY}", f"{_SHARDS}\n{_VERIFY}"),
    "unnamed-split": (
        f'{_TFDS}\nopen_tfrecord("toy").verify()',
        'open_tfrecord("toy", split="train").verify()',
    ),
    "unknown-feature": (
        f'{_TFDS}\ndescribe({{"pythonClassName": "Mesh"}})\n'
        'open_tfrecord("toy", split="train").verify()',
        'describe({"classLabel": {}})\nopen_tfrecord("toy", split="train").verify()',
    ),
    "stale-schema": (
        f'{_WRITE}\nwrite_tfrecord("b.tfr", {{"m": [7]}}).paths[0].replace("a.tfr")\n{_VERIFY}',
        f'Path("_a_tfr.nbfeed.json").unlink()\n{_VERIFY}',
    ),
}
