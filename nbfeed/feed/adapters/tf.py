"""A feed as a `tf.data.Dataset`. Importing this module imports TensorFlow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from nbfeed.columns import Array
from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.shapes import common_shape, varying_batches
from nbfeed.feed.adapters.tensors import VARIED_AXES, Framework, Ragged, refusal, to_tensors
from nbfeed.feed.passes import Passes
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError
from nbfeed.findings.ignoring import Accepted

_TENSORFLOW = Framework("TensorFlow", lambda array: array, text_parts=2, takes_ragged=True)


def dataset_of(spec: FeedSpec, passes: Passes, accepted: Accepted) -> Any:
    whole = spec.plan.whole_epoch()
    if not whole.batches:
        raise ValueError("This feed has no batches, so their shapes are unknown.")
    if keys := _with_varied_axes(spec):
        raise DataError([refusal(keys, _TENSORFLOW, *VARIED_AXES)])
    framework = TensorBatches(spec, _TENSORFLOW, accepted).framework
    has_ended_early = False

    def one_pass() -> Iterator[Any]:
        nonlocal has_ended_early
        if has_ended_early:  # a round with no batches ends `repeat`
            has_ended_early = False
            return
        epoch = passes.begin()
        this_pass = passes.seeded(spec).epoch(epoch)
        if whole.batches == 1:  # Keras knows the length, and asks for no more
            passes.count(epoch)
        for batch in passes.counting(this_pass.batches(), this_pass.plan, epoch):
            yield tf.nest.map_structure(_tensor, to_tensors(batch, framework), signature)
        has_ended_early = 0 < (this_pass.plan.batches or 0) < (whole.batches or 0)

    def tensor_spec(*arrays: Any) -> Any:
        # A map's lists are dense in a batch where they happen to be equally long.
        first, *others = sorted(arrays, key=lambda array: not isinstance(array, Ragged))
        rows, *cell = common_shape(first, *others) or [0]
        is_full = whole.drop_remainder and spec.schema is not None
        shape = [rows if is_full else None, *cell][: len(first.shape)]
        dtype = _dtype(first.values if isinstance(first, Ragged) else first)
        if isinstance(first, Ragged):
            return tf.RaggedTensorSpec(shape, dtype, ragged_rank=1)
        return tf.TensorSpec(shape, dtype)

    described = varying_batches(spec.epoch(0), framework)
    signature = tf.nest.map_structure(tensor_spec, *described)
    dataset = tf.data.Dataset.from_generator(one_pass, output_signature=signature)
    options = tf.data.Options()
    # Reading ahead unasked would make a look at the first batch count as a pass, on some runs.
    options.experimental_optimization.inject_prefetch = False
    dataset = dataset.with_options(options)
    dataset.uncounted_pass = passes.uncounted  # for a check, which must not move the feed on
    if spec.plan.skipped:
        # With no length, Keras would take the short first pass's for all. This states that of a
        # whole epoch and, unlike assert_cardinality, lets a pass end sooner.
        return dataset.repeat().take(whole.batches)
    return dataset.apply(tf.data.experimental.assert_cardinality(whole.batches))


def _with_varied_axes(spec: FeedSpec) -> list[str]:
    """The columns that no TensorSpec can describe, though their first batch may not show it."""
    faults = {c.key: c.data.fault.code for c in spec.source.outline.columns if c.data.fault}
    return [
        field.name
        for field in (() if spec.schema is None else spec.schema.fields)
        if (field.type.varies_within and not field.type.any_axis_may_vary)  # as padded batches are
        or (field.type.dtype == "object" and faults.get(field.name) == "shape-mismatch")
    ]


def _dtype(array: Array) -> Any:
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


def _tensor(array: Array | Ragged, tensor_spec: Any) -> Any:
    if not isinstance(tensor_spec, tf.RaggedTensorSpec):
        return array
    if not isinstance(array, Ragged):
        rows, length, *inner = array.shape
        array = Ragged(array.reshape(rows * length, *inner), np.full(rows, length, np.int64))
    dtype = _dtype(array.values) if array.values.size else tensor_spec.dtype
    values = tf.convert_to_tensor(array.values.astype(dtype.as_numpy_dtype, copy=False), dtype)
    return tf.RaggedTensor.from_row_lengths(values, array.lengths, validate=False)
