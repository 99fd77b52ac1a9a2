"""Finding the axes whose length changes from batch to batch, without making every batch."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.feed.adapters.tensors import Framework, Ragged, to_tensors
from nbfeed.feed.spec import FeedSpec

_SAMPLED_BATCHES = 16


def varying_batches(spec: FeedSpec, framework: Framework) -> list[Any]:
    """The first batch, and then stand-ins with the shapes that others may have."""
    spec = replace(spec, plan=replace(spec.plan, skipped=0))
    plan, for_shapes = spec.plan, replace(framework, convert=_shape_only)
    batches = [to_tensors(spec.batch(0), framework)]
    is_one_batch = plan.batches == 1 and plan.total_rows == len(plan.source)
    if plan.shuffle and not is_one_batch:  # later epochs have other batches
        sampled = range(_SAMPLED_BATCHES)
    else:
        sampled = range(min(plan.batches or _SAMPLED_BATCHES, _SAMPLED_BATCHES))
    # Only its batches can tell what a map or a dataset's transform does.
    if spec.schema is None or spec.source.is_made_per_batch:
        for number in sampled[1:]:
            epoch, place = divmod(number, plan.batches) if plan.batches else (0, number)
            epoch_spec = spec.epoch(epoch) if epoch else spec
            batches.append(to_tensors(epoch_spec.batch(place), for_shapes))
    if not is_one_batch:
        # Padding wider shows every axis that follows a padded one, through later maps too.
        steps = tuple(step.widened() for step in spec.steps)
        if steps != spec.steps:
            with suppress(Exception):  # a map may count on a width that the real batches all have
                batches.append(to_tensors(replace(spec, steps=steps).batch(0), for_shapes))
    return batches


def common_shape(*arrays: Any) -> tuple[int | None, ...]:
    """The shape that the arrays share, with None on each axis where they differ."""
    shapes = [tuple(array.shape) for array in arrays if len(array.shape) == len(arrays[0].shape)]
    return tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True))


def _shape_only(array: Array | Ragged) -> Array | Ragged:
    """An array of the same shape that takes no memory."""
    return array if isinstance(array, Ragged) else np.broadcast_to(False, array.shape)
