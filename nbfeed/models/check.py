"""The check of a model, from the first table of the data to its findings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, get_args

import numpy as np

from nbfeed.columns import Table
from nbfeed.columns.data import positions, sample_rows
from nbfeed.columns.table import concat_tables
from nbfeed.findings import Finding, Location, Report, finding
from nbfeed.findings.model import message_of
from nbfeed.findings.report import UNCHECKED_MODEL
from nbfeed.findings.text import Text
from nbfeed.kinds.tokens.keys import is_token_key
from nbfeed.models.bounds import Bound
from nbfeed.models.chain import ArrayInfo, Chain, Link
from nbfeed.models.inputs import (
    fraction_finding,
    ragged_findings,
    single_row_finding,
    truncated_findings,
)
from nbfeed.models.losses import library_of
from nbfeed.models.magnitudes import magnitude_findings
from nbfeed.models.network import Layout, Network, name_of
from nbfeed.models.non_finite import fatal_values
from nbfeed.models.ranges import OutOfRange, RangeAccumulator, sample_of, source_columns
from nbfeed.models.trace import Arrays, UncheckedError
from nbfeed.models.trial import Trial
from nbfeed.runtime.progress import progress_bar
from nbfeed.schema.fields import Role, Schema, common_schema
from nbfeed.schema.types import common_batch_type
from nbfeed.sources.source import PartitionedSource

_DEFAULT_ROWS, _MAX_ROWS = 32, 256
_DEFAULT_TOKEN_ROWS = 4  # each token has a logit for the whole vocabulary


class ModelCheck:
    """Checks a model against the data. Call `update` with each table, and then `result`.

    `layout` and `is_dense` are functions, since they are known only after the first table is read.
    """

    def __init__(
        self, model: Any, loss: Any, layout: Callable[[], Layout], is_dense: Callable[[str], bool]
    ) -> None:
        self._model, self._loss, self._layout, self._is_dense = model, loss, layout, is_dense
        self._network: Network | None = None
        self._schema: Schema | None = None
        self._first, self._ranges = Trial({}), RangeAccumulator([], _DEFAULT_ROWS)
        self._first_batch: Arrays = {}
        self._first_batch_parts: list[Table] = []
        self._fatal_values: list[tuple[str, str]] = []
        self._bounds: list[tuple[Bound, list[Location]]] = []
        self._batch_size, self._is_stopped = _DEFAULT_ROWS, False
        self._seconds_spent = 0.0

    def update(self, table: Table) -> None:
        if self._accepts(table):
            self._ranges.update(table)
            self._add_to_first_batch(table)

    def update_from(self, source: PartitionedSource) -> None:
        heads = source.run([_head] * source.partitions, lambda _: None)
        if all(self._accepts(head) for head in heads if head.rows) and self._schema is not None:
            job = partial(
                _ranges_of, [locations for _, locations in self._bounds], self._batch_size
            )
            for part in source.run([job] * source.partitions, lambda _: None):
                self._ranges.merge(part)

    def result(self) -> tuple[Report, Chain]:
        first, trials = self._first, [self._first]
        if self._schema is None and not self._is_stopped:
            self._stop("there are no rows to run it on")
        if first.has_run and not self._is_stopped:
            samples = [self._first_batch, *self._ranges.samples]
            with progress_bar(unit=" model runs", seconds_spent=self._seconds_spent) as show:
                for done, sample in enumerate(samples):
                    show(done, len(samples))
                    trials.append(self._try(sample, is_first_batch=not done))
        findings = self._findings(trials)
        unchecked = {note: links for trial in trials for note, links in trial.unchecked.items()}
        notes = [] if self._network is None else self._network.left_out
        report = Report(tuple(findings), (*notes, *unchecked))
        if report.ok and len(trials) > 1:
            self._fatal_values = fatal_values(
                self._ranges.non_finite, first.sample, lambda s: self._try(s).is_not_finite
            )
        return report, self._chain(report, trials)

    def reviewed(self, problem: Finding) -> Finding:
        """A finding on the rows alone, as an error if its NaN or infinity spoils the loss."""
        if not any((key, problem.code) in self._fatal_values for key in problem.keys):
            return problem
        spoilt = "loss" if self._first.losses else "output"
        message = Text(message_of(problem), f"; the model's {spoilt} is then not finite")
        return replace(problem, severity="error", message=message)

    def _findings(self, trials: list[Trial]) -> list[Finding]:
        findings = [problem for trial in trials for problem in trial.findings]
        if not self._is_stopped:
            findings = [*self._bound_findings(), *self._fraction_findings(), *findings]
            findings += self._computed_id_findings(trials)
        if len(trials) > 1:
            findings += self._training_findings(trials)
        # The same mismatch shows in every batch.
        unique: dict[tuple[Any, ...], Finding] = {}
        for problem in findings:
            unique.setdefault((problem.code, problem.severity, problem.keys, problem.rows), problem)
        return list(unique.values())

    def _chain(self, report: Report, trials: list[Trial]) -> Chain:
        first = self._first
        causes = [(problem.keys, problem.code) for problem in report.findings]
        causes += [((key,), code) for key, code in self._fatal_values]
        mismatches = tuple(dict.fromkeys((self._link(*cause), cause[1]) for cause in causes))
        unknown = {link for trial in trials for links in trial.unchecked.values() for link in links}
        if self._fatal_values or any(trial.is_not_finite for trial in trials):
            unknown = set(get_args(Link))
        first_batch = next((trial for trial in trials if trial.is_first_batch), Trial({}))
        is_meaningful = first_batch.is_not_finite or (report.ok and not self._fatal_values)
        return Chain(
            self._infos(Role.FEATURE),
            name_of(self._model),
            first.inputs or (() if self._network is None else self._network.inputs),
            first.outputs,
            tuple(first.losses),
            self._infos(Role.TARGET),
            mismatches,
            tuple(link for link in get_args(Link) if link in unknown - dict(mismatches).keys()),
            first_batch.loss_value if is_meaningful else None,
            self._link_that_needs_stacking(),
        )

    def _link(self, keys: tuple[str, ...], code: str) -> Link:
        assert self._schema is not None
        if code == "model-loss":
            return "output-loss"
        labels = {*self._schema.targets, *self._first.label_keys}
        if labels.issuperset(self._schema.features):  # the model makes its labels of its inputs
            labels = set(self._schema.targets)
        is_of_labels = code == "model-target" or (keys and labels.issuperset(keys))
        return "loss-target" if is_of_labels else "features-model"

    def ignored_labels(self) -> set[tuple[str, Any]]:
        """The keys and label values that the loss ignores."""
        return {
            (m.key, value) for _, locations in self._bounds for m in locations for value in m.values
        }

    def _accepts(self, table: Table) -> bool:
        """Whether the model can take the table. The first accepted table starts the check."""
        if self._is_stopped or not table.rows:
            return False
        if self._layout().is_partial:
            return self._stop("some of each batch was left out")
        is_typed = all(d.fault is None and not d.type.is_nested for d in table.data)
        schema = common_schema(self._schema or table.schema, table.schema, common_batch_type)
        is_complete = (
            table.features and table.is_aligned and len(set(table.schema)) == len(table.schema)
        )
        if schema is None or not (is_typed and is_complete):
            return self._stop("the data cannot be made into its batches")
        if ragged := list(ragged_findings(table, self._is_dense)):
            self._schema = schema
            self._first.findings += ragged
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
        tokens = [key for key in table.schema if is_token_key(key, table.schema)]
        usual = layout.batch_size or (_DEFAULT_TOKEN_ROWS if tokens else _DEFAULT_ROWS)
        self._batch_size = fixed or min(max(usual, 2), _MAX_ROWS)
        self._first_batch = sample_of(
            table, range(min(table.rows, self._batch_size)), self._batch_size
        )
        sample = sample_of(table, [0], self._batch_size)
        self._first = self._try(sample, is_shown=True)
        padded = tokens + [column.key for column in table.columns if column.type.ragged]
        for bound in self._first.bounds:
            is_input = bound.kind == "ids"
            keys = table.schema.features if is_input else self._first.label_keys
            arrays = {key: sample[key] for key in keys}
            sources, is_complete = source_columns(bound.values, arrays, padded)
            for key in dict.fromkeys(source.key for source in sources):
                self._bounds.append((bound, [bound.for_column(s) for s in sources if s.key == key]))
            if not is_complete and bound.kind != "reach":
                what = "ids of" if is_input else "labels for"
                note = f"the {what} {bound.owner} beyond a few batches, as they are computed"
                self._first.unchecked[note] = ("features-model" if is_input else "loss-target",)
        self._ranges = RangeAccumulator(
            [locations for _, locations in self._bounds], self._batch_size
        )

    def _add_to_first_batch(self, table: Table) -> None:
        """Gather the first batch of a shuffled feed, whose rows may be in any of the tables."""
        if not (wanted := self._layout().first_batch_rows[: self._batch_size]):
            return
        if len(rows := np.flatnonzero(np.isin(positions(table.positions), wanted))):
            self._first_batch_parts.append(table.loaded(rows))
            batch = concat_tables(self._first_batch_parts, common_batch_type)
            self._first_batch = sample_of(batch, range(batch.rows), self._batch_size)

    def _try(self, sample: Arrays, **options: bool) -> Trial:
        assert self._network is not None
        assert self._schema is not None
        started = monotonic()
        trial = Trial(sample, **options).run(self._network, self._loss, self._schema)
        self._seconds_spent += monotonic() - started
        return trial

    def _training_findings(self, trials: list[Trial]) -> Iterator[Finding]:
        """Findings on data that the model takes, but will not train well on."""
        assert self._network is not None
        assert self._schema is not None
        is_keras, layout = self._network.is_keras, self._layout()
        ids = {
            location.key
            for _, locations in self._bounds
            for location in locations
            if location.column is None
        }
        ranges = {key: self._ranges.ranges[key] for key in self._schema.features if key not in ids}
        ranges = {key: seen for key, seen in ranges.items() if seen.low <= seen.high}
        batches = [(trial.sample, trial.layer_inputs) for trial in trials]
        yield from magnitude_findings(batches, ranges, is_keras=is_keras)
        if self._first.batch_norms and layout.has_single_row_batch():
            yield single_row_finding(self._first.batch_norms[0], layout, is_keras=is_keras)

    def _link_that_needs_stacking(self) -> Link | None:
        """Runs a table as its feed would give it: as a dict of columns."""
        network, first = self._network, self._first
        if (
            network is None
            or self._schema is None
            or not (network.layout.is_frame and first.has_run)
        ):
            return None
        trial = Trial(first.sample).run(network.without_stacking(), self._loss, self._schema)
        if not trial.has_run:
            return "features-model"
        return "loss-target" if set(trial.findings) - set(first.findings) else None

    def _bound_findings(self) -> Iterator[Finding]:
        reported = set()
        for (bound, _), outliers in zip(self._bounds, self._ranges.outliers, strict=True):
            key = outliers.locations[0].key
            column = self._ranges.ranges[key]
            is_fractional = bound.kind in ("ids", "classes") and self._has_fractions(outliers)
            if (
                (key, outliers.matches.count) in reported
                or is_fractional
                or not self._is_confirmed(bound, outliers)
            ):
                continue
            if (problem := bound.finding(outliers, column, self._ranges.rows)) is not None:
                reported.add((key, outliers.matches.count))
                yield problem

    def _is_confirmed(self, bound: Bound, outliers: OutOfRange) -> bool:
        """Whether an out-of-range value reaches the layer. The model may clip or hash it."""
        if outliers.sample is None:
            return False
        row = outliers.sample[outliers.locations[0].key][0]
        offsets = {bound.low - m.bounds[0] for m in outliers.locations if m.bounds}
        expected = np.add.outer(np.ravel(row).astype(np.float64), list(offsets))
        return any(
            (retried.kind, retried.owner) == (bound.kind, bound.owner)
            and np.isclose(retried.outside[:, None], np.unique(expected), 1e-6).any()
            for retried in self._try(outliers.sample).bounds
        )

    def _has_fractions(self, outliers: OutOfRange) -> bool:
        location = outliers.locations[0]
        return location.column is None and not self._ranges.ranges[location.key].is_whole

    def _fraction_findings(self) -> Iterator[Finding]:
        assert self._network is not None
        assert self._schema is not None
        ranges = {key: self._ranges.ranges[key] for key in self._schema.features}
        yield from truncated_findings(self._network.inputs, ranges)
        for (bound, locations), outliers in zip(self._bounds, self._ranges.outliers, strict=True):
            if bound.kind in ("ids", "classes") and self._has_fractions(outliers):
                is_input = bound.kind == "ids"
                expected = f"{bound.owner} takes {'ids' if is_input else 'class numbers'}"
                code = "model-input" if is_input else "model-target"
                yield fraction_finding(locations[0].key, expected, code)

    def _computed_id_findings(self, trials: list[Trial]) -> Iterator[Finding]:
        """Findings for out-of-range ids that the model computes itself, such as positions."""
        known = {(bound.kind, bound.owner) for bound, _ in self._bounds}
        for bound in (bound for trial in trials for bound in trial.bounds):
            is_new = bound.kind in ("ids", "classes") and (bound.kind, bound.owner) not in known
            if is_new and len(outside := bound.outside):
                known.add((bound.kind, bound.owner))
                message = (
                    f"{bound.owner} gets {outside.max():.0f}, computed from the data, but "
                    f"takes {bound.low:.0f} to {bound.high:.0f}"
                )
                advice = "clip or shorten what it is computed from, or make the layer larger"
                keys = self._first.label_keys if bound.kind == "classes" else ()
                yield finding("index-range", message, advice, keys=keys)

    def _infos(self, role: Role) -> tuple[ArrayInfo, ...]:
        infos = []
        for field in () if self._schema is None else self._schema.fields:
            seen = self._ranges.ranges[field.name]
            ends = (seen.low, seen.high) if seen.low <= seen.high else (None, None)
            if field.role is role:
                infos.append(ArrayInfo(field.name, field.type.name, (None, *field.shape), *ends))
        return tuple(infos)


def _head(table: Table) -> Table:
    table = table.without_index().storable()
    is_typed = table.is_aligned and all(data.fault is None for data in table.data)
    return table.loaded(sample_rows(table.rows, _DEFAULT_ROWS)) if is_typed else table


def _ranges_of(locations: list[list[Location]], size: int, table: Table) -> RangeAccumulator:
    ranges = RangeAccumulator(locations, size)
    return ranges.update(table.without_index().storable()) if table.rows else ranges
