"""Windows of a series that overlap the training windows, as after a random split of them.

Such a window is a shifted copy of others. It holds the end of an earlier training window, and the
start of a later one. After a split by time, only one of the two is ever the case.

Runs of steps are compared by their hashes. The training side keeps two for each row, of its first
and of its last steps. The other side looks those up at every offset of its first rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import sized_slices
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, names
from nbfeed.stats.chance import find_sorted

_MIN_LENGTH, _MAX_RUN, _MAX_CHANNELS = 3, 32, 4
_MAX_TRAINING_ROWS, _MAX_OTHER_ROWS, _MAX_OTHER_STEPS = 1 << 21, 2000, 1 << 18
_MIN_ROWS, _MIN_SHARE, _TIMES_CHANCE = 3, 0.25, 4
_BASE = np.uint64(0x9E3779B97F4A7C15)
_INVERSE_BASE = np.uint64(pow(int(_BASE), -1, 1 << 64))

_ADVICE = (
    "split the series by time first, and then cut windows, or use feed.window(...).split(...): "
    "the model has been trained on these targets, so its scores are too good"
)


@dataclass(frozen=True)
class _Layout:
    """Features that may be windows of `length` steps, on their first (0) or last (-1) axis."""

    keys: tuple[str, ...]
    axis: int
    length: int

    @property
    def run(self) -> int:
        return min((self.length + 1) // 2, _MAX_RUN)


@dataclass
class _Hashes:
    """Each row's first and last run on the training side, or each of its steps on the other."""

    parts: list[Array] = field(default_factory=list)
    rows: int = 0


class WindowHashes:
    """What one side keeps for the search."""

    def __init__(self, *, is_training: bool) -> None:
        self._is_training, self.rows = is_training, 0
        self.layouts: dict[_Layout, _Hashes] = {}

    def update(self, table: Table) -> None:
        """Add the next rows, `table`."""
        for layout, columns in _layouts(table):
            hashes = self.layouts.setdefault(layout, _Hashes())
            if hashes.rows != self.rows:  # it is full, or earlier rows had another layout
                continue
            wanted = slice(0, min(table.rows, self._limit(layout) - hashes.rows))
            ends = np.r_[: layout.run, layout.length - layout.run : layout.length]
            for rows in sized_slices([column.data for column in columns], wanted):
                cells = [column.data.chunk(rows) for column in columns]
                steps = _step_hashes(cells, layout, ends if self._is_training else slice(None))
                if self._is_training:
                    steps = steps.reshape(len(steps), 2, layout.run) @ _powers(layout.run)
                hashes.parts.append(steps)
                hashes.rows += len(steps)
        self.rows += table.rows

    def merge(self, later: "WindowHashes") -> None:
        """Add the hashes of later rows."""
        for layout, theirs in later.layouts.items():
            hashes = self.layouts.setdefault(layout, _Hashes())
            if hashes.rows == self.rows and hashes.rows < self._limit(layout):
                hashes.parts += theirs.parts
                hashes.rows += theirs.rows
        self.rows += later.rows

    def _limit(self, layout: _Layout) -> int:
        if self._is_training:
            return _MAX_TRAINING_ROWS
        return min(max(_MAX_OTHER_STEPS // layout.length, 4 * _MIN_ROWS), _MAX_OTHER_ROWS)


def window_findings(train: WindowHashes, other: WindowHashes) -> Iterator[Finding]:
    """A `split-overlap`, if many of the other side's rows lie between training windows."""
    for layout, hashes in other.layouts.items():
        if not (hashes.rows and train.layouts.get(layout, _Hashes()).rows):
            continue
        ends, steps = np.concatenate(train.layouts[layout].parts), np.concatenate(hashes.parts)
        if len(rows := _rows_between(np.sort(ends[:, 0]), np.sort(ends[:, 1]), steps, layout.run)):
            first = "first " if len(steps) < other.rows else ""
            message = (
                f"{len(rows):,} of the other data's {first}{counted(len(steps), 'row')} are "
                f"windows of {names(layout.keys)} that overlap training windows on both sides"
            )
            yield finding(
                "split-overlap", message, _ADVICE, keys=layout.keys, count=len(rows), rows=rows
            )
            return


def overlapping_lengths(train: WindowHashes) -> dict[str, int]:
    """The length of each feature whose training rows are windows that overlap one another."""
    for layout, hashes in train.layouts.items():
        if hashes.rows:
            heads, tails = np.concatenate(hashes.parts).T
            shared = _are_among(np.sort(tails[heads != tails]), np.asarray(pd.unique(heads)))
            if np.count_nonzero(shared) > len(heads) / 2:
                return dict.fromkeys(layout.keys, layout.length)
    return {}


def windows_left_out(train: WindowHashes) -> Iterator[str]:
    """An entry for `left_out`, if the training side was too long to keep."""
    if any(_MAX_TRAINING_ROWS <= hashes.rows < train.rows for hashes in train.layouts.values()):
        yield f"overlapping windows after the first {_MAX_TRAINING_ROWS:,} training rows"


def _rows_between(heads: Array, tails: Array, steps: Array, run: int) -> Array:
    """The rows that overlap an earlier and a later training window, unless chance explains that."""

    def runs_of(steps: Array) -> tuple[Array, Array, Array]:
        hashes = _run_hashes(steps, run)
        starts = steps[:, : hashes.shape[1]]
        varies = hashes != starts * _powers(run).sum()  # a run of zeros matches anywhere
        is_head, is_tail = (_are_among(known, hashes) & varies for known in (heads, tails))
        return is_head[:, 1:].any(1), is_tail[:, :-1].any(1), is_head[:, 0] | is_tail[:, -1]

    has_later, has_earlier, is_unshifted = runs_of(steps)
    rows = np.flatnonzero(has_later & has_earlier)
    if len(rows) < max(_MIN_ROWS, _MIN_SHARE * len(steps)):
        return rows[:0]
    # Runs that match by chance match backwards too. Those of a template also match with no shift.
    backwards = np.logical_and(*runs_of(steps[:, ::-1])[:2])
    by_chance = max(backwards.sum(), is_unshifted.sum())
    return rows if len(rows) >= _TIMES_CHANCE * by_chance else rows[:0]


def _run_hashes(steps: Array, run: int) -> Array:
    """The sum of each `run` steps of each row times `_powers(run)`, from running totals."""
    length = steps.shape[1]
    totals = np.zeros((len(steps), length + 1), np.uint64)
    np.cumsum(steps * _powers(length), axis=1, out=totals[:, 1:])
    inverses = np.cumprod(np.r_[np.uint64(1), np.full(length - run, _INVERSE_BASE)])
    return np.asarray((totals[:, run:] - totals[:, :-run]) * inverses)


def _are_among(known: Array, hashes: Array) -> Array:
    """Which `hashes` are in the sorted `known`. A table of first bits spares most a search."""
    shift = np.uint64(64 - min(len(known).bit_length() + 4, 24))
    is_used = np.zeros(1 << (64 - int(shift)), bool)
    is_used[known >> shift] = True
    matches: Array = is_used.take((hashes >> shift).view(np.int64))
    matches[matches] = find_sorted(known, hashes[matches])[0]
    return matches


def _layouts(table: Table) -> Iterator[tuple[_Layout, list[Column]]]:
    """For each axis that could be time, the features that have its most common length."""
    columns = [
        column
        for column in (table.features if table.is_aligned else ())
        if len(column.type.shape) in (1, 2)
        and column.data.fault is None
        and column.type.numpy.kind in "biufM"
        and not (column.type.ragged or column.type.has_missing or column.type.width == 0)
    ]
    for axis in (0, -1) if any(len(column.type.shape) == 2 for column in columns) else (0,):
        lengths = Counter(column.type.shape[axis] or 0 for column in columns)
        if usable := [length for length in lengths if length >= _MIN_LENGTH]:
            length = max(usable, key=lambda length: (lengths[length], length))
            alike = sorted(
                (c for c in columns if c.type.shape[axis] == length), key=lambda c: c.key
            )
            yield _Layout(tuple(column.key for column in alike), axis, length), alike


def _step_hashes(chunks: list[Chunk], layout: _Layout, places: Rows) -> Array:
    """A hash of each row's steps at these places, over a few channels of each column."""
    total = np.zeros((1, 1), np.uint64)
    for chunk in chunks:
        values = chunk.values.view(np.int64) if chunk.type.is_time else chunk.values
        if layout.axis == 0:
            cells = values.reshape(chunk.rows, layout.length, -1)
        else:
            cells = values.reshape(chunk.rows, -1, layout.length).swapaxes(1, 2)
        channels = cells.shape[2]
        for channel in range(0, channels, -(-channels // _MAX_CHANNELS)):
            bits = cells[:, places, channel].astype(np.float64).view(np.uint64)
            total = (total ^ bits ^ (bits >> np.uint64(32))) * _BASE
    return total ^ (total >> np.uint64(29))


def _powers(count: int) -> Array:
    return np.cumprod(np.full(count, _BASE))
