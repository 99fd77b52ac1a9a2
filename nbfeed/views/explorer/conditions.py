"""A filter as calls on a pandas Series.

The same calls give the explorer its mask and `code` its text, so the two cannot differ.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Column, ColumnData, Rows
from nbfeed.columns.data import sized_slices
from nbfeed.columns.row_measures import measure
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.views.explorer.axis import Axis, Classes, Ranges
from nbfeed.views.explorer.values import as_cell, is_time, row_values

_CHUNK_BYTES = 16 << 20
_PANDAS_UNITS = [(unit, 1) for unit in ("D", "h", "m", "s", "ms", "us", "ns")]


@dataclass(frozen=True)
class Call:
    """A call of a pandas Series method, on the column whose handle is `column`."""

    column: str
    method: str
    args: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def mask(self, data: ColumnData, rows: Rows) -> Array:
        """Run the call on the `rows` of `data`."""
        if data.type.dtype == "text" and not data.type.shape:  # each distinct text once
            encoded = scalar_cells(data.chunk(rows)).dictionary_encode(null_encoding="encode")
            return np.asarray(self._apply(encoded.dictionary.to_numpy(False))[encoded.indices])
        if is_plain(data):
            return self._apply(data.batch(rows))
        values = row_values(data, rows).values
        return self._apply(np.array(values.to_pylist(), object) if values.null_count else values)

    def code(self, cells: str) -> str:
        """The call as Python source, where `cells` is the source for the column's values."""
        arguments = [*map(_literal, self.args), *(f"{k}={v!r}" for k, v in self.options.items())]
        return f"pd.Series({cells}).{self.method}({', '.join(arguments)})"

    def _apply(self, cells: Any) -> Array:
        method = attrgetter(self.method)(pd.Series(np.asarray(cells), copy=False))
        return np.asarray(method(*self.args, **self.options), bool)


@dataclass(frozen=True)
class Condition:
    """Selects the rows for which any of the calls is true or, if negated, none is."""

    label: str
    calls: tuple[Call, ...]
    is_negated: bool = False

    def mask(
        self, columns: Mapping[str, Column], rows: int, check_cancelled: Callable[[], None]
    ) -> Array:
        """Evaluate it for `rows` rows of `columns`. `check_cancelled` raises to stop the work."""
        mask = np.zeros(rows, bool)
        for call in self.calls:
            data = columns[call.column].data
            for part in sized_slices([data], slice(0, data.length), _CHUNK_BYTES):
                check_cancelled()
                mask[part] |= call.mask(data, part)
        if self.is_negated:  # a column that is too short has no value in the last rows
            mask[columns[self.calls[0].column].data.length :] = True
        return mask ^ self.is_negated

    def code(self, cells: Mapping[str, str]) -> str:
        """The condition as Python source. `cells` has the source for each column's values."""
        any_call = " | ".join(call.code(cells[call.column]) for call in self.calls)
        code = any_call if len(self.calls) == 1 else f"({any_call})"
        return f"~{code}" if self.is_negated else code


def is_plain(data: ColumnData) -> bool:
    """Whether filters see the cells of `data` themselves, and not their mean, length or size."""
    column_type = data.type
    if column_type.is_time and np.datetime_data(column_type.numpy) not in _PANDAS_UNITS:
        return False
    return measure(data, slice(0, 0)).what in ("value", "label")


def is_missing(column: str) -> Call:
    """A call that finds the missing values of `column`."""
    return Call(column, "isna")


def is_infinite(column: str) -> Call:
    """A call that finds the infinities of `column`."""
    return Call(column, "isin", ([np.inf, -np.inf],))


def contains(column: str, text: str) -> Call:
    """A call that searches `column` for the literal `text`, in any case."""
    return Call(column, "str.contains", (text,), {"case": False, "regex": False, "na": False})


def in_bars(column: str, data: ColumnData, axis: Axis, bars: Sequence[int]) -> Condition:
    """The condition for the rows of `column` in the `bars` of `axis`, given in ascending order."""

    def cell(value: Any) -> Any:
        if is_time(axis.template) and is_plain(data):
            return as_cell(axis.template, value)
        return _plain_value(value)

    if isinstance(axis, Ranges):
        calls, labels = [], []
        for first, last in _consecutive_ranges(bars):
            low, high, is_closed = axis.bounds(first, last)
            ends = (cell(low), cell(high)) if is_closed else (cell(low), cell(high), "left")
            calls.append(Call(column, "between", ends))
            labels.append(axis.label(first, last))
        return Condition(", ".join(labels), tuple(calls))
    assert isinstance(axis, Classes)
    label, has_others = ", ".join(axis.labels[bar] for bar in bars), len(axis.classes) in bars
    classes = enumerate(axis.classes.to_pylist())
    listed = Call(column, "isin", ([cell(v) for n, v in classes if (n in bars) != has_others],))
    return Condition(label, (listed, is_missing(column)) if has_others else (listed,), has_others)


def _consecutive_ranges(bars: Sequence[int]) -> Iterator[tuple[int, int]]:
    for _, run in groupby(enumerate(bars), lambda pair: pair[1] - pair[0]):
        listed = [bar for _, bar in run]
        yield listed[0], listed[-1]


def _plain_value(value: Any) -> Any:
    """As a scalar. A float32 keeps its short digits, as NumPy compares in the column's dtype."""
    if isinstance(value, np.floating):
        short = float(str(value))
        # NumPy 1 compares in a wider dtype if the number is near the largest of the column's.
        return short if np.result_type(value.dtype, short) == value.dtype else float(value)
    return value.item() if isinstance(value, np.generic) else value


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.datetime64):
        return f"np.datetime64({str(value)!r})"
    if isinstance(value, np.timedelta64):
        return f"np.timedelta64({value.astype(np.int64)}, {np.datetime_data(value.dtype)[0]!r})"
    return repr(value).replace("inf", "np.inf") if isinstance(value, float) else repr(value)
