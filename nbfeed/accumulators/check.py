"""The protocol of a check.

A check sees one table at a time and keeps little. Checks of consecutive rows merge, so the same
code runs on a table in memory, a stream, Dask's partitions and an export on its way out. Once all
rows are seen, it gives its findings, and may ask the `Context` what other checks have seen.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeVar

from nbfeed.columns import Array, Table
from nbfeed.findings import Finding
from nbfeed.schema.fields import Schema

RowFinder = Callable[[Finding, Iterable[Table]], list[Array]]


@dataclass(frozen=True)
class Settings:
    """What is known of the data beforehand.

    `vocabulary` is the `Vocabulary` of a tokenizer, and `rows` the length that a stream states.
    """

    vocabulary: Any = None
    rows: int | None = None


NO_SETTINGS = Settings()


class Check:
    """Base class for checks. Each method does nothing until it is overridden.

    `reads` says which columns `update` gets: those that a model learns from; all that an export
    stores, with weights and index levels; or the source's own, as a feed would batch them,
    after or before the driver's `prepare`.
    `row_finders` maps a code to a function that gives all of a finding's rows, as source positions.
    """

    reads: ClassVar[Literal["learned", "stored", "prepared", "source"]] = "learned"
    row_finders: ClassVar[Mapping[str, RowFinder]] = {}

    @property
    def has_errors(self) -> bool:
        """Whether it has seen an error so far, so that an export can stop writing."""
        return False

    def configure(self, settings: Settings) -> None:
        """Take what it needs of the settings, before the first rows."""

    def update(self, table: Table) -> None:
        """Add rows that come after those seen so far."""

    def merge(self, later: Self, first_row: int = 0) -> None:
        """Add the check of later rows, whose positions count from `first_row`."""

    def release_tables(self) -> None:
        """Keep no reference to the tables, so that little has to travel to another process."""

    def findings(self, context: "Context") -> Iterable[Finding]:
        """The findings on all the rows."""
        return ()

    def left_out(self, context: "Context") -> Iterable[str]:
        """The codes that it could not look for. It is called after `findings`."""
        return ()

    def checked(self, context: "Context") -> Iterable[str]:
        """Words for what it has looked at, if that goes beyond the values, such as `tokens`."""
        return ()

    def summary_notes(self, context: "Context") -> Mapping[str, str]:
        """A few words on some keys, for the report's summary."""
        return {}

    def explains(self, finding: Finding, context: "Context") -> bool:
        """Whether another check's finding is a symptom, where `Code.supersedes` cannot say so."""
        return False


MakeCheck = Callable[[], Check]
AnyCheck = TypeVar("AnyCheck", bound=Check)


@dataclass
class Context:
    """What is known once all rows are seen. `untyped` has the keys whose values fit no type.

    An export runs only some checks, and gives them no schema or row count.
    """

    checks: Sequence[Check]
    schema: Schema = field(default_factory=lambda: Schema(()))
    rows: int = 0
    untyped: frozenset[str] = frozenset()
    is_export: bool = False
    is_sharded: bool = False
    _findings: dict[Check, list[Finding]] = field(default_factory=dict)

    def check(self, check_class: type[AnyCheck]) -> AnyCheck:
        """The check of this class, which has seen the same rows."""
        return next(check for check in self.checks if isinstance(check, check_class))

    def findings_of(self, check: Check | type[Check]) -> list[Finding]:
        """A check's findings, with any that are superseded. They are worked out once."""
        check = check if isinstance(check, Check) else self.check(check)
        if check not in self._findings:
            self._findings[check] = list(check.findings(self))
        return self._findings[check]
