"""Value counts that also keep the first rows of each value, for findings to point at."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.columns import Array, Rows
from nbfeed.columns.data import positions, within
from nbfeed.findings import SHOWN_ROWS
from nbfeed.stats.counts import Counts, add_counts, factorize


def grouped_rows(groups: Array, count: int) -> tuple[Array, Array]:
    """The size of each of `count` groups, and its first few indices in `groups`, padded with -1."""
    sizes = np.bincount(groups, minlength=count)
    order = np.argsort(groups.astype(np.uint16) if count < 2**16 else groups, kind="stable")
    ranks = np.arange(SHOWN_ROWS)
    indices = (np.cumsum(sizes) - sizes)[:, None] + ranks
    return sizes, np.where(ranks < sizes[:, None], order.take(indices, mode="clip"), -1)


def first_rows(earlier: Array, later: Array) -> Array:
    """Merge the `earlier` and `later` indices from `grouped_rows`, and keep the first few."""
    both = np.concatenate([earlier, later], axis=1)
    return np.take_along_axis(both, np.argsort(both < 0, axis=1, kind="stable")[:, :SHOWN_ROWS], 1)


@dataclass
class ValueCounts:
    """Each distinct value, with its count and its first rows.

    It gives up past `max_values` distinct values, but not before it has counted `min_rows` rows,
    which are enough to tell how often values repeat.
    """

    max_values: int
    min_rows: int = 0
    values: Any = None
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: Array = field(default_factory=lambda: np.zeros((0, SHOWN_ROWS), np.int64))
    has_given_up: bool = False

    def add(self, cells: Any, rows: Rows) -> None:
        """Count the Arrow array `cells`, except nulls. `rows` are their positions in the source."""
        if cells.null_count:
            rows = within(rows, np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False)))
        self.add_factorized(*factorize(cells), rows)

    def add_factorized(self, counts: Counts, codes: Array, rows: Rows) -> None:
        """Add the result of `factorize` for the cells at these `rows` of the source."""
        if not len(codes) or (indices := self._add_counts(counts)) is None:
            return
        # Rows are looked up only for values that have too few so far, and soon none has.
        if (needs_rows := self.rows[indices, -1] < 0).any():
            # Common values have all their first rows near the top, so the rest need no sorting.
            head = codes[: 4 * SHOWN_ROWS * len(indices)]
            in_head = np.bincount(head, minlength=len(indices))
            is_short = needs_rows & (in_head < np.minimum(counts.counts, SHOWN_ROWS))
            picked = np.flatnonzero(needs_rows[head])
            if is_short.any():
                picked = np.r_[picked, len(head) + np.flatnonzero(is_short[codes[len(head) :]])]
            firsts = grouped_rows(codes[picked], len(indices))[1][needs_rows]
            self._add_rows(indices[needs_rows], firsts, positions(within(rows, picked[firsts])))

    def merge(self, later: "ValueCounts", first_row: int = 0) -> None:
        """Add the counts of `later` rows, whose positions count from `first_row`."""
        if later.values is not None:
            indices = self._add_counts(Counts(later.values, later.counts))
            if indices is not None:
                self._add_rows(indices, later.rows, later.rows + first_row)
        self.has_given_up |= later.has_given_up

    def _add_counts(self, new: Counts) -> Array | None:
        """Add counts, and return their values' indices in `values`, or None if it has given up."""
        old = Counts(new.values[:0] if self.values is None else self.values, self.counts)
        self.has_given_up |= old.values.type != new.values.type
        if self.has_given_up:
            return None
        total, (_, indices) = add_counts([old, new])
        self.values, self.counts = total.values, total.counts
        if added := len(total.counts) - len(old.counts):
            self.rows = np.concatenate([self.rows, np.full((added, SHOWN_ROWS), -1)])
        self.has_given_up = len(self.values) > self.max_values and total.count >= self.min_rows
        return indices

    def _add_rows(self, indices: Array, firsts: Array, rows: Array) -> None:
        """Append rows to the values at `indices`, except where `firsts` is the padding, -1."""
        new_rows = np.where(firsts < 0, -1, rows.astype(int))
        self.rows[indices] = first_rows(self.rows[indices], new_rows)

    def matching_rows(self, indices: Iterable[int]) -> MatchingRows:
        """The rows that hold any of the values at these `indices`."""
        selected = list(indices)
        rows = np.sort(self.rows[selected], axis=None)
        return MatchingRows(int(self.counts[selected].sum()), rows[rows >= 0][:SHOWN_ROWS].tolist())
