"""Many batches of a feed as one table, with their source rows and their columns' own types."""

import numpy as np

from nbfeed.columns import Array, ColumnData, Table
from nbfeed.columns.batching import SourceBatch
from nbfeed.columns.chunk import concat
from nbfeed.columns.data import FileFacts, positions, within
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.files import FileData
from nbfeed.schema.types import ColumnType
from nbfeed.sources.batches import FlatBatch, Name
from nbfeed.sources.blocks import Block


def tracked_columns(table: Table) -> list[int]:
    """The places of the columns that hold more than a batch's array can say."""
    return [
        place
        for place, data in enumerate(table.data)
        if _is_lost_in_an_array(data.type) or isinstance(data, FileData)
    ]


def _is_lost_in_an_array(column_type: ColumnType) -> bool:
    """Whether a batch's array cannot tell this type, or only by a look at each of its objects."""
    if column_type.shape or column_type.dtype in ("bytes", "object"):
        return False
    has_labels = column_type.categories is not None or column_type.zone is not None
    return column_type.has_missing or has_labels or column_type.numpy.name != column_type.dtype


class FeedBlock(Block):
    """A block that knows its source rows, and which columns no step has changed."""

    def __init__(self, first: FlatBatch) -> None:
        super().__init__(first)
        self.numbers: list[int] = []
        self._pieces: list[tuple[Table, slice]] = []
        self._untouched: dict[Name, int] = {}

    def add_output(
        self,
        batch: FlatBatch,
        number: int,
        source_batch: SourceBatch,
        before: dict[int, tuple[int, Array]],
    ) -> None:
        """Add batch `number`. `before` has each tracked input's place and a copy, by its id."""
        arrays = batch.arrays
        if not self.numbers:
            self._untouched = {n: before[id(a)][0] for n, a in arrays.items() if id(a) in before}
        for name, place in list(self._untouched.items()):
            its_place, copy = before.get(id(arrays[name]), (None, None))
            if its_place != place or copy is None or copy.tobytes() != arrays[name].tobytes():
                del self._untouched[name]
        for table, part in source_batch.slices:
            last = self._pieces[-1] if self._pieces else None
            if last is not None and last[0] is table and last[1].stop == part.start:
                part = slice(self._pieces.pop()[1].start, part.stop)
            self._pieces.append((table, part))
        self.numbers.append(number)
        self.add(batch)

    def positions(self) -> Array:
        return np.concatenate([positions(within(t.positions, rows)) for t, rows in self._pieces])

    def untouched(self) -> dict[Name, ColumnData]:
        return {name: self._joined(place) for name, place in self._untouched.items()}

    def _joined(self, place: int) -> ColumnData:
        parts = [(table.data[place], rows) for table, rows in self._pieces]
        files = FileFacts.joined([data.files and data.files.take(rows) for data, rows in parts])
        return ChunkData(concat([data.chunk(rows) for data, rows in parts]), files)
