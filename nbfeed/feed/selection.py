"""Choosing some of a feed's own rows: by position, by a mask, or by a function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.map import Map
from nbfeed.findings.wording import counted, quote
from nbfeed.sources.leaves import as_array

_BYTES_A_CALL = 32 << 20


def selected(rows: Any, count: int) -> Array:
    """The positions that `select(rows)` means among `count` rows."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(count))
    given = _as_array(rows)
    if given.ndim == 1 and given.dtype == bool:
        if len(given) != count:
            raise ValueError(
                f"select got a mask of {counted(len(given), 'value')}, but the feed has "
                f"{counted(count, 'row')}. A mask counts over the feed's own rows."
            )
        return np.flatnonzero(given)
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise TypeError(
            f"select takes a list of positions, or a mask with no missing values, but got "
            f"{quote(rows)}. To choose rows by a function, use filter."
        )
    if len(outside := given[(given < -count) | (given >= count)]):
        raise IndexError(
            f"There is no row {outside[0]}: the feed has {counted(count, 'row')}, numbered from 0. "
            "select goes by position, and not by a pandas index."
        )
    return np.asarray(given.astype(np.int64) % max(count, 1))


def filtered(pipeline: Pipeline, function: Callable[..., Any]) -> Array:
    """The positions among the feed's own rows for which `function` gives True."""
    plan, source = pipeline.plan.once(), pipeline.source
    if not pipeline.steps:  # a step may count on the feed's batch size
        plan = replace(plan, batch_size=max(source.rows_within(_BYTES_A_CALL), plan.batch_size))
    masks = Pipeline(source, plan, (*pipeline.steps, _Mask(function))).values()
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *masks]))


@dataclass(frozen=True)
class _Mask(Map):
    def __str__(self) -> str:
        return "filter" + super().__str__().removeprefix("map")

    def apply(self, batch: Batch) -> None:
        batch.weights = None
        super().apply(batch)
        mask, rows = _as_array(batch.value), batch.rows
        if mask.dtype != bool or mask.shape != (rows,):
            raise ValueError(
                f"filter needs True or False for each of the {counted(rows, 'row')} in a batch, "
                f"but its function gave {mask.dtype.name} of shape {mask.shape}. Return a "
                "comparison such as features['age'] > 17, before any map that changes the rows."
            )
        batch.value = mask


def _as_array(value: Any) -> Array:
    """Bools and integers as such, even if pandas or Polars holds them as objects."""
    if isinstance(value, np.ma.MaskedArray):
        value = value.tolist()  # with None where it is masked
    array = as_array(value.to_numpy() if hasattr(value, "iloc") else value)
    is_loose = array.dtype == np.dtype(object) and array.ndim == 1
    return as_array(array.tolist()) if is_loose else array
