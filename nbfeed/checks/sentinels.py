"""Numbers such as -999 that stand for "no value"."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from nbfeed.accumulators.check import ColumnCheck, Context
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.matrices import (
    grids,
    is_judged_as_numbers,
    is_matrix,
    is_number,
    place,
    places,
    reduced,
)
from nbfeed.checks.value_counts import first_rows, grouped_rows
from nbfeed.columns import Array, Column, Rows
from nbfeed.columns.data import positions, sized_slices
from nbfeed.findings import SHOWN_ROWS, Finding, Mark, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text

SENTINEL_VALUES = define(
    "sentinel-values",
    "warning",
    "A repeated value lies far from all others, and is all nines, a power of ten, -1 or an "
    "integer type's limit.",
    example=(
        'age = pd.Series([31, -999, 45, 27, -999, 52], name="age")\ncheck(age)',
        "known = age.replace(-999, np.nan)\ncheck(known.fillna(known.median()))",
    ),
    remedies=(Remedy.MAKE_MISSING,),
)


def _with_negatives(values: list[float]) -> set[float]:
    """As float64 and as float32 hold them."""
    return {sign * held for v in values for held in (v, float(np.float32(v))) for sign in (1, -1)}


_ROUND = _with_negatives([10.0**digits for digits in (*range(2, 13), 20, 30)]) | {-1.0}
_NINES = _with_negatives(
    [float("9" * digits + end) for digits in range(2, 6) for end in (".9", ".99")]
    + [10.0**digits - 1 for digits in range(2, 13)]
    + [32767, 65535, 2**31 - 1]
) - _ROUND | {-9.0, -32768.0}
_SUSPICIOUS = np.array(sorted(_NINES | _ROUND))
_MAX_A_SIDE = 2


@dataclass
class _Seen:
    """One suspicious value: how often each column holds it, and the first rows."""

    counts: Array
    rows: Array  # for each column, filled up with -1


@dataclass
class _Extremes:
    """Each column's range without the suspicious values, and those that may lie outside of it."""

    low: Array | None = None
    high: Array | None = None
    seen: dict[float, _Seen] = field(default_factory=dict)

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        if (is_number(data.type) or is_matrix(data.type)) and data.type.dtype != "bool":
            for part in sized_slices([data], slice(0, data.length)):
                grid, its_rows = grids(data, part, rows)
                if len(grid):
                    self.merge(_peeled(grid, its_rows))

    def merge(self, later: "_Extremes", first_row: int = 0) -> None:
        if later.low is None or later.high is None:
            return
        if self.low is None or self.high is None:
            self.low, self.high = later.low, later.high
        if len(self.low) != len(later.low):  # lists of varying length, which are not judged
            return
        self.low, self.high = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        for value, theirs in later.seen.items():
            rows = np.where(theirs.rows < 0, -1, theirs.rows + first_row)
            if (ours := self.seen.get(value)) is None:
                self.seen[value] = _Seen(theirs.counts, rows)
            else:
                self.seen[value] = _Seen(ours.counts + theirs.counts, first_rows(ours.rows, rows))

    def sentinels(self, key: str) -> Iterator[Finding]:
        if self.low is None or not self.seen:
            return
        width = len(self.low)
        repeated = np.flatnonzero(np.any([seen.counts > 1 for seen in self.seen.values()], axis=0))
        judged = {column: far for column in repeated.tolist() if (far := self._far(column))}
        if not judged or self._is_padding(list(judged)):
            return
        first, (values, low, high) = next(iter(judged.items()))
        hits = self._hits({first: values})
        told = Text(
            f"{place(key, first if width > 1 else None)} holds "
            f"{' and '.join(map(_shown, values))} in ",
            hits.where,
            f", far from its other values, which lie from {_shown(low)} to {_shown(high)}",
        )
        rows = self._hits({column: far[0] for column, far in judged.items()}).rows
        if len(judged) > 1:
            told += f"; likewise {places(key, list(judged)[1:])}"
        yield finding(
            SENTINEL_VALUES,
            told,
            "if that stands for 'no value', make it missing and fill it, as with "
            f".replace({_shown(values[0])}, np.nan); a model takes it as a real number",
            keys=[key],
            count=hits.count if len(judged) == 1 else len(judged),
            rows=rows,
            marks=[Mark(key, n if width > 1 else None, far[0]) for n, far in judged.items()],
        )

    def _far(self, column: int) -> tuple[tuple[float, ...], float, float] | None:
        """The most values at its ends that are far from the rest, and the range of that rest."""
        assert self.low is not None
        assert self.high is not None
        low, high = float(self.low[column]), float(self.high[column])
        counts = {
            value: int(seen.counts[column])
            for value, seen in self.seen.items()
            if seen.counts[column] and not low <= value <= high
        }
        ranked = sorted({*counts, *(() if np.isnan(low) else (low, high))})
        cuts = sorted(product(range(_MAX_A_SIDE + 1), repeat=2), key=sum, reverse=True)
        for below, above in cuts[:-1]:
            if len(ranked) - below - above < 2:
                continue
            rest = ranked[below : len(ranked) - above]
            ends = (*ranked[:below], *ranked[len(ranked) - above :])
            if all(counts.get(end, 0) > 1 and _is_far(end, rest[0], rest[-1]) for end in ends):
                return ends, rest[0], rest[-1]
        return None

    def _is_padding(self, columns: list[int]) -> bool:
        """Whether one value grows steadily commoner towards an edge of the matrix."""
        for seen in self.seen.values():
            if len(np.unique(seen.counts)) > 3 and seen.counts[columns].all():
                steps = np.diff(seen.counts)
                if (steps >= 0).all() or (steps <= 0).all():
                    return True
        return False

    def _hits(self, values: dict[int, tuple[float, ...]]) -> MatchingRows:
        seen = [(self.seen[value], column) for column, far in values.items() for value in far]
        rows = sorted({int(row) for one, column in seen for row in one.rows[column] if row >= 0})
        return MatchingRows(sum(int(one.counts[column]) for one, column in seen), rows[:SHOWN_ROWS])


def _is_far(value: float, low: float, high: float) -> bool:
    gap, spread = max(low - value, value - high), high - low
    if value in _NINES:
        return gap > 2 * spread or value < 0 <= low
    return gap > 10 * spread


def _shown(value: float) -> str:
    return f"{value:.0f}" if value == round(value) and abs(value) < 1e15 else f"{value:.7g}"


def _is_suspicious(values: Array) -> Array:
    return np.asarray(_SUSPICIOUS.take(_SUSPICIOUS.searchsorted(values), mode="clip") == values)


def _peeled(grid: Array, rows: Rows) -> _Extremes:
    """Takes suspicious values off the ends of each column, until both ends are ordinary."""
    width = grid.shape[1]
    lows, highs, seen = np.full(width, np.nan), np.full(width, np.nan), dict[float, _Seen]()
    columns = np.arange(width)
    while True:
        ends = np.array([reduced(np.fmin, grid), reduced(np.fmax, grid)], np.float64)
        if np.isinf(ends).any():
            grid = np.where(np.isinf(grid), np.nan, grid)
            continue
        lows[columns], highs[columns] = ends
        is_suspicious = _is_suspicious(ends)
        if not (is_open := is_suspicious.any(axis=0)).any():
            return _Extremes(lows, highs, seen)
        columns = columns[is_open]
        grid = (grid if is_open.all() else grid[:, is_open]).astype(np.float64, order="C")
        for value in set(ends[is_suspicious].tolist()):
            is_hit = grid == value
            grid[is_hit] = np.nan
            seen[value] = found = _Seen(np.zeros(width, np.int64), np.full((width, SHOWN_ROWS), -1))
            at, within_open = np.divmod(np.flatnonzero(is_hit), len(columns))
            found.counts[columns], firsts = grouped_rows(within_open, len(columns))
            found.rows[columns] = np.where(firsts < 0, -1, positions(rows)[at[firsts]].astype(int))


class SentinelValues(ColumnCheck[_Extremes]):
    accumulator = _Extremes

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, extremes in self.typed_items(context.schema):
            if is_judged_as_numbers(key, context.schema):
                yield from extremes.sentinels(key)
