"""View models of a `Feed` or a table file, and of data in memory, whose values can be fixed."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from nbfeed.checks.types import stops_batching, type_findings
from nbfeed.columns import Column, Table
from nbfeed.columns.libraries import is_polars_frame
from nbfeed.columns.row_measures import all_or_sampled_rows
from nbfeed.feed.outputs import distinct_rows, each_row_once
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.transforms.window_source import windows_of
from nbfeed.findings import DataError, Report, raise_any
from nbfeed.findings.wording import counted, size
from nbfeed.pipelines.feeds.output import FeedOutput
from nbfeed.pipelines.values import CheckResult
from nbfeed.runtime.jobs import Job
from nbfeed.schema.fields import Role
from nbfeed.sources.memory import collect, target_names, with_targets
from nbfeed.sources.source import MemorySource
from nbfeed.stats.hashes import cell_hashes
from nbfeed.storage.disk import stamp_of
from nbfeed.storage.user_paths import as_path, is_path
from nbfeed.views.checker import Checker, Checks
from nbfeed.views.fixes import Fixer
from nbfeed.views.grid import PAGE_ROWS
from nbfeed.views.model import (
    BuildModel,
    Editing,
    Edits,
    FeedSource,
    ShownRows,
    ViewModel,
    column_facts,
    sample_of,
)
from nbfeed.views.preprocessing import Preprocessed, can_preprocess
from nbfeed.views.recipe import Named, Recipe, Script, definitions

_MAX_HASHED_BYTES = 512 << 20
_MAX_CELLS_COMPARED_EACH_REQUEST = 20_000
_MAX_FILES_COMPARED_EACH_REQUEST = 500
_CELLS_PER_FILE = 250  # checking this many takes as long as opening one image file


def feed_input(
    whole: FeedSpec,
    arguments: list[Named],
    checker: Checker,
    *,
    is_feed: bool = False,
    loaded_files: Callable[[], Iterable[Path]] = tuple,
    read_again: Callable[[], Table] | None = None,
) -> BuildModel:
    """A `Feed` or a loaded source, which was made from `arguments`. Its values cannot be fixed.

    `loaded_files` lists the files that have been read into it, such as annotations. `read_again`
    gives the table as the user's data would make it now.
    """
    outline, first = whole.source.outline, arguments[0].value
    # The outline is a view of the user's arrays.
    watcher = _ChangeWatcher(outline, read_again or (lambda: outline), loaded_files)
    names = ", ".join(argument.name for argument in arguments)
    options = whole.plan.options if is_feed else None
    script = Script(definitions(arguments), names, is_feed, feed_options=options)

    def build(edits: Edits) -> ViewModel:
        model = _model(whole, edits, script, checker, watcher)
        model.feed = replace(model.feed, path=as_path(first) if is_path(first) else None)
        return model

    return build


def data_input(x: Named, y: Named, features: Table, checker: Checker) -> BuildModel:
    """Data in memory. Its fixes are lines of Python, which run on copies of `x` and `y`."""
    original = with_targets(features, y.value)
    has_named_targets = y.value is None or target_names(y.value, features) is not None
    has_named_features = original.storable().schema.forms[Role.FEATURE] == "dict"
    unfixed = Recipe(x, targets=original.schema.y) if has_named_targets else Recipe(x, y)

    def read_again() -> Table:
        if is_mutable(x.value):
            return collect(x.value, y.value)
        return with_targets(features, y.value) if is_mutable(y.value) else original

    watcher = _ChangeWatcher(original, read_again)

    def build(edits: Edits) -> ViewModel:
        targets = unfixed.targets if edits.targets is ... else edits.targets
        recipe = replace(unfixed, targets=targets, fixes=edits.fixes)
        values, table = (x.value, y.value), original
        if edits != Edits():
            table = collect(*(values := recipe.run()))
        script = Script(definitions(recipe.sides) + recipe.lines(), recipe.arguments())
        model = _model(FeedSpec.of(MemorySource(table)), edits, script, checker, watcher)
        if edits.is_preprocessed:  # the findings are now about its output
            return model
        schema = model.rows.table.schema  # a later fix may have dropped an encoded column
        model.feed = replace(
            model.feed, encodings={k: e for k, e in edits.encodings.items() if k in schema}
        )
        fixer = cache(lambda: Fixer(recipe, *values, model.rows.table, model.rows.spec))
        model.editing = replace(
            model.editing,
            can_choose_target=has_named_targets and has_named_features,
            offers=lambda finding: fixer().offers(finding),
        )
        return model

    return build


def is_mutable(value: Any) -> bool:
    """Whether it can change in a way that a view of its arrays would not show."""
    return isinstance(value, pd.DataFrame | pd.Series | Mapping | list) or is_polars_frame(value)


def _model(
    whole: FeedSpec, edits: Edits, script: Script, checker: Checker, watcher: "_ChangeWatcher"
) -> ViewModel:
    chosen, source = edits.select_rows(whole), whole.source
    preprocessed = Preprocessed.of(chosen) if edits.is_preprocessed else None
    spec = chosen if preprocessed is None else preprocessed.train
    first_rows = source.rows if source.is_in_memory else min(source.rows, PAGE_ROWS)
    table = source.take(slice(0, first_rows)).storable()

    is_feed = script.is_feed or preprocessed is not None

    def check(job: Job[Any]) -> CheckResult:
        watcher.original()  # so that the fingerprint is of the values that get checked
        if not source.is_in_memory:
            with suppress(DataError):  # the checks will report it
                model.rows = _shown_rows(spec, sample_of(each_row_once(spec)))
        if is_feed:
            return checker.check_feed(job, spec, edits.encodings)
        return checker.check_rows(job, distinct_rows(spec), edits.encodings)

    def valid_spec() -> FeedSpec:
        raise_any(source.findings)
        return spec

    is_whole = len(spec.plan.source) == table.rows and not spec.steps
    early_report = Report(tuple(type_findings(table)) if is_whole else ())
    is_quick = table.rows == source.rows and not spec.steps and is_small(table)
    is_table = not stops_batching(source.outline) and can_preprocess(spec)
    model = ViewModel(
        _shown_rows(spec, table),
        Checks(checker.job(check), early_report, is_quick, is_feed),
        FeedSource(
            valid_spec,
            lambda: replace(script, calls=edits.selection_calls(chosen)),
            edits.encodings,
            preprocessed=preprocessed,
        ),
        Editing(can_choose_rows=preprocessed is None, can_preprocess=is_table),
        watcher.has_changed,
    )
    return model


def is_small(table: Table) -> bool:
    """Whether `table` can be checked and summarised before the first paint."""
    cells = len(table.schema) * max(table.rows, 2000)
    if any(data.files for data in table.data):
        cells += table.rows * _CELLS_PER_FILE
    return table.nbytes < 20 << 20 and cells <= 500_000


def _shown_rows(spec: FeedSpec, table: Table) -> ShownRows:
    count, shown = spec.source.rows, each_row_once(spec)
    if shown.source.is_in_memory:
        shown = replace(shown, source=MemorySource(table))
    lengths = {column.data.length for column in table.columns if column.has_rows}
    noun = "row" if windows_of(spec) is None else "window"
    rows = f"{min(lengths):,} to {count:,} rows" if len(lengths) > 1 else counted(count, noun)
    if len(spec.plan.source) != count:
        where = "this feed" if spec.split is None else "this part of a split"
        rows = f"{counted(len(spec.plan.source), noun)} in {where}, from {count:,} in all"
    facts = [rows, *column_facts(table)]
    if table.rows == count:
        facts.append(size(table.nbytes))
    output = FeedOutput(spec) if spec.steps else None
    return ShownRows(shown, table, count, facts, step_output=output, steps=spec.steps)


class _ChangeWatcher:
    """Detects changes in place and on disk. `read_again` gives the user's data as it is now."""

    def __init__(
        self,
        table: Table,
        read_again: Callable[[], Table],
        loaded_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._cells = max(max(table.rows, 200) * len(table.schema), table.nbytes // 100)
        self._read_again, self.original = read_again, cache(lambda: _fingerprint(table))
        named = (data.files.paths for data in table.data if data.files is not None)
        self._named_files = list(dict.fromkeys(path for paths in named for path in paths if path))
        self._loaded_files = loaded_files
        files = self._files()
        self._file_count, self._stamp = len(files), stamp_of(files)

    def _files(self) -> list[str | Path]:
        return [*self._named_files, *self._loaded_files()]

    def has_changed(self, is_thorough: bool) -> bool:
        compares_files = is_thorough or self._file_count <= _MAX_FILES_COMPARED_EACH_REQUEST
        if compares_files and self._stamp != stamp_of(self._files()):
            return True
        if not is_thorough and self._cells > _MAX_CELLS_COMPARED_EACH_REQUEST:
            return False
        try:
            return self.original() != _fingerprint(self._read_again())
        except (ValueError, TypeError):  # as when the target's column has gone
            return True


def _fingerprint(table: Table) -> list[tuple[str, str, int, int]]:
    """Each column's key, type, length and checksum. For a large table it covers a sample."""
    table = table.storable()
    share = min(_MAX_HASHED_BYTES / max(table.nbytes, 1), 1)
    return [(c.key, str(c.type), c.data.length, _checksum(c, share)) for c in table.columns]


def _checksum(column: Column, share: float) -> int:
    data = column.data
    if data.fault is not None or not data.length:
        return 0 if data.fault is None else zlib.crc32(ascii(data.fault).encode())
    if data.files is not None:  # the files' contents are not in memory
        return zlib.crc32(ascii(data.files.paths.tolist()).encode())
    rows = all_or_sampled_rows(data, max(int(data.length * share), 1), data.nbytes + 1)
    return zlib.crc32(cell_hashes(data, rows).tobytes())
