"""pandas' intervals, as from `pd.cut`, which are stored as their labels, such as `(0, 18]`."""

from typing import Any

import pandas as pd
import pyarrow as pa


def interval_labels(intervals: Any) -> Any:
    """An Arrow label for each interval of a pandas array. It has every digit of both ends."""
    opening = "[" if intervals.closed_left else "("
    closing = "]" if intervals.closed_right else ")"
    ends = zip(intervals.left, intervals.right, strict=True)
    labels = [None if pd.isna(low) else f"{opening}{low}, {high}{closing}" for low, high in ends]
    return pa.array(labels, pa.large_string())


def intervals_of(labels: Any, dtype_name: str) -> "pd.Series[Any]":
    """The intervals that Arrow labels stand for, under a dtype such as `interval[int64, right]`."""
    dtype: Any = pd.IntervalDtype(dtype_name)
    pairs = [None if label is None else label[1:-1].split(", ") for label in labels.to_pylist()]
    parse: Any = {"f": float, "M": pd.Timestamp, "m": pd.Timedelta}.get(dtype.subtype.kind, int)
    subtype = "float64" if parse is int and None in pairs else dtype.subtype  # as pandas does
    low, high = (
        pd.Index([None if pair is None else parse(pair[side]) for pair in pairs], dtype=subtype)
        for side in range(2)
    )
    return pd.Series(pd.arrays.IntervalArray.from_arrays(low, high, dtype.closed))
