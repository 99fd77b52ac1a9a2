"""The hashes of all rows so far, and the equal ones among them, in bounded memory.

A few million rows' hashes are held. More go to temporary files, in buckets by their first byte.
Equal hashes share a bucket, so each bucket can be searched alone.
"""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.conflicts import are_nearly_unique, conflicting
from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import SHOWN_ROWS
from nbfeed.findings.errors import in_temporary_folder
from nbfeed.stats.hashes import mixed

MAX_HELD_ROWS = 1 << 22
BUCKETS = 256


class SeenRows:
    """Rows are numbered in the order of `add`. Any call raises OSError if the disk is full."""

    def __init__(self) -> None:
        self.held: list[tuple[Array, Array]] = []
        self._rows = self._spilled = 0
        self._files: _Spill | None = None

    def add(self, features: Array, targets: Array) -> None:
        """`targets` is empty where there are none. A first part is held, however large."""
        if self.held and self._rows - self._spilled + len(features) > MAX_HELD_ROWS:
            self._spill()
        self.held.append((features, targets))
        self._rows += len(features)

    def results(self, rows: int) -> tuple[MatchingRows, MatchingRows]:
        """The repeats and the conflicts, each with the row that the first goes with as its example.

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
        conflicts = (
            _conflicts(features, targets) if are_nearly_unique(shared, rows) else MatchingRows()
        )
        return _repeats(_whole(features, targets)), conflicts

    def _joined(self) -> tuple[Array, Array]:
        features = np.concatenate([features for features, _ in self.held])
        if not any(len(targets) for _, targets in self.held):
            return features, features[:0]
        return features, np.concatenate([np.resize(y, len(x)) for x, y in self.held])

    def _spill(self) -> None:
        if self.held:
            self._files = self._files or _Spill()
            joined, self.held = self._joined(), []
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
        rows, whole = np.arange(first_row, first_row + len(features), dtype=np.uint64), features
        if len(targets):
            self._shared += len(recurrences(features))
            self._labelled.add(features, targets, rows)
            whole = _whole(features, targets)
        if (repeats := _repeats(whole)).count:
            self._repeats = _together([self._repeats, _among(rows, repeats)])
            is_first = ~pd.Index(whole).duplicated()
            whole, rows = whole[is_first], rows[is_first]
        self._distinct.add(whole, rows)

    def repeats(self) -> MatchingRows:
        across = (_among(rows, _repeats(whole)) for whole, rows in self._distinct)
        return _together([self._repeats, *across])

    def conflicts(self, rows: int) -> MatchingRows:
        # If features repeat often, one bucket could hold every row, so none is read.
        if not are_nearly_unique(self._shared, rows):
            return MatchingRows()
        shared, found = 0, []
        for features, targets, its_rows in self._labelled:
            if count := len(recurrences(features)):
                shared += count
                found.append(_among(its_rows, _conflicts(features, targets)))
        return _together(found) if are_nearly_unique(shared, rows) else MatchingRows()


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
        """Its columns, with the rows in the order in which they came."""
        spans = (run[bucket : bucket + 2] for run in self._runs)
        parts = [self._read(start, stop) for start, stop in spans if start < stop]
        return np.concatenate([np.zeros(0, np.uint64), *parts]).reshape(-1, self._width).T

    def __iter__(self) -> Iterator[Array]:
        """Those that hold any rows."""
        return (columns for bucket in range(BUCKETS) if (columns := self[bucket]).size)

    def _read(self, start: int, stop: int) -> Array:
        self._file.seek(start)
        return np.fromfile(self._file, np.uint64, (stop - start) // 8)


def recurrences(hashes: Array) -> Array:
    """Each hash, once for every time that it recurs."""
    ranked = np.sort(hashes)
    return np.asarray(ranked[1:][ranked[1:] == ranked[:-1]])


def _whole(features: Array, targets: Array) -> Array:
    """The features are mixed again, or one that copies the target would cancel it."""
    return np.asarray(mixed(features) ^ targets)


def _repeats(hashes: Array) -> MatchingRows:
    if not (count := len(repeated := recurrences(hashes))):
        return MatchingRows()
    shared = np.flatnonzero(pd.Index(hashes).isin(repeated))
    head = 1024  # the first few repeats are usually near the top, and all of them may be many
    while (is_repeat := pd.Index(hashes[shared[:head]]).duplicated()).sum() < min(
        count, SHOWN_ROWS
    ):
        head *= 8
    first = shared[np.flatnonzero(is_repeat)[:SHOWN_ROWS]].tolist()
    return MatchingRows(count, first, int((hashes == hashes[first[0]]).argmax()))


def _conflicts(features: Array, targets: Array) -> MatchingRows:
    if not len(at := np.flatnonzero(conflicting(features, targets))):
        return MatchingRows()
    twin = at[(features[at] == features[at[0]]) & (targets[at] != targets[at[0]])][0]
    return MatchingRows(len(at), at[:SHOWN_ROWS].tolist(), int(twin))


def _among(rows: Array, hits: MatchingRows) -> MatchingRows:
    return MatchingRows(hits.count, rows[hits.rows].tolist(), int(rows[hits.example or 0]))


def _together(several: Iterable[MatchingRows]) -> MatchingRows:
    """No row is in two of them."""
    if not (found := sorted((one for one in several if one.count), key=lambda one: one.rows)):
        return MatchingRows()
    rows = sorted(row for one in found for row in one.rows)[:SHOWN_ROWS]
    return MatchingRows(sum(one.count for one in found), rows, found[0].example)
