"""What a session looks at: its rows, its findings, and how to get it in Python."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbfeed.checks.duplicates import repeats_of
from nbfeed.checks.rows import rows_of
from nbfeed.columns import Array, Table
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import counted, size
from nbfeed.models.chain import Chain
from nbfeed.runtime.jobs import Job
from nbfeed.sources.source import MemorySource, Source
from nbfeed.storage.store_paths import AnyPath
from nbfeed.views.access import Access
from nbfeed.views.checker import Checker
from nbfeed.views.choices import RowChoice
from nbfeed.views.fixes import Offer, encoding_offers
from nbfeed.views.grid import GridColumn, grid_of
from nbfeed.views.hidden_arrays import Reading
from nbfeed.views.recipe import Fix

MAX_SAMPLED_BYTES = 6 << 20
_MAX_SAMPLED_CELLS = 3_000_000
_CELLS_FOR_A_FILE = 250  # which take as long to check as opening one file does


@dataclass(frozen=True)
class Script:
    """Source text that comes before the feed, and the arguments that then make it.

    With `is_feed`, the arguments are a feed already, whose own options are `feed_options`.
    `options` must be told to get its order. `calls` then choose among the feed's rows.
    """

    lines: list[str]
    arguments: str
    is_feed: bool = False
    options: dict[str, Any] | None = None
    calls: tuple[str, ...] = ()
    feed_options: dict[str, Any] | None = None


class Subject(ABC):
    """`job` is the long work. `table` holds all rows or, where they are in files, a sample.

    `revision` goes up whenever what it shows changes.
    """

    job: Job[Any]
    table: Table
    fixes: tuple[Fix, ...] = ()
    can_choose_target = can_choose_rows = False
    checker, access = Checker(), Access()
    chain: Chain | None = None
    revision = 0
    noun = "row"

    @abstractmethod
    def report(self) -> Report:
        """What is known so far."""

    @abstractmethod
    def spec(self) -> FeedSpec:
        """Before the controls are applied. Its data may be broken."""

    @abstractmethod
    def script(self) -> Script: ...

    @property
    def rows(self) -> int:
        return self.table.rows

    @property
    def version(self) -> tuple["Subject", int, Table]:
        """It differs whenever the rows on show or their sample do."""
        return self, self.revision, self.table

    @property
    def is_read(self) -> bool:
        """Whether `rows` counts them all."""
        return True

    @property
    def is_small(self) -> bool:
        """Whether the first paint may as well wait for the checks."""
        cells = len(self.table.schema) * max(self.rows, 2000)
        cells += self.rows * _CELLS_FOR_A_FILE * any(data.files for data in self.table.data)
        return self.table.rows == self.rows and self.table.nbytes < 20 << 20 and cells <= 500_000

    @property
    def part(self) -> str | None:
        """Words for the rows on show, where they are only a part of what was passed."""
        return None

    @property
    def paths(self) -> list[AnyPath]:
        """The files that the rows come from."""
        return self.spec().source.paths

    @property
    def damage_fix(self) -> Fix | None:
        """The fix that skips damaged records, while those keep the rows from being fed."""
        return None

    @property
    def encodings(self) -> Encodings:
        return dict(fix.encoding for fix in self.fixes if fix.encoding is not None)

    def facts(self) -> list[str]:
        table, rows = self.table, self.rows
        lengths = {column.data.length for column in table.columns if column.has_rows}
        told = f"{min(lengths):,} to {rows:,} rows" if len(lengths) > 1 else counted(rows, "row")
        return [told, *key_facts(table), *[size(table.nbytes)] * (table.rows == rows)]

    def shown(self) -> FeedSpec:
        """The rows that the Data tab shows, each once. Their table may be broken."""
        return FeedSpec.of(MemorySource(self.table))

    def output(self) -> Source | None:
        """The rows that the findings are about, where steps make them other than those shown."""
        return None

    def has_changed(self, is_thorough: bool) -> bool:
        """Whether the data is no longer what was read. Only a thorough look may take long."""
        return False

    def grid(self) -> list[GridColumn]:
        return grid_of(self.table)

    def reading(self) -> Reading | None:
        """Where a file's bytes are shown as more than they are stored as."""
        return None

    def reach(self, row: int) -> None:
        """Wait until it is known whether there is such a row."""
        return

    def labels(self, rows: Array) -> Sequence[Any] | None:
        """What the user calls these rows, where that is not their position."""
        return None

    def numbers(self, positions: Array) -> Array:
        """Where these rows of the source are in the grid."""
        return positions

    def has_rows(self, found: Finding) -> bool:
        """Whether the grid can show a finding's rows."""
        return bool(found.rows)

    def rows_of(self, found: Finding, tables: Iterable[Table]) -> Array:
        """All of a finding's rows, as positions in the source."""
        return rows_of(found, tables)

    def other_records(self, found: Finding) -> Array | None:
        """The rows of the grid that a finding is about, if they are no rows of the source."""
        return None

    def other_columns(self, found: Finding) -> list[str]:
        """The handles of the grid's columns that a finding is about, if they are in no table."""
        return []

    def missing_before(self, rows: list[int]) -> list[tuple[int, str]]:
        """Those of the grid's rows that follow lost records, with words for the loss."""
        return []

    def offers(self, found: Finding) -> list[Offer]:
        offers = list(encoding_offers(found, self.table))
        if not self.can_choose_rows or self.output() is not None:
            return offers
        remedies = definition_of(found).remedies
        if Remedy.DROP_REPEATS in remedies:
            offers.append(Offer("Drop the repeats", self._without_repeats))
        elif Remedy.DROP_ROWS in remedies and found.count < self.rows:
            offers.append(Offer("Drop the rows", partial(self._without_rows, found)))
        return offers

    def _without_rows(self, found: Finding) -> Fix:
        is_dropped = self.among_fed(self.rows_of(found, self.shown().tables()))
        label = f"Drop {counted(int(is_dropped.sum()), 'row')} with {found.code}"
        return Fix(label, choice=RowChoice(is_dropped, False))

    def _without_repeats(self) -> Fix:
        rows, is_repeat = repeats_of(table.storable() for table in self.shown().tables())
        label = f"Drop {counted(int(is_repeat.sum()), 'repeated row')}"
        return Fix(label, choice=RowChoice(self.among_fed(rows[is_repeat]), False))

    def among_fed(self, positions: Array) -> Array:
        """A mask over the feed's own rows, of those at these positions in the source."""
        plan = self.spec().plan
        return np.isin(plan.own_positions(), positions)

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes = tuple(fixes)
        self.revision += 1

    def set_targets(self, y: str | tuple[str, ...] | None) -> None:
        """Called only where it `can_choose_target`."""
        raise NotImplementedError


def chosen(spec: FeedSpec, fixes: Sequence[Fix]) -> FeedSpec:
    """With the rows that the fixes leave."""
    for fix in fixes:
        spec = spec if fix.choice is None else fix.choice.apply(spec)
    return spec


def choice_calls(spec: FeedSpec, fixes: Sequence[Fix]) -> tuple[str, ...]:
    return tuple(
        fix.choice.code(spec, {key for later in fixes[at:] for key in later.changed})
        for at, fix in enumerate(fixes)
        if fix.choice is not None
    )


def key_facts(table: Table) -> list[str]:
    schema = table.schema
    targets = counted(len(schema.targets), "target") if schema.targets else "no target"
    return [counted(len(schema.features), "feature"), targets, *["weights"] * bool(schema.weights)]


def sample_of(spec: FeedSpec) -> Table:
    """Enough rows for the distributions."""
    most_rows = _MAX_SAMPLED_CELLS // max(len(spec.source.schema), 1)
    return spec.sample(max(most_rows, 1), MAX_SAMPLED_BYTES)
