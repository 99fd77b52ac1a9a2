"""Choosing some of a feed's own rows: by position, by a mask, by a function, or by their images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks.structure import differing_labels
from nbfeed.columns import Array
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.decode import DecodeImages, TryImages
from nbfeed.feed.steps.map import Map
from nbfeed.findings import DataError, finding, warn
from nbfeed.findings.wording import counted, quote
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.batches import as_array

MAX_BYTES_PER_CALL = 32 << 20  # of the rows that a filter or a rule gets at once
_IMAGES_PER_TRIAL = 64


def selected(spec: FeedSpec, rows: Any) -> Array:
    """The positions that `select(rows)` means among the feed's own rows."""
    count = len(spec.plan.source)
    if isinstance(rows, slice):
        return np.arange(*rows.indices(count))
    array = _as_array(rows)
    if array.ndim == 1 and array.dtype == bool:
        if len(array) != count:
            raise ValueError(
                f"select got a mask of {counted(len(array), 'value')}, but the feed has "
                f"{counted(count, 'row')}. A mask counts over the feed's own rows."
            )
        if isinstance(rows, pd.Series):
            _require_same_index(spec, rows.index)
        return np.flatnonzero(array)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise TypeError(
            f"select takes a list of positions, or a mask with no missing values, but got "
            f"{quote(rows)}. To choose rows by a function, use filter."
        )
    has_mask_length = len(array) > 2 and len(array) in (count, spec.source.rows)
    if has_mask_length and array.min() >= 0 and array.max() <= 1:
        raise ValueError(
            f"select got a 0 or a 1 for each of {len(array):,} rows, which could be a mask or "
            "positions. For a mask, pass np.asarray(rows, bool). To repeat the first two rows, "
            f"count them from the end, as -{count} and -{count - 1}."
        )
    if len(outside := array[(array < -count) | (array >= count)]):
        raise IndexError(
            f"There is no row {outside[0]}: the feed has {counted(count, 'row')}, numbered from 0. "
            "select goes by position, and not by a pandas index."
        )
    positions = np.asarray(array.astype(np.int64) % max(count, 1))
    if isinstance(rows, pd.Index):
        _refuse_labels(spec, rows, positions)
    return positions


def index_of(spec: FeedSpec) -> Any:
    """The pandas index of the feed's own rows, or None if its data has none."""
    indexes = (origin.index for origin in spec.source.outline.origins)
    index = next((index for index in indexes if index is not None), None)
    return None if index is None else index[spec.plan.source_positions()]


def _require_same_index(spec: FeedSpec, mask_index: Any) -> None:
    if (index := index_of(spec)) is None:  # positions in the source may stand for labels
        index = pd.Index(spec.plan.source_positions())
        if not mask_index.isin(index).all():
            return
    if index.equals(mask_index):
        return
    # A Series that was made from an array has no labels of its own, unless they are the feed's.
    if mask_index.equals(pd.RangeIndex(len(index))) and not mask_index.isin(index).all():
        return
    row = int(np.argmax(differing_labels(index, mask_index)))
    in_feed, in_mask = index[row], mask_index[row]
    raise ValueError(
        f"select got a mask on another index: row {row} has the label {quote(in_feed)} in the feed "
        f"and {quote(in_mask)} in the mask. To go by label, put the mask in the feed's order, as "
        "with mask.loc[df.index]. To go by position, pass mask.to_numpy()."
    )


def _refuse_labels(spec: FeedSpec, labels: Any, positions: Array) -> None:
    """Raises if a pandas Index names other rows as labels than it does as positions."""
    index = index_of(spec)
    if index is not None and labels.isin(index).any() and not index[positions].equals(labels):
        raise ValueError(
            "select goes by position, but got a pandas Index, whose labels stand for other rows. "
            "To go by label, pass df.index.isin(labels). To go by position, pass labels.to_numpy()."
        )


def filtered(spec: FeedSpec, function: Callable[..., Any]) -> Array:
    """The positions among the feed's own rows for which `function` gives True."""
    spec = spec.in_source_order("filter")
    plan, source = spec.plan, spec.source
    if not spec.steps:  # a step may count on the feed's batch size
        plan = replace(
            plan, batch_size=max(source.rows_within(MAX_BYTES_PER_CALL), plan.batch_size)
        )
    return _kept(FeedSpec(source, plan, (*spec.steps, _Mask(function))))


def decodable(spec: FeedSpec, step: DecodeImages) -> Array:
    """The positions among the feed's own rows whose images decode. It warns of the others."""
    if spec.schema is None:
        raise ValueError(
            "on_error='skip' leaves out rows of the source, which a map may have changed. "
            "Call decode_images before any map."
        )
    step.output(spec.schema)  # a mistake in the arguments shows before the long pass
    trial = TryImages(
        (1, 1, step.shape[2]),
        crops=False,
        keys=step.keys,
        bare_names=step.bare_names,
        masks=step.masks,
    )
    plan = replace(spec.plan.once(), batch_size=_IMAGES_PER_TRIAL)
    kept = _kept(FeedSpec(spec.source, plan, (*spec.steps, trial)))
    total = len(plan.source)
    if bad := total - len(kept):
        if not len(kept):
            message = (
                f"decode_images can decode none of {counted(total, 'row')}: {trial.describe()}"
            )
            advice = "name the columns of images in keys"
            raise DataError([finding("bad-image", message, advice, count=bad, severity="error")])
        message = f"decode_images leaves out {bad:,} of {total:,} rows: {trial.describe()}"
        warn(finding("bad-image", message, "replace the images to get their rows back", count=bad))
    return kept


def _kept(masking: FeedSpec) -> Array:
    """The positions at which the masks that the spec yields are True."""
    masks, done = [np.zeros(0, bool)], 0
    with progress_bar() as progress:
        for mask in masking.values():
            masks.append(mask)
            progress(done := done + len(mask), len(masking.plan.source))
    return np.flatnonzero(np.concatenate(masks))


@dataclass(frozen=True)
class _Mask(Map):
    def __str__(self) -> str:
        return "filter" + super().__str__().removeprefix("map")

    def apply(self, batch: Batch) -> None:
        batch.value, batch.weights = self._call(self.options_for(batch), batch.value), None
        mask, rows = returned_mask(batch.value), batch.rows
        if mask.dtype != bool or mask.shape != (rows,):
            raise ValueError(
                f"filter needs True or False for each of the {counted(rows, 'row')} in a batch, "
                f"but its function gave {mask.dtype.name} of shape {mask.shape}. Return a "
                "comparison such as features['age'] > 17, before any map that changes the rows."
            )
        batch.value = mask


def returned_mask(result: Any) -> Array:
    """What a filter or a rule has returned, as an array that goes by position."""
    if isinstance(result, pd.Series):
        positions = pd.RangeIndex(len(result))
        if not result.index.equals(positions) and positions.isin(result.index).all():
            raise ValueError(
                "A mask goes by position, but the function gave a Series whose index is in another "
                "order. Return mask.sort_index() to go by label, or else mask.to_numpy()."
            )
    return _as_array(result)


def _as_array(value: Any) -> Array:
    """Bools and integers as such, even if pandas or Polars holds them as objects."""
    if isinstance(value, np.ma.MaskedArray):
        value = value.tolist()  # with None where it is masked
    array = as_array(value.to_numpy() if hasattr(value, "iloc") else value)
    is_loose = array.dtype == np.dtype(object) and array.ndim == 1
    return as_array(array.tolist()) if is_loose else array
