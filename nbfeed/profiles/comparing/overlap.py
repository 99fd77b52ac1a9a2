"""Rows that are in both the training data and the other data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from nbfeed.checks import seen_rows
from nbfeed.checks.image_rows import FileNames, are_only_images, without_descriptions
from nbfeed.checks.seen_rows import BUCKETS, Buckets
from nbfeed.columns import Array, Table
from nbfeed.columns.dense import NullData
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.wording import counted, quote
from nbfeed.schema.types import ColumnType
from nbfeed.stats.chance import Repeats, found_in
from nbfeed.stats.hashes import row_hashes

_SPLIT_AGAIN = "split again, so that each row is on one side only: scores on seen rows are too good"


@dataclass(frozen=True)
class Outline:
    """What a side's first rows say of its columns, which decides what is hashed.

    `telling` are the keys that make a row what it is, and `images` its features if all are images.
    `levels` are the keys of index levels.
    """

    types: Mapping[str, ColumnType]
    telling: tuple[str, ...]
    images: tuple[str, ...]
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "Outline":
        index, table = table.index, table.without_index().storable()
        if not (table.is_aligned and table.rows):
            return cls({}, (), ())
        table = table if table.weights is None else table.with_weights(None)
        types = {c.key: c.type for c in (*index, *table.columns) if c.data.fault is None}
        telling = without_descriptions(table)
        images = telling.schema.features if are_only_images(telling) else ()
        return cls(types, tuple(telling.schema), images, tuple(level.key for level in index))


class RowHashes:
    """A hash of each row, over `keys`. Past a few million rows they go to a temporary file."""

    def __init__(self, keys: tuple[str, ...], names_files: bool) -> None:
        self.keys, self.rows = keys, 0
        self.files = FileNames() if names_files else None
        self.spilled: Buckets | None = None
        self._held: list[Array] = []
        self._first_held = 0

    def update(self, table: Table) -> None:
        if self.keys and table.rows:
            usable = table.columns if table.is_aligned else ()
            sound = {c.key: c.data for c in usable if c.data.fault is None}
            columns = [sound.get(key, NullData(table.rows)) for key in self.keys]
            if self.files is not None:
                self.files.update(table.starting_at(self.rows))
            self._add(row_hashes(columns, slice(0, table.rows)))

    def merge(self, later: "RowHashes") -> None:
        """The later one has seen one table, and so has put nothing on disk."""
        if self.files is not None and later.files is not None:
            self.files.merge(later.files, self.rows)
        for hashes in later._held:
            self._add(hashes)

    def held(self) -> Array:
        """The hashes, their rows, and the count of 1 that each stands for."""
        hashes = np.concatenate([np.zeros(0, np.uint64), *self._held])
        rows = np.arange(self._first_held, self.rows, dtype=np.uint64)
        return np.stack([hashes, rows, np.ones_like(rows)])

    def spill(self) -> Buckets:
        """A hash that recurs is stored once with its count, or it could crowd one bucket."""
        self.spilled = self.spilled or Buckets(3)
        self.spilled.add(*_distinct(*self.held()))
        self._held, self._first_held = [], self.rows
        return self.spilled

    def _add(self, hashes: Array) -> None:
        if self._held and self.rows - self._first_held + len(hashes) > seen_rows.MOST_HELD_ROWS:
            self.spill()
        self._held.append(hashes)
        self.rows += len(hashes)


def overlap_findings(ours: RowHashes, theirs: RowHashes, id_key: str | None) -> Iterator[Finding]:
    """An id or an image on both sides is no chance. Other rows may just be the data's repeats."""
    is_exact = id_key is not None or ours.files is not None
    blank = row_hashes([NullData(1)] * len(ours.keys), slice(0, 1))[0]
    repeats, count, twins = Repeats(), 0, list[tuple[int, int]]()
    for first, (hashes, rows, counts) in _comparable_parts(ours, theirs):
        known, known_rows, known_counts = _distinct(*first)
        met, _, met_counts = _distinct(hashes, rows, counts)
        repeats.add(known, known_counts, met, met_counts)
        shared = met[found_in(known, met)[0]]
        shared = shared[shared != blank] if is_exact else shared
        at = np.flatnonzero(found_in(shared, hashes)[0])
        count += int(counts[at].sum())
        at = at[np.argsort(rows[at], kind="stable")[:SHOWN_ROWS]]
        originals = known_rows[found_in(known, hashes[at])[1]]
        twins += zip(rows[at].tolist(), originals.tolist(), strict=True)
    if not count or not (is_exact or repeats.is_real(ours.rows, theirs.rows)):
        return
    twins.sort()
    if ours.files is not None and theirs.files is not None:
        told = (
            f"{counted(theirs.rows, 'image')} {'is' if count == 1 else 'are'} in the training "
            f"data too: {theirs.files.name(twins[0][0])} equals {ours.files.name(twins[0][1])}"
        )
    else:
        how = "equal" if id_key is None else f"share {quote(id_key)} with"
        told = f"{counted(theirs.rows, 'row')} {how} a training row"
    yield finding(
        "split-overlap",
        f"{count:,} of the other data's {told}",
        _SPLIT_AGAIN,
        keys=[] if id_key is None else [id_key],
        count=count,
        rows=[row for row, _ in twins],
    )


def _comparable_parts(ours: RowHashes, theirs: RowHashes) -> Iterator[tuple[Array, Array]]:
    """Equal hashes are in the same part."""
    if ours.spilled is None and theirs.spilled is None:
        return iter([(ours.held(), theirs.held())])
    first, second = ours.spill(), theirs.spill()
    return ((first[bucket], second[bucket]) for bucket in range(BUCKETS))


def _distinct(hashes: Array, rows: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each hash once, in order, with its first row and its count."""
    if not len(hashes):
        return hashes, rows, counts
    ranked = hashes[order := np.argsort(hashes)]
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    first_rows = np.minimum.reduceat(rows[order], starts)
    return ranked[starts], first_rows, np.add.reduceat(counts[order], starts)
