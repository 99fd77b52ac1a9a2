"""One batch of a `tf.data.Dataset` after each stage.

The stages that choose rows are first run on row numbers. Those rows are then read from the source,
and each stage is applied to them, so that they stay the same behind a shuffle or a random map.
Rows cannot be followed through a stage that regroups them, so the stages before it get other rows.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from nbfeed.pipelines.frameworks.tf_data import copies
from nbfeed.pipelines.frameworks.tf_data.elements import first_elements
from nbfeed.pipelines.frameworks.tf_data.followed import Element, Followed, batched, numbers_of
from nbfeed.pipelines.frameworks.tf_data.stages import Stage
from nbfeed.pipelines.tracing.walk import StageRun, Walk, chosen_walk, failure_text

_MAX_BRANCHES = 8
_SEARCHED_BATCHES = 64  # of a cache that comes before the rows can be followed
_ORDER_NOTE = (
    "It chooses or orders rows, and changes none. These are the rows that end up together."
)
_REGROUPED_NOTE = (
    "It regroups rows, so the stages before it show their own first rows, and not these. "
    "A finding here may come from one of those stages."
)
_NOTES = {
    "cache": "The stages before it were run again for this view. In training they run only once.",
    "prefetch": "It only makes elements ahead of time.",
}


class Walker(Followed):
    """Walks a dataset's batches. `count` is their number, if that is known."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        length, size = int(dataset.cardinality()), 1 if self.makes_batches else self.size
        self.count = -(-length // size) if length >= 0 else None

    def walk(self, number: int, *, seeks_error: bool) -> Walk:
        walks = self._in_source_order() if seeks_error else self._of_batch(number)
        choose = partial(chosen_walk, seeks_error=seeks_error)
        (walk,) = first_elements(map(choose, [walks]), 1)  # on a thread that can be left behind
        return walk  # type: ignore[no-any-return]

    def first_runs(self, *, seeks_error: bool) -> list[StageRun]:
        """The stages on the rows where one raises, if those are sought, or else on the first."""
        walk = chosen_walk(self._in_source_order(seeks_error=seeks_error), seeks_error=seeks_error)
        return walk.stages or (self.first_runs(seeks_error=False) if seeks_error else [])

    def _of_batch(self, number: int) -> Iterator[Walk]:
        tf = sys.modules["tensorflow"]
        try:
            if not (numbers := self._numbers_in(number)):
                return
            wanted = tf.constant(numbers, "int64")
            is_wanted = copies.unconverted(lambda number, _: tf.reduce_any(wanted == number))
            source = self.source(number + 1).enumerate().take(max(numbers) + 1)
            values = {int(n): value for n, value in source.filter(is_wanted)}
        except tf.errors.OpError:  # the batch cannot be made, so show why
            yield chosen_walk(self._in_source_order(), seeks_error=True)
            return
        if elements := [(np.int64(n), values[n]) for n in numbers if n in values]:
            yield Walk([*_runs_before(self.head, seeks_error=False), *self._runs(elements)], number)

    def _numbers_in(self, batch: int) -> list[int]:
        """The rows of that batch. Values are made only as far as a filter needs them."""
        tf, source = sys.modules["tensorflow"], self.source(batch + 1)
        end = max((n + 1 for n, stage in enumerate(self.tail) if stage.kind == "filter"), default=0)
        if not end and (length := int(source.cardinality())) >= 0:
            source = tf.data.Dataset.range(length)
        dataset = self.numbered(source, self.tail[:end], batch + 1)
        dataset = dataset.map(copies.unconverted(lambda numbers, _: numbers))
        for stage in self.tail[end:]:
            if stage.kind == "batch":
                dataset = dataset.batch(self.size, bool(stage.number("drop_remainder")))
            elif stage.kind not in ("map", "cache"):
                dataset = copies.ordered(stage, dataset, 0)
        dataset = dataset if self.makes_batches else dataset.batch(self.size)
        return [int(n) for numbers in dataset.skip(batch).take(1) for n in numbers.numpy()]

    def _in_source_order(self, *, seeks_error: bool = True) -> Iterator[Walk]:
        note = "These rows are next to each other in the source."
        try:
            elements = iter(self.source(_SEARCHED_BATCHES).enumerate())
            earlier = _runs_before(self.head, seeks_error=False)
            while group := list(islice(elements, self.size)):
                yield Walk([*earlier, *self._runs(group)], None, note)
        except sys.modules["tensorflow"].errors.OpError as error:
            earlier, head = _runs_before(self.head, seeks_error=seeks_error), self._head_run()
            if all(run.error is None for run in earlier):
                head = replace(head, error=failure_text(error))
            yield Walk([*earlier, head, *map(_empty_run, self._listed_tail())], None)

    def _head_run(self) -> StageRun:
        note = _REGROUPED_NOTE if self.head.parents else ""
        return replace(_empty_run(self.head), note=note, has_other_rows=True)

    def _listed_tail(self) -> list[Stage]:
        return [stage for stage in self.tail if stage.kind != "options"]

    def _runs(self, elements: list[Element]) -> list[StageRun]:
        runs = [self._with_values(self._head_run(), elements, are_batches=False)]
        for stage in self._listed_tail():
            run, before = _empty_run(stage), runs[-1]
            if before.batch is not None and stage.kind in copies.ORDER_KINDS:
                note = _NOTES.get(stage.kind, _ORDER_NOTE)
                run = replace(
                    before,
                    name=run.name,
                    id=run.id,
                    codes=run.codes,
                    note=note,
                    seconds=None,
                    has_other_rows=False,
                )
            elif before.batch is not None:
                run, elements = self._run(
                    stage, elements, by_row=before.is_by_row and stage.kind != "batch"
                )
            runs.append(run)
        return runs

    def _run(
        self, stage: Stage, elements: list[Element], *, by_row: bool
    ) -> tuple[StageRun, list[Element]]:
        results, done, seconds = list[Element](), 0, 0.0
        try:
            for outputs, spent in _applied(stage, elements):
                results += outputs
                done, seconds = done + 1, seconds + spent
        except Exception as error:
            row = done if by_row else None
            return replace(_empty_run(stage), error=failure_text(error), failed_row=row), []
        run = replace(_empty_run(stage), seconds=seconds)
        return self._with_values(run, results, are_batches=not by_row), results

    def _with_values(
        self, run: StageRun, elements: list[Element], *, are_batches: bool
    ) -> StageRun:
        if not elements:
            return replace(run, note="None of these rows is left after it.")
        batch, rows = self.flat(elements, are_batches=are_batches), numbers_of(elements).tolist()
        has_rows = len(rows) == batch.rows and not self.starts_batched
        is_by_row = not (are_batches or self.starts_batched)
        return replace(run, batch=batch, rows=rows if has_rows else None, is_by_row=is_by_row)


def _runs_before(stage: Stage, *, seeks_error: bool) -> list[StageRun]:
    """The earlier stages, on the first of their own rows, or on those where one raises."""
    runs: dict[int | None, StageRun] = {}
    parents = stage.parents[:_MAX_BRANCHES]
    if stage.kind == "unbatch" and parents[0].kind == "restructured":
        parents = parents[0].parents[0].parents  # past the two stages that TensorFlow adds
    for parent in parents:
        if any(map(_has_windows, [parent, *parent.parents])):
            windows = replace(_empty_run(parent), note="It works on windows, which are not shown.")
            branch = [*_runs_before(parent, seeks_error=seeks_error), windows]
        else:
            branch = Walker(parent.dataset).first_runs(seeks_error=seeks_error)
        for run in branch:
            runs.setdefault(run.id, run)  # branches may share their first stages
    return list(runs.values())


def _has_windows(stage: Stage) -> bool:
    """Whether the stage's elements hold datasets."""
    tf = sys.modules["tensorflow"]
    specs = tf.nest.flatten(stage.dataset.element_spec)
    return any(isinstance(spec, tf.data.DatasetSpec) for spec in specs)


def _empty_run(stage: Stage) -> StageRun:
    codes = ("weak-shuffle",) if stage.shuffles else ()
    return StageRun(str(stage), id=id(stage.dataset), codes=codes)


def _applied(stage: Stage, elements: list[Element]) -> Iterable[tuple[list[Element], float]]:
    """What a map or a filter makes of each element, or a batch stage of all, and in what time."""
    if stage.kind == "batch":
        tf = sys.modules["tensorflow"]
        spec = tf.TensorSpec((), "int64"), stage.parents[0].dataset.element_spec
        batches = iter(batched(stage, _dataset_of(elements, spec)))
        started = perf_counter()
        batch = list(islice(batches, 1))
        yield batch, perf_counter() - started
        return
    function = copies.traced(stage)
    copies.call_on(function, elements[0][1])  # the first call builds the function, which is slow
    for numbers, values in elements:
        started = perf_counter()
        result = copies.call_on(function, values)
        seconds = perf_counter() - started
        if stage.kind == "map":
            yield [(numbers, result)], seconds
        else:
            yield [(numbers, values)] if result else [], seconds


def _dataset_of(elements: list[Element], spec: Any) -> Any:
    """A dataset of these elements, whose shapes may differ as far as `spec` allows."""
    from tensorflow.python.data.ops.dataset_ops import _VariantDataset

    from_tensors = sys.modules["tensorflow"].data.Dataset.from_tensors
    parts = [_VariantDataset(from_tensors(e)._variant_tensor, spec) for e in elements]
    while len(parts) > 1:  # in pairs, since a long chain of concatenations is slow
        parts = [
            reduce(type(parts[0]).concatenate, parts[n : n + 2]) for n in range(0, len(parts), 2)
        ]
    return parts[0]
