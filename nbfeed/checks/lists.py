"""Lists that belong together, such as tokens and their tags, but differ in length."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import ClassVar

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.rows import MatchingRows, masked_rows, typed_columns
from nbfeed.checks.file_names import FileNames
from nbfeed.checks.matrices import is_mask
from nbfeed.columns import Array, Chunk, ColumnData, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import Finding, Mark, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, quote
from nbfeed.kinds import KINDS
from nbfeed.schema.fields import Schema

UNPAIRED_LISTS = define(
    "unpaired-lists",
    "warning",
    "Lists that are equally long in at least nine rows of ten, such as tokens and tags, "
    "differ in the others. Padded lists go by their masks.",
    example=(
        "tokens = [[7] * (1 + n % 9) for n in range(100)]\n"
        "tags = [[n % 2] * len(cell) for n, cell in enumerate(tokens)]\n"
        'check({"tokens": tokens}, [*tags[:99], [0, 0]])',
        'check({"tokens": tokens}, tags)',
    ),
)

_MAX_LISTS = 64
_NEARLY_ALL = 0.1


def list_columns(table: Table) -> dict[str, ColumnData]:
    """For each column of lists, what tells their lengths: itself or, once padded, its mask."""
    shaped = {c.key: c.data for c in typed_columns(table.columns).values() if c.type.shape}
    masks = {
        key: data
        for key, data in shaped.items()
        if is_mask(key, shaped) and data.type.dtype == "bool"
    }
    return {
        key: _MaskData(masks[f"{key}_mask"]) if f"{key}_mask" in masks else data
        for key, data in shaped.items()
        if key not in masks
    }


class _MaskData(ColumnData):
    def __init__(self, mask: ColumnData) -> None:
        self._mask, self.type, self.length, self.nbytes = mask, mask.type, mask.length, mask.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        return self._mask.chunk(rows)


def lengths_of(data: ColumnData) -> Array:
    """Each cell's first axis, or -1 where it is missing."""
    held, is_masked = data.type, isinstance(data, _MaskData)
    if not (held.ragged or held.has_missing or is_masked):
        return np.broadcast_to(np.int64(held.shape[0] or 0), data.length)
    parts = [np.zeros(0, np.int64)]
    for _, chunk in data.chunks():
        lengths = np.diff(starts_of(chunk.values)[chunk.bounds()]) if is_masked else chunk.lengths()
        parts.append(np.where(chunk.missing, -1, lengths))
    return np.concatenate(parts)


def differing(first: Array, second: Array) -> Array:
    return np.asarray((first != second) & (first >= 0) & (second >= 0))


def _unpaired_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        masked_rows(differing(*(lengths_of(lists[key]) for key in finding.keys)), table)
        for table in tables
        if set(finding.keys) <= set(lists := list_columns(table))
    ]


class Lists(Check):
    row_finders: ClassVar = {UNPAIRED_LISTS.name: _unpaired_rows}

    def __init__(self) -> None:
        self._has_given_up = False
        self._lengths: dict[str, Counter[int]] = defaultdict(Counter)
        self._differ: dict[tuple[str, str], MatchingRows] = defaultdict(MatchingRows)

    def left_out(self, context: Context) -> Iterator[str]:
        if self._has_given_up and any(field.type.ragged for field in context.schema.fields):
            yield UNPAIRED_LISTS.name

    def update(self, table: Table) -> None:
        if not (table.rows and any(data.type.shape for data in table.data) and table.is_aligned):
            return
        lists = list_columns(table)
        self._has_given_up |= len(lists) > _MAX_LISTS
        if self._has_given_up or len(lists) < 2:
            return
        lengths = {key: lengths_of(lists[key]) for key in sorted(lists)}
        for key, each in lengths.items():
            sizes = np.bincount(each[each >= 0])
            self._lengths[key].update({n: int(sizes[n]) for n in np.flatnonzero(sizes).tolist()})
        for (a, first), (b, second) in combinations(lengths.items(), 2):
            if (marked := differing(first, second)).any():
                at = marked.argmax()
                self._differ[a, b].add(marked, table.positions, (int(first[at]), int(second[at])))

    def merge(self, later: "Lists", first_row: int = 0) -> None:
        self._has_given_up |= later._has_given_up
        for key, sizes in later._lengths.items():
            self._lengths[key].update(sizes)
        for pair, hits in later._differ.items():
            self._differ[pair].merge(hits, first_row)

    def findings(self, context: Context) -> Iterator[Finding]:
        for unpaired in self._unpaired(context.schema):
            if context.untyped.isdisjoint(unpaired.keys):
                yield context.check(FileNames).added_to(unpaired)

    def _unpaired(self, schema: Schema) -> Iterator[Finding]:
        """Where several lists belong together, each odd one is held against the most usual."""
        if self._has_given_up:
            return
        pairs = {pair: hits for pair, hits in self._differ.items() if self._belong(*pair, hits)}
        oddness = Counter[str]()
        for pair, hits in pairs.items():
            oddness.update(dict.fromkeys(pair, hits.count))
        order = {key: at for at, key in enumerate(schema)}
        told: set[str] = set()
        for usual in sorted(oddness, key=lambda key: (oddness[key], order.get(key, 0))):
            for pair in sorted(pair for pair in pairs if usual in pair and not told & set(pair)):
                odd, hits = pair[pair[0] == usual], pairs[pair]
                told.add(odd)
                length = dict(zip(pair, hits.example, strict=True))
                yield finding(
                    UNPAIRED_LISTS,
                    Text(
                        f"{quote(usual)} and {quote(odd)} are equally long in nearly all "
                        "rows, but not in ",
                        hits.where,
                        ": ",
                        at_row(hits.rows[0]),
                        f" has {length[usual]} and {length[odd]}",
                    ),
                    "if their elements pair up, correct or drop those rows; padding would hide "
                    "the shift",
                    keys=[usual, odd],
                    count=hits.count,
                    rows=hits.rows,
                    marks=[Mark(usual), Mark(odd)],
                )

    def _belong(self, a: str, b: str, differ: MatchingRows) -> bool:
        first, second = self._lengths[a], self._lengths[b]
        # Lists that a kind pairs by their keys belong together, unless one is always empty.
        if any({a, b} <= set(kind.paired_keys) for kind in KINDS):
            return max(first, default=0) > 0 and max(second, default=0) > 0
        rows = min(first.total(), second.total())
        filled = rows - min(first[0], second[0])  # two empty lists say nothing
        if filled < 4 or differ.count > max(_NEARLY_ALL * filled, 1):
            return False
        if 2 * differ.count <= rows * (1 - _chance_of_equal(first, second)):
            return True
        # Or all cells have one length, as in a grid, and a few are cut short.
        usual = first.most_common(1)[0][0]
        is_even = 1 in (len(first), len(second)) and usual > 1
        return is_even and differ.count <= max(0.02 * rows, 1)


def _chance_of_equal(first: Counter[int], second: Counter[int]) -> float:
    return sum(size * second[n] for n, size in first.items()) / (first.total() * second.total())
