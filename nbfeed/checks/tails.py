"""The two lowest and two highest values of many columns, with their counts and first rows.

They may be codes for "no value". Counting takes several passes, so it is skipped for an end that a
sample shows to be close to other values.
"""

from dataclasses import dataclass

import numpy as np

from nbfeed.checks.matrices import reduced
from nbfeed.checks.value_counts import first_rows
from nbfeed.columns import Array, Rows
from nbfeed.columns.data import within
from nbfeed.findings import SHOWN_ROWS

_CODES_PER_END = 2
_MIN_POSITIVE_CODE = 9


@dataclass
class Tail:
    """The lowest values of each column that may be codes. The highest are kept negated.

    `values` and `counts` have a row for each place from the end, with NaN and 0 where it is empty.
    `rows` has their first rows, padded with -1. `inner` is the lowest of all other values.
    """

    values: Array
    counts: Array
    rows: Array
    inner: Array

    @classmethod
    def of(cls, grid: Array, sign: int, core: Array, rows: Rows) -> "Tail":
        """The low tail if `sign` is 1, or the high one if it is -1. `core` is from `core_of`.

        For a single column, the core must be of this grid's own rows.
        """
        shape = _CODES_PER_END, grid.shape[1]
        inner = sign * reduced(np.fmin if sign > 0 else np.fmax, grid).astype(np.float64)
        tail = cls(
            np.full(shape, np.nan),
            np.zeros(shape, np.int64),
            np.full((*shape, SHOWN_ROWS), -1),
            inner,
        )
        columns = np.flatnonzero(np.isinf(inner) | _may_be_code(inner, sign, core))
        if not len(columns):
            return tail
        if grid.shape[1] == 1 and not np.isnan(edge := core[0 if sign > 0 else 1, 0]):
            outer = np.flatnonzero(grid <= edge if sign > 0 else grid >= edge)
            grid, rows = grid[outer], within(rows, outer)
        rest = np.multiply(grid.T[columns], sign, dtype=np.float64, order="C")
        rest[np.isinf(rest)] = np.nan
        inner[columns] = np.fmin.reduce(rest, axis=1)
        for level in range(_CODES_PER_END):
            is_open = _may_be_code(inner[columns], sign, core[:, columns])
            if not is_open.all():
                columns, rest = columns[is_open], rest[is_open]
            matches = rest == inner[columns, None]
            rest = np.where(matches, np.nan, rest)
            tail.values[level, columns] = inner[columns]
            tail.counts[level, columns] = [np.count_nonzero(line) for line in matches]
            tail.rows[level, columns] = _first_matches(matches, rows)
            inner[columns] = np.fmin.reduce(rest, axis=1)
        return tail

    def joined(self, later: "Tail", first_row: int) -> "Tail":
        inner = np.fmin(self.inner, later.inner)
        if not (self.counts.any() or later.counts.any()):
            return Tail(self.values, self.counts, self.rows, inner)
        values = np.concatenate([self.values, later.values])
        counts = np.concatenate([self.counts, later.counts])
        rows = np.concatenate([self.rows, np.where(later.rows < 0, -1, later.rows + first_row)])
        values[values >= inner] = np.nan  # the other part has shown them to be ordinary
        tail = Tail(self.values.copy(), self.counts.copy(), self.rows.copy(), inner)
        for level in range(_CODES_PER_END):
            tail.values[level] = np.fmin.reduce(values)
            matches = values == tail.values[level]
            tail.counts[level] = (counts * matches).sum(axis=0)
            listed = np.where(matches[..., None], rows, -1)
            tail.rows[level] = first_rows(listed[0], np.concatenate(listed[1:], axis=1))
            values[matches] = np.nan
        tail.inner = np.fmin(inner, np.fmin.reduce(values))
        return tail


def _first_matches(matches: Array, rows: Rows) -> Array:
    """The first few of the `rows` for each line of `matches`, which is overwritten."""
    lines, firsts = np.arange(len(matches)), []
    for _ in range(SHOWN_ROWS):
        first = matches.argmax(axis=1)
        firsts.append(
            np.where(matches[lines, first], np.asarray(within(rows, first), np.int64), -1)
        )
        matches[lines, first] = False
    return np.stack(firsts, axis=1)


def core_of(sample: Array) -> Array:
    """Each column's low and high without its outermost values, so that no code lies between.

    They are NaN if too few values differ. A third row has the sample's highest value.
    """
    ranked = np.sort(sample, axis=0)
    if len(ranked) <= 2 * _CODES_PER_END:
        return _core_with_ties(ranked)
    core = ranked[[_CODES_PER_END, -1 - _CODES_PER_END, -1]]
    ends = ranked[: _CODES_PER_END + 1], ranked[-1 - _CODES_PER_END :]
    if (has_ties := ~(np.diff(ends, axis=1) > 0).all(axis=(0, 1))).any():  # or NaN
        core[:, has_ties] = _core_with_ties(ranked[:, has_ties])
    return core


def _core_with_ties(ranked: Array) -> Array:
    ranks = np.cumsum(np.diff(ranked, axis=0, prepend=ranked[:1]) > 0, axis=0)
    is_inner = (ranks >= _CODES_PER_END) & (ranks <= ranks[-1] - _CODES_PER_END)
    inner = np.where(is_inner, ranked, np.nan)
    return np.array([np.fmin.reduce(inner), np.fmax.reduce(inner), np.fmax.reduce(ranked)])


def _may_be_code(ends: Array, sign: int, core: Array) -> Array:
    """Whether each end of a tail may prove to be a code. More rows can only bring it closer."""
    values, (low, high, highest) = sign * ends, core
    gaps = low - values if sign > 0 else values - high
    is_close = (gaps <= 2 * (high - low)) & ~((values < 0) & (low >= 0))
    is_small = (values > 0) & (values < _MIN_POSITIVE_CODE)
    is_small |= (values == 0) & ((sign < 0) | ((highest > 0) & (highest < _MIN_POSITIVE_CODE)))
    return np.asarray(np.isfinite(values) & ~(is_close | is_small))
