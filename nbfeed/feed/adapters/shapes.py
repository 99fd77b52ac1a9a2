"""Finding the axes whose length changes from batch to batch, without making every batch."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.feed.adapters.tensors import to_tensors
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.steps.pad import Pad

_BATCHES_AFTER_A_MAP = 16


def varying_batches(pipeline: Pipeline, framework: str) -> list[Any]:
    """The first batch, and then stand-ins with the shapes that others may have."""
    plan = pipeline.plan
    batches = [to_tensors(pipeline, 0, framework)]
    if plan.shuffle and plan.batch_size < len(plan.source):  # later epochs have other batches
        sampled = range(_BATCHES_AFTER_A_MAP)
    else:
        sampled = range(min(plan.batches or _BATCHES_AFTER_A_MAP, _BATCHES_AFTER_A_MAP))
    if pipeline.schema is None:  # only its batches can tell what a map does
        for number in sampled[1:]:
            epoch, place = divmod(number, plan.batches) if plan.batches else (0, number)
            one = pipeline.epoch(epoch) if epoch else pipeline
            batches.append(to_tensors(one, place, framework, _hollow))
    if plan.batch_size < len(plan.source):
        # Padding wider shows every axis that follows a padded one, through later maps too.
        steps = tuple(replace(s, spare=1) if isinstance(s, Pad) else s for s in pipeline.steps)
        if steps != pipeline.steps:
            with suppress(Exception):  # a map may count on a width that the real batches all have
                batches.append(to_tensors(replace(pipeline, steps=steps), 0, framework, _hollow))
    return batches


def common_shape(*arrays: Array) -> tuple[int | None, ...]:
    """With None where they differ."""
    shapes = [array.shape for array in arrays if array.ndim == arrays[0].ndim]
    return tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True))


def _hollow(array: Array) -> Array:
    """Its shape, without its memory."""
    return np.broadcast_to(False, array.shape)
