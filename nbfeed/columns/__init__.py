"""Converting the user's containers to chunks, and back.

This is the one place that knows how NumPy, pandas, Arrow and plain Python hold a column. A
`ColumnData` keeps the user's values where they lie and hands out `Chunk`s, a few rows in one flat
layout. A `Table` is a schema with the data for each field.
"""

from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.data import ColumnData
from nbfeed.columns.table import Column, Table

__all__ = ["Array", "Chunk", "Column", "ColumnData", "Rows", "Table"]
