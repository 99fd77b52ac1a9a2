"""The rows of the other data whose values the training data makes suspect.

A distribution does not know its rows. So the suspect values are worked out from the training data
first, and their rows are counted while the other data is read.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.profiles.measures import SENTINELS, MeasuredChunk
from nbfeed.profiles.precision import came_from_float32
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import CountsAccumulator
from nbfeed.stats.histograms import Histogram, bucket_dtype, common_dtype

_MAX_UNSEEN = 1 << 20
_FENCE_SHARES = np.array([0.01, 0.25, 0.5, 0.75, 0.99])


@dataclass(frozen=True)
class Fence:
    """A range beyond which values are outliers. At most `outside` training values lie beyond it."""

    low: float
    high: float
    outside: int
    is_distant: bool = False


@dataclass(frozen=True)
class Expected:
    """A measure's type, with its `known` categories, its `fences`, or both for ids."""

    type: ColumnType
    known: Any = None
    fences: tuple[Fence, ...] = ()

    def covers(self, low: float, high: float) -> bool:
        """Whether no number from `low` to `high` can be an outlier or an unseen category."""
        return self.known is None and all(f.low <= low and high <= f.high for f in self.fences)


def fences_of(histogram: Histogram) -> tuple[Fence, ...]:
    """Up to three fences around the training values in `histogram`.

    They lie twice as far from the middle as the 1% and 99% cuts, twice as far as the extremes and,
    if the quartiles differ, ten times the whole range beyond the extremes. The bounds in
    `comparing.wide` depend on these rules.
    """
    if not histogram.count:
        return ()
    # The histogram is a shortened one, for which lists are quicker than arrays.
    lows, highs = (ends.astype(np.float64).tolist() for ends in (histogram.lows, histogram.highs))
    counts = histogram.counts.tolist()
    cuts = [highs[index] for index in histogram.bucket_at(_FENCE_SHARES).tolist()]
    first, lower_quartile, middle, upper_quartile, last = cuts
    minimum, maximum = lows[0], highs[-1]
    fences = []
    for low, high in ((first, last), (minimum, maximum)):
        # Positive values can also be far below by their ratio.
        low = low * (low / middle) if minimum > 0 else 2 * low - middle
        high = 2 * high - middle
        # Inside a bucket the count is not known, so a fence moves out to that bucket's end.
        if minimum < low <= maximum:
            low = min(low, lows[bisect_left(highs, low)])
        if minimum <= high < maximum:
            high = max(high, highs[bisect_right(lows, high) - 1])
        is_outside = (start < low or end > high for start, end in zip(lows, highs, strict=True))
        outside = sum(compress(counts, is_outside))
        fences.append(Fence(low, high, outside))
    if lower_quartile < upper_quartile:
        reach = 10 * (maximum - minimum)
        fences.append(Fence(minimum - reach, maximum + reach, 0, is_distant=True))
    return tuple(dict.fromkeys(fences))


class Suspects:
    """Accumulates the rows of one measure that do not fit `expected`.

    `matches` has the rows for `missing`, `infinite`, `unseen`, each sentinel and each `Fence`.
    `unseen` counts the rows that hold each unknown category.
    """

    def __init__(self, expected: Expected) -> None:
        self.expected = expected
        self.matches: dict[str | int | Fence, MatchingRows] = defaultdict(MatchingRows)
        self.unseen = CountsAccumulator(_MAX_UNSEEN)

    def add(self, chunk: MeasuredChunk) -> None:
        """Count the suspect rows in `chunk`."""
        values, expected_type = chunk.values, self.expected.type
        if not isinstance(values, np.ndarray):
            if self.expected.known is not None:
                self._add_unseen(chunk, values, self.expected.known)
            return
        if values.dtype.kind in "fmM" and not (is_finite := np.isfinite(values)).all():
            self.matches["missing"].merge(chunk.matching_rows(np.isnan(values)))
            self.matches["infinite"].merge(chunk.matching_rows(np.isinf(values)))
            values = (chunk := chunk.filter(is_finite)).values
        if values.dtype.kind in "mM" or expected_type.is_time:
            if values.dtype != expected_type.numpy:
                return
            values = values.view(np.int64)
        if not len(values):
            return
        dtype = common_dtype(bucket_dtype(expected_type.numpy), bucket_dtype(values.dtype))
        if expected_type.is_float and came_from_float32(values):
            dtype = np.dtype(np.float32)
        with np.errstate(over="ignore"):
            if self.expected.known is not None:
                known = pa.array(self.expected.known.to_numpy().astype(dtype))
                # Adding zero turns -0.0 into 0.0, as in a histogram. Arrow tells them apart.
                self._add_unseen(chunk, pa.array(values.astype(dtype) + 0), known)
            if self.expected.known is None or self.expected.fences:
                self._add_outliers(chunk, values, dtype)

    def merge(self, later: "Suspects", first_row: int) -> None:
        """Add the suspects of `later` rows, whose positions count from `first_row`."""
        self.unseen.merge(later.unseen)
        for kind, matches in later.matches.items():
            self.matches[kind].merge(matches, first_row)

    def _add_outliers(self, chunk: MeasuredChunk, values: Any, dtype: np.dtype[Any]) -> None:
        minimum, maximum = values.min().item(), values.max().item()
        for sentinel in SENTINELS:
            if minimum <= sentinel <= maximum and values.dtype != bool:
                self.matches[sentinel].merge(chunk.matching_rows(values == sentinel))
        dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
        for fence in self.expected.fences:
            if minimum < fence.low or maximum > fence.high:
                low, high = np.array([fence.low, fence.high]).astype(dtype)
                values = values.astype(dtype, copy=False)
                self.matches[fence].merge(chunk.matching_rows((values < low) | (values > high)))

    def _add_unseen(self, chunk: MeasuredChunk, values: Any, known: Any) -> None:
        is_new = ~pc.is_in(values, known).to_numpy(zero_copy_only=False)
        if not is_new.any():
            return
        self.matches["unseen"].merge(chunk.matching_rows(is_new))
        new = values.filter(is_new)
        if chunk.edges is not None:  # a row counts once, however often it repeats a value
            rows = np.searchsorted(chunk.edges, np.flatnonzero(is_new), "right")
            codes = new.dictionary_encode().indices.to_numpy()
            new = new.take(np.sort(np.unique(rows * len(new) + codes, return_index=True)[1]))
        self.unseen.add(new)
