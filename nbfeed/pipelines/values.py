"""The checks of a source's values, with the user's rules and model."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from nbfeed.accumulators.check import Check, MakeCheck, Settings
from nbfeed.checks.driver import check_source
from nbfeed.columns import Table
from nbfeed.findings import DataError, Finding, Report, locations_of
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import help_of
from nbfeed.findings.report import UNCHECKED_MODEL
from nbfeed.findings.symptoms import symptoms_of, without
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote
from nbfeed.kinds.tokens.vocabulary import require_tokenizer, vocabulary_of
from nbfeed.models.chain import Chain
from nbfeed.models.check import ModelCheck
from nbfeed.models.network import Layout
from nbfeed.models.trace import random_state_kept
from nbfeed.pipelines.rules import NO_RULES, Rules
from nbfeed.runtime.progress import Progress
from nbfeed.sources.blocks import THIRD_PART, BatchSource
from nbfeed.sources.source import PartitionedSource, Source


@dataclass(frozen=True)
class CheckOptions:
    """The arguments of a check. `prepare` changes each table before the built-in checks see it."""

    model: Any = None
    loss: Any = None
    rules: Rules = NO_RULES
    steps: int | None = None
    timeout: float | None = None
    progress: Progress = None
    prepare: Callable[[Table], Table] | None = None
    tokenizer: Any = None

    def __post_init__(self) -> None:
        if self.tokenizer is not None:
            require_tokenizer(self.tokenizer)
        if self.loss is not None and self.model is None:
            raise TypeError("A loss is checked against a model's output. Pass model too.")
        if self.steps is not None:
            whole_number("steps", self.steps, 1)
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise ValueError(
                f"timeout must be a number of seconds above 0, not {quote(self.timeout)}."
            )

    @property
    def settings(self) -> Settings:
        """The settings for the built-in checks."""
        return Settings(None if self.tokenizer is None else vocabulary_of(self.tokenizer))

    def random_state_kept(self) -> AbstractContextManager[None]:
        """Only the check of a model needs this, and keeping the state is not free."""
        return nullcontext() if self.model is None else random_state_kept()


@dataclass(frozen=True)
class CheckResult:
    """A report, and the model's picture if a model was given."""

    report: Report
    chain: Chain | None = None


def check_values(source: Source, options: CheckOptions, layout: Layout) -> CheckResult:
    """Check every row of `source`. `layout` says how the rows reach the model."""
    is_dense = source.is_dense if isinstance(source, BatchSource) else None
    extra: list[MakeCheck] = [*options.rules.checks(is_dense)]
    model = None
    if options.model is not None:
        model = ModelCheck(
            options.model,
            options.loss,
            lambda: _layout(source, layout),
            is_dense or (lambda _: False),
        )
        if not isinstance(source, PartitionedSource):
            extra.append(lambda: _ModelRows(model))
    with options.random_state_kept():
        report = check_source(source, extra, options.prepare, options.progress, options.settings)
        report = _in_batches_of(report, _layout(source, layout).batch_size)
        if model is None:
            return CheckResult(report)
        if isinstance(source, PartitionedSource):
            with suppress(DataError):  # it is in the report
                model.update_from(source)
        result = _with_model(report, model)
        return _with_advice_on_parts(result) if THIRD_PART in report.left_out else result


class _ModelRows(Check):
    """Hands each table to the check of the model, whose findings are gathered apart."""

    reads = "prepared"

    def __init__(self, model: ModelCheck) -> None:
        self._model = model

    def update(self, table: Table) -> None:
        self._model.update(table.without_index().storable())


def _layout(source: Source, layout: Layout) -> Layout:
    """The layout, with what the batches so far have shown."""
    if not isinstance(source, BatchSource):
        return layout
    batch_size = layout.batch_size or source.batch_size
    return replace(
        layout, batch_size=batch_size, is_partial=bool(source.missing_keys) or source.is_transposed
    )


def _in_batches_of(report: Report, batch_size: int | None) -> Report:
    """The report, with a batch's rows on the first axis of each shape in its summary."""
    summary = {key: entry.copy() for key, entry in report.summary.items()}
    for entry in summary.values() if batch_size else ():
        entry["shape"] = min(entry["shape"][0] or 0, batch_size or 0), *entry["shape"][1:]
    return replace(report, summary=summary)


def _model_checked(chain: Chain, left_out: Sequence[str]) -> list[str]:
    if chain.first_loss is not None:
        return ["the model", f"its loss ({chain.first_loss:.3g} at the start)"]
    is_stopped = any(what.startswith(UNCHECKED_MODEL) for what in left_out)
    return [] if is_stopped or "features-model" in chain.unchecked else ["the model"]


def _with_model(report: Report, model: ModelCheck) -> CheckResult:
    model_report, chain = model.result()
    ignored = model.ignored_labels()
    errors = [finding for finding in model_report.findings if finding.severity == "error"]
    # The model and the tokenizer may both find ids beyond the vocabulary.
    repeated = {(error.code, key) for error in errors for key in error.keys}
    findings = without(map(model.reviewed, report.findings), symptoms_of(errors) | repeated)
    kept = [finding for finding in findings if not _is_explained(finding, errors, ignored)]
    left_out = report.left_out + model_report.left_out
    return CheckResult(
        replace(
            report,
            findings=(*kept, *model_report.findings),
            left_out=left_out,
            checked=(*report.checked, *_model_checked(chain, left_out)),
        ),
        chain,
    )


def _with_advice_on_parts(result: CheckResult) -> CheckResult:
    """In a batch such as (input_ids, attention_mask, labels), the second part is not the target."""
    advice = (
        "a batch of three parts is read as (features, target, weights); if yours is something "
        "else, return a dict and name its target with y. Otherwise "
    )
    findings = (
        replace(f, help=Text(advice, help_of(f))) if f.code == "model-target" else f
        for f in result.report.findings
    )
    return replace(result, report=replace(result.report, findings=tuple(findings)))


def _is_explained(
    finding: Finding, errors: Sequence[Finding], ignored: set[tuple[str, Any]]
) -> bool:
    """Whether a finding's odd values are labels that the loss ignores, or the model's errors."""
    values = {
        (location.key, value) for location in locations_of(finding) for value in location.values
    }
    rows = {
        r for e in errors if e.keys == finding.keys and definition_of(e).counts_rows for r in e.rows
    }
    return bool(values) and (values <= ignored or not rows.isdisjoint(finding.rows))
