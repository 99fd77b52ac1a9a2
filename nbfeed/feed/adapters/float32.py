"""Casting float64 to float32 for a framework, unless that would spoil a column."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from nbfeed.checks.large_floats import (
    ValueRange,
    lossy_columns,
    value_ranges,
)
from nbfeed.checks.values import LARGEST_EXACT_INTEGER
from nbfeed.columns import Array
from nbfeed.feed.outputs import Output, distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, finding
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.wording import quote

_MIN_ROWS_FOR_RANGE = 4096


class Float32Cast:
    """Refuses the columns for which `check` warns of `lossy-float`, unless they are accepted.

    That verdict is on all the feed's rows. For files and maps it takes a pass, which is made only
    if a batch is suspect.
    """

    def __init__(self, spec: FeedSpec, accepted: Accepted) -> None:
        self._spec, self._accepted = spec, accepted
        self._ranges: dict[str, ValueRange] = defaultdict(ValueRange)
        self._rows: dict[str, int] = defaultdict(int)
        self._is_judged = "lossy-float" in accepted.codes
        self.needs_values = True  # until it is known that a plain cast of any batch is safe
        if spec.source.is_in_memory and spec.schema is not None:
            ranges = value_ranges(distinct_rows(spec).scan())
            self.needs_values = any(extent.may_be_lossy for extent in ranges.values())
            self._is_judged |= not self.needs_values
            if not self._is_judged:
                self._judge_all_rows()

    def __call__(self, array: Array, key: str) -> Array:
        try:
            with np.errstate(over="raise"):
                narrow = array.astype(np.float32, order="C")
        except FloatingPointError:
            message = f"{quote(key)} has values beyond float32"
            raise DataError([finding("out-of-range", message, "rescale it", keys=[key])]) from None
        if not self._is_judged and array.size and self._is_suspect(array, key):
            self._judge_all_rows()
        return narrow

    def _is_suspect(self, array: Array, key: str) -> bool:
        if self._rows[key] >= _MIN_ROWS_FOR_RANGE:  # a range that is wide enough stays so
            size = np.fmax.reduce(np.abs(array), axis=None, where=np.isfinite(array), initial=0)
            return bool(size > LARGEST_EXACT_INTEGER)
        extent = self._ranges[key]
        extent.update(array if array.ndim == 2 else array.reshape(-1, 1))
        if extent.varies:
            self._rows[key] += len(array) if array.ndim else 1
        return extent.may_be_lossy

    def _judge_all_rows(self) -> None:
        spec = self._spec
        is_made_by_map = spec.schema is None
        rows = Output(spec.once()) if is_made_by_map else distinct_rows(spec)
        losses = self._accepted.sift(lossy_columns(rows.scan))
        remedy = "to accept the loss, cast it in a map, or pass ignore=['lossy-float']"
        errors = [
            replace(loss, severity="error", help=f"{loss.help}; {remedy}")
            for loss in losses
            if loss.keys[0] != spec.source.schema.weights
        ]
        if errors:
            raise DataError(errors)
        self._is_judged = True
