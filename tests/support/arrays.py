"""Arrays of every dtype, and comparing them exactly."""

import numpy as np

NUMBERS = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def random_array(dtype, shape, seed=0):
    """It uses all bits, so that a detour through another dtype shows."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    return np.asarray(values, dtype)


def cells(arrays):
    return np.fromiter(arrays, object, len(arrays))


def assert_same(found, expected):
    """Each cell, with its dtype and shape. `found` may hold TensorFlow's tensors."""
    for one, wanted in zip(found, expected, strict=True):
        if wanted is None:
            assert one is None
        else:
            np.testing.assert_array_equal(np.asarray(one), np.asarray(wanted), strict=True)


def write_examples(tf, path, rows):
    """With TensorFlow's writer. A value is bytes, an integer, or a list of either."""

    def feature(value):
        values = value if isinstance(value, list) else [value]
        if values and isinstance(values[0], bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            features = tf.train.Features(feature={key: feature(v) for key, v in row.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())
    return path
