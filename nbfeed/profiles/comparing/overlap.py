"""Rows that are in both the training data and the other data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from nbfeed.checks.duplicates import seen_rows
from nbfeed.checks.duplicates.buckets import BUCKETS, Buckets
from nbfeed.checks.file_names import FileNames
from nbfeed.columns import Array, Table
from nbfeed.columns.dense import NullData
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.wording import counted, quote
from nbfeed.kinds import is_of_a_kind, without_descriptions
from nbfeed.profiles.precision import keys_from_float32
from nbfeed.schema.types import ColumnType
from nbfeed.stats.chance import Repeats, find_sorted
from nbfeed.stats.hashes import row_hashes

_ADVICE = "split again, so that each row is on one side only: scores on seen rows are too good"
_ADVICE_ON_DUPLICATES = (
    "the data had duplicates before it was split; if they are copies, as from oversampling or a "
    "join, split first and copy afterwards, or the scores will be too good"
)
_MIN_NOTED_ROWS, _MIN_NOTED_SHARE = 10, 0.2
_MIN_SINGLE_SHARE = 1 / 4  # with fewer rows that occur once, the columns just have few values


@dataclass(frozen=True)
class Outline:
    """A side's columns as its first rows show them, which decides what is hashed.

    `identifying` has the keys that tell rows apart, `contents` the features if all are of a cell
    kind, such as images, and `levels` the keys of index levels. `from_float32` has the float64
    columns that have been through float32.
    """

    types: Mapping[str, ColumnType]
    identifying: tuple[str, ...]
    contents: tuple[str, ...]
    levels: tuple[str, ...] = ()
    from_float32: frozenset[str] = frozenset()

    @classmethod
    def of(cls, table: Table) -> "Outline":
        """The outline of a side whose first rows are `table`."""
        index, table = table.index, table.without_index().storable()
        if not (table.is_aligned and table.rows):
            return cls({}, (), ())
        table = table if table.weights is None else table.with_weights(None)
        types = {c.key: c.type for c in (*index, *table.columns) if c.data.fault is None}
        identifying = without_descriptions(table)
        are_contents = all(map(is_of_a_kind, identifying.features))
        contents = identifying.schema.features if are_contents else ()
        levels = tuple(level.key for level in index)
        return cls(types, tuple(identifying.schema), contents, levels, keys_from_float32(table))


@dataclass(frozen=True)
class Identity:
    """What makes two rows the same: the columns `keys`, of which the `rounded` ones as float32.

    With `is_by_content`, all are of a cell kind, such as images.
    """

    keys: tuple[str, ...] = ()
    is_by_content: bool = False
    rounded: frozenset[str] = frozenset()


class RowHashes:
    """A hash of each row, over `keys`. Past a million rows they go to a temporary file."""

    def __init__(self, keys: tuple[str, ...], keeps_file_names: bool) -> None:
        self.keys, self.rows = keys, 0
        self.files = FileNames() if keeps_file_names else None
        self.spilled: Buckets | None = None
        self._pending: list[Array] = []
        self._first_pending = 0

    def update(self, table: Table) -> None:
        """Hash the next rows, `table`."""
        if self.keys and table.rows:
            usable = table.columns if table.is_aligned else ()
            by_key = {c.key: c.data for c in usable if c.data.fault is None}
            columns = [by_key.get(key, NullData(table.rows)) for key in self.keys]
            if self.files is not None:
                self.files.update(table.starting_at(self.rows))
            self._add(row_hashes(columns, slice(0, table.rows)))

    def merge(self, later: "RowHashes") -> None:
        """Add the hashes of `later`, which has seen only one table and so has none on disk."""
        if self.files is not None and later.files is not None:
            self.files.merge(later.files, self.rows)
        for hashes in later._pending:
            self._add(hashes)

    def pending(self) -> Array:
        """The hashes that are still in memory, stacked with their rows and a count of 1 each."""
        hashes = np.concatenate([np.zeros(0, np.uint64), *self._pending])
        rows = np.arange(self._first_pending, self.rows, dtype=np.uint64)
        return np.stack([hashes, rows, np.ones_like(rows)])

    def spill(self) -> Buckets:
        """Move the hashes to disk. Duplicates are stored once, or they could crowd one bucket."""
        self.spilled = self.spilled or Buckets(3)
        self.spilled.add(*_distinct(*self.pending()))
        self._pending, self._first_pending = [], self.rows
        return self.spilled

    def _add(self, hashes: Array) -> None:
        pending_rows = self.rows - self._first_pending
        if self._pending and pending_rows + len(hashes) > seen_rows.MAX_ROWS_IN_MEMORY:
            self.spill()
        self._pending.append(hashes)
        self.rows += len(hashes)


def overlap_findings(train: RowHashes, other: RowHashes, id_key: str | None) -> Iterator[Finding]:
    """Report the rows of `other` that are also in `train`.

    Any shared content or value of `id_key` counts. Other rows may just be the data's duplicates,
    so they are tested against chance.
    """
    is_exact = id_key is not None or train.files is not None
    blank = row_hashes([NullData(1)] * len(train.keys), slice(0, 1))[0]
    repeats, count, row_pairs = Repeats(), 0, list[tuple[int, int]]()
    for first, (hashes, rows, counts) in _matching_buckets(train, other):
        train_hashes, train_rows, train_counts = _distinct(*first)
        other_hashes, _, other_counts = _distinct(hashes, rows, counts)
        repeats.add(train_hashes, train_counts, other_hashes, other_counts)
        shared = other_hashes[find_sorted(train_hashes, other_hashes)[0]]
        shared = shared[shared != blank] if is_exact else shared
        indices = np.flatnonzero(find_sorted(shared, hashes)[0])
        count += int(counts[indices].sum())
        indices = indices[np.argsort(rows[indices], kind="stable")[:SHOWN_ROWS]]
        originals = train_rows[find_sorted(train_hashes, hashes[indices])[1]]
        row_pairs += zip(rows[indices].tolist(), originals.tolist(), strict=True)
    is_leak = bool(count) and (is_exact or repeats.is_real(train.rows, other.rows))
    # Oversampling before a random split looks just like data that has duplicates by nature.
    are_many = count >= max(_MIN_NOTED_ROWS, _MIN_NOTED_SHARE * other.rows)
    are_rows_distinctive = repeats.single_rows >= _MIN_SINGLE_SHARE * (train.rows + other.rows)
    if not (is_leak or (are_many and are_rows_distinctive)):
        return
    row_pairs.sort()
    if train.files is not None and other.files is not None:
        other_row, train_row = row_pairs[0]
        message = (
            f"{counted(other.rows, train.files.noun or 'row')} {'is' if count == 1 else 'are'} "
            "in the training data too: "
            f"{other.files.name(other_row)} equals {train.files.name(train_row)}"
        )
    else:
        how = "equal" if id_key is None else f"share {quote(id_key)} with"
        message = f"{counted(other.rows, 'row')} {how} a training row"
    yield finding(
        "split-overlap",
        f"{count:,} of the other data's {message}",
        _ADVICE if is_leak else _ADVICE_ON_DUPLICATES,
        severity="warning" if is_leak else "info",
        keys=[] if id_key is None else [id_key],
        count=count,
        rows=[row for row, _ in row_pairs],
    )


def _matching_buckets(train: RowHashes, other: RowHashes) -> Iterator[tuple[Array, Array]]:
    """Both sides' hashes, in pairs of parts such that equal hashes are in the same pair."""
    if train.spilled is None and other.spilled is None:
        return iter([(train.pending(), other.pending())])
    first, second = train.spill(), other.spill()
    return ((first[bucket], second[bucket]) for bucket in range(BUCKETS))


def _distinct(hashes: Array, rows: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each hash once, in order, with its first row and its count."""
    if not len(hashes):
        return hashes, rows, counts
    ranked = hashes[order := np.argsort(hashes)]
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    first_rows = np.minimum.reduceat(rows[order], starts)
    return ranked[starts], first_rows, np.add.reduceat(counts[order], starts)
