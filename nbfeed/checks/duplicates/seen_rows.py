"""The hashes of all rows so far, and the equal ones among them, in bounded memory.

A million rows' hashes stay in memory. More go to temporary files, in buckets by first byte.
Equal hashes share a bucket, so each bucket can be searched alone.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.duplicates.conflicts import are_nearly_unique, conflicting
from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import slices
from nbfeed.findings import SHOWN_ROWS
from nbfeed.findings.errors import in_temporary_folder
from nbfeed.runtime.threads import in_order
from nbfeed.stats.hashes import mixed

MAX_ROWS_IN_MEMORY = 1 << 20
BUCKETS = 256

_ROWS_PER_RUN = 1 << 17  # few enough to be put in order within the processor's cache


class SeenRows:
    """Row hashes, numbered in the order of `add`. Any call raises OSError if the disk is full.

    If `expected_rows` would not fit in memory anyway, hashes go to disk from the start.
    """

    def __init__(self, expected_rows: int = 0) -> None:
        self._may_fit = expected_rows <= MAX_ROWS_IN_MEMORY
        self.pending: list[tuple[Array, Array]] = []
        self._rows = self._spilled = 0
        self._buckets: Buckets | None = None

    def add(self, features: Array, targets: Array) -> None:
        """Add hashes. `targets` may be empty. A first part stays in memory, however large."""
        max_rows = MAX_ROWS_IN_MEMORY if self._may_fit and not self._spilled else _ROWS_PER_RUN
        pending_rows = self._rows - self._spilled + len(features)
        if self.pending and pending_rows > min(max_rows, MAX_ROWS_IN_MEMORY):
            self._spill()
        self.pending.append((features, targets))
        self._rows += len(features)

    def results(self, rows: int) -> tuple[MatchingRows, MatchingRows]:
        """The repeats and the conflicts, each with its first row's twin as its example.

        `rows` also counts any that were not added because they are known to be unique.
        """
        if self._buckets is not None:
            self._spill()
            return _search(self._buckets, rows)
        features, targets = _joined(self.pending)
        if not len(targets):
            return _repeats(features), MatchingRows()
        if not (shared := len(recurrences(features))):
            return MatchingRows(), MatchingRows()
        may_conflict = are_nearly_unique(shared, rows)
        conflicts = _conflicts(features, targets) if may_conflict else MatchingRows()
        return _repeats(_row_hashes(features, targets)), conflicts

    def _spill(self) -> None:
        self._buckets = self._buckets or Buckets(3)
        while self.pending:  # a run at a time, since joining copies
            ends = np.cumsum([len(features) for features, _ in self.pending])
            count = max(int(ends.searchsorted(_ROWS_PER_RUN, "right")), 1)
            features, targets = _joined(self.pending[:count])
            del self.pending[:count]
            numbers = np.arange(self._spilled, self._spilled + len(features), dtype=np.uint64)
            self._buckets.add(features, targets if len(targets) else 0 * numbers, numbers)
            self._spilled += len(features)


def _joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    features = np.concatenate([features for features, _ in parts])
    if not any(len(targets) for _, targets in parts):
        return features, features[:0]
    return features, np.concatenate([y if len(y) else np.zeros_like(x) for x, y in parts])


def _search(buckets: "Buckets", rows: int) -> tuple[MatchingRows, MatchingRows]:
    """The repeats and the conflicts in `buckets` of features, targets and row numbers."""

    def search(bucket: int) -> tuple[MatchingRows, int]:
        if buckets.size(bucket) > max(MAX_ROWS_IN_MEMORY, 2 * rows // BUCKETS):
            return _search_crowded(buckets.parts(bucket))
        features, targets, numbers = buckets[bucket]
        if not (count := len(recurrences(features))):
            return MatchingRows(), 0
        return _mapped_to(numbers, _repeats(_row_hashes(features, targets))), count

    repeats, counts = zip(*in_order(search, range(BUCKETS)), strict=True)
    # If features repeat often, one bucket could hold every row, so none is read whole.
    if not are_nearly_unique(sum(counts), rows):
        return _union(repeats), MatchingRows()
    shared, conflicts = 0, []
    for bucket in (bucket for bucket, matches in enumerate(counts) if matches):
        features, targets, numbers = buckets[bucket]
        shared += len(recurrences(features))
        conflicts.append(_mapped_to(numbers, _conflicts(features, targets)))
    return _union(repeats), _union(conflicts if are_nearly_unique(shared, rows) else [])


def _search_crowded(parts: Iterable[Array]) -> tuple[MatchingRows, int]:
    """The repeats in a bucket too large to read whole, and a lower bound on its repeated features.

    Its rows are spread over new buckets by the hashes of whole rows. Repeats within a part are
    counted at once and not stored, or they would crowd a bucket again.
    """
    distinct, repeats, shared = Buckets(2), [], 0
    for features, targets, numbers in parts:
        shared += len(recurrences(features))
        hashes = _row_hashes(features, targets)
        repeats.append(_mapped_to(numbers, _repeats(hashes)))
        is_first = ~pd.Index(hashes).duplicated()
        distinct.add(hashes[is_first], numbers[is_first])
    repeats += (_mapped_to(numbers, _repeats(hashes)) for hashes, numbers in distinct)
    return _union(repeats), max(shared, 1)  # 0 would say that it has no conflicts


class Buckets:
    """Columns of uint64 in a temporary file, grouped by the first byte of the first column."""

    @in_temporary_folder("the hashes of the rows")
    def __init__(self, width: int) -> None:
        self._width, self._file = width, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._runs: list[Array] = []  # where each bucket starts in the file, and the last ends
        self._reading = threading.Lock()
        weakref.finalize(self, self._file.close)

    @in_temporary_folder("the hashes of the rows")
    def add(self, *columns: Array) -> None:
        for rows in slices(len(columns[0]), _ROWS_PER_RUN):
            buckets = (columns[0][rows] >> np.uint64(56)).astype(np.uint8)
            order = np.argsort(buckets, kind="stable")
            start = self._file.seek(self._runs[-1][-1] if self._runs else 0)
            grid = np.stack([column[rows] for column in columns], axis=1).take(order, 0)
            data = grid.ravel().view(np.uint8)
            while len(data):  # `tofile` would not say why it has failed
                data = data[self._file.write(data.data) :]
            sizes = np.bincount(buckets, minlength=BUCKETS) * 8 * self._width
            self._runs.append(start + starts_of(sizes))

    def size(self, bucket: int) -> int:
        """The number of rows in one `bucket`."""
        return sum(stop - start for start, stop in self._spans(bucket)) // (8 * self._width)

    def __getitem__(self, bucket: int) -> Array:
        """The columns of one `bucket`, with the rows in the order in which they were added."""
        return self._read(self._spans(bucket))

    def parts(self, bucket: int) -> Iterator[Array]:
        """The columns of one `bucket`, a run at a time."""
        return (self._read([span]) for span in self._spans(bucket))

    def __iter__(self) -> Iterator[Array]:
        """The columns of each bucket that is not empty."""
        return (columns for bucket in range(BUCKETS) if (columns := self[bucket]).size)

    def _spans(self, bucket: int) -> list[list[int]]:
        spans = (run[bucket : bucket + 2].tolist() for run in self._runs)
        return [span for span in spans if span[0] < span[1]]

    def _read(self, spans: list[list[int]]) -> Array:
        data = np.empty(sum(stop - start for start, stop in spans), np.uint8)
        room = data.data
        with self._reading:
            for start, stop in spans:
                self._file.seek(start)
                if self._file.readinto(room[: stop - start]) != stop - start:
                    raise OSError("The temporary file with the hashes of the rows was cut short.")
                room = room[stop - start :]
        return data.view(np.uint64).reshape(-1, self._width).T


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
