"""Columns whose cells are runs of consecutive rows of another column."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nbfeed.checks.values import LARGEST_EXACT_INTEGER
from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows
from nbfeed.columns.batch import to_batch
from nbfeed.columns.data import row_count
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote


class WindowData(ColumnData):
    """Cell `i` is rows `starts[i]` to `starts[i] + size` of `steps`, copied only when it is read.

    `steps` has cells of one shape, and none that is missing.
    """

    def __init__(self, steps: Chunk, starts: Array, size: int) -> None:
        self._step_type, self._step_count, self._values = steps.type, steps.rows, steps.values
        self._starts, self._size = starts, size
        self.type = replace(steps.type, shape=(size, *steps.type.shape))
        self.length = len(starts)
        step_bytes = steps.values.nbytes // max(steps.rows, 1)
        if steps.type.is_string:
            self.row_bytes = size * int(steps.sizes().max(initial=1))
        self.nbytes = self.length * size * step_bytes

    def chunk(self, rows: Rows) -> Chunk:
        if not self.type.is_string:
            return Chunk(self.type, row_count(rows), self.batch(rows).reshape(-1))
        steps = Chunk(self._step_type, self._step_count, self._values)
        picked = steps.take((self._starts[rows, None] + np.arange(self._size)).ravel())
        return Chunk(self.type, row_count(rows), picked.values)

    def batch(self, rows: Rows) -> Array:
        if self.type.is_string:
            return super().batch(rows)
        return self._windows[self._starts[rows]]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the view, since a pickle would hold every window in full."""
        return {name: value for name, value in vars(self).items() if name != "_windows"}

    @cached_property
    def _windows(self) -> Array:
        """A view with the window that starts at each step."""
        steps = self._values.reshape(self._step_count, *(n or 0 for n in self._step_type.shape))
        shape = self._step_count - self._size + 1, self._size, *steps.shape[1:]
        return as_strided(steps, shape, (steps.strides[0], *steps.strides), writeable=False)


def steps_of(column: Column, order: Rows) -> Chunk:
    """A column's rows in this order, for `WindowData`. A missing number or time is NaN or NaT."""
    data, key = column.data, quote(column.key)
    if (fault := data.fault) is not None:
        message = f"{key} {fault.problem}"
        raise DataError([finding(fault.code, message, fault.help, keys=[column.key])])
    if data.type.ragged:
        raise ValueError(
            f"window stacks each column's cells, but those of {key} vary in length. Call pad "
            "with a length first, or drop the column."
        )
    chunk = data.chunk(order)
    plain = replace(data.type, has_missing=False, categories=None, ordered=False, container=None)
    if not chunk.missing.any():
        return Chunk(plain, chunk.rows, chunk.values)
    if not data.type.shape and data.type.numpy.kind in "fmM" and data.type.dtype != "null":
        return Chunk(plain, chunk.rows, to_batch(chunk))
    is_number = not data.type.shape and data.type.numpy.kind in "biu"
    if (
        is_number
        and np.abs(chunk.real_values(), dtype=float).max(initial=0) < LARGEST_EXACT_INTEGER
    ):
        values = np.where(chunk.missing, np.nan, chunk.values.astype(np.float64))
        return Chunk(replace(plain, dtype="float64"), chunk.rows, values)
    raise ValueError(
        f"{key} has missing values, which a window of {data.type.name} cannot hold. Fill them "
        "first, as with fillna, or drop the column."
    )
