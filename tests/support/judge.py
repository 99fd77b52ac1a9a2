"""What TensorFlow makes of a file."""

import numpy as np


def feature_values(feature):
    kind = feature.WhichOneof("kind")
    return None if kind is None else list(getattr(feature, kind).value)


def records(tf, paths, compression=None):
    dataset = tf.data.TFRecordDataset([str(path) for path in paths], compression)
    return list(dataset.as_numpy_iterator())


def rows(tf, paths, compression=None):
    examples = map(tf.train.Example.FromString, records(tf, paths, compression))
    return [{k: feature_values(v) for k, v in e.features.feature.items()} for e in examples]


def run_parse_code(code):
    assert "import nbfeed" not in code
    scope = {}
    exec(code, scope)
    return scope["dataset"]


def plain(value):
    """Nested lists of Python values, with NaN made comparable."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "to_list") and not hasattr(value, "tolist"):
        value = value.to_list()
    if hasattr(value, "numpy"):
        value = value.numpy()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return "NaN" if isinstance(value, float) and value != value else value


def as_bytes(value):
    """Nested lists, with text as TensorFlow gives it."""
    if isinstance(value, list):
        return [as_bytes(part) for part in value]
    return value.encode() if isinstance(value, str) else value
