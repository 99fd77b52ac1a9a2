"""The check of a model, from the first table of the data to its findings."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np

from nbfeed.columns import Table
from nbfeed.columns.data import sample_rows
from nbfeed.findings import Finding, Mark, Report, finding
from nbfeed.findings.report import UNCHECKED_MODEL
from nbfeed.models.bounds import Bound
from nbfeed.models.chain import ArrayInfo, Chain, Link
from nbfeed.models.inputs import (
    fraction_finding,
    ragged_findings,
    truncated_findings,
)
from nbfeed.models.losses import library_of
from nbfeed.models.network import Layout, Network, name_of
from nbfeed.models.ranges import OutOfRange, Range, RangeTally, sample_of, traced
from nbfeed.models.trace import Arrays, UncheckedError
from nbfeed.models.trial import Trial
from nbfeed.schema.fields import Role, Schema, common_schema
from nbfeed.schema.types import common_batch_type
from nbfeed.sources.source import PartitionedSource

_USUAL_ROWS, _MAX_ROWS = 32, 256


class ModelCheck:
    """Give it each table with `update`, then ask for its `result`.

    `layout` and `is_dense` are asked once the first table has been drawn.
    """

    def __init__(
        self, model: Any, loss: Any, layout: Callable[[], Layout], is_dense: Callable[[str], bool]
    ) -> None:
        self._model, self._loss, self._layout, self._is_dense = model, loss, layout, is_dense
        self._network: Network | None = None
        self._schema: Schema | None = None
        self._first, self._tally = Trial(_USUAL_ROWS), RangeTally([], _USUAL_ROWS)
        self._traced: list[tuple[Bound, list[Mark]]] = []
        self._size, self._is_stopped = _USUAL_ROWS, False

    def update(self, table: Table) -> None:
        if self._admits(table):
            self._tally.update(table)

    def update_from(self, source: PartitionedSource) -> None:
        heads = source.run([_head] * source.partitions, lambda _: None)
        if all(self._admits(head) for head in heads if head.rows) and self._schema is not None:
            job = partial(_tallied, [marks for _, marks in self._traced], self._size)
            for part in source.run([job] * source.partitions, lambda _: None):
                self._tally.merge(part)

    def result(self) -> tuple[Report, Chain]:
        first, trials = self._first, [self._first]
        if self._schema is None and not self._is_stopped:
            self._stop("there are no rows to run it on")
        if self._network is not None and not self._is_stopped and first.outputs:
            trials += map(self._try, self._tally.samples)
        found = [one for trial in trials for one in trial.findings]
        if not self._is_stopped:
            found = [*self._beyond_bounds(), *self._fractions(), *found]
            found += self._untraced(trials)
        # The same misfit shows in every batch.
        unique: dict[tuple[Any, ...], tuple[Link, Finding]] = {}
        for link, one in found:
            unique.setdefault((link, one.code, one.keys, one.rows), (link, one))
        unchecked = {note: links for trial in trials for note, links in trial.unchecked.items()}
        notes = [] if self._network is None else self._network.left_out
        report = Report(tuple(one for _, one in unique.values()), (*notes, *unchecked))
        misfits = tuple(dict.fromkeys((link, one.code) for link, one in unique.values()))
        open_links = {link for links in unchecked.values() for link in links}
        return report, Chain(
            self._infos(Role.FEATURE),
            name_of(self._model),
            () if self._network is None else self._network.inputs,
            first.outputs,
            tuple(first.losses),
            self._infos(Role.TARGET),
            misfits,
            tuple(link for link in get_args(Link) if link in open_links - dict(misfits).keys()),
        )

    def ignored_labels(self) -> set[tuple[str, Any]]:
        """The keys and values that the loss has been note to pass over."""
        return {(m.key, value) for _, marks in self._traced for m in marks for value in m.values}

    def _admits(self, table: Table) -> bool:
        """Whether the model can take these rows. The first such table starts the check."""
        if self._is_stopped or not table.rows:
            return False
        if self._layout().is_partial:
            return self._stop("some of each batch was left out")
        is_typed = all(d.fault is None and not d.type.is_nested for d in table.data)
        schema = common_schema(self._schema or table.schema, table.schema, common_batch_type)
        is_whole = (
            table.features and table.is_aligned and len(set(table.schema)) == len(table.schema)
        )
        if schema is None or not (is_typed and is_whole):
            return self._stop("the data cannot be made into its batches")
        if ragged := list(ragged_findings(table, self._is_dense)):
            self._schema = schema
            self._first.findings += [
                ("features-model" if f.keys[0] in table.schema.features else "loss-target", f)
                for f in ragged
            ]
            return self._stop("lists of varying length cannot be given to it")
        is_first, self._schema = self._schema is None, schema
        try:
            if is_first:
                self._start(table)
        except UncheckedError as error:
            return self._stop(str(error))
        return True

    def _stop(self, reason: str) -> bool:
        self._first.unchecked[f"{UNCHECKED_MODEL} {reason}"] = get_args(Link)
        self._is_stopped = True
        return False

    def _start(self, table: Table) -> None:
        layout = self._layout()
        network = self._network = Network(self._model, layout, library_of(self._loss) == "torch")
        fixed = next((info.shape[0] for info in network.inputs if info.shape[:1] != (None,)), None)
        self._size = fixed or min(max(layout.batch_size or _USUAL_ROWS, 2), _MAX_ROWS)
        sample = sample_of(table, [0], self._size)
        self._first = self._try(sample)
        padded = [column.key for column in table.columns if column.type.ragged]
        for bound in self._first.bounds:
            keys = table.schema.features if bound.kind == "ids" else table.schema.targets
            sources, is_complete = traced(bound.values, {key: sample[key] for key in keys}, padded)
            for key in dict.fromkeys(source.key for source in sources):
                self._traced.append((bound, [bound.marked(s) for s in sources if s.key == key]))
            if not is_complete and bound.kind != "reach":
                what = "ids of" if bound.kind == "ids" else "labels for"
                note = f"the {what} {bound.owner} beyond a few batches, as they are computed"
                self._first.unchecked[note] = (_link(bound),)
        self._tally = RangeTally([marks for _, marks in self._traced], self._size)

    def _try(self, sample: Arrays) -> Trial:
        assert self._network is not None
        assert self._schema is not None
        return Trial(self._size).run(self._network, self._loss, self._schema, sample)

    def _beyond_bounds(self) -> Iterator[tuple[Link, Finding]]:
        reported = set()
        for (bound, _), beyond in zip(self._traced, self._tally.beyond, strict=True):
            key = beyond.marks[0].key
            column = self._tally.ranges[key]
            is_fractional = bound.kind in ("ids", "classes") and self._has_fractions(beyond)
            if (
                (key, beyond.hits.count) in reported
                or is_fractional
                or not self._is_confirmed(bound, beyond)
            ):
                continue
            if (found := bound.finding(beyond, column, self._tally.rows)) is not None:
                reported.add((key, beyond.hits.count))
                yield _link(bound), found

    def _is_confirmed(self, bound: Bound, beyond: OutOfRange) -> bool:
        """Whether a value out of range really reaches the layer. The model may clip or hash it."""
        if beyond.sample is None:
            return False
        row = beyond.sample[beyond.marks[0].key][0]
        added = {bound.low - m.bounds[0] for m in beyond.marks if m.bounds}
        sent = np.add.outer(np.ravel(row).astype(np.float64), list(added))
        return any(
            (again.kind, again.owner) == (bound.kind, bound.owner)
            and np.isclose(again.outside[:, None], np.unique(sent), 1e-6).any()
            for again in self._try(beyond.sample).bounds
        )

    def _has_fractions(self, beyond: OutOfRange) -> bool:
        mark = beyond.marks[0]
        return mark.column is None and not self._tally.ranges[mark.key].is_whole

    def _fractions(self) -> Iterator[tuple[Link, Finding]]:
        assert self._network is not None
        assert self._schema is not None
        ranges = {key: self._tally.ranges[key] for key in self._schema.features}
        yield from (("features-model", f) for f in truncated_findings(self._network.inputs, ranges))
        for (bound, marks), beyond in zip(self._traced, self._tally.beyond, strict=True):
            if bound.kind in ("ids", "classes") and self._has_fractions(beyond):
                wants = f"{bound.owner} takes {'ids' if bound.kind == 'ids' else 'class numbers'}"
                code = "model-input" if bound.kind == "ids" else "model-target"
                yield _link(bound), fraction_finding(marks[0].key, wants, code)

    def _untraced(self, trials: list[Trial]) -> Iterator[tuple[Link, Finding]]:
        """Ids that the model computes, such as positions, and that were seen out of range."""
        known = {(bound.kind, bound.owner) for bound, _ in self._traced}
        for bound in (bound for trial in trials for bound in trial.bounds):
            is_new = bound.kind in ("ids", "classes") and (bound.kind, bound.owner) not in known
            if is_new and len(outside := bound.outside):
                known.add((bound.kind, bound.owner))
                message = (
                    f"{bound.owner} gets {outside.max():.0f}, computed from the data, but "
                    f"takes {bound.low:.0f} to {bound.high:.0f}"
                )
                advice = "clip or shorten what it is computed from, or make the layer larger"
                yield _link(bound), finding("index-range", message, advice)

    def _infos(self, role: Role) -> tuple[ArrayInfo, ...]:
        infos = []
        for one in () if self._schema is None else self._schema.fields:
            seen = self._tally.ranges.get(one.name, Range())
            ends = (seen.low, seen.high) if seen.low <= seen.high else (None, None)
            if one.role is role:
                infos.append(ArrayInfo(one.name, one.type.name, (None, *one.shape), *ends))
        return tuple(infos)


def _link(bound: Bound) -> Link:
    return "features-model" if bound.kind == "ids" else "loss-target"


def _head(table: Table) -> Table:
    table = table.without_index().storable()
    is_typed = table.is_aligned and all(data.fault is None for data in table.data)
    return table.loaded(sample_rows(table.rows, _USUAL_ROWS)) if is_typed else table


def _tallied(marks: list[list[Mark]], size: int, table: Table) -> RangeTally:
    tally = RangeTally(marks, size)
    return tally.update(table.without_index().storable()) if table.rows else tally
