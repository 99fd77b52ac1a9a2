"""A `Feed` or a loaded source, which is taken as it is, and data, which can be fixed."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from nbfeed.checks.structure import index_reference
from nbfeed.checks.types import type_findings
from nbfeed.columns import Array, Column, Table
from nbfeed.columns.libraries import is_polars_frame
from nbfeed.columns.row_measures import spread_rows
from nbfeed.export.options import Encodings
from nbfeed.feed.outputs import distinct_rows, each_row_once
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report, raise_any
from nbfeed.pipelines.outputs.fed import FedRows
from nbfeed.runtime.jobs import Job
from nbfeed.schema.fields import Role
from nbfeed.sources.memory import collect, target_names, with_targets
from nbfeed.sources.source import MemorySource, Source
from nbfeed.stats.hashes import cell_hashes
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path, is_path
from nbfeed.views.access import Access
from nbfeed.views.checker import Checker
from nbfeed.views.fixes import Fixer, Offer
from nbfeed.views.grid import PAGE_ROWS, GridColumn, source_grid
from nbfeed.views.recipe import Fix, Named, Recipe, definitions
from nbfeed.views.subjects.subject import Script, Subject, choice_calls, chosen, sample_of

_MAX_HASHED_BYTES = 512 << 20
_FEW_CELLS = 20_000  # so few that they can be compared at every request


class SourceSubject(Subject):
    """`given` are the arguments that the pipeline was made from."""

    job: Job[Report]
    is_feed, can_choose_rows = False, True

    def __init__(
        self,
        spec: FeedSpec,
        given: list[Named],
        checker: Checker,
        access: Access,
        is_feed: bool = False,
    ) -> None:
        self.access = access
        self._given, self.checker, self.is_feed = given, checker, is_feed
        self._first_table = spec.source.outline
        self._check(spec)

    @property
    def rows(self) -> int:
        return self._spec.source.rows

    @property
    def paths(self) -> list[AnyPath]:
        return super().paths or ([] if self.named_path is None else [self.named_path])

    @property
    def named_path(self) -> AnyPath | None:
        """The file or folder that the user passed, if the data came as a path."""
        value = self._given[0].value
        return as_path(value) if is_path(value) else None

    def report(self) -> Report:
        return self.job.result or self._first_report

    def spec(self) -> FeedSpec:
        raise_any(self._spec.source.findings)
        return self._spec

    def script(self) -> Script:
        arguments = ", ".join(named.name for named in self._given)
        calls = choice_calls(self._spec, self.fixes)
        inherited = self._whole.plan.options if self.is_feed else None
        lines = definitions(self._given)
        return Script(lines, arguments, self.is_feed, calls=calls, feed_options=inherited)

    def shown(self) -> FeedSpec:
        spec = each_row_once(self._spec)
        is_in_memory = spec.source.is_in_memory
        return replace(spec, source=MemorySource(self.table)) if is_in_memory else spec

    def output(self) -> Source | None:
        return FedRows(self._spec) if self._spec.steps else None

    @property
    def is_small(self) -> bool:
        return super().is_small and not self._spec.steps  # a step can take any time

    def has_changed(self, is_thorough: bool) -> bool:
        table = self._first_table
        cells = max(max(table.rows, 200) * len(table.schema), table.nbytes // 100)
        if not is_thorough and cells > _FEW_CELLS:
            return False
        try:
            return self._fingerprint != _fingerprint_of(self._table_now())
        except (ValueError, TypeError):  # as when the target's column has gone
            return True

    def facts(self) -> list[str]:
        fed = len(self._spec.plan.source)
        return super().facts() + [f"{fed:,} rows in this feed"] * (fed != self.rows)

    def grid(self) -> list[GridColumn]:
        source = self._spec.source
        return super().grid() if source.is_in_memory else source_grid(source)

    def labels(self, rows: Array) -> Sequence[Any] | None:
        column = index_reference(self.table)
        index = None if column is None else column.origin.index
        if not isinstance(index, pd.Index) or len(index) < self.rows:
            return None
        return None if index.equals(pd.RangeIndex(self.rows)) else list(index[rows])

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes = tuple(fixes)
        self._check(self._whole)

    @cached_property
    def _fingerprint(self) -> object:
        return _fingerprint_of(self._first_table)

    def _table_now(self) -> Table:
        return self._first_table  # it is a view of the user's arrays

    def _check(self, whole: FeedSpec) -> None:
        self._whole, self._spec = whole, (spec := chosen(whole, self.fixes))
        source = spec.source
        shown = slice(0, source.rows if source.is_in_memory else min(source.rows, PAGE_ROWS))
        self.table = source.take(shown).storable()
        is_whole = len(spec.plan.source) == self.table.rows and not spec.steps
        self._first_report = Report(tuple(type_findings(self.table)) if is_whole else ())
        encodings = self.encodings

        def work(job: Job[Report]) -> Report:
            self._fingerprint  # noqa: B018 - taken now, of the values that get checked
            if not source.is_in_memory:
                with suppress(DataError):  # the checks will report it
                    self.table = sample_of(each_row_once(spec))
            if self.is_feed:
                result = self.checker.of_feed(job, spec, encodings)
            else:
                result = self.checker.of_rows(job, distinct_rows(spec), encodings)
            self.chain = result.chain
            return result.report

        if self.revision:
            self.job.cancel()
        self.job = self.checker.job(work)
        self.revision += 1


class DataSubject(SourceSubject):
    """Data in memory. Its fixes are lines of Python, which run on copies of `x` and `y`."""

    _fixer: Fixer | None

    def __init__(self, x: Named, y: Named, features: Table, checker: Checker) -> None:
        self.checker = checker
        table = with_targets(features, y.value)
        are_named = y.value is None or target_names(y.value, features) is not None
        self.can_choose_target = are_named and table.storable().schema.forms[Role.FEATURE] == "dict"
        recipe = Recipe(x, targets=table.schema.y) if are_named else Recipe(x, y)
        self._given_targets, self._first_table, self._given = recipe.targets, table, [x, y]
        self._adopt(recipe, x.value, y.value, table)

    @property
    def encodings(self) -> Encodings:
        return {key: one for key, one in super().encodings.items() if key in self.table.schema}

    def script(self) -> Script:
        recipe = self._recipe
        lines = definitions(recipe.sides) + recipe.lines()
        return Script(lines, recipe.arguments(), calls=choice_calls(self._spec, self.fixes))

    def offers(self, found: Finding) -> list[Offer]:
        self._fixer = self._fixer or Fixer(self._recipe, *self._values, self.table, self.shown())
        return self._fixer.offers(found) + super().offers(found)

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        recipe = self._recipe.with_fixes(fixes)
        if any(fix.keys is not None and fix not in fixes for fix in self.fixes):
            recipe = replace(recipe, targets=self._given_targets)  # the chosen one may be gone
        self._follow(recipe)

    def set_targets(self, y: str | tuple[str, ...] | None) -> None:
        self._follow(replace(self._recipe, targets=y))

    def _table_now(self) -> Table:
        x, y = (named.value for named in self._given)
        can_change = isinstance(x, pd.DataFrame | pd.Series | Mapping | list) or is_polars_frame(x)
        return collect(x, y) if can_change else self._first_table

    def _follow(self, recipe: Recipe) -> None:
        x, y = recipe.run()
        self._adopt(recipe, x, y, collect(x, y))

    def _adopt(self, recipe: Recipe, x: Any, y: Any, table: Table) -> None:
        self._recipe, self.fixes, self._values = recipe, recipe.fixes, (x, y)
        self._fixer = None
        self._check(FeedSpec.of(MemorySource(table)))


def _fingerprint_of(table: Table) -> list[tuple[str, str, int, int]]:
    """It differs once the data has been changed in place. Past a limit, it covers a sample."""
    table = table.storable()
    share = min(_MAX_HASHED_BYTES / max(table.nbytes, 1), 1)
    return [(c.key, str(c.type), c.data.length, _checksum(c, share)) for c in table.columns]


def _checksum(column: Column, share: float) -> int:
    data = column.data
    if data.fault is not None or not data.length:
        return 0 if data.fault is None else zlib.crc32(ascii(data.fault).encode())
    if data.files is not None:  # the files' contents are not in memory
        return zlib.crc32(ascii(data.files.paths.tolist()).encode())
    rows = spread_rows(data, max(int(data.length * share), 1), data.nbytes + 1)
    return zlib.crc32(cell_hashes(data, rows).tobytes())
