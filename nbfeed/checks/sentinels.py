"""Numbers such as -999 that stand for "no value"."""

import math
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.finite import finite_moments
from nbfeed.checks.matrices import (
    grids,
    is_judged_as_numbers,
    is_matrix,
    is_number,
    place,
    places,
)
from nbfeed.checks.tails import Tail, core_of
from nbfeed.columns import Array, Column, Rows
from nbfeed.columns.data import sized_slices
from nbfeed.findings import SHOWN_ROWS, Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text

SENTINEL_VALUES = define(
    "sentinel-values",
    "warning",
    "A repeated value lies far from all others and looks like a placeholder for missing data, "
    "such as -999. It is the only negative value, is round, repeats one digit, or is an outlier "
    "in several columns.",
    example=(
        'age = pd.Series([31, -999, 45, 27, -999, 52], name="age")\ncheck(age)',
        "known = age.replace(-999, np.nan)\ncheck(known.fillna(known.median()))",
    ),
    remedies=(Remedy.MAKE_MISSING,),
)


def _with_negatives(values: list[float]) -> set[float]:
    """Each value and its negative, as float64 and as float32 store them."""
    return {sign * x for v in values for x in (v, float(np.float32(v))) for sign in (1, -1)}


# The customary codes, which need less evidence than any other.
_POWERS = _with_negatives([10.0**digits for digits in (*range(2, 13), 20, 30)]) | {-1.0}
_NINES = _with_negatives(
    [float("9" * digits + end) for digits in range(2, 6) for end in (".9", ".99")]
    + [10.0**digits - 1 for digits in range(2, 13)]
    + [32767, 65535, 2**31 - 1]
) - _POWERS | {-9.0, -32768.0}

_MIN_REPEATS = 3
_MIN_SHARING_COLUMNS = 3
_MANY_VALUES = 12
_SAMPLED_ROWS = 256
_MAX_RESAMPLED_WIDTH = 16


@dataclass(frozen=True)
class _Split:
    """A column's outermost values with their rows, and the range of all its other values."""

    codes: dict[float, MatchingRows]
    low: float
    high: float
    distinct_values: int

    def distance(self, value: float) -> float:
        """The gap between the value and the others, as a multiple of their range."""
        return max(self.low - value, value - self.high) / (self.high - self.low)

    def stands_out(self, value: float) -> bool:
        is_typed_in = value < -1 and math.isclose(value, round(value, 2), rel_tol=1e-7)
        is_only_negative = is_typed_in and self.low >= 0 and self.distance(value) > 0.05
        is_far = is_only_negative or self.distance(value) > 2
        return is_far and self.distinct_values >= _MANY_VALUES

    def is_code(self, value: float, shared: Container[float]) -> bool:
        count, distance = self.codes[value].count, self.distance(value)
        if count < 2:
            return False
        if value in _NINES:
            return distance > 2 or value < 0 <= self.low
        if value in _POWERS and distance > 10:
            return True
        if value in shared:
            return distance > 2 or value < 0 <= self.low
        if count < _MIN_REPEATS:
            return False
        if not self.stands_out(value):
            return distance > 10 and _repeats_a_digit(value)
        if value < 0:
            return self.low >= 0 or distance > 10 or _looks_made_up(value)
        return (
            distance > 1000 or _repeats_a_digit(value) or (distance > 10 and _looks_made_up(value))
        )


def _repeats_a_digit(value: float) -> bool:
    """Whether it is such as 77, 888 or 9998, or the largest number of some bits."""
    size = abs(int(value))
    is_repeated = len(set(str(size))) == 1 or set(str(size)[:-1]) == {"9"}
    return size > 10 and (is_repeated or size in (127, 128, 255))


def _looks_made_up(value: float) -> bool:
    return _repeats_a_digit(value) or float(f"{value:.1e}") == value


class _Extremes:
    """Both tails of each column of one key, and a sample of its rows."""

    def __init__(self) -> None:
        self._tails: list[Tail] = []
        self._sample = self._core = np.zeros((0, 0))

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        if not (is_number(data.type) or is_matrix(data.type)) or data.type.dtype == "bool":
            return
        moments = finite_moments(data) if self._has_sample_of_one_column else None
        if moments is not None and self._are_ordinary(moments.low, moments.high):
            return
        for part in sized_slices([data], slice(0, data.length)):
            grid, grid_rows = grids(data, part, rows)
            if not len(grid) or self._is_unchanged_by(grid):
                continue
            later, width = _Extremes(), grid.shape[1]
            later._sample, later._core = np.zeros((0, width), np.float32), self._core
            is_sampled = len(self._sample) >= _SAMPLED_ROWS and self._core.shape[1] == width
            if width <= _MAX_RESAMPLED_WIDTH or not is_sampled:
                dtype = np.promote_types(grid.dtype, np.float32)  # which can hold NaN
                sample = grid[:: -(-len(grid) // _SAMPLED_ROWS)].astype(dtype)
                sample[np.isinf(sample)] = np.nan
                later._sample = sample
                with np.errstate(over="ignore"):
                    later._core = core_of(sample).astype(np.float64)
            with np.errstate(over="ignore", invalid="ignore"):
                later._tails = [Tail.of(grid, sign, later._core, grid_rows) for sign in (1, -1)]
            self.merge(later)

    @property
    def _has_sample_of_one_column(self) -> bool:
        return len(self._sample) >= _SAMPLED_ROWS and self._sample.shape[1] == 1

    def _is_unchanged_by(self, grid: Array) -> bool:
        if not (self._has_sample_of_one_column and grid.shape[1] == 1):
            return False
        return self._are_ordinary(np.fmin.reduce(grid[:, 0]), np.fmax.reduce(grid[:, 0]))

    def _are_ordinary(self, low: float, high: float) -> bool:
        """Whether values from `low` to `high` lie among a single column's usual ones."""
        lows, highs = self._tails
        return bool(float(low) >= lows.inner[0] and -float(high) >= highs.inner[0])

    def merge(self, later: "_Extremes", first_row: int = 0) -> None:
        if not later._tails:
            return
        if not self._tails:
            empty = Tail.of(np.full((1, later._core.shape[1]), np.nan), 1, later._core, slice(0, 1))
            self._tails, self._sample = [empty, empty], later._sample[:0]
        if self._sample.shape[1] != later._sample.shape[1]:  # lists of varying length
            return
        pairs = zip(self._tails, later._tails, strict=True)
        self._tails, self._core = [a.joined(b, first_row) for a, b in pairs], later._core
        if len(self._sample) < _SAMPLED_ROWS:
            self._sample = np.concatenate([self._sample, later._sample])

    def splits(self) -> dict[int, list[_Split]]:
        """For each column, the ways to take repeated values off its ends, with the most first."""
        if not self._tails:
            return {}
        is_repeated = np.any([tail.counts[0] > 1 for tail in self._tails], axis=0)
        return {n: list(self._splits_of(n)) for n in np.flatnonzero(is_repeated).tolist()}

    def _splits_of(self, column: int) -> Iterator[_Split]:
        lows, highs = (
            self._candidates(tail, sign, column)
            for tail, sign in zip(self._tails, (1, -1), strict=True)
        )
        inner = self._tails[0].inner[column].item(), -self._tails[1].inner[column].item()
        ranked = sorted({*lows, *highs, *(value for value in inner if not np.isnan(value))})
        sample = self._sample[:, column]
        cuts = sorted(product(range(len(lows) + 1), range(len(highs) + 1)), key=sum, reverse=True)
        distinct = len(np.unique(sample[~np.isnan(sample)]))
        for below, above in cuts[:-1]:
            if len(ranked) - below - above >= 2:
                codes = dict([*list(lows.items())[:below], *list(highs.items())[:above][::-1]])
                yield _Split(codes, ranked[below], ranked[-1 - above], distinct)

    @staticmethod
    def _candidates(tail: Tail, sign: int, column: int) -> dict[float, MatchingRows]:
        levels = zip(
            tail.values[:, column], tail.counts[:, column], tail.rows[:, column], strict=True
        )
        return {
            sign * value.item(): MatchingRows(int(count), rows[rows >= 0].tolist())
            for value, count, rows in levels
            if count
        }

    def sentinels(self, key: str, splits: dict[int, _Split]) -> Iterator[Finding]:
        if not splits or self._is_padding(list(splits)):
            return
        is_wide = self._sample.shape[1] > 1
        (column, first), *others = splits.items()
        values, matching = list(first.codes), _union([first])
        message = Text(
            f"{place(key, column if is_wide else None)} holds "
            f"{' and '.join(map(_shown, values))} in ",
            matching.where,
            ", far from its other values, which lie from ",
            f"{_shown(first.low)} to {_shown(first.high)}",
        )
        if others:
            message += f"; likewise {places(key, list(splits)[1:])}"
        yield finding(
            SENTINEL_VALUES,
            message,
            "if that stands for 'no value', make it missing and fill it, as with "
            f".replace({_shown(values[0])}, np.nan); a model takes it as a real number",
            keys=[key],
            count=len(splits) if others else matching.count,
            rows=_union(list(splits.values())).rows,
            locations=[
                Location(key, n if is_wide else None, tuple(s.codes)) for n, s in splits.items()
            ],
        )

    def _is_padding(self, columns: list[int]) -> bool:
        """Whether one value grows steadily commoner towards an edge of the matrix."""
        for tail in self._tails:
            counts = np.where(tail.values == tail.values[0, columns[0]], tail.counts, 0).sum(axis=0)
            steps = np.diff(counts)
            is_steady = (steps >= 0).all() or (steps <= 0).all()
            if is_steady and len(np.unique(counts)) > 3 and counts[columns].all():
                return True
        return False


def _union(splits: list[_Split]) -> MatchingRows:
    parts = [matching for split in splits for matching in split.codes.values()]
    rows = sorted({row for part in parts for row in part.rows})
    return MatchingRows(sum(part.count for part in parts), rows[:SHOWN_ROWS])


def _shown(value: float) -> str:
    return f"{value:.0f}" if value == round(value) and abs(value) < 1e15 else f"{value:.7g}"


class SentinelValues(ColumnCheck[_Extremes]):
    accumulator = _Extremes

    def findings(self, context: Context) -> Iterator[Finding]:
        keys = [
            (key, extremes, extremes.splits())
            for key, extremes in self.typed_items(context.schema)
            if is_judged_as_numbers(key, context.schema)
        ]
        columns_of = Counter(
            value
            for _, _, by_column in keys
            for splits in by_column.values()
            for value in {
                v
                for s in splits
                for v, rows in s.codes.items()
                if rows.count > 1 and s.stands_out(v)
            }
        )
        shared = {
            value for value, count in columns_of.items() if count >= _MIN_SHARING_COLUMNS and value
        }
        for key, extremes, by_column in keys:
            chosen: dict[int, _Split] = {}
            for column, splits in by_column.items():
                for split in splits:
                    if all(split.is_code(value, shared) for value in split.codes):
                        chosen.setdefault(column, split)
            yield from extremes.sentinels(key, chosen)
