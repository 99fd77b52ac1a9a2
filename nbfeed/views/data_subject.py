"""Data in memory, which can be fixed, and a `Feed`, which is taken as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nbfeed.checks import check_table, type_errors
from nbfeed.checks.classes import as_fed
from nbfeed.checks.structure import index_reference
from nbfeed.columns import Array, Table, collect
from nbfeed.engine.feed import pipeline_of
from nbfeed.engine.pipeline import Pipeline
from nbfeed.engine.plan import make_plan
from nbfeed.findings import Finding
from nbfeed.views.fixes import Fixer, Offer
from nbfeed.views.jobs import Job
from nbfeed.views.recipe import Fix, Named, Recipe, stand_in_notes
from nbfeed.views.subject import Script, Subject, options_of


class _CheckedSubject(Subject):
    study: Job[list[Finding]]

    def findings(self) -> list[Finding]:
        return self._first_findings if self.study.result is None else self.study.result

    def labels(self, rows: Array) -> Sequence[Any] | None:
        column = index_reference(self.table)
        if (
            column is None
            or len(column.index) < self.rows
            or not isinstance(column.index, pd.Index)
        ):
            return None
        is_positions = column.index.equals(pd.RangeIndex(self.rows))
        return None if is_positions else list(column.index[rows])

    def _check(self, table: Table) -> None:
        raw = self.raw
        self.table, self._first_findings = table, type_errors(table)
        self.study = Job(lambda _: check_table(table, raw))
        self.study.progress = "Checking every value", None
        self.revision += 1


class DataSubject(_CheckedSubject):
    _fixer: Fixer | None

    def __init__(self, x: Named, y: Named, options: dict[str, Any]) -> None:
        self.options = options_of(make_plan(0, **options))
        table = collect(x.value, y.value)
        self.can_choose_target = not table.bare_x
        if y.value is None:
            self._recipe = Recipe(x)
        elif table.has_named_targets:
            self._recipe = Recipe(x, targets=table.layout.y)
        else:
            self._recipe, self.can_choose_target = Recipe(x, y), False
        self._given_targets = self._recipe.targets
        self._adopt(self._recipe, x.value, y.value, table)

    def source(self) -> Pipeline:
        return self._source

    def script(self) -> Script:
        return Script(
            stand_in_notes(self._recipe.sides) + self._recipe.lines(),
            self._recipe.arguments(),
            self.options,
        )

    def offers(self, found: Finding) -> list[Offer]:
        self._fixer = self._fixer or Fixer(self._recipe, *self._values, self.table)
        return self._fixer.offers(found)

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        recipe = self._recipe.with_fixes(fixes)
        if any(fix.keys is not None and fix not in fixes for fix in self.fixes):
            recipe = replace(recipe, targets=self._given_targets)  # the chosen one may be gone
        self._follow(recipe)

    def choose_target(self, position: int, is_target: bool) -> None:
        if not self.can_choose_target:
            super().choose_target(position, is_target)
        key = self.table.columns[position].key
        others = tuple(other for other in self.table.layout.targets if other != key)
        self._follow(replace(self._recipe, targets=key if is_target else others or None))

    @property
    def raw(self) -> frozenset[str]:
        return super().raw & {column.key for column in self._source.table.columns}

    def _follow(self, recipe: Recipe) -> None:
        x, y = recipe.run()
        self._adopt(recipe, x, y, collect(x, y))

    def _adopt(self, recipe: Recipe, x: Any, y: Any, table: Table) -> None:
        self._recipe, self.fixes, self._values = recipe, recipe.fixes, (x, y)
        self._fixer = None
        self._source = Pipeline(table, make_plan(table.rows))
        self._check(table)


class FeedSubject(_CheckedSubject):
    def __init__(self, feed: Named, y: Any, options: dict[str, Any]) -> None:
        self._given, self._source = feed, pipeline_of(feed.value, y)
        self.options = options_of(self._source.plan)
        self.set_options(options)
        self._check(self._source.table)

    def findings(self) -> list[Finding]:
        assert self.options is not None
        return list(as_fed(super().findings(), self.options["shuffle"]))

    def facts(self) -> list[str]:
        facts, fed = super().facts(), len(self._source.plan.source)
        return facts + [f"{fed:,} rows in this shard"] * (fed < self.rows)

    def source(self) -> Pipeline:
        return self._source

    def script(self) -> Script:
        return Script(stand_in_notes([self._given]), self._given.name, self.options, is_feed=True)

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        super().set_fixes(fixes)
        self._check(self.table)
