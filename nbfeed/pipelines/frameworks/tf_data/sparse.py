"""Sparse tensors whose positions are data, as opposed to the lists of a `VarLenFeature`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbfeed.columns import Array

_MAX_DENSE_WIDTH = 4096


def with_positions(elements: Iterator[Any], element_spec: Any) -> Iterator[Any]:
    """The elements, in which a sparse tensor keeps its positions if it has a fixed width or gaps.

    A column stays that way, since one batch alone may be filled from the left by chance.
    """
    tf = sys.modules["tensorflow"]
    specs = tf.nest.flatten(element_spec)
    is_positional = {
        place: bool(spec.shape.rank) and spec.shape[-1] is not None
        for place, spec in enumerate(specs)
        if isinstance(spec, tf.SparseTensorSpec)
    }

    def converted(element: Any) -> Any:
        parts = tf.nest.flatten(element)
        for place, is_known in is_positional.items():
            if is_known or _has_gaps(parts[place].indices.numpy()):
                is_positional[place], parts[place] = True, _keeping_positions(parts[place])
        return tf.nest.pack_sequence_as(element, parts)

    return map(converted, elements) if is_positional else elements


def _has_gaps(indices: Array) -> bool:
    previous = np.roll(indices, 1, axis=0)
    continues = (indices[:, :-1] == previous[:, :-1]).all(axis=1) & (np.arange(len(indices)) > 0)
    return bool((indices[:, -1] != np.where(continues, previous[:, -1] + 1, 0)).any())


def _keeping_positions(tensor: Any) -> Any:
    """A dense tensor or, if it is wide, the two lists that a `tf.io.SparseFeature` reads."""
    if int(tensor.dense_shape[-1]) > _MAX_DENSE_WIDTH:
        return {"index": tensor.with_values(tensor.indices[:, -1]), "value": tensor}
    return sys.modules["tensorflow"].sparse.to_dense(tensor, validate_indices=False)
