"""Targets whose classes differ widely in size."""

from collections.abc import Iterator

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.classes import FEW_CLASSES, ClassCounts, Classes
from nbfeed.checks.strays import StrayLabels
from nbfeed.findings import Finding, finding, locations_of
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import quote

CLASS_IMBALANCE = define(
    "class-imbalance",
    "info",
    "The largest class has at least ten times as many rows as the smallest.",
    example=('check(rows, rows["n"] % 20 == 0)', 'check(rows, rows["n"] % 2 == 0)'),
    blames_steps=False,
)


class ClassImbalance(Check):
    def findings(self, context: Context) -> Iterator[Finding]:
        if context.schema.weights is not None:
            return
        strays = {
            m.key: m.values for f in context.findings_of(StrayLabels) for m in locations_of(f)
        }
        for key, classes in context.check(Classes).targets(context):
            yield from _imbalance(key, classes.without(strays.get(key, ())))


def _imbalance(key: str, classes: ClassCounts) -> Iterator[Finding]:
    if not classes.has_classes:
        return
    (common, largest), *_, (rare, smallest) = classes.sizes.most_common()
    may_be_a_quantity = not isinstance(common, str | bytes)
    if may_be_a_quantity and len(classes.sizes) > FEW_CLASSES:
        return
    if largest >= 10 * smallest:
        yield finding(
            CLASS_IMBALANCE,
            f"{quote(key)} has {largest:,} rows of class {quote(common)}, "
            f"but only {smallest:,} of class {quote(rare)}",
            "consider class weights, and judge the model by more than its accuracy",
            keys=[key],
            count=smallest,
        )
