"""A feed's rows as a pandas DataFrame."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nbfeed.columns.to_frames import features_frame, frame_of
from nbfeed.feed.outputs import Output
from nbfeed.feed.selection import index_of
from nbfeed.feed.spec import FeedSpec


def to_frame(spec: FeedSpec) -> pd.DataFrame:
    """Each row once, after the steps: the features, and then the targets."""
    spec = spec.once()
    table = Output(spec).load()
    matrix_names: Sequence[str] | None = None
    if spec.steps and spec.plan.batches:
        matrix_names = spec.batch(0).feature_names
    features = features_frame(table, matrix_names)
    frame = pd.concat([features, frame_of(table.targets, table.rows)], axis=1)
    frame.columns = pd.Index([*features.columns, *table.schema.targets])
    return frame.set_axis(_row_labels(spec)) if spec.keeps_rows else frame


def _row_labels(spec: FeedSpec) -> Any:
    """The rows' labels in the original data's index or, if it has none, their positions."""
    if (index := index_of(spec)) is not None:
        return index
    rows = spec.plan.source
    return pd.RangeIndex.from_range(rows) if isinstance(rows, range) else pd.Index(rows)
