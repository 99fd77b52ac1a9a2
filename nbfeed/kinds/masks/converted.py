"""A column of encoded masks that are converted as they are read."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.runtime.threads import run_on_all_cores


class ConvertedMasks(ColumnData):
    """The cells of `masks`, each passed through `convert` when its row is asked for."""

    def __init__(self, masks: ColumnData, convert: Callable[[bytes], bytes]) -> None:
        self._masks, self._convert = masks, convert
        self.files, self.fault = masks.files, masks.fault
        self.type, self.length, self.nbytes = masks.type, masks.length, masks.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        chunk = self._masks.chunk(rows)
        cells = chunk.values.to_pylist()

        def work(index: int) -> None:
            cells[index] = cells[index] and self._convert(cells[index])

        run_on_all_cores(work, len(cells))
        return replace(chunk, values=pa.array(cells, pa.large_binary()))

    def _measure(self, rows: slice) -> Array:
        return self._masks._measure(rows)
