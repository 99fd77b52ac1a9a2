"""The hashes of all rows so far, and the equal ones among them, in bounded memory.

A million rows' hashes stay in memory, and more go to `Buckets` on disk.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.duplicates.buckets import BUCKETS, ROWS_PER_RUN, Buckets, bucket_of
from nbfeed.checks.duplicates.conflicts import are_nearly_unique, conflicting
from nbfeed.columns import Array
from nbfeed.findings import SHOWN_ROWS
from nbfeed.runtime.threads import in_order
from nbfeed.stats.hashes import mixed

MAX_ROWS_IN_MEMORY = 1 << 20

_MAX_CLASSES = 256
_SCREENED_ROWS = 1 << 18


class SeenRows:
    """Row hashes, numbered in the order of `add`. Any call raises OSError if the disk is full.

    If `expected_rows` would not fit in memory anyway, hashes go to disk from the start.
    """

    def __init__(self, expected_rows: int = 0) -> None:
        self._may_fit = expected_rows <= MAX_ROWS_IN_MEMORY
        self.pending: list[tuple[Array, Array]] = []
        self._rows = self._spilled = 0
        self._buckets: Buckets | None = None
        self._classes = _TargetCodes()

    def add(self, features: Array, targets: Array) -> None:
        """Add hashes. `targets` may be empty. A first part stays in memory, however large."""
        max_rows = MAX_ROWS_IN_MEMORY if self._may_fit and not self._spilled else ROWS_PER_RUN
        pending_rows = self._rows - self._spilled + len(features)
        if self.pending and pending_rows > min(max_rows, MAX_ROWS_IN_MEMORY):
            self._spill()
        self.pending.append((features, targets))
        self._rows += len(features)

    def results(
        self, rows: int, *, should_differ: bool = False
    ) -> tuple[MatchingRows, MatchingRows]:
        """The repeats and the conflicts, each with its first row's twin as its example.

        `rows` also counts any that were not added because they are known to be unique. With
        `should_differ`, conflicts count even if features repeat often.
        """
        if self._buckets is not None:
            self._spill()
            return _search(self._buckets, self._classes, rows)
        features, targets = _joined(self.pending)
        if not len(targets):
            return _repeats(features), MatchingRows()
        if not (shared := len(recurrences(features))):
            return MatchingRows(), MatchingRows()
        may_conflict = should_differ or are_nearly_unique(shared, rows)
        conflicts = _conflicts(features, targets) if may_conflict else MatchingRows()
        return _repeats(_row_hashes(features, targets)), conflicts

    def _spill(self) -> None:
        self._buckets = self._buckets or Buckets(3)
        while self.pending:  # a run at a time, since joining copies
            ends = np.cumsum([len(features) for features, _ in self.pending])
            count = max(int(ends.searchsorted(ROWS_PER_RUN, "right")), 1)
            features, targets = _joined(self.pending[:count])
            del self.pending[:count]
            numbers = np.arange(self._spilled, self._spilled + len(features), dtype=np.uint64)
            codes = self._classes.encoded(targets if len(targets) else np.zeros_like(features))
            self._buckets.add(features, codes, numbers)
            self._spilled += len(features)


class _TargetCodes:
    """One byte in place of each target's hash, for as long as there are few classes.

    Later hashes stay as they are. One as small as a code is no likelier than a collision.
    """

    def __init__(self) -> None:
        self._codes = {0: 0}  # which stands for no target
        self._is_full = False

    def encoded(self, targets: Array) -> Array:
        if self._is_full:
            return targets
        indices, classes = pd.factorize(targets, size_hint=_MAX_CLASSES)
        self._is_full = len(self._codes.keys() | classes.tolist()) > _MAX_CLASSES
        if self._is_full:
            return targets
        codes = [self._codes.setdefault(label, len(self._codes)) for label in classes.tolist()]
        return np.asarray(np.array(codes, np.uint8).take(indices))

    def decoded(self, columns: Array) -> Array:
        """A bucket's `columns` of features, targets and row numbers, changed in place."""
        is_code = columns[1] < len(self._codes)
        columns[1, is_code] = np.array(list(self._codes), np.uint64)[columns[1, is_code]]
        return columns


def _joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    if len(parts) == 1:
        return parts[0]
    features = np.concatenate([features for features, _ in parts])
    if not any(len(targets) for _, targets in parts):
        return features, features[:0]
    return features, np.concatenate([y if len(y) else np.zeros_like(x) for x, y in parts])


def _search(
    buckets: Buckets, classes: _TargetCodes, rows: int
) -> tuple[MatchingRows, MatchingRows]:
    """The repeats and the conflicts in `buckets` of features, targets and row numbers."""

    def search(bucket: int) -> tuple[MatchingRows, int]:
        if buckets.sizes[bucket] > max(MAX_ROWS_IN_MEMORY, 2 * rows // BUCKETS):
            return _search_crowded(map(classes.decoded, buckets.parts(bucket)))
        features, targets, numbers = classes.decoded(buckets[bucket])
        if not (count := len(recurrences(features))):
            return MatchingRows(), 0
        return _mapped_to(numbers, _repeats(_row_hashes(features, targets))), count

    if not (suspects := _buckets_to_search(buckets)):
        return MatchingRows(), MatchingRows()
    repeats, counts = zip(*in_order(search, suspects), strict=True)
    # If features repeat often, one bucket could hold every row, so none is read whole.
    if not are_nearly_unique(sum(counts), rows):
        return _union(repeats), MatchingRows()
    shared, conflicts = 0, []
    for bucket in (bucket for bucket, matches in zip(suspects, counts, strict=True) if matches):
        features, targets, numbers = classes.decoded(buckets[bucket])
        shared += len(recurrences(features))
        conflicts.append(_mapped_to(numbers, _conflicts(features, targets)))
    return _union(repeats), _union(conflicts if are_nearly_unique(shared, rows) else [])


def _buckets_to_search(buckets: Buckets) -> list[int]:
    """The buckets in which features may repeat. Small ones are read together to rule that out."""
    step = _SCREENED_ROWS // max(int(buckets.sizes.max()), 1)
    if not step:
        return list(range(BUCKETS))

    def with_repeats(first: int) -> list[int]:
        hashes = buckets.hashes_in(range(first, min(first + step, BUCKETS)))
        return list(np.unique(bucket_of(recurrences(hashes))).tolist())

    return [bucket for part in in_order(with_repeats, range(0, BUCKETS, step)) for bucket in part]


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
