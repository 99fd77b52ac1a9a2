"""One epoch of a feed after its steps, under the rows' positions in the source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.batching import SourceBatch, batches_of
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.catalogue import in_batches
from nbfeed.findings.errors import explain
from nbfeed.findings.model import message_of, reworded, row_lists
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Part, Text
from nbfeed.findings.wording import RowList, at_rows, counted, joined
from nbfeed.pipelines.outputs.blocks import Arrays, BatchRows, Name
from nbfeed.pipelines.outputs.decoded import DecodedCells
from nbfeed.pipelines.outputs.fed_blocks import FedBlock, tracked_columns
from nbfeed.records.encodings.choice import as_in_source
from nbfeed.schema.fields import Form, Role
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.leaves import as_array, is_tensor

_ROLES = Role.FEATURE, Role.TARGET
_WATCHED_FOR_ORDER = 4  # batches


class RowsChangedError(Exception):
    """A step has changed the rows' count or order, so the scan must start again `by_batch`."""


class NothingToCheckError(Exception):
    """No batch held arrays."""


def step_name(spec: FeedSpec, at: int) -> str:
    names = [str(step) for step in spec.steps]
    return names[at] + f" (step {at + 1})" * (names.count(names[at]) > 1)


class FedRows(BatchRows):
    """The feed's first epoch in its own batches, or those of them that `numbers` lists.

    Each of the feed's rows comes once. A batch on which a step raises becomes a finding.
    """

    def __init__(self, spec: FeedSpec, numbers: Sequence[int] | None = None) -> None:
        super().__init__()
        plan = spec.plan.all_batches()
        plan = replace(
            plan, shuffle=plan.shuffle and (plan.can_stream or spec.source.has_random_access)
        )
        self.batch_count = -(-len(plan.source) // plan.batch_size)
        # A feed that drops its remainder never gives a step a short batch.
        plan = replace(plan, num_epochs=None if plan.drop_remainder else 1)
        self.spec, self._numbers = replace(spec, plan=plan), numbers
        self.by_batch = False
        is_cut = spec.plan.skipped or spec.plan.replicas > 1
        self._on_which = " on the feed without skip and replica" if is_cut else ""
        self._failure: Finding | None = None
        self._rows_second: set[Name] = set()
        self._bare_keys = {
            role: spec.source.schema.bare_name(role) or usual
            for role, usual in zip(_ROLES, ("features", "target"), strict=True)
        }
        self._failures, self._undecoded, self._images = 0, 0, DecodedCells(spec.steps)
        self._starts: list[tuple[int, int]] = []  # a batch's first row, and its number

    @property
    def rows(self) -> int | None:
        return None if self.by_batch or self._numbers else len(self.spec.plan.source)

    def scan(self) -> Iterator[Table]:
        self._failure, self._failures, self._starts, self.uneven = None, 0, [], None
        self._undecoded, self._images = 0, DecodedCells(self.spec.steps)
        plan, rows = self.spec.plan, self.spec.source.rows
        may_repeat = plan.drop_remainder or not isinstance(plan.source, range)
        seen = np.zeros(rows, bool) if may_repeat else None
        first_row, blocks = 0, self._blocks()
        for at in count():
            if (block := next(blocks, None)) is None:
                if not at:
                    raise NothingToCheckError
                return
            table = self._table(block)
            if self.by_batch:
                self._starts += zip(first_row + starts_of(block.sizes), block.numbers, strict=False)
                yield table.starting_at(first_row)
                first_row += table.rows
                continue
            rows_in_source = block.positions()
            table, kept = replace(table, positions=rows_in_source), np.arange(table.rows)
            if seen is not None:
                kept = np.flatnonzero(
                    ~(seen[rows_in_source] | pd.Index(rows_in_source).duplicated())
                )
                seen[rows_in_source] = True
            # A feed that fits one block is put in source order, so findings name its first rows.
            is_sorted = (plan.shuffle or plan.bucket is not None) and not (at or block.is_full)
            if is_sorted:
                kept = kept[np.argsort(rows_in_source[kept])]
            yield table.pick(kept) if is_sorted or len(kept) < table.rows else table

    def review(self, report: Report) -> Report:
        report = super().review(report)
        findings = [*(reworded(f, _in_source) for f in self._images.findings()), *report.findings]
        if self.spec.source.schema.weights is not None:  # the tallies never saw the weights
            findings = without(findings, ["class-imbalance"])
        if self._undecoded:
            undecoded = f"the {counted(self._undecoded, 'batch', 'batches')} with a bad image"
            report = replace(report, left_out=(*report.left_out, undecoded))
        if not self.spec.keeps_rows:
            findings = list(map(in_batches, findings))
        if self._failure is None:
            return self.spec.source.review(replace(report, findings=tuple(findings)))
        batches = counted(self._failures, "batch", "batches")
        more = f", the first of {batches} on which a step raised" * (self._failures > 1)
        failure = replace(
            self._failure, message=message_of(self._failure) + more, count=self._failures
        )
        left_out = (*report.left_out, f"the {batches} on which a step raised")
        return self.spec.source.review(Report((failure, *findings), left_out))

    def batches_with(self, rows: Sequence[int]) -> list[int]:
        """The numbers of the batches that hold these rows of its tables."""
        if self.by_batch:
            starts, numbers = zip(*self._starts, strict=True)
            return sorted({numbers[at - 1] for at in np.searchsorted(starts, rows, "right")})
        plan = self.spec.plan
        places = np.flatnonzero(np.isin(plan.between(0, len(plan.source)), rows))
        return sorted(set((places // plan.batch_size).tolist()))

    def with_batch_numbers(self, found: Finding) -> Finding:
        """The finding, with batch numbers in place of rows that the source does not have."""
        if not self.by_batch or any(rows.in_source for rows in row_lists(found)):
            return found
        return replace(reworded(found, self._as_batches), rows=())

    def _as_batches(self, part: Part) -> str | Part:
        if not isinstance(part, RowList):
            return part
        numbers = [str(number) for number in self.batches_with(part.rows)]
        batches = f"{'batch' if len(numbers) == 1 else 'batches'} {joined(numbers)}"
        text = f"{'a row' if len(part.rows) == 1 else 'rows'} of {batches}"
        more = part.count - len(part.rows)
        return f"{text}, and {more:,} more rows" if more > 0 else text

    def _given(self) -> Iterator[tuple[int, SourceBatch]]:
        spec, numbers = self.spec, self._numbers or range(self.batch_count)
        if not isinstance(numbers, range):
            rows = np.concatenate([spec.plan.rows(number) for number in numbers])
            spec = replace(spec, plan=replace(spec.plan.once(), source=rows))
        given = batches_of(spec.tables(), spec.plan.batch_size)
        return zip(numbers, islice(given, len(numbers)), strict=False)

    def _blocks(self) -> Iterator[FedBlock]:
        tracked = tracked_columns(self.spec.source.outline)
        block = None
        for at, (number, given) in enumerate(self._given()):
            is_watched = at < _WATCHED_FOR_ORDER and not self.by_batch
            orders = list(map(_row_hashes, given.arrays)) if is_watched else []
            before = {id(given.arrays[n]): (n, given.arrays[n].copy()) for n in tracked}
            if (batch := self._stepped(given, number)) is None:
                continue
            arrays, forms = self._arrays(batch)
            if not arrays:
                continue
            rows = self.aligned(arrays, number)
            if not self.by_batch and (rows != batch.rows or _is_reordered(orders, arrays)):
                raise RowsChangedError
            if block is not None and (block.is_full or block.names != tuple(arrays)):
                yield block
                block = None
            block = block or FedBlock(tuple(arrays), forms)
            block.add_fed(arrays, rows, number, given, before)
        if block is not None:
            yield block

    def _stepped(self, given: SourceBatch, number: int) -> Batch | None:
        batch = self.spec.new_batch(given, number)
        self._images.update(batch)
        try:
            return self.spec.after_steps(batch, number)
        except Exception as error:
            if self._images.explains(error):
                self._undecoded += 1
            else:
                self._failures += 1
                self._failure = self._failure or self._failure_of(error, batch, number)
            return None

    def _failure_of(self, error: Exception, batch: Batch, number: int) -> Finding:
        rows, step = positions(batch.source.positions), step_name(self.spec, batch.steps_done)
        message = Text(
            f"{step} raised {explain(error)} on batch {number} (source ",
            at_rows(rows, len(rows), in_source=True),
            ")",
        )
        advice = f"for the full traceback, call feed.batch({number}){self._on_which}"
        return finding("input-fn-failed", message, advice, rows=rows)

    def _arrays(self, batch: Batch) -> tuple[Arrays, dict[Role, Form]]:
        """The arrays are safe to keep, though a map may fill the same ones again for each batch."""
        if isinstance(batch.value, tuple) and len(batch.value) == 3:
            self.left_out["the third part of each batch"] = None
        arrays: Arrays = {}
        forms: dict[Role, Form] = {}
        for role, part in zip(_ROLES, batch.sides(), strict=False):
            if type(part) is dict and _is_flat(part):  # a fast path for the usual case
                forms[role] = "dict"
                arrays.update(zip(_names(role, *part), batch.kept(part.values()), strict=True))
            elif type(part) is not np.ndarray and isinstance(part, Mapping | pd.DataFrame):
                forms[role] = "dict"
                arrays.update(self._within(batch, role, "", part))
            elif part is not None or role is Role.FEATURE:
                forms[role] = "array"
                key = self._bare_keys[role]
                if (Role.FEATURE, key) in arrays:
                    key = unused_key(key, {key for _, key in arrays})
                arrays.update(self._within(batch, role, key, part))
        if self._rows_second or set(map(len, arrays.values())) != {batch.rows}:
            self._rows_second.update(
                name for name, array in arrays.items() if _has_rows_second(array, batch.rows)
            )
            for name in self._rows_second & arrays.keys():
                self.leave_out(name[1], "has its rows on the second axis")
                del arrays[name]
        return arrays, forms

    def _within(
        self, batch: Batch, role: Role, key: str, value: Any
    ) -> Iterator[tuple[Name, Array]]:
        if type(value) is np.ndarray and value.ndim:
            yield (role, key), batch.kept([value])[0]
        elif isinstance(value, Mapping | pd.DataFrame):
            for label, part in value.items():
                name = label if type(label) is str else key_of(label)
                yield from self._within(batch, role, f"{key}/{name}" if key else name, part)
        elif not _lists_columns(value, batch.rows) and (array := _rows_in(value)) is not None:
            yield (role, key), array
        else:
            self.leave_out(key, f"is no array of rows, but of type {type(value).__name__}")

    def _table(self, block: FedBlock) -> Table:
        table, schema = self.table_of(block, block.untouched()), self.spec.source.schema
        return Table.of((as_in_source(c, schema) for c in table.columns), table.schema.forms)


def _in_source(part: Part) -> Part:
    return replace(part, in_source=True) if isinstance(part, RowList) else part


def _is_flat(part: dict[Any, Any]) -> bool:
    is_plain = set(map(type, part.values())) == {np.ndarray} and set(map(type, part)) == {str}
    return is_plain and all(map(attrgetter("ndim"), part.values()))


@lru_cache(8)
def _names(role: Role, *keys: str) -> list[Name]:
    return [(role, key) for key in keys]


def _row_hashes(array: Array) -> list[int]:
    return [] if array.dtype.kind == "O" else [hash(row.tobytes()) for row in array]


def _is_reordered(before: list[list[int]], arrays: Arrays) -> bool:
    """Whether an array holds a given one's rows in another order, as after sorting by length."""
    if not before:
        return False
    alike = {tuple(sorted(old)): old for old in before}
    unmoved = set(map(tuple, before))
    for new in map(_row_hashes, arrays.values()):
        if tuple(new) in unmoved or not (old := alike.get(tuple(sorted(new)))):
            continue
        # Swapping two classes of one size leaves the same values too, but each in its row.
        if len(set(old)) == len(old) or len(set(zip(old, new, strict=True))) > len(set(old)):
            return True
    return False


def _has_rows_second(array: Array, rows: int) -> bool:
    """Whether the rows are on axis 1, as for a recurrent layer that wants the steps first."""
    is_second = len(array) != rows and array.shape[1:2] == (rows,)
    return is_second and (array.ndim > 2 or array.dtype.kind in "iu")


def _lists_columns(value: Any, rows: int) -> bool:
    """Whether it lists whole columns, as `[x, y]` does. Features and targets are then unclear."""
    if not isinstance(value, list | tuple) or len(value) in (0, rows):
        return False
    return all(isinstance(p, Mapping) or getattr(p, "shape", ())[:1] == (rows,) for p in value)


def _rows_in(value: Any) -> Array | None:
    if isinstance(value, list | tuple):
        return object_array(value, len(value))
    if isinstance(value, np.ma.MaskedArray) and value.ndim:
        return object_array(value.tolist(), len(value))
    if is_tensor(value) or hasattr(value, "__array__"):
        try:
            array = as_array(value)
        except (TypeError, ValueError, RuntimeError):  # such as a sparse or a symbolic tensor
            return None
        return array if array.ndim else None
    return None
