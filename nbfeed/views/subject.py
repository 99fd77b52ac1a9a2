"""What a session looks at. Data, feeds, files and input functions each fill in this outline."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.checks import stops_batching
from nbfeed.columns import Array, Table
from nbfeed.engine.feed import Feed, feed_of
from nbfeed.engine.pipeline import Pipeline
from nbfeed.engine.plan import Plan, make_plan
from nbfeed.findings import Finding, raise_any
from nbfeed.findings.wording import counted, size
from nbfeed.views.batches import Batch, pipeline_batch
from nbfeed.views.example import ExampleView, row_view
from nbfeed.views.feed_map import FeedMap, pipeline_map
from nbfeed.views.fixes import Offer, raw_fix, raw_offers
from nbfeed.views.grid import GridColumn, grid_of
from nbfeed.views.host_map import HostMap
from nbfeed.views.jobs import Job
from nbfeed.views.recipe import Fix

FEED_OPTIONS = ("batch_size", "num_epochs", "shuffle", "seed", "drop_remainder")


@dataclass(frozen=True)
class Script:
    """Source text that comes before the feed, and the arguments and options that then make it.

    With no options, the arguments are the feed itself.
    """

    lines: list[str]
    arguments: str
    options: dict[str, Any] | None
    is_feed: bool = False


class Subject(ABC):
    """`study` is the long work: the checks, or a pass through the file."""

    study: Job[Any]
    table: Table
    fixes: tuple[Fix, ...] = ()
    options: dict[str, Any] | None = None
    can_choose_target = False
    hosts, host = 1, 0
    revision = 0
    noun = "row"
    _stored_raw: frozenset[str] = frozenset()
    _plan: Plan | None = None
    _vetted: tuple[Table, list[Finding]] | None = None

    @abstractmethod
    def findings(self) -> list[Finding]:
        """Those known so far."""

    @abstractmethod
    def source(self) -> Pipeline:
        """The pipeline before the controls are applied. Its data may be broken."""

    @abstractmethod
    def script(self) -> Script: ...

    @property
    def rows(self) -> int:
        return self.table.rows

    @property
    def sampled_from(self) -> int | None:
        """The number of rows in all, where `table` may hold only some of them."""
        return None

    @property
    def is_current(self) -> bool:
        """Whether what it was made from is unchanged, as far as that can be known."""
        return True

    @property
    def is_small(self) -> bool:
        """Whether the first paint may as well wait for the checks."""
        columns = self.table.columns
        is_light = sum(column.data.nbytes for column in columns) < 20 << 20
        return is_light and len(columns) * max(self.rows, 2000) <= 500_000

    @property
    def raw(self) -> frozenset[str]:
        return self._stored_raw | {fix.raw for fix in self.fixes if fix.raw is not None}

    def facts(self) -> list[str]:
        table, rows = self.table, self.rows
        lengths = {column.data.length for column in table.columns if column.has_rows}
        told = f"{min(lengths):,} to {rows:,} rows" if len(lengths) > 1 else counted(rows, "row")
        memory = size(sum(column.data.nbytes for column in table.columns))
        return [told, *key_facts(table), memory]

    def grid(self) -> list[GridColumn]:
        return grid_of(self.table)

    def reach(self, row: int) -> None:
        """Wait until it is known whether there is such a row."""
        return

    def labels(self, rows: Array) -> Sequence[Any] | None:
        """What the user calls these rows, where that is not their position."""
        return None

    def row_numbers(self, found: Finding) -> list[int]:
        """Where a finding's rows are in the grid."""
        return list(found.rows)

    def offers(self, found: Finding) -> list[Offer]:
        return list(raw_offers(found, self.table))

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes = tuple(fixes)
        self.revision += 1

    def set_raw(self, key: str, is_raw: bool) -> None:
        self._stored_raw -= {key}
        others = [fix for fix in self.fixes if fix.raw != key]
        self.set_fixes(others + [raw_fix(key)] * is_raw)

    def choose_target(self, position: int, is_target: bool) -> None:
        raise ValueError("The target is fixed here. Pass another y to inspect.")

    def choose_host(self, host: int) -> None:
        raise ValueError("Only an input function has hosts.")

    def set_options(self, changes: dict[str, Any]) -> None:
        if self.options is None:
            raise ValueError("The input function makes its own batches.")
        self.options = options_of(make_plan(0, **self.options | changes))

    def pipeline(self) -> Pipeline:
        """The feed as the controls now stand."""
        source = self.source()
        raise_any(self._fatal(source.table))
        if self.options not in (None, options_of(source.plan)):
            return replace(source, plan=self._replanned(source.plan))
        return source

    def feed(self) -> Feed | None:
        return None if self._fatal(self.source().table) else feed_of(self.pipeline())

    def batch(self, number: int, start: int, first_column: int) -> Batch:
        return pipeline_batch(self.pipeline(), number, start, first_column)

    def feed_map(self) -> FeedMap:
        return pipeline_map(self.pipeline())

    def host_map(self) -> HostMap | None:
        return None

    def example(self, row: int) -> ExampleView:
        return row_view(self.pipeline(), row, self.raw)

    def parse_code(self) -> str:
        raise ValueError("Parse code comes with an export.")

    def _fatal(self, table: Table) -> list[Finding]:
        """Kept, since comparing large indexes at every batch step would be slow."""
        if self._vetted is None or self._vetted[0] is not table:
            self._vetted = table, stops_batching(table)
        return self._vetted[1]

    def _replanned(self, given: Plan) -> Plan:
        plan = replace(given, **self.options or {})
        if plan != self._plan:  # an equal plan already holds this epoch's order
            self._plan = plan
        return self._plan or plan


def options_of(plan: Plan) -> dict[str, Any]:
    return {name: getattr(plan, name) for name in FEED_OPTIONS}


def key_facts(table: Table) -> list[str]:
    targets = counted(len(table.targets), "target") if table.targets else "no target"
    return [counted(len(table.features), "feature"), targets]
