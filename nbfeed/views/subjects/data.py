"""A `Feed` or a loaded source, which is taken as it is, and data, which can be fixed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nbfeed.checks.structure import index_reference
from nbfeed.checks.types import type_findings
from nbfeed.columns import Array, Table
from nbfeed.export.options import Encodings
from nbfeed.feed.outputs import own_rows
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import Finding, Report, raise_any
from nbfeed.schema.fields import Role
from nbfeed.sources.memory import collect, target_names, with_targets
from nbfeed.sources.source import MemorySource
from nbfeed.views.fixes import Fixer, Offer
from nbfeed.views.grid import PAGE_ROWS, GridColumn, source_grid
from nbfeed.views.jobs import Job
from nbfeed.views.recipe import Fix, Named, Recipe, stand_in_notes
from nbfeed.views.subjects.subject import Script, Subject, check_in, sample_of


class SourceSubject(Subject):
    """`given` are the arguments that the pipeline was made from."""

    job: Job[Report]
    is_feed = False

    def __init__(self, pipeline: Pipeline, given: list[Named], is_feed: bool = False) -> None:
        self._given, self.is_feed = given, is_feed
        self._check(pipeline)

    @property
    def rows(self) -> int:
        return self._pipeline.source.rows

    def report(self) -> Report:
        return self.job.result or self._first_report

    def pipeline(self) -> Pipeline:
        raise_any(self._pipeline.source.findings)
        return self._pipeline

    def script(self) -> Script:
        arguments = ", ".join(named.name for named in self._given)
        return Script(stand_in_notes(self._given), arguments, self.is_feed)

    def facts(self) -> list[str]:
        fed = len(self._pipeline.plan.source)
        return super().facts() + [f"{fed:,} rows in this feed"] * (fed != self.rows)

    def grid(self) -> list[GridColumn]:
        source = self._pipeline.source
        return super().grid() if source.is_in_memory else source_grid(source)

    def labels(self, rows: Array) -> Sequence[Any] | None:
        column = index_reference(self.table)
        index = None if column is None else column.origin.index
        if not isinstance(index, pd.Index) or len(index) < self.rows:
            return None
        return None if index.equals(pd.RangeIndex(self.rows)) else list(index[rows])

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes = tuple(fixes)
        self._check(self._pipeline)

    def _check(self, pipeline: Pipeline) -> None:
        source, self._pipeline = pipeline.source, pipeline
        shown = slice(0, source.rows if source.is_in_memory else min(source.rows, PAGE_ROWS))
        self.table = source.take(shown).storable()
        is_whole = len(pipeline.plan.source) == self.table.rows
        self._first_report = Report(tuple(type_findings(self.table)) if is_whole else ())
        encodings = self.encodings

        def work(job: Job[Report]) -> Report:
            report = check_in(job, own_rows(pipeline), encodings)
            if report.ok and not source.is_in_memory:
                self.table = sample_of(Pipeline.of(source))
            return report

        if self.revision:
            self.job.cancel()
        self.job = Job(work)
        self.job.progress = "Checking every value", None
        self.revision += 1


class DataSubject(SourceSubject):
    _fixer: Fixer | None

    def __init__(self, x: Named, y: Named, features: Table) -> None:
        table = with_targets(features, y.value)
        are_named = y.value is None or target_names(y.value, features) is not None
        self.can_choose_target = are_named and table.storable().schema.forms[Role.FEATURE] == "dict"
        recipe = Recipe(x, targets=table.schema.y) if are_named else Recipe(x, y)
        self._given_targets = recipe.targets
        self._adopt(recipe, x.value, y.value, table)

    @property
    def encodings(self) -> Encodings:
        return {key: one for key, one in super().encodings.items() if key in self.table.schema}

    def script(self) -> Script:
        recipe = self._recipe
        return Script(stand_in_notes(recipe.sides) + recipe.lines(), recipe.arguments())

    def offers(self, found: Finding) -> list[Offer]:
        self._fixer = self._fixer or Fixer(self._recipe, *self._values, self.table)
        return self._fixer.offers(found)

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        recipe = self._recipe.with_fixes(fixes)
        if any(fix.keys is not None and fix not in fixes for fix in self.fixes):
            recipe = replace(recipe, targets=self._given_targets)  # the chosen one may be gone
        self._follow(recipe)

    def set_targets(self, y: str | tuple[str, ...] | None) -> None:
        self._follow(replace(self._recipe, targets=y))

    def _follow(self, recipe: Recipe) -> None:
        x, y = recipe.run()
        self._adopt(recipe, x, y, collect(x, y))

    def _adopt(self, recipe: Recipe, x: Any, y: Any, table: Table) -> None:
        self._recipe, self.fixes, self._values = recipe, recipe.fixes, (x, y)
        self._fixer = None
        self._check(Pipeline.of(MemorySource(table)))
