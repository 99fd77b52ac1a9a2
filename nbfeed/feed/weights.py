"""Giving a feed the weights that its argument `weights` asks for."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.classes import class_labels
from nbfeed.columns import Array
from nbfeed.columns.data import slices
from nbfeed.feed.row_values import labels_of
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.memory import collect
from nbfeed.sources.weights import Balance, WeightedSource


def weighted(spec: FeedSpec, weights: Any) -> FeedSpec:
    source, targets = spec.source, spec.source.schema.targets
    if not targets:
        raise ValueError("Weights are a batch's third part, after its target. Pass y too.")
    if not (isinstance(weights, str) and weights == "balanced") or weights in source.schema:
        return _require_some_weight(replace(spec, source=WeightedSource.of(source, weights)))
    rows, equal = np.unique(spec.plan.source_positions()), np.zeros(source.rows, np.int32)
    try:
        source_classes = _class_numbers(spec, rows, _source_labels(spec, rows))
    except ValueError:  # which holds only if no map makes classes of the target
        if (classes := _classes_after_maps(_balanced(spec, equal, None), 0, None)) is None:
            raise
        return _balanced(spec, classes, None)
    classes = _classes_after_maps(_balanced(spec, equal, None), 0, source_classes)
    return _balanced(spec, source_classes if classes is None else classes, source_classes)


def after_new_map(spec: FeedSpec) -> FeedSpec:
    """The spec, with balanced weights counted again if its last step changes the labels."""
    if not isinstance(spec.source, WeightedSource) or spec.source.balance is None:
        return spec
    source_classes = spec.source.balance.source_classes
    classes = _classes_after_maps(spec, len(spec.steps) - 1, source_classes)
    return spec if classes is None else _balanced(spec, classes, source_classes)


def after_row_transform(before: FeedSpec, after: FeedSpec) -> FeedSpec:
    """The spec `after`, balanced again if the one `before` was, and its rows have one class."""
    is_balanced = isinstance(before.source, WeightedSource) and before.source.balance is not None
    if not is_balanced or after.source is before.source:
        return after
    targets = after.source.outline.targets
    has_one_class = len(targets) == 1 and targets[0].type.width == 1 and not targets[0].type.ragged
    with suppress(ValueError):  # a map has made quantities of the classes
        return weighted(after, "balanced") if has_one_class else after
    return after


def _balanced(spec: FeedSpec, classes: Array, source_classes: Array | None) -> FeedSpec:
    balance, used = Balance(classes, source_classes), spec.plan.source_positions()
    return replace(spec, source=WeightedSource.balanced(spec.source, balance, used))


def _class_numbers(spec: FeedSpec, rows: Array, labels: Any) -> Array:
    """A class number for each source row, from the Arrow `labels` of `rows`. Other rows get 0."""
    classes = np.zeros(spec.source.rows, np.int32)
    classes[rows] = labels.dictionary_encode().indices.to_numpy()
    return classes


def _source_labels(spec: FeedSpec, rows: Array) -> Any:
    if len(targets := spec.source.schema.targets) > 1:
        raise ValueError(
            f"weights='balanced' needs one target, but there are {names(targets)}. Pass an array."
        )
    labels = labels_of(spec, rows, "weights='balanced'", targets[0]).values
    is_quantity = (
        pa.types.is_floating(labels.type) and pc.any(pc.not_equal(pc.trunc(labels), labels)).as_py()
    )
    if labels.null_count or is_quantity:
        what = "fractions" if is_quantity else counted(labels.null_count, "missing value")
        raise ValueError(
            f"weights='balanced' needs a class for each row, but {quote(targets[0])} has {what}. "
            "Pass an array of weights instead."
        )
    return labels


def _classes_after_maps(
    spec: FeedSpec, first_step: int, source_classes: Array | None
) -> Array | None:
    """The number of the class that comes out of the steps, for each of the source's rows.

    It is None where the earlier classes still hold: if the steps from `first_step` on leave the
    target alone, or make no fixed classes of it, as label smoothing, mixup and label noise do.
    A map that takes the weights may move rows, so the labels that count are those it is given.
    """
    rows = np.unique(spec.plan.source_positions())
    steps = tuple(takewhile(lambda step: not step.takes("weights", 2), spec.steps))
    if not len(rows) or all(step.keeps_rows for step in steps[first_step:]):
        return None
    spec = FeedSpec(spec.source, replace(spec.plan.once(), source=rows), steps)
    if source_classes is not None and _keeps_target(spec, first_step, source_classes):
        return None
    first, again = (_labels_in(spec.epoch(number).batch(0)) for number in range(2))
    if first is None or first != again:
        return None
    parts, done = [], 0
    with progress_bar() as progress:
        for batch in spec.batches():
            if (labels := _labels_in(batch)) is None:
                return None
            parts.append(labels)
            progress(done := done + batch.rows, len(rows))
    return _class_numbers(spec, rows, pa.concat_arrays([part.cast(first.type) for part in parts]))


def _keeps_target(spec: FeedSpec, first_step: int, source_classes: Array) -> bool:
    """Whether the steps from `first_step` on leave the target of each class alone.

    `spec` must give each row once. This tries a row of each class, and the first batch.
    """
    rows = spec.plan.source_positions()
    examples = rows[np.unique(source_classes[rows], return_index=True)[1]]
    size = min(spec.plan.batch_size, len(rows))
    trials = [np.resize(examples[part], size) for part in slices(len(examples), size)]
    trials.append(rows[:size])
    earlier = replace(spec, steps=spec.steps[:first_step])
    batches = (earlier.batch(0, np.sort(trial)) for trial in trials)
    return all(_returns_same_target(spec, batch) for batch in batches)


def _returns_same_target(spec: FeedSpec, batch: Batch) -> bool:
    if not isinstance(target := batch.value[1], np.ndarray):
        return False
    target = target.view()
    target.flags.writeable = False
    batch.value = batch.value[0], target
    try:
        spec.after_steps(batch, 0)
    except Exception:  # a write, or an error that the pass over all rows raises with its batch
        return False
    return batch.value[1] is target


def _labels_in(batch: Batch) -> Any:
    """The batch's classes as an Arrow array, or None if its target is not one class a row."""
    columns = collect(batch.sides()[1]).columns
    if len(columns) != 1 or columns[0].data.fault is not None:
        return None
    labels = class_labels(columns[0].data.chunk(slice(0, batch.rows)))
    return None if labels is None or labels.null_count else labels


def _require_some_weight(spec: FeedSpec) -> FeedSpec:
    source, rows = spec.source, spec.plan.source
    if not len(rows) or _has_some_weight(spec):
        return spec
    key = str(source.schema.weights)
    message = f"the weights {quote(key)} are 0 in every row, so a model would learn nothing"
    advice = "give some rows a weight above 0; an integer dtype cuts fractions off"
    raise DataError([finding("out-of-range", message, advice, keys=[key], count=len(rows))])


def _has_some_weight(spec: FeedSpec) -> bool:
    """Files are read only up to the first weight that is not 0."""
    plan, source = spec.plan, spec.source
    is_whole = isinstance(plan.source, range) and len(plan.source) == source.rows
    tables = source.scan(None if is_whole else np.unique(plan.source_positions()))
    with suppress(DataError):  # a bad weight in a file raises with its batch
        columns = (table.weights for table in tables if table.weights is not None)
        return any(chunk.values.any() for column in columns for _, chunk in column.data.chunks())
    return True
