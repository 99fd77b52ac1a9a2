"""What goes in: each key's type, shape and range, for a person to spot what no rule can."""

from dataclasses import dataclass, field

import pandas as pd

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.checks.finite import finite_moments
from nbfeed.columns import Column, Rows, Table
from nbfeed.findings.summary import KeySummary
from nbfeed.schema.fields import Field
from nbfeed.stats.moments import Moments


@dataclass(slots=True)
class _Extent:
    values: Moments = field(default_factory=Moments)
    lengths: Moments = field(default_factory=Moments)

    def update(self, column: Column, rows: Rows) -> None:
        cell_type = column.type
        needs_values = not cell_type.is_string and cell_type.numpy.kind in "biufmM"
        if (moments := finite_moments(column.data)) is not None:
            self.values.merge(moments)
            needs_values = False
        has_lengths = cell_type.shape[:1] == (None,)
        if cell_type.shape and not has_lengths and column.data.length:
            self.lengths.merge(Moments(1, cell_type.shape[0], cell_type.shape[0]))
        for _, chunk in column.data.chunks() if needs_values or has_lengths else ():
            if needs_values:
                self.values.add(chunk.real_values())
            if has_lengths:
                self.lengths.add(chunk.lengths()[~chunk.missing])

    def merge(self, later: "_Extent", first_row: int = 0) -> None:
        self.values.merge(later.values)
        self.lengths.merge(later.lengths)


class Summaries(ColumnCheck[_Extent]):
    """It gives no findings, only `summary`."""

    accumulator = _Extent

    def __init__(self) -> None:
        super().__init__()
        self._unequal_lengths: dict[str, int] = {}

    def update(self, table: Table) -> None:
        super().update(table)
        if not table.is_aligned:
            self._unequal_lengths = {column.key: column.data.length for column in table.columns}

    def summary(self, context: Context) -> dict[str, KeySummary]:
        extents, notes = dict(self.typed_items(context.schema)), dict[str, list[str]]()
        for check in context.checks:
            for key, note in check.summary_notes(context).items():
                notes.setdefault(key, []).append(note)
        summary = {
            field.name: _summary(
                field,
                self._unequal_lengths.get(field.name, context.rows),
                extents.get(field.name, _Extent()),
            )
            for field in context.schema.fields
            if not field.is_index
        }
        for key in notes.keys() & summary.keys():
            summary[key]["note"] = ", ".join(notes[key])
        return summary


def _summary(field: Field, rows: int, extent: _Extent) -> KeySummary:
    summary = KeySummary(dtype=field.dtype, shape=(rows, *field.shape), role=field.role.value)
    values, lengths = extent.values, extent.lengths
    if field.shape[:1] == (None,) and lengths.count:
        summary["lengths"] = int(lengths.low), int(lengths.high)
    if values.count and field.type.is_time:
        summary["min"], summary["max"] = (_time(end, field) for end in (values.low, values.high))
    elif values.count:
        summary["min"], summary["max"] = values.low.item(), values.high.item()
        summary["mean"] = values.mean
        if values.std is not None:
            summary["std"] = values.std
    return summary


def _time(value: object, field: Field) -> object:
    try:
        time = pd.Series([value]).iloc[0]
    except (ValueError, OverflowError):  # a unit or a year that pandas does not take
        return value
    return time.tz_localize("UTC").tz_convert(field.type.zone) if field.type.zone else time
