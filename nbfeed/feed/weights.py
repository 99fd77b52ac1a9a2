"""Giving a feed the weights that its argument `weights` asks for."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.row_values import labels_of
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.sources.weights import WeightedSource


def weighted(pipeline: Pipeline, weights: Any) -> Pipeline:
    source, targets = pipeline.source, pipeline.source.schema.targets
    if not targets:
        raise ValueError("Weights are a batch's third part, after its target. Pass y too.")
    if not (isinstance(weights, str) and weights == "balanced") or weights in source.schema:
        return _require_some_weight(replace(pipeline, source=WeightedSource.of(source, weights)))
    if len(targets) > 1:
        raise ValueError(
            f"weights='balanced' needs one target, but there are {names(targets)}. Pass an array."
        )
    rows = np.unique(own := pipeline.plan.own_positions())
    labels = labels_of(pipeline, rows, "weights='balanced'", targets[0])
    is_quantity = (
        pa.types.is_floating(labels.type) and pc.any(pc.not_equal(pc.trunc(labels), labels)).as_py()
    )
    if labels.null_count or is_quantity:
        what = "fractions" if is_quantity else counted(labels.null_count, "missing value")
        raise ValueError(
            f"weights='balanced' needs a class for each row, but {quote(targets[0])} has {what}. "
            "Pass an array of weights instead."
        )
    classes = np.zeros(source.rows, np.int32)
    classes[rows] = labels.dictionary_encode().indices.to_numpy()
    return replace(pipeline, source=WeightedSource.balanced(source, classes, own))


def _require_some_weight(pipeline: Pipeline) -> Pipeline:
    source, own = pipeline.source, pipeline.plan.source
    if not len(own) or _has_some_weight(pipeline):
        return pipeline
    key = str(source.schema.weights)
    message = f"the weights {quote(key)} are 0 in every row, so a model would learn nothing"
    advice = "give some rows a weight above 0; an integer dtype cuts fractions off"
    raise DataError([finding("out-of-range", message, advice, keys=[key], count=len(own))])


def _has_some_weight(pipeline: Pipeline) -> bool:
    """Files are read only up to the first weight that is not 0."""
    plan, source = pipeline.plan, pipeline.source
    is_whole = isinstance(plan.source, range) and len(plan.source) == source.rows
    tables = source.scan(None if is_whole else np.unique(plan.own_positions()))
    with suppress(DataError):  # a bad weight in a file raises with its batch
        columns = (table.weights for table in tables if table.weights is not None)
        return any(chunk.values.any() for one in columns for _, chunk in one.data.chunks())
    return True
