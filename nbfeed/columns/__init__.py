"""Any input becomes an ordered list of typed columns.

This is the one place that knows NumPy, pandas, Arrow and plain Python containers. A `ColumnData`
keeps the user's data where it lies and hands out `Chunk`s, a few rows in one flat layout.
Checks, batches, the codec and the views all work on chunks.
"""

from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.collect import collect
from nbfeed.columns.data import ColumnData
from nbfeed.columns.table import Column, Table
from nbfeed.columns.types import ColumnType

__all__ = ["Array", "Chunk", "Column", "ColumnData", "ColumnType", "Rows", "Table", "collect"]
