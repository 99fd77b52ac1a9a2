"""A feed as a `tf.data.Dataset`. Importing this module imports TensorFlow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import tensorflow as tf

from nbfeed.columns import Array
from nbfeed.feed.adapters.shapes import common_shape, varying_batches
from nbfeed.feed.adapters.tensors import Framework, Ragged, to_tensors
from nbfeed.feed.pipeline import Pipeline


def dataset_of(pipeline: Pipeline) -> Any:
    whole, passes = replace(pipeline.plan.epoch(0), skipped=0), count()
    if not whole.batches:
        raise ValueError("This feed has no batches, so their shapes cannot be told.")

    def one_pass() -> Iterator[Any]:
        batches = pipeline.epoch(next(passes)).batches()
        return (to_tensors(batch, _TENSORFLOW) for batch in batches)

    def spec(first: Any, *others: Any) -> Any:
        rows, *cell = common_shape(first, *others) or [0]
        is_full = whole.drop_remainder and pipeline.schema is not None
        shape = [rows if is_full else None, *cell][: len(first.shape)]
        dtype = _dtype(first.values if isinstance(first, Ragged) else first)
        if isinstance(first, Ragged):
            return tf.RaggedTensorSpec(shape, dtype, ragged_rank=1)
        return tf.TensorSpec(shape, dtype)

    described = varying_batches(pipeline.epoch(0), replace(_TENSORFLOW, convert=lambda one: one))
    signature = tf.nest.map_structure(spec, *described)
    dataset = tf.data.Dataset.from_generator(one_pass, output_signature=signature)
    if pipeline.plan.skipped:  # its first pass is shorter than the others
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(whole.batches))


def _dtype(array: Array) -> Any:
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


def _tensor(array: Array | Ragged) -> Any:
    if not isinstance(array, Ragged):
        return array
    values = tf.convert_to_tensor(array.values, _dtype(array.values))
    return tf.RaggedTensor.from_row_lengths(values, array.lengths, validate=False)


_TENSORFLOW = Framework("TensorFlow", _tensor, text_parts=2, takes_ragged=True)
