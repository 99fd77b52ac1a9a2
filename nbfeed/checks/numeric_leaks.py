"""Leaks that are looked for in many columns of numbers at once.

Any such column may rise or fall with a continuous target. A column of a matrix may also copy or
relabel a target, which `leaks` finds only for a whole feature.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.columns import ColumnId, typed_columns
from nbfeed.checks.classes import FEW_CLASSES, chance_of_split
from nbfeed.checks.ids import IdColumns
from nbfeed.checks.leaks import Leaks, leak_finding
from nbfeed.checks.matrices import (
    is_judged_as_numbers,
    is_matrix,
    is_number,
    place,
    places,
)
from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.findings import Finding, Location, locations_of
from nbfeed.findings.wording import quote
from nbfeed.stats.hashes import MISSING, cell_hashes

_MAX_POINTS = 1024
_FIRST_ROWS = 32
_MIN_POINTS_FOR_BINS = 100  # a strong predictor with a few levels can split fewer cleanly
_ROUNDING = 1e-3  # of the target, which lets equal targets have features a little apart
_NOISE = 1e-6  # of float32's functions, which are not monotone to the last digit


@dataclass
class _Curves:
    """The `columns` that never fall, or never rise, as the target does, and some of their points.

    `grid` has a row for each of the distinct `targets`. The points are thinned as they grow, and
    every later row is compared with them.
    """

    columns: Array
    targets: Array
    grid: Array
    rows: Array

    def joined(self, later: "_Curves") -> "_Curves":
        columns, indices, later_indices = np.intersect1d(
            self.columns, later.columns, return_indices=True
        )
        return _Curves(
            columns,
            np.concatenate([self.targets, later.targets]),
            np.concatenate([self.grid[:, indices], later.grid[:, later_indices]]),
            np.concatenate([self.rows, later.rows]),
        ).filtered()

    def filtered(self) -> "_Curves":
        if not (len(self.targets) and len(self.columns)):
            return self
        order = np.argsort(self.targets, kind="stable")
        targets, grid = self.targets[order], self.grid[order]
        starts = np.flatnonzero(np.r_[True, targets[1:] != targets[:-1]])
        lows, highs = np.fmin.reduceat(grid, starts), np.fmax.reduceat(grid, starts)
        spread = np.fmax.reduce(highs) - np.fmin.reduce(lows)
        slack = _NOISE * np.fmin(np.abs(lows[1:]), spread)
        falls = (lows[1:] < np.fmax.accumulate(highs)[:-1] - slack).any(axis=0)
        rises = (highs[1:] > np.fmin.accumulate(lows)[:-1] + slack).any(axis=0)
        is_no_function = (highs - lows > _ROUNDING * spread).any(axis=0)
        kept = np.flatnonzero(~(falls & rises | is_no_function))
        if len(starts) > _MAX_POINTS:
            starts = starts[np.linspace(0, len(starts) - 1, _MAX_POINTS).astype(int)]
        return _Curves(
            self.columns[kept], targets[starts], grid[starts][:, kept], self.rows[order[starts]]
        )

    def leaking(self) -> Iterator[tuple[int, str]]:
        for column, values in zip(self.columns.tolist(), self.grid.T, strict=True):
            known = ~np.isnan(values)
            values, targets = values[known], self.targets[known]
            if len(values) <= FEW_CLASSES:
                continue
            sizes = np.unique(values, return_counts=True)[1].tolist()
            if len(sizes) <= FEW_CLASSES and len(values) < _MIN_POINTS_FOR_BINS:
                continue
            by_chance = chance_of_split(sizes) - math.lgamma(len(sizes) + 1)  # in this one order
            steps = np.sign(np.diff(self.rows[known]))
            # Whatever grows over time goes with any other such column, and is no function of it.
            is_trend = abs(steps.sum()) == len(steps) and not _follows_a_law(values, targets)
            if by_chance < math.log(1e-9) and not is_trend and not _are_clusters(values, targets):
                yield column, "rises" if values[-1] > values[0] else "falls"


def _are_clusters(values: Array, targets: Array) -> bool:
    """Whether a few levels, such as doses, leave gaps in the target, as its bins would not."""
    gaps, is_step = np.diff(targets), np.diff(values) != 0
    return bool(is_step.mean() < 0.5 and np.median(gaps[is_step]) > 5 * gaps[~is_step].mean())


def _follows_a_law(values: Array, targets: Array) -> bool:
    """Whether they are a linear function, a power, a logarithm or an exponential of the targets."""
    if np.ptp(np.diff(values)) <= _NOISE * np.ptp(values):  # a counter or a clock
        return False
    with np.errstate(all="ignore"):
        forms = [[v, np.log(np.abs(v)), np.log1p(v)] for v in (values, targets)]
        return any(abs(np.corrcoef(a, b)[0, 1]) > 1 - 1e-10 for a in forms[0] for b in forms[1])


@dataclass
class _Relabellings:
    """The `columns` that have one value in each of a few `classes`, which `grid` holds."""

    columns: Array
    classes: Array
    sizes: Array
    grid: Array

    def joined(self, later: "_Relabellings") -> "_Relabellings":
        columns, indices, later_indices = np.intersect1d(
            self.columns, later.columns, return_indices=True
        )
        return _Relabellings(
            columns,
            np.concatenate([self.classes, later.classes]),
            np.concatenate([self.sizes, later.sizes]),
            np.concatenate([self.grid[:, indices], later.grid[:, later_indices]]),
        ).filtered()

    def filtered(self) -> "_Relabellings":
        classes, first, class_of = np.unique(self.classes, return_index=True, return_inverse=True)
        grid = self.grid[first]
        kept = _are_equal(grid[class_of], self.grid) & (len(classes) <= FEW_CLASSES)
        kept &= np.diff(np.sort(grid, axis=0), axis=0).all(axis=0)
        sizes = np.bincount(class_of, self.sizes).astype(np.int64)
        return _Relabellings(self.columns[kept], classes, sizes, grid[:, kept])


def _are_equal(grid: Array, other: Array) -> Array:
    return np.asarray(((grid == other) | (np.isnan(grid) & np.isnan(other))).all(axis=0))


@dataclass
class _Candidates:
    """The columns of one feature that may yet give one target away."""

    copies: Array
    relabellings: _Relabellings
    curves: _Curves
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, width: int) -> "_Candidates":
        all_columns, none = np.arange(width), np.zeros(0, np.int64)
        of_matrix = all_columns if width > 1 else none
        classes = none.astype(np.uint64)
        relabellings = _Relabellings(of_matrix, classes, none, np.zeros((0, len(of_matrix))))
        return cls(
            of_matrix, relabellings, _Curves(all_columns, np.zeros(0), np.zeros((0, width)), none)
        )

    @property
    def are_cleared(self) -> bool:
        return not (len(self.copies) or len(self.relabellings.columns) or len(self.curves.columns))

    def add(self, feature: ColumnData, target: ColumnData, part: Rows, rows: Rows) -> None:
        grid = as_numbers(feature, part)
        if len(columns := self.relabellings.columns):
            classes, ones = cell_hashes(target, part), np.ones(len(grid), np.int64)
            later = _Relabellings(columns, classes, ones, grid[:, columns])
            self.relabellings = self.relabellings.joined(later)
        if not (is_number(target.type) or target.type.dtype == "null"):
            self.copies, self.curves.columns = self.copies[:0], self.copies[:0]
            self.curves.grid = self.curves.grid[:, :0]
            return
        targets = as_numbers(target, part)
        self.copies = self.copies[_are_equal(grid[:, self.copies], targets)]
        if len(known := np.flatnonzero(~np.isnan(targets))):
            columns, targets = self.curves.columns, targets[known, 0]
            self.low, self.high = min(self.low, targets.min()), max(self.high, targets.max())
            source_rows = positions(within(rows, part))[known]
            self.curves = self.curves.joined(
                _Curves(columns, targets, grid[:, columns][known], source_rows)
            )

    def merge(self, later: "_Candidates", first_row: int) -> None:
        self.copies = np.intersect1d(self.copies, later.copies)
        self.relabellings = self.relabellings.joined(later.relabellings)
        self.curves = self.curves.joined(replace(later.curves, rows=later.curves.rows + first_row))
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)

    def leaking(self, width: int) -> dict[int, str]:
        """How each column gives the target away."""
        relations = {
            column: f"{direction} steadily with" for column, direction in self.curves.leaking()
        }
        sizes = self.relabellings.sizes[self.relabellings.classes != MISSING].tolist()
        if 2 <= len(sizes) <= sum(sizes) / 2 and chance_of_split(sizes) < math.log(0.01 / width):
            relations |= dict.fromkeys(self.relabellings.columns.tolist(), "is a relabelling of")
        if self.low < self.high:
            relations |= dict.fromkeys(self.copies.tolist(), "is a copy of")
        return relations


def as_numbers(data: ColumnData, rows: Rows) -> Array:
    """The rows as a matrix of float64, with NaN for all that is missing or infinite."""
    chunk = data.chunk(rows)
    grid = np.full((chunk.rows, data.type.width), np.nan)
    grid[~chunk.missing] = chunk.real_values().reshape(-1, data.type.width)
    grid[np.isinf(grid)] = np.nan
    return grid


class NumericLeaks(Check):
    def __init__(self) -> None:
        self._candidates: dict[tuple[ColumnId, ColumnId, int], _Candidates] = {}
        self._rows = 0

    def update(self, table: Table) -> None:
        if not (table.rows and table.is_aligned and table.targets):
            return
        self._rows += table.rows
        features = typed_columns(table.features)
        for (target_id, target), (name, feature) in product(
            typed_columns(table.targets).items(), features.items()
        ):
            feature_type = feature.type
            if feature.key == target.key or not (
                is_matrix(feature_type) or (is_number(feature_type) and is_number(target.type))
            ):
                continue
            if (candidates := self._candidates.get((name, target_id, feature_type.width))) is None:
                candidates = self._candidates[name, target_id, feature_type.width] = _Candidates.of(
                    feature_type.width
                )
            for part in _runs(feature.data):
                if candidates.are_cleared:
                    break
                with np.errstate(all="ignore"):
                    candidates.add(feature.data, target.data, part, table.positions)

    def merge(self, later: "NumericLeaks", first_row: int = 0) -> None:
        self._rows += later._rows
        for name, candidates in later._candidates.items():
            with np.errstate(all="ignore"):
                self._candidates.setdefault(name, _Candidates.of(name[2])).merge(
                    candidates, first_row
                )

    def findings(self, context: Context) -> Iterator[Finding]:
        # An id is reported as such, even if the rows are sorted by the target.
        ids = {
            location
            for column in context.findings_of(IdColumns)
            for location in locations_of(column)
        }
        reported = {leak.keys for leak in context.check(Leaks).leaks(context) if leak}
        for ((_, key, _), (_, target, _), width), candidates in self._candidates.items():
            is_new = (key, target) not in reported and context.untyped.isdisjoint((key, target))
            if not (is_new and is_judged_as_numbers(key, context.schema)):
                continue
            relations = {
                location: relation
                for column, relation in sorted(candidates.leaking(width).items())
                if (location := Location(key, column if width > 1 else None)) not in ids
                or "copy" in relation
            }
            if not relations:
                continue
            (first, relation), *others = relations.items()
            message = (
                f"the feature {place(key, first.column)} {relation} the target {quote(target)}"
            )
            if "steadily" in relation:
                message += ", without exception"
            if others:
                more = places(key, [location.column or 0 for location, _ in others])
                message += f"; {more} {'gives' if len(others) == 1 else 'give'} it away too"
            yield leak_finding(message, [key], target, self._rows, relations)


def _runs(data: ColumnData) -> Iterator[Rows]:
    """Ever longer runs of rows, since a few rows clear nearly all columns."""
    start = 0
    while start < data.length:
        stop = min(max(16 * start, _FIRST_ROWS), data.length)
        yield from sized_slices([data], slice(start, start := stop))
