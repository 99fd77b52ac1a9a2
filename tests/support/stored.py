"""What the exports in tests/fixtures were made from. Those files are never written again."""

from decimal import Decimal

import numpy as np
import pandas as pd

TABLE = pd.DataFrame(
    {
        "flag": [True, False, True],
        "small": np.array([-128, 0, 127], "int8"),
        "id": pd.array([2**63 - 1, None, -(2**63)], "Int64"),
        "huge": np.array([2**64 - 1, 0, 1], "uint64"),
        "single": np.array([0.5, np.nan, -2], "float32"),
        "exact": [0.1, 1e300, -0.0],
        "text": pd.array(["naïve", None, ""], "string[python]"),
        "bytes": [b"\xff\0", b"", b"a"],
        "when": pd.to_datetime(["2020-03-29 03:00", None, "1969-12-31 00:00"])
        .as_unit("ms")
        .tz_localize("Europe/Paris"),
        "took": pd.to_timedelta([1, 2, -3], "s").as_unit("s"),
        "grade": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"], ordered=True),
    }
)
ARRAYS = {
    "image": np.arange(12, dtype="uint8").reshape(3, 2, 2),
    "vector": np.arange(6, dtype="float16").reshape(3, 2),
    "tokens": [[1, 2], [], None],
    "price": [Decimal("1.5"), Decimal("2"), Decimal("-0.25")],
    "nothing": [None] * 3,
}
BARE = np.arange(6).reshape(3, 2), np.array([0.5, 1, 2], "float32")

EXPORTS = {
    "table.tfrecord": ((TABLE, "grade"), {"encodings": {"huge": "raw", "exact": "raw"}}),
    "arrays.tfrecord.gz": (
        (ARRAYS, {"a": [1, 2, 3], "b": ["x", "y", "z"]}),
        {"encodings": {"image": "raw"}, "shards": 2},
    ),
    "bare.tfrecord": (BARE, {"compression": "zlib"}),
}


GRIDS = [np.array([[1, 2, 3]], "uint8"), np.array([[4], [5]], "uint8")]
ENCODED = {
    "tensor": ([np.array([[0.1j, 2]]), np.zeros((0, 3), complex)], "tensor"),
    "strings": ([[["a", "é"]], [["b"], [""]]], "tensor"),
    "png": (GRIDS, "png"),
    "steps": ([np.array([[1, 2]], "int16"), np.zeros((0, 2), "int16")], "sequence"),
    "lists": ([[[0.5], []], [[1.0, 2.0]]], "sequence"),
}
