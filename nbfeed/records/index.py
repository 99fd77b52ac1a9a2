"""Where records lie: a mark for each 256 KiB of a plain file, or each compressed block."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nbfeed.records.blocks import Block

_SPAN_BYTES = 1 << 18
_MOST_SPANS = 1 << 16


class Span(NamedTuple):
    """Intact records from number `first` in the data set, or `first_in_file` in their file."""

    first: int
    first_in_file: int
    path: Path
    offset: int
    size: int


class Index:
    def __init__(self) -> None:
        self.count = self.bytes = 0
        self._spans: list[Span] = []

    def add(self, path: Path, block: Block) -> None:
        edges, cuts = block.edges, [0, block.count]
        # Past its share of memory, the index goes on with one mark a block.
        if not block.is_compressed and len(self._spans) < _MOST_SPANS:
            marks = np.searchsorted(edges, np.arange(edges[0], edges[-1], _SPAN_BYTES))
            cuts = sorted({*cuts, *marks.tolist()})
        for start, (begin, end) in zip(cuts, pairwise(edges[cuts].tolist()), strict=False):
            offset, size = block.offset + begin, end - begin
            self._spans.append(
                Span(self.count + start, block.first_record + start, path, offset, size)
            )
        self.count += block.count
        self.bytes += int(edges[-1] - edges[0])

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        """The spans that hold records `start` to `stop`."""
        at = max(bisect_right(self._spans, start, key=lambda span: span.first) - 1, 0)
        while at < len(self._spans) and self._spans[at].first < stop:
            yield self._spans[at]
            at += 1
