"""Rows of tokens as flat arrays, and what each token is: padding, trained on, or an end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import sized_slices
from nbfeed.kinds.tokens import keys
from nbfeed.kinds.tokens.vocabulary import Vocabulary
from nbfeed.schema.fields import Role

_CHUNK_BYTES = 4 << 20
# Where the pad token also starts or ends a text, a shorter run of it is no sure sign of padding.
_MIN_AMBIGUOUS_RUN = 3


@dataclass(frozen=True)
class Sequences:
    """A list of integers for each row. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def positions(self) -> Array:
        """Each element's index in its row."""
        return np.arange(len(self.values)) - self.spread(self.offsets[:-1])

    def spread(self, per_row: Array) -> Array:
        """Each row's value, repeated for its elements."""
        return np.repeat(per_row, self.lengths)

    def count(self, mask: Array) -> Array:
        """How many elements of each row the mask selects."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def edge(self, mask: Array, *, is_last: bool = False) -> Array:
        """A mask of the first, or the last, element of each row that `mask` selects."""
        selected, edges = np.flatnonzero(mask), np.zeros(len(mask), bool)
        bounds = np.searchsorted(selected, self.offsets)
        picked = bounds[1:] - 1 if is_last else bounds[:-1]
        edges[selected[picked[np.diff(bounds) > 0]]] = True
        return edges

    def outer_run(self, mask: Array, *, is_last: bool = False) -> Array:
        """A mask of the unbroken run of `mask` at the start, or at the end, of each row."""
        stops = self.edge(~mask, is_last=is_last)
        limits = np.full(len(self.lengths), -1 if is_last else len(mask))
        limits[self.count(stops) > 0] = self.positions[stops]
        return np.asarray((np.greater if is_last else np.less)(self.positions, self.spread(limits)))

    def next_of(self, array: Array, fill: int = 0) -> Array:
        """Each element's successor in `array`, or `fill` at the end of a row."""
        shifted = np.roll(array, -1)
        shifted[self.offsets[1:][self.lengths > 0] - 1] = fill
        return shifted

    def previous_of(self, mask: Array) -> Array:
        """Whether the element before each one, in the same row, is selected."""
        return np.asarray(np.roll(mask, 1) & (self.positions > 0))

    def paired(self, other: "Sequences", fill: int) -> Array:
        """The values of `other` for these elements, or `fill` in rows of another length."""
        if (is_paired := self.lengths == other.lengths).all():
            return other.values
        values = np.full(len(self.values), fill)
        values[self.spread(is_paired)] = other.values[other.spread(is_paired)]
        return values


def holds_integer_lists(column: Column) -> bool:
    """Whether each cell is one flat list of integers or booleans. A mask may hold floats too."""
    kinds = "biuf" if keys.name_of(column.key) == keys.ATTENTION_MASK else "biu"
    is_flat = column.data.fault is None and len(column.type.shape) == 1
    return is_flat and column.type.dtype != "null" and column.type.numpy.kind in kinds


def holds_ids(column: Column) -> bool:
    """Whether the column holds a language model's input ids."""
    return keys.name_of(column.key) == keys.INPUT_IDS and holds_integer_lists(column)


def id_keys(table: Table) -> list[str]:
    """The keys of the table's input ids, if it has rows and its columns line up."""
    ids = list(dict.fromkeys(column.key for column in table.columns if holds_ids(column)))
    return ids if ids and table.rows and table.is_aligned else []


def token_rows(
    table: Table, key: str, vocabulary: Vocabulary
) -> Iterator[tuple[Rows, "TokenRows"]]:
    """The rows of the ids under `key` and of the columns beside them, a chunk at a time."""
    beside = {
        keys.name_of(column.key): column
        for column in table.columns
        if column.key == keys.sibling(key, keys.name_of(column.key))
    }
    if table.targets and table.schema.bare_name(Role.TARGET):  # as in check(x, labels)
        beside.setdefault(keys.LABELS, table.targets[0])
    names = keys.INPUT_IDS, keys.LABELS, keys.ATTENTION_MASK, keys.POSITION_IDS, keys.SEGMENT_IDS
    columns = {n: beside[n] for n in names if n in beside and holds_integer_lists(beside[n])}
    has_block_mask = keys.ATTENTION_MASK in beside and keys.ATTENTION_MASK not in columns
    data = [column.data for column in columns.values()]
    for part in sized_slices(data, slice(0, table.rows), _CHUNK_BYTES):
        lists = {name: _sequences(column, part) for name, column in columns.items()}
        column_keys = {name: column.key for name, column in beside.items()}
        yield part, TokenRows(lists, column_keys, vocabulary, has_block_mask or "seq_idx" in beside)


def _sequences(column: Column, part: Rows) -> Sequences:
    chunk = column.data.chunk(part)
    values = chunk.real_values() != 0 if chunk.type.is_float else chunk.real_values()
    return Sequences(values.astype(np.int64, copy=False), starts_of(chunk.lengths()))


@dataclass(frozen=True)
class TokenRows:
    """Some rows of `input_ids`, and of the `lists` beside them. Masks have an element per token.

    `column_keys` maps a name such as `labels` to its key. `has_document_mask` says that another
    column keeps the documents of a row apart.
    """

    lists: dict[str, Sequences]
    column_keys: dict[str, str]
    vocabulary: Vocabulary
    has_document_mask: bool

    @property
    def ids(self) -> Sequences:
        return self.lists[keys.INPUT_IDS]

    @cached_property
    def targets(self) -> Sequences:
        """The labels in their own rows, which for an encoder and a decoder have other lengths."""
        empty = Sequences(self.ids.values[:0], np.zeros_like(self.ids.offsets))
        return self.lists.get(keys.LABELS, empty)

    @cached_property
    def labels(self) -> Array:
        """Each token's label."""
        return self.ids.paired(self.targets, keys.IGNORED_LABEL)

    @cached_property
    def is_trained(self) -> Array:
        return self.labels >= 0

    @cached_property
    def is_hidden(self) -> Array:
        """Where the attention mask is 0."""
        return np.asarray(self._beside(keys.ATTENTION_MASK, 1) == 0)

    @cached_property
    def is_hidden_text(self) -> Array:
        """The hidden tokens that are not padding, which is one id and lies around the text."""
        ids, hidden, vocabulary = self.ids, self.is_hidden, self.vocabulary
        if not hidden.any():
            return hidden
        leading, trailing = ids.outer_run(hidden), ids.outer_run(hidden, is_last=True)
        fillers = np.zeros(len(ids.lengths), np.int64)
        for edge in ids.edge(hidden), ids.edge(trailing, is_last=True):
            fillers[ids.count(edge) > 0] = ids.values[edge]
        is_text = hidden & (ids.values != ids.spread(fillers))
        if vocabulary.size is not None:
            is_gap = (ids.values == vocabulary.pad) & (vocabulary.pad not in vocabulary.ends)
            is_text |= hidden & ~(leading | trailing | is_gap)
        return np.asarray(is_text)

    @cached_property
    def is_pad_run(self) -> Array:
        """The padding that the pad token shows, whatever the attention mask says."""
        return pad_runs(self.ids, self.vocabulary)

    @cached_property
    def is_padding(self) -> Array:
        is_mask_right = self.ids.spread(self.ids.count(self.is_hidden_text) == 0)
        is_padding = (self.is_hidden & is_mask_right) | self.is_pad_run
        if keys.POSITION_IDS in self.lists:  # without those, BERT's two sentences are 0 and 1
            is_unused = self._beside(keys.SEGMENT_IDS, 1) == 0
            is_packed = self.ids.spread(self.ids.count(self.ids.outer_run(is_unused)) == 0)
            is_padding |= is_unused & is_packed
        return np.asarray(is_padding)

    @cached_property
    def text_lengths(self) -> Array:
        """Each row's number of tokens without its padding."""
        return np.asarray(self.ids.lengths - self.ids.count(self.is_padding))

    @cached_property
    def is_start(self) -> Array:
        """The first token of each row's text, and of each document whose positions start anew."""
        is_text = ~self.is_padding
        restarts = is_text & (self._beside(keys.POSITION_IDS, 1) == 0)
        return np.asarray(self.ids.edge(is_text) | restarts)

    @cached_property
    def is_trained_end(self) -> Array:
        """The labels that teach a model to stop."""
        ids, vocabulary = self.ids, self.vocabulary
        is_end = np.isin(self.labels, vocabulary.ends) & ~self.is_start
        # A chat template may end in a special token of its own, or in that and a line end.
        last = ids.edge(self.is_trained, is_last=True)
        closing = np.flatnonzero(last | ids.next_of(last))
        others = vocabulary.special.keys() - {vocabulary.start, vocabulary.pad, vocabulary.unknown}
        is_end[closing] |= np.isin(self.labels[closing], list(others))
        return np.asarray(is_end)

    @cached_property
    def has_boundaries(self) -> bool:
        """Whether anything tells a model where the documents within a row start."""
        restarts = bool((self.ids.count(self.is_start) > 1).any())
        is_numbered = any(
            self._beside(name, 0).max(initial=0) > 1
            for name in (keys.ATTENTION_MASK, keys.SEGMENT_IDS)
        )
        return self.has_document_mask or restarts or is_numbered

    def _beside(self, name: str, fill: int) -> Array:
        if name not in self.lists:
            return np.broadcast_to(fill, len(self.ids.values))
        return self.ids.paired(self.lists[name], fill)


def pad_runs(sequences: Sequences, vocabulary: Vocabulary) -> Array:
    """A mask of the pad tokens before and after each row's text."""
    if vocabulary.pad is None or not (is_pad := sequences.values == vocabulary.pad).any():
        return np.zeros(len(sequences.values), bool)
    leading, trailing = sequences.outer_run(is_pad), sequences.outer_run(is_pad, is_last=True)
    if vocabulary.pad in (vocabulary.start, *vocabulary.ends):
        leading &= sequences.spread(sequences.count(leading) >= _MIN_AMBIGUOUS_RUN)
        trailing &= sequences.spread(sequences.count(trailing) >= _MIN_AMBIGUOUS_RUN)
        trailing &= ~sequences.edge(trailing)  # which ends the text
    return np.asarray(leading | trailing)
