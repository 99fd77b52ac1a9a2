"""Lists that vary in length, or that differ in length from their partners, as tags from tokens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.columns import typed_columns
from nbfeed.accumulators.rows import MatchingRows, masked_rows
from nbfeed.checks.file_names import FileNames
from nbfeed.checks.matrices import is_mask
from nbfeed.columns import Array, ColumnData, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, quote
from nbfeed.kinds import KINDS
from nbfeed.schema.fields import Schema

RAGGED = define(
    "ragged",
    "info",
    "The lists or arrays in a column vary in length.",
    example=('check({"tokens": [[1, 2], [3]]})', 'check({"tokens": [[1, 2], [3, 0]]})'),
)
UNPAIRED_LISTS = define(
    "unpaired-lists",
    "warning",
    "Two list columns, such as tokens and tags, have equal lengths in at least 90% of the rows "
    "but not in the rest. The length of a padded list is taken from its mask.",
    example=(
        "tokens = [[7] * (1 + n % 9) for n in range(100)]\n"
        "tags = [[n % 2] * len(cell) for n, cell in enumerate(tokens)]\n"
        'check({"tokens": tokens}, [*tags[:99], [0, 0]])',
        'check({"tokens": tokens}, tags)',
    ),
)

_MAX_LISTS = 64
_MAX_DIFFERING_SHARE = 0.1


def _list_columns(table: Table) -> dict[str, Callable[[], Array]]:
    """For each column of lists, a function that gives its lengths: by its mask, if it has one."""
    shaped = {c.key: c.data for c in typed_columns(table.columns).values() if c.type.shape}
    masks = {key for key in shaped if is_mask(key, shaped) and shaped[key].type.dtype == "bool"}
    return {
        key: partial(lengths_of, shaped[f"{key}_mask"], is_masked=True)
        if f"{key}_mask" in masks
        else partial(lengths_of, data)
        for key, data in shaped.items()
        if key not in masks
    }


def lengths_of(data: ColumnData, *, is_masked: bool = False) -> Array:
    """Each cell's length, or -1 if it is missing. With `is_masked`, its number of True values."""
    column_type = data.type
    if not (column_type.ragged or column_type.has_missing or is_masked):
        return np.broadcast_to(np.int64(column_type.shape[0] or 0), data.length)
    parts = [np.zeros(0, np.int64)]
    for _, chunk in data.chunks():
        lengths = np.diff(starts_of(chunk.values)[chunk.bounds()]) if is_masked else chunk.lengths()
        parts.append(np.where(chunk.missing, -1, lengths))
    return np.concatenate(parts)


def _differ(first: Array, second: Array) -> Array:
    return np.asarray((first != second) & (first >= 0) & (second >= 0))


def _unpaired_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        masked_rows(_differ(*(lists[key]() for key in finding.keys)), table)
        for table in tables
        if set(finding.keys) <= set(lists := _list_columns(table))
    ]


class RaggedColumns(Check):
    def findings(self, context: Context) -> Iterator[Finding]:
        for field in context.schema.fields:
            if field.type.ragged and not field.is_index and field.name not in context.untyped:
                key, what = quote(field.name), "shape" if field.type.has_shapes else "length"
                yield finding(
                    RAGGED,
                    f"{key} has cells of varying {what}, so its batches are object arrays",
                    f"feed.pad({{{key}: ...}}) makes them dense; an export keeps each {what}",
                    keys=[field.name],
                )


class Lists(Check):
    row_finders: ClassVar = {UNPAIRED_LISTS.name: _unpaired_rows}

    def __init__(self) -> None:
        self._has_given_up = False
        self._lengths: dict[str, Counter[int]] = defaultdict(Counter)
        self._differing: dict[tuple[str, str], MatchingRows] = defaultdict(MatchingRows)

    def left_out(self, context: Context) -> Iterator[str]:
        if self._has_given_up and any(field.type.ragged for field in context.schema.fields):
            yield UNPAIRED_LISTS.name

    def update(self, table: Table) -> None:
        if not (table.rows and any(data.type.shape for data in table.data) and table.is_aligned):
            return
        lists = _list_columns(table)
        self._has_given_up |= len(lists) > _MAX_LISTS
        if self._has_given_up or len(lists) < 2:
            return
        lengths = {key: lists[key]() for key in sorted(lists)}
        for key, cell_lengths in lengths.items():
            sizes = np.bincount(cell_lengths[cell_lengths >= 0])
            self._lengths[key].update({n: int(sizes[n]) for n in np.flatnonzero(sizes).tolist()})
        for (a, first), (b, second) in combinations(lengths.items(), 2):
            if (differs := _differ(first, second)).any():
                example = int(first[differs][0]), int(second[differs][0])
                self._differing[a, b].add(differs, table.positions, example)

    def merge(self, later: "Lists", first_row: int = 0) -> None:
        self._has_given_up |= later._has_given_up
        for key, sizes in later._lengths.items():
            self._lengths[key].update(sizes)
        for pair, rows in later._differing.items():
            self._differing[pair].merge(rows, first_row)

    def findings(self, context: Context) -> Iterator[Finding]:
        for unpaired in self._unpaired(context.schema):
            if context.untyped.isdisjoint(unpaired.keys):
                yield context.check(FileNames).added_to(unpaired)

    def _unpaired(self, schema: Schema) -> Iterator[Finding]:
        """Where several lists belong together, each odd one is compared with the most usual."""
        if self._has_given_up:
            return
        pairs = {pair: m for pair, m in self._differing.items() if self._are_partners(*pair, m)}
        oddness = Counter[str]()
        for pair, matches in pairs.items():
            oddness.update(dict.fromkeys(pair, matches.count))
        order = {key: index for index, key in enumerate(schema)}
        reported: set[str] = set()
        for usual in sorted(oddness, key=lambda key: (oddness[key], order.get(key, 0))):
            for pair in sorted(p for p in pairs if usual in p and reported.isdisjoint(p)):
                odd, matches = pair[pair[0] == usual], pairs[pair]
                reported.add(odd)
                length = dict(zip(pair, matches.example, strict=True))
                yield finding(
                    UNPAIRED_LISTS,
                    Text(
                        f"{quote(usual)} and {quote(odd)} are equally long in nearly all "
                        "rows, but not in ",
                        matches.where,
                        ": ",
                        at_row(matches.rows[0]),
                        f" has {length[usual]} and {length[odd]}",
                    ),
                    "if their elements pair up, correct or drop those rows; padding would hide "
                    "the shift",
                    keys=[usual, odd],
                    count=matches.count,
                    rows=matches.rows,
                    locations=[Location(usual), Location(odd)],
                )

    def _are_partners(self, a: str, b: str, differing: MatchingRows) -> bool:
        first, second = self._lengths[a], self._lengths[b]
        # Lists that a kind pairs by their keys belong together, unless one is always empty.
        if any({a, b} <= set(kind.paired_keys) for kind in KINDS):
            return max(first, default=0) > 0 and max(second, default=0) > 0
        rows = min(first.total(), second.total())
        filled = rows - min(first[0], second[0])  # two empty lists say nothing
        if filled < 4 or differing.count > max(_MAX_DIFFERING_SHARE * filled, 1):
            return False
        if 2 * differing.count <= rows * (1 - _chance_of_equal(first, second)):
            return True
        # Or all cells have one length, as in a grid, and a few are cut short.
        usual = first.most_common(1)[0][0]
        is_even = 1 in (len(first), len(second)) and usual > 1
        return is_even and differing.count <= max(0.02 * rows, 1)


def _chance_of_equal(first: Counter[int], second: Counter[int]) -> float:
    return sum(size * second[n] for n, size in first.items()) / (first.total() * second.total())
