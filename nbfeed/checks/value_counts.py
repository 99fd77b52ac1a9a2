"""How often each value occurs, and in which rows it occurs first."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.checks.tally import Hits
from nbfeed.columns import Array, Rows
from nbfeed.columns.data import positions, within
from nbfeed.findings import SHOWN_ROWS


def grouped_rows(groups: Array, count: int) -> tuple[Array, Array]:
    """The size of each of `count` groups, and its first few places in `groups`, filled with -1."""
    sizes = np.bincount(groups, minlength=count)
    order = np.argsort(groups.astype(np.uint16) if count < 2**16 else groups, kind="stable")
    ranks = np.arange(SHOWN_ROWS)
    at = (np.cumsum(sizes) - sizes)[:, None] + ranks
    return sizes, np.where(ranks < sizes[:, None], order.take(at, mode="clip"), -1)


def first_rows(earlier: Array, later: Array) -> Array:
    """Two results of `grouped_rows` as one."""
    both = np.concatenate([earlier, later], axis=1)
    return np.take_along_axis(both, np.argsort(both < 0, axis=1, kind="stable")[:, :SHOWN_ROWS], 1)


@dataclass
class ValueCounts:
    """Each distinct value with its count and its first rows. It gives up past `most` values.

    It counts `fewest_rows` rows before it does, so that those can tell how often values repeat.
    """

    most: int
    fewest_rows: int = 0
    values: Any = None
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: Array = field(default_factory=lambda: np.zeros((0, SHOWN_ROWS), np.int64))
    has_given_up: bool = False

    def add(self, cells: Any, rows: Rows) -> None:
        """`cells` is an Arrow array, whose nulls do not count."""
        if cells.null_count:
            kept = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
            cells, rows = cells.drop_null(), within(rows, kept)
        if not len(cells):
            return
        encoded = cells.dictionary_encode()
        if (at := self._places(encoded.dictionary)) is None:
            return
        groups = encoded.indices.to_numpy()
        # Rows are looked up only for values that have too few so far, and soon none has.
        if (wants := self.counts[at] < SHOWN_ROWS).any():
            picked = np.flatnonzero(wants[groups])
            firsts = grouped_rows(groups[picked], len(at))[1][wants]
            self._add_rows(at[wants], firsts, positions(within(rows, picked[firsts])))
        self._count(at, np.bincount(groups, minlength=len(at)))

    def merge(self, later: "ValueCounts", first_row: int = 0) -> None:
        if later.values is not None and (at := self._places(later.values)) is not None:
            self._add_rows(at, later.rows, later.rows + first_row)
            self._count(at, later.counts)
        self.has_given_up |= later.has_given_up

    def _count(self, at: Array, counts: Array) -> None:
        self.counts[at] += counts
        self.has_given_up = len(self.values) > self.most and self.counts.sum() >= self.fewest_rows

    def _places(self, values: Any) -> Array | None:
        """Where these distinct values are among its own, which gain the new ones."""
        ours = values[:0] if self.values is None else self.values
        self.has_given_up |= ours.type != values.type
        if self.has_given_up:
            return None
        encoded = pa.concat_arrays([ours, values]).dictionary_encode()
        self.values = encoded.dictionary
        if added := len(self.values) - len(ours):
            self.counts = np.concatenate([self.counts, np.zeros(added, np.int64)])
            self.rows = np.concatenate([self.rows, np.full((added, SHOWN_ROWS), -1)])
        return np.asarray(encoded.indices.to_numpy()[len(ours) :], np.intp)

    def _add_rows(self, at: Array, firsts: Array, rows: Array) -> None:
        """`firsts` is -1 where `rows` is only filling."""
        self.rows[at] = first_rows(self.rows[at], np.where(firsts < 0, -1, rows.astype(int)))

    def hits(self, places: Iterable[int]) -> Hits:
        """The rows that hold these of its values."""
        listed = list(places)
        rows = np.sort(self.rows[listed], axis=None)
        return Hits(int(self.counts[listed].sum()), rows[rows >= 0][:SHOWN_ROWS].tolist())
