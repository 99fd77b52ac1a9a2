"""One value for each row of any column, to draw, filter and sort by."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.classes import class_labels
from nbfeed.columns import Array, Column, ColumnData, Rows, Table
from nbfeed.columns.data import row_count, sized_slices
from nbfeed.columns.row_measures import Measure, all_or_sampled_rows, measure
from nbfeed.kinds import is_of_a_kind
from nbfeed.schema.types import ColumnType
from nbfeed.views.cells import bytes_text, shown_label
from nbfeed.views.numbers import exact_text, rounded_text, time_text


def row_values(data: ColumnData, rows: Rows) -> Measure:
    """Like `measure`, but a cell with NaN is null and a cell with an infinity is infinite."""
    measured = measure(data, rows)
    is_complete = not data.type.shape and measured.values.null_count == measured.missing
    if is_complete or not data.type.is_float or not row_count(rows):
        return measured
    missing, infinite = [], []
    for chunk in map(data.chunk, sized_slices([data], rows)):
        missing.append(chunk.blank_rows())
        above, below = (chunk.rows_with(chunk.values == end) for end in (np.inf, -np.inf))
        infinite.append(np.where(above, np.inf, np.where(below, -np.inf, 0)))
    infinities, is_missing = np.concatenate(infinite), np.concatenate(missing)
    numbers = measured.values.fill_null(0).to_numpy()
    if infinities.any():
        dtype = np.result_type(numbers.dtype, np.float32)
        numbers = np.where(infinities, infinities, numbers).astype(dtype)
    return replace(measured, values=pa.array(numbers, mask=is_missing))


def usable_target(table: Table, length: int) -> Column | None:
    """The first target of `table` that has `length` rows, each with one value or class, if any."""
    targets = (c for c in table.targets if c.data.fault is None and c.data.length == length > 0)
    return next(filter(_has_single_values, targets), None)


def _has_single_values(target: Column) -> bool:
    """False for a mask or a sequence, whose mean or length says nothing of a row's class."""
    if is_of_a_kind(target):
        return False
    data = target.data
    return not data.type.shape or (
        data.type.width == 1
        or target_values(data, all_or_sampled_rows(data, 500, 1 << 20)).what == "label"
    )


def target_values(data: ColumnData, rows: Rows) -> Measure:
    """Like `row_values`, but one-hot rows count as their class."""
    head = data.chunk(all_or_sampled_rows(data, 500, 1 << 20)) if data.type.width > 1 else None
    if head is not None and class_labels(head) is not None:
        labels = class_labels(data.chunk(rows))
        if labels is not None:
            return Measure("label", labels, ColumnType("int64"), 0)
    return row_values(data, rows)


def finite_numbers(measured: Measure) -> Array:
    """The finite values of `measured`, as a NumPy array."""
    numbers = measured.numbers
    return numbers[np.isfinite(numbers)] if numbers.dtype.kind == "f" else numbers


def infinite_count(measured: Measure) -> int:
    """The number of infinite values in `measured`."""
    if measured.what == "label" or not pa.types.is_floating(measured.values.type):
        return 0
    return int(pc.is_inf(measured.values).true_count)


def is_time(measured: Measure) -> bool:
    """Whether the values of `measured` are the integers of times or durations."""
    return measured.what in ("value", "label") and measured.type.is_time


def as_cell(measured: Measure, value: Any) -> Any:
    """A `value` of `measured` as a batch holds it: a time's integer becomes a NumPy time."""
    if is_time(measured):
        return np.array(round(value), np.int64).view(measured.type.numpy)[()]
    return value


def value_text(measured: Measure, value: Any, spread: float | None = None, digits: int = 4) -> str:
    """A `value` as text: exact, or with enough `digits` to tell apart values of this `spread`."""
    if is_time(measured):
        return time_text(as_cell(measured, value), measured.type.zone, is_short=True)
    if isinstance(value, str | bytes):
        return shown_label(value) if isinstance(value, str) else bytes_text(value)
    return exact_text(value) if spread is None else rounded_text(value, spread, digits)
