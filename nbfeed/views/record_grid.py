"""TFRecord files as a grid, including the records and keys that a schema cannot describe."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.data import positions, within
from nbfeed.findings import Finding
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Display
from nbfeed.findings.wording import counted, size
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.reference import kind_of, parse, values_of
from nbfeed.records.codec.wire import Kind
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.framing import end_to_end, payload_of
from nbfeed.records.reading.damage import Loss, describe
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.schema.keys import unused_key
from nbfeed.sources.records import RecordSource
from nbfeed.views.cells import clipped
from nbfeed.views.grid import RECORD_HANDLE, GridColumn, digest, source_grid
from nbfeed.views.hidden_arrays import decode_arrays, encoding_name


class Unread:
    """Stands in for the cells of a record that is over the limit."""

    def __repr__(self) -> str:
        return "(too large)"


class RecordGrid:
    """A grid with a row for each intact record, and for each that is too large to read.

    Record numbers count only the intact records, and source rows only the Examples.
    """

    def __init__(self, source: RecordSource) -> None:
        self.source, self._contents = source, source.contents
        self._before = np.array(self._contents.too_large, np.int64)
        self.too_large = self._before + np.arange(len(self._before))
        self.rows = source.rows + len(self._contents.others) + len(self.too_large)
        findings = self._contents.findings
        self.mixed_keys = sorted(
            {f.keys[0] for f in findings if definition_of(f).display is Display.MIXED_COLUMN}
        )

    @property
    def lost(self) -> Loss:
        """The records that have no row."""
        unread = self._contents.unread
        return replace(unread, records=unread.records - len(self.too_large))

    @property
    def others(self) -> Array:
        """The rows of the records that are not Examples."""
        return self._rows_of(self._contents.others)

    def numbers(self, source_rows: Array) -> Array:
        return self._rows_of(self.source.numbers(source_rows))

    def number(self, row: int) -> int:
        """The data set's record number for a grid row."""
        if row in self.too_large:
            limit = size(self.source.data.options.max_record_bytes)
            raise ValueError(f"Record {row:,} is over {limit}, which is too large to show here.")
        return row - int(np.searchsorted(self.too_large, row))

    def record(self, row: int) -> bytes:
        return bytes(self.source.data.records(np.array([self.number(row)])).values[0].as_py())

    def missing_before(self, rows: Iterable[int]) -> list[tuple[int, str]]:
        """The `rows` that follow lost records, each with a description of the loss."""
        notes = []
        for row in rows:
            missing = self._contents.missing.get(row - int(np.searchsorted(self.too_large, row)))
            if missing is None or row in self.too_large:
                continue
            loss = missing.loss
            what = counted(loss.records, "record") if loss.is_exact else "Records"
            where = describe(Path(missing.path.name), missing.damage, is_numbered=False).message
            notes.append((row, clipped(f"{what} missing here. {where}", 400)))
        return notes

    def mixed_handles(self, finding: Finding) -> list[str]:
        """The handles of the finding's keys that have no single type, and so are in no table."""
        return [_mixed_handle(key) for key in finding.keys if key in self.mixed_keys]

    def columns(self, arrays: Mapping[str, RequestedEncoding]) -> list[GridColumn]:
        """The grid's columns. The bytes under the keys of `arrays` are shown decoded."""
        grid = source_grid(self.source)
        if len(self._contents.others):
            grid = [_skipping(column, self._contents.others, None) for column in grid]
        for key in self.mixed_keys:
            read = partial(self._mixed_cells, key)
            grid.append(GridColumn(key, "mixed kinds", False, 0, read, handle=_mixed_handle(key)))
        if len(self._contents.others) or (len(self.too_large) and not grid):
            key = unused_key("record", {column.key for column in grid})
            kind = "bytes, not an Example" if len(self._contents.others) else "bytes"
            grid.append(GridColumn(key, kind, False, 0, self._payloads, handle=RECORD_HANDLE))
        if len(self.too_large):
            grid = [_skipping(column, self.too_large, Unread()) for column in grid]
        grid = [self._decoded(c, arrays[c.key]) if c.key in arrays else c for c in grid]
        return [replace(column, length=self.rows) for column in grid]

    def _decoded(self, column: GridColumn, encoding: RequestedEncoding) -> GridColumn:
        def read(rows: Array) -> Array:
            # Only the first records are known to fit.
            with suppress(SchemaMismatchError, ValueError):
                numbers = np.array([self.number(row) for row in rows], np.int64)
                cells = decode_arrays(self.source.data, numbers, column.key, encoding)
                if len(cells) == len(rows):
                    return cells
            return column.read(rows)

        return replace(column, type=f"bytes, shown as {encoding_name(encoding)}", read=read)

    def _rows_of(self, numbers: Array) -> Array:
        if not len(self._before):
            return numbers  # a copy would be slow, as a sort asks for all with each page
        return numbers + np.searchsorted(self._before, numbers, "right")

    def _payloads(self, numbers: Array) -> Array:
        is_other = np.isin(numbers, self._contents.others)
        return _spread(self._read_payloads(numbers[is_other]), is_other, None)

    def _mixed_cells(self, key: str, numbers: Array) -> Array:
        cells = (_cell(key, payload) for payload in self._read_payloads(numbers))
        return object_array(cells, len(numbers))

    def _read_payloads(self, numbers: Array) -> Iterable[bytes]:
        return map(payload_of, self.source.data.records(numbers).values.to_pylist())


def _mixed_handle(key: str) -> str:
    return f"{RECORD_HANDLE}.{digest(key)}"


def rows_of_other_kinds(finding: Finding, tables: Iterable[Table]) -> Array:
    """The source's rows where a mixed key does not have its usual kind."""
    by_kind = defaultdict[Kind, list[Array]](list)
    for table in tables:
        if table.records is None:
            break
        data, edges = end_to_end(table.records.chunk(slice(0, table.rows)))
        for lists in current_codec().decode(data.data, edges, sys.maxsize).columns:
            ends = lists.offsets if lists.steps is None else lists.offsets[lists.steps]
            if (lists.key,) == finding.keys and len(filled := lists.rows[np.diff(ends) > 0]):
                by_kind[lists.kind].append(positions(within(table.positions, filled)))
    rows_per_kind = [np.concatenate(parts) for parts in by_kind.values()]
    unusual = sorted(rows_per_kind, key=lambda rows: (-len(rows), rows[0] in finding.rows))[1:]
    return np.unique(np.concatenate(unusual)) if unusual else np.array(finding.rows, np.int64)


def _skipping(column: GridColumn, skipped: Array, filler: Any) -> GridColumn:
    """`column` with extra rows at the numbers in `skipped`, which hold `filler`."""

    def read(numbers: Array) -> Array:
        kept = numbers[is_there := ~np.isin(numbers, skipped)]
        cells = column.read(kept - np.searchsorted(skipped, kept)) if len(kept) else ()
        return _spread(cells, is_there, filler)

    return replace(column, read=read)


def _spread(cells: Iterable[Any], is_there: Array, filler: Any) -> Array:
    remaining = iter(cells)
    return object_array((next(remaining) if here else filler for here in is_there), len(is_there))


def _cell(key: str, payload: bytes) -> Any:
    """A key's value, of whichever kind this record gives it."""
    features, feature_lists = parse(payload) or ({}, {})
    if key in features:
        values = _values(features[key])
        return values[0] if len(values) == 1 else values
    steps = feature_lists.get(key)
    return None if steps is None else object_array(map(_values, steps), len(steps))


def _values(feature: Any) -> Array:
    values = values_of(feature, kind := kind_of(feature))
    if kind == Kind.FLOAT:  # the reference codec holds floats as their bits
        return np.array(values, np.uint32).view(np.float32)
    return np.array(values, np.int64) if kind == Kind.INT64 else object_array(values, len(values))
