"""An image folder as a source of rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from nbfeed.columns import Column, Rows, Table
from nbfeed.columns.data import row_count, sized_slices
from nbfeed.columns.dense import DenseData
from nbfeed.findings import Finding, Report
from nbfeed.findings.symptoms import without
from nbfeed.kinds.images.keys import CORNERS, ENCODED
from nbfeed.sources.folders.measured import Headers, MeasuredData
from nbfeed.sources.memory import with_targets
from nbfeed.sources.source import RowSource

_BYTES_PER_TABLE = 32 << 20


class FolderSource(RowSource):
    """The rows of an image folder. `listed` has the files, and any boxes.

    Columns that need the headers are added to each table, so a replaced file is measured again.
    Among them are the fractions of boxes in pixels, which are the corners listed as float64.
    """

    def __init__(self, listed: Table, findings: tuple[Finding, ...], y: Any = None) -> None:
        self._listed, self.findings, self._y = listed, findings, y
        self.outline  # noqa: B018 - a mistake in y shows now

    @property
    def rows(self) -> int:
        return self.outline.rows

    @property
    def nbytes(self) -> int:
        return self.outline.nbytes

    @cached_property
    def outline(self) -> Table:
        return with_targets(_measured(self._listed), self._y)

    def take(self, rows: Rows) -> Table:
        table = self.outline.pick(rows)
        if ENCODED not in self._listed.schema:
            return table
        fresh = {c.key: c.data for c in _measured(self._listed.pick(rows)).columns}
        data = (c.data if c.data.files is None else fresh.get(c.key, c.data) for c in table.columns)
        return replace(table, data=tuple(data))

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        if not self.outline.is_aligned or not (self.rows if rows is None else row_count(rows)):
            yield self.outline if rows is None or row_count(rows) else self.take(rows)
            return
        selected = slice(0, self.rows) if rows is None else rows
        files = [data for data in self._listed.data if data.files]
        yield from map(self.take, sized_slices(files, selected, _BYTES_PER_TABLE, 1024))

    def with_targets(self, y: Any) -> "FolderSource":
        return self if y is None else FolderSource(self._listed, self.findings, y)

    def load(self) -> Table:
        return self.outline

    def review(self, report: Report) -> Report:
        # Boxes vary in number by their nature, and one format or size is no reason to drop a key.
        keys = {*self._listed.schema, "image/format", "image/height", "image/width"}
        codes = ("ragged", "constant-column", "id-column") if ENCODED in keys else ()
        kept = without(report.findings, set(product(codes, keys)))
        return replace(report, findings=(*self.findings, *kept))


def _measured(listed: Table) -> Table:
    if ENCODED not in listed.schema:
        return listed
    image, *others = listed.columns
    files = image.data.files
    assert files is not None
    headers, numbers = Headers(files), DenseData(np.zeros(listed.rows, np.int64))

    def column(key: str, make: Any, like: Any = numbers) -> Column:
        data = MeasuredData(files, make, like)
        return Column(replace(image.field, name=key, type=data.type, content=None), data)

    columns = [
        image,
        column("image/format", headers.formats),
        column("image/height", partial(headers.sides, 1)),
        column("image/width", partial(headers.sides, 0)),
    ]
    for other in others:
        if other.key in CORNERS and other.type.dtype == "float64":
            axis = CORNERS.index(other.key) % 2
            other = column(other.key, partial(headers.fractions, other.data, axis), other.data)
        columns.append(other)
    return Table.of(columns, listed.schema.forms)
