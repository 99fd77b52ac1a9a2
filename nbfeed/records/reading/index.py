"""The index of records: 4 bytes per record of a plain file, and an entry per compressed block."""

from array import array
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.records.reading.blocks import Block

_MIN_RECORDS_FOR_GUESSING = 1024
_GUESSES_PER_SPAN = 16


class Spans(NamedTuple):
    """For each block of intact records: where it is, and the number of its first record.

    `file` counts among the data set's files. `first_edge` is -1 where the file is compressed.
    """

    first: Array
    first_in_file: Array
    records: Array
    file: Array
    offset: Array
    size: Array
    first_edge: Array


class Index:
    """Locates records. Look-ups are valid after the last `add`, and never with `only_counts`."""

    def __init__(self, only_counts: bool = False) -> None:
        self._only_counts, self.is_complete = only_counts, False
        self.count = self.bytes = self.compressed_bytes = 0
        self._spans, self._edges = array("q"), array("I")

    def add(self, file: int, block: Block) -> None:
        start, size = int(block.edges[0]), int(block.edges[-1] - block.edges[0])
        first_edge = -1 if block.is_compressed else len(self._edges)
        place = file, block.offset + start, size, first_edge
        self._spans.extend((self.count, block.first_record, block.count, *place))
        if block.is_compressed:
            self.compressed_bytes += size
        elif not self._only_counts:
            self._edges.frombytes((block.edges - start).astype(np.uintc).tobytes())
        self.count, self.bytes = self.count + block.count, self.bytes + size

    @cached_property
    def spans(self) -> Spans:
        return Spans(*np.array(self._spans, np.int64).reshape(-1, len(Spans._fields)).T.copy())

    def spans_of(self, records: Array) -> Array:
        """The span of each record."""
        if len(records) < _MIN_RECORDS_FOR_GUESSING:
            return self._search(records)
        # Searching for records in a random order is slow, so most spans are looked up in a table.
        shift, guesses, ends = self._guesses
        spans: Array = guesses.take(records >> shift)
        wrong = np.flatnonzero(records >= ends.take(spans))
        spans[wrong] = self._search(records[wrong])
        return spans

    def _search(self, records: Array) -> Array:
        return np.searchsorted(self.spans.first, records, "right") - 1

    @cached_property
    def _guesses(self) -> tuple[int, Array, Array]:
        """The spans of every `2 ** shift` records, with the shift and where each span ends."""
        shift = max(self.count // (_GUESSES_PER_SPAN * len(self.spans.first)), 1).bit_length() - 1
        guesses = self._search(np.arange(0, self.count, 1 << shift))
        return shift, guesses, self.spans.first + self.spans.records

    def ranges(self, records: Array, spans: Array) -> tuple[Array, Array]:
        """Where these records of plain files start and stop."""
        edges, offsets = np.frombuffer(self._edges, np.uintc), self.spans.offset.take(spans)
        at = records + self._edge_shifts.take(spans)
        return offsets + edges.take(at), offsets + edges[1:].take(at)

    @cached_property
    def _edge_shifts(self) -> Array:
        return np.asarray(self.spans.first_edge - self.spans.first)
