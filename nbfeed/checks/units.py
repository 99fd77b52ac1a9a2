"""Columns in which some rows are in another unit, such as kilograms among grams."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck, replayed
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows, growing_runs, rows_listed
from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import within
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text

MIXED_UNITS = define(
    "mixed-units",
    "warning",
    "A column of positive numbers falls into two narrow groups of at least 10 rows, and one is "
    "about 100, 1,000 or a million times the other, as with kilograms among grams.",
    example=(
        "grams = np.linspace(3000, 6000, 40).round()[np.arange(40) * 7 % 40]\n"
        'check({"mass": np.r_[grams[:25], grams[25:] / 1000]})',
        'check({"mass": grams})',
    ),
    is_grave=True,
)

_MAX_SPREAD = 10  # the largest ratio within a group, and the smallest between the two
_MIN_SPREAD = 1.2  # a group of nearly equal values is a code or a placeholder
_MIN_ROWS = 10
_FACTORS = (100, 1000, 1_000_000)
_TOLERANCE = 1.5


@dataclass
class _Group:
    low: float
    high: float
    rows: MatchingRows


@dataclass
class _Magnitudes:
    """A column's positive values, as at most two groups that lie far apart."""

    is_ruled_out: bool = False
    groups: list[_Group] = field(default_factory=list)
    new_rows: type[MatchingRows] = MatchingRows

    def update(self, column: Column, rows: Rows) -> None:
        cells = column.type
        self.is_ruled_out |= bool(cells.shape or cells.categories) or cells.numpy.kind not in "iuf"
        for run in growing_runs(column.data):
            if self.is_ruled_out:
                return
            chunk = column.data.chunk(run)
            values, is_known = chunk.values, ~chunk.blank_rows()
            if not len(known := values if is_known.all() else values[is_known]):
                continue
            low, high = float(known.min()), float(known.max())
            if not 0 < low <= high < math.inf:
                self.is_ruled_out = True
            elif high <= _MAX_SPREAD * low:
                self._add(low, high, is_known, within(rows, run))
            else:
                is_large = values > math.sqrt(low) * math.sqrt(high)
                for mask in (is_known & ~is_large, is_known & is_large):
                    part = values[mask]
                    self._add(float(part.min()), float(part.max()), mask, within(rows, run))

    def merge(self, later: "_Magnitudes", first_row: int = 0) -> None:
        self.is_ruled_out |= later.is_ruled_out
        for new in later.groups:
            reach = new.low / _MAX_SPREAD, new.high * _MAX_SPREAD
            near = [g for g in self.groups if g.high >= reach[0] and g.low <= reach[1]]
            if not near:
                self.groups.append(_Group(new.low, new.high, self.new_rows()))
            group = near[0] if near else self.groups[-1]
            group.low, group.high = min(group.low, new.low), max(group.high, new.high)
            group.rows.merge(new.rows, first_row)
            self.is_ruled_out |= len(near) > 1 or group.high > _MAX_SPREAD * group.low
        self.is_ruled_out |= len(self.groups) > 2

    def _add(self, low: float, high: float, mask: Array, rows: Rows) -> None:
        (matches := self.new_rows()).add(mask, rows)
        self.merge(_Magnitudes(groups=[_Group(low, high, matches)]))

    def findings(self, key: str) -> Iterator[Finding]:
        groups = [g for g in self.groups if g.rows.count >= _MIN_ROWS]
        if self.is_ruled_out or sum(g.high >= _MIN_SPREAD * g.low for g in groups) < 2:
            return
        rare, usual = sorted(groups, key=lambda group: (group.rows.count, group.low))
        ratios = np.abs(np.log([rare.low / usual.low, rare.high / usual.high]))
        for factor in _FACTORS:
            if (np.abs(ratios - math.log(factor)) < math.log(_TOLERANCE)).all():
                problem = Text(
                    f"is {usual.low:,.6g} to {usual.high:,.6g} in {usual.rows.count:,} rows, but "
                    f"{rare.low:,.6g} to {rare.high:,.6g} in ",
                    rare.rows.where,
                )
                verb = "multiply" if rare.low < usual.low else "divide"
                advice = f"if those rows are in another unit, {verb} them by {factor:,}"
                yield rare.rows.finding(MIXED_UNITS, key, problem, advice)


def _rows_in_other_unit(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    magnitudes = replayed(_Magnitudes(new_rows=AllMatchingRows), finding, tables)
    return rows_listed(finding, (group.rows for group in magnitudes.groups))


class MixedUnits(ColumnCheck[_Magnitudes]):
    accumulator = _Magnitudes
    row_finders: ClassVar = {MIXED_UNITS.name: _rows_in_other_unit}

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, magnitudes in self.typed_items(context.schema):
            yield from magnitudes.findings(key)
