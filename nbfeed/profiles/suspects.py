"""The rows of other data that hold what the training data does not.

A distribution forgets its rows. So what would be suspect is worked out from the training data
first, and those rows are counted as the other data goes by.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.tally import Hits
from nbfeed.profiles.measures import SENTINELS, Measured
from nbfeed.schema.types import ColumnType
from nbfeed.stats.counts import CountsAccumulator
from nbfeed.stats.histograms import Histogram, bucket_dtype, common_dtype

_MOST_UNSEEN = 1 << 20


@dataclass(frozen=True)
class Fence:
    """Values outside of it lie far from the training data's, of which at most `outside` do."""

    low: float
    high: float
    outside: int
    is_distant: bool = False


@dataclass(frozen=True)
class Expected:
    """Of one measure: its type, and the Arrow array of its known categories or else its fences."""

    type: ColumnType
    known: Any = None
    fences: tuple[Fence, ...] = ()


def fences_of(numbers: Histogram) -> tuple[Fence, ...]:
    """Twice as far from the median as the outer percentiles, twice as far as the extremes, and,
    where the bulk of the values has a spread, ten times the whole range beyond the extremes.
    """
    if not numbers.count:
        return ()
    wide = numbers.converted(np.dtype(np.float64))
    median, least, greatest = wide.cut_at(0.5), wide.lows[0].item(), wide.highs[-1].item()
    fences = []
    for low, high in ((wide.cut_at(0.01), wide.cut_at(0.99)), (least, greatest)):
        # Positive values can also be far below by their ratio.
        low = low * (low / median) if least > 0 else 2 * low - median
        high = 2 * high - median
        # Inside a bucket the count is not known, so a fence moves out to that bucket's end.
        low = min([low, *wide.lows[(wide.lows < low) & (low <= wide.highs)].tolist()])
        high = max([high, *wide.highs[(wide.lows <= high) & (high < wide.highs)].tolist()])
        outside = int(wide.counts[(wide.lows < low) | (wide.highs > high)].sum())
        fences.append(Fence(low, high, outside))
    if wide.cut_at(0.25) < wide.cut_at(0.75):
        reach = 10 * (greatest - least)
        fences.append(Fence(least - reach, greatest + reach, 0, is_distant=True))
    return tuple(dict.fromkeys(fences))


class Suspects:
    """`hits` has the rows for `missing`, `infinite`, `unseen`, each sentinel and each `Fence`.

    `unseen` counts the rows that hold each unknown category.
    """

    def __init__(self, expected: Expected) -> None:
        self.expected = expected
        self.hits: dict[str | int | Fence, Hits] = defaultdict(Hits)
        self.unseen = CountsAccumulator(_MOST_UNSEEN)

    def add(self, measured: Measured) -> None:
        values, wanted = measured.values, self.expected.type
        if not isinstance(values, np.ndarray):
            if self.expected.known is not None:
                self._add_unseen(measured, values, self.expected.known)
            return
        if values.dtype.kind in "fmM" and not (is_finite := np.isfinite(values)).all():
            self.hits["missing"].merge(measured.hits(np.isnan(values)))
            self.hits["infinite"].merge(measured.hits(np.isinf(values)))
            values = (measured := measured.only(is_finite)).values
        if values.dtype.kind in "mM" or wanted.is_time:
            if values.dtype != wanted.numpy:
                return
            values = values.view(np.int64)
        if not len(values):
            return
        dtype = common_dtype(bucket_dtype(wanted.numpy), bucket_dtype(values.dtype))
        with np.errstate(over="ignore"):
            if self.expected.known is not None:
                known = pa.array(self.expected.known.to_numpy().astype(dtype))
                # Adding zero turns -0.0 into 0.0, as in a histogram. Arrow tells them apart.
                self._add_unseen(measured, pa.array(values.astype(dtype) + 0), known)
            else:
                self._add_outliers(measured, values, dtype)

    def merge(self, later: "Suspects", first_row: int) -> None:
        self.unseen.merge(later.unseen)
        for what, hits in later.hits.items():
            self.hits[what].merge(hits, first_row)

    def _add_outliers(self, measured: Measured, values: Any, dtype: np.dtype[Any]) -> None:
        least, greatest = values.min().item(), values.max().item()
        for sentinel in SENTINELS:
            if least <= sentinel <= greatest and values.dtype != bool:
                self.hits[sentinel].merge(measured.hits(values == sentinel))
        dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
        for fence in self.expected.fences:
            if least < fence.low or greatest > fence.high:
                low, high = np.array([fence.low, fence.high]).astype(dtype)
                values = values.astype(dtype, copy=False)
                self.hits[fence].merge(measured.hits((values < low) | (values > high)))

    def _add_unseen(self, measured: Measured, values: Any, known: Any) -> None:
        is_new = ~pc.is_in(values, known).to_numpy(zero_copy_only=False)
        if not is_new.any():
            return
        self.hits["unseen"].merge(measured.hits(is_new))
        new = values.filter(is_new)
        if measured.edges is not None:  # a row counts once, however often it repeats a value
            rows = np.searchsorted(measured.edges, np.flatnonzero(is_new), "right")
            codes = new.dictionary_encode().indices.to_numpy()
            new = new.take(np.sort(np.unique(rows * len(new) + codes, return_index=True)[1]))
        self.unseen.add(new)
