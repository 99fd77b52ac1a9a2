"""Many batches as one table, since a check costs about as much for a batch as for a thousand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from sys import getsizeof
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.convert import to_data
from nbfeed.columns.dense import ChunkData
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.symptoms import Symptom, without
from nbfeed.findings.wording import counted, names, quote
from nbfeed.schema.fields import Field, Form, Role
from nbfeed.schema.types import ColumnType, common_batch_type
from nbfeed.sources.source import Source

Name = tuple[Role, str]
Arrays = dict[Name, Array]

BLOCK_BYTES = 32 << 20

_MAX_BATCHES = 4096
_BYTES_A_COLUMN = 4 << 20  # enough to repay a column's set-up, and small enough for the cache


class Block:
    """Consecutive batches that have the same keys."""

    def __init__(self, names: tuple[Name, ...], forms: dict[Role, Form]) -> None:
        self.names, self.forms = names, forms
        self.sizes: list[int] = []
        self._batches: list[tuple[Array, ...]] = []
        self._nbytes = self._held_a_row = 0
        self._room = min(BLOCK_BYTES, _BYTES_A_COLUMN * len(names))

    @property
    def is_full(self) -> bool:
        return self._nbytes > self._room or len(self.sizes) == _MAX_BATCHES

    def add(self, arrays: Arrays, rows: int) -> None:
        if len(self.sizes) % 16 == 0 and rows:
            self._held_a_row = sum(map(_held_bytes, arrays.values())) // rows
        self._batches.append(batch := tuple(arrays.values()))
        self.sizes.append(rows)
        self._nbytes += sum(map(attrgetter("nbytes"), batch)) + rows * self._held_a_row

    def parts(self) -> Iterator[tuple[Name, tuple[Array, ...]]]:
        return zip(self.names, zip(*self._batches, strict=True), strict=True)


def _held_bytes(array: Array) -> int:
    """About how many bytes the objects in an object array take."""
    if array.dtype.kind != "O" or not array.size:
        return 0
    cells = array.flat[:: max(array.size // 8, 1)]
    return sum(getattr(c, "nbytes", None) or getsizeof(c) for c in cells) * array.size // len(cells)


class BatchRows(Source):
    """Batches as a source. `batch_size` is that of the first, once it has been drawn.

    `lacks` has the keys that were left out of some batch.
    """

    def __init__(self) -> None:
        self.batch_size: int | None = None
        self.left_out: dict[str, None] = {}
        self.uneven: Finding | None = None
        self.lacks: set[str] = set()
        self._loose: set[str] = set()

    def leave_out(self, key: str, reason: str) -> None:
        self.left_out[f"{quote(key)}, which {reason}"] = None
        self.lacks.add(key)

    def widen(self, first: ColumnType, second: ColumnType) -> ColumnType | None:
        return common_batch_type(first, second)

    def is_dense(self, key: str) -> bool:
        """Whether each batch held one array, even if batches were padded to different lengths."""
        return key not in self._loose

    def review(self, report: Report) -> Report:
        keys = {key for finding in report.findings for key in finding.keys}
        symptoms: set[Symptom] = {("ragged", key) for key in keys if self.is_dense(key)}
        symptoms |= {("batch-drift", key) for key in self.lacks}
        if self.left_out:
            symptoms.add("empty-input")
        uneven = [] if self.uneven is None else [self.uneven]
        kept = without(report.findings, symptoms)
        return Report((*uneven, *kept), (*report.left_out, *self.left_out))

    def aligned(self, arrays: Arrays, number: int) -> int:
        """The rows of a batch. Arrays of another length are taken out of it, and reported."""
        lengths = set(map(len, arrays.values()))
        if len(lengths) > 1:
            of_features = Counter(len(a) for (role, _), a in arrays.items() if role is Role.FEATURE)
            of_targets = {len(a) for (role, _), a in arrays.items() if role is Role.TARGET}
            ranked = [length for length, _ in of_features.most_common()] or sorted(lengths)
            rows = next((length for length in ranked if length in of_targets), ranked[0])
            odd = {
                name: len(arrays.pop(name)) for name in list(arrays) if len(arrays[name]) != rows
            }
            keys = [key for _, key in odd]
            self.left_out[f"the values of {names(keys)}, where their rows do not pair up"] = None
            self.lacks.update(keys)
            self.uneven = self.uneven or finding(
                "length-mismatch",
                f"in batch {number}, {names(keys[:1])} has "
                f"{counted(next(iter(odd.values())), 'row')}, but the rest has {rows:,}",
                "filter every array with the same mask, and keep rows on the first axis",
                keys=keys,
                count=len(keys),
                # A model may well take a feature with no row axis, such as a graph's edges.
                severity="error" if any(role is Role.TARGET for role, _ in odd) else "warning",
            )
            lengths = {rows}
        rows = max(lengths, default=0)
        self.batch_size = self.batch_size or rows
        return rows

    def table_of(self, block: Block, known: dict[Name, ColumnData] | None = None) -> Table:
        columns = []
        for (role, key), parts in block.parts():
            kinds = set(map(attrgetter("dtype", "shape"), parts))
            if any(dtype.kind == "O" and len(shape) == 1 for dtype, shape in kinds):
                self._loose.add(key)
            data = (known or {}).get((role, key)) or _joined(parts, kinds, key)
            columns.append(Column(Field(key, data.type, role), data))
        return replace(Table.of(columns, block.forms), positions=slice(0, sum(block.sizes)))


def _joined(parts: tuple[Array, ...], kinds: set[tuple[Any, Any]], key: str) -> ColumnData:
    """`kinds` are the dtypes and shapes among the parts."""
    parts = tuple(filter(len, parts)) or parts[:1]
    kinds = {kind for kind in kinds if kind[1][0]} or {(parts[0].dtype, parts[0].shape)}
    shapes, dtypes = {shape[1:] for _, shape in kinds}, {dtype for dtype, _ in kinds}
    are_numbers = all(dtype.kind in "biuf" for dtype in dtypes)
    if len(shapes) == 1 and (are_numbers or len(dtypes) == 1):
        return to_data(np.concatenate(parts), key)
    if are_numbers and all(shapes) and len(steps := {shape[1:] for shape in shapes}) == 1:
        values = np.concatenate([part.reshape(-1) for part in parts])
        sizes = np.repeat([part[0].size for part in parts], [len(part) for part in parts])
        held = ColumnType(values.dtype.name, (None, *steps.pop()))
        return ChunkData(Chunk(held, len(sizes), values, starts_of(sizes)))
    cells = (cell for part in parts for cell in part)
    data = to_data(object_array(cells, sum(map(len, parts))), key)
    return data.as_arrays() if are_numbers else data  # batches may be padded in several axes
