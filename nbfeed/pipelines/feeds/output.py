"""One epoch of a feed after its steps, under the rows' positions in the source."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import TypeVar

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Table
from nbfeed.columns.batching import SourceBatch, batches_of
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions
from nbfeed.feed.look_ahead import in_groups
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.catalogue import in_batches
from nbfeed.findings.errors import explain
from nbfeed.findings.model import message_of, reworded, row_lists
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Part, Text
from nbfeed.findings.wording import RowList, at_rows, counted, joined
from nbfeed.pipelines.feeds.blocks import FeedBlock, PlainBatch, snapshots, tracked_columns
from nbfeed.pipelines.feeds.decoded import DecodedCells
from nbfeed.records.encodings.choice import as_in_source
from nbfeed.runtime.progress import ProgressCallback, no_progress
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import BARE_KEYS, Arrays, FlatBatch, Flattener, Name
from nbfeed.sources.blocks import BatchSource
from nbfeed.sources.memory import collect
from nbfeed.stats.hashes import array_hashes

Result = TypeVar("Result")

_BATCHES_WATCHED_FOR_ORDER = 4


class _RowsChangedError(Exception):
    """A step has changed the rows' count or order, so the scan must start again `by_batch`."""


def step_name(spec: FeedSpec, at: int) -> str:
    names = [str(step) for step in spec.steps]
    return f"{names[at]} (step {at + 1})" if names.count(names[at]) > 1 else names[at]


class FeedOutput(BatchSource):
    """The feed's first epoch in its own batches, or those of them that `numbers` lists.

    Each of the feed's rows comes once. A batch on which a step raises becomes a finding. Rows keep
    their source positions, unless a step moves them; then `by_batch` is set.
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
        names = {role: spec.source.schema.bare_name(role) or key for role, key in BARE_KEYS.items()}
        self._flatten = Flattener(bare_keys=names)
        self._failures, self._undecoded, self._images = 0, 0, DecodedCells(spec.steps)
        self._starts: list[tuple[int, int]] = []  # a batch's first row, and its number
        self._report: ProgressCallback = no_progress

    @property
    def rows(self) -> int | None:
        return None if self.by_batch or self._numbers else len(self.spec.plan.source)

    def scanned_by(self, check: Callable[[], Result]) -> Result:
        """Call `check`, and again if its scan must start over."""
        try:
            return check()
        except _RowsChangedError:
            self.by_batch = True
            return check()

    def scan_with_progress(self, report: ProgressCallback) -> Iterator[Table]:
        self._report = report  # for each batch, since a slow map may take minutes for one table
        return self.scan()

    def scan(self) -> Iterator[Table]:
        self._failure, self._failures, self._starts, self.length_mismatch = None, 0, [], None
        self._undecoded, self._images = 0, DecodedCells(self.spec.steps)
        plan, rows = self.spec.plan, self.spec.source.rows
        may_repeat = plan.drop_remainder or not isinstance(plan.source, range)
        seen = np.zeros(rows, bool) if may_repeat else None
        first_row, blocks = 0, self._blocks()
        for at in count():
            if (block := next(blocks, None)) is None:
                if not at:
                    yield collect({})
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
        if self._failures or self._undecoded:  # which may have left no batch
            report = replace(report, findings=tuple(without(report.findings, ["empty-input"])))
        report = super().review(report)
        findings = [*(reworded(f, _in_source) for f in self._images.findings()), *report.findings]
        if self.spec.source.schema.weights is not None:  # the checks never saw the weights
            findings = without(findings, ["class-imbalance"])
        if self._undecoded:
            undecoded = f"the {counted(self._undecoded, 'batch', 'batches')} with a bad image"
            report = replace(report, left_out=(*report.left_out, undecoded))
        if not self.spec.keeps_rows:
            findings = list(map(in_batches, findings))
        if self._failure is None:
            return self.spec.source.review(replace(report, findings=tuple(findings)))
        batches = counted(self._failures, "batch", "batches")
        more = f", the first of {batches} on which a step raised" if self._failures > 1 else ""
        failure = replace(
            self._failure, message=message_of(self._failure) + more, count=self._failures
        )
        left_out = (*report.left_out, f"the {batches} on which a step raised")
        return self.spec.source.review(
            replace(report, findings=(failure, *findings), left_out=left_out)
        )

    def batches_with(self, rows: Sequence[int]) -> list[int]:
        """The numbers of the batches that hold these rows of its tables."""
        if self.by_batch:
            starts, numbers = zip(*self._starts, strict=True)
            return sorted({numbers[at - 1] for at in np.searchsorted(starts, rows, "right")})
        plan = self.spec.plan
        places = np.flatnonzero(np.isin(plan.between(0, len(plan.source)), rows))
        return sorted(set((places // plan.batch_size).tolist()))

    def with_batch_numbers(self, finding: Finding) -> Finding:
        """The finding, with batch numbers in place of rows that the source does not have."""
        if not self.by_batch or any(rows.in_source for rows in row_lists(finding)):
            return finding
        return replace(reworded(finding, self._as_batches), rows=())

    def _as_batches(self, part: Part) -> str | Part:
        if not isinstance(part, RowList):
            return part
        numbers = [str(number) for number in self.batches_with(part.rows)]
        batches = f"{'batch' if len(numbers) == 1 else 'batches'} {joined(numbers)}"
        text = f"{'a row' if len(part.rows) == 1 else 'rows'} of {batches}"
        more = part.count - len(part.rows)
        return f"{text}, and {more:,} more rows" if more > 0 else text

    def _source_batches(self) -> Iterator[tuple[int, SourceBatch]]:
        spec, numbers = self.spec, self._numbers or range(self.batch_count)
        if not isinstance(numbers, range):
            rows = np.concatenate([spec.plan.rows(number) for number in numbers])
            spec = replace(spec, plan=replace(spec.plan.once(), source=rows))
        batches = batches_of(spec.tables(), spec.plan.batch_size)
        return zip(numbers, islice(batches, len(numbers)), strict=False)

    def _new_batches(self) -> Iterator[tuple[int, Batch]]:
        """The batches before any step. So only a first step can work on several together."""
        new = ((n, self.spec.new_batch(rows, n)) for n, rows in self._source_batches())
        return in_groups(replace(self.spec, steps=self.spec.steps[:1]), new)

    def _blocks(self) -> Iterator[FeedBlock]:
        tracked = tracked_columns(self.spec.source.outline)
        block, batch_size = None, self.spec.plan.batch_size
        total = len(self._numbers) * batch_size if self._numbers else len(self.spec.plan.source)
        for at, (number, new) in enumerate(self._new_batches()):
            if at:
                self._report(at * batch_size, total)
            inputs = new.source_batch.arrays
            is_watched = at < _BATCHES_WATCHED_FOR_ORDER and not self.by_batch
            orders = list(map(_row_hashes, inputs)) if is_watched else []
            before = snapshots(inputs, tracked)
            if (batch := self._stepped(new, number)) is None:
                continue
            plain = PlainBatch.of(batch)
            if (
                block
                and plain
                and plain.layout == block.layout
                and not (is_watched or block.is_full)
            ):
                block.add_alike(plain.arrays, number, batch, before)
                continue
            if not (flat := self.aligned(self._flattened(batch), number)).arrays:
                continue
            if not self.by_batch and (
                flat.rows != batch.rows or _is_reordered(orders, flat.arrays)
            ):
                raise _RowsChangedError
            if block is not None and not block.takes(flat):
                yield block
                block = FeedBlock(flat, before, is_first=False)
            block = block or FeedBlock(flat, before, is_first=True)
            block.add_output(flat, number, batch, before)
            block.layout = plain.layout if plain and plain.is_flattened_to(flat) else None
        if block is not None:
            yield block

    def _stepped(self, batch: Batch, number: int) -> Batch | None:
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

    def _flattened(self, batch: Batch) -> FlatBatch:
        parts = batch.sides()
        if isinstance(batch.value, tuple) and len(batch.value) == len(Role):
            parts.append(batch.value[-1])
        if _lists_columns(parts[0], batch.rows):  # so features and targets are unclear
            return FlatBatch(others={(Role.FEATURE, BARE_KEYS[Role.FEATURE]): parts[0]})
        flat = self._flatten.of_parts(parts, batch.rows, batch.array_ids)
        arrays = flat.arrays
        if self._rows_second or set(map(len, arrays.values())) != {batch.rows}:
            self._rows_second.update(
                name for name, array in arrays.items() if _has_rows_second(array, batch.rows)
            )
            for name in self._rows_second & arrays.keys():
                self.leave_out(name[1], "has its rows on the second axis")
                del arrays[name]
        return flat

    def _table(self, block: FeedBlock) -> Table:
        table, schema = self.table_of(block, block.known_columns()), self.spec.source.schema
        return Table.of((as_in_source(c, schema) for c in table.columns), table.schema.forms)


def _in_source(part: Part) -> Part:
    return replace(part, in_source=True) if isinstance(part, RowList) else part


def _row_hashes(array: Array) -> Array | None:
    if array.dtype.hasobject:
        return None
    return array_hashes(array) + np.uint64(array[:1].nbytes)  # Rows of zeros differ by their size.


def _is_reordered(before: list[Array | None], arrays: Arrays) -> bool:
    """Whether an array holds an input's rows in another order, as after sorting by length."""
    if not (inputs := [old for old in before if old is not None]):
        return False
    unmoved = {old.tobytes() for old in inputs}
    alike = {np.sort(old).tobytes(): old for old in inputs}
    for new in map(_row_hashes, arrays.values()):
        if new is None or new.tobytes() in unmoved:
            continue
        if (old := alike.get(np.sort(new).tobytes())) is None:
            continue
        # Swapping two classes of one size leaves the same values too, but each in its row.
        distinct = len(set(old.tolist()))
        if (
            distinct == len(old)
            or len(set(zip(old.tolist(), new.tolist(), strict=True))) > distinct
        ):
            return True
    return False


def _has_rows_second(array: Array, rows: int) -> bool:
    """Whether the rows are on axis 1, as for a recurrent layer that wants the steps first."""
    is_second = len(array) != rows and array.shape[1:2] == (rows,)
    return is_second and (array.ndim > 2 or array.dtype.kind in "iu")


def _lists_columns(value: object, rows: int) -> bool:
    """Whether it lists whole columns, as `[x, y]` does."""
    if not isinstance(value, list) or len(value) in (0, rows):
        return False
    return all(isinstance(p, dict) or getattr(p, "shape", ())[:1] == (rows,) for p in value)
