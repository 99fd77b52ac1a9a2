"""Rows of a TFRecord file by number, with a few decoded blocks kept at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from nbfeed.columns import Array, Chunk, Column, Table
from nbfeed.columns.batch import object_array, to_batch
from nbfeed.columns.chunk import concat
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.table import unused_key
from nbfeed.records.blocks import Block
from nbfeed.records.codec import current_codec
from nbfeed.records.fetch import fetch
from nbfeed.records.framing import payload_of
from nbfeed.records.index import Span
from nbfeed.records.load import Loaded
from nbfeed.records.location import Location
from nbfeed.records.restore import no_rows, restore
from nbfeed.views.grid import GridColumn

_KEPT_BLOCKS = 2
_MOST_SAMPLED_BYTES = 12 << 20
_MOST_SAMPLED_CELLS = 3_000_000


@dataclass(frozen=True)
class _Decoded:
    """`places` gives each record's row in the chunks, or -1 if it is no Example."""

    first: int
    block: Block
    chunks: list[Chunk]
    places: Array


class RecordRows:
    def __init__(self, location: Location, loaded: Loaded, max_keys: int) -> None:
        self.schema, self._index = loaded.schema, loaded.scan.index
        self.count, self._has_others = self._index.count, self._index.count > loaded.rows
        self._decoded = lru_cache(_KEPT_BLOCKS)(partial(_decode, location, loaded, max_keys))

    def record(self, row: int) -> bytes:
        found = self._around(row)
        return found.block.record(row - found.first)

    def grid(self) -> list[GridColumn]:
        fields = sorted(enumerate(self.schema.fields), key=lambda pair: pair[1].target)
        grid = [
            GridColumn(
                f.name,
                str(f.type),
                f.target,
                self.count,
                partial(self._cells, n),
                bool(f.type.zone),
            )
            for n, f in fields
        ]
        if self._has_others:
            key = unused_key("record", self.schema)
            grid.append(GridColumn(key, "bytes, not an Example", False, self.count, self._others))
        return grid

    def sample(self) -> Table:
        """The Examples, or as many as fit a budget: spread out, unless that means inflating all."""
        spans = list(self._index.spans(0, self.count)) if self.schema else []
        if spans and not self._decoded(spans[0]).block.is_compressed:
            spans = [spans[n] for n in np.random.default_rng(0).permutation(len(spans))]
        parts, taken, rows = [], 0, 0
        for span in spans:
            if taken > _MOST_SAMPLED_BYTES or rows * len(self.schema) > _MOST_SAMPLED_CELLS:
                break
            chunks = self._decoded(span).chunks
            parts.append(chunks)
            taken, rows = taken + span.size, rows + chunks[0].rows
        return self._table(parts or [no_rows(self.schema)])

    def _table(self, parts: Sequence[list[Chunk]]) -> Table:
        sides: tuple[list[Column], list[Column]] = ([], [])
        for field, chunks in zip(self.schema.fields, zip(*parts, strict=True), strict=True):
            sides[field.target].append(Column(field.name, field.name, ChunkData(concat(chunks))))
        return Table(tuple(sides[0]), tuple(sides[1]) or None)

    def _around(self, row: int) -> _Decoded:
        return self._decoded(next(self._index.spans(row, row + 1)))

    def _cells(self, position: int, rows: Array) -> Array:
        cells = []
        for row in rows.tolist():
            found = self._around(row)
            place = found.places[row - found.first : row - found.first + 1]
            cells.append(None if place[0] < 0 else to_batch(found.chunks[position].take(place))[0])
        return object_array(cells, len(cells))

    def _others(self, rows: Array) -> Array:
        cells = []
        for row in rows.tolist():
            found = self._around(row)
            is_example = found.places[row - found.first] >= 0
            cells.append(None if is_example else payload_of(self.record(row)))
        return object_array(cells, len(cells))


def _decode(location: Location, loaded: Loaded, max_keys: int, span: Span) -> _Decoded:
    ((first, block),) = fetch(location, loaded.scan.index, span.first, span.first + 1)
    decoded = current_codec().decode(block.data, block.edges, max_keys)
    is_example = np.ones(block.count, bool)
    is_example[decoded.rejected] = False
    places = np.where(is_example, np.cumsum(is_example) - 1, -1)
    return _Decoded(first, block, restore(decoded, loaded.schema), places)
