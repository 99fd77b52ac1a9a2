"""The row transform that puts whole rows of tokens together into rows of one length."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.chunk import gather_runs, starts_of
from nbfeed.columns.data import positions
from nbfeed.feed.transforms.transform import RowTransform, TransformedSource, column_named
from nbfeed.findings import finding
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import at_rows, counted, names, quote
from nbfeed.kinds.tokens.keys import (
    ATTENTION_MASK,
    IGNORED_LABEL,
    LABELS,
    POSITION_IDS,
    SEGMENT_IDS,
)
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType
from nbfeed.sources.source import RowSource


@dataclass(frozen=True)
class Pack(RowTransform):
    """The arguments of `Feed.pack`."""

    length: int
    key: str
    pad: int

    @classmethod
    def of(cls, length: Any, key: Any, pad: Any) -> "Pack":
        return cls(whole_number("length", length, 1), key_of(key), whole_number("pad", pad, None))

    def __str__(self) -> str:
        return f"pack({self.length})"

    def apply(self, source: RowSource) -> TransformedSource:
        table = source.load()
        lengths = self._lengths(table)
        chunks = _paired_chunks(table, self.key, lengths)
        layout = Layout(self.length, starts_of(lengths), *_packs(lengths, self.length))
        columns = [
            self._packed(column, chunks[column.key], layout)
            for column in table.columns
            if column.key != ATTENTION_MASK or self.key == ATTENTION_MASK
        ]
        for key, data in ((POSITION_IDS, PositionData(layout)), (SEGMENT_IDS, SegmentData(layout))):
            columns.append(Column(Field(key, data.type), data))
        notes = []
        if len(empty := table.positions_of(np.flatnonzero(lengths == 0))):
            message = (
                f"{quote(self.key)} is empty in {counted(len(empty), 'row')}, which no pack holds: "
                f"source {at_rows(empty, len(empty))!s}"
            )
            advice = "filter those rows out first"
            notes.append(finding("dropped-rows", message, advice, count=len(empty)))
        forms = {**table.schema.forms, Role.FEATURE: "dict"}
        return TransformedSource(Table.of(columns, forms), notes)

    def _lengths(self, table: Table) -> Array:
        column = column_named(table, "key", self.key)
        if not _is_list(column):
            raise ValueError(
                f"pack needs a list of tokens in each row, but {quote(self.key)} holds "
                f"{column.type}. Tokenize it first, or name another column in key."
            )
        parts = [chunk.lengths() for _, chunk in column.data.chunks()]
        lengths = np.concatenate([np.zeros(0, np.int64), *parts])
        if len(rows := table.positions_of(np.flatnonzero(lengths > self.length))):
            raise ValueError(
                f"pack cuts no row, but {quote(self.key)} is longer than {self.length:,} in "
                f"{at_rows(rows, len(rows))}. Raise length to {lengths.max():,}, or truncate or "
                "filter out such rows first."
            )
        return lengths

    def _packed(self, column: Column, chunk: Chunk, layout: "Layout") -> Column:
        values = chunk.values
        if column.key == LABELS != self.key:
            values = values if values.dtype.kind == "f" else values.astype(np.int64)
            data: PackedData = LabelData(layout, values, IGNORED_LABEL)
        else:
            pad = self.pad if column.key == self.key else 0
            if np.array(pad).astype(values.dtype) != pad:
                raise ValueError(
                    f"pad is {pad}, but {quote(column.key)} holds {values.dtype}. Pass the "
                    "tokenizer's pad_token_id."
                )
            data = TokenData(layout, values, pad)
        return Column(Field(column.key, data.type, column.field.role), data)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where tokens go. Pack `i` holds the source rows `rows[bounds[i]:bounds[i + 1]]`.

    `offsets` has the place of each source row's first token among all the source's tokens.
    """

    length: int
    offsets: Array
    rows: Array
    bounds: Array

    def rows_in(self, packs: Array) -> tuple[Array, Array, Array]:
        """These packs' rows, each row's length, and where each pack starts among the rows."""
        bounds, places = gather_runs(self.bounds, packs)
        rows = self.rows[places]
        return rows, self.offsets[rows + 1] - self.offsets[rows], bounds


class PackedData(ColumnData):
    """Base class for the columns of packs, which are filled when they are read."""

    def __init__(self, layout: Layout, dtype: str = "int64", pad: int = 0) -> None:
        self._layout, self._pad = layout, pad
        self.type, self.length = ColumnType(dtype, (layout.length,)), len(layout.bounds) - 1
        self.nbytes = self.length * layout.length * self.type.numpy.itemsize

    def chunk(self, rows: Rows) -> Chunk:
        packs = self.batch(rows)
        return Chunk(self.type, len(packs), packs.reshape(-1))

    def batch(self, rows: Rows) -> Array:
        source_rows, lengths, bounds = self._layout.rows_in(positions(rows).astype(np.int64))
        is_token = np.arange(self._layout.length) < np.diff(starts_of(lengths)[bounds])[:, None]
        packs = np.full(is_token.shape, self._pad, self.type.numpy)
        packs[is_token] = self._tokens(source_rows, lengths, bounds)
        return packs

    def _tokens(self, rows: Array, lengths: Array, bounds: Array) -> Array:
        """The values of the rows that `Layout.rows_in` gives, end to end."""
        raise NotImplementedError


class TokenData(PackedData):
    def __init__(self, layout: Layout, values: Array, pad: int) -> None:
        super().__init__(layout, values.dtype.name, pad)
        self._values = values

    def _tokens(self, rows: Array, lengths: Array, bounds: Array) -> Array:
        return self._values.take(gather_runs(self._layout.offsets, rows)[1])


class LabelData(TokenData):
    """Labels, without each row's first: a model would predict that one from the row before."""

    def _tokens(self, rows: Array, lengths: Array, bounds: Array) -> Array:
        labels = super()._tokens(rows, lengths, bounds)
        labels[starts_of(lengths)[:-1]] = IGNORED_LABEL
        return labels


class PositionData(PackedData):
    def _tokens(self, rows: Array, lengths: Array, bounds: Array) -> Array:
        return _counting(lengths)


class SegmentData(PackedData):
    def _tokens(self, rows: Array, lengths: Array, bounds: Array) -> Array:
        return np.repeat(_counting(np.diff(bounds)) + 1, lengths)


def _counting(lengths: Array) -> Array:
    """`[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) - np.repeat(starts[:-1], lengths))


def _is_list(column: Column) -> bool:
    is_numbers = column.data.fault is None and column.type.numpy.kind in "biuf"
    return is_numbers and len(column.type.shape) == 1


def _paired_chunks(table: Table, key: str, lengths: Array) -> dict[str, Chunk]:
    """Each column's values, which must pair with those of `key`."""
    if added := [name for name in (POSITION_IDS, SEGMENT_IDS) if name in table.schema]:
        raise ValueError(f"pack adds {names(added)} itself. Drop that from the data first.")
    if others := [column.key for column in table.columns if not _is_list(column)]:
        raise ValueError(
            f"A pack holds several rows, so it has no place for {names(others)}. Keep only "
            f"{quote(key)} and the lists of numbers that pair with it."
        )
    chunks = {}
    for column in table.columns:
        chunk = column.data.chunk(slice(0, table.rows))
        if len(rows := table.positions_of(np.flatnonzero(chunk.lengths() != lengths))):
            raise ValueError(
                f"{quote(column.key)} has another length than {quote(key)} in "
                f"{at_rows(rows, len(rows))}, so the two cannot be packed together. Give it one "
                "value for each token, or drop it."
            )
        if column.key == ATTENTION_MASK != key and not chunk.values.all():
            raise ValueError(
                f"{quote(ATTENTION_MASK)} shows that the rows are padded, and pack would keep "
                "that padding. Tokenize without padding, and call pack in place of pad."
            )
        chunks[column.key] = replace(chunk, values=chunk.real_values())
    return chunks


def _packs(lengths: Array, capacity: int) -> tuple[Array, Array]:
    """The `rows` and `bounds` of a `Layout`. Packs are in the order of their first rows."""
    rows = np.flatnonzero(lengths)
    slot_lengths, slot_packs = _first_fit_decreasing(lengths[rows], capacity)
    packs = np.empty(len(rows), np.int64)
    packs[np.argsort(lengths[rows], kind="stable")] = slot_packs[
        np.lexsort((slot_packs, slot_lengths))
    ]
    first_rows = np.unique(packs, return_index=True)[1][packs]
    sizes = np.bincount(first_rows)
    return rows[np.argsort(first_rows, kind="stable")], starts_of(sizes[sizes > 0])


def _first_fit_decreasing(lengths: Array, capacity: int) -> tuple[Array, Array]:
    """A slot for each row: its length, and its pack's number.

    Each pack takes the longest rows that still fit. Rows of one length are alike, so the same
    pattern is repeated for as long as there are rows for it.
    """
    distinct, counts = (array.tolist() for array in np.unique(lengths, return_counts=True))
    remaining = dict(zip(distinct, counts, strict=True))
    slot_lengths: list[int] = []
    sizes: list[int] = []
    while distinct:
        pattern, room, end = Counter[int](), capacity, len(distinct)
        while end := bisect_right(distinct, room, hi=end):
            length = distinct[end := end - 1]
            pattern[length] = min(remaining[length], room // length)
            room -= length * pattern[length]
        repeats = min(remaining[length] // count for length, count in pattern.items())
        slot_lengths += list(pattern.elements()) * repeats
        sizes += [pattern.total()] * repeats
        for length, count in pattern.items():
            remaining[length] -= count * repeats
            if not remaining[length]:
                del distinct[bisect_right(distinct, length) - 1]
    return np.array(slot_lengths, np.int64), np.repeat(np.arange(len(sizes)), sizes)
