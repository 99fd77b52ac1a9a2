"""Leaks that are linear: the target with noise, inside a window, or as a sum of features.

They are judged on the first few thousand rows, so their cost does not grow with the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.columns import typed_columns
from nbfeed.checks.leaks import Leaks, leak_finding
from nbfeed.checks.matrices import is_matrix, is_sequence
from nbfeed.checks.numeric_leaks import NumericLeaks, as_numbers
from nbfeed.checks.sums import signs_of_sum
from nbfeed.columns import Array, Table
from nbfeed.findings import Finding, Location
from nbfeed.findings.catalogue import with_traits
from nbfeed.findings.wording import joined, printable, quote
from nbfeed.schema.fields import Schema
from nbfeed.schema.types import ColumnType

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 30, 4096, 1 << 20
_MAX_WIDTH = 8192
_MAX_TARGET_COLUMNS = 16  # an overlap shows in a horizon's first steps
_SCREENED_ROWS = 64
_MAX_NEAR_COLUMNS = 4
_MIN_UNUSUAL_ROWS = 10  # that differ from a target's median, lest a rare class match by chance

# The size of the difference, as a share of the target's standard deviation.
_EXACT = 1e-5
_MAX_NOISE = 0.04
_MAX_NOISE_IF_RESCALED = 0.005


@dataclass(frozen=True)
class _Element:
    """One number of each cell: the flat `index` into a cell of this `shape`."""

    key: str
    shape: tuple[int, ...]
    index: int

    @property
    def position(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.shape))) if self.shape else ()

    @property
    def is_whole_cell(self) -> bool:
        return np.prod(self.shape).item() == 1

    @property
    def location(self) -> Location:
        return Location(self.key, None if self.is_whole_cell or len(self.shape) > 1 else self.index)

    def __str__(self) -> str:
        if self.is_whole_cell:
            return quote(self.key)
        return f"{printable(self.key[:80])}[:, {', '.join(map(str, self.position))}]"


class LinearLeaks(Check):
    def __init__(self) -> None:
        self._parts: list[dict[str, Array]] = []
        self._sampled_rows, self._max_rows = 0, _MAX_ROWS

    def update(self, table: Table) -> None:
        if self._sampled_rows >= self._max_rows or not (table.rows and table.is_aligned):
            return
        columns = [c for c in typed_columns(table.columns).values() if _has_numbers(c.type)]
        if not any(column.field.target for column in columns):
            columns = []
        width = sum(column.type.width for column in columns)
        self._max_rows = min(max(_MAX_CELLS // max(width, 1), _SCREENED_ROWS), self._max_rows)
        rows = slice(0, min(table.rows, self._max_rows - self._sampled_rows))
        if rows.stop > 0 and columns:
            self._parts.append({column.key: as_numbers(column.data, rows) for column in columns})
            self._sampled_rows += rows.stop

    def merge(self, later: "LinearLeaks", first_row: int = 0) -> None:
        self._max_rows = min(self._max_rows, later._max_rows)
        if self._sampled_rows < self._max_rows:
            self._parts += later._parts
            self._sampled_rows += later._sampled_rows

    def findings(self, context: Context) -> Iterator[Finding]:
        schema = context.schema
        if self._sampled_rows < _MIN_ROWS or len(set(schema)) < len(schema):
            return
        grids = {key: self._grid(key, schema) for key in schema if _is_judged(key, context)}
        elements = [e for key in schema.features if key in grids for e in _elements(key, schema)]
        if not elements:
            return
        features = np.hstack([grids[key] for key in schema.features if key in grids])
        others = (*context.findings_of(Leaks), *context.findings_of(NumericLeaks))
        for key in schema.targets:
            reported = {leak.keys[0] for leak in others if leak.keys[1] == key}
            for target in _elements(key, schema)[:_MAX_TARGET_COLUMNS] if key in grids else ():
                values = grids[key][:, target.index]
                known = ~np.isnan(values)
                sample = _Sample(
                    elements,
                    features if known.all() else features[known],
                    target,
                    values[known],
                    context.rows,
                )
                with np.errstate(all="ignore"):
                    leaks = sample.leaks(schema) if sample.is_informative else []
                for leak in leaks:
                    if reported.isdisjoint(leak.keys):
                        reported.add(leak.keys[0])
                        yield leak

    def _grid(self, key: str, schema: Schema) -> Array:
        """The key's sampled rows, with NaN for parts that lack it."""
        width, grids = schema[key].type.width, []
        for part in self._parts:
            grid = part.get(key, np.zeros((0, 0)))
            rows = len(next(iter(part.values())))
            grids.append(grid if grid.shape[1] == width else np.full((rows, width), np.nan))
        return np.concatenate(grids)[: self._max_rows]


def _has_numbers(column_type: ColumnType) -> bool:
    if column_type.ragged or column_type.dtype == "null" or column_type.numpy.kind not in "biuf":
        return False
    is_pixels = column_type.dtype == "uint8" and column_type.width > _SCREENED_ROWS
    return 0 < column_type.width <= _MAX_WIDTH and not is_pixels


def _is_judged(key: str, context: Context) -> bool:
    schema = context.schema
    column_type = schema[key].type
    if key in context.untyped or not _has_numbers(column_type):
        return False
    if key in schema.targets and len(column_type.shape) > 2:  # an image, to be restored
        return False
    return not (column_type.shape and is_sequence(key, schema))


def _elements(key: str, schema: Schema) -> list[_Element]:
    shape = tuple(length or 0 for length in schema[key].shape)
    return [_Element(key, shape, index) for index in range(schema[key].type.width)]


@dataclass(frozen=True)
class _Fit:
    """How a feature matches a target. `errors` are in the target's units, and NaN if unknown."""

    column: int
    errors: Array
    size: float  # of the errors, as a share of the target's standard deviation
    is_rescaled: bool


@dataclass(frozen=True)
class _Sample:
    """One target's known `values`, and the `features` of those rows, a column for each element."""

    elements: list[_Element]
    features: Array
    target: _Element
    values: Array
    total_rows: int

    @property
    def is_informative(self) -> bool:
        if len(self.values) < _MIN_ROWS:
            return False
        return bool((self.values != np.median(self.values)).sum() >= _MIN_UNUSUAL_ROWS)

    def leaks(self, schema: Schema) -> list[Finding]:
        fits = [fit for column in self._near_columns() if (fit := self._fit(column))]
        leaks = [self._finding(fit, schema) for fit in fits if self._is_leak(fit, fits, schema)]
        return list(self._sums()) if self.target.is_whole_cell and not leaks else leaks

    def _near_columns(self) -> list[int]:
        """The few columns that correlate best with the target, going by a few rows."""
        spread = np.linspace(0, len(self.values) - 1, _SCREENED_ROWS).astype(int)
        rows = np.r_[spread, self.values.argmin(), self.values.argmax()]
        x = self.features[rows]
        known = ~np.isnan(x)
        y = np.where(known, self.values[rows, None], 0)
        x, y = ((a - a.sum(0) / known.sum(0)) * known for a in (np.where(known, x, 0), y))
        shares = (x * y).sum(0) ** 2 / ((x * x).sum(0) * (y * y).sum(0))
        near = np.flatnonzero((shares > 0.98) & (known.sum(0) > _MIN_UNUSUAL_ROWS))
        return list(near[np.argsort(-shares[near], kind="stable")][:_MAX_NEAR_COLUMNS].tolist())

    def _fit(self, column: int) -> _Fit | None:
        x = self.features[:, column]
        known = ~np.isnan(x)
        y = self.values[known]
        if len(y) < _MIN_ROWS or (y != np.median(y)).sum() < _MIN_UNUSUAL_ROWS:
            return None
        plain = x - self.values
        centred = x - x[known].mean()
        slope = centred[known] @ (y - y.mean()) / (centred[known] @ centred[known])
        rescaled = slope * centred + y.mean() - self.values
        sizes = [float(np.sqrt(np.mean(e[known] ** 2)) / y.std()) for e in (plain, rescaled)]
        if sizes[0] <= max(2 * sizes[1], _EXACT):
            return _Fit(column, plain, sizes[0], is_rescaled=False)
        return _Fit(column, rescaled, sizes[1], is_rescaled=True)

    def _is_leak(self, fit: _Fit, fits: list[_Fit], schema: Schema) -> bool:
        element = self.elements[fit.column]
        if not fit.size <= (_MAX_NOISE_IF_RESCALED if fit.is_rescaled else _MAX_NOISE):
            return False
        if _is_by_design(element, self.target):
            return False
        if fit.size > _EXACT:
            return not self._is_a_neighbouring_step(fit, fits)
        # The other checks of leaks see every row, and so judge exact ones where they can.
        is_judged_elsewhere = element.is_whole_cell or is_matrix(schema[element.key].type)
        if is_judged_elsewhere and self.target.is_whole_cell:
            return False
        # Each step of a straight line is a linear function of any other.
        return not (fit.is_rescaled and sum(other.size <= _EXACT for other in fits) > 1)

    def _is_a_neighbouring_step(self, fit: _Fit, fits: list[_Fit]) -> bool:
        """Whether the feature is near the target only as a step of a series is near the next."""
        steps = np.abs(np.diff(self.values))
        errors = np.abs(fit.errors[~np.isnan(fit.errors)])
        noise = np.median(errors)
        if noise <= _EXACT * self.values.std() or noise > np.median(steps[steps > 0]) / 4:
            return True
        # Shuffled rows have no steps. But earlier steps err alike, and their errors grow slowly.
        for other in fits:
            known = ~np.isnan(fit.errors + other.errors)
            likeness = (
                np.corrcoef(fit.errors[known], other.errors[known])[0, 1] if known.sum() > 2 else 0
            )
            if other.size < 4 * fit.size and 0.4 < likeness < 0.999:
                return True
        # And one row's step is another row's target.
        x, rows = self.features[:, fit.column], len(self.values)
        matches = np.isin(x[x != self.values], self.values).sum()
        by_chance = 3 + 4 * (rows - len(np.unique(self.values)))
        return bool(matches >= min(rows / 10, max(by_chance, rows**2 / self.total_rows / 10)))

    def _finding(self, fit: _Fit, schema: Schema) -> Finding:
        element = self.elements[fit.column]
        relation = "is a rescaled copy of" if fit.is_rescaled else "is a copy of"
        message = f"the feature {element} {relation} the target {self.target}"
        if fit.size > _EXACT:
            message += f", but for noise of {fit.size * 100:.2g}% of its standard deviation"
        leak = leak_finding(
            message + self._scope,
            [element.key],
            self.target.key,
            self.total_rows,
            [element.location],
        )
        if element.is_whole_cell or (len(element.shape) == 1 and self.target.is_whole_cell):
            return leak
        advice = "end each window before the target's first step, or take that column out of it"
        return with_traits(replace(leak, help=advice), remedies=())

    @property
    def _scope(self) -> str:
        is_partial = len(self.values) < self.total_rows
        return f" (judged on {len(self.values):,} of the rows)" if is_partial else ""

    def _sums(self) -> Iterator[Finding]:
        """The finding, if adding and subtracting features gives the target."""
        if (signs := signs_of_sum(self.features, self.values)) is None:
            return
        terms = np.flatnonzero(signs)
        added, subtracted = (
            [str(self.elements[n]) for n in terms if signs[n] == sign] for sign in (1, -1)
        )
        formula = f"the sum of {joined(added, 4)}" if len(added) > 1 else "".join(added) or "0"
        if subtracted:
            formula += f" minus {joined(subtracted, 4)}"
        elements = [self.elements[n] for n in terms]
        keys = list(dict.fromkeys(element.key for element in elements))
        message = f"the target {self.target} is {formula}{self._scope}"
        leak = leak_finding(
            message,
            keys,
            self.target.key,
            self.total_rows,
            dict.fromkeys(e.location for e in elements),
        )
        # One of the terms may well be known in time, so no button drops them all.
        advice = "drop from x each of those that is not really known before the target is"
        yield with_traits(replace(leak, help=advice), remedies=())


def _is_by_design(feature: _Element, target: _Element) -> bool:
    """Whether the target is the input itself, as for denoising, or the input one step later."""
    if target.is_whole_cell or feature.is_whole_cell:
        return False
    if np.prod(feature.shape) == np.prod(target.shape) and feature.index == target.index:
        return True
    return feature.shape[0] == target.shape[0] and feature.position[0] == target.position[0] + 1
