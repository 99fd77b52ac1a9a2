"""Checks that run together, and how their findings combine so that one cause gives one."""

from collections.abc import Callable, Iterable
from typing import Self

from nbfeed.accumulators.check import NO_SETTINGS, Context, MakeCheck, Settings
from nbfeed.checks import CHECKS, EXPORT_CHECKS
from nbfeed.checks.finite import moments_shared
from nbfeed.checks.large_floats import export_losses
from nbfeed.checks.summary import Summaries
from nbfeed.checks.types import Types
from nbfeed.columns import Table
from nbfeed.findings import Finding, Report
from nbfeed.findings.symptoms import symptoms_of, without
from nbfeed.findings.wording import counted
from nbfeed.kinds import KINDS, with_files_read
from nbfeed.schema.fields import Widen
from nbfeed.schema.types import common_type


class Suite:
    """Several checks of the same rows."""

    def __init__(self, checks: Iterable[MakeCheck] = ()) -> None:
        self.checks = [make() for make in checks]

    def update(self, table: Table) -> None:
        for check in self.checks:
            check.update(table)

    def merge(self, later: Self, first_row: int = 0) -> None:
        for ours, theirs in zip(self.checks, later.checks, strict=True):
            ours.merge(theirs, first_row)

    def release_tables(self) -> None:
        for check in self.checks:
            check.release_tables()

    def findings(self, is_sharded: bool = False) -> list[Finding]:
        """The findings of an export."""
        return self._findings(Context(self.checks, is_export=True, is_sharded=is_sharded))

    def _findings(self, context: Context) -> list[Finding]:
        findings = [
            finding
            for check in self.checks
            for finding in context.findings_of(check)
            if not any(
                other.explains(finding, context) for other in self.checks if other is not check
            )
        ]
        for kind in KINDS:
            findings = list(kind.reviewed(findings, context.schema))
        # A column that is in both x and y is reported twice.
        return list(dict.fromkeys(without(findings, symptoms_of(findings))))


class ExportChecks(Suite):
    """The checks of values that an export runs on its way out."""

    def __init__(self) -> None:
        super().__init__(EXPORT_CHECKS)

    @property
    def has_errors(self) -> bool:
        return any(check.has_errors for check in self.checks)

    def losses(self) -> list[Finding]:
        """The `lossy-float` warning of each column that float32 has spoilt."""
        return export_losses(Context(self.checks, is_export=True))


class Checks(Suite):
    """Every check, and then the `extra` ones."""

    def __init__(
        self,
        widen: Widen = common_type,
        prepare: Callable[[Table], Table] | None = None,
        extra: Iterable[MakeCheck] = (),
        settings: Settings = NO_SETTINGS,
    ) -> None:
        super().__init__([*CHECKS, *extra])
        for check in self.checks:
            check.configure(settings)
        self._types, self._prepare = Context(self.checks).check(Types), prepare
        self._types.widen = widen

    @property
    def rows(self) -> int:
        return self._types.rows

    def update(self, table: Table) -> None:
        prepared = table if self._prepare is None else self._prepare(table)
        stored = with_files_read(prepared.storable())
        # Weights and index levels need only be storable: a model does not learn from them.
        learned = (stored if stored.weights is None else stored.with_weights(None)).without_index()
        tables = {"source": table, "prepared": prepared, "stored": stored, "learned": learned}
        with moments_shared(learned):
            for check in self.checks:
                check.update(tables[check.reads])

    def report(self) -> Report:
        schema = self._types.schema
        assert schema is not None, "every source has a table"
        context = Context(self.checks, schema, self.rows, frozenset(self._types.untyped))
        findings = tuple(self._findings(context))
        checked = (what for check in self.checks for what in check.checked(context))
        return Report(
            findings,
            tuple(what for check in self.checks for what in check.left_out(context)),
            checked=tuple(dict.fromkeys([f"values of {counted(self.rows, 'row')}", *checked])),
            summary=context.check(Summaries).summary(context),
        )
