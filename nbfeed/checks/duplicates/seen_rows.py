"""The hashes of all rows so far, and the equal ones among them, in bounded memory.

A few million rows' hashes stay in memory. More go to temporary files, in buckets by first byte.
Equal hashes share a bucket, so each bucket can be searched alone.
"""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.duplicates.conflicts import are_nearly_unique, conflicting
from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import SHOWN_ROWS
from nbfeed.findings.errors import in_temporary_folder
from nbfeed.stats.hashes import mixed

MAX_ROWS_IN_MEMORY = 1 << 22
BUCKETS = 256


class SeenRows:
    """Row hashes, numbered in the order of `add`. Any call raises OSError if the disk is full."""

    def __init__(self) -> None:
        self.pending: list[tuple[Array, Array]] = []
        self._rows = self._spilled = 0
        self._files: _Spill | None = None

    def add(self, features: Array, targets: Array) -> None:
        """Add hashes. `targets` may be empty. A first part stays in memory, however large."""
        if self.pending and self._rows - self._spilled + len(features) > MAX_ROWS_IN_MEMORY:
            self._spill()
        self.pending.append((features, targets))
        self._rows += len(features)

    def results(self, rows: int) -> tuple[MatchingRows, MatchingRows]:
        """The repeats and the conflicts, each with its first row's twin as its example.

        `rows` also counts any that were not added because they are known to be unique.
        """
        if self._files is not None:
            self._spill()
            return self._files.repeats(), self._files.conflicts(rows)
        features, targets = self._joined()
        if not len(targets):
            return _repeats(features), MatchingRows()
        if not (shared := len(recurrences(features))):
            return MatchingRows(), MatchingRows()
        may_conflict = are_nearly_unique(shared, rows)
        conflicts = _conflicts(features, targets) if may_conflict else MatchingRows()
        return _repeats(_row_hashes(features, targets)), conflicts

    def _joined(self) -> tuple[Array, Array]:
        features = np.concatenate([features for features, _ in self.pending])
        if not any(len(targets) for _, targets in self.pending):
            return features, features[:0]
        return features, np.concatenate([np.resize(y, len(x)) for x, y in self.pending])

    def _spill(self) -> None:
        if self.pending:
            self._files = self._files or _Spill()
            joined, self.pending = self._joined(), []
            self._files.add(*joined, self._spilled)
            self._spilled = self._rows


class _Spill:
    """Runs of rows on disk.

    Repeats within a run are counted at once and not stored, or they could crowd one bucket.
    """

    def __init__(self) -> None:
        self._distinct, self._labelled = Buckets(2), Buckets(3)
        self._repeats, self._shared = MatchingRows(), 0

    def add(self, features: Array, targets: Array, first_row: int) -> None:
        rows, hashes = np.arange(first_row, first_row + len(features), dtype=np.uint64), features
        if len(targets):
            self._shared += len(recurrences(features))
            self._labelled.add(features, targets, rows)
            hashes = _row_hashes(features, targets)
        if (repeats := _repeats(hashes)).count:
            self._repeats = _union([self._repeats, _mapped_to(rows, repeats)])
            is_first = ~pd.Index(hashes).duplicated()
            hashes, rows = hashes[is_first], rows[is_first]
        self._distinct.add(hashes, rows)

    def repeats(self) -> MatchingRows:
        across = (_mapped_to(rows, _repeats(hashes)) for hashes, rows in self._distinct)
        return _union([self._repeats, *across])

    def conflicts(self, rows: int) -> MatchingRows:
        # If features repeat often, one bucket could hold every row, so none is read.
        if not are_nearly_unique(self._shared, rows):
            return MatchingRows()
        shared, conflicts = 0, []
        for features, targets, bucket_rows in self._labelled:
            if count := len(recurrences(features)):
                shared += count
                conflicts.append(_mapped_to(bucket_rows, _conflicts(features, targets)))
        return _union(conflicts) if are_nearly_unique(shared, rows) else MatchingRows()


class Buckets:
    """Columns of uint64 in a temporary file, grouped by the first byte of the first column."""

    @in_temporary_folder("the hashes of the rows")
    def __init__(self, width: int) -> None:
        self._width, self._file = width, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._runs: list[Array] = []  # where each bucket starts in the file, and the last ends
        weakref.finalize(self, self._file.close)

    @in_temporary_folder("the hashes of the rows")
    def add(self, *columns: Array) -> None:
        buckets = (columns[0] >> np.uint64(56)).astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        start = self._file.seek(self._runs[-1][-1] if self._runs else 0)
        for part in np.array_split(order, 16):
            data = np.stack([column[part] for column in columns], axis=1).ravel().view(np.uint8)
            while len(data):  # `tofile` would not say why it has failed
                data = data[self._file.write(data.data) :]
        sizes = np.bincount(buckets, minlength=BUCKETS) * 8 * self._width
        self._runs.append(start + starts_of(sizes))

    def __getitem__(self, bucket: int) -> Array:
        """The columns of one `bucket`, with the rows in the order in which they were added."""
        spans = (run[bucket : bucket + 2] for run in self._runs)
        parts = [self._read(start, stop) for start, stop in spans if start < stop]
        return np.concatenate([np.zeros(0, np.uint64), *parts]).reshape(-1, self._width).T

    def __iter__(self) -> Iterator[Array]:
        """The columns of each bucket that is not empty."""
        return (columns for bucket in range(BUCKETS) if (columns := self[bucket]).size)

    def _read(self, start: int, stop: int) -> Array:
        self._file.seek(start)
        return np.fromfile(self._file, np.uint64, (stop - start) // 8)


def recurrences(hashes: Array) -> Array:
    """Each hash, once for every time that it recurs."""
    ranked = np.sort(hashes)
    return np.asarray(ranked[1:][ranked[1:] == ranked[:-1]])


def _row_hashes(features: Array, targets: Array) -> Array:
    """Hashes of whole rows. Features are mixed again, or a copy of the target would cancel it."""
    return np.asarray(mixed(features) ^ targets)


def _repeats(hashes: Array) -> MatchingRows:
    if not (count := len(repeated := recurrences(hashes))):
        return MatchingRows()
    shared = np.flatnonzero(pd.Index(hashes).isin(repeated))
    head = 1024  # the first few repeats are usually near the top, and all of them may be many
    wanted = min(count, SHOWN_ROWS)
    while (is_repeat := pd.Index(hashes[shared[:head]]).duplicated()).sum() < wanted:
        head *= 8
    first = shared[np.flatnonzero(is_repeat)[:SHOWN_ROWS]].tolist()
    return MatchingRows(count, first, int((hashes == hashes[first[0]]).argmax()))


def _conflicts(features: Array, targets: Array) -> MatchingRows:
    if not len(rows := np.flatnonzero(conflicting(features, targets))):
        return MatchingRows()
    twin = rows[(features[rows] == features[rows[0]]) & (targets[rows] != targets[rows[0]])][0]
    return MatchingRows(len(rows), rows[:SHOWN_ROWS].tolist(), int(twin))


def _mapped_to(rows: Array, matches: MatchingRows) -> MatchingRows:
    return MatchingRows(matches.count, rows[matches.rows].tolist(), int(rows[matches.example or 0]))


def _union(groups: Iterable[MatchingRows]) -> MatchingRows:
    """The rows of all the `groups`, which must not overlap."""
    if not (parts := sorted((part for part in groups if part.count), key=lambda part: part.rows)):
        return MatchingRows()
    rows = sorted(row for part in parts for row in part.rows)[:SHOWN_ROWS]
    return MatchingRows(sum(part.count for part in parts), rows, parts[0].example)
