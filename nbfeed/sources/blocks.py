"""Joining batches into tables, since a check costs as much for one batch as for a thousand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.convert import to_data
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.table import concat_tables
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.symptoms import Symptom, without
from nbfeed.findings.wording import counted, names, quote
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.types import ColumnType, common_batch_type
from nbfeed.sources.batches import FlatBatch, Name
from nbfeed.sources.memory import collect
from nbfeed.sources.source import Source

BLOCK_BYTES = 32 << 20
THIRD_PART = "the third part of each batch"

_MAX_BATCHES = 4096
_BYTES_PER_COLUMN = 4 << 20  # enough to repay a column's set-up, and small enough for the cache


class Block:
    """Consecutive batches that have the same keys, and one length of array in each."""

    def __init__(self, first: FlatBatch) -> None:
        self.names, self.forms = tuple(first.arrays), first.forms
        self.sizes: list[int] = []
        self._batches: list[tuple[Array, ...]] = []
        self._nbytes = self._bytes_per_row = 0
        self._room = min(BLOCK_BYTES, _BYTES_PER_COLUMN * len(self.names))

    @property
    def is_full(self) -> bool:
        return self._nbytes > self._room or len(self.sizes) == _MAX_BATCHES

    def takes(self, batch: FlatBatch) -> bool:
        return not self.is_full and self.names == tuple(batch.arrays)

    def add(self, batch: FlatBatch) -> None:
        self._batches.append(arrays := tuple(batch.arrays.values()))
        self.sizes.append(rows := len(arrays[0]) if arrays else 0)
        if len(self.sizes) % 16 == 1 or not self._bytes_per_row:
            self._bytes_per_row = batch.nbytes // max(rows, 1)
        self._nbytes += max(sum(map(attrgetter("nbytes"), arrays)), rows * self._bytes_per_row)

    def columns(self) -> Iterator[tuple[Name, tuple[Array, ...]]]:
        """Each key's arrays."""
        return zip(self.names, zip(*self._batches, strict=True), strict=True)


class BatchSource(Source):
    """Base class for sources whose rows come in batches. `batch_size` is that of the first.

    `missing_keys` has the keys that were left out of some batch.
    """

    def __init__(self) -> None:
        self.batch_size: int | None = None
        self.left_out: dict[str, None] = {}
        self.length_mismatch: Finding | None = None
        self.missing_keys: set[str] = set()
        self._ragged_keys: set[str] = set()
        self._is_concatenated = self.is_transposed = False

    def leave_out(self, key: str, reason: str) -> None:
        self.left_out[f"{quote(key)}, which {reason}"] = None
        self.missing_keys.add(key)

    def widen(self, first: ColumnType, second: ColumnType) -> ColumnType | None:
        return common_batch_type(first, second)

    def is_dense(self, key: str) -> bool:
        """Whether each batch held one array, even if batches were padded to different lengths."""
        return key not in self._ragged_keys

    def review(self, report: Report) -> Report:
        keys = {key for finding in report.findings for key in finding.keys}
        symptoms: set[Symptom] = {("ragged", key) for key in keys if self.is_dense(key)}
        symptoms |= {("batch-drift", key) for key in self.missing_keys}
        if self.left_out:
            symptoms.add("empty-input")
        if self.missing_keys:  # which may be all that tells rows apart
            symptoms |= {"duplicate-rows", "conflicting-labels"}
        mismatch = [self.length_mismatch] if self.length_mismatch else []
        findings = (*mismatch, *without(report.findings, symptoms))
        return replace(report, findings=findings, left_out=(*report.left_out, *self.left_out))

    def aligned(self, batch: FlatBatch, number: int) -> FlatBatch:
        """The features and targets of batch `number` that fit in a table. The rest is noted."""
        arrays, forms = batch.arrays, batch.forms
        self.is_transposed |= bool(batch.transposed)
        if Role.WEIGHT in forms:
            self.left_out[THIRD_PART] = None
            arrays = {name: array for name, array in arrays.items() if name[0] is not Role.WEIGHT}
            forms = {role: form for role, form in forms.items() if role is not Role.WEIGHT}
        for (role, key), value in batch.others.items():
            if role is not Role.WEIGHT:
                self.leave_out(key, f"is no array of rows, but of type {type(value).__name__}")
        if len(set(map(len, arrays.values()))) > 1:
            rows = FlatBatch(arrays, row_name=batch.row_name).rows
            self._is_concatenated = self._is_concatenated or _is_concatenated(batch, rows)
            self._note_mismatch(
                {n: len(a) for n, a in arrays.items() if len(a) != rows}, rows, number
            )
            arrays = {name: array for name, array in arrays.items() if len(array) == rows}
        batch = batch if arrays is batch.arrays else FlatBatch(arrays, forms)
        self.batch_size = self.batch_size or batch.rows
        return batch

    def blocks(self, batches: Iterable[FlatBatch]) -> Iterator[Block]:
        block = None
        for number, batch in enumerate(batches):
            batch = self.aligned(batch, number)
            if block is not None and not block.takes(batch):
                yield block
                block = None
            (block := block or Block(batch)).add(batch)
        if block is not None:
            yield block

    def table_of(self, block: Block, known: Mapping[Name, ColumnData] | None = None) -> Table:
        """The block's rows. `known` has the columns whose types need not be inferred."""
        columns = []
        for (role, key), parts in block.columns():
            kinds = set(map(attrgetter("dtype", "shape"), parts))
            if any(dtype.kind == "O" and len(shape) == 1 for dtype, shape in kinds):
                self._ragged_keys.add(key)
            data = (known or {}).get((role, key)) or _joined(parts, kinds, key)
            columns.append(Column(Field(key, data.type, role), data))
        return replace(Table.of(columns, block.forms), positions=slice(0, sum(block.sizes)))

    def _note_mismatch(self, lengths: Mapping[Name, int], rows: int, number: int) -> None:
        keys = [key for _, key in lengths]
        self.left_out[f"the values of {names(keys)}, where their rows do not pair up"] = None
        self.missing_keys.update(keys)
        if self._is_concatenated:
            return
        self.length_mismatch = self.length_mismatch or finding(
            "length-mismatch",
            f"in batch {number}, {names(keys[:1])} has "
            f"{counted(next(iter(lengths.values())), 'row')}, but the rest has {rows:,}",
            "filter every array with the same mask, and keep rows on the first axis",
            keys=keys,
            count=len(keys),
            # A model may well take a feature with no row axis, such as a graph's edges.
            severity="error" if any(role is Role.TARGET for role, _ in lengths) else "warning",
        )


class BatchList(BatchSource):
    """Batches in memory. `load` gives them as one table."""

    def __init__(self, batches: Sequence[FlatBatch]) -> None:
        super().__init__()
        self._batches = batches

    def scan(self) -> Iterator[Table]:
        tables = list(map(self.table_of, self.blocks(self._batches)))
        yield concat_tables(tables or [collect({})], self.widen).starting_at(0)


def _is_concatenated(batch: FlatBatch, rows: int) -> bool:
    """Whether rows of varying length lie end to end, with an array that tells them apart.

    That is their offsets, as for an `EmbeddingBag`; their lengths, as for CTC; or each item's row,
    as for YOLO's boxes.
    """
    totals = {len(array) for array in batch.arrays.values()} - {rows}
    sizes = {
        array.size for array in batch.arrays.values() if array.ndim == 2 and len(array) == rows
    }
    for array in batch.arrays.values():
        if array.dtype.kind not in "iuf" or array.ndim > 2 or array.size < 2:
            continue
        first, steps = (column := array.reshape(len(array), -1)[:, 0])[0], np.diff(column)
        spans_all_rows = array.ndim == 1 and first == 0 and column[-1] in sizes - {rows}
        if spans_all_rows and array.dtype.kind != "f" and (steps >= 0).all():
            return True  # the offsets of packed documents, which may end with empty ones
        is_flattened = rows == 1 and first == 0  # as for flash attention
        may_index = len(array) in (rows, rows + 1) or is_flattened
        if may_index and array.ndim == 1 and array.dtype.kind != "f":
            if array.sum() in totals and array.min() > 0 and array.max() > 1:
                return True
            if first == 0 and column[-1] >= len(array) and (steps > 0).all():
                return True
        is_row_number = first >= 0 and rows / 2 <= column[-1] < rows and (column % 1 == 0).all()
        if len(array) in totals and is_row_number and (steps >= 0).all() and (steps == 0).any():
            return True
    return False


def _joined(parts: tuple[Array, ...], kinds: set[tuple[Any, Any]], key: str) -> ColumnData:
    """One column of the arrays `parts`, whose dtypes and shapes are `kinds`."""
    parts = tuple(filter(len, parts)) or parts[:1]
    kinds = {kind for kind in kinds if kind[1][0]} or {(parts[0].dtype, parts[0].shape)}
    shapes, dtypes = {shape[1:] for _, shape in kinds}, {dtype for dtype, _ in kinds}
    are_numbers = all(dtype.kind in "biuf" for dtype in dtypes)
    can_join = len(dtypes) == 1 or (are_numbers and _promote_exactly(parts, dtypes))
    if len(shapes) == 1 and can_join:
        return to_data(np.concatenate(parts), key)
    if (
        are_numbers
        and can_join
        and all(shapes)
        and len(steps := {shape[1:] for shape in shapes}) == 1
    ):
        values = np.concatenate([part.reshape(-1) for part in parts])
        sizes = np.repeat([part[0].size for part in parts], [len(part) for part in parts])
        column_type = ColumnType(values.dtype.name, (None, *steps.pop()))
        return ChunkData(Chunk(column_type, len(sizes), values, starts_of(sizes)))
    cells = (cell for part in parts for cell in part)
    data = to_data(object_array(cells, sum(map(len, parts))), key)
    return data.as_arrays() if are_numbers else data  # batches may be padded in several axes


def _promote_exactly(parts: tuple[Array, ...], dtypes: set[Any]) -> bool:
    """Whether NumPy joins these numbers unchanged. It makes floats of int64 beside uint64 too."""
    if np.result_type(*dtypes).kind != "f":
        return True
    integers = (part for part in parts if part.dtype.kind in "iu" and part.size)
    return all(int(part.min()) >= -(2**53) and int(part.max()) <= 2**53 for part in integers)
